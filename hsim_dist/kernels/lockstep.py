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
from hsim_dist.kernels import lanes
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.events import Events, blank_log
from hsim_dist.kernels.forest import Forest, Pairs, forest_of
from hsim_dist.kernels.lanes import WIDTH
from hsim_dist.kernels.vectors import lowest_bit, prefetch16, prefetch32

_ABSENT = 0xFFFF
MAX_LEAVES = _ABSENT

# An event is one word. From the top: half-step (17 bits), went (15), stayed (16), crossing (16).
Words = NDArray[np.uint64]
_HALF, _WENT, _STAYED = np.uint64(47), np.uint64(32), np.uint64(16)


class Block(NamedTuple):
    """By place on the two sides: the packed events, and how many there are."""

    words: Words
    counts: Integers


def log_block(a: Forest, b: Forest, trees: Pairs, universe: int) -> Block:
    """Every tree in `trees.a` against every tree in `trees.b`."""
    capacity = (a.order.shape[1] + 8) // 8 * 8 | 8  # an odd number of cache lines
    words = np.empty((len(trees.a), len(trees.b), capacity), np.uint64)
    room = np.full(2 * universe * WIDTH + WIDTH, _ABSENT, np.uint16)
    start = -room.ctypes.data % 64 // 2  # a row in one cache line
    labels = room[start : start + 2 * universe * WIDTH].reshape(2, -1)
    forest = forest_of([*map(a.tree, trees.a), *map(b.tree, trees.b)], a.steps)
    return Block(words, _step_together(forest, labels, words))


def unpacked(block: Block, places: Pairs, steps: int, leaves: Integers) -> tuple[Events, Indices]:
    """Some pairs' logs, and the other side's cluster that each event lies in."""
    events, crossing = blank_log(leaves, steps, block.words.shape[2])
    _unpack(block.words, block.counts, places, events, crossing)
    return events, crossing


@kernel
def _step_together(forest: Forest, labels: NDArray[np.uint16], words: Words) -> Integers:
    orders, lows, middles, highs, sizes = forest
    rows, columns, capacity = words.shape
    order, width, steps = orders.reshape(-1), np.uint64(orders.shape[1]), lows.shape[1]
    for either in range(rows + columns):
        for leaf in orders[either, : sizes[either]]:
            labels[int(either >= rows), leaf * WIDTH + either - rows * (either >= rows)] = 0
    log, free = words.reshape(-1), np.arange(rows * columns).astype(np.uint64) * np.uint64(capacity)
    none, absent, spilled = lanes.filled(0), lanes.filled(_ABSENT), np.empty(3 * WIDTH, np.uint16)
    for half in range(2 * steps):
        step, side = np.uint64(half // 2), half % 2
        own, other, ahead = labels[side], labels[1 - side], np.uint64(min(half // 2 + 1, steps - 1))
        own_stride, other_stride = (1, columns) if side else (columns, 1)
        trees = columns if side else rows
        # Splits land anywhere in memory, so the loads for all trees are started before any is used.
        for number in range(trees):
            tree = np.uint64(number + side * rows)
            low, high = tree * width + lows[tree, step], tree * width + highs[tree, step]
            prefetch32(order, tree * width + lows[tree, ahead])
            for near in range(4):
                prefetch16(
                    other, order[max(min(low + np.uint64(near), high - np.uint64(1)), low)] * WIDTH
                )
            prefetch16(own, order[low] * WIDTH)
        for number in range(trees):
            tree = np.uint64(number + side * rows)
            low, middle = tree * width + lows[tree, step], tree * width + middles[tree, step]
            high, label = tree * width + highs[tree, step], absent
            for place in range(low, middle):
                label = lanes.least(label, lanes.load(other, order[place]))
                own[np.uint64(order[place] * WIDTH + number)] = step + np.uint64(1)
            # Each lane goes through the labels in the smaller part, in ascending order.
            live = lanes.differing(label, absent)
            while live:
                went, stayed, following = none, none, absent
                for place in range(low, middle):
                    row = lanes.load(other, order[place])
                    went = lanes.count_equal(went, row, label)
                    following = lanes.least(following, lanes.where_above(row, label))
                for place in range(middle, high):
                    stayed = lanes.count_equal(stayed, lanes.load(other, order[place]), label)
                parted = live & lanes.differing(stayed, none)
                for number_of_row, vector in enumerate((label, stayed, went)):
                    lanes.store(spilled, number_of_row, vector)
                while parted:
                    lane = lowest_bit(parted)
                    parted &= parted - np.uint64(1)
                    pair = np.uint64(number * own_stride) + lane * np.uint64(other_stride)
                    log[free[pair]] = (
                        np.uint64(half) << _HALF
                        | np.uint64(spilled[lane + np.uint64(2 * WIDTH)]) << _WENT
                        | np.uint64(spilled[lane + np.uint64(WIDTH)]) << _STAYED
                        | np.uint64(spilled[lane])
                    )
                    free[pair] += np.uint64(1)
                label = following
                live = lanes.differing(label, absent)
    counts: Integers = free.astype(np.int64) - np.arange(rows * columns) * capacity
    return counts.reshape(rows, columns)


@kernel
def _unpack(
    words: Words, counts: Integers, places: Pairs, events: Events, crossing: Indices
) -> None:
    for pair in range(len(events.leaves)):
        i, j, start, ends = places.a[pair], places.b[pair], events.starts[pair], events.ends[pair]
        went, stayed, across = events.went[start:], events.stayed[start:], crossing[start:]
        packed, ends[:] = words[i, j, : counts[i, j]], 0
        for event in range(len(packed)):
            went[event] = packed[event] >> _WENT & np.uint64(0x7FFF)
            stayed[event] = packed[event] >> _STAYED & np.uint64(0xFFFF)
            across[event] = packed[event] & np.uint64(0xFFFF)
        for event in range(len(packed)):
            ends[(packed[event] >> _HALF) + np.uint64(1)] = event + 1
        reached = np.uint32(0)
        for half in range(len(ends)):
            reached = ends[half] = max(reached, ends[half])
