#!/usr/bin/env python3
"""The report of large results: its size, the time to make it, and the memory that takes.

    python benchmarks/report_size.py [--small] [--only TEXT] [--keep FOLDER]

Each page is made in a new process, imports included. The limits are 15 MB, 20 s of CPU time and
1 GB; the exit code is 1 if a page breaks one. The stores need about 2 GB of temporary disk.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from yardstick import ward_like_ensemble

import hsim_dist as hs

LIMITS = {"MB": 15, "CPU s": 20, "peak MB": 1000}
METRICS = ["adjusted_rand", "nmi"]

# On Linux a child's ru_maxrss starts at its parent's, so the peak is read from /proc there.
MEASURED = """
import json, pathlib, re, resource, sys, time
import hsim_dist as hs
hs.write_report(sys.argv[1], sys.argv[2])
status = pathlib.Path("/proc/self/status")
if status.exists():
    peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1])
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps({"CPU s": time.process_time(), "peak MB": peak / 1e6}))
"""


def choices(number: int) -> dict[str, int]:
    return {"batch": number % 4, "replicate": number // 4}


def trees(count: int, leaves: int, attributes: Callable[[int], dict] = choices) -> list[hs.Tree]:
    return [
        hs.Tree(linkage, name=f"tree-{number}", attrs=attributes(number))
        for number, linkage in enumerate(ward_like_ensemble(leaves, count))
    ]


def blobs(rows: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, 2)) + 12 * rng.integers(3, size=(rows, 1))


def cases(small: bool) -> Iterator[tuple[str, Callable[[Path], object]]]:
    many, deep, most = (30, 300, 40) if small else (2000, 100_000, 10_000)
    quiet = {"progress": False}
    yield (
        f"{many:,} trees, k = 2-50, two metrics",
        lambda out: hs.compare(trees(many, 200), out, metrics=METRICS, levels="2-50", **quiet),
    )
    yield (
        f"{deep:,} leaves, 10 trees, all levels",
        lambda out: hs.compare(trees(10, deep), out, metrics=[*METRICS, "cophenetic"], **quiet),
    )
    yield (
        f"summary_only, {most:,} trees, k = 2-10",
        lambda out: hs.compare(trees(most, 100), out, levels="2-10", summary_only=True, **quiet),
    )
    yield (
        f"two runs, {most:,} trees, Robinson-Foulds",
        lambda out: hs.compare(
            trees(most, 100, lambda number: {"file": f"run{2 * number // most}.t"}),
            out,
            metrics="robinson_foulds",
            **quiet,
        ),
    )
    yield (
        f"{10 * most:,} pairs of {most:,} trees, k = 2-10",
        lambda out: hs.compare(trees(most, 100), out, levels="2-10", pairs=10 * most, **quiet),
    )
    yield (
        f"consensus, {deep // 20:,} leaves",
        lambda out: hs.consensus(trees(10, deep // 20), out, levels="2-5", **quiet),
    )
    yield (
        f"score, {many:,} trees, all levels",
        lambda out: hs.score(
            trees(many, deep // 100 + 50), np.arange(deep // 100 + 50) % 5, out, **quiet
        ),
    )
    yield (
        f"stability, {deep:,} leaves",
        lambda out: hs.stability(
            blobs(deep),
            out,
            method="single",
            replicates=2,
            null_sets=1,
            null_replicates=1,
            resample="subsample",
            **quiet,
        ),
    )


def measure(store: Path, page: Path) -> dict[str, float]:
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", MEASURED, store, page])
    seconds = time.perf_counter() - start
    return {"MB": page.stat().st_size / 1e6, "wall s": seconds, **json.loads(output)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="tiny results, to see that it runs")
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    parser.add_argument("--keep", type=Path, help="a folder to keep the pages in")
    arguments = parser.parse_args()
    columns, broken = ("MB", "wall s", "CPU s", "peak MB"), False
    print(f"{'result':44}" + "".join(f"{column:>10}" for column in columns))
    for number, (name, make) in enumerate(cases(arguments.small)):
        if arguments.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            make(store := Path(folder, "result.zarr"))
            figures = measure(store, Path(arguments.keep or folder, f"report{number}.html"))
        over = [column for column, limit in LIMITS.items() if figures[column] > limit]
        row = "".join(f"{figures[column]:10.1f}" for column in columns)
        remark = f"  over the limit: {', '.join(over)}" if over else ""
        print(f"{name:44}{row}{remark}", flush=True)
        broken |= bool(over)
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
