"""The top levels of many pairs: count one small table for each, then merge its rows and columns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.kernels.bit_counters import (
    LABELS,
    PLANES,
    TREES,
    add_to,
    carry,
    counts_of,
    odd,
    one_hot,
    store_plane,
)
from hsim_dist.kernels.compiling import Indices, Integers, kernel
from hsim_dist.kernels.events import Events, blank_log
from hsim_dist.kernels.forest import Clusters, Pairs

MAX_CLUSTERS = 4 * LABELS

Words = NDArray[np.uint64]

_ALL_UNCOUNTED = np.uint64(int.from_bytes(bytes([LABELS] * TREES)))
# The counters hold 255, and leaves come eight at a time.
_RUN = 248
# An event is one word while the table is merged: crossing (8 bits), went (24), stayed (32).
_CROSSING, _WENT = np.uint64(56), np.uint64(32)


class Merged(NamedTuple):
    """For each pair: its log, and the other side's cluster that each event lies in.

    `totals` and `largest` hold, by side, pair and last cluster, its leaves and its largest cell.
    """

    events: Events
    crossing: Indices
    totals: Indices
    largest: Indices


def packed_labels(clusters: Clusters) -> Words:
    """By group of TREES trees, by range of LABELS clusters and by leaf: a byte for each tree."""
    trees, universe = clusters.label.shape
    ranges = -(-clusters.parent.shape[1] // LABELS)
    packed = np.zeros((-(-trees // TREES), ranges, universe), np.uint64)
    _pack(clusters.label, packed)
    return packed


def merge_tables(
    order_a: Indices, a: Clusters, packed_b: Words, parent_b: Indices, pairs: Pairs
) -> Merged:
    """One count serves TREES pairs if they come sorted by `b // TREES`, `a` and `b`."""
    count, k = len(pairs.a), a.parent.shape[1]
    events, crossing = blank_log(np.empty(count, np.int64), k - 1, min(k * k, order_a.shape[1]))
    totals, largest = np.empty((2, 2, count, k), np.uint32)
    merged = Merged(events, crossing, totals, largest)
    _count_and_merge(order_a, a, packed_b, parent_b, pairs, merged)
    return merged


@kernel
def _pack(label: Indices, packed: Words) -> None:
    for tree in range(len(label)):
        for number in range(packed.shape[1]):
            words, shift = packed[tree // TREES, number], np.uint64(8 * (tree % TREES))
            for leaf in range(label.shape[1]):
                within = np.uint32(label[tree, leaf] - number * LABELS)
                words[leaf] |= np.uint64(min(within, np.uint32(LABELS))) << shift


@kernel
def _count_tables(
    order: Indices, start: Indices, stop: Indices, packed: Words, tables: Indices
) -> None:
    """The matching matrices of one tree's clusters against those of a group of TREES trees."""
    rows, width, cells = tables.shape[1], tables.shape[2], tables.reshape(-1)
    cells[:] = 0
    planes, zero = np.empty(PLANES * TREES, np.uint64), odd(one_hot(0), one_hot(0))
    for number in range(len(packed)):
        words = packed[number]
        for row in range(rows):
            for first in range(start[row], stop[row], _RUN):
                place, end = np.uint64(first), np.uint64(min(first + _RUN, stop[row]))
                last = end - np.uint64(1)
                p0 = p1 = p2 = p3 = p4 = p5 = p6 = p7 = zero
                while place < end:
                    c1 = c2 = c3 = zero
                    for quarter in range(4):  # unrolled, so that the tests of `quarter` vanish
                        at, after = place, place + np.uint64(1)
                        first_word = words[order[min(at, last)]]
                        second_word = words[order[min(after, last)]]
                        x = one_hot(first_word if at < end else _ALL_UNCOUNTED)
                        y = one_hot(second_word if after < end else _ALL_UNCOUNTED)
                        place += np.uint64(2)
                        twos, p0 = carry(p0, x, y), odd(p0, odd(x, y))
                        if quarter % 2 == 0:
                            c1 = twos
                            continue
                        fours, p1 = carry(p1, c1, twos), odd(p1, odd(c1, twos))
                        if quarter == 1:
                            c2 = fours
                            continue
                        c3, p2 = carry(p2, c2, fours), odd(p2, odd(c2, fours))
                    c3, p3 = carry(p3, c3, zero), odd(p3, c3)
                    c3, p4 = carry(p4, c3, zero), odd(p4, c3)
                    c3, p5 = carry(p5, c3, zero), odd(p5, c3)
                    c3, p6 = carry(p6, c3, zero), odd(p6, c3)
                    p7 = odd(p7, c3)
                for plane, value in enumerate((p0, p1, p2, p3, p4, p5, p6, p7)):
                    store_plane(planes, plane, value)
                for tree in range(TREES):
                    add_to(
                        cells,
                        (tree * rows + row) * width + number * LABELS,
                        counts_of(planes, tree),
                    )


