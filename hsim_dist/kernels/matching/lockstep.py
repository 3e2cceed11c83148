"""Every level of a block of pairs at once: up to WIDTH trees against WIDTH others.

The sweep spends its time on mispredicted branches in tiny splits. Here all trees take step s
together, and each leaf has a row with its present cluster in every tree of a side. A split is then
worked out for all trees of the other side in one go, with vector instructions: count each label in
the smaller part and in the larger. Since it reads the larger part too, it loses on chains.

A block's running sums have a row for each side and tree, with a lane for each tree of the other
side. Each result adds up two of these, at the positions `terms[0]` and `terms[1]`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels import vectors
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Clusters, Forest, Pairs
from hsim_dist.kernels.vectors import WIDTH, Shorts, lowest_bit, prefetch

MAX_LEAVES = _NO_CLUSTER = 0xFFFF

_ROWS = 2 * WIDTH
# The sums of this many levels are held back, so that each pair's are written a run at a time.
_HELD_LEVELS = 32


class _Cells(NamedTuple):
    """What one step of a side's trees does. Entry e is about the split of tree `trees[e]`.

    In each lane it names a cluster of that lane's tree, and how many of its leaves go and stay.
    """

    trees: Indices
    labels: Shorts
    went: Shorts
    stayed: Shorts


class _Output(NamedTuple):
    """The running sums, and where they go at each level."""

    sums: NDArray[Any]
    terms: Indices
    levels: Integers
    held: NDArray[Any]
    curves: NDArray[Any]


class Block:
    """Some pairs of up to WIDTH trees with up to WIDTH others, at ascending levels."""

    def __init__(self, a: Forest, b: Forest, universe: int, pairs: Pairs, levels: Integers) -> None:
        self._forests, self._universe, self._levels = (a, b), universe, levels
        self._in_rows = pairs.a * WIDTH + pairs.b, (WIDTH + pairs.b) * WIDTH + pairs.a

    def parted_pairs(self, by_each: bool) -> Indices:
        """Count, by pair and level, the pairs of shared leaves that either tree parts.

        `by_each` adds those that the first tree parts, and those that the second does.
        """
        # First come the pairs that a tree is the first to part, then all it parts, then a zero.
        terms = [self._in_rows]
        for own in self._in_rows if by_each else ():
            terms.append((_ROWS * WIDTH + own, np.full_like(own, 2 * _ROWS * WIDTH)))
        output = self._output(terms, np.uint32)
        _sum_parted(self._forests, self._first_labels(), self._cells(), by_each, output)
        return output.curves.reshape(len(terms), -1, len(self._levels))

    def changes_of(self, by_size: Integers) -> Integers:
        """Give, by pair and level, how a term's sum over the cells has changed since level 1."""
        output = self._output([self._in_rows], np.int64)
        _sum_terms(self._forests, self._first_labels(), self._cells(), by_size, output)
        return output.curves

    def largest_cells(self, last: tuple[Clusters, Clusters]) -> Shorts:
        """Sum, by side, pair and level, the largest cell in each of that side's clusters."""
        terms = [(own, np.full_like(own, _ROWS * WIDTH)) for own in self._in_rows]
        output, labels = self._output(terms, np.uint16), self._blank_labels()
        for side, clusters in zip(labels, last, strict=True):
            side[:, : len(clusters.label)] = clusters.label.astype(np.uint16).T
        trees, clusters_of_each = np.max([clusters.start.shape for clusters in last], axis=0)
        largest = vectors.aligned((2, clusters_of_each, trees, WIDTH), np.uint16)
        cells = self._cells()
        joins = np.empty((cells.went.size, 3), np.uint32)
        _merge_largest(self._forests, last, labels, cells, largest, joins, output)
        return output.curves.reshape(2, -1, len(self._levels))

    def _output(self, terms: list[tuple[Integers, Integers]], dtype: type) -> _Output:
        positions = np.hstack(terms).astype(np.uint32)
        count = positions.shape[1]
        return _Output(
            np.zeros(2 * _ROWS * WIDTH + 1, dtype),
            positions,
            self._levels,
            np.empty((_HELD_LEVELS, count | 32), dtype),  # Its rows spread over the cache.
            np.empty((count, len(self._levels)), dtype),
        )

    def _blank_labels(self) -> Shorts:
        """Make room for a cluster by side, leaf and tree."""
        labels = vectors.aligned((2, self._universe, WIDTH), np.uint16)
        labels[:] = _NO_CLUSTER
        return labels

    def _first_labels(self) -> Shorts:
        labels = self._blank_labels()
        for side, forest in zip(labels, self._forests, strict=True):
            present = side[:, : len(forest.sizes)]
            is_whole = forest.sizes.min() == self._universe
            present[... if is_whole else forest.presence(self._universe).T] = 0
        return labels

    def _cells(self) -> _Cells:
        """Make room for one step, in which a split meets at most one label for each leaf moved."""
        moved = max(int((forest.middle - forest.low).max(initial=0)) for forest in self._forests)
        room = WIDTH * (min(moved, self._forests[0].steps + 1) + 1)
        return _Cells(np.empty(room, np.uint32), *vectors.aligned((3, room, WIDTH), np.uint16))


