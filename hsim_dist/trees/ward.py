"""Exact Ward linkage in linear memory, by rounds that merge all reciprocal nearest neighbours.

A merged cluster is never nearer to a third than the nearer of its halves was. So reciprocal
neighbours may merge in any order, and a cluster keeps its neighbour until that one merges.
"""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.merging import TIE
from hsim_dist.trees.centroids import Centroids

# A search for fewer askers would leave BLAS waiting on memory.
_FEWEST_ASKERS = 64


def ward_merges(rows: Floats, sizes: Integers) -> tuple[Integers, Floats, bool]:
    """A leaf from each side of every merge, the squared heights, and whether one had a rival."""
    n = len(rows)
    live = np.arange(n)
    clusters = Centroids(rows, sizes, live)
    nearest, costs, runners_up = np.zeros(n, np.int64), np.zeros(n), np.zeros(n)
    known, asking = np.zeros(n, bool), live
    pairs, heights, met_tie = [], [], False
    while len(live) > 1:
        nearest[asking], costs[asking], runners_up[asking] = clusters.nearest(asking)
        known[asking] = True
        ready = live[known[live]]
        partner = nearest[ready]
        kept = ready[known[partner] & (nearest[partner] == ready) & (ready < partner)]
        gone = nearest[kept]
        rival = np.minimum(runners_up[kept], runners_up[gone])
        met_tie |= bool(((rival <= costs[kept] * TIE) & (costs[kept] > 0)).any())
        pairs.append(np.column_stack([kept, gone]))
        heights.append(costs[kept])
        clusters.merge(kept, gone)

        merged = np.zeros(n, bool)
        merged[kept] = merged[gone] = True
        known[ready[merged[partner]]] = False
        live = live[clusters.sizes[live] > 0]
        asking = _next_askers(live, known, nearest, costs)
        if not len(asking) and not len(kept):
            asking = live  # rounding left old neighbours pointing in a circle
    return np.concatenate(pairs), np.concatenate(heights), met_tie


def _next_askers(live: Integers, known: Flags, nearest: Integers, costs: Floats) -> Integers:
    """Those that another cluster waits for, and the few with the lowest former costs.

    In many dimensions most clusters can share one neighbour. To search again for all of them
    whenever it merges would take cubic time.
    """
    unknown = live[~known[live]]
    wanted = np.zeros(len(known), bool)
    wanted[nearest[live[known[live]]]] = True
    count = max(_FEWEST_ASKERS, len(unknown) // 64)
    if len(unknown) <= count:
        return unknown
    cheap = unknown[costs[unknown] <= np.partition(costs[unknown], count)[count]]
    wanted[cheap[: 2 * count]] = True
    return unknown[wanted[unknown]]
