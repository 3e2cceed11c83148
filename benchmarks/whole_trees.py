"""The whole-tree metrics, beside rapidtrees, TreeDist, SciPy and higra in the same run.

    python benchmarks/whole_trees.py [SECTION ...] [--small] [--rscript PATH] [--posterior FILE ...]

A job is one call from store to store with two workers and warm kernels. "From Newick" adds reading
the file and importing it. The peers get two cores, and read the same file.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import timing
import yardstick
from scipy.cluster.hierarchy import cophenet
from threadpoolctl import threadpool_limits

import hsim_dist as hs

KINDS = ("alike", "unrelated")

# It prints the seconds for all pairs, alone and on two workers, and the first tree's distances.
TREEDIST = """
suppressMessages(library(TreeDist)); options(cli.progress_show_after = Inf)
file <- commandArgs(TRUE)[1]
job <- function(most = Inf) ClusteringInfoDistance(head(ape::read.tree(file), most))
invisible(job(3)); alone <- system.time(distances <- job())[["elapsed"]]
suppressMessages(StartParallel(2))
invisible(job(3)); shared <- system.time(job())[["elapsed"]]
suppressMessages(invisible(StopParallel()))
cat(alone, shared, sprintf("%.12g", as.matrix(distances)[1, ]))
"""


class Ensembles:
    """Each is made once, as linkages and as a store."""

    def __init__(self, folder, options):
        self.folder, self.out, self.small = folder, folder / "result", options.small
        self.rscript, self.posterior = options.rscript, options.posterior
        self.get = cache(self._make)

    def linkages(self, kind, trees, leaves):
        count, size = (max(trees // 500, 6), leaves // 10) if self.small else (trees, leaves)
        linkages = yardstick.ward_like_ensemble(size, count)
        if kind == "unrelated":
            return [timing.shuffled(linkage, seed) for seed, linkage in enumerate(linkages)]
        return list(linkages)

    def _make(self, kind, trees, leaves):
        linkages, store = (
            self.linkages(kind, trees, leaves),
            self.folder / f"{kind}-{trees}-{leaves}",
        )
        hs.write_ensemble(store, linkages)
        return linkages, store


def newick(linkage, rng=None):
    """Write a linkage. With `rng`, its branches get random lengths of six digits."""
    texts = [f"t{leaf}" for leaf in range(len(linkage) + 1)]
    heights, children = np.r_[np.zeros(len(texts)), linkage[:, 2]], linkage[:, :2].astype(int)
    lengths = linkage[:, 2:3] - heights[children]
    lengths = rng.exponential(0.1, lengths.shape) if rng else lengths
    for (left, right), (above_left, above_right) in zip(
        children.tolist(), lengths.tolist(), strict=True
    ):
        texts.append(f"({texts[left]}:{above_left:.6g},{texts[right]}:{above_right:.6g})")
    return texts[-1] + ";\n"


def rapidtrees_job(file, metric):
    """Return the seconds, and the first tree's distances."""
    import rapidtrees

    kind = {"robinson_foulds": "rf", "weighted_robinson_foulds": "wrf", "branch_score": "kf"}[
        metric
    ]
    started = time.perf_counter()
    texts = file.read_text().splitlines()
    names = [str(number) for number in range(len(texts))]
    _, matrix = getattr(rapidtrees, f"pairwise_{kind}_from_newick_iter")(
        names, iter(texts), [{}], [0] * len(texts), rooted=kind == "rf"
    )
    seconds = time.perf_counter() - started
    if isinstance(matrix, bytes):
        return seconds, np.frombuffer(
            matrix, np.uint32 if kind == "rf" else float, len(texts)
        ).copy()
    return seconds, np.ravel(matrix[: len(texts)])[: len(texts)]


