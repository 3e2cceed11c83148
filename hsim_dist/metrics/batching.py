"""Which form of the kernel counts which pairs. All forms give the same integers."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.kernels import dense, lockstep, tallies
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.lanes import WIDTH
from hsim_dist.metrics.counts import (
    Batch,
    DenseBatch,
    LockstepBatch,
    Side,
    SummedBatch,
    SweptBatch,
    dense_counting,
    have_same_leaves,
)

# Values in a batch's widest array: many enough to hide Python, few enough to stay in cache.
_BATCH_VALUES = 2**18
_BLOCK_BYTES = 140 * 10**6
# With fewer pairs, too few of the vector lanes are in use.
_FEWEST_IN_BLOCK, _FEWEST_IN_LANES = 64, 2


def prefers_dense(clusters: int, leaves: int) -> bool:
    """A table costs about k squared; stepping to k costs a few passes over the leaves."""
    return clusters <= tallies.MAX_CLUSTERS and clusters**2 <= 4 * leaves


def block_bytes(trees: int, clusters: int, leaves: int, only_leaf_pairs: bool = False) -> int:
    """The most that a lockstep block takes, in a tile with this many trees along a side."""
    side = 0 if prefers_dense(clusters, leaves) else min(trees, _block_side(leaves))
    return (4 * clusters if only_leaf_pairs else 8 * leaves) * side**2


def _block_side(leaves: int) -> int:
    """Trees along a side of a lockstep block, or 0 where trees are too large for that kernel."""
    if leaves > lockstep.MAX_LEAVES:
        return 0
    return WIDTH // (1 if 8 * leaves * WIDTH**2 <= _BLOCK_BYTES else 2)


def batches(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool = False) -> Iterator[Batch]:
    """The pairs, which come sorted by `a` and then by `b`, in the portions that suit a kernel."""
    clusters, leaves = a.forest.steps + 1, max(side.forest.order.shape[1] for side in (a, b))
    if prefers_dense(clusters, leaves) and _fill_lanes(pairs):
        yield from _densely(a, b, pairs, only_leaf_pairs)
        return
    side = _block_side(max(leaves, clusters))
    if side and len(pairs.a) >= _FEWEST_IN_BLOCK:
        is_left = np.ones(len(pairs.a), bool)
        for members in _blocks(pairs, side):
            block = _some(pairs, members)
            if _prefers_lockstep(a, b, block, only_leaf_pairs):
                is_left[members] = False
                yield from _in_lockstep(a, b, block, only_leaf_pairs)
        pairs = _some(pairs, np.flatnonzero(is_left))
    for portion in _portions(pairs, max(a.universe, clusters)):
        yield SweptBatch(a, b, _some(pairs, portion))


def _fill_lanes(pairs: Pairs) -> bool:
    """Whether the dense kernel, which counts WIDTH pairs at once, would get a few each time."""
    counts = 1 + np.count_nonzero(np.diff(pairs.a) | np.diff(pairs.b // WIDTH))
    return bool(len(pairs.a) >= _FEWEST_IN_LANES * counts)


def _densely(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool) -> Iterator[Batch]:
    pairs = _some(pairs, np.argsort(pairs.b // WIDTH, kind="stable"))
    if only_leaf_pairs and a.forest.order.shape[1] <= lockstep.MAX_LEAVES:
        for portion in _portions(pairs, 2 * len(a.levels)):
            job = dense_counting(a, b, _some(pairs, portion))
            counts = dense.parted_pairs(job, a.levels, by_each=not have_same_leaves(a, b))
            yield SummedBatch(a, b, job.pairs, *counts)
    else:
        for portion in _portions(pairs, (a.forest.steps + 1) ** 2 // 8):
            yield DenseBatch(a, b, _some(pairs, portion))


def _blocks(pairs: Pairs, side: int) -> Iterator[Integers]:
    """The pairs in each square of trees that has enough of them."""
    square = pairs.a // side * (pairs.b.max() + 1) + pairs.b // side
    order = np.argsort(square, kind="stable")
    borders = np.flatnonzero(np.diff(square[order], prepend=-1, append=-1))
    for start in np.flatnonzero(np.diff(borders) >= _FEWEST_IN_BLOCK):
        yield order[borders[start] : borders[start + 1]]


def _prefers_lockstep(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool) -> bool:
    """By rough costs in nanoseconds."""
    steps, (rows, columns) = a.forest.steps, _spans(pairs)
    moved = a.leaves_moved[pairs.a].sum() + b.leaves_moved[pairs.b].sum()
    swept = 4 * moved + (10 * steps + a.universe) * len(pairs.a)
    read = np.concatenate([a.rows_read[rows], b.rows_read[columns]])
    events = 0 if only_leaf_pairs else 6 * min(a.universe, steps**2) * len(pairs.a)
    return bool(0.8 * read.sum() + 30 * steps * len(read) + events < swept)


def _in_lockstep(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool) -> Iterator[Batch]:
    rows, columns = _spans(pairs)
    first, second = a.forest.some(rows), b.forest.some(columns)
    places = Pairs(pairs.a - rows.start, pairs.b - columns.start)
    if only_leaf_pairs:
        leaves, parted = lockstep.parted_pairs(
            first, second, a.universe, places, a.levels, by_each=not have_same_leaves(a, b)
        )
        for portion in _portions(pairs, len(a.levels)):
            yield SummedBatch(a, b, _some(pairs, portion), leaves[portion], parted[:, portion])
    else:
        log = lockstep.log_block(first, second, a.universe)
        for portion in _portions(pairs, max(a.universe, a.forest.steps)):
            yield LockstepBatch(a, b, _some(pairs, portion), log, _some(places, portion))


def _spans(pairs: Pairs) -> Iterator[slice]:
    return (slice(trees.min(), trees.max() + 1) for trees in pairs)


def _portions(pairs: Pairs, width: int) -> Iterator[slice]:
    size = max(1, _BATCH_VALUES // max(width, 32))
    return (slice(start, start + size) for start in range(0, len(pairs.a), size))


def _some(pairs: Pairs, chosen: Integers | slice) -> Pairs:
    return Pairs(pairs.a[chosen], pairs.b[chosen])
