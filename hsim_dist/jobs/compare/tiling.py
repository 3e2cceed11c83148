"""How a comparison is cut into bands of trees and tiles of pairs, and the names of its tasks."""

from collections.abc import Iterator
from dataclasses import dataclass

from hsim_dist.metrics.definitions import LEVEL_METRICS, TREE_METRICS

_LARGEST_GROUP_SIDE = 15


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
    level_count: int
    deepest_level: int
    # The trees in a full band of each side.
    shape: tuple[int, int] = (1, 1)
    # Small enough that one level's matrix and one pair's curve read little that they do not need.
    chunk_bytes: int = 2**22

    @property
    def level_metrics(self) -> list[str]:
        return [name for name in self.metrics if name in LEVEL_METRICS]

    @property
    def tree_metrics(self) -> list[str]:
        return [name for name in self.metrics if name in TREE_METRICS]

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
        """Those that have trees of their own."""
        return range(2 if self.against else 1)

    def curve_length(self, metric: str) -> int:
        return 1 if metric in TREE_METRICS else self.level_count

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
        """Whether the tile stands for its mirror image too."""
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
        """Tiles along a side of a square that suits a worker which can keep this many bands.

        It goes through the square column by column, and so reads each of those bands once.
        """
        quarter = -(-max(self.bands(0), self.bands(1)) // 4)  # leaves enough squares to share out
        return max(min(bands_kept - 2, quarter, _LARGEST_GROUP_SIDE), 1)

    def tile_groups(self, bands_kept: int) -> Iterator[list[tuple[int, int]]]:
        """The tiles in such squares.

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
