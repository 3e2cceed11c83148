"""Many validated trees in a few arrays, so that kernels take them with no Python for each."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.trees.levels import merges_up_to
from hsim_dist.trees.tree import (
    Attribute,
    Columns,
    PickedLeaves,
    Tree,
    optional_columns,
    trusted_tree,
)


class Column(NamedTuple):
    """One of the arrays that hold a tree, in a block and in a store alike."""

    name: str
    dtype: str
    # The shape of one row.
    shape: tuple[int, ...] = ()
    # What stands in an unused row, and in every row of a tree that lacks the column.
    fill: float = 0
    is_optional: bool = False

    def blank(self, rows: int) -> NDArray[Any]:
        """Make rows that hold the fill value."""
        shape = rows, *self.shape
        return np.full(shape, self.fill, self.dtype) if self.fill else np.zeros(shape, self.dtype)

    def is_filled_in(self, values: NDArray[Any]) -> bool:
        """Say whether some of these rows hold more than the fill value."""
        if math.isnan(self.fill):
            return not (math.isnan(values.item(0)) and np.isnan(values).all())
        return bool(np.count_nonzero(values))


# A tree of n leaves has n rows in each column. All but `leaves` describe its n - 1 merges, and
# leave the last row unused. Each is also a field of TreeBlock.
COLUMNS = (
    Column("merges", "uint32", (2,)),
    Column("heights", "float64"),
    Column("leaves", "uint32"),
    Column("added", "bool", is_optional=True),
    Column("lengths", "float64", (2,), np.nan, is_optional=True),
)
_OPTIONAL_COLUMNS = tuple(column for column in COLUMNS if column.is_optional)


class TreeBlock(NamedTuple):
    """Trees end to end. Tree t has n leaves, and the n rows from `offsets[t]` on.

    `merges` numbers a tree's nodes as SciPy does, and `counts` has the leaves under each merge.
    `added` flags the merges that only make a polytomy binary. `leaves` gives each of the tree's
    leaves a number that all the trees share. `lengths` has the length of the branch above each
    node in `merges`: NaN in a tree that has none of its own, and None if no tree has any.
    """

    offsets: Integers
    merges: Indices
    heights: Floats
    counts: Indices
    added: Flags
    leaves: Indices
    lengths: Floats | None = None

    @property
    def sizes(self) -> Integers:
        """The number of leaves of each tree."""
        return np.diff(self.offsets)

    def linkage(self, tree: int) -> Floats:
        """Give one tree's merges in SciPy's form, read-only."""
        rows = self._merge_rows(tree)
        linkage = np.empty((rows.stop - rows.start, 4))
        linkage[:, :2] = self.merges[rows]
        linkage[:, 2], linkage[:, 3] = self.heights[rows], self.counts[rows]
        linkage.flags.writeable = False
        return linkage

    def leaves_of(self, tree: int) -> Indices:
        """Give the numbers of one tree's leaves."""
        return self.leaves[self.offsets[tree] : self.offsets[tree + 1]]

    def added_of(self, tree: int) -> Flags:
        """Flag the merges of one tree that only make a polytomy binary."""
        return self.added[self._merge_rows(tree)]

    def tree(
        self,
        tree: int,
        leaves: PickedLeaves | None,
        name: str,
        attrs: dict[str, Attribute],
        has_lost_lengths: bool = False,
    ) -> Tree:
        """Copy one tree out of the block, without checking it again."""
        rows, columns = self._merge_rows(tree), {}
        for column in _OPTIONAL_COLUMNS:
            values = getattr(self, column.name)
            if values is not None and column.is_filled_in(values[rows]):
                columns[column.name] = values[rows].copy()
        return trusted_tree(self.linkage(tree), columns, leaves, name, attrs, has_lost_lengths)

    def branch_lengths(self) -> Floats:
        """Give the length above each node in `merges`, from the heights where a tree has none.

        The unused rows hold 0. NaN is left only in a tree that is marked as having no heights.
        """
        if self.lengths is None:
            lengths = self.height_differences()
        else:
            is_unknown = np.isnan(self.lengths[:, 0]) & np.isnan(self.lengths[:, 1])
            has_none = np.logical_and.reduceat(is_unknown, self.offsets[:-1])
            lengths = self.lengths.copy()
            if has_none.any():
                rows = np.repeat(has_none, self.sizes)
                lengths[rows] = self.height_differences()[rows]
        lengths[self.offsets[1:] - 1] = 0
        return lengths

    def height_differences(self) -> Floats:
        """Give how far each node in `merges` lies below its merge."""
        sizes = self.sizes
        child_rows = self.merges - np.repeat(sizes, sizes)[:, None]
        firsts = np.repeat(self.offsets[:-1], sizes)[:, None]
        below = np.where(child_rows >= 0, self.heights[firsts + np.maximum(child_rows, 0)], 0)
        with np.errstate(invalid="ignore"):  # Infinite heights are allowed.
            differences: Floats = self.heights[:, None] - below
        return differences

    def cut_at(self, height: float) -> tuple["TreeBlock", Integers]:
        """Give the trees and, for each, the level k at which it is cut at this height.

        Where the merges that such a cut makes are not a tree's first rows, as can happen with
        inversions, the returned block has them moved there. So use that block for the cuts.
        """
        is_low = self.heights <= height
        is_low[self.offsets[1:] - 1] = False
        low_counts = np.add.reduceat(is_low, self.offsets[:-1], dtype=np.int64)
        follows_high = is_low[1:] & ~is_low[:-1]
        follows_high[self.offsets[1:-1] - 1] = False
        block = self
        for tree in np.unique(self.offsets.searchsorted(np.flatnonzero(follows_high), "right") - 1):
            if block is self:
                block = TreeBlock._make(None if array is None else array.copy() for array in self)
            is_made = merges_up_to(self.linkage(tree), height)
            low_counts[tree] = np.count_nonzero(is_made)
            block._reorder(tree, np.argsort(~is_made, kind="stable"))
        return block, self.sizes - low_counts

    def root_polytomies(self) -> Flags:
        """Flag the trees whose root has over two children, as unrooted trees are saved."""
        sizes, children = self.sizes[:, None], self.merges[self.offsets[1:] - 2]
        rows = self.offsets[:-1, None] + np.maximum(children - sizes, 0)
        found: Flags = ((children >= sizes) & self.added[rows]).any(axis=1)
        return found

    def _merge_rows(self, tree: int) -> slice:
        return slice(int(self.offsets[tree]), int(self.offsets[tree + 1]) - 1)

    def _reorder(self, tree: int, order: Integers) -> None:
        rows, n = self._merge_rows(tree), len(order) + 1
        for name, values in self._asdict().items():
            if values is not None and name not in ("offsets", "leaves"):
                values[rows] = values[rows][order]
        self.merges[rows] = np.concatenate([np.arange(n), n + order.argsort()])[self.merges[rows]]


