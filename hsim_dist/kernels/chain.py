"""Ward, average, complete and weighted linkage by the nearest-neighbour chain (Murtagh 1983).

The distances are only read, so all replicates of a table share one copy. A cluster gets a row of
its own distances when the chain first reaches it. The row holds infinity for the cluster itself
and for those that are gone, so every pass over it is a plain loop that the compiler vectorizes.
Ties and rounding go as they do in fastcluster. Unsigned indices spare the test for negative ones.
"""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.distances import distance_between
from hsim_dist.kernels.merging import TIE

WARD, AVERAGE, COMPLETE, WEIGHTED = range(4)


@kernel
def chain_merges(
    distances: Floats, n: int, rows: Integers, sizes: Floats, rule: int
) -> tuple[Integers, Floats, bool]:
    """Link `rows` of the n that have these distances. `sizes` is overwritten.

    Gives a leaf from each side of every merge, the heights (unsorted, and squared for Ward), and
    whether a merge had a rival as near. The distances must be far from overflow.
    """
    m = len(rows)
    pairs, heights, met_tie = np.empty((m - 1, 2), np.int64), np.empty(m - 1), False
    # The first `slots` rows of `held` are in use. The rest is never touched and takes no memory.
    held, slot_of, owners = np.empty((m, m)), np.full(m, -1), np.empty(m, np.int64)
    unread, chain = np.arange(m), np.empty(m + 1, np.int64)
    slots = depth = lowest = 0
    for merge in range(m - 1):
        while sizes[lowest] == 0:
            lowest += 1
        if depth < 2:
            chain[0], depth = lowest, 1
        while True:
            tip = chain[depth - 1]
            if slot_of[tip] < 0:
                unread = _read_row(distances, n, rows, tip, unread, rule == WARD, held[slots])
                for slot in range(slots):
                    held[slots, np.uint64(owners[slot])] = held[slot, tip]
                slot_of[tip], owners[slots] = slots, tip
                slots += 1
            before = chain[depth - 2] if depth > 1 else tip
            nearest = _nearest(held[slot_of[tip]], before)
            if nearest == before:
                break
            chain[depth] = nearest
            depth += 1
        depth -= 2

        gone, kept = min(tip, nearest), max(tip, nearest)
        lost, joined = held[slot_of[gone]], held[slot_of[kept]]
        pairs[merge, 0], pairs[merge, 1], heights[merge] = gone, kept, lost[kept]
        met_tie |= _join(lost, joined, gone, kept, sizes, rule)
        for slot in range(slots):
            held[slot, kept], held[slot, gone] = joined[np.uint64(owners[slot])], np.inf
        slots -= 1
        for cluster in range(m):
            lost[cluster] = held[slots, cluster]
        slot_of[owners[slots]], owners[slot_of[gone]] = slot_of[gone], owners[slots]
    return pairs, heights, met_tie


@kernel
def _read_row(
    distances: Floats,
    n: int,
    rows: Integers,
    leaf: int,
    unread: Integers,
    squared: bool,
    out: Floats,
) -> Integers:
    """Fill in the distances to the other leaves that have no row yet, and give those leaves."""
    out[:] = np.inf
    own, place = rows[leaf], 0
    for other in unread:
        place += other < leaf
        if other != leaf:
            distance = distance_between(distances, n, own, rows[np.uint64(other)])
            out[np.uint64(other)] = distance * distance if squared else distance
    for later in range(place, 0, -1):
        unread[np.uint64(later)] = unread[np.uint64(later - 1)]
    return unread[1:]


@kernel
def _nearest(row: Floats, preferred: int) -> int:
    """Among equals, the preferred cluster or else the first."""
    # Distances order as their bits do, and only the minimum of integers vectorizes.
    bits = row.view(np.int64)
    least = bits[preferred]
    for cluster in range(len(bits)):
        least = min(least, bits[cluster])
    if least < bits[preferred]:
        for cluster in range(len(bits)):
            if bits[cluster] == least:
                return cluster
    return preferred


@kernel
def _join(lost: Floats, joined: Floats, gone: int, kept: int, sizes: Floats, rule: int) -> bool:
    """The formulas of Lance and Williams. Gives whether a third cluster was as near."""
    height, s, t = lost[kept], sizes[gone], sizes[kept]
    share_lost, share_kept = (s / (s + t), t / (s + t)) if rule == AVERAGE else (0.5, 0.5)
    lost[kept] = joined[gone] = np.inf
    rivals = 0
    for other in range(len(joined)):
        a, b, size = lost[other], joined[other], sizes[other]
        rivals += (a <= height * TIE) | (b <= height * TIE)
        if rule == WARD:
            joined[other] = ((size + s) * a - size * height + (size + t) * b) / (s + t + size)
        elif rule == COMPLETE:
            joined[other] = a if a > b else b
        else:
            joined[other] = share_lost * a + share_kept * b
    sizes[gone], sizes[kept] = 0, s + t
    return rivals > 0 and height > 0
