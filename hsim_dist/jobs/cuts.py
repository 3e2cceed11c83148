"""The consensus matrix and PAC, which a study and a consensus both find from their trees' cuts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.kernels.consensus.cuts import Labels, consensus_between
from hsim_dist.store.chunks import Array
from hsim_dist.store.workspace import Workspace

# A cut is lopsided when one cluster holds at least this share of the leaves.
LOPSIDED = 0.9
# With more leaves than this, a result has no matrix.
MATRIX_LEAVES = 5000
_CHUNK_ROWS = 512


def matrix_array(levels: int | None, leaves: int) -> Array:
    """Declare a consensus matrix for each of so many levels, or with None the one at a height."""
    dimensions, shape = ("leaf_a", "leaf_b"), (leaves, leaves)
    chunks = min(_CHUNK_ROWS, leaves), leaves
    if levels is None:
        return Array("consensus_matrix", dimensions, shape, chunks, "float32")
    return Array("consensus_matrix", ("k", *dimensions), (levels, *shape), (1, *chunks), "float32")


def write_matrix(workspace: Workspace, array: Array, index: int, matrix: Floats) -> None:
    """Write the matrix of the level with this index, or the only one of an array without levels."""
    level, rows = (index,) if len(array.shape) == 3 else (), array.chunks[-2]
    for number, first in enumerate(range(0, len(matrix), rows)):
        block = matrix[first : first + rows]
        workspace.write(array, (*level, number, 0), block[None] if level else block)


_ROWS_AT_ONCE = 64


class PairSums(NamedTuple):
    """Sums over the pairs of leaves that have a consensus c, of 1, c, c(1 - c) and ambiguity."""

    pairs: float
    together: float
    variance: float
    ambiguous: float

    @property
    def pac(self) -> float:
        """The share of the pairs with a consensus in (0.1, 0.9] (Șenbabaoğlu and others 2014)."""
        return self.ambiguous / self.pairs if self.pairs else np.nan

    @property
    def clarity(self) -> float:
        """The variance of the consensus, as a share of the most that its mean allows."""
        if not 0 < self.together < self.pairs:
            return np.nan
        return 1 - self.variance / (self.together * (1 - self.together / self.pairs))


def total_of(parts: Iterable[Sequence[float]]) -> PairSums:
    return PairSums(*np.sum([(0.0,) * 4, *parts], axis=0).tolist())


def pair_sums(matrix: Floats) -> PairSums:
    """Sum over all the pairs of a consensus matrix."""
    firsts = range(0, len(matrix), _ROWS_AT_ONCE)
    return total_of(_sums(matrix[at : at + _ROWS_AT_ONCE, at:], len(matrix)) for at in firsts)


def pair_sums_of_cuts(cuts: Labels, reach: int, weights: Floats | None = None) -> PairSums:
    """Sum over the pairs of each leaf with the `reach` leaves after it, and make no matrix.

    If the leaves are shuffled, a short reach gives a sample in which every pair is as likely.
    """

    def sums_from(first: int) -> PairSums:
        stop = first + _ROWS_AT_ONCE
        block = consensus_between(cuts[:, first:stop], cuts[:, first : stop + reach], weights)
        return _sums(block, reach)

    return total_of(map(sums_from, range(0, cuts.shape[1], _ROWS_AT_ONCE)))


def _sums(block: Floats, reach: int) -> PairSums:
    """Sum over the cells that lie 1 to `reach` columns to the right of the block's diagonal."""
    rows, columns = block.shape
    c = block[np.tri(rows, columns, reach, bool) & ~np.tri(rows, columns, 0, bool)]
    c = c[~np.isnan(c)]
    return PairSums(len(c), c.sum(), (c * (1 - c)).sum(), len(c[(c > 0.1) & (c <= 0.9)]))
