"""The counts of many pairs of trees, each made when a metric first asks for it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hsim_dist.kernels import dense, events, sweep
from hsim_dist.kernels.compiling import Floats, Indices, Integers
from hsim_dist.kernels.events import Events
from hsim_dist.kernels.forest import Clusters, Forest, Pairs, clusters_after, restricted_to
from hsim_dist.kernels.splits import Splits, on_shared_leaves

Statistic = Callable[[Events, Integers], Integers]

# Values in a batch's widest array: many enough to hide Python, few enough to stay in cache.
_BATCH_VALUES = 2**18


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

    def __init__(self, forest: Forest, heights: Floats, levels: Integers, universe: int) -> None:
        self.forest, self.heights, self.levels, self.universe = forest, heights, levels, universe
        self._sums: dict[Statistic, Integers] = {}

    @cached_property
    def clusters(self) -> Clusters:
        """The clusters at the deepest level asked for."""
        return clusters_after(self.forest, self.forest.steps, self.universe)

    @cached_property
    def packed_labels(self) -> np.ndarray[tuple[int, ...], np.dtype[np.uint64]]:
        return dense.packed_labels(self.clusters)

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
        raise NotImplementedError

    def _shared_cluster_events(self, side: int) -> Events:
        """For each pair, the log of one tree's own clusters on the shared leaves."""
        raise NotImplementedError

    def _located_cells(self, side: int) -> tuple[Indices, Indices]:
        """The `crossing` and `largest` of `largest_cell_sums`."""
        raise NotImplementedError

    @property
    def leaves(self) -> Integers:
        """How many leaves each pair shares."""
        return self.events.leaves

    @cached_property
    def leaf_pairs(self) -> Sums:
        """T, P and Q."""
        return self._sums(events.pairs_together)

    @cached_property
    def xlogx(self) -> Sums:
        return self._sums(events.xlogx_sums)

    def cluster_sums(self, statistic: Statistic) -> tuple[Integers, Integers, Pairs]:
        if self.same_leaves:
            return self.sides[0].sums(statistic), self.sides[1].sums(statistic), self.pairs
        a, b = (statistic(self._shared_cluster_events(side), self.levels) for side in (0, 1))
        return a, b, self._own_rows

    def largest_cells(self, side: int) -> Integers:
        crossing, largest = self._located_cells(side)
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

    @cached_property
    def _own_rows(self) -> Pairs:
        return Pairs(*[np.arange(len(self.pairs.a))] * 2)

    def _sums(self, statistic: Statistic) -> Sums:
        return Sums(self.leaves, statistic(self.events, self.levels), *self.cluster_sums(statistic))


class SweptBatch(Batch):
    @cached_property
    def _on_shared_leaves(self) -> tuple[tuple[Forest, Forest], Pairs]:
        (a, b), (i, j) = self.sides, self.pairs
        if self.same_leaves:
            return (a.forest, b.forest), self.pairs
        shared_a = restricted_to(a.forest, i, b.clusters.label, j)
        return (shared_a, restricted_to(b.forest, j, a.clusters.label, i)), self._own_rows

    @cached_property
    def _swept(self) -> sweep.Swept:
        forests, rows = self._on_shared_leaves
        return sweep.sweep(*forests, rows, self.sides[0].universe)

    @property
    def events(self) -> Events:
        return self._swept.events

    def _shared_cluster_events(self, side: int) -> Events:
        return _own_events(self._on_shared_leaves[0][side])

    def _located_cells(self, side: int) -> tuple[Indices, Indices]:
        forests, rows = self._on_shared_leaves
        label = self.sides[side].clusters.label
        return sweep.locate_cells(self._swept, forests[side], rows[side], label, self.pairs[side])


class DenseBatch(Batch):
    @cached_property
    def _merged(self) -> dense.Merged:
        a, b = self.sides
        return dense.merge_tables(
            a.forest.order, a.clusters, b.packed_labels, b.clusters.parent, self.pairs
        )

    @property
    def events(self) -> Events:
        return self._merged.events

    def _shared_cluster_events(self, side: int) -> Events:
        parents = self.sides[side].clusters.parent
        went, stayed = dense.cluster_splits(self._merged.totals[side], parents, self.pairs[side])
        return events.cluster_events(went, stayed, self.leaves)

    def _located_cells(self, side: int) -> tuple[Indices, Indices]:
        return self._merged.crossing, self._merged.largest[side]


def have_same_leaves(a: Side, b: Side) -> bool:
    return bool(min(a.forest.sizes.min(), b.forest.sizes.min()) == a.universe)


def prefers_dense(clusters: int, leaves: int) -> bool:
    """A table costs about k squared; sweeping to k costs a few passes over the leaves."""
    return clusters <= dense.MAX_CLUSTERS and clusters**2 <= 8 * leaves


def batches(a: Side, b: Side, pairs: Pairs) -> Iterator[Batch]:
    """The pairs, in an order and in portions that suit the faster form of the kernel."""
    clusters, leaves = a.forest.steps + 1, a.forest.order.shape[1]
    form: type[Batch] = DenseBatch if prefers_dense(clusters, leaves) else SweptBatch
    width = clusters * min(clusters, 8) if form is DenseBatch else max(a.universe, clusters)
    size = max(1, _BATCH_VALUES // width)
    order = np.argsort(pairs.b // dense.LANES, kind="stable")
    for start in range(0, len(order), size):
        chosen = order[start : start + size]
        yield form(a, b, Pairs(pairs.a[chosen], pairs.b[chosen]))


def _own_events(forest: Forest) -> Events:
    went, stayed = forest.middle - forest.low, forest.high - forest.middle
    return events.cluster_events(went, stayed, forest.sizes)
