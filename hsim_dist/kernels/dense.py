"""The top levels of many pairs: count one small table for each, then merge its rows and columns.

A row of the table is counted for WIDTH trees at once. Each lane goes through the labels that its
tree gives the row's leaves, so alike trees, whose tables are mostly empty, take few passes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels import lanes
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.events import Events, blank_log
from hsim_dist.kernels.forest import Clusters, Pairs
from hsim_dist.kernels.lanes import WIDTH
from hsim_dist.kernels.vectors import lowest_bit

Bytes = NDArray[np.uint8]

# A label and a count are one byte each, and the last label stands for no cluster.
MAX_CLUSTERS = _LONGEST_RUN = 255


class Counting(NamedTuple):
    """One count serves WIDTH pairs if they come sorted by `b // WIDTH` and then by `a`."""

    order_a: Indices
    a: Clusters
    labels_b: Bytes
    parent_b: Indices
    pairs: Pairs


class Lines(NamedTuple):
    """By side, pair and last cluster: its leaves, and its largest cell."""

    totals: Indices
    largest: Indices


class _Scratch(NamedTuple):
    """The first `length[0]` tallies each add, in every lane, a count to a cell of one row.

    Merging clears `table`, which is therefore all zeros between pairs.
    """

    rows: Bytes
    columns: Bytes
    counts: Bytes
    length: Integers
    table: Indices


def labels_in_lanes(clusters: Clusters) -> Bytes:
    """By group of WIDTH trees, by leaf and by tree in the group."""
    trees, universe = clusters.label.shape
    labels = lanes.aligned((-(-trees // WIDTH), universe, WIDTH), np.uint8)
    labels[-1] = MAX_CLUSTERS
    for group, first in zip(labels, range(0, trees, WIDTH), strict=True):
        group[:, : trees - first] = clusters.label[first : first + WIDTH].astype(np.uint8).T
    return labels


def log_merges(job: Counting) -> tuple[Events, Indices, Lines]:
    """Each pair's log, and the other side's cluster that each event lies in."""
    count, k = len(job.pairs.a), job.a.parent.shape[1]
    capacity = min(k * k, job.order_a.shape[1]) + 1
    events, crossing = blank_log(np.empty(count, np.int64), k - 1, capacity)
    lines = Lines(*np.zeros((2, 2, count, k), np.uint32))
    _log_merges(job, _scratch(job), lines, events, crossing)
    events.ends[:] -= events.ends[:, :1].copy()
    return events, crossing, lines


def sum_merges(job: Counting, with_lines: bool) -> tuple[Integers, Integers, Lines]:
    """Each pair's leaves, and its T at every level from 1: far quicker than by way of a log."""
    count, k = len(job.pairs.a), job.a.parent.shape[1]
    leaves, together = np.empty(count, np.int64), np.empty((count, k), np.int64)
    lines = Lines(*np.zeros((2, 2, count * with_lines, k), np.uint32))
    _sum_merges(job, _scratch(job), lines, leaves, together)
    return leaves, together, lines


