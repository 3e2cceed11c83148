"""The counts of many pairs of trees, each made when a metric first asks for it."""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Indices, Integers
from hsim_dist.kernels import dense, events, lockstep, sweep
from hsim_dist.kernels.events import Events, Term, pairs_among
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
from hsim_dist.kernels.tallies import in_lanes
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
    """A forest, with what depends on its trees alone worked out once."""

    def __init__(self, forest: Forest, levels: Integers, universe: int) -> None:
        self.forest, self.levels, self.universe = forest, levels, universe
        self._sums: dict[Term, Integers] = {}

    @lazy
    def clusters(self) -> Clusters:
        """The clusters at the deepest level asked for."""
        return clusters_after(self.forest, self.forest.steps, self.universe)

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
