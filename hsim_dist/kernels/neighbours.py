"""Links from each row to its nearest rows, and how many of them a cut breaks."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.overlaps import Labels


@kernel
def first_of_equals(distances: Floats, n: int) -> Integers:
    """The rows that are at distance 0 from no earlier row."""
    is_first, at = np.ones(n, np.bool_), 0
    for a in range(n):
        for b in range(a + 1, n):
            if distances[at] <= 0:
                is_first[b] = False
            at += 1
    return np.flatnonzero(is_first)


@kernel
def nearest_rows(distances: Floats, n: int, count: int) -> tuple[Integers, Floats]:
    """Each row's `count` nearest rows and their distances, nearest first.

    Of equally near rows, those that follow it come first, so no row is everybody's favourite.
    """
    rows, lengths = np.zeros((n, count), np.int64), np.full((n, count), np.inf)
    for from_later in (False, True):
        at = 0
        for a in range(n):
            for b in range(a + 1, n):
                own, other = (b, a) if from_later else (a, b)
                length, place = distances[at], count - 1
                at += 1
                if length < lengths[own, place]:
                    while place and lengths[own, place - 1] > length:
                        lengths[own, place] = lengths[own, place - 1]
                        rows[own, place] = rows[own, place - 1]
                        place -= 1
                    lengths[own, place], rows[own, place] = length, other
    return rows, lengths


@kernel
def broken_links(
    neighbours: Integers, weights: Floats, cuts: Labels, smallest: int
) -> tuple[Floats, Floats, Integers]:
    """For each cut: the weight of the links that it breaks, the share of all pairs of rows that it
    parts, and how many of its clusters have `smallest` rows or more."""
    n, count = neighbours.shape
    broken, parted, main = np.zeros(len(cuts)), np.ones(len(cuts)), np.zeros(len(cuts), np.int64)
    for place, cut in enumerate(cuts):
        sizes = np.zeros(int(cut.max()) + 1, np.int64)
        together = 0
        for row in range(n):
            together += sizes[cut[row]]
            sizes[cut[row]] += 1
            main[place] += sizes[cut[row]] == smallest
            for rank in range(count):
                broken[place] += weights[row, rank] * (cut[neighbours[row, rank]] != cut[row])
        parted[place] -= 2 * together / (n * (n - 1))
    return broken, parted, main
