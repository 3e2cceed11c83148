"""How long a user waits before any work is done: for compilation, and for the command to start.

    python benchmarks/first_run.py [METRIC:LEVELS ...] [commands] [--small]

With --small, kernels that are already compiled are used, so only the script itself is tried.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timing
import yardstick

import hsim_dist as hs

FAMILIES = [
    *(f"{metric}:{levels}" for metric in ("adjusted_rand", "nmi") for levels in ("2-50", "all")),
    *(f"{metric}:2-50" for metric in ("purity", "ami", "accuracy")),
    *(f"{metric}:all" for metric in ("robinson_foulds", "cophenetic")),
]


def seconds(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "hsim_dist", *arguments]
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - started


def family(folder, name):
    metric, levels = name.split(":")
    hs.write_ensemble(folder / "trees", yardstick.ward_like_ensemble(1000, 64))
    job = ["compare", folder / "trees", "-o", folder / "result", "--overwrite"]
    first, second = (seconds(*job, "--metrics", metric, "--levels", levels) for _ in range(2))
    print(f"{metric}, levels {levels}: {second:.1f} s, and {first - second:.1f} s more at first")


def commands(folder):
    configs = shutil.copytree(Path(__file__).parent.parent / "configs", folder / "configs")
    for which in ("first", "second"):
        shutil.rmtree(folder / "output", ignore_errors=True)
        print(f"quickstart, {which} run: {seconds('run', configs / 'quickstart.toml'):.1f} s")
    for arguments in (["--help"], ["compare", "--help"]):
        print(f"hsim {' '.join(arguments)}: {seconds(*arguments):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join([*FAMILIES, "commands"]))
    parser.add_argument("--small", action="store_true", help="compile nothing anew")
    given = parser.parse_args()
    timing.describe_machine()
    for row in given.rows or [*FAMILIES, "commands"]:
        with tempfile.TemporaryDirectory() as scratch:
            if not given.small:
                os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/numba"
            commands(Path(scratch)) if row == "commands" else family(Path(scratch), row)
        sys.stdout.flush()
