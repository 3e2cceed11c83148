"""What the benchmarks share: trees, and timing a job in a process of its own."""

import gzip
import multiprocessing
import os
import platform
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import fastcluster
import numpy as np
import yardstick

import hsim_dist as hs

FASHION_IMAGES = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


def describe_machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.split(": ")[1] for line in lines if "model name" in line), platform.machine()
    )
    print(f"{model}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}")


def median_seconds(function, repeats=5):
    function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes():
    """Give the peak memory of this process. `getrusage` would count the parent's too."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith("VmHWM")).split()[1])


def timed_job(store, out, fresh=True, **options):
    """Time a whole call from store to store, with the kernels loaded, and give its peak memory."""
    if fresh:
        shutil.rmtree(out, ignore_errors=True)
    os.sync()  # Otherwise the last job's writing would be charged to this one.
    return in_new_process(_timed_job, store, out, {"workers": 2, "progress": False, **options})


def _timed_job(store, out, options):
    with ExitStack() as stack:
        if options.pop("processes", False):
            options["client"] = stack.enter_context(worker_processes(options.pop("workers")))
        ensemble, scratch = hs.open_ensemble(store), stack.enter_context(TemporaryDirectory())
        hs.compare(
            ensemble[: 64 if len(ensemble[0].linkage) < 50_000 else 8], scratch, tile=32, **options
        )
        started = time.perf_counter()
        hs.compare(store, out, **options)
        return time.perf_counter() - started, peak_bytes()


@contextmanager
def worker_processes(count):
    from distributed import Client, LocalCluster  # Most benchmarks do without it.

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


def pair_of_million(shape, leaves):
    pair = chains(leaves, 2) if shape == "chains" else yardstick.ward_like_ensemble(leaves, 2)
    assert len(hs.similarity_metrics(*pair).adjusted_rand()) == leaves - 2
    return peak_bytes()


def chains(leaves, trees):
    rng, linkages = np.random.default_rng(0), np.empty((trees, leaves - 1, 4))
    for linkage in linkages:
        order, rows = rng.permutation(leaves), np.arange(leaves - 1)
        linkage[:] = np.column_stack([order[1:], leaves + rows - 1, rows + 1, rows + 2])
        linkage[0, 1] = order[0]
    return linkages


def unrelated(leaves, trees):
    return np.concatenate(
        [
            shuffled(linkage, seed)[None]
            for seed, linkage in enumerate(yardstick.ward_like_ensemble(leaves, trees))
        ]
    )


def shuffled(linkage, seed):
    leaves = len(linkage) + 1
    nodes = np.r_[np.random.default_rng(seed).permutation(leaves), leaves : 2 * leaves - 1]
    return np.column_stack([nodes[linkage[:, :2].astype(int)], linkage[:, 2:]])


def pruned(linkage, kept):
    node, merges = [None] * (len(linkage) + 1), []
    for number, leaf in enumerate(kept.tolist()):
        node[leaf] = number
    for left, right, height, _ in linkage.tolist():
        left, right = node[int(left)], node[int(right)]
        if left is None or right is None:
            node.append(right if left is None else left)
        else:
            node.append(len(kept) + len(merges))
            merges.append((left, right, height))
    return hs.Tree(merges, kept)


def clustered(method, leaves, trees):
    """Build real trees of ten blobs in five dimensions, with fresh noise for each tree."""
    rng = np.random.default_rng(0)
    points = 3 * rng.normal(size=(10, 5))[rng.integers(10, size=leaves)] + rng.normal(
        size=(leaves, 5)
    )
    cluster = fastcluster.linkage if method == "average" else fastcluster.linkage_vector
    return np.stack(
        [cluster(points + rng.normal(0, 0.1, points.shape), method) for _ in range(trees)]
    )


def folder_bytes(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def fashion_trees(trees, rows, cache=None):
    """Build Ward trees of Fashion-MNIST, each on a resample of 50 principal components.

    The images (Xiao, Rasul and Vollgraf 2017; MIT licence) come from Debian's
    dataset-fashion-mnist. `cache` is a folder that keeps the trees for the next run.
    """
    file = cache and Path(cache, f"fashion-{trees}-{rows}.npy")
    if file and file.exists():
        return np.load(file)
    with gzip.open(FASHION_IMAGES) as images:
        pixels = np.frombuffer(images.read(16 + 784 * rows), np.uint8, offset=16)
    centred = pixels.reshape(rows, 784) - pixels.reshape(rows, 784).mean(axis=0)
    components = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-51:-1]
    with TemporaryDirectory() as folder:
        options = {"methods": "ward", "resample": "features", "replicates": trees}
        built = hs.build(components, Path(folder, "trees"), progress=False, **options)
        linkages = np.stack([tree.linkage for tree in built])[-trees:]
    if file:
        np.save(file, linkages)
    return linkages
