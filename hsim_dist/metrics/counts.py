"""The counts of many pairs of trees, and which form of the kernel makes them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Indices, Integers
from hsim_dist.kernels.forest import (
    Clusters,
    Forest,
    Pairs,
    clusters_after,
    largest_last_cells,
    leaf_pairs_together,
    parts_within,
    restricted_to,
)
from hsim_dist.kernels.matching import dense, events, lockstep, sweep
from hsim_dist.kernels.matching.dense import in_lanes
from hsim_dist.kernels.matching.events import Events, Term, pairs_among
from hsim_dist.kernels.vectors import WIDTH
from hsim_dist.lazy import lazy


class Sums(NamedTuple):
    """A sum by level: over the cells of each pair, and over the clusters of its two trees.

    Pair p finds its trees' sums in `a[rows.a[p]]` and `b[rows.b[p]]`.
    """

    leaves: Integers
    cells: Integers
    a: Integers
    b: Integers
    rows: Pairs


class Side:
    """A forest, with what depends on its trees alone worked out once.

    With None for `levels`, each tree has one cut: that after its own last step.
    """

    def __init__(self, forest: Forest, levels: Integers | None, universe: int) -> None:
        self.forest, self.universe, self.is_flat = forest, universe, levels is None
        self.levels = np.array([forest.steps + 1]) if levels is None else levels
        self._sums: dict[Term, Integers] = {}

    @lazy
    def clusters(self) -> Clusters:
        """The clusters at the deepest level asked for."""
        return clusters_after(self.forest, self.forest.steps, self.universe)

    @lazy
    def cluster_counts(self) -> Integers:
        return self.forest.cluster_counts()

    @lazy
    def presence(self) -> Flags:
        return self.forest.presence(self.universe)

    @lazy
    def dense_clusters(self) -> dense.DenseClusters:
        """Not made from `clusters`, whose labels would then be kept, at four times the size."""
        label, parent, start, stop = clusters_after(self.forest, self.forest.steps, self.universe)
        return dense.DenseClusters(start, stop, parent, in_lanes(label), in_lanes(parent))

    @lazy
    def leaves_moved(self) -> Integers:
        """For each tree, what a sweep has to do."""
        moved: Integers = (self.forest.middle - self.forest.low).sum(axis=1, dtype=np.int64)
        return moved

    @lazy
    def rows_read(self) -> Integers:
        """For each tree, the most that the lockstep kernel has to do."""
        _, low, middle, high, _ = self.forest
        labels = np.minimum(middle - low, np.arange(1, self.forest.steps + 1))
        read: Integers = ((high - low) * labels).sum(axis=1)
        return read

    @lazy
    def log(self) -> Events:
        """Of the trees' own clusters."""
        return _own_log(self.forest)

    @lazy
    def leaf_pairs(self) -> Integers:
        return leaf_pairs_together(self.forest, self.levels)

    def sums(self, term: Term) -> Integers:
        if term not in self._sums:
            self._sums[term] = events.summed(term, self.log, self.levels)
        return self._sums[term]


class Batch:
    """Pairs of trees from two sides. A subclass is one form of the counting kernel."""

    def __init__(self, a: Side, b: Side, pairs: Pairs) -> None:
        self.sides, self.pairs, self.levels = (a, b), pairs, a.levels
        self.same_leaves = have_same_leaves(a, b)

    @property
    def leaves(self) -> Integers:
        """How many leaves each pair shares."""
        if self.same_leaves:
            return np.full(len(self.pairs.a), self.sides[0].universe)
        return self._log.leaves

    @lazy
    def leaf_pairs(self) -> Sums:
        """T, P and Q."""
        return Sums(self.leaves, self._together(), *self._together_in_each())

    @lazy
    def xlogx(self) -> Sums:
        cells = events.summed(events.xlogx, self._log, self.levels)
        return Sums(self.leaves, cells, *self.cluster_sums(events.xlogx))

    @lazy
    def cluster_logs(self) -> tuple[Events, Events, Pairs]:
        """The logs of the trees' own clusters on the shared leaves, and each pair's two."""
        if self.same_leaves:
            return self.sides[0].log, self.sides[1].log, self.pairs
        return self._log_on_shared_leaves(0), self._log_on_shared_leaves(1), self._own_rows

    def cluster_sums(self, term: Term) -> tuple[Integers, Integers, Pairs]:
        if self.same_leaves:
            return self.sides[0].sums(term), self.sides[1].sums(term), self.pairs
        a, b, rows = self.cluster_logs
        return events.summed(term, a, self.levels), events.summed(term, b, self.levels), rows

    def largest_cells(self, side: int) -> Integers:
        crossing, largest = self._crossing(side), self._largest_last_cells(side)
        parents, trees = self.sides[side].clusters.parent, self.pairs[side]
        return events.largest_cell_sums(
            self._log, crossing, side, parents, trees, largest, self.levels
        )

    @property
    def _log(self) -> Events:
        raise NotImplementedError

    def _crossing(self, side: int) -> Indices:
        """As `largest_cell_sums` wants it."""
        raise NotImplementedError

    def _together(self) -> Integers:
        return events.summed(pairs_among, self._log, self.levels)

    def _together_in_each(self) -> tuple[Integers, Integers, Pairs]:
        if self.same_leaves:
            return self.sides[0].leaf_pairs, self.sides[1].leaf_pairs, self.pairs
        return self.cluster_sums(pairs_among)

    def _log_on_shared_leaves(self, side: int) -> Events:
        own, other = self.sides[side], self.sides[1 - side]
        parts = parts_within(own.forest, self.pairs[side], other.presence, self.pairs[1 - side])
        return events.cluster_events(*parts)

    def _largest_last_cells(self, side: int) -> Indices:
        own, other = self.sides[side], self.sides[1 - side]
        pairs = Pairs(self.pairs[side], self.pairs[1 - side])
        return largest_last_cells(own.forest.order, own.clusters, other.clusters, pairs)

    @lazy
    def _own_rows(self) -> Pairs:
        return Pairs(*[np.arange(len(self.pairs.a))] * 2)