@inner_kernel
def _step(
    forest: Forest, step: int, own: Shorts, other: Shorts, cells: _Cells, forwards: bool
) -> int:
    """Take a step in each tree of one side, or take it back, and count the entries of `cells`."""
    order, lows, middles, highs, _ = forest
    zeros, none, filled = vectors.zeros_for(other), vectors.no_clusters_for(other), 0
    trees, now, width = np.uint64(len(order)), np.uint64(step), np.uint64(order.shape[1])
    soon = np.uint64(step + (step + 1 < lows.shape[1]) if forwards else step - (step > 0))
    # Splits land anywhere in memory, so the loads for all trees are started before any is used.
    for tree in range(trees):
        prefetch(order, tree * width + lows[tree, soon])
        low, high = np.uint64(lows[tree, now]), np.uint64(highs[tree, now])
        for near in range(np.uint64(4)):
            prefetch(other, order[tree, low + near if low + near < high else low] * WIDTH)
        prefetch(own, order[tree, low] * WIDTH)
    for tree in range(trees):
        low, middle = np.uint64(lows[tree, now]), np.uint64(middles[tree, now])
        high, label = np.uint64(highs[tree, now]), none
        new = np.uint16(step + 1) if forwards else own[order[tree, middle], tree]
        for place in range(low, middle):
            label = vectors.least(label, vectors.load(other, order[tree, place] * WIDTH))
            own[order[tree, place], tree] = new
        # Each lane goes through the labels in the smaller part, in ascending order.
        while vectors.differing(label, none):
            went, stayed, gap = zeros, zeros, none
            for place in range(low, middle):
                seen = vectors.load(other, order[tree, place] * WIDTH)
                went = vectors.count_equal(went, label, seen)
                gap = vectors.narrowed(gap, label, seen)
            for place in range(middle, high):
                seen = vectors.load(other, order[tree, place] * WIDTH)
                stayed = vectors.count_equal(stayed, label, seen)
            cells.trees[filled], at = tree, filled * WIDTH
            vectors.store(cells.labels, at, label)
            vectors.store(cells.went, at, went)
            vectors.store(cells.stayed, at, vectors.if_equal(label, none, zeros, stayed))
            label, filled = vectors.after_gap(label, gap), filled + 1
    return filled


@inner_kernel
def _write_level(output: _Output, index: int, is_last_held: bool) -> None:
    """Hold back one level's sums, and write out the whole run of levels once it is held."""
    sums, terms, _, held, curves = output
    row = np.uint64(index % _HELD_LEVELS)
    for curve in range(np.uint64(len(curves))):
        held[row, curve] = sums[terms[0, curve]] + sums[terms[1, curve]]
    if is_last_held:
        first = index - index % _HELD_LEVELS
        for curve in range(np.uint64(len(curves))):
            run = curves[curve, first : first + _HELD_LEVELS]
            for level in range(np.uint64(len(run))):
                run[level] = held[level, curve]


