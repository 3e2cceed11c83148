"""The counts of many pairs of trees, and the choice among the three kernels that make them.

The sweep takes any pair. The other two count up to WIDTH pairs at once: the dense kernel for the
top levels, and the lockstep kernel for deeper ones. All three give the same integers.
"""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.forest import (
    Clusters,
    Forest,
    Pairs,
    largest_last_cells,
    last_clusters,
    restricted_to,
    shared_leaves,
)
from hsim_dist.kernels.matching import dense, events, lockstep, sweep
from hsim_dist.kernels.matching.events import Events, Term, pairs_among
from hsim_dist.kernels.matching.expected_information import blank_table, expected_xlogx
from hsim_dist.kernels.vectors import WIDTH, Shorts
from hsim_dist.lazy import lazy

# A batch's widest array has enough values to hide Python, and few enough to stay in the cache.
_BATCH_VALUES = 2**18
_BLOCK_BYTES = 140 * 10**6
# With fewer pairs, too few of the vector lanes are in use, or too few cluster sizes recur.
_FEWEST_IN_BLOCK, _FEWEST_IN_LANES, _FEWEST_FOR_TABLE = 64, 2, 256

# The table of expected information for each number of leaves, which lasts while a Side holds it.
_EXPECTATIONS: WeakValueDictionary[int, Floats] = WeakValueDictionary()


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
        return last_clusters(self.forest, self.universe)

    @lazy
    def presence(self) -> Flags:
        return self.forest.presence(self.universe)

    @lazy
    def bounds(self) -> Clusters:
        """The same clusters without the label of each leaf, which takes far more room."""
        return last_clusters(self.forest, 0)

    @lazy
    def in_lanes(self) -> tuple[dense.Bytes, dense.Bytes]:
        """The leaves' labels and the clusters' parents, as the dense kernel's columns need them."""
        label, parent, _, _ = last_clusters(self.forest, self.universe)
        return dense.in_lanes(label), dense.in_lanes(parent)

    @lazy
    def expectations(self) -> Floats:
        """The table of expected information, which all pairs with these leaves share."""
        return _EXPECTATIONS.setdefault(self.universe, blank_table(self.universe))

    @lazy
    def leaves_moved(self) -> Integers:
        """The work of a sweep, for each tree."""
        moved: Integers = (self.forest.middle - self.forest.low).sum(axis=1, dtype=np.int64)
        return moved

    @lazy
    def rows_read(self) -> Integers:
        """The most work of the lockstep kernel, for each tree."""
        _, low, middle, high, _ = self.forest
        labels = np.minimum(middle - low, np.arange(1, self.forest.steps + 1, dtype=np.uint32))
        read: Integers = np.einsum("ts,ts->t", high - low, labels, dtype=np.int64)
        return read

    @lazy
    def log(self) -> Events:
        """The log of the trees' own clusters."""
        return _own_log(self.forest)

    @lazy
    def leaf_pairs(self) -> Integers:
        """The pairs of leaves that share a cluster, by tree and level."""
        together = np.empty((len(self.forest.sizes), len(self.levels)), np.int64)
        sweep.count_together(self.forest, self.levels, together)
        return together

    def sums(self, term: Term) -> Integers:
        """Sum a term over the clusters, by tree and level."""
        if term not in self._sums:
            self._sums[term] = events.summed(term, self.log, self.levels)
        return self._sums[term]


