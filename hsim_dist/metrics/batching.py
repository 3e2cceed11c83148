"""Which form of the kernel counts which pairs. All forms give the same integers."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels import dense, lockstep
from hsim_dist.kernels.bit_counters import TREES
from hsim_dist.kernels.forest import Forest, Pairs
from hsim_dist.kernels.lanes import WIDTH
from hsim_dist.metrics.counts import (
    Batch,
    DenseBatch,
    DensePairsBatch,
    LockstepBatch,
    Side,
    SweptBatch,
)

# Values in a batch's widest array: many enough to hide Python, few enough to stay in cache.
_BATCH_VALUES = 2**18
_BLOCK_BYTES = 140 * 10**6
# With fewer pairs, too few of the lockstep kernel's lanes are in use.
_FEWEST_IN_BLOCK = 100


def prefers_dense(clusters: int, leaves: int) -> bool:
    """A table costs about k squared; sweeping to k costs a few passes over the leaves."""
    return clusters <= dense.MAX_CLUSTERS and clusters**2 <= 8 * leaves


def block_bytes(trees: int, clusters: int, leaves: int) -> int:
    """The most that a lockstep block takes, in a tile with this many trees along a side."""
    side = 0 if prefers_dense(clusters, leaves) else min(trees, _block_side(leaves))
    return 8 * leaves * side**2


def _block_side(leaves: int) -> int:
    """Trees along a side of a lockstep block, or 0 where trees are too large for that kernel."""
    if leaves > lockstep.MAX_LEAVES:
        return 0
    return WIDTH // (1 if 8 * leaves * WIDTH**2 <= _BLOCK_BYTES else 2)


def batches(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool = False) -> Iterator[Batch]:
    """The pairs, which come sorted by `a` and then by `b`, in the portions that suit a kernel."""
    clusters, leaves = a.forest.steps + 1, max(side.forest.order.shape[1] for side in (a, b))
    if prefers_dense(clusters, leaves):
        order = np.argsort(pairs.b // TREES, kind="stable")
        form, width = (
            (DensePairsBatch, 4 * clusters) if only_leaf_pairs else (DenseBatch, clusters**2 // 8)
        )
        for chosen in _portions(order, width):
            yield form(a, b, _some(pairs, chosen))
        return
    side, width = _block_side(max(leaves, clusters)), max(a.universe, clusters)
    swept = np.arange(len(pairs.a))
    if side and len(pairs.a) >= _FEWEST_IN_BLOCK:
        costs = _nanoseconds(a.forest), _nanoseconds(b.forest)
        block_of = pairs.a // side * len(b.forest.sizes) + pairs.b // side
        order = np.argsort(block_of, kind="stable")
        left_over = [swept[:0]]
        for members in np.split(order, np.flatnonzero(np.diff(block_of[order])) + 1):
            if _prefers_lockstep(_some(pairs, members), costs, leaves):
                yield from _lockstep_batches(a, b, _some(pairs, members), width)
            else:
                left_over.append(members)
        swept = np.concatenate(left_over)
    for chosen in _portions(swept, width):
        yield SweptBatch(a, b, _some(pairs, chosen))


def _lockstep_batches(a: Side, b: Side, pairs: Pairs, width: int) -> Iterator[Batch]:
    (trees_a, places_a), (trees_b, places_b) = (
        np.unique(side, return_inverse=True) for side in pairs
    )
    block = lockstep.log_block(a.forest, b.forest, Pairs(trees_a, trees_b), a.universe)
    for chosen in _portions(np.arange(len(pairs.a)), width):
        yield LockstepBatch(
            a, b, _some(pairs, chosen), block, _some(Pairs(places_a, places_b), chosen)
        )


def _nanoseconds(forest: Forest) -> Floats:
    """Each tree's rough share of a swept pair, and of a whole lockstep block."""
    smaller, whole = forest.middle - forest.low, forest.high - forest.low
    labels = np.minimum(smaller, np.arange(1, forest.steps + 1, dtype=np.uint32))
    rows_read = (whole * labels).sum(axis=1, dtype=np.int64)
    return np.array(
        [3.5 * smaller.sum(axis=1) + 4 * forest.steps, 0.8 * rows_read + 30 * forest.steps]
    )


def _prefers_lockstep(pairs: Pairs, costs: tuple[Floats, Floats], leaves: int) -> bool:
    swept = sum(cost[0, trees].sum() for cost, trees in zip(costs, pairs, strict=True))
    trees_a, trees_b = np.unique(pairs.a), np.unique(pairs.b)
    splits = costs[0][1, trees_a].sum() + costs[1][1, trees_b].sum()
    return bool(splits + 6 * leaves * len(trees_a) * len(trees_b) < swept)


def _portions(order: Integers, width: int) -> Iterator[Integers]:
    size = max(1, _BATCH_VALUES // max(width, 32))
    return (order[start : start + size] for start in range(0, len(order), size))


def _some(pairs: Pairs, chosen: Integers) -> Pairs:
    return Pairs(pairs.a[chosen], pairs.b[chosen])
