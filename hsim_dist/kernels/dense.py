"""The top levels of many pairs: count one small table for each, then merge its rows and columns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels.bit_counters import (
    LABELS,
    PLANES,
    SPAN,
    TREES,
    add_span,
    add_to,
    both_filled,
    carry,
    counts_of,
    odd,
    one_hot,
    span_product,
    store_plane,
)
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.events import Events, blank_log
from hsim_dist.kernels.forest import Clusters, Pairs
from hsim_dist.kernels.vectors import lowest_bit

MAX_CLUSTERS = 4 * LABELS

Words = NDArray[np.uint64]

_ALL_UNCOUNTED = np.uint64(int.from_bytes(bytes([LABELS] * TREES)))
# The counters hold 255, and leaves come eight at a time.
_RUN = 248


class Counting(NamedTuple):
    """One count serves TREES pairs if they come sorted by `b // TREES`, `a` and `b`."""

    order_a: Indices
    a: Clusters
    packed_b: Words
    parent_b: Indices
    pairs: Pairs


class Lines(NamedTuple):
    """By side, pair and last cluster: its leaves, and its largest cell."""

    totals: Indices
    largest: Indices


def packed_labels(clusters: Clusters) -> Words:
    """By group of TREES trees, by range of LABELS clusters and by leaf: a byte for each tree."""
    trees, universe = clusters.label.shape
    ranges = -(-clusters.parent.shape[1] // LABELS)
    packed = np.zeros((-(-trees // TREES), ranges, universe), np.uint64)
    _pack(clusters.label, packed)
    return packed


def log_merges(job: Counting) -> tuple[Events, Indices, Lines]:
    """Each pair's log, and the other side's cluster that each event lies in."""
    count, k = len(job.pairs.a), job.a.parent.shape[1]
    capacity = min(k * k, job.order_a.shape[1]) + 1
    events, crossing = blank_log(np.empty(count, np.int64), k - 1, capacity)
    lines = Lines(*np.empty((2, 2, count, k), np.uint32))
    _log_merges(job, events, crossing, lines)
    return events, crossing, lines


def sum_merges(job: Counting, with_lines: bool) -> tuple[Integers, Integers, Lines]:
    """Each pair's leaves, and its T at every level from 1: far quicker than by way of a log."""
    count, k = len(job.pairs.a), job.a.parent.shape[1]
    leaves, together = np.empty(count, np.int64), np.empty((count, k), np.int64)
    lines = Lines(*np.empty((2, 2, count * with_lines, k), np.uint32))
    _sum_merges(job, leaves, together, lines)
    return leaves, together, lines


