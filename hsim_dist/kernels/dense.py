"""The top levels of many pairs: count one small table for each, then merge its rows and columns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.kernels.compiling import Indices, kernel
from hsim_dist.kernels.events import Events
from hsim_dist.kernels.forest import Clusters, Pairs

# A label is a byte, and one value stands for an absent leaf.
MAX_CLUSTERS = 255
# One load brings a leaf's labels in this many trees. Their tables are counted together, so no
# increment waits for the one before it. Pairs should come sorted by `b // LANES`, then by `a`.
LANES = 8


class Merged(NamedTuple):
    """For each pair: its log, and the other side's cluster that each event lies in.

    `totals` and `largest` hold, by side, pair and last cluster, its leaves and its largest cell.
    """

    events: Events
    crossing: Indices
    totals: Indices
    largest: Indices


def packed_labels(clusters: Clusters) -> NDArray[np.uint64]:
    """By group of LANES trees and by leaf, one word of labels."""
    trees, universe = clusters.label.shape
    packed = np.zeros((-(-trees // LANES), universe), np.uint64)
    _pack(clusters.label, clusters.parent.shape[1], packed)
    return packed


def merge_tables(
    order_a: Indices, a: Clusters, packed_b: NDArray[np.uint64], parent_b: Indices, pairs: Pairs
) -> Merged:
    count, k = len(pairs.a), a.parent.shape[1]
    went, stayed, crossing = np.empty((3, count, min(k * k, order_a.shape[1])), np.uint32)
    ends = np.empty((count, 2 * k - 1), np.uint32)
    totals, largest = np.zeros((2, 2, count, k), np.uint32)
    merged = Merged(
        Events(went, stayed, ends, 2, np.empty(count, np.int64)), crossing, totals, largest
    )
    _count_and_merge(order_a, a, packed_b, parent_b, pairs, merged)
    return merged


@kernel
def _pack(label: Indices, absent: int, packed: NDArray[np.uint64]) -> None:
    for tree in range(len(label)):
        words, shift = packed[tree // LANES], np.uint64(8 * (tree % LANES))
        for leaf in range(label.shape[1]):
            words[leaf] |= np.uint64(min(label[tree, leaf], np.uint32(absent))) << shift


@kernel
def _count_and_merge(
    order_a: Indices,
    a: Clusters,
    packed_b: NDArray[np.uint64],
    parent_b: Indices,
    pairs: Pairs,
    merged: Merged,
) -> None:
    k = a.parent.shape[1]
    tables = np.empty((LANES, k, k + 1), np.uint32)
    found = np.empty((3, k * k + 1), np.uint32)  # events in the order of merging: last first
    found_before = np.empty(2 * k - 1, np.uint32)
    for pair in range(len(pairs.a)):
        i, j = pairs.a[pair], pairs.b[pair]
        last = pairs.b[pair - 1]
        if pair == 0 or i != pairs.a[pair - 1] or j // LANES != last // LANES or j <= last:
            tables[:] = 0
            words, order = packed_b[j // LANES], order_a[i]
            for row in range(k):
                for place in range(a.start[i, row], a.stop[i, row]):
                    word = words[order[place]]
                    for lane in range(LANES):
                        tables[lane, row, (word >> np.uint64(8 * lane)) & np.uint64(255)] += 1
        table = tables[j % LANES]
        column_total, column_largest = merged.totals[1, pair], merged.largest[1, pair]
        for row in range(k):
            total = best = np.uint32(0)
            for column in range(k):
                cell = table[row, column]
                total, best = np.uint32(total + cell), max(best, cell)
                column_total[column] += cell
                column_largest[column] = max(column_largest[column], cell)
            merged.totals[0, pair, row], merged.largest[0, pair, row] = total, best
        count = np.uint64(0)
        for newest in range(k - 1, 0, -1):
            found_before[2 * newest] = count
            gone, into = np.uint64(newest), parent_b[j, newest]
            for row in range(newest + 1):
                go, stay = table[row, gone], table[row, into]
                table[row, into] = go + stay
                found[0, count], found[1, count], found[2, count] = go, stay, row
                count += np.uint64(min(go, stay) != 0)
            found_before[2 * newest - 1] = count
            into = a.parent[i, newest]
            for column in range(newest):
                go, stay = table[gone, column], table[into, column]
                table[into, column] = go + stay
                found[0, count], found[1, count], found[2, count] = go, stay, column
                count += np.uint64(min(go, stay) != 0)
        found_before[0] = count
        merged.events.leaves[pair] = table[0, 0]
        for half in range(2 * k - 1):
            merged.events.ends[pair, half] = count - found_before[half]
        for event in range(count):
            source = count - np.uint64(1) - event
            merged.events.went[pair, event] = found[0, source]
            merged.events.stayed[pair, event] = found[1, source]
            merged.crossing[pair, event] = found[2, source]


@kernel
def cluster_splits(totals: Indices, parents: Indices, trees: NDArray[np.int64]) -> Indices:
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
