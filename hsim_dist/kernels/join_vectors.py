"""For small trees, a vector with a standard score for each pair of leaves.

The correlations of many trees are then one matrix product, which is taken a few leaves at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.forest import Forest

# Leaf pairs in one portion of the product: enough for BLAS, and few enough to stay in cache.
PORTION = 2048


class JoinTable(NamedTuple):
    """Trees on the leaves 0 to n - 1: each leaf's place, the step that splits just before each
    place, and each step's standard score. Two leaves join at the first step between their places.
    """

    place: Indices
    gap_step: Indices
    scores: Floats
    defined: Flags


@kernel
def join_table(
    forest: Forest, heights: Floats, trees: Integers, number: Indices, by_rank: bool
) -> JoinTable:
    """Of some trees that have the same leaves, which `number` takes to 0 to n - 1."""
    n = forest.sizes[trees[0]]
    place, gap_step = np.zeros((2, len(trees), n), np.uint32)
    scores, defined = np.zeros((len(trees), n - 1)), np.zeros(len(trees), np.bool_)
    for row, tree in enumerate(trees):
        low, middle = forest.low[tree, : n - 1], forest.middle[tree, : n - 1]
        high = forest.high[tree, : n - 1]
        values, defined[row] = standard_scores(low, middle, high, heights[tree], by_rank)
        for step in range(n - 1):
            gap_step[row, middle[step]] = step
            scores[row, step] = values[step] if defined[row] else 0
        for at in range(n):
            place[row, number[forest.order[tree, at]]] = at
    return JoinTable(place, gap_step, scores, defined)


def correlations_of_all_pairs(a: JoinTable, b: JoinTable) -> Floats:
    n = a.place.shape[1]
    total = np.zeros((len(a.place), len(b.place)))
    room_a, room_b = (np.empty(len(table.place) * (PORTION + n)) for table in (a, b))
    first = 1
    while first < n:
        stop = min(n, math.isqrt(first**2 + 2 * PORTION) + 1)
        vectors = _vectors(a, first, stop, room_a)
        # BLAS does half the work when it sees one array twice.
        total += vectors @ (vectors if a is b else _vectors(b, first, stop, room_b)).T
        first = stop
    total[~a.defined] = total[:, ~b.defined] = np.nan
    return total


@kernel
def _vectors(table: JoinTable, first: int, stop: int, room: Floats) -> Floats:
    """For each tree, the scores of the leaves from `first` to `stop` with all earlier leaves."""
    trees, n = table.place.shape
    width = (stop * (stop - 1) - first * (first - 1)) // 2
    vectors, joins_at = room[: trees * width].reshape(trees, width), np.empty(n, np.uint32)
    for tree in range(trees):
        place, gap_step, scores = table.place[tree], table.gap_step[tree], table.scores[tree]
        rest = vectors[tree]
        for leaf in range(first, stop):
            own = np.int64(place[leaf])
            gaps, after, step = gap_step[own + 1 :], joins_at[own + 1 :], np.uint32(n)
            for at in range(len(gaps)):
                step = after[at] = min(step, gaps[at])
            step = np.uint32(n)
            for back in range(own):
                gap = np.uint64(own - back)
                step = joins_at[gap - np.uint64(1)] = min(step, gap_step[gap])
            for other in range(leaf):
                rest[other] = scores[joins_at[place[other]]]
            rest = rest[leaf:]
    return vectors


@kernel
def standard_scores(
    low: Indices, middle: Indices, high: Indices, heights: Floats, by_rank: bool
) -> tuple[Floats, bool]:
    """Each step's height or rank, with mean 0 and sum of squares 1 over the leaf pairs; and whether
    that was possible. The rank is the average one, up to a shift, of the pairs that the step parts.
    """
    pairs, values = np.empty(len(low)), np.empty(len(low))
    all_pairs = most_pairs = commonest = largest = 0.0
    for step in range(len(low)):
        pairs[step] = float(middle[step] - low[step]) * float(high[step] - middle[step])
        values[step] = all_pairs + pairs[step] / 2 if by_rank else heights[step]
        if pairs[step] == 0:
            values[step] = 0  # no pair has it, so it may be infinite
        if pairs[step] > most_pairs:
            most_pairs, commonest = pairs[step], values[step]
        all_pairs += pairs[step]
        largest = max(largest, abs(values[step]))
    if not math.isfinite(largest) or all_pairs == 0:
        return values, False

    # A power of two rounds nothing and keeps the squares in range. Taking away one of the values
    # is exact for those close to it, so the mean is found from their differences alone.
    scale = math.ldexp(1.0, -max(math.frexp(largest)[1], -1000))
    total = squares = 0.0
    for step in range(len(low)):
        values[step] = values[step] * scale - commonest * scale
        total += pairs[step] * values[step]
    for step in range(len(low)):
        values[step] -= total / all_pairs
        squares += pairs[step] * values[step] * values[step]
    for step in range(len(low)):
        values[step] /= math.sqrt(squares)
    return values, squares > 0
