"""How long a user waits before any work is done: for compilation, imports and fixed costs.

    python benchmarks/first_run.py [METRIC:LEVELS ...] [quickstart] [study] [help] [tiny]
                                   [--beside CHECKOUT] [--small]

--beside also times the commands in another checkout, such as that of an earlier release. With
--small, kernels that are already compiled are used, so the first run is like the later ones.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import timing
import yardstick

import hsim_dist as hs

FAMILIES = [
    *(f"{metric}:{levels}" for metric in ("adjusted_rand", "nmi") for levels in ("2-50", "all")),
    *(f"{metric}:2-50" for metric in ("purity", "ami", "accuracy")),
    *(f"{metric}:all" for metric in ("robinson_foulds", "cophenetic")),
]


ROOT = Path(__file__).parent.parent


def seconds(checkout, *arguments):
    started = time.perf_counter()
    command = [sys.executable, "-P", "-m", "hsim_dist", *arguments]
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    subprocess.run(command, capture_output=True, check=True, env=environment)
    return time.perf_counter() - started


def command_of(row, folder):
    """Returns the arguments of a command that writes to the folder's `output`."""
    configs, out = shutil.copytree(ROOT / "configs", folder / "configs"), folder / "output/out"
    if row == "quickstart":
        return ["run", configs / "quickstart.toml"]
    if row == "study":
        return ["stability", configs / "data/wine.csv", "-o", out, "--standardize"]
    if row == "help":
        return ["compare", "--help"]
    metric, levels = row.split(":")
    hs.write_ensemble(folder / "trees", yardstick.ward_like_ensemble(1000, 64))
    return ["compare", folder / "trees", "-o", out, "--metrics", metric, "--levels", levels]


def time_command(row, folder, checkouts, repeats):
    arguments, times = command_of(row, folder), {checkout: [] for checkout in checkouts}
    for checkout in checkouts * (1 + repeats):
        shutil.rmtree(folder / "output", ignore_errors=True)
        times[checkout].append(seconds(checkout, *arguments))
    for checkout, (first, *later) in times.items():
        ratio = (
            "" if checkout == ROOT else f" (ours: {min(times[ROOT][1:]) / min(later):.2f} of it)"
        )
        name = row if checkout == ROOT else f"{row}, beside"
        print(f"{name}: {min(later):.2f} s{ratio}, and {first - min(later):.1f} s more at first")


def time_tiny_job():
    trees = list(yardstick.ward_like_ensemble(150, 4))

    def pair_by_pair():
        return [hs.similarity_metrics(*pair).adjusted_rand() for pair in combinations(trees, 2)]

    job = timing.median_seconds(lambda: hs.compare(trees, progress=False), 51)
    pairs = timing.median_seconds(pair_by_pair, 51)
    print(f"4 trees of 150 leaves: {job * 1e3:.1f} ms, {job / pairs:.1f} times similarity_metrics")


if __name__ == "__main__":
    rows = [*FAMILIES, "quickstart", "study", "help", "tiny"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(rows))
    parser.add_argument("--beside", type=Path, help="another checkout to time")
    parser.add_argument("--small", action="store_true", help="compile nothing anew")
    given = parser.parse_args()
    timing.describe_machine()
    checkouts = [ROOT, *filter(None, [given.beside])]
    for row in given.rows or rows:
        with tempfile.TemporaryDirectory() as scratch:
            if row == "tiny":
                time_tiny_job()
                continue
            if not given.small:
                os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/kernels"
            time_command(row, Path(scratch), checkouts, 1 if given.small else 3)
        sys.stdout.flush()
