"""Paris on large tables, beside scikit-learn's search for neighbours and igraph's Leiden.

    python benchmarks/paris.py [--small] [tree] [study] [million] [fashion] [approximate]

tree         one Paris tree from its graph, beside one Leiden run on that graph
study        a default study of 100,000 x 30, beside one search among a replicate's rows
million      a study of 1,000,000 x 30 with 20 replicates
fashion      a default study of Fashion-MNIST's 70,000 images, as 50 principal components
approximate  what the search above 200,000 rows misses, and what that does to the tree

Without a word, tree and study run. Each study runs on two workers in a process of its own. The
images (Xiao, Rasul and Vollgraf 2017; MIT licence) come from Debian's dataset-fashion-mnist.
"""

import gzip
import sys
import time
from unittest.mock import patch

import numpy as np
import timing
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import hsim_dist as hs
from hsim_dist.clustering import graphs, neighbors
from hsim_dist.clustering.table import Table, drawn_rows, stream

SMALL = "--small" in sys.argv
QUICK = {"replicates": 2, "null_sets": 1, "null_replicates": 2}


def blobs(rows):
    random = np.random.default_rng(0)
    groups = random.integers(10, size=rows)
    values = random.normal(size=(rows, 30))
    values += 2 * random.normal(size=(10, 30))[groups]
    return values, groups


def cloud(rows):
    """No cell of one Gaussian cloud is far from another, which is the search's worst case."""
    return np.random.default_rng(0).normal(size=(rows, 30)), np.zeros(rows)


def fashion(rows):
    def read(name, offset):
        files = [timing.FASHION_IMAGES.with_name(f"{part}-{name}") for part in ("train", "t10k")]
        contents = b"".join(gzip.decompress(file.read_bytes())[offset:] for file in files)
        return np.frombuffer(contents, np.uint8)

    pixels = read("images-idx3-ubyte.gz", 16).reshape(-1, 784)[:rows].astype(np.float32)
    pixels -= pixels.mean(axis=0)
    components = pixels @ np.linalg.eigh(pixels.T @ pixels)[1][:, :-51:-1]
    return components.astype(float), read("labels-idx1-ubyte.gz", 8)[:rows]


def search_of(values):
    return neighbors.Search(Table(values, len(values)), "euclidean", "The table")


def time_tree():
    values, _ = blobs(500 if SMALL else 63_000)
    graph = graphs.graph_of(search_of(values).among(np.arange(len(values)), 15))
    network = graphs.as_igraph(graph)

    ours = timing.median_seconds(lambda: graphs.paris_forest(graphs.Graph(*map(np.copy, graph))), 3)
    theirs = timing.median_seconds(lambda: graphs.leiden_labels(*network, 1.0, 0), 3)
    print(
        f"A graph of {len(values):,} rows: Paris {ours:.2f} s, one Leiden run {theirs:.2f} s, "
        f"{theirs / ours:.1f} times as long."
    )


def run_study(make, rows, options):
    values, classes = make(rows)
    options = {"method": "paris", "workers": 2, "progress": False, **options}
    hs.stability(values[:300], **options | QUICK)  # loads the kernels
    started, cpu = time.perf_counter(), time.process_time()
    study = hs.stability(values, **options | (QUICK if SMALL else {}))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    scores = {k: adjusted_rand_score(classes, study.membership.sel(k=k)) for k in study.k.values}
    print(
        f"A study of {rows:,} x {values.shape[1]} ({make.__name__}), {study.sizes['replicate']} "
        f"replicates: {seconds:.1f} s, {cpu:.0f} s of CPU, {timing.peak_bytes() / 1e9:.2f} GB. It "
        f"suggests k = {study.suggested_k}, with an adjusted Rand index of "
        f"{scores.get(study.suggested_k, 0):.2f}; the best cut has {max(scores.values()):.2f}.",
        flush=True,
    )
    return seconds


def time_study():
    rows = 500 if SMALL else 100_000
    ours = timing.in_new_process(run_study, blobs, rows, {})
    values = blobs(rows)[0][drawn_rows(rows, "bootstrap", 1, stream(0, 0))]
    started = time.perf_counter()
    NearestNeighbors(n_neighbors=15, algorithm="brute").fit(values).kneighbors()
    theirs = time.perf_counter() - started
    print(
        f"scikit-learn's search among {len(values):,} rows on all cores: {theirs:.1f} s. The study "
        f"takes {ours / theirs:.1f} times as long."
    )


def probing(cells):
    return patch.multiple(neighbors, MOST_ROWS_EXACT=0, PROBED_CELLS=cells)


def measure_approximation():
    """Fashion-MNIST is searched in the share of its cells that a million rows get."""
    for make in (blobs, cloud):
        values, _ = make(4000 if SMALL else 1_000_000)
        search, queries = search_of(values), np.arange(0, len(values), len(values) // 500)
        found = search.nearest(queries, np.ones(len(values), bool), 15).nodes
        exact = NearestNeighbors(n_neighbors=16).fit(values).kneighbors(values[queries])[1]
        print(f"{len(values):,} x 30 ({make.__name__}): {recall(found, exact[:, 1:]):.1%} found.")
    if SMALL:
        return
    values, classes = fashion(70_000)
    every, lists = np.arange(len(values)), []
    for cells in (69, 7):
        with probing(cells):
            search = neighbors.Search(Table(values, len(values)), "euclidean", "", kept=15)
            tree = hs.Tree(graphs.paris(search, every, 15, "", False).linkage)
        lists.append(search.among(every, 15).nodes)
        best = max(adjusted_rand_score(classes, tree.cut(k)) for k in range(2, 31))
        print(
            f"Fashion-MNIST in {cells + 1} of 70 cells: {recall(lists[-1], lists[0]):.1%} found, "
            f"and the best cut has an adjusted Rand index of {best:.3f}."
        )


def recall(found, exact):
    return (found[:, :, None] == exact[:, None]).any(axis=2).mean()


RUNS = {
    "tree": time_tree,
    "study": time_study,
    "million": lambda: timing.in_new_process(run_study, blobs, 10**6, {"replicates": 20}),
    "fashion": lambda: timing.in_new_process(run_study, fashion, 70_000, {}),
    "approximate": measure_approximation,
}

if __name__ == "__main__":
    timing.describe_machine()
    for word in [word for word in sys.argv[1:] if word != "--small"] or ["tree", "study"]:
        RUNS[word]()