def columns_of(tree: Tree, leaves: Indices) -> Columns:
    """Give a tree's n rows of each column that it has, in the order of `COLUMNS`."""
    linkage = tree.linkage
    held: Columns = {"merges": linkage[:, :2], "heights": linkage[:, 2], "leaves": leaves}
    held |= optional_columns(tree)
    columns = {column.name: column.blank(len(leaves)) for column in COLUMNS if column.name in held}
    for name, values in held.items():
        columns[name][: len(values)] = values
    return columns


def block_of_trees(trees: Iterable[tuple[Tree, Indices]]) -> TreeBlock:
    """Lay trees end to end. Each comes with the numbers of its leaves."""
    given = list(trees)
    offsets = np.cumsum([0, *(len(leaves) for _, leaves in given)], dtype=np.int64)
    block = blank_block(offsets, {name for tree, _ in given for name in optional_columns(tree)})
    for first, (tree, leaves) in zip(offsets.tolist(), given, strict=False):
        linkage, rows = tree.linkage, slice(first, first + len(leaves) - 1)
        block.merges[rows] = linkage[:, :2]
        block.heights[rows], block.counts[rows] = linkage[:, 2], linkage[:, 3]
        block.leaves[first : first + len(leaves)] = leaves
        for name, values in optional_columns(tree).items():
            getattr(block, name)[rows] = values
    return block


def blank_block(offsets: Integers, optional: Collection[str] = ()) -> TreeBlock:
    """Make a block for the caller to fill. A column that may be None is there only if named."""
    rows = int(offsets[-1])
    columns = {
        column.name: column.blank(rows)
        for column in COLUMNS
        if column.name in optional or column.name not in TreeBlock._field_defaults
    }
    return TreeBlock(offsets, counts=np.zeros(rows, np.uint32), **columns)
