"""Many validated trees in a few arrays, so that kernels take them with no Python for each."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers


class TreeBlock(NamedTuple):
    """Trees end to end. Tree t has n leaves, and the n rows from `offsets[t]` on.

    The rows are its n - 1 merges, with its nodes numbered as in SciPy, and one row of zeros.
    `counts` has the leaves under each merge, and `added` flags the merges that only make a
    polytomy binary. `leaves` gives each of the tree's n leaves a number that all the trees share.
    """

    offsets: Integers
    merges: Indices
    heights: Floats
    counts: Indices
    added: Flags
    leaves: Indices

    @property
    def sizes(self) -> Integers:
        return np.diff(self.offsets)

    def linkage(self, tree: int) -> Floats:
        """In SciPy's form, read-only."""
        rows = slice(self.offsets[tree], self.offsets[tree + 1] - 1)
        linkage = np.empty((rows.stop - rows.start, 4))
        linkage[:, :2] = self.merges[rows]
        linkage[:, 2], linkage[:, 3] = self.heights[rows], self.counts[rows]
        linkage.flags.writeable = False
        return linkage

    def linkages(self) -> Floats:
        """Every row in SciPy's form, the unused ones too."""
        return np.column_stack([self.merges, self.heights, self.counts])

    def leaves_of(self, tree: int) -> Indices:
        return self.leaves[self.offsets[tree] : self.offsets[tree + 1]]

    def added_of(self, tree: int) -> Flags:
        return self.added[self.offsets[tree] : self.offsets[tree + 1] - 1]

    def root_polytomies(self) -> Flags:
        """Whether each tree's root has over two children, which is how unrooted trees are saved."""
        sizes, children = self.sizes[:, None], self.merges[self.offsets[1:] - 2]
        rows = self.offsets[:-1, None] + np.maximum(children - sizes, 0)
        found: Flags = ((children >= sizes) & self.added[rows]).any(axis=1)
        return found


def block_of(trees: Iterable[tuple[Floats, Indices, Flags | None]]) -> TreeBlock:
    """From each tree's validated linkage, its leaves' numbers, and its added merges if any."""
    given = list(trees)
    offsets = np.cumsum([0, *(len(leaves) for _, leaves, _ in given)], dtype=np.int64)
    block = blank_block(offsets)
    for first, (linkage, leaves, added) in zip(offsets.tolist(), given, strict=False):
        rows = slice(first, first + len(linkage))
        block.merges[rows] = linkage[:, :2]
        block.heights[rows], block.counts[rows] = linkage[:, 2], linkage[:, 3]
        block.leaves[first : first + len(leaves)] = leaves
        if added is not None:
            block.added[rows] = added
    return block


def blank_block(offsets: Integers) -> TreeBlock:
    """All zeros, for the caller to fill."""
    rows = int(offsets[-1])
    return TreeBlock(
        offsets,
        merges=np.zeros((rows, 2), np.uint32),
        heights=np.zeros(rows),
        counts=np.zeros(rows, np.uint32),
        added=np.zeros(rows, bool),
        leaves=np.zeros(rows, np.uint32),
    )