def jobs_from_file(file, metric):
    """Return the seconds for the job and for the import before it, and the first tree's scores."""
    store, out = file.with_name("read"), file.with_name("from file")

    def run(source):
        for folder in (store, out):
            shutil.rmtree(folder, ignore_errors=True)
        started = time.perf_counter()
        hs.write_ensemble(store, hs.read_trees(source))
        imported = time.perf_counter()
        result = hs.compare(store, out, metrics=metric, workers=2, progress=False)
        return time.perf_counter() - imported, imported - started, result[metric][0].values

    with file.open() as lines:
        file.with_name("warm.nwk").write_text("".join(next(lines) for _ in range(3)))
    run(file.with_name("warm.nwk"))
    return run(file)


def beside_rapidtrees(ensembles, metrics, sizes, rng=None):
    file = ensembles.folder / "trees.nwk"
    for trees, leaves in sizes:
        for kind in KINDS:
            linkages = ensembles.linkages(kind, trees, leaves)
            file.write_text("".join(newick(linkage, rng) for linkage in linkages))
            # Unlike DendroPy, rapidtrees drops one of the root's branches if the other is a tip's.
            same = np.array([min(linkage[-1, :2]) > len(linkage) for linkage in linkages])
            for metric in metrics:
                peer, expected = timing.in_new_process(rapidtrees_job, file, metric)
                job, reading, found = timing.in_new_process(jobs_from_file, file, metric)
                np.testing.assert_allclose(found[same], expected[same], rtol=1e-6, atol=1e-6)
                print(
                    f"{metric}, {trees:,} {kind} trees of {leaves:,} leaves: {job:.2f} s, "
                    f"from Newick {job + reading:.2f} s; rapidtrees {peer:.2f} s; "
                    f"ratios {job / peer:.2f} and {(job + reading) / peer:.2f}",
                    flush=True,
                )


def robinson_foulds(ensembles):
    beside_rapidtrees(ensembles, ["robinson_foulds"], [(10_000, 100), (5000, 1000)])


def weighted(ensembles):
    metrics, rng = ["weighted_robinson_foulds", "branch_score"], np.random.default_rng(0)
    beside_rapidtrees(ensembles, metrics, [(4000, 100), (2000, 1000)], rng)


def random_linkage(leaves, rng):
    """Join two clusters at random until one is left."""
    nodes, merges = list(range(leaves)), []
    for row in range(leaves - 1):
        merges.append([nodes.pop(rng.integers(len(nodes))) for _ in range(2)] + [row + 1])
        nodes.append(leaves + row)
    return hs.Tree(merges).linkage


