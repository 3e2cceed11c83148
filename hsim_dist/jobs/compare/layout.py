"""How a comparison is cut into bands of trees, tiles of pairs and chunks, and what that costs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate
from hsim_dist.jobs.costs import DISK_SHARE, TREE_SECONDS_PER_LEAF, pair_seconds
from hsim_dist.jobs.cut_facts import curves_array, cut_fact_arrays
from hsim_dist.metrics.batching import block_bytes
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.chunks import Array

SHARED_LEAVES = "shared_leaves"
DIMENSIONS = ("tree_a", "tree_b")

# Small enough that one level's matrix and one pair's curve both read little that they do not need.
_CHUNK_BYTES = 2**20
_TILE_BYTES = 400 * 10**6
_BATCH_BYTES = 40 * 10**6
_TASK_SECONDS, _WRITE_SECONDS_PER_BYTE = 0.01, 1.5e-9


@dataclass(frozen=True)
class Layout:
    """Side 0 has the trees of `tree_a`, side 1 those of `tree_b`: the same, unless `against`."""

    metrics: tuple[str, ...]
    dtype: str
    summary_only: bool
    against: bool
    leaf_sets_differ: bool
    trees: tuple[int, int]
    leaves: int
    level_count: int
    deepest_level: int
    side: int = 1

    @property
    def has_whole_tree_metric(self) -> bool:
        return any(METRICS[name].whole_tree for name in self.metrics)

    @property
    def steps(self) -> int:
        """How far from the root the tiles need each tree."""
        return (self.leaves if self.has_whole_tree_metric else self.deepest_level) - 1

    @property
    def with_shared_leaves(self) -> bool:
        return self.leaf_sets_differ and not self.summary_only

    def bands(self, side: int) -> int:
        return -(-self.trees[side] // self.side)

    def band_size(self, side: int, band: int) -> int:
        return min(self.side, self.trees[side] - band * self.side)

    def band_task(self, side: int, band: int) -> str:
        return f"band-{'ab'[side and self.against]}-{band}-{self.band_size(side, band)}"

    def tiles(self) -> Iterator[tuple[int, int]]:
        """The half-size diagonal tiles come last, where they keep workers from idling."""
        for row in range(self.bands(0)):
            for column in range(0 if self.against else row + 1, self.bands(1)):
                yield row, column
        if not self.against:
            yield from ((band, band) for band in range(self.bands(0)))

    def is_diagonal(self, row: int, column: int) -> bool:
        return row == column and not self.against

    def tile_task(self, row: int, column: int) -> str:
        extent = f"{self.band_size(0, row)}-{self.band_size(1, column)}"
        return f"tile-{row}-{column}-{extent}-{int(self.with_shared_leaves)}"

    def pairs_in(self, rows: int, columns: int, diagonal: bool) -> int:
        return rows * (rows - 1) // 2 if diagonal else rows * columns

    def curve_length(self, metric: str) -> int:
        return 1 if METRICS[metric].whole_tree else self.level_count

    def matrix(self, name: str) -> Array:
        square = (self.side, self.side)
        if name == SHARED_LEAVES:
            return Array(name, DIMENSIONS, self.trees, square, "int32")
        if METRICS[name].whole_tree:
            return Array(name, DIMENSIONS, self.trees, square, self.dtype)
        most = max(_CHUNK_BYTES // (self.side**2 * np.dtype(self.dtype).itemsize), 4)
        depth = -(-self.level_count // -(-self.level_count // most))
        shape = (self.level_count, *self.trees)
        return Array(name, ("k", *DIMENSIONS), shape, (depth, *square), self.dtype, True)

    def tree_mean(self, metric: str) -> Array:
        name = f"{metric}_tree_mean"
        if METRICS[metric].whole_tree:
            return Array(name, DIMENSIONS[:1], self.trees[:1], (self.side,), "float64")
        return curves_array(name, "tree_a", self.level_count, self.trees[0], self.side, "float64")

    def cut_facts(self, side: int) -> list[Array]:
        return cut_fact_arrays(
            DIMENSIONS[side], "_b" * side, self.level_count, self.trees[side], self.side, self.dtype
        )

    def arrays(self) -> list[Array]:
        matrices = [] if self.summary_only else list(self.metrics)
        return [
            *map(self.matrix, matrices + [SHARED_LEAVES] * self.with_shared_leaves),
            *map(self.tree_mean, self.metrics),
            *(array for side in range(1 + self.against) for array in self.cut_facts(side)),
        ]

    def tile_bytes(self) -> int:
        """What a task holds beyond one batch."""
        curves = sum(
            self.curve_length(m) * (1 + bool(METRICS[m].compute_swapped)) for m in self.metrics
        )
        matrices = 0 if self.summary_only else self.side**2 * curves * np.dtype(self.dtype).itemsize
        each_tree = 14 * self.leaves + 32 * self.steps + 16 * self.level_count + 24 * curves
        pairs = 40 * self.side**2 + block_bytes(self.side, self.deepest_level, self.leaves)
        return matrices + 2 * self.side * each_tree + pairs + 120 * self.leaves

    def estimate(self, levels: Integers) -> Estimate:
        rows, columns = self.bands(0), self.bands(1)
        tiles = rows * columns if self.against else rows * (rows + 1) // 2
        pairs = self.pairs_in(*self.trees, not self.against)
        prepared = self.trees[0] + self.trees[1] * self.against
        values = sum(
            np.prod(a.shape, dtype=float) * np.dtype(a.dtype).itemsize for a in self.arrays()
        )
        sums = (
            tiles
            * (2 * min(self.side, max(self.trees)) + 5)
            * 8
            * sum(map(self.curve_length, self.metrics))
        )
        disk = DISK_SHARE * (values + sums + prepared * (4 * self.leaves + 12 * self.steps))
        tasks = tiles + 2 * rows + columns * self.against
        seconds = (
            pairs * pair_seconds(self.metrics, self.leaves, levels)
            + prepared * self.leaves * TREE_SECONDS_PER_LEAF
            + disk * _WRITE_SECONDS_PER_BYTE
            + tasks * _TASK_SECONDS
        )
        memory = PROCESS_BYTES + _BATCH_BYTES + self.tile_bytes()
        return Estimate("pairs", pairs, tasks, seconds, memory, int(disk))


def with_best_side(layout: Layout, levels: Integers) -> Layout:
    """The largest power of two at which a tile is quick and fits in memory.

    It does not depend on the workers, and a small ensemble gets tiles that it can grow into.
    """
    seconds = pair_seconds(layout.metrics, layout.leaves, levels)
    pairs = layout.pairs_in(*layout.trees, not layout.against)
    tile_seconds = np.clip(pairs * seconds / 256, 1, 20)
    side = 128
    while side < (1024 if layout.summary_only else 512) and max(layout.trees) > 12 * side:
        side *= 2
    while side > 1 and (
        side**2 * seconds > tile_seconds or replace(layout, side=side).tile_bytes() > _TILE_BYTES
    ):
        side //= 2
    return replace(layout, side=side)
