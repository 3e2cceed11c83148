"""The time, memory and disk that a comparison needs, and the shape of tile that suits it."""

import math
from dataclasses import replace

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate
from hsim_dist.jobs.compare.tiling import Tiling
from hsim_dist.jobs.compare.variables import all_arrays, matrix
from hsim_dist.jobs.costs import DISK_SHARE, TREE_SECONDS_PER_LEAF, pair_seconds
from hsim_dist.kernels.join_vectors import PORTION
from hsim_dist.metrics.batching import block_bytes
from hsim_dist.metrics.definitions import METRICS

# The prepared trees that a worker process keeps from one task to the next.
CACHE_BYTES = 400 * 10**6
BATCH_BYTES = 40 * 10**6
TASK_SECONDS = 0.01

_TILE_BYTES = 650 * 10**6
_WRITE_SECONDS_PER_BYTE = 1.5e-9
# Trees are read and unfolded this many leaves at a time, where memory is not the limit.
BAND_LEAVES = 2**21


def tree_bytes(tiling: Tiling) -> int:
    """One prepared tree, with all that the kernels derive from it."""
    size = 4 * tiling.leaves + 12 * tiling.steps + 100
    if tiling.level_metrics:
        labels = tiling.leaves if tiling.only_leaf_pairs else 6 * tiling.leaves
        size += labels + 24 * tiling.deepest_level + 16 * tiling.level_count
    return size + 40 * tiling.leaves * len(tiling.tree_metrics)


def bands_kept(tiling: Tiling) -> int:
    return max(CACHE_BYTES // (max(tiling.shape) * tree_bytes(tiling)), 2)


def tile_bytes(tiling: Tiling) -> int:
    """What a task holds beyond its trees and one batch."""
    rows, columns = tiling.shape
    size = 40 * rows * columns + 120 * tiling.leaves
    for name in tiling.metrics:
        curves = tiling.curve_length(name) * (1 if METRICS[name].symmetric else 2)
        size += 24 * curves * (rows + columns)
        if not tiling.summary_only:
            size += rows * columns * curves * np.dtype(matrix(tiling, name).dtype).itemsize
    if tiling.level_metrics:
        size += block_bytes(
            max(rows, columns), tiling.deepest_level, tiling.leaves, tiling.only_leaf_pairs
        )
    if tiling.tree_metrics:
        size += (rows + columns) * (50 * tiling.leaves + 8 * PORTION)
    return size


def seconds_of_pair(tiling: Tiling, levels: Integers) -> float:
    return pair_seconds(tiling.metrics, tiling.leaves, levels, not tiling.leaf_sets_differ)


def estimate(tiling: Tiling, levels: Integers) -> Estimate:
    trees = sum(tiling.trees[side] for side in tiling.sides)
    values = sum(math.prod(a.shape) * np.dtype(a.dtype).itemsize for a in all_arrays(tiling))
    edges = sum(map(min, tiling.shape, tiling.trees)) + 5
    sums = tiling.tile_count * edges * 8 * sum(map(tiling.curve_length, tiling.metrics))
    disk = DISK_SHARE * (values + sums + trees * (4 * tiling.leaves + 12 * tiling.steps))
    tasks = tiling.tile_count + tiling.bands(0) + sum(map(tiling.bands, tiling.sides))
    seconds = (
        tiling.pairs * seconds_of_pair(tiling, levels)
        + trees * tiling.leaves * TREE_SECONDS_PER_LEAF * (1 + 2 * len(tiling.tree_metrics))
        + disk * _WRITE_SECONDS_PER_BYTE
        + tasks * TASK_SECONDS
    )
    kept = min(trees, bands_kept(tiling) * max(tiling.shape)) * tree_bytes(tiling)
    memory = PROCESS_BYTES + BATCH_BYTES + tile_bytes(tiling) + kept
    other_ways = "pairs=100000" if tiling.summary_only else "digits=4, summary_only or pairs=100000"
    less_disk = (
        f"Ask for fewer levels or metrics, or use {other_ways}, which scores a sample of the pairs."
    )
    return Estimate("pairs", tiling.pairs, tasks, seconds, memory, int(disk), less_disk=less_disk)


def with_best_shape(tiling: Tiling, levels: Integers) -> Tiling:
    """The largest powers of two at which a tile is quick and fits in memory.

    They do not depend on the workers, and a small ensemble gets tiles that it can grow into.
    """
    seconds = seconds_of_pair(tiling, levels)
    whole_job = tiling.pairs * seconds
    usual_seconds = np.clip(whole_job / 100, 1, 20)
    longer_seconds = max(usual_seconds, min(whole_job / 6, 5))

    def fits(shape: tuple[int, int]) -> bool:
        shaped = replace(tiling, shape=shape)
        # Where little else is stored or read, the trees' sums in the tiles' receipts matter.
        sums_matter = bands_kept(shaped) >= 8 if tiling.summary_only else tiling.digits is not None
        is_quick = math.prod(shape) * seconds <= (longer_seconds if sums_matter else usual_seconds)
        return is_quick and tile_bytes(shaped) + sum(shape) * tree_bytes(tiling) <= _TILE_BYTES

    side, longest = 128, max(tiling.trees)
    largest = 512 if tiling.level_metrics and not tiling.summary_only else 1024
    # Enough tiles to share out, unless they would be too quick to be worth a task.
    while side < largest and longest > (12 if side**2 * seconds > 0.05 else 4) * side:
        side *= 2
    while side > 1 and not fits((side, side)):
        side //= 2
    narrow = _power_of_two(min(tiling.trees))
    if narrow >= side or longest < 8 * narrow:
        return replace(tiling, shape=(side, side))

    def thin(length: int) -> tuple[int, int]:
        return (length, narrow) if tiling.trees[0] == longest else (narrow, length)

    length = min(max(_power_of_two(longest // 8), 128), 2048)
    while length > narrow and not (fits(thin(length)) and length * tiling.leaves <= BAND_LEAVES):
        length //= 2
    return replace(tiling, shape=thin(length))


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
