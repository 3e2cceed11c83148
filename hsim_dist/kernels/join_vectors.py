"""For small trees, a vector with a standard score for each pair of leaves.

The correlations of many trees are then one matrix product, which is taken a few leaves at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Forest
from hsim_dist.kernels.splits import Splits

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


def join_table(
    forest: Forest, heights: Floats, trees: Integers, number: Indices, by_rank: bool
) -> JoinTable:
    """Of some trees that have the same leaves, which `number` takes to 0 to n - 1."""
    shape = len(trees), forest.sizes[trees[0]]
    place, gap_step = np.zeros((2, *shape), np.uint32)
    table = JoinTable(place, gap_step, np.zeros(shape), np.empty(len(trees), bool))
    _fill_table(forest, heights, trees, number, by_rank, table)
    table.scores[~table.defined] = 0
    return table


@in_place_kernel
def _fill_table(
    forest: Forest,
    heights: Floats,
    trees: Integers,
    number: Indices,
    by_rank: bool,
    table: JoinTable,
) -> None:
    n = table.place.shape[1]
    for row in range(len(trees)):
        tree = trees[row]
        splits = Splits(
            forest.order[tree], forest.low[tree], forest.middle[tree], forest.high[tree]
        )
        table.defined[row] = standardize(splits, n - 1, heights[tree], by_rank, table.scores[row])
        for step in range(n - 1):
            table.gap_step[row, splits.middle[step]] = step
        for place in range(n):
            table.place[row, number[splits.order[place]]] = place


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


def _vectors(table: JoinTable, first: int, stop: int, room: Floats) -> Floats:
    """For each tree, the scores of the leaves from `first` to `stop` with all earlier leaves."""
    trees, n = table.place.shape
    width = (stop * (stop - 1) - first * (first - 1)) // 2
    vectors = room[: trees * width].reshape(trees, width)
    _fill_vectors(table, first, stop, np.empty(n, np.uint32), vectors)
    return vectors


@in_place_kernel
def _fill_vectors(
    table: JoinTable, first: int, stop: int, joins_at: Indices, vectors: Floats
) -> None:
    n, one = np.uint64(len(joins_at)), np.uint64(1)
    for tree in range(len(vectors)):
        place, gap_step, scores = table.place[tree], table.gap_step[tree], table.scores[tree]
        rest = vectors[tree]
        for leaf in range(first, stop):
            own, step = np.uint64(place[leaf]), np.uint32(n)
            for gap in range(own + one, n):
                step = joins_at[gap] = gap_step[gap] if gap_step[gap] < step else step
            step = np.uint32(n)
            for back in range(own):
                behind = own - np.uint64(back)
                step = joins_at[behind - one] = (
                    gap_step[behind] if gap_step[behind] < step else step
                )
            for other in range(leaf):
                rest[other] = scores[joins_at[place[other]]]
            rest = rest[leaf:]


@inner_kernel
def standardize(tree: Splits, steps: int, heights: Floats, by_rank: bool, values: Floats) -> bool:
    """Give each step its height or rank, with mean 0 and sum of squares 1 over the leaf pairs.

    The rank is the average one, up to a shift, of the pairs that the step parts. Returns False
    where the values are all equal, or one is infinite.
    """
    all_pairs = most_pairs = commonest = largest = 0.0
    for step in range(steps):
        pairs = _pairs_parted(tree, step)
        value = all_pairs + pairs / 2 if by_rank else heights[step]
        value = values[step] = value if pairs else 0.0  # one that no pair has may be infinite
        if pairs > most_pairs:
            most_pairs, commonest = pairs, value
        all_pairs += pairs
        largest = abs(value) if abs(value) > largest else largest
    if not math.isfinite(largest) or all_pairs == 0:
        return False

    # A power of two rounds nothing and keeps the squares in range. Taking away one of the values
    # is exact for those close to it, so the mean is found from their differences alone.
    exponent = math.frexp(largest)[1]
    scale = math.ldexp(1.0, -exponent if exponent > -1000 else 1000)
    total = squares = 0.0
    for step in range(steps):
        values[step] = values[step] * scale - commonest * scale
        total += _pairs_parted(tree, step) * values[step]
    for step in range(steps):
        values[step] -= total / all_pairs
        squares += _pairs_parted(tree, step) * values[step] * values[step]
    for step in range(steps):
        values[step] /= math.sqrt(squares)
    return squares > 0


@inner_kernel
def _pairs_parted(tree: Splits, step: int) -> float:
    return float(tree.middle[step] - tree.low[step]) * float(tree.high[step] - tree.middle[step])
