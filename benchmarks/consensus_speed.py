"""Time consensus jobs beside R's ape and phangorn, where those are installed.

python benchmarks/consensus_speed.py [peers] [trees] [leaves] [--small] [--no-r]

peers   the majority-rule tree and transfer support of 1,000 trees of 1,000 leaves
trees   the same job on 1,000 to 16,000 trees of 250 leaves
leaves  consensus clusters of 200 trees of 100,000 leaves, with the peak memory

Our times are whole jobs with two workers, store to store, and include consensus clusters at
one level or at the nine default ones. R's are the one call, on trees that it has read already.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import fastcluster
import numpy as np
import timing
import yardstick

import hsim_dist as hs

ROWS = ("peers", "trees", "leaves")
R_SCRIPT = """if (requireNamespace("phangorn", quietly = TRUE)) {
    trees <- ape::.compressTipLabel(ape::unroot(ape::read.tree("trees.nwk")))
    cat(system.time(ape::consensus(trees, p = 0.5))[["elapsed"]], "")
    cat(system.time(phangorn::transferBootstrap(trees[[1]], trees))[["elapsed"]])
}"""


def ward_trees(leaves, trees):
    """Of the same points under a little fresh noise. With more, ape takes many minutes."""
    random = np.random.default_rng(0)
    points = random.normal(size=(leaves, 3))
    noisy = (points + random.normal(0, 0.003, points.shape) for _ in range(trees))
    return [fastcluster.linkage_vector(each, "ward") for each in noisy]


def job_seconds(store, repeats=3, **options):
    """The median of whole jobs, once the kernels are loaded."""
    options |= {"workers": 2, "progress": False, "overwrite": True}
    out = store.with_name("consensus.zarr")
    return timing.median_seconds(lambda: hs.consensus(store, out, **options), repeats)


def r_seconds(ensemble, folder):
    """For ape's consensus and phangorn's transferBootstrap; nothing where they are missing."""
    if not shutil.which("Rscript"):
        return []
    hs.export(ensemble, folder / "trees.nwk")
    (folder / "time.R").write_text(R_SCRIPT)
    return list(map(float, subprocess.check_output(["Rscript", "time.R"], cwd=folder).split()))


def beside_peers(folder, leaves, trees, with_r):
    store = folder / "peers.zarr"
    ensemble = hs.write_ensemble(store, ward_trees(leaves, trees))
    cases = [("majority-rule tree", "ape", None), ("transfer support", "phangorn", ensemble[0])]
    theirs = (with_r and r_seconds(ensemble, folder)) or [None, None]
    for (work, peer, reference), other in zip(cases, theirs, strict=True):
        for levels in ("2", "2-10"):
            seconds = job_seconds(store, unrooted=True, reference=reference, levels=levels)
            beside = f"{other:.1f} s, {other / seconds:.1f} times as long" if other else "not run"
            print(
                f"{work} and levels {levels}, {trees:,} trees of {leaves:,} leaves: "
                f"{seconds:.2f} s; {peer}: {beside}"
            )


def by_trees(folder, leaves, fewest):
    linkages = ward_trees(leaves, 16 * fewest)
    for trees in (fewest, 4 * fewest, 16 * fewest):
        hs.write_ensemble(folder / "trees.zarr", linkages[:trees], overwrite=True)
        seconds = job_seconds(folder / "trees.zarr", repeats=1)
        each = f"{1e6 * seconds / trees:,.0f} µs a tree"
        print(f"{trees:,} trees of {leaves:,} leaves: {seconds:.2f} s, {each}", flush=True)


def large_job(store):
    """Seconds and peak memory; for a process of its own."""
    started = time.perf_counter()
    hs.consensus(store, store.with_name("large.zarr"), workers=2, progress=False)
    return time.perf_counter() - started, timing.peak_bytes()


def many_leaves(folder, leaves, trees, run):
    hs.write_ensemble(folder / "leaves.zarr", yardstick.ward_like_ensemble(leaves, trees))
    seconds, peak = run(large_job, folder / "leaves.zarr")
    print(f"{trees:,} trees of {leaves:,} leaves: {seconds:.1f} s, peak memory {peak / 1e9:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--small", action="store_true", help="a smoke run")
    parser.add_argument("--no-r", action="store_true", help="leave R out")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}")
    rows, small = given.rows or ROWS, given.small
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "peers" in rows:
            beside_peers(folder, *((20, 10) if small else (1000, 1000)), not given.no_r)
        if "trees" in rows:
            by_trees(folder, *((20, 2) if small else (250, 1000)))
        if "leaves" in rows and small:
            many_leaves(folder, 40, 4, lambda job, store: job(store))
        elif "leaves" in rows:
            many_leaves(folder, 100_000, 200, timing.in_new_process)


if __name__ == "__main__":
    main()