class Batch:
    """Pairs of trees from two sides, whose counts are made when they are first needed."""

    def __init__(self, a: Side, b: Side, pairs: Pairs) -> None:
        self.sides, self.pairs, self.levels = (a, b), pairs, a.levels
        self.same_leaves = have_same_leaves(a, b)

    @property
    def leaves(self) -> Integers:
        """How many leaves each pair shares."""
        if self.same_leaves:
            return np.full(len(self.pairs.a), self.sides[0].universe)
        return self._shared_leaves()

    @lazy
    def leaf_pairs(self) -> Sums:
        """The pairs of leaves that are together in both trees, in the first and in the second."""
        return self._leaf_pairs()

    @lazy
    def xlogx(self) -> Sums:
        """The sums of x log x over the cells and the clusters."""
        return Sums(self.leaves, self._cell_sums(events.xlogx), *self.cluster_sums(events.xlogx))

    @lazy
    def cluster_logs(self) -> tuple[Events, Events, Pairs]:
        """The logs of the trees' own clusters on the shared leaves, and each pair's two."""
        if self.same_leaves:
            return self.sides[0].log, self.sides[1].log, self.pairs
        return self._log_on_shared_leaves(0), self._log_on_shared_leaves(1), self._own_rows

    def cluster_sums(self, term: Term) -> tuple[Integers, Integers, Pairs]:
        """Sum a term over each side's clusters, as the last three fields of `Sums`."""
        if self.same_leaves:
            return self.sides[0].sums(term), self.sides[1].sums(term), self.pairs
        a, b, rows = self.cluster_logs
        return events.summed(term, a, self.levels), events.summed(term, b, self.levels), rows

    def expected_xlogx(self) -> Floats:
        """Give the sum of x log x over the cells that chance would give."""
        a, b = self.sides
        is_shared = (
            self.same_leaves and len(a.forest.sizes) * len(b.forest.sizes) >= _FEWEST_FOR_TABLE
        )
        table = a.expectations if is_shared else np.zeros((0, 0))
        return expected_xlogx(*self.cluster_logs, self.levels, table)

    def largest_cells(self, side: int) -> NDArray[np.integer]:
        """Sum the largest cell in each of one side's clusters."""
        crossing, largest = self._crossing(side), self._largest_last_cells(side)
        parents, trees = self.sides[side].bounds.parent, self.pairs[side]
        return events.largest_cell_sums(
            self._log, crossing, side, parents, trees, largest, self.levels
        )

    # A kernel gives a log with these three, or else the counts themselves by the methods below.

    @property
    def _log(self) -> Events:
        raise NotImplementedError

    def _crossing(self, side: int) -> Indices:
        raise NotImplementedError

    def _largest_last_cells(self, side: int) -> Indices:
        raise NotImplementedError

    def _shared_leaves(self) -> Integers:
        return self._log.leaves

    def _cell_sums(self, term: Term) -> Integers:
        return events.summed(term, self._log, self.levels)

    def _leaf_pairs(self) -> Sums:
        return self._with_each(self._cell_sums(pairs_among))

    @lazy
    def _on_shared_leaves(self) -> tuple[Forest, Forest]:
        (a, b), (i, j) = self.sides, self.pairs
        return restricted_to(a.forest, i, b.presence, j), restricted_to(b.forest, j, a.presence, i)

    def _log_on_shared_leaves(self, side: int) -> Events:
        return _own_log(self._on_shared_leaves[side])

    def _with_each(self, together: Integers) -> Sums:
        """Add each tree's own pairs of leaves to those that are together in both."""
        a, b = self.sides
        if self.same_leaves:
            return Sums(self.leaves, together, a.leaf_pairs, b.leaf_pairs, self.pairs)
        return Sums(self.leaves, together, *self.cluster_sums(pairs_among))

    def _from_parted(self, parted: Indices) -> Sums:
        """Take the pairs that either tree parts and, where leaves differ, those that each does."""
        together = parted.astype(np.int64)
        np.subtract(pairs_among(self.leaves)[:, None], together, out=together)
        if self.same_leaves:
            return self._with_each(together[0])
        return Sums(self.leaves, together[0], together[1], together[2], self._own_rows)

    @lazy
    def _own_rows(self) -> Pairs:
        return Pairs(*[np.arange(len(self.pairs.a))] * 2)


class SweptBatch(Batch):
    """Any pairs, which the sweep logs one at a time."""

    @lazy
    def _swept(self) -> sweep.Swept:
        a, b = self.sides
        if self.same_leaves:
            return sweep.sweep(a.forest, b.forest, self.pairs, a.universe, self.levels)
        return sweep.sweep(*self._on_shared_leaves, self._own_rows, a.universe, self.levels)

    @property
    def _log(self) -> Events:
        return self._swept.events

    def _crossing(self, side: int) -> Indices:
        label = self.sides[side].clusters.label
        return sweep.clusters_of_events(self._swept, label, self.pairs[side])

    def _largest_last_cells(self, side: int) -> Indices:
        own, other = self.sides[side], self.sides[1 - side]
        pairs = Pairs(self.pairs[side], self.pairs[1 - side])
        return largest_last_cells(own.forest.order, own.clusters, other.clusters, pairs)

    def _leaf_pairs(self) -> Sums:
        return self._with_each(self._swept.together)


