"""Time stability studies beside R's clusterboot (fpc) and pvclust, where those are installed.

python benchmarks/stability_speed.py [--small] [--no-r] [--full-r]

clusterboot is run with a tenth and a fifth of the replicates, and its time for all of them is read
off the line through those two, unless --full-r is given.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hsim_dist as hs
from hsim_dist.jobs.stability import replicates as replicate_tasks

WINE = Path(__file__).parent.parent / "configs" / "data" / "wine.csv"

CLUSTERBOOT = """for (k in 2:10) fpc::clusterboot(x, B = {}, bootmethod = "boot",
    multipleboot = FALSE, clustermethod = fpc::hclustCBI, k = k, method = "ward.D2",
    scaling = FALSE, count = FALSE)"""
PVCLUST = """pvclust::pvclust(x, method.hclust = "average", method.dist = "correlation",
    nboot = {}, quiet = TRUE)"""


def blobs(rows):
    random = np.random.default_rng(0)
    return random.normal(0, 3, (4, 10))[np.arange(rows) % 4] + random.normal(size=(rows, 10))


def our_seconds(data, **options):
    """The median of three whole jobs, from starting the workers to the opened result."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        hs.stability(data, workers=2, progress=False, **options)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def r_seconds(package, call, values):
    """The call alone, without R's start or its reading; None without the package."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(values).to_csv(Path(folder, "x.csv"), index=False)
        script = f"""if (requireNamespace("{package}", quietly = TRUE)) {{
            x <- as.matrix(read.csv("x.csv")); set.seed(0)
            cat(system.time({{ {call} }})[["elapsed"]]) }}"""
        Path(folder, "time.R").write_text(script)
        printed = subprocess.check_output(["Rscript", "time.R"], cwd=folder, text=True)
    return float(printed) if printed.strip() else None


def clusterboot_seconds(data, replicates, in_full):
    if in_full:
        return r_seconds("fpc", CLUSTERBOOT.format(replicates), data)
    tenth, fifth = (r_seconds("fpc", CLUSTERBOOT.format(replicates // d), data) for d in (10, 5))
    return tenth and fifth + 8 * (fifth - tenth)


def clustering_share(data, **options):
    """The CPU time of a whole job, and the share of it spent on distances and in fastcluster."""
    cluster, spent = replicate_tasks.cluster, []

    def timed(*arguments):
        start = time.thread_time()
        linkage = cluster(*arguments)
        spent.append(time.thread_time() - start)
        return linkage

    replicate_tasks.cluster, start = timed, time.process_time()
    try:
        hs.stability(data, workers=2, progress=False, **options)
    finally:
        replicate_tasks.cluster = cluster
    total = time.process_time() - start
    return total, sum(spent) / total


def show(case, ours, name, theirs):
    beside = f"{theirs:.1f} s, {theirs / ours:.1f} times as long" if theirs else "not run"
    print(f"{case}: {ours:.2f} s; {name}: {beside}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a smoke run")
    parser.add_argument("--no-r", action="store_true", help="leave R out")
    parser.add_argument("--full-r", action="store_true", help="run all of clusterboot's replicates")
    given = parser.parse_args()
    rows, many_rows, replicates, a_scale = (
        (60, 100, 4, 10) if given.small else (2000, 10_000, 200, 5000)
    )
    control = {"null_sets": 1} if given.small else {}
    with_r, in_full = not given.no_r, given.full_r or given.small
    hs.stability(blobs(40), replicates=2, null_sets=1, multiscale=True, progress=False)  # compiles

    data = blobs(rows)
    show(
        f"Ward, {rows:,} rows by 10, k = 2 to 10, {replicates} replicates and the noise control",
        our_seconds(data, replicates=replicates, **control),
        "clusterboot" if in_full else "clusterboot, extrapolated",
        with_r and clusterboot_seconds(data, replicates, in_full),
    )
    wine = pd.read_csv(WINE, index_col="sample").drop(columns="class")
    as_pvclust = {"method": "average", "distance": "correlation", "resample": "features"}
    show(
        f"Wine's 13 columns, {a_scale:,} replicates at each of 10 scales and the noise control",
        our_seconds(wine.T, multiscale=True, replicates=a_scale, **as_pvclust, **control),
        "pvclust",
        with_r and r_seconds("pvclust", PVCLUST.format(a_scale), wine),
    )
    total, share = clustering_share(blobs(many_rows), replicates=replicates, **control)
    print(f"Ward, {many_rows:,} rows by 10: {total:.1f} s of CPU time, {share:.1%} clustering")


if __name__ == "__main__":
    main()