@in_place_kernel
def _sum_parted(
    forests: tuple[Forest, Forest], labels: Shorts, cells: _Cells, by_each: bool, output: _Output
) -> None:
    sums, levels, half = output.sums, output.levels, 0
    for index in range(len(levels)):
        while half < 2 * (levels[index] - 1):
            side, step = half % 2, half // 2
            forest, other = forests[side], labels[1 - side]
            for entry in range(_step(forest, step, labels[side], other, cells, True)):
                row, at = side * WIDTH + cells.trees[entry], entry * WIDTH
                more = vectors.times(vectors.load(cells.went, at), vectors.load(cells.stayed, at))
                vectors.add_to(sums, row * WIDTH, more)
            for tree in range(len(forest.order) if by_each else 0):
                order, middle = forest.order[tree], forest.middle[tree, step]
                went = _present(order[forest.low[tree, step] : middle], other)
                stayed = _present(order[middle : forest.high[tree, step]], other)
                row = _ROWS + side * WIDTH + tree
                vectors.add_to(sums, row * WIDTH, vectors.times(went, stayed))
            half += 1
        _write_level(output, index, (index + 1) % _HELD_LEVELS == 0 or index + 1 == len(levels))


@inner_kernel
def _present(leaves: Indices, labels: Shorts) -> Any:
    """Count, in each lane, those of these leaves that the lane's tree has."""
    lacking, none = vectors.zeros_for(labels), vectors.no_clusters_for(labels)
    for place in range(np.uint64(len(leaves))):
        lacking = vectors.count_equal(lacking, none, vectors.load(labels, leaves[place] * WIDTH))
    return vectors.minus(vectors.filled(labels, len(leaves)), lacking)