def _scratch(job: Counting) -> _Scratch:
    k, leaves = job.a.parent.shape[1], job.order_a.shape[1]
    tallies = min(leaves, k * (k + leaves // _LONGEST_RUN))
    # Rows are an odd number of cache lines, so that a column spreads over the cache.
    table = lanes.aligned((k, -(-k // WIDTH) * WIDTH + 16), np.uint32)
    table[:] = 0
    columns, counts = lanes.aligned((2, tallies, WIDTH), np.uint8)
    return _Scratch(np.empty(tallies, np.uint8), columns, counts, np.zeros(1, np.int64), table)


@kernel
def _tally(order: Indices, start: Indices, stop: Indices, labels: Bytes, scratch: _Scratch) -> None:
    """One tree's clusters against those of a group of trees."""
    zeros, none, length = lanes.zeros_for(labels), lanes.no_clusters_for(labels), 0
    for row in range(len(start)):
        for first in range(start[row], stop[row], _LONGEST_RUN):
            run, label = order[first : stop[row]][:_LONGEST_RUN], none
            for leaf in run:
                label = lanes.least(label, lanes.load(labels, leaf * WIDTH))
            while lanes.differing(label, none):
                count, gap = zeros, none
                for leaf in run:
                    seen = lanes.load(labels, leaf * WIDTH)
                    count = lanes.count_equal(count, label, seen)
                    gap = lanes.narrowed(gap, label, seen)
                scratch.rows[length] = row
                lanes.store(scratch.columns, length * WIDTH, label)
                lanes.store(scratch.counts, length * WIDTH, count)
                label, length = lanes.after_gap(label, gap), length + 1
    scratch.length[0] = length


@kernel
def _fill_table(job: Counting, pair: int, scratch: _Scratch, lines: Lines) -> None:
    """The pair's matching matrix at the deepest level, and its lines if there is room for them."""
    (rows, columns, counts, length, table), (trees_a, trees_b) = scratch, job.pairs
    i, group, lane = trees_a[pair], trees_b[pair] // WIDTH, np.uint64(trees_b[pair] % WIDTH)
    if pair == 0 or i != trees_a[pair - 1] or group != trees_b[pair - 1] // WIDTH:
        _tally(job.order_a[i], job.a.start[i], job.a.stop[i], job.labels_b[group], scratch)
    k = np.uint64(len(table))
    for tally in range(np.uint64(length[0])):
        column = np.uint64(columns[tally, lane])
        table[rows[tally], column if column < k else k] += counts[tally, lane] * (column < k)
    if lines.totals.size:
        totals, largest = lines.totals[1, pair], lines.largest[1, pair]
        for row in range(k):
            total = best = np.uint32(0)
            for column in range(k):
                cell = table[row, column]
                total, best = np.uint32(total + cell), cell if cell > best else best
                totals[column] += cell
                largest[column] = cell if cell > largest[column] else largest[column]
            lines.totals[0, pair, row], lines.largest[0, pair, row] = total, best


@kernel
def _log_merges(
    job: Counting, scratch: _Scratch, lines: Lines, events: Events, crossing: Indices
) -> None:
    (went, stayed, starts, ends, _, leaves), table = events, scratch.table
    one, zeros, width = np.uint64(1), lanes.zeros_for(table), table.shape[1]
    free = np.uint64(len(went))  # merging meets the events last first, so the log fills backwards
    for pair in range(len(leaves)):
        _fill_table(job, pair, scratch, lines)
        for level in range(len(table) - 1, 0, -1):
            newest, ends[pair, 2 * level] = np.uint64(level), free
            into = job.parent_b[job.pairs.b[pair], newest]
            for row in range(newest + one):
                go, stay = table[row, newest], table[row, into]
                table[row, newest], table[row, into] = 0, go + stay
                went[free - one], stayed[free - one], crossing[free - one] = go, stay, row
                free -= np.uint64((go != 0) & (stay != 0))
            into, ends[pair, 2 * level - 1] = job.a.parent[job.pairs.a[pair], newest], free
            for first in range(0, level, WIDTH):
                source, target = level * width + first, into * width + first
                going, staying = lanes.load(table, source), lanes.load(table, target)
                met = lanes.differing(going, zeros) & lanes.differing(staying, zeros)
                while met:
                    column, free = np.uint64(first) + lowest_bit(met), free - one
                    went[free], stayed[free] = table[newest, column], table[into, column]
                    crossing[free] = column
                    met &= met - one
                lanes.store(table, source, zeros)
                lanes.store(table, target, lanes.plus(going, staying))
        starts[pair] = ends[pair, 0] = free
        leaves[pair], table[0, 0] = table[0, 0], 0


@kernel
def _sum_merges(
    job: Counting, scratch: _Scratch, lines: Lines, leaves: Integers, together: Integers
) -> None:
    table, (k, width) = scratch.table, scratch.table.shape
    for pair in range(len(leaves)):
        _fill_table(job, pair, scratch, lines)
        for level in range(k - 1, 0, -1):
            newest, joined = np.uint64(level), 0
            into = job.parent_b[job.pairs.b[pair], newest]
            for row in range(np.uint64(level + 1)):
                go, stay = np.int64(table[row, newest]), np.int64(table[row, into])
                table[row, newest], table[row, into] = 0, go + stay
                joined += go * stay
            into = job.a.parent[job.pairs.a[pair], newest]
            for first in range(0, level, WIDTH):
                source, target = level * width + first, into * width + first
                going, staying = lanes.load(table, source), lanes.load(table, target)
                joined += lanes.dot(going, staying)
                lanes.store(table, source, lanes.zeros_for(table))
                lanes.store(table, target, lanes.plus(going, staying))
            together[pair, newest] = joined
        n = leaves[pair] = np.int64(table[0, 0])
        table[0, 0], total = 0, n * (n - 1) // 2
        together[pair, 0] = total
        for level in range(1, k):
            total = together[pair, level] = total - together[pair, level]


@kernel
def _split_totals(size: Indices, parents: Indices, trees: Integers, parts: Indices) -> None:
    for pair in range(len(size)):
        for newest in range(size.shape[1] - 1, 0, -1):
            into = parents[trees[pair], newest]
            parts[0, pair, newest - 1] = size[pair, newest]
            parts[1, pair, newest - 1] = size[pair, into]
            size[pair, into] += size[pair, newest]


def cluster_splits(totals: Indices, parents: Indices, trees: Integers) -> Indices:
    """The two sizes that each step parts, given the sizes of the last clusters."""
    parts = np.empty((2, len(totals), totals.shape[1] - 1), np.uint32)
    _split_totals(totals.copy(), parents, trees, parts)
    return parts
