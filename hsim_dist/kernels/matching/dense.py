"""The top levels of many pairs: count the deepest one, then merge its rows and columns.

A row of one tree's matching matrices is counted for WIDTH other trees at once. Each lane goes
through the labels that its tree gives the row's leaves, so alike trees, whose matrices are mostly
empty, take few passes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels import vectors
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.matching.events import Events, blank_log
from hsim_dist.kernels.vectors import WIDTH, Shorts, lowest_bit

Bytes = NDArray[np.uint8]

# A label and a count are one byte each, and the last label stands for no cluster.
MAX_CLUSTERS = _LONGEST_RUN = 255
# The rows of the sums of leaf pairs are those that both trees part, the first one, and the second.
_BY_BOTH, _BY_A, _BY_B = range(3)


class _Tallies(NamedTuple):
    """In each lane, tally t finds `counts[t]` leaves in the cluster `columns[t]`.

    _Tallies `borders[r]:borders[r + 1]` are of a run of leaves from the cluster `rows[r]`.
    """

    rows: Indices
    borders: Indices
    columns: Bytes
    counts: Bytes
    run_labels: Bytes


def _blank_tallies(clusters: int, leaves: int) -> _Tallies:
    runs = clusters + leaves // _LONGEST_RUN
    rows, borders = np.zeros((2, runs + 1), np.uint32)
    columns, counts = vectors.aligned((2, min(leaves, runs * clusters), WIDTH), np.uint8)
    return _Tallies(
        rows, borders, columns, counts, vectors.aligned((_LONGEST_RUN, WIDTH), np.uint8)
    )


def in_lanes(clusters: Indices) -> Bytes:
    """Rearrange a row for each tree by group of WIDTH trees, column and tree in the group."""
    trees, columns = clusters.shape
    groups = vectors.aligned((-(-trees // WIDTH), columns, WIDTH), np.uint8)
    groups[-1] = MAX_CLUSTERS
    for group, first in zip(groups, range(0, trees, WIDTH), strict=True):
        group[:, : trees - first] = clusters[first : first + WIDTH].astype(np.uint8).T
    return groups


@inner_kernel
def _tally(order: Indices, start: Indices, stop: Indices, labels: Bytes, tallies: _Tallies) -> int:
    """Count the clusters `order[start:stop]` against a group's labels, and return the runs."""
    rows, borders, columns, counts, run_labels = tallies
    zeros, none, runs, filled = vectors.zeros_for(labels), vectors.no_clusters_for(labels), 0, 0
    for row in range(len(start)):
        first, end = np.int64(start[row]), np.int64(stop[row])
        while first < end:
            length, label = end - first if end - first < _LONGEST_RUN else _LONGEST_RUN, none
            for position in range(length):
                seen = vectors.load(labels, order[np.uint64(first + position)] * WIDTH)
                vectors.store(run_labels, position * WIDTH, seen)
                label = vectors.least(label, seen)
            while vectors.differing(label, none):
                count, gap = zeros, none
                for position in range(length):
                    seen = vectors.load(run_labels, position * WIDTH)
                    count = vectors.count_equal(count, label, seen)
                    gap = vectors.narrowed(gap, label, seen)
                vectors.store(columns, filled * WIDTH, label)
                vectors.store(counts, filled * WIDTH, count)
                label, filled = vectors.after_gap(label, gap), filled + 1
            rows[runs], borders[runs + 1] = row, filled
            first, runs = first + length, runs + 1
    return runs


class Counting(NamedTuple):
    """The first side's clusters, the second side's in lanes, and the pairs.

    One count serves WIDTH pairs if they come sorted by `b // WIDTH` and then by `a`.
    """

    order_a: Indices
    start_a: Indices
    stop_a: Indices
    parents_a: Indices
    labels_b: Bytes
    parents_b: Bytes
    pairs: Pairs


class Lines(NamedTuple):
    """By side, pair and last cluster: its leaves, and its largest cell."""

    totals: Indices
    largest: Indices


