"""The log that both counting kernels write, and the counts that are read off it.

Going from one cluster to many, the matching matrix only ever splits a cell in two. A log of those
events holds all that the incremental metrics need, so each count is a short pass over it and a job
makes only the passes that its metrics ask for.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels.compiling import kernel

# Sums of x log x are integers in units of 1 / XLOGX_SCALE. Integer sums do not depend on their
# order, so every kernel gives the same bits and equal cuts have a distance of exactly 0.
XLOGX_SCALE = 2.0**34


class Events(NamedTuple):
    """Logs laid end to end. Event e parts `went[e]` leaves from `stayed[e]` others.

    Log r begins at `starts[r]` with all `leaves[r]` together, and reaches level k after
    `ends[r, (k - 1) * stride]` events. A pair's log has a stride of 2: a step of the first tree and
    then one of the second. One row of `ends` may serve all logs.
    """

    went: Indices
    stayed: Indices
    starts: Integers
    ends: Indices
    stride: int
    leaves: Integers


def cluster_events(went: Indices, stayed: Indices, leaves: Integers) -> Events:
    """The log of trees' own clusters: one event a step."""
    trees, steps = went.shape
    ends = np.arange(steps + 1, dtype=np.uint32)[None]
    return Events(went.ravel(), stayed.ravel(), np.arange(trees) * steps, ends, 1, leaves)


def blank_log(leaves: Integers, steps: int, capacity: int) -> tuple[Events, Indices]:
    """Room for pairs' logs of up to `capacity` events, and for one more number about each event."""
    went, stayed, more = np.empty((3, len(leaves) * capacity), np.uint32)
    ends = np.empty((len(leaves), 2 * steps + 1), np.uint32)
    return Events(went, stayed, np.arange(len(leaves)) * capacity, ends, 2, leaves), more


def pairs_together(events: Events, levels: Integers) -> Integers:
    """The sum of x (x - 1) / 2 over the parts at each level."""
    sums = np.empty((len(events.leaves), len(levels)), np.int64)
    _sum_pairs(events, levels, sums)
    return sums


def xlogx_sums(events: Events, levels: Integers) -> Integers:
    """The sum of x log x over the parts at each level, in fixed point."""
    sums = np.empty((len(events.leaves), len(levels)), np.int64)
    _sum_table(events, levels, xlogx_table(int(events.leaves.max())), sums)
    return sums


def cube_sums(events: Events, levels: Integers) -> Integers:
    """The sum of x cubed over the parts at each level."""
    sums = np.empty((len(events.leaves), len(levels)), np.int64)
    _sum_table(events, levels, np.arange(events.leaves.max() + 1) ** 3, sums)
    return sums


def xlogx_table(largest: int) -> Integers:
    return _xlogx_table(1 << largest.bit_length())


@cache
def _xlogx_table(size: int) -> Integers:
    counts = np.arange(size)
    table: Integers = np.rint(xlogy(counts, counts) * XLOGX_SCALE).astype(np.int64)
    return table


@kernel
def _sum_pairs(events: Events, levels: Integers, sums: Integers) -> None:
    all_went, all_stayed, starts, all_ends, stride, leaves = events
    running = np.empty(all_ends[:, -1].max() + 1, np.int64)
    for row in range(len(sums)):
        went, stayed = all_went[starts[row] :], all_stayed[starts[row] :]
        ends = all_ends[min(row, len(all_ends) - 1)]
        total = running[0] = leaves[row] * (leaves[row] - 1) // 2
        for event in range(ends[-1]):
            total -= np.int64(went[event]) * np.int64(stayed[event])
            running[event + 1] = total
        for index in range(len(levels)):
            sums[row, index] = running[ends[np.uint64((levels[index] - 1) * stride)]]


@kernel
def _sum_table(events: Events, levels: Integers, table: Integers, sums: Integers) -> None:
    all_went, all_stayed, starts, all_ends, stride, leaves = events
    running = np.empty(all_ends[:, -1].max() + 1, np.int64)
    for row in range(len(sums)):
        went, stayed = all_went[starts[row] :], all_stayed[starts[row] :]
        ends = all_ends[min(row, len(all_ends) - 1)]
        total = running[0] = table[leaves[row]]
        for event in range(ends[-1]):
            first, second = went[event], stayed[event]
            total += table[first] + table[second] - table[first + second]
            running[event + 1] = total
        for index in range(len(levels)):
            sums[row, index] = running[ends[np.uint64((levels[index] - 1) * stride)]]


@kernel
def largest_cell_sums(
    events: Events,
    crossing: Indices,
    side: int,
    parents: Indices,
    trees: Integers,
    largest: Indices,
    levels: Integers,
) -> Integers:
    """At each level, the sum over one side's clusters of the largest cell in each.

    Replays the log backwards, as merges. `largest` holds each cluster's largest cell after the last
    step. For the other side's steps, `crossing` names this side's cluster that the event lies in,
    or any cluster that later comes out of it.
    """
    steps = largest.shape[1] - 1
    sums = np.empty((len(trees), len(levels)), np.int64)
    by_level = np.empty(steps + 2, np.int64)
    for pair in range(len(trees)):
        start, ends = events.starts[pair], events.ends[pair]
        went, stayed, across = events.went[start:], events.stayed[start:], crossing[start:]
        parent, best = parents[trees[pair]], largest[pair].copy()
        total = by_level[steps + 1] = np.int64(best.sum())
        for half in range(2 * steps - 1, -1, -1):
            newest = half // 2 + 1
            if half % 2 == side:
                into = parent[newest]
                merged = max(best[into], best[newest])
                for event in range(ends[half], ends[half + 1]):
                    merged = max(merged, np.uint32(went[event] + stayed[event]))
                total += np.int64(merged) - np.int64(best[into]) - np.int64(best[newest])
                best[into] = merged
            else:
                for event in range(ends[half], ends[half + 1]):
                    cluster = across[event]
                    while cluster > newest - side:
                        cluster = parent[cluster]
                    merged = max(best[cluster], np.uint32(went[event] + stayed[event]))
                    total += np.int64(merged) - np.int64(best[cluster])
                    best[cluster] = merged
            by_level[newest] = total
        for index in range(len(levels)):
            sums[pair, index] = by_level[levels[index]]
    return sums