@kernel
def _count_and_merge(
    order_a: Indices, a: Clusters, packed_b: Words, parent_b: Indices, pairs: Pairs, merged: Merged
) -> None:
    (went, stayed, starts, ends, _, leaves), crossing, totals, largest = merged
    (_, parent_a, start, stop), (trees_a, trees_b) = a, pairs
    k, logged = parent_a.shape[1], np.uint64(0)
    tables = np.empty((TREES, k, 64 * packed_b.shape[1]), np.uint32)
    found = np.empty(k * k + 1, np.uint64)  # in the order of merging: the last event first
    found_before = np.empty(2 * k - 1, np.uint32)
    column_total, column_largest = (
        np.empty(tables.shape[2], np.uint32),
        np.empty(tables.shape[2], np.uint32),
    )
    for pair in range(len(trees_a)):
        i, j, previous = trees_a[pair], trees_b[pair], trees_b[pair - 1]
        if pair == 0 or i != trees_a[pair - 1] or j // TREES != previous // TREES or j <= previous:
            _count_tables(order_a[i], start[i], stop[i], packed_b[j // TREES], tables)
        table = tables[j % TREES]
        column_total[:], column_largest[:] = 0, 0
        for row in range(k):
            total = best = np.uint32(0)
            for column in range(table.shape[1]):
                cell = table[row, column]
                total, best = np.uint32(total + cell), max(best, cell)
                column_total[column] += cell
                column_largest[column] = max(column_largest[column], cell)
            totals[0, pair, row], largest[0, pair, row] = total, best
        for column in range(k):
            totals[1, pair, column], largest[1, pair, column] = (
                column_total[column],
                column_largest[column],
            )
        count = np.uint64(0)
        for newest in range(k - 1, 0, -1):
            found_before[2 * newest] = count
            gone, into = np.uint64(newest), parent_b[j, newest]
            for row in range(gone + np.uint64(1)):
                go, stay = np.uint64(table[row, gone]), np.uint64(table[row, into])
                table[row, into] = go + stay
                found[count] = row << _CROSSING | go << _WENT | stay
                count += np.uint64(go * stay != 0)
            found_before[2 * newest - 1] = count
            into = parent_a[i, newest]
            for column in range(gone):
                go, stay = np.uint64(table[gone, column]), np.uint64(table[into, column])
                table[into, column] = go + stay
                found[count] = column << _CROSSING | go << _WENT | stay
                count += np.uint64(go * stay != 0)
        found_before[0], leaves[pair] = count, table[0, 0]
        for half in range(2 * k - 1):
            ends[pair, half] = count - found_before[half]
        starts[pair] = logged  # most logs are far shorter than they might be, so they are packed
        for event in range(count):
            word, place = found[count - np.uint64(1) - event], logged + event
            went[place], stayed[place] = word >> _WENT & np.uint64(2**24 - 1), word
            crossing[place] = word >> _CROSSING
        logged += count


@kernel
def cluster_splits(totals: Indices, parents: Indices, trees: Integers) -> Indices:
    """The two sizes that each step parts, given the sizes of the last clusters."""
    parts = np.empty((2, len(totals), totals.shape[1] - 1), np.uint32)
    size = np.empty(totals.shape[1], np.uint32)
    for pair in range(len(totals)):
        for cluster in range(len(size)):
            size[cluster] = totals[pair, cluster]
        for newest in range(len(size) - 1, 0, -1):
            into = parents[trees[pair], newest]
            parts[0, pair, newest - 1], parts[1, pair, newest - 1] = size[newest], size[into]
            size[into] += size[newest]
    return parts
