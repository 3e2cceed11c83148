"""Time stability studies, with two workers, beside their peers.

python benchmarks/stability_speed.py [ROW ...] [--small] [--no-r] [--release FOLDER]

The rows are wide, golub, tall, multiscale, large and prototypes; by default, all. R's peers are
left out where they are not installed. With --release, another release's checkout runs `tall` too.
Slow peers are timed on part of their work, as each line says.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fastcluster
import numpy as np
import pandas as pd
import timing
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import hsim_dist as hs

WINE = Path(__file__).parent.parent / "configs" / "data" / "wine.csv"
TWO_WORKERS = {"workers": 2, "progress": False}
FEW_TREES = {"replicates": 4, "null_sets": 1, "null_replicates": 1}

GOLUB = """data(golub, package = "multtest"); write.csv(t(golub), row.names = FALSE)"""
CONSENSUS = """pdf(NULL); suppressMessages(ConsensusClusterPlus::ConsensusClusterPlus(t(x),
    maxK = 10, reps = {}, pItem = 0.8, clusterAlg = "hc", innerLinkage = "ward.D2",
    distance = "euclidean"))"""
CLUSTERBOOT = """for (k in 2:10) fpc::clusterboot(x, B = {}, bootmethod = "boot",
    multipleboot = FALSE, clustermethod = fpc::hclustCBI, k = k, method = "ward.D2",
    scaling = FALSE, count = FALSE)"""
PVCLUST = """pvclust::pvclust(x, method.hclust = "average", method.dist = "correlation",
    nboot = {}, quiet = TRUE)"""
RELEASE = """import sys, time, numpy, hsim_dist as hs
data = numpy.load(sys.argv[1])
hs.stability(data[:100], replicates=2, null_sets=1, progress=False)
start = time.perf_counter()
hs.stability(data, workers=2, progress=False)
print(time.perf_counter() - start)"""


def blobs(rows, columns, spread=3.0, groups=4):
    random = np.random.default_rng(0)
    centres = random.normal(0, spread, (groups, columns))
    return centres[np.arange(rows) % groups] + random.normal(size=(rows, columns))


def seconds_of(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def our_seconds(data, given, **options):
    """The median of three whole jobs with warm kernels, from the call to the result."""
    options |= TWO_WORKERS | (FEW_TREES if given.small else {})
    hs.stability(data[:100], **options | FEW_TREES)
    runs = range(1 if given.small else 3)
    return float(np.median([seconds_of(lambda: hs.stability(data, **options)) for _ in runs]))


def in_r(given, package, code, values=()):
    """What the code prints, with the values as `x`; empty without R or the package."""
    if given.no_r or not shutil.which("Rscript"):
        return ""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(values if len(values) else [0]).to_csv(Path(folder, "x.csv"), index=False)
        script = f"""if (requireNamespace("{package}", quietly = TRUE)) {{
            x <- as.matrix(read.csv("x.csv")); set.seed(0)\n{code} }}"""
        Path(folder, "run.R").write_text(script)
        return subprocess.check_output(["Rscript", "run.R"], cwd=folder, text=True)


def r_seconds(given, package, call, values):
    """The call alone, without R's start or its reading; 0 if it was not run."""
    return float(in_r(given, package, f'cat(system.time({{ {call} }})[["elapsed"]])', values) or 0)


def show(case, ours, peers):
    print(f"{case}: {ours:.2f} s")
    for name, theirs in peers.items():
        beside = f"{theirs:.2f} s, {theirs / ours:.1f} times as long" if theirs else "not run"
        print(f"    {name}: {beside}", flush=True)


def wide(given):
    data = blobs(*((30, 200) if given.small else (200, 20_000)), spread=0.3)
    drawn = data[: round(0.632 * len(data))]
    one = timing.median_seconds(lambda: fastcluster.linkage(drawn, "ward"), 10)
    peers = {"600 fastcluster calls, scaled up from 10": 600 * one}
    show("Default study of {:,} x {:,}".format(*data.shape), our_seconds(data, given), peers)


