"""How a comparison is cut into bands and tiles, the chunks that hold them, and what they need."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate
from hsim_dist.jobs.inputs import tree_coordinates
from hsim_dist.jobs.levels import DISK_SHARE, TREE_SECONDS_PER_LEAF, TreeAxis, level_seconds
from hsim_dist.kernels.clades.joins import PORTION
from hsim_dist.kernels.matching.expected_information import MOST_SIZES_KEPT
from hsim_dist.metrics.counts import block_bytes
from hsim_dist.metrics.definitions import (
    LEVEL_METRICS,
    METRICS,
    TREE_METRICS,
    Metric,
    TreeMetric,
    metric_named,
    tree_metric_named,
)
from hsim_dist.store.chunks import Array, Variable, scaled_dtype
from hsim_dist.store.ensemble import Catalog

_DIMENSIONS = ("tree_a", "tree_b")
_LARGEST_GROUP_SIDE = 15

# The memory for the prepared trees that a worker process keeps, for a batch, and for a tile.
CACHE_BYTES = 400 * 10**6
_BATCH_BYTES = 40 * 10**6
_TILE_BYTES = 650 * 10**6
# Trees are read and unfolded this many leaves at a time, where memory is not the limit.
BAND_LEAVES = 2**21

TASK_SECONDS = 0.002
_WRITE_SECONDS_PER_BYTE = 1.5e-9


@dataclass(frozen=True)
class Tiling:
    """Side 0 has the trees of `tree_a`, side 1 those of `tree_b`: the same, unless `against`.

    Each side is cut into bands, and a tile holds the pairs of two bands. It travels with every
    task, so it also says what is computed and how that is stored.
    """

    metrics: tuple[str, ...]
    dtype: str
    digits: int | None
    summary_only: bool
    against: bool
    trees: tuple[int, int]
    # The leaves of the largest tree, and of all the trees together.
    leaves: int
    universe: int
    leaf_sets_differ: bool
    # At a height there are no levels, and a cut may be as deep as the largest tree.
    level_count: int | None
    deepest_level: int
    height: float | None = None
    normalize: bool = False
    # The trees in a full band of each side.
    shape: tuple[int, int] = (1, 1)
    # A chunk is small enough that one level's matrix or one pair's curve reads little else.
    chunk_bytes: int = 2**22

    def metric(self, name: str) -> Metric:
        return metric_named(name, self.normalize)

    @property
    def level_metrics(self) -> list[str]:
        return [name for name in self.metrics if name in LEVEL_METRICS]

    @property
    def tree_metrics(self) -> dict[str, TreeMetric]:
        names = (name for name in self.metrics if name in TREE_METRICS)
        return {name: tree_metric_named(name, self.normalize) for name in names}

    @property
    def only_leaf_pairs(self) -> bool:
        return all(LEVEL_METRICS[name].only_leaf_pairs for name in self.level_metrics)

    @property
    def steps(self) -> int:
        """How far from the root the tiles need each tree."""
        return (self.leaves if self.tree_metrics else self.deepest_level) - 1

    @property
    def with_shared_leaves(self) -> bool:
        return self.leaf_sets_differ and not self.summary_only

    @property
    def sides(self) -> range:
        """The sides that have trees of their own."""
        return range(2 if self.against else 1)

    def levels_of(self, metric: str) -> int | None:
        """Count a metric's levels, or give None if its variables have no `k`."""
        return self.level_count if metric in LEVEL_METRICS else None

    def curve_length(self, metric: str) -> int:
        return self.levels_of(metric) or 1

    def bands(self, side: int) -> int:
        return -(-self.trees[side] // self.shape[side])

    def band_trees(self, side: int, band: int) -> slice:
        first = band * self.shape[side]
        return slice(first, min(first + self.shape[side], self.trees[side]))

    def band_size(self, side: int, band: int) -> int:
        return min(self.shape[side], self.trees[side] - band * self.shape[side])

    def extent(self, row: int, column: int) -> tuple[int, int]:
        return self.band_size(0, row), self.band_size(1, column)

    def is_diagonal(self, row: int, column: int) -> bool:
        return row == column and not self.against

    def is_mirrored(self, row: int, column: int) -> bool:
        """Tell whether the tile stands for its mirror image too."""
        return row != column and not self.against

    @property
    def pairs(self) -> int:
        rows, columns = self.trees
        return rows * columns if self.against else rows * (rows - 1) // 2

    def pairs_in(self, row: int, column: int) -> int:
        rows, columns = self.extent(row, column)
        return rows * (rows - 1) // 2 if self.is_diagonal(row, column) else rows * columns

    @property
    def tile_count(self) -> int:
        rows, columns = self.bands(0), self.bands(1)
        return rows * columns if self.against else rows * (rows + 1) // 2

    def group_side(self, bands_kept: int) -> int:
        """Count the tiles along a side of the square for a worker that keeps so many bands.

        It goes through the square column by column, and so reads each of those bands once.
        """
        quarter = -(-max(self.bands(0), self.bands(1)) // 4)  # Some squares can be shared out.
        return max(min(bands_kept - 2, quarter, _LARGEST_GROUP_SIDE), 1)

    def tile_groups(self, bands_kept: int) -> Iterator[list[tuple[int, int]]]:
        """List the tiles in such squares.

        The half-size squares and tiles of the diagonal come last, to keep workers from idling.
        """
        rows, columns, side = self.bands(0), self.bands(1), self.group_side(bands_kept)
        for top in range(0, rows, side):
            for left in range(0 if self.against else top + side, columns, side):
                yield [
                    (row, column)
                    for column in range(left, min(left + side, columns))
                    for row in range(top, min(top + side, rows))
                ]
        for top in [] if self.against else range(0, rows, side):
            bands = range(top, min(top + side, rows))
            above = [(row, column) for column in bands for row in range(top, column)]
            yield above + [(band, band) for band in bands]

    def band_task(self, side: int, band: int) -> str:
        return f"band-{'ab'[side and self.against]}-{band}-{self.band_size(side, band)}"

    def tile_task(self, row: int, column: int) -> str:
        rows, columns = self.extent(row, column)
        return f"tile-{row}-{column}-{rows}-{columns}-{int(self.with_shared_leaves)}"

    def gather_task(self, band: int) -> str:
        return f"gather-{band}-{self.trees[0]}-{self.trees[1]}"

    def strip_task(self, band: int) -> str:
        rows, columns = self.extent(band, 0)
        return f"strip-{band}-{rows}-{columns}-{int(self.with_shared_leaves)}"


def matrix_array(tiling: Tiling, name: str) -> Array:
    """Declare a metric's scores, with a chunk for each tile and run of levels."""
    metric, dtype, digits = tiling.metric(name), tiling.dtype, tiling.digits
    attrs = metric.attributes()
    if digits is not None:
        # By the CF conventions, a plain valid_range would be in the stored integers' units.
        attrs = {key.replace("valid_", "unpacked_valid_"): value for key, value in attrs.items()}
        if isinstance(metric, TreeMetric) and metric.whole_numbers:
            digits = 0
        dtype = scaled_dtype(digits, max(-metric.lowest, metric.highest))
    array = Array(name, _DIMENSIONS, tiling.trees, tiling.shape, dtype, digits=digits, attrs=attrs)
    if (levels := tiling.levels_of(name)) is None:
        return array
    most = max(tiling.chunk_bytes // (math.prod(tiling.shape) * np.dtype(dtype).itemsize), 4)
    depth = math.ceil(levels / math.ceil(levels / most))
    return replace(
        array,
        dimensions=("k", *_DIMENSIONS),
        shape=(levels, *tiling.trees),
        chunks=(depth, *tiling.shape),
        first_axis_last=True,
    )


def shared_leaves_array(tiling: Tiling) -> Array:
    """Declare the number of leaves that each pair shares."""
    attrs = {"long_name": "leaves that both trees have"}
    return Array("shared_leaves", _DIMENSIONS, tiling.trees, tiling.shape, "int32", attrs=attrs)


def tree_mean_array(tiling: Tiling, metric: str) -> Array:
    """Declare each tree's mean score."""
    attrs = tiling.metric(metric).attributes("mean {} of each tree")
    return _axis(tiling, 0).array(f"{metric}_tree_mean", tiling.levels_of(metric), "float64", attrs)


def fact_arrays(tiling: Tiling, side: int) -> list[Array]:
    """Declare the facts of one side's cuts."""
    return _axis(tiling, side).fact_arrays(tiling.level_count, tiling.dtype, "_b" if side else "")


def _axis(tiling: Tiling, side: int) -> TreeAxis:
    return TreeAxis(_DIMENSIONS[side], tiling.trees[side], tiling.shape[side])


def all_arrays(tiling: Tiling) -> list[Array]:
    """Declare all the arrays that tasks write."""
    arrays = [] if tiling.summary_only else [matrix_array(tiling, name) for name in tiling.metrics]
    if tiling.with_shared_leaves:
        arrays.append(shared_leaves_array(tiling))
    arrays += [tree_mean_array(tiling, name) for name in tiling.metrics]
    return arrays + [array for side in tiling.sides for array in fact_arrays(tiling, side)]


def coordinates_of_trees(tiling: Tiling, catalogs: Sequence[Catalog]) -> dict[str, Variable]:
    """Give the names and attributes of the trees on both sides."""
    taken = [f"{name}{ending}" for name in METRICS for ending in ("", "_summary", "_tree_mean")]
    taken += [*_DIMENSIONS, "k", "statistic", "shared_leaves"]
    taken += [array.name for side in (0, 1) for array in fact_arrays(tiling, side)]
    first = tree_coordinates(catalogs[0], _DIMENSIONS[0], taken)
    return first | tree_coordinates(catalogs[-1], _DIMENSIONS[1], [*taken, *first], "_b")


def tree_bytes(tiling: Tiling) -> int:
    """Estimate the memory of one prepared tree, with all that the kernels derive from it."""
    size = 4 * tiling.leaves + 12 * tiling.steps + 100
    if tiling.level_metrics:
        labels = tiling.leaves if tiling.only_leaf_pairs else 6 * tiling.leaves
        size += labels + 24 * tiling.deepest_level + 16 * (tiling.level_count or 1)
    return size + tiling.leaves * sum(m.bytes_per_leaf for m in tiling.tree_metrics.values())


def bands_kept(tiling: Tiling) -> int:
    """Count the bands that a worker process keeps from one task to the next."""
    return max(CACHE_BYTES // (max(tiling.shape) * tree_bytes(tiling)), 2)


def _tile_bytes(tiling: Tiling) -> int:
    """Estimate the memory that a task holds beyond its trees and one batch."""
    (rows, columns), leaves = tiling.shape, tiling.leaves
    size = 40 * rows * columns + 120 * leaves
    for name in tiling.metrics:
        curves = tiling.curve_length(name) * (1 if METRICS[name].symmetric else 2)
        size += 24 * curves * (rows + columns)
        if not tiling.summary_only:
            size += rows * columns * curves * np.dtype(matrix_array(tiling, name).dtype).itemsize
    if tiling.level_metrics:
        size += block_bytes(
            max(rows, columns), tiling.deepest_level, leaves, tiling.only_leaf_pairs
        )
    if tiling.tree_metrics:
        size += (rows + columns) * (50 * leaves + 8 * PORTION)
    return size


def pair_bytes(tiling: Tiling) -> int:
    """Estimate the memory of one batch of pairs, or of one pair, whatever the tile."""
    per_leaf_pair = max((m.bytes_per_leaf_pair for m in tiling.tree_metrics.values()), default=0)
    expectations = 8 * min(tiling.leaves, MOST_SIZES_KEPT) ** 2 if "ami" in tiling.metrics else 0
    return _BATCH_BYTES + expectations + per_leaf_pair * tiling.leaves**2


def pair_seconds(tiling: Tiling, levels: Integers | None, in_blocks: bool = True) -> float:
    """Estimate the time for one pair. `in_blocks` is for all the pairs of a tile."""
    as_product = in_blocks and not tiling.leaf_sets_differ
    whole = (metric.seconds(tiling.leaves, as_product) for metric in tiling.tree_metrics.values())
    return level_seconds(tiling.metrics, tiling.leaves, levels, in_blocks) + sum(whole)


def estimate(tiling: Tiling, levels: Integers | None) -> Estimate:
    """Estimate what scoring all the pairs needs."""
    trees = sum(tiling.trees[side] for side in tiling.sides)
    values = sum(math.prod(a.shape) * np.dtype(a.dtype).itemsize for a in all_arrays(tiling))
    edges = sum(map(min, tiling.shape, tiling.trees)) + 5
    sums = tiling.tile_count * edges * 8 * sum(map(tiling.curve_length, tiling.metrics))
    disk = DISK_SHARE * (values + sums + trees * (4 * tiling.leaves + 12 * tiling.steps))
    tasks = tiling.tile_count + tiling.bands(0) + sum(map(tiling.bands, tiling.sides))
    seconds = (
        tiling.pairs * pair_seconds(tiling, levels)
        + trees * tiling.leaves * TREE_SECONDS_PER_LEAF * (1 + 2 * len(tiling.tree_metrics))
        + disk * _WRITE_SECONDS_PER_BYTE
        + tasks * TASK_SECONDS
    )
    kept = min(trees, bands_kept(tiling) * max(tiling.shape)) * tree_bytes(tiling)
    memory = PROCESS_BYTES + pair_bytes(tiling) + _tile_bytes(tiling) + kept
    other_ways = "" if tiling.summary_only else "`digits=4`, `summary_only` or "
    less_disk = (
        f"Ask for fewer levels or metrics, or use {other_ways}`pairs=100000`, which scores a "
        "sample of the pairs."
    )
    return Estimate("pairs", tiling.pairs, tasks, seconds, memory, int(disk), less_disk=less_disk)


def with_best_shape(tiling: Tiling, levels: Integers | None) -> Tiling:
    """Shape the tiles by the largest powers of two at which a tile is quick and fits in memory.

    They do not depend on the workers, and a small ensemble gets tiles that it can grow into.
    """
    seconds = pair_seconds(tiling, levels)
    whole_job = tiling.pairs * seconds
    usual_seconds = np.clip(whole_job / 100, 1, 20)
    longer_seconds = max(usual_seconds, min(whole_job / 6, 5))

    def fits(shape: tuple[int, int]) -> bool:
        shaped = replace(tiling, shape=shape)
        # Where little else is stored or read, the trees' sums in the tiles' receipts matter.
        sums_matter = bands_kept(shaped) >= 8 if tiling.summary_only else tiling.digits is not None
        is_quick = math.prod(shape) * seconds <= (longer_seconds if sums_matter else usual_seconds)
        return is_quick and _tile_bytes(shaped) + sum(shape) * tree_bytes(tiling) <= _TILE_BYTES

    side, longest = 128, max(tiling.trees)
    largest = 512 if tiling.level_metrics and not tiling.summary_only else 1024
    # There must be enough tiles to share out, unless they would be too quick to be worth a task.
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