class _DenseBatch(Batch):
    """Pairs at the top levels, whose matching matrices are small."""

    @lazy
    def _counting(self) -> dense.Counting:
        (a, b), (_, parents, start, stop) = self.sides, self.sides[0].bounds
        return dense.Counting(a.forest.order, start, stop, parents, *b.in_lanes, self.pairs)

    @lazy
    def _merged(self) -> tuple[Events, Indices, dense.Lines]:
        return dense.log_merges(self._counting)

    @property
    def _log(self) -> Events:
        return self._merged[0]

    def _crossing(self, side: int) -> Indices:
        return self._merged[1]

    def _largest_last_cells(self, side: int) -> Indices:
        largest: Indices = self._merged[2].largest[side]
        return largest

    def _log_on_shared_leaves(self, side: int) -> Events:
        totals, parents = self._merged[2].totals[side], self.sides[side].bounds.parent
        went, stayed = dense.cluster_splits(totals, parents, self.pairs[side])
        return events.cluster_events(went, stayed, self.leaves)


class _DenseLeafPairs(_DenseBatch):
    """The same for metrics that need only the pairs of leaves, which are summed with no log."""

    @lazy
    def _parted(self) -> tuple[Integers, Indices]:
        return dense.parted_pairs(self._counting, self.levels, by_each=not self.same_leaves)

    def _shared_leaves(self) -> Integers:
        return self._parted[0]

    def _leaf_pairs(self) -> Sums:
        return self._from_parted(self._parted[1])


class _Block:
    """The pairs in a square of trees, which the lockstep kernel counts together."""

    def __init__(self, a: Side, b: Side, pairs: Pairs) -> None:
        self._sides, self._spans = (a, b), _spans(pairs)
        self._forests = a.forest.some(self._spans[0]), b.forest.some(self._spans[1])
        self._pairs = Pairs(pairs.a - self._spans[0].start, pairs.b - self._spans[1].start)
        self._kernel = lockstep.Block(*self._forests, a.universe, self._pairs, a.levels)
        self._changes: dict[Term, Integers] = {}

    @lazy
    def leaves(self) -> Integers:
        return shared_leaves(*self._forests, self._sides[0].universe)[self._pairs]

    @lazy
    def parted(self) -> Indices:
        return self._kernel.parted_pairs(by_each=not have_same_leaves(*self._sides))

    @lazy
    def largest_cells(self) -> Shorts:
        a, b = (
            Clusters._make(rows[span] for rows in side.clusters)
            for side, span in zip(self._sides, self._spans, strict=True)
        )
        return self._kernel.largest_cells((a, b))

    def changes_of(self, term: Term) -> Integers:
        if term not in self._changes:
            by_size = events.terms_up_to(term, self._sides[0].universe)
            self._changes[term] = self._kernel.changes_of(by_size)
        return self._changes[term]


class _LockstepBatch(Batch):
    """A portion of a block's pairs."""

    def __init__(self, a: Side, b: Side, pairs: Pairs, block: _Block, portion: slice) -> None:
        super().__init__(a, b, _some(pairs, portion))
        self._block, self._portion = block, portion

    def largest_cells(self, side: int) -> Shorts:
        return self._block.largest_cells[side, self._portion]

    def _shared_leaves(self) -> Integers:
        return self._block.leaves[self._portion]

    def _cell_sums(self, term: Term) -> Integers:
        at_first = events.term_of(term, self.leaves)[:, None]
        return self._block.changes_of(term)[self._portion] + at_first

    def _leaf_pairs(self) -> Sums:
        return self._from_parted(self._block.parted[:, self._portion])


def have_same_leaves(a: Side, b: Side) -> bool:
    """Tell whether every tree has every leaf."""
    return bool(min(a.forest.sizes.min(), b.forest.sizes.min()) == a.universe)


def prefers_dense(clusters: int, leaves: int) -> bool:
    """Weigh a table, which costs about k squared, against a few passes over the leaves."""
    return clusters <= dense.MAX_CLUSTERS and clusters**2 <= 4 * leaves


def block_bytes(trees: int, clusters: int, leaves: int, only_leaf_pairs: bool = False) -> int:
    """Estimate the memory of a lockstep block, in a tile with this many trees along a side."""
    side = 0 if prefers_dense(clusters, leaves) else min(trees, _block_side(leaves, clusters))
    return (4 if only_leaf_pairs else 20) * clusters * side**2