@kernel
def _pack(label: Indices, packed: Words) -> None:
    for tree in range(len(label)):
        for number in range(packed.shape[1]):
            words, shift = packed[tree // TREES, number], np.uint64(8 * (tree % TREES))
            for leaf in range(label.shape[1]):
                within = np.uint32(label[tree, leaf] - number * LABELS)
                words[leaf] |= np.uint64(min(within, np.uint32(LABELS))) << shift


@kernel
def _blank_tables(k: int, width: int) -> Indices:
    """Aligned, so that no vector straddles two cache lines."""
    room = np.empty(TREES * k * width + 16, np.uint32)
    start = -np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + TREES * k * width].reshape((TREES, k, width))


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
def _table_of(pair: int, job: Counting, tables: Indices) -> int:
    """Which of `tables` is the pair's. They are counted anew unless the last count covered it."""
    i, j, previous = job.pairs.a[pair], job.pairs.b[pair], job.pairs.b[pair - 1]
    if pair == 0 or i != job.pairs.a[pair - 1] or j // TREES != previous // TREES or j <= previous:
        _count_tables(
            job.order_a[i], job.a.start[i], job.a.stop[i], job.packed_b[j // TREES], tables
        )
    return int(j % TREES)


@kernel
def _first_bits(count: np.uint64) -> np.uint64:
    """Merged columns are not cleared, so a span is read only as far as the columns left."""
    return ~np.uint64(0) >> np.uint64(SPAN) - min(count, np.uint64(SPAN))


@kernel
def _log_merges(job: Counting, events: Events, crossing: Indices, lines: Lines) -> None:
    (went, stayed, starts, ends, _, leaves), parent_a, parent_b = events, job.a.parent, job.parent_b
    one, k, width = np.uint64(1), parent_a.shape[1], np.uint64(SPAN * job.packed_b.shape[1])
    tables = _blank_tables(k, SPAN * job.packed_b.shape[1])
    # Merging meets the events last first, so the log is filled from its end.
    cells, free = tables.reshape(-1), np.uint64(len(went))
    for pair in range(len(leaves)):
        i, j, lane = job.pairs.a[pair], job.pairs.b[pair], _table_of(pair, job, tables)
        _measure_lines(tables[lane], lines.totals, lines.largest, pair)
        table = np.uint64(lane * k) * width
        for level in range(k - 1, 0, -1):
            newest, ends[pair, 2 * level] = np.uint64(level), free
            gone, into = table + newest, table + parent_b[j, newest]
            for row in range(newest + one):
                go, stay = cells[gone + row * width], cells[into + row * width]
                cells[into + row * width] = go + stay
                went[free - one], stayed[free - one], crossing[free - one] = go, stay, row
                free -= np.uint64(min(go, stay) != 0)
            ends[pair, 2 * level - 1] = free
            gone, into = table + newest * width, table + parent_a[i, newest] * width
            for first in range(np.uint64(0), newest, np.uint64(SPAN)):
                met = both_filled(cells, gone + first, into + first) & _first_bits(newest - first)
                while met:
                    column, free = first + lowest_bit(met), free - one
                    went[free], stayed[free] = cells[gone + column], cells[into + column]
                    crossing[free] = column
                    met &= met - one
                add_span(cells, into + first, gone + first)
        starts[pair], leaves[pair], ends[pair, 0] = free, cells[table], free
        for half in range(2 * k - 1):
            ends[pair, half] -= free


@kernel
def _sum_merges(job: Counting, leaves: Integers, together: Integers, lines: Lines) -> None:
    parent_a, parent_b = job.a.parent, job.parent_b
    k, width = parent_a.shape[1], np.uint64(SPAN * job.packed_b.shape[1])
    tables = _blank_tables(k, SPAN * job.packed_b.shape[1])
    cells = tables.reshape(-1)
    for pair in range(len(leaves)):
        i, j, lane = job.pairs.a[pair], job.pairs.b[pair], _table_of(pair, job, tables)
        if lines.totals.size:
            _measure_lines(tables[lane], lines.totals, lines.largest, pair)
        table = np.uint64(lane * k) * width
        for level in range(k - 1, 0, -1):
            newest, joined = np.uint64(level), np.uint64(0)
            gone, into = table + newest, table + parent_b[j, newest]
            for row in range(newest + np.uint64(1)):
                go, stay = cells[gone + row * width], cells[into + row * width]
                cells[into + row * width] = go + stay
                joined += np.uint64(go) * np.uint64(stay)
            gone, into = table + newest * width, table + parent_a[i, newest] * width
            for first in range(np.uint64(0), newest, np.uint64(SPAN)):
                joined += span_product(
                    cells, into + first, gone + first, _first_bits(newest - first)
                )
                add_span(cells, into + first, gone + first)
            together[pair, level] = joined
        n = leaves[pair] = np.int64(cells[table])
        together[pair, 0] = n * (n - 1) // 2
        for level in range(1, k):
            together[pair, level] = together[pair, level - 1] - together[pair, level]


@kernel
def _measure_lines(table: Indices, totals: Indices, largest: Indices, pair: int) -> None:
    k, width = table.shape
    column_total, column_largest = np.zeros(width, np.uint32), np.zeros(width, np.uint32)
    for row in range(k):
        total = best = np.uint32(0)
        for column in range(width):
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
