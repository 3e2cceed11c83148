"""The links between near rows, and the cuts that break them. Distances are condensed."""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.compiling import in_place_kernel, read_only
from hsim_dist.kernels.consensus.cuts import Labels


def first_of_equals(distances: Floats, n: int) -> Integers:
    """Return the rows that are at distance 0 from no earlier row."""
    is_first = np.ones(n, bool)
    _mark_repeats(read_only(distances), is_first)
    return np.flatnonzero(is_first)


@in_place_kernel
def _mark_repeats(distances: Floats, is_first: Flags) -> None:
    at = 0
    for a in range(len(is_first)):
        for b in range(a + 1, len(is_first)):
            if distances[at] <= 0:
                is_first[b] = False
            at += 1


def nearest_rows(distances: Floats, n: int, count: int) -> tuple[Integers, Floats]:
    """Return each row's `count` nearest rows and their distances, nearest first.

    Of equally near rows, those that follow it come first, so no row is everybody's favourite.
    """
    rows, lengths = np.zeros((n, count), np.int64), np.full((n, count), np.inf)
    _insert_nearest(read_only(distances), rows, lengths)
    return rows, lengths


@in_place_kernel
def _insert_nearest(distances: Floats, rows: Integers, lengths: Floats) -> None:
    n, count = rows.shape
    for from_later in range(2):
        at = 0
        for a in range(n):
            for b in range(a + 1, n):
                own, other = (b, a) if from_later else (a, b)
                length, rank = distances[at], count - 1
                at += 1
                if length < lengths[own, rank]:
                    while rank and lengths[own, rank - 1] > length:
                        lengths[own, rank] = lengths[own, rank - 1]
                        rows[own, rank] = rows[own, rank - 1]
                        rank -= 1
                    lengths[own, rank], rows[own, rank] = length, other


def broken_links(
    neighbours: Integers, weights: Floats, cuts: Labels, smallest: int
) -> tuple[Floats, Floats, Integers]:
    """Return three things for each cut: the weight of the links that it breaks, the share of all
    pairs of rows that it parts, and how many of its clusters have `smallest` rows or more."""
    n, broken = len(neighbours), np.zeros(len(cuts))
    sizes = np.zeros((len(cuts), int(cuts.max()) + 1), np.int64)
    _add_broken(neighbours, weights, cuts, broken, sizes)
    parted = 1 - (sizes * (sizes - 1)).sum(axis=1) / max(n * (n - 1), 1)
    return broken, parted, (sizes >= smallest).sum(axis=1)


@in_place_kernel
def _add_broken(
    neighbours: Integers, weights: Floats, cuts: Labels, broken: Floats, sizes: Integers
) -> None:
    for number in range(len(cuts)):
        cut, total = cuts[number], 0.0
        for row in range(len(neighbours)):
            sizes[number, cut[row]] += 1
            for rank in range(neighbours.shape[1]):
                total += weights[row, rank] * (cut[neighbours[row, rank]] != cut[row])
        broken[number] = total