def clustering_information(ensembles):
    file, rng = ensembles.folder / "trees.nwk", np.random.default_rng(0)
    sizes = [(6, 10)] if ensembles.small else [(250, 100), (14, 1000)]
    samples = [("random", [random_linkage(n, rng) for _ in range(count)]) for count, n in sizes]
    if ensembles.posterior:
        runs = [list(hs.read_trees(file)) for file in ensembles.posterior]
        trees = [tree for run in runs for tree in run[len(run) // 4 :]]  # The rest is burn-in.
        samples.append(("posterior", [by_name(tree) for tree in trees[:: len(trees) // 300 or 1]]))
    for kind, linkages in samples:
        file.write_text("".join(map(newick, linkages)))
        job, reading, found = timing.in_new_process(jobs_from_file, file, "clustering_information")
        line = (
            f"clustering_information, {len(linkages):,} {kind} trees of {len(linkages[0]) + 1:,} "
            f"leaves: {job:.2f} s, from Newick {job + reading:.2f} s"
        )
        if ensembles.rscript:
            printed = subprocess.check_output([ensembles.rscript, "-e", TREEDIST, file])
            alone, shared, *expected = map(float, printed.split())
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
            line += (
                f"; TreeDist {alone:.2f} s, on two workers {shared:.2f} s; "
                f"from Newick {min(alone, shared) / (job + reading):.1f} times as fast"
            )
        print(line, flush=True)


def by_name(tree):
    """Return a tree's linkage with its leaves numbered in the order of their names."""
    n = len(tree.leaves)
    nodes = np.r_[np.argsort(np.argsort(tree.leaves)), n : 2 * n - 1]
    return np.column_stack([nodes[tree.linkage[:, :2].astype(int)], tree.linkage[:, 2:]])


def dendrogram_purity(ensembles):
    leaves, rng = 1000 if ensembles.small else 1_000_000, np.random.default_rng(0)
    shapes = {
        "Ward-like": yardstick.ward_like_ensemble(leaves, 1),
        "chain": timing.chains(leaves, 1),
    }
    for shape, (linkage,) in shapes.items():
        for count in (10, leaves // 10):
            classes = rng.integers(count, size=leaves)
            job = partial(hs.score, [linkage], classes, metrics="dendrogram_purity", progress=False)
            line = f"dendrogram_purity, {shape}, {leaves:,} leaves in {count:,} classes: "
            line += f"{timing.median_seconds(job, 1):.2f} s"
            if count == 10 and importlib.util.find_spec("higra"):  # It keeps nodes times classes.
                import higra

                started = time.perf_counter()
                tree = higra.scipy_linkage_matrix_to_binary_hierarchy(linkage)[0]
                expected = higra.dendrogram_purity(tree, classes)
                line += f"; higra {time.perf_counter() - started:.2f} s"
                np.testing.assert_allclose(job().dendrogram_purity, expected, rtol=1e-6)
            print(line, flush=True)


def summary_only(ensembles):
    for trees, options in [(10_000, {}), (100_000, {"summary_only": True})]:
        linkages, store = ensembles.get("alike", trees, 100)
        seconds, peak = timing.timed_job(store, ensembles.out, metrics="robinson_foulds", **options)
        pairs = len(linkages) * (len(linkages) - 1) / 2
        print(
            f"robinson_foulds, {trees:,} trees of 100 leaves {options or ''}: {seconds:.1f} s, "
            f"{seconds / pairs * 1e9:.1f} ns a pair; peak {peak / 1e6:.0f} MB"
        )


def correlations(ensembles):
    for trees, leaves in [(2000, 100), (500, 1000)]:
        for kind in KINDS:
            linkages, store = ensembles.get(kind, trees, leaves)
            with threadpool_limits(2):
                started = time.perf_counter()
                expected = np.corrcoef([cophenet(linkage) for linkage in linkages])
                peer = time.perf_counter() - started
            for metric in ("bakers_gamma", "cophenetic"):
                seconds, _ = timing.timed_job(store, ensembles.out, metrics=metric)
                print(
                    f"{metric}, {trees:,} {kind} trees of {leaves:,} leaves: {seconds:.2f} s; "
                    f"SciPy's cophenet and corrcoef {peer:.2f} s; ratio {seconds / peer:.2f}"
                )
            assert np.allclose(hs.open_result(ensembles.out).cophenetic, expected, atol=1e-6)


def large_trees(ensembles):
    _, store = ensembles.get("alike", 100, 10_000)
    for metric in ("robinson_foulds", "robinson_foulds_unrooted", "cophenetic", "bakers_gamma"):
        seconds, _ = timing.timed_job(store, ensembles.out, metrics=metric)
        print(f"{metric}, 100 trees of 10,000 leaves: {seconds:.2f} s")


SECTIONS = {
    f.__name__: f
    for f in (
        robinson_foulds,
        weighted,
        clustering_information,
        dendrogram_purity,
        correlations,
        large_trees,
        summary_only,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--small", action="store_true", help="tiny sizes under the same titles")
    parser.add_argument("--rscript", help="an Rscript that has TreeDist")
    parser.add_argument("--posterior", nargs="+", default=[], help="a sampler's tree files")
    given = parser.parse_args()
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        made = Ensembles(Path(scratch), given)
        for section in given.sections or SECTIONS:
            SECTIONS[section](made)
            sys.stdout.flush()
