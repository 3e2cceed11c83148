"""An estimate of how many workers a store can feed, from the work and the bytes of real tiles.

    python benchmarks/feeding.py [--small]

Each job has two bands of trees, in the tiles that a job of 100,000 trees would get. The estimate
counts what grows with the pairs: a tile's matrices, its receipt (written once and read by both of
its bands) and the reading of its prepared trees. It leaves out latency and limits on requests.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import timing
import yardstick

import hsim_dist as hs
from hsim_dist.jobs.compare.tiling import Tiling, bands_kept, with_best_shape

STORE_BYTES_A_SECOND = 1e9
LARGE_ENSEMBLE = 100_000
JOBS = [
    {"levels": "2-50", "summary_only": True},
    {"levels": "2-50"},
    {"levels": "all", "digits": 4},
    {"levels": "all"},
]


def large_tiling(trees, leaves, levels, summary_only=False, digits=None):
    levels = np.arange(2, leaves if levels == "all" else 51)
    tiling = Tiling(
        metrics=("adjusted_rand",),
        dtype="float32",
        digits=digits,
        summary_only=summary_only,
        against=False,
        trees=(trees, trees),
        leaves=leaves,
        universe=leaves,
        leaf_sets_differ=False,
        level_count=len(levels),
        deepest_level=int(levels[-1]),
    )
    return with_best_shape(tiling, levels)


def cpu_seconds(store, out, **options):
    started = time.process_time()
    hs.compare(store, out, workers=1, overwrite=True, progress=False, **options)
    return time.process_time() - started


def estimate(folder, trees, leaves, job):
    tiling = large_tiling(trees, leaves, **job)
    side, store, out = tiling.shape[0], folder / "trees", folder / "result"
    linkages = yardstick.ward_like_ensemble(leaves, min(2 * side, 512))
    hs.write_ensemble(store, linkages[np.arange(2 * side) % len(linkages)], overwrite=True)
    cpu_seconds(linkages[:32], out, **job)
    # The two diagonal tiles make one more whole tile. Preparing the trees is charged to the pairs.
    seconds = cpu_seconds(store, out, tile=side, **job) / 2

    def receipt(task):
        return next(out.rglob(f"{task}-*")).stat().st_size

    written = timing.folder_bytes(out / "adjusted_rand") / 2 + receipt("tile-0-1")
    read, band = 2 * receipt("tile-0-1"), receipt("band-a-0")
    group = next(tiling.tile_groups(bands_kept(tiling)))
    bands_a_tile = len({band for tile in group for band in tile}) / len(group)
    cached, uncached = (
        STORE_BYTES_A_SECOND * seconds / (written + read + bands * band)
        for bands in (bands_a_tile, 2)
    )
    print(
        f"{job}: a tile of {side} by {side} takes {seconds:.2f} s, writes {written / 1e6:.1f} MB "
        f"and reads {(read + bands_a_tile * band) / 1e6:.1f} MB. "
        f"1 GB/s feeds {cached:,.0f} workers, or {uncached:,.0f} if they kept no trees."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny sizes")
    size = (500, 60) if parser.parse_args().small else (LARGE_ENSEMBLE, 10_000)
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        for job in JOBS:
            estimate(Path(scratch), *size, job)