def golub(given):
    if not (text := in_r(given, "multtest", GOLUB)):
        return print("Golub's table: not run, as it comes from R's multtest")
    data = np.loadtxt(text.splitlines()[1:], delimiter=",")
    ours = our_seconds(data, given, resample="subsample", null_sets=0)
    theirs = r_seconds(given, "ConsensusClusterPlus", CONSENSUS.format(200), data)
    return show("Golub's table, 200 subsamples, no control", ours, {"ConsensusClusterPlus": theirs})


def tall(given):
    data = blobs(*((60, 5) if given.small else (2000, 50)))
    few, more = (r_seconds(given, "fpc", CLUSTERBOOT.format(count), data) for count in (2, 10))
    peers = {"clusterboot, scaled up from 2 and 10 replicates": few + (more - few) * 198 / 8}
    if given.release:
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "x.npy"), data)
            command = [sys.executable, "-c", RELEASE, path]
            there = {"cwd": given.release, "env": os.environ | {"PYTHONPATH": str(given.release)}}
            peers["the other release"] = float(subprocess.check_output(command, **there))
    ours = our_seconds(data, given)
    show("Default study of {:,} x {:,}".format(*data.shape), ours, peers)
    show("The same with auto", our_seconds(data, given, method="auto"), {"Ward alone": ours})


def multiscale(given):
    wine = pd.read_csv(WINE, index_col="sample").drop(columns="class")
    as_pvclust = {"method": "average", "distance": "correlation", "resample": "features"}
    ours = our_seconds(wine.T, given, multiscale=True, replicates=5000, **as_pvclust)
    theirs = 10 * r_seconds(given, "pvclust", PVCLUST.format(500), wine)
    peers = {"pvclust, scaled up from 500 replicates": theirs}
    show("Wine's 13 columns, 5,000 replicates at each of 10 scales", ours, peers)


def large_study(rows, options):
    data = blobs(rows, 30)
    hs.stability(data[:300], **TWO_WORKERS | FEW_TREES, prototypes=20)
    return seconds_of(lambda: hs.stability(data, **TWO_WORKERS, **options)), timing.peak_bytes()


def large(given):
    if given.small:
        rows, (ours, peak) = 300, large_study(300, {"prototypes": 20, **FEW_TREES})
    else:
        rows, (ours, peak) = (
            200_000,
            timing.in_new_process(large_study, 200_000, {"prototypes": 1000}),
        )
    tenth = blobs(round(0.0632 * rows), 30)
    with threadpool_limits(1):
        theirs = 100 * seconds_of(lambda: fastcluster.linkage_vector(tenth, "ward"))
    peers = {"one replicate by linkage_vector, scaled up from a tenth of its rows": theirs}
    show(f"Default study of {rows:,} x 30 with prototypes, in {peak / 1e9:.1f} GB", ours, peers)


def prototypes(given):
    """Not a timing: how far a study with prototypes is from the exact one."""
    rows, centres, replicates = (300, 30, 2) if given.small else (20_000, 1000, 20)
    options = TWO_WORKERS | FEW_TREES | {"replicates": replicates}
    print(f"\n{rows:,} x 10 in 6 groups, {replicates} replicates; exact / {centres:,} prototypes\n")
    print("| groups | suggested k | agreement with the groups | mean Jaccard | of the two cuts |")
    print("|---" * 5 + "|")
    for name, spread in (("apart", 2.0), ("touching", 1.2), ("overlapping", 0.7)):
        data, groups = blobs(rows, 10, spread, groups=6), np.arange(rows) % 6
        both = [hs.stability(data, prototypes=count, **options) for count in (None, centres)]
        cuts = [study.membership.sel(k=6) for study in both]
        cells = (
            [str(study.suggested_k) for study in both],
            [f"{adjusted_rand_score(groups, cut):.2f}" for cut in cuts],
            [f"{study.mean_jaccard.sel(k=6):.2f}" for study in both],
            [f"{adjusted_rand_score(*cuts):.2f}"],
        )
        print(f"| {name} | {' | '.join(map(' / '.join, cells))} |", flush=True)


ROWS = {row.__name__: row for row in (wide, golub, tall, multiscale, large, prototypes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--small", action="store_true", help="a smoke run")
    parser.add_argument("--no-r", action="store_true", help="leave R out")
    parser.add_argument("--release", type=lambda text: Path(text).resolve(), help="a checkout")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    timing.describe_machine()
    for row in given.rows or ROWS:
        ROWS[row](given)


if __name__ == "__main__":
    main()