@in_place_kernel
def _sum_terms(
    forests: tuple[Forest, Forest], labels: Shorts, cells: _Cells, terms: Integers, output: _Output
) -> None:
    sums, levels, half, zeros = output.sums, output.levels, 0, vectors.zeros_for(labels)
    for index in range(len(levels)):
        while half < 2 * (levels[index] - 1):
            side = half % 2
            filled = _step(forests[side], half // 2, labels[side], labels[1 - side], cells, True)
            for entry in range(np.uint64(filled)):
                row = np.uint64((side * WIDTH + cells.trees[entry]) * WIDTH)
                parted = vectors.differing(vectors.load(cells.stayed, entry * WIDTH), zeros)
                while parted:
                    lane = lowest_bit(parted)
                    parted &= parted - np.uint64(1)
                    went, stayed = cells.went[entry, lane], cells.stayed[entry, lane]
                    sums[row + lane] += terms[went] + terms[stayed] - terms[went + stayed]
            half += 1
        _write_level(output, index, (index + 1) % _HELD_LEVELS == 0 or index + 1 == len(levels))


@in_place_kernel
def _merge_largest(
    forests: tuple[Forest, Forest],
    last: tuple[Clusters, Clusters],
    labels: Shorts,
    cells: _Cells,
    largest: Shorts,
    joins: Indices,
    output: _Output,
) -> None:
    """Go from the deepest level to the root, since a merge can only make a largest cell larger.

    `largest` has the largest cell by side, cluster, tree and lane.
    """
    sums, levels = output.sums, output.levels
    half = 2 * (levels[-1] - 1)
    for side in range(2):
        _find_largest(forests[side].order, last[side], labels[1 - side], largest[side], sums, side)
    for index in range(len(levels) - 1, -1, -1):
        while half > 2 * (levels[index] - 1):
            half -= 1
            side, step = half % 2, half // 2
            forest, own, first_row = forests[side], labels[side], side * WIDTH * WIDTH
            filled = _step(forest, step, own, labels[1 - side], cells, False)
            _merge_own(forest, step, own, cells, filled, largest[side], sums[first_row:])
            _merge_across(
                cells, filled, joins, largest[1 - side], sums[WIDTH * WIDTH - first_row :]
            )
        _write_level(output, index, index % _HELD_LEVELS == 0)


@inner_kernel
def _merge_own(
    forest: Forest,
    step: int,
    own: Shorts,
    cells: _Cells,
    filled: int,
    largest: Shorts,
    sums: Shorts,
) -> None:
    """Give each merged cluster the largest cell of its two parts and of those that it joins."""
    zeros, trees, entry = vectors.zeros_for(own), largest.shape[1], 0
    for tree in range(len(forest.order)):
        at = (own[forest.order[tree, forest.middle[tree, step]], tree] * trees + tree) * WIDTH
        gone = vectors.load(largest, ((step + 1) * trees + tree) * WIDTH)
        before = vectors.plus(gone, vectors.load(largest, at))
        best = vectors.greatest(gone, vectors.load(largest, at))
        while entry < filled and cells.trees[entry] == tree:
            stayed = vectors.load(cells.stayed, entry * WIDTH)
            merged = vectors.plus(vectors.load(cells.went, entry * WIDTH), stayed)
            best = vectors.greatest(best, vectors.if_equal(stayed, zeros, zeros, merged))
            entry += 1
        vectors.store(largest, at, best)
        vectors.add_to(sums, tree * WIDTH, vectors.minus(best, before))


@inner_kernel
def _merge_across(
    cells: _Cells, filled: int, joins: Indices, largest: Shorts, sums: Shorts
) -> None:
    """Offer each joined cell to the other side's cluster that it lies in.

    They are listed first, so that the loads from all over `largest` can overlap.
    """
    zeros, count, one = vectors.zeros_for(largest), np.uint64(0), np.uint64(1)
    for entry in range(np.uint64(filled)):
        tree = cells.trees[entry]
        joined = vectors.differing(vectors.load(cells.stayed, entry * WIDTH), zeros)
        while joined:
            lane = lowest_bit(joined)
            joins[count, 0], joins[count, 1] = cells.labels[entry, lane], lane * WIDTH + tree
            joins[count, 2] = cells.went[entry, lane] + cells.stayed[entry, lane]
            joined, count = joined & (joined - one), count + one
    for join in range(count):
        cluster, pair, cell = joins[join, 0], joins[join, 1], np.uint16(joins[join, 2])
        at = cluster, pair // np.uint32(WIDTH), pair % np.uint32(WIDTH)
        old = largest[at]
        largest[at] = new = cell if cell > old else old
        sums[pair] += new - old


@inner_kernel
def _find_largest(
    order: Indices, last: Clusters, other: Shorts, largest: Shorts, sums: Shorts, side: int
) -> None:
    """Find, in lanes, the largest cell in each of one side's last clusters, and sum them."""
    zeros, none = vectors.zeros_for(other), vectors.no_clusters_for(other)
    for cluster in range(len(largest)):
        for tree in range(len(order)):
            leaves = order[tree, last.start[tree, cluster] : last.stop[tree, cluster]]
            label, best = none, zeros
            for leaf in leaves:
                label = vectors.least(label, vectors.load(other, leaf * WIDTH))
            while vectors.differing(label, none):
                count, gap = zeros, none
                for leaf in leaves:
                    seen = vectors.load(other, leaf * WIDTH)
                    count = vectors.count_equal(count, label, seen)
                    gap = vectors.narrowed(gap, label, seen)
                best = vectors.greatest(best, vectors.if_equal(label, none, zeros, count))
                label = vectors.after_gap(label, gap)
            vectors.store(largest, (cluster * largest.shape[1] + tree) * WIDTH, best)
            vectors.add_to(sums, (side * WIDTH + tree) * WIDTH, best)