def batches(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool = False) -> Iterator[Batch]:
    """Divide the pairs, which come sorted by `a` and then by `b`, among the kernels."""
    clusters, leaves = a.forest.steps + 1, max(side.forest.order.shape[1] for side in (a, b))
    if prefers_dense(clusters, leaves) and _fill_lanes(pairs):
        yield from _densely(a, b, pairs, only_leaf_pairs)
        return
    side = _block_side(max(leaves, clusters), clusters)
    if side and len(pairs.a) >= _FEWEST_IN_BLOCK:
        is_left = np.ones(len(pairs.a), bool)
        for members in _squares(pairs, side):
            square = _some(pairs, members)
            if _prefers_lockstep(a, b, square):
                is_left[members] = False
                yield from _in_lockstep(a, b, square, only_leaf_pairs)
        pairs = _some(pairs, np.flatnonzero(is_left))
    for portion in _portions(pairs, max(a.universe, clusters)):
        yield SweptBatch(a, b, _some(pairs, portion))


def _own_log(forest: Forest) -> Events:
    went, stayed = forest.middle - forest.low, forest.high - forest.middle
    return events.cluster_events(went, stayed, forest.sizes)


def _block_side(leaves: int, clusters: int) -> int:
    """Count the trees along a side of a lockstep block, which is 0 if they are too large for it."""
    if leaves > lockstep.MAX_LEAVES:
        return 0
    return WIDTH // (1 if 8 * clusters * WIDTH**2 <= _BLOCK_BYTES else 2)


def _fill_lanes(pairs: Pairs) -> bool:
    """Tell whether the dense kernel, which counts WIDTH pairs at once, gets a few each time."""
    counts = 1 + np.count_nonzero(np.diff(pairs.a) | np.diff(pairs.b // WIDTH))
    return bool(len(pairs.a) >= _FEWEST_IN_LANES * counts)


def _densely(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool) -> Iterator[Batch]:
    pairs = _some(pairs, np.argsort(pairs.b // WIDTH, kind="stable"))
    if only_leaf_pairs and a.forest.order.shape[1] <= lockstep.MAX_LEAVES:
        for portion in _portions(pairs, 2 * len(a.levels)):
            yield _DenseLeafPairs(a, b, _some(pairs, portion))
    else:
        for portion in _portions(pairs, (a.forest.steps + 1) ** 2 // 8):
            yield _DenseBatch(a, b, _some(pairs, portion))


def _squares(pairs: Pairs, side: int) -> Iterator[Integers]:
    """Find the pairs in each square of trees that has enough of them."""
    square = pairs.a // side * (pairs.b.max() + 1) + pairs.b // side
    order = np.argsort(square, kind="stable")
    borders = np.flatnonzero(np.diff(square[order], prepend=-1, append=-1))
    for start in np.flatnonzero(np.diff(borders) >= _FEWEST_IN_BLOCK):
        yield order[borders[start] : borders[start + 1]]


def _prefers_lockstep(a: Side, b: Side, pairs: Pairs) -> bool:
    """Weigh the lockstep kernel against the sweep, by rough costs in nanoseconds."""
    steps, (rows, columns) = a.forest.steps, _spans(pairs)
    moved = a.leaves_moved[pairs.a].sum() + b.leaves_moved[pairs.b].sum()
    swept = 4 * moved + (10 * steps + a.universe) * len(pairs.a)
    read = np.concatenate([a.rows_read[rows], b.rows_read[columns]])
    return bool(0.8 * read.sum() + 30 * steps * len(read) < swept)


def _in_lockstep(a: Side, b: Side, pairs: Pairs, only_leaf_pairs: bool) -> Iterator[Batch]:
    block = _Block(a, b, pairs)
    width = len(a.levels) if only_leaf_pairs else max(a.universe, a.forest.steps)
    for portion in _portions(pairs, width):
        yield _LockstepBatch(a, b, pairs, block, portion)


def _spans(pairs: Pairs) -> list[slice]:
    return [slice(trees.min(), trees.max() + 1) for trees in pairs]


def _portions(pairs: Pairs, width: int) -> Iterator[slice]:
    size = max(1, _BATCH_VALUES // max(width, 32))
    return (slice(start, start + size) for start in range(0, len(pairs.a), size))


def _some(pairs: Pairs, chosen: Integers | slice) -> Pairs:
    return Pairs(pairs.a[chosen], pairs.b[chosen])
