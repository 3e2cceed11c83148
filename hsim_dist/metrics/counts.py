"""The counts of many pairs of trees, each made when a metric first asks for it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Indices, Integers
from hsim_dist.kernels import dense, events, lockstep, sweep
from hsim_dist.kernels.events import Events
from hsim_dist.kernels.forest import (
    Clusters,
    Forest,
    Pairs,
    clusters_after,
    largest_last_cells,
    parts_within,
    restricted_to,
)
from hsim_dist.kernels.splits import Splits, on_shared_leaves
from hsim_dist.kernels.tallies import Bytes, in_lanes
from hsim_dist.lazy import lazy

Statistic = Callable[[Events, Integers], Integers]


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
    """A forest, with what depends on its trees alone worked out once."""

    def __init__(self, forest: Forest, levels: Integers, universe: int) -> None:
        self.forest, self.levels, self.universe = forest, levels, universe
        self._sums: dict[Statistic, Integers] = {}

    @lazy
    def clusters(self) -> Clusters:
        """The clusters at the deepest level asked for."""
        return clusters_after(self.forest, self.forest.steps, self.universe)

    @lazy
    def presence(self) -> Flags:
        return self.forest.presence(self.universe)

    @lazy
    def clusters_in_lanes(self) -> tuple[Bytes, Bytes]:
        """Their labels and their parents."""
        return in_lanes(self.clusters.label), in_lanes(self.clusters.parent)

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

    def sums(self, statistic: Statistic) -> Integers:
        if statistic not in self._sums:
            self._sums[statistic] = statistic(_own_events(self.forest), self.levels)
        return self._sums[statistic]


class Batch:
    """Pairs of trees from two sides. A subclass is one form of the counting kernel."""

    def __init__(self, a: Side, b: Side, pairs: Pairs) -> None:
        self.sides, self.pairs, self.levels = (a, b), pairs, a.levels
        self.same_leaves = have_same_leaves(a, b)

    @property
    def events(self) -> Events:
        return self._log[0]

    @lazy
    def _log(self) -> tuple[Events, Indices]:
        """The events, and what `_crossing` needs of each."""
        raise NotImplementedError

    def _shared_cluster_events(self, side: int) -> Events:
        """For each pair, the log of one tree's own clusters on the shared leaves."""
        return self._both_shared_cluster_events[side]

    @lazy
    def _both_shared_cluster_events(self) -> tuple[Events, Events]:
        (a, b), (i, j) = self.sides, self.pairs
        return (
            events.cluster_events(*parts_within(a.forest, i, b.presence, j)),
            events.cluster_events(*parts_within(b.forest, j, a.presence, i)),
        )

    def _largest_last_cells(self, side: int) -> Indices:
        own, other = self.sides[side], self.sides[1 - side]
        pairs = Pairs(self.pairs[side], self.pairs[1 - side])
        return largest_last_cells(own.forest.order, own.clusters, other.clusters, pairs)

    def _crossing(self, side: int) -> Indices:
        """As `largest_cell_sums` wants it."""
        return self._log[1]

    @property
    def leaves(self) -> Integers:
        """How many leaves each pair shares."""
        if self.same_leaves:
            return np.full(len(self.pairs.a), self.sides[0].universe)
        return self._shared_cluster_events(0).leaves

    @lazy
    def leaf_pairs(self) -> Sums:
        """T, P and Q."""
        return self._sums(events.pairs_together)

    @lazy
    def xlogx(self) -> Sums:
        return self._sums(events.xlogx_sums)

    def cluster_sums(self, statistic: Statistic) -> tuple[Integers, Integers, Pairs]:
        if self.same_leaves:
            return self.sides[0].sums(statistic), self.sides[1].sums(statistic), self.pairs
        a, b = (statistic(self._shared_cluster_events(side), self.levels) for side in (0, 1))
        return a, b, self._own_rows

    def largest_cells(self, side: int) -> Integers:
        crossing, largest = self._crossing(side), self._largest_last_cells(side)
        parents, trees = self.sides[side].clusters.parent, self.pairs[side]
        return events.largest_cell_sums(
            self.events, crossing, side, parents, trees, largest, self.levels
        )

    def each_pair(self) -> Iterator[tuple[int, Splits, Splits]]:
        """The pairs that share two leaves or more, on those leaves."""
        for pair, (i, j) in enumerate(zip(*self.pairs, strict=True)):
            a, b = on_shared_leaves(self.sides[0].forest.tree(i), self.sides[1].forest.tree(j))
            if len(a.order) >= 2:
                yield pair, a, b

    @lazy
    def _own_rows(self) -> Pairs:
        return Pairs(*[np.arange(len(self.pairs.a))] * 2)

    def _sums(self, statistic: Statistic) -> Sums:
        return Sums(self.leaves, statistic(self.events, self.levels), *self.cluster_sums(statistic))


class SweptBatch(Batch):
    @lazy
    def _on_shared_leaves(self) -> tuple[tuple[Forest, Forest], Pairs]:
        (a, b), (i, j) = self.sides, self.pairs
        if self.same_leaves:
            return (a.forest, b.forest), self.pairs
        shared_a = restricted_to(a.forest, i, b.presence, j)
        return (shared_a, restricted_to(b.forest, j, a.presence, i)), self._own_rows

    def _shared_cluster_events(self, side: int) -> Events:
        return _own_events(self._on_shared_leaves[0][side])

    @lazy
    def _log(self) -> tuple[Events, Indices]:
        forests, rows = self._on_shared_leaves
        return sweep.sweep(*forests, rows, self.sides[0].universe)

    def _crossing(self, side: int) -> Indices:
        return sweep.clusters_of_events(
            *self._log, self.sides[side].clusters.label, self.pairs[side]
        )


class LockstepBatch(Batch):
    """Some pairs of a block that has been logged; `places` says where in it they are."""

    def __init__(
        self, a: Side, b: Side, pairs: Pairs, block: lockstep.BlockLog, places: Pairs
    ) -> None:
        super().__init__(a, b, pairs)
        self._block, self._places = block, places

    @lazy
    def _log(self) -> tuple[Events, Indices]:
        return lockstep.unpacked(self._block, self._places, self.sides[0].forest.steps, self.leaves)


class DenseBatch(Batch):
    @lazy
    def _merged(self) -> tuple[Events, Indices, dense.Lines]:
        return dense.log_merges(dense_counting(*self.sides, self.pairs))

    @lazy
    def _log(self) -> tuple[Events, Indices]:
        return self._merged[:2]

    @property
    def leaves(self) -> Integers:
        return self.events.leaves

    def _shared_cluster_events(self, side: int) -> Events:
        totals, parents = self._merged[2].totals[side], self.sides[side].clusters.parent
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
        np.subtract((self.leaves * (self.leaves - 1) // 2)[:, None], together, out=together)
        if self.same_leaves:
            return Sums(self.leaves, together[0], *self.cluster_sums(events.pairs_together))
        return Sums(self.leaves, together[0], together[1], together[2], self._own_rows)


def dense_counting(a: Side, b: Side, pairs: Pairs) -> dense.Counting:
    _, parents, start, stop = a.clusters
    return dense.Counting(a.forest.order, start, stop, parents, *b.clusters_in_lanes, pairs)


def have_same_leaves(a: Side, b: Side) -> bool:
    return bool(min(a.forest.sizes.min(), b.forest.sizes.min()) == a.universe)


def _own_events(forest: Forest) -> Events:
    went, stayed = forest.middle - forest.low, forest.high - forest.middle
    return events.cluster_events(went, stayed, forest.sizes)
