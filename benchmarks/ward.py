"""One exact Ward tree on one core, beside fastcluster's linkage_vector.

    python benchmarks/ward.py [--small] [COLUMNS ...]

Ours is the whole of `hs.build`, store and all. The rows are overlapping blobs, and the columns are
30, 5 and 2 unless given. Each time is the median of three runs.
"""

import sys
import tempfile
import tracemalloc

import fastcluster
import numpy as np
import timing
from threadpoolctl import threadpool_limits

import hsim_dist as hs


def blobs(rows, columns):
    random = np.random.default_rng(0)
    centres = 2 * random.normal(size=(10, columns))
    return centres[random.integers(10, size=rows)] + random.normal(size=(rows, columns))


def built(data):
    with tempfile.TemporaryDirectory() as folder:
        return hs.build(data, folder, methods="ward", workers=1, progress=False)[0].linkage


def compare(rows, columns, repeats):
    data, trees = blobs(rows, columns), {}
    ours = timing.median_seconds(lambda: trees.update(ours=built(data)), repeats)
    theirs = timing.median_seconds(
        lambda: trees.update(theirs=fastcluster.linkage_vector(data, "ward")), repeats
    )
    error = np.abs(trees["ours"][:, 2] / trees["theirs"][:, 2] - 1).max()
    assert error < 1e-9
    np.testing.assert_array_equal(trees["ours"][:, :2], trees["theirs"][:, :2])
    tracemalloc.start()
    built(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"{rows:,} x {columns}: build {ours:.2f} s, linkage_vector {theirs:.2f} s, "
        f"{theirs / ours:.1f} times as long. Heights differ by {error:.0e} at most. "
        f"Allocated {peak / 1e6:.0f} MB, where the distances would take {4 * rows**2 / 1e6:.0f}."
    )


def main(small, widths):
    timing.describe_machine()
    with threadpool_limits(1):
        for columns in widths or ([2] if small else [30, 5, 2]):
            compare(3100 if small else 10_000, columns, 1 if small else 3)


if __name__ == "__main__":
    main("--small" in sys.argv, [int(word) for word in sys.argv[1:] if word.isdigit()])
