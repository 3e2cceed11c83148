"""Comparisons of very many trees: a thin job, a sample of the pairs, and the bytes that are read.

    python benchmarks/scale.py [SECTION ...] [--small]

It needs about 2 GB in the temporary folder.
"""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

import psutil
import timing
import yardstick

import hsim_dist as hs
from hsim_dist.store.ensemble import open_catalog


def ensemble(store, trees, leaves, distinct=1000):
    """Making trees is slow, so they repeat. No job here gains by that."""
    linkages = yardstick.ward_like_ensemble(leaves, min(trees, distinct))
    hs.write_ensemble(store, itertools.islice(itertools.cycle(linkages), trees), overwrite=True)
    return store


def thin(folder, small):
    trees = 300 if small else 20_000
    store, out = ensemble(folder / "trees", trees, 100), folder / "result"
    reference = ensemble(folder / "reference", 1, 100)
    seconds, _ = timing.timed_job(store, out, against=reference)
    values = hs.open_result(out).adjusted_rand.nbytes
    one_by_one = timing.median_seconds(lambda: list(hs.open_ensemble(store)), 1)
    in_bulk = timing.median_seconds(lambda: open_catalog(store).select(0, trees).block(), 1)
    print(
        f"{trees:,} trees against one: {seconds:.2f} s; reading them takes {one_by_one:.2f} s as "
        f"Trees and {in_bulk:.2f} s in bulk. Stored: {timing.folder_bytes(out) / 1e6:.1f} MB, of "
        f"which {timing.folder_bytes(out / 'adjusted_rand') / 1e6:.1f} MB for the "
        f"{values / 1e6:.1f} MB of values"
    )


def sample_and_report(store, folder, pairs):
    options = {"pairs": pairs, "workers": 2, "progress": False}
    hs.compare(hs.open_ensemble(store)[:64], **options)
    started = time.perf_counter()
    result = hs.compare(store, folder / "result", overwrite=True, **options)
    compared = time.perf_counter()
    hs.write_report(result, folder / f"sample-{pairs}.html")
    return compared - started, time.perf_counter() - compared, timing.peak_bytes()


def sample(folder, small):
    trees = 500 if small else 1_000_000
    store = ensemble(folder / "trees", trees, 100)
    for pairs in [100] if small else [10_000, 100_000, 1_000_000]:
        seconds, report, peak = timing.in_new_process(sample_and_report, store, folder, pairs)
        print(
            f"{pairs:,} pairs of {trees:,} trees of 100 leaves, all levels: {seconds:.1f} s, "
            f"and {report:.1f} s for the report; peak {peak / 1e6:.0f} MB"
        )


def bytes_read():
    return psutil.Process().io_counters().read_chars


def reading(folder, small):
    """The bytes that the driver and the workers get from files, cached by the system or not."""
    trees, leaves, workers = (600, 100, 2) if small else (10_000, 10_000, 8)
    store, out = ensemble(folder / "trees", trees, leaves), folder / "result"
    with timing.worker_processes(workers) as client:
        job = {"levels": "2-50", "summary_only": True, "client": client, "progress": False}
        hs.compare(hs.open_ensemble(store)[:512], tile=32, **job)

        def so_far():
            return bytes_read() + sum(client.run(bytes_read).values())

        before = so_far()
        hs.compare(store, out, overwrite=True, **job)
        read = so_far() - before
    print(
        f"{trees:,} trees of {leaves:,} leaves, summary_only, {workers} worker processes: "
        f"{read / 1e6:,.0f} MB read; the ensemble has {timing.folder_bytes(store) / 1e6:,.0f} MB "
        f"and the result {timing.folder_bytes(out) / 1e6:,.0f} MB"
    )


SECTIONS = {f.__name__: f for f in (thin, sample, reading)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--small", action="store_true", help="tiny sizes")
    given = parser.parse_args()
    timing.describe_machine()
    for section in given.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[section](Path(scratch), given.small)
        sys.stdout.flush()