def log_merges(job: Counting) -> tuple[Events, Indices, Lines]:
    """Give each pair's log, and the other side's cluster that each event lies in."""
    count, k, leaves = len(job.pairs.a), job.start_a.shape[1], job.order_a.shape[1]
    events, crossing = blank_log(np.empty(count, np.int64), k - 1, min(k * k, leaves) + 1)
    lines = Lines(*np.zeros((2, 2, count, k), np.uint32))
    # Rows are an odd number of cache lines, so that a column spreads over the cache.
    table = vectors.aligned((k, -(-k // WIDTH) * WIDTH + 16), np.uint32)
    table[:] = 0
    _log_merges(job, _blank_tallies(k, leaves), table, lines, events, crossing)
    events.ends[:] -= events.ends[:, :1].copy()
    return events, crossing, lines


def parted_pairs(job: Counting, levels: Integers, by_each: bool) -> tuple[Integers, Indices]:
    """Count each pair's shared leaves, and by level the pairs of them that either tree parts.

    `by_each` adds those that the first tree parts, and the second. This is far quicker than a log,
    but only for leaves that a lane of 16 bits can count.
    """
    count, k = len(job.pairs.a), job.start_a.shape[1]
    leaves = np.empty(count, np.int64)
    parted = np.empty((3 if by_each else 1, count, len(levels)), np.uint32)
    parts, sums = (
        vectors.aligned((2, k, WIDTH), np.uint16),
        vectors.aligned((3, k, WIDTH), np.uint32),
    )
    _sum_merges(job, _blank_tallies(k, job.order_a.shape[1]), parts, sums, levels, leaves, parted)
    return leaves, parted


def cluster_splits(totals: Indices, parents: Indices, trees: Integers) -> Indices:
    """Find the two sizes that each step parts, from the sizes of the last clusters."""
    parts = np.empty((2, len(totals), totals.shape[1] - 1), np.uint32)
    _split_totals(totals.copy(), parents, trees, parts)
    return parts


@in_place_kernel
def _split_totals(size: Indices, parents: Indices, trees: Integers, parts: Indices) -> None:
    for pair in range(len(size)):
        for newest in range(size.shape[1] - 1, 0, -1):
            into = parents[trees[pair], newest]
            parts[0, pair, newest - 1] = size[pair, newest]
            parts[1, pair, newest - 1] = size[pair, into]
            size[pair, into] += size[pair, newest]


@in_place_kernel
def _log_merges(
    job: Counting,
    tallies: _Tallies,
    table: Indices,
    lines: Lines,
    events: Events,
    crossing: Indices,
) -> None:
    """Log each pair. Merging clears the table, which is therefore all zeros between pairs."""
    (went, stayed, starts, ends, _, leaves), (k, width) = events, table.shape
    one, zeros, counted, runs = np.uint64(1), vectors.zeros_for(table), (-1, -1), 0
    free = np.uint64(len(went))  # Merging meets the last event first, so the log fills backwards.
    for pair in range(len(leaves)):
        i, group, lane = job.pairs.a[pair], job.pairs.b[pair] // WIDTH, job.pairs.b[pair] % WIDTH
        if i != counted[0] or group != counted[1]:
            counted, labels = (i, group), job.labels_b[group]
            runs = _tally(job.order_a[i], job.start_a[i], job.stop_a[i], labels, tallies)
        _fill_table(tallies, runs, lane, table, lines, pair)
        for level in range(k - 1, 0, -1):
            newest, ends[pair, 2 * level] = np.uint64(level), free
            into = job.parents_b[group, newest, lane]
            for row in range(newest + one):
                go, stay = table[row, newest], table[row, into]
                table[row, newest], table[row, into] = 0, go + stay
                went[free - one], stayed[free - one], crossing[free - one] = go, stay, row
                free -= np.uint64((go != 0) & (stay != 0))
            into, ends[pair, 2 * level - 1] = job.parents_a[i, newest], free
            for first in range(0, level, WIDTH):
                source, target = level * width + first, into * width + first
                going, staying = vectors.load(table, source), vectors.load(table, target)
                met = vectors.differing(going, zeros) & vectors.differing(staying, zeros)
                while met:
                    column, free = np.uint64(first) + lowest_bit(met), free - one
                    went[free], stayed[free] = table[newest, column], table[into, column]
                    crossing[free] = column
                    met &= met - one
                vectors.store(table, source, zeros)
                vectors.store(table, target, vectors.plus(going, staying))
        starts[pair] = ends[pair, 0] = free
        leaves[pair], table[0, 0] = table[0, 0], 0


@inner_kernel
def _fill_table(
    tallies: _Tallies, runs: int, lane: int, table: Indices, lines: Lines, pair: int
) -> None:
    """Fill in one lane's matching matrix, and its lines."""
    k = np.uint8(len(table))
    for run in range(runs):
        for entry in range(tallies.borders[run], tallies.borders[run + 1]):
            column = tallies.columns[entry, lane]
            count = tallies.counts[entry, lane] * (column < k)
            table[tallies.rows[run], column if column < k else k] += count
    totals, largest = lines.totals[1, pair], lines.largest[1, pair]
    for row in range(k):
        total = best = np.uint32(0)
        for column in range(k):
            cell = table[row, column]
            total, best = np.uint32(total + cell), cell if cell > best else best
            totals[column] += cell
            largest[column] = cell if cell > largest[column] else largest[column]
        lines.totals[0, pair, row], lines.largest[0, pair, row] = total, best


@in_place_kernel
def _sum_merges(
    job: Counting,
    tallies: _Tallies,
    parts: Shorts,
    sums: Indices,
    levels: Integers,
    leaves: Integers,
    parted: Indices,
) -> None:
    counted = (-1, -1)
    for pair in range(len(leaves)):
        i, group, lane = job.pairs.a[pair], job.pairs.b[pair] // WIDTH, job.pairs.b[pair] % WIDTH
        if i != counted[0] or group != counted[1]:
            counted, labels = (i, group), job.labels_b[group]
            runs = _tally(job.order_a[i], job.start_a[i], job.stop_a[i], labels, tallies)
            _cross_steps(tallies, runs, job.parents_a[i], job.parents_b[group], parts, sums)
        leaves[pair] = parts[0, 0, lane]
        for index in range(len(levels)):
            steps = np.uint64(levels[index] - 1)
            by_a, by_b = sums[_BY_A, steps, lane] // 2, sums[_BY_B, steps, lane]
            parted[0, pair, index] = by_a + by_b - sums[_BY_BOTH, steps, lane]
            if len(parted) > 1:
                parted[1, pair, index], parted[2, pair, index] = by_a, by_b


@inner_kernel
def _cross_steps(
    tallies: _Tallies, runs: int, parent_a: Indices, parents_b: Bytes, parts: Shorts, sums: Indices
) -> None:
    """Count in lanes the leaf pairs that are parted after each step, with _BY_A twice over.

    For each split of the second trees, `parts` gets the leaves of each of the first tree's clusters
    that go and that stay. Merging those clusters then gives, for each split of the first tree, the
    pairs that both splits part. In the last round nothing is split, and all leaves count as both.
    """
    k, zeros = len(parent_a), vectors.zeros_for(parents_b)
    for row in range(3 * k):
        vectors.store(sums, row * WIDTH, vectors.zeros_for(sums))
    for newest_b in range(k - 1, -1, -1):
        for row in range(2 * k):
            vectors.store(parts, row * WIDTH, vectors.zeros_for(parts))
        newest, parent = (
            vectors.filled(parents_b, newest_b),
            vectors.load(parents_b, newest_b * WIDTH),
        )
        for run in range(runs):
            went = stayed = zeros
            for entry in range(tallies.borders[run], tallies.borders[run + 1]):
                label = vectors.load(tallies.columns, entry * WIDTH)
                count = vectors.load(tallies.counts, entry * WIDTH)
                went = vectors.plus(went, vectors.if_equal(label, newest, count, zeros))
                stayed = vectors.plus(stayed, vectors.if_equal(label, parent, count, zeros))
                merged = vectors.if_equal(label, newest, parent, label)
                vectors.store(tallies.columns, entry * WIDTH, merged)
            vectors.add_to(parts, tallies.rows[run] * WIDTH, went)
            vectors.add_to(parts, (k + tallies.rows[run]) * WIDTH, stayed)
        for newest_a in range(k - 1, 0, -1):
            gone, into = newest_a * WIDTH, parent_a[np.uint64(newest_a)] * WIDTH
            going, staying = vectors.load(parts, gone), vectors.load(parts, k * WIDTH + gone)
            crossed = vectors.plus(
                vectors.times(going, vectors.load(parts, k * WIDTH + into)),
                vectors.times(staying, vectors.load(parts, into)),
            )
            later = newest_a if newest_a > newest_b else newest_b
            vectors.add_to(sums, ((_BY_BOTH if newest_b else _BY_A) * k + later) * WIDTH, crossed)
            vectors.add_to(parts, into, going)
            vectors.add_to(parts, k * WIDTH + into, staying)
        if newest_b:
            by_b = vectors.times(vectors.load(parts, 0), vectors.load(parts, k * WIDTH))
            vectors.store(sums, (_BY_B * k + newest_b) * WIDTH, by_b)
    for row in range(3 * k):
        if row % k:
            vectors.add_to(sums, row * WIDTH, vectors.load(sums, (row - 1) * WIDTH))