class SweptBatch(Batch):
    @lazy
    def _on_shared_leaves(self) -> tuple[tuple[Forest, Forest], Pairs]:
        (a, b), (i, j) = self.sides, self.pairs
        if self.same_leaves:
            return (a.forest, b.forest), self.pairs
        shared_a = restricted_to(a.forest, i, b.presence, j)
        return (shared_a, restricted_to(b.forest, j, a.presence, i)), self._own_rows

    @lazy
    def _swept(self) -> sweep.Swept:
        forests, rows = self._on_shared_leaves
        return sweep.sweep(*forests, rows, self.sides[0].universe, self.levels)

    @property
    def _log(self) -> Events:
        return self._swept.events

    def _crossing(self, side: int) -> Indices:
        label = self.sides[side].clusters.label
        return sweep.clusters_of_events(self._swept, label, self.pairs[side])

    def _together(self) -> Integers:
        return self._swept.together

    def _log_on_shared_leaves(self, side: int) -> Events:
        return _own_log(self._on_shared_leaves[0][side])


class LockstepBatch(Batch):
    """Some pairs of a block that has been logged; `places` says where in it they are."""

    def __init__(
        self, a: Side, b: Side, pairs: Pairs, block: lockstep.BlockLog, places: Pairs
    ) -> None:
        super().__init__(a, b, pairs)
        self._block, self._places = block, places

    @lazy
    def _unpacked(self) -> tuple[Events, Indices]:
        own, _, rows = self.cluster_logs
        steps = self.sides[0].forest.steps
        return lockstep.unpacked(self._block, self._places, steps, own.leaves[rows.a])

    @property
    def _log(self) -> Events:
        return self._unpacked[0]

    def _crossing(self, side: int) -> Indices:
        return self._unpacked[1]


class DenseBatch(Batch):
    @lazy
    def _merged(self) -> tuple[Events, Indices, dense.Lines]:
        return dense.log_merges(dense_counting(*self.sides, self.pairs))

    @property
    def _log(self) -> Events:
        return self._merged[0]

    def _crossing(self, side: int) -> Indices:
        return self._merged[1]

    def _log_on_shared_leaves(self, side: int) -> Events:
        totals, parents = self._merged[2].totals[side], self.sides[side].dense_clusters.parents
        went, stayed = dense.cluster_splits(totals, parents, self.pairs[side])
        return events.cluster_events(went, stayed, self.leaves)

    def _largest_last_cells(self, side: int) -> Indices:
        largest: Indices = self._merged[2].largest[side]
        return largest


class SummedBatch(Batch):
    """For metrics that need only T, P and Q, which a kernel has summed with no log.

    `parted` has, by pair and level, the pairs of shared leaves that either tree parts. Where leaf
    sets differ, those that the first tree parts and those that the second does follow.
    """

    def __init__(self, a: Side, b: Side, pairs: Pairs, leaves: Integers, parted: Indices) -> None:
        super().__init__(a, b, pairs)
        self._leaves, self._parted = leaves, parted

    @property
    def leaves(self) -> Integers:
        return self._leaves

    @lazy
    def leaf_pairs(self) -> Sums:
        together = self._parted.astype(np.int64)
        np.subtract(pairs_among(self.leaves)[:, None], together, out=together)
        if self.same_leaves:
            return Sums(self.leaves, together[0], *self._together_in_each())
        return Sums(self.leaves, together[0], together[1], together[2], self._own_rows)


def dense_counting(a: Side, b: Side, pairs: Pairs) -> dense.Counting:
    rows, columns = a.dense_clusters, b.dense_clusters
    return dense.Counting(
        a.forest.order,
        rows.start,
        rows.stop,
        rows.parents,
        columns.labels_in_lanes,
        columns.parents_in_lanes,
        pairs,
    )


def have_same_leaves(a: Side, b: Side) -> bool:
    return bool(min(a.forest.sizes.min(), b.forest.sizes.min()) == a.universe)


def _own_log(forest: Forest) -> Events:
    went, stayed = forest.middle - forest.low, forest.high - forest.middle
    return events.cluster_events(went, stayed, forest.sizes)


# Values in a batch's widest array: many enough to hide Python, few enough to stay in cache.
_BATCH_VALUES = 2**18
_BLOCK_BYTES = 140 * 10**6
# With fewer pairs, too few of the vector lanes are in use.
_FEWEST_IN_BLOCK, _FEWEST_IN_LANES = 64, 2


def prefers_dense(clusters: int, leaves: int) -> bool:
    """A table costs about k squared; stepping to k costs a few passes over the leaves."""
    return clusters <= dense.MAX_CLUSTERS and clusters**2 <= 4 * leaves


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
