"""The log that the sweep and the dense kernel write, and the counts that are read off it.

Going from one cluster to many, the matching matrix only ever splits a cell in two. A log of those
events holds all that the incremental metrics need, so each count is a short pass over it and a job
makes only the passes that its metrics ask for.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel

# Sums of x log x are integers in units of 1 / XLOGX_SCALE. Integer sums do not depend on their
# order, so every kernel gives the same bits and equal cuts have a distance of exactly 0.
XLOGX_SCALE = 2.0**34

# What a cell or a cluster adds to a sum, by its size.
Term = Callable[[Integers], Integers]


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
    """Make the log of trees' own clusters: one event a step."""
    trees, steps = went.shape
    ends = np.arange(steps + 1, dtype=np.uint32)[None]
    return Events(went.ravel(), stayed.ravel(), np.arange(trees) * steps, ends, 1, leaves)


def blank_log(leaves: Integers, steps: int, capacity: int) -> tuple[Events, Indices]:
    """Make room for logs of up to `capacity` events, and for one more number about each event."""
    went, stayed, more = np.empty((3, len(leaves) * capacity), np.uint32)
    ends = np.empty((len(leaves), 2 * steps + 1), np.uint32)
    return Events(went, stayed, np.arange(len(leaves)) * capacity, ends, 2, leaves), more


def pairs_among(sizes: Integers) -> Integers:
    return sizes * (sizes - 1) // 2


def float_xlogx(sizes: Integers) -> Floats:
    """Give x log x, which is 0 for 0."""
    return np.log(np.maximum(sizes, 1.0), dtype=np.float64) * sizes


def xlogx(sizes: Integers) -> Integers:
    """Give x log x in fixed point."""
    return np.rint(float_xlogx(sizes) * XLOGX_SCALE).astype(np.int64)


def cubed(sizes: Integers) -> Integers:
    return sizes**3


def summed(term: Term, events: Events, levels: Integers) -> Integers:
    """Sum a term over the parts, for each log and level."""
    sums = np.empty((len(events.leaves), len(levels)), np.int64)
    running = np.empty(int(events.ends[:, -1].max()) + 1, np.int64)
    _sum_terms(events, levels, terms_up_to(term, int(events.leaves.max())), running, sums)
    return sums


def terms_up_to(term: Term, size: int) -> Integers:
    """Give a table of a term for every size up to this one, which must not be changed."""
    return _terms_below(term, 1 << size.bit_length())


def term_of(term: Term, sizes: Integers) -> Integers:
    """Look a term up in that table, so that it has the very bits that the sums were made of."""
    return terms_up_to(term, int(sizes.max()))[sizes]


@cache
def _terms_below(term: Term, size: int) -> Integers:
    return term(np.arange(size))


@in_place_kernel
def _sum_terms(
    events: Events, levels: Integers, terms: Integers, running: Integers, sums: Integers
) -> None:
    all_went, all_stayed, starts, all_ends, stride, leaves = events
    for row in range(len(sums)):
        start, ends = np.uint64(starts[row]), all_ends[row % len(all_ends)]
        total = running[0] = terms[leaves[row]]
        for event in range(np.uint64(ends[-1])):
            went, stayed = all_went[start + event], all_stayed[start + event]
            total += terms[went] + terms[stayed] - terms[went + stayed]
            running[event + np.uint64(1)] = total
        for index in range(len(levels)):
            sums[row, index] = running[ends[np.uint64((levels[index] - 1) * stride)]]


def largest_cell_sums(
    events: Events,
    crossing: Indices,
    side: int,
    parents: Indices,
    trees: Integers,
    largest: Indices,
    levels: Integers,
) -> Integers:
    """Sum, at each level, the largest cell in each of one side's clusters.

    It replays the log backwards, as merges. `largest` holds each cluster's largest cell after the
    last step. For the other side's steps, `crossing` names this side's cluster that the event lies
    in, or any cluster that later comes out of it.
    """
    sums = np.empty(largest.shape, np.int64)
    sums[:, -1] = largest.sum(axis=1)
    _merge_largest(events, crossing, side, parents, trees, largest.copy(), sums)
    return sums.take(levels - 1, axis=1)


@in_place_kernel
def _merge_largest(
    events: Events,
    crossing: Indices,
    side: int,
    parents: Indices,
    trees: Integers,
    largest: Indices,
    sums: Integers,
) -> None:
    went, stayed = events.went, events.stayed
    for pair in range(len(trees)):
        start, ends = np.uint64(events.starts[pair]), events.ends[pair]
        parent, best, total = parents[trees[pair]], largest[pair], sums[pair, -1]
        for half in range(len(ends) - 2, -1, -1):
            newest, first, end = half // 2 + 1, start + ends[half], start + ends[half + 1]
            if half % 2 == side:
                into = parent[newest]
                merged = best[into] if best[into] > best[newest] else best[newest]
                for event in range(first, end):
                    cell = np.uint32(went[event] + stayed[event])
                    merged = cell if cell > merged else merged
                total += np.int64(merged) - np.int64(best[into]) - np.int64(best[newest])
                best[into] = merged
            else:
                for event in range(first, end):
                    cluster, cell = crossing[event], np.uint32(went[event] + stayed[event])
                    while cluster > newest - side:
                        cluster = parent[cluster]
                    merged = cell if cell > best[cluster] else best[cluster]
                    total += np.int64(merged) - np.int64(best[cluster])
                    best[cluster] = merged
            sums[pair, newest - 1] = total
