"""Every level of a block of pairs at once: up to WIDTH trees against WIDTH others.

The sweep spends its time on mispredicted branches in tiny splits. Here all trees take step s
together, and each leaf has a row with its present cluster in every tree of a side. A split is then
worked out for all trees of the other side in one go, with vector instructions: count each label in
the smaller part and in the larger. Since it reads the larger part too, it loses on chains.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels import vectors
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Forest, Pairs, shared_leaves
from hsim_dist.kernels.matching.events import Events, blank_log
from hsim_dist.kernels.vectors import WIDTH, Shorts, lowest_bit, prefetch

MAX_LEAVES = _NO_CLUSTER = 0xFFFF

# An event is one word. From the top: half-step (17 bits), went (15), stayed (16), crossing (16).
Words = NDArray[np.uint64]
_HALF, _WENT, _STAYED = np.uint64(47), np.uint64(32), np.uint64(16)
# Levels whose sums are held back, so that each pair's are written a cache line at a time.
_HELD_LEVELS = 16


class BlockLog(NamedTuple):
    """By tree on each of the two sides: the packed events, and how many there are."""

    words: Words
    counts: Integers


class _Cells(NamedTuple):
    """What one step of a side's trees does. Entry e is about the split of tree `trees[e]`.

    In each lane it names a cluster of that lane's tree, and how many of its leaves go and stay.
    """

    trees: Indices
    labels: Shorts
    went: Shorts
    stayed: Shorts


def log_block(a: Forest, b: Forest, universe: int) -> BlockLog:
    """Every tree of `a` against every tree of `b`."""
    shape = len(a.sizes), len(b.sizes)
    capacity = (a.order.shape[1] + 8) // 8 * 8 | 8  # an odd number of cache lines
    log = BlockLog(np.empty((*shape, capacity), np.uint64), np.zeros(shape, np.int64))
    _log_steps((a, b), *_scratch(a, b, universe), log)
    return log


def unpacked(log: BlockLog, pairs: Pairs, steps: int, leaves: Integers) -> tuple[Events, Indices]:
    """Some pairs' logs, and the other side's cluster that each event lies in."""
    events, crossing = blank_log(leaves, steps, log.words.shape[2])
    events.ends[:] = 0
    _unpack(log, pairs, events, crossing)
    return events, crossing


def parted_pairs(
    a: Forest, b: Forest, universe: int, pairs: Pairs, levels: Integers, by_each: bool
) -> tuple[Integers, Indices]:
    """Each pair's shared leaves, and by level the pairs of them that either tree parts.

    `by_each` adds those that the first tree parts, and the second. Without it, every tree must have
    every leaf.
    """
    # A tree has a row of sums, with a lane for each tree of the other side. First come, by side and
    # tree, the pairs that it is the first to part; then all that it parts; and then a zero.
    at_all = 2 * WIDTH * WIDTH
    sums = np.zeros(2 * at_all + 1, np.uint32)
    in_a, in_b = pairs.a * WIDTH + pairs.b, (WIDTH + pairs.b) * WIDTH + pairs.a
    nothing = np.full_like(in_a, len(sums) - 1)
    terms = [(in_a, in_b), (at_all + in_a, nothing), (at_all + in_b, nothing)]
    places = np.hstack(terms if by_each else terms[:1]).astype(np.uint32)
    held = np.empty((_HELD_LEVELS, places.shape[1] | 16), np.uint32)
    parted = np.empty((places.shape[1], len(levels)), np.uint32)
    _sum_steps((a, b), *_scratch(a, b, universe), by_each, levels, sums, places, held, parted)
    leaves = shared_leaves(a, b, universe)[pairs] if by_each else np.full(len(pairs.a), universe)
    return leaves, parted.reshape(-1, len(leaves), len(levels))


def _scratch(a: Forest, b: Forest, universe: int) -> tuple[Shorts, _Cells]:
    """Each leaf's clusters at level 1, by side, leaf and tree; and room for a step's cells."""
    labels = vectors.aligned((2, universe, WIDTH), np.uint16)
    labels[:] = _NO_CLUSTER
    most_labels = 0
    for side, forest in zip(labels, (a, b), strict=True):
        is_whole = forest.sizes.min() == universe
        side[:, : len(forest.sizes)] = (
            0 if is_whole else np.where(forest.presence(universe).T, 0, _NO_CLUSTER)
        )
        most_labels = max(most_labels, int((forest.middle - forest.low).max(initial=0)))
    room = WIDTH * (min(most_labels, a.steps + 1) + 1)
    return labels, _Cells(np.empty(room, np.uint32), *vectors.aligned((3, room, WIDTH), np.uint16))


@inner_kernel
def _step(
    forest: Forest, step: int, own: Shorts, other: Shorts, cells: _Cells, by_each: bool
) -> int:
    """Take a step in each tree of one side. How many entries of `cells` that fills.

    With `by_each`, a split also gets an entry for all the leaves that each lane's tree has, under
    the tree's number plus 2 * WIDTH.
    """
    order, lows, middles, highs, _ = forest
    zeros, none, filled = vectors.zeros_for(other), vectors.no_clusters_for(other), 0
    trees, now, width = np.uint64(len(order)), np.uint64(step), np.uint64(order.shape[1])
    soon = np.uint64(step + (step + 1 < lows.shape[1]))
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
        for place in range(low, middle):
            label = vectors.least(label, vectors.load(other, order[tree, place] * WIDTH))
            own[order[tree, place], tree] = step + 1
        # Each lane goes through the labels in the smaller part, in ascending order.
        while vectors.differing(label, none):
            went, stayed, gap = zeros, zeros, none
            for place in range(low, middle):
                seen = vectors.load(other, order[tree, place] * WIDTH)
                went, gap = (
                    vectors.count_equal(went, label, seen),
                    vectors.narrowed(gap, label, seen),
                )
            for place in range(middle, high):
                seen = vectors.load(other, order[tree, place] * WIDTH)
                stayed = vectors.count_equal(stayed, label, seen)
            cells.trees[filled] = tree
            vectors.store(cells.labels, filled * WIDTH, label)
            vectors.store(cells.went, filled * WIDTH, went)
            vectors.store(
                cells.stayed, filled * WIDTH, vectors.if_equal(label, none, zeros, stayed)
            )
            label, filled = vectors.after_gap(label, gap), filled + 1
        if by_each:
            for sizes, first, end in ((cells.went, low, middle), (cells.stayed, middle, high)):
                lacking = zeros
                for place in range(first, end):
                    seen = vectors.load(other, order[tree, place] * WIDTH)
                    lacking = vectors.count_equal(lacking, none, seen)
                vectors.store(
                    sizes,
                    filled * WIDTH,
                    vectors.minus(vectors.filled(other, end - first), lacking),
                )
            cells.trees[filled] = tree + 2 * WIDTH
            filled += 1
    return filled


@in_place_kernel
def _sum_steps(
    forests: tuple[Forest, Forest],
    labels: Shorts,
    cells: _Cells,
    by_each: bool,
    levels: Integers,
    sums: Indices,
    places: Indices,
    held: Indices,
    parted: Indices,
) -> None:
    half = 0
    for index in range(len(levels)):
        while half < 2 * (levels[index] - 1):
            side = half % 2
            own, other = labels[side], labels[1 - side]
            for entry in range(_step(forests[side], half // 2, own, other, cells, by_each)):
                row, at = (side * WIDTH + cells.trees[entry]) * WIDTH, entry * WIDTH
                more = vectors.times(vectors.load(cells.went, at), vectors.load(cells.stayed, at))
                vectors.add_to(sums, row, more)
            half += 1
        last = np.uint64(index % _HELD_LEVELS)
        for pair in range(np.uint64(len(parted))):
            held[last, pair] = sums[places[0, pair]] + sums[places[1, pair]]
        if last == _HELD_LEVELS - 1 or index == len(levels) - 1:
            for pair in range(np.uint64(len(parted))):
                for row in range(last + np.uint64(1)):
                    parted[pair, np.uint64(index) - last + row] = held[row, pair]


@in_place_kernel
def _log_steps(
    forests: tuple[Forest, Forest], labels: Shorts, cells: _Cells, log: BlockLog
) -> None:
    (words, counts), zeros = log, vectors.zeros_for(labels)
    for half in range(2 * forests[0].low.shape[1]):
        side = half % 2
        filled = _step(forests[side], half // 2, labels[side], labels[1 - side], cells, False)
        for entry in range(np.uint64(filled)):
            tree = np.uint64(cells.trees[entry])
            parted = vectors.differing(vectors.load(cells.stayed, np.int64(entry) * WIDTH), zeros)
            while parted:
                lane = lowest_bit(parted)
                parted &= parted - np.uint64(1)
                i, j = lane if side else tree, tree if side else lane
                words[i, j, np.uint64(counts[i, j])] = (
                    np.uint64(half) << _HALF
                    | np.uint64(cells.went[entry, lane]) << _WENT
                    | np.uint64(cells.stayed[entry, lane]) << _STAYED
                    | np.uint64(cells.labels[entry, lane])
                )
                counts[i, j] += 1


@in_place_kernel
def _unpack(log: BlockLog, pairs: Pairs, events: Events, crossing: Indices) -> None:
    for pair in range(len(events.leaves)):
        i, j, start, ends = pairs.a[pair], pairs.b[pair], events.starts[pair], events.ends[pair]
        went, stayed, across = events.went[start:], events.stayed[start:], crossing[start:]
        packed = log.words[i, j, : log.counts[i, j]]
        for event in range(len(packed)):
            went[event] = packed[event] >> _WENT & np.uint64(0x7FFF)
            stayed[event] = packed[event] >> _STAYED & np.uint64(0xFFFF)
            across[event] = packed[event] & np.uint64(0xFFFF)
        for event in range(len(packed)):
            ends[(packed[event] >> _HALF) + np.uint64(1)] = event + 1
        reached = np.uint32(0)
        for half in range(len(ends)):
            reached = ends[half] = ends[half] if ends[half] > reached else reached
