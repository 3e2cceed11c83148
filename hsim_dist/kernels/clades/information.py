"""The clustering information distance between two trees (Smith 2020).

It is the least total variation of information over the one-to-one matchings of the trees' splits,
where a split without a partner costs its entropy. That variation is a metric, so the splits that
both trees have can be matched with each other at no cost, and only the rest need an assignment.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels import vectors
from hsim_dist.kernels.clades.keys import Branches, Keys
from hsim_dist.kernels.clades.lanes import LANES, filled, least_lane, load, relaxed, store
from hsim_dist.kernels.clades.single_pairs import Comparison, Union, blank_union, fill_union
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.vectors import aligned, least, plus

# A pair needs this many bytes for every two splits, and time between their square and their cube.
BYTES_PER_CELL = 10
MAX_LEAVES = 5_000

_NONE = -1


class _Splits(NamedTuple):
    """The splits that only one tree has. Those of the first are rows, and the others columns."""

    # For each side and split, its range among the shared leaves in that tree's order.
    low: NDArray[np.uint16]
    high: NDArray[np.uint16]
    # Each shared leaf's place in the second tree.
    place: Indices
    # For each place in the first tree and each column, how many earlier leaves the column lacks.
    outside: NDArray[np.uint16]


class _Assignment(NamedTuple):
    """A square matrix of costs, with its rows padded to whole vectors, and the solver's state.

    Each number has a cost in its high bits. Below that come a flag for a column that is taken, the
    column, and the row that it is reached from. So the least of them names the nearest column and
    the way to it, and among equals it prefers a free one.
    """

    costs: Integers
    price: Integers
    distance: Integers
    reached: Integers
    row_of: Integers
    column_of: Integers
    index_bits: int


def information_of_pairs(
    a: Branches, b: Branches, pairs: Pairs, of_leaves: Keys
) -> tuple[Floats, Floats]:
    """Return each pair's distance, and the total entropy of its two trees' splits, in bits.

    Both are NaN for a pair that shares fewer than two leaves.
    """
    n = min(a.order.shape[1], b.order.shape[1])
    width = n + -n % vectors.WIDTH
    low, high = np.zeros((2, 2, width), np.uint16)
    place, outside = np.empty(len(of_leaves), np.uint32), aligned((n + 1, width), np.uint16)
    outside[0] = 0
    bits = width.bit_length()
    costs, state = aligned((n * width,), np.int64), aligned((5, width), np.int64)
    assignment = _Assignment._make([costs, *state, bits])

    counts = np.arange(n + 1)
    xlogx = counts * np.log2(np.maximum(counts, 1))
    # A cost is at most 2n, and a distance three times that. Only differences of these numbers are
    # used, so it does no harm that the larger ones wrap round.
    low_bits = 2 * bits + 1
    fixed = np.rint(xlogx * 2.0 ** (60 - bits - low_bits)).astype(np.int64) << low_bits

    distances, totals = np.empty((2, len(pairs.a)))
    work = blank_union(a, b, len(of_leaves)), _Splits(low, high, place, outside), assignment
    comparison = Comparison(unrooted=True)
    _compare((a, b), pairs, of_leaves, comparison, (xlogx, fixed), work, (distances, totals))
    return distances, totals


@in_place_kernel
def _compare(
    trees: tuple[Branches, Branches],
    pairs: Pairs,
    of_leaves: Keys,
    comparison: Comparison,
    tables: tuple[Floats, Integers],
    work: tuple[Union, _Splits, _Assignment],
    results: tuple[Floats, Floats],
) -> None:
    (xlogx, fixed), (union, splits, assignment), (distances, totals) = tables, work, results
    for pair in range(len(distances)):
        entries, n = fill_union(trees, pairs, pair, of_leaves, comparison, union)
        size, total = _list_unshared(union, entries, n, xlogx, splits)
        width, distance = (size + LANES - 1) & -LANES, 0.0
        if size:
            _count_outside(trees, pairs, pair, union.seen, splits, size)
            _fill_costs(splits, size, width, n, fixed, assignment)
            _assign(assignment, size, width)
        # The integer costs chose the matching, and floats give its value to more digits.
        for row in range(size):
            column = assignment.column_of[row]
            low, high = np.int64(splits.low[0, row]), np.int64(splits.high[0, row])
            a, b = high - low, np.int64(splits.high[1, column]) - splits.low[1, column]
            both = a - splits.outside[high, column] + splits.outside[low, column]
            cells = xlogx[both] + xlogx[a - both] + xlogx[b - both] + xlogx[n - a - b + both]
            distance += xlogx[a] + xlogx[n - a] + xlogx[b] + xlogx[n - b] - 2 * cells
        distances[pair], totals[pair] = (distance / n, total / n) if n >= 2 else (np.nan, np.nan)


@inner_kernel
def _list_unshared(
    union: Union, entries: int, n: int, xlogx: Floats, splits: _Splits
) -> tuple[int, float]:
    """Return the length of the two lists, and n times the entropy of all the splits of both trees.

    The shorter list is filled up with empty splits, which stand for having no partner.
    """
    size, total = 0, 0.0
    for side in range(2):
        low, high, count = splits.low[side], splits.high[side], 0
        for split in range(len(low)):
            low[split] = high[split] = 0
        for entry in range(np.uint64(entries)):
            if union.lengths[side, entry]:
                leaves = np.int64(union.high[side, entry]) - union.low[side, entry]
                total += xlogx[n] - xlogx[leaves] - xlogx[n - leaves]
                if not union.lengths[1 - side, entry]:
                    low[count], high[count] = union.low[side, entry], union.high[side, entry]
                    count += 1
        size = count if count > size else size
    return size, total


@inner_kernel
def _count_outside(
    trees: tuple[Branches, Branches],
    pairs: Pairs,
    pair: int,
    seen: Integers,
    splits: _Splits,
    size: int,
) -> None:
    (a, b), rank = trees, 0
    for leaf in b.order[pairs.b[pair], : b.sizes[pairs.b[pair]]]:
        splits.place[leaf] = rank
        rank += seen[0, leaf] == pair
    for start in range(0, size, vectors.WIDTH):
        low = vectors.load(splits.low[1], start)
        sizes, at = vectors.minus(vectors.load(splits.high[1], start), low), start
        counts = vectors.zeros_for(splits.outside)
        for leaf in a.order[pairs.a[pair], : a.sizes[pairs.a[pair]]]:
            if seen[1, leaf] == pair:
                # A place before the column's range wraps round, and so is also past its size.
                offsets = vectors.minus(vectors.filled(splits.outside, splits.place[leaf]), low)
                counts = vectors.count_equal(counts, least(offsets, sizes), sizes)
                at += splits.outside.shape[1]
                vectors.store(splits.outside, at, counts)


@inner_kernel
def _fill_costs(
    splits: _Splits, size: int, width: int, n: int, xlogx: Integers, assignment: _Assignment
) -> None:
    """Set each cost to n times the variation of information between two splits."""
    sizes, own_terms = assignment.reached, assignment.distance
    for column in range(size):
        b = sizes[column] = np.int64(splits.high[1, column]) - splits.low[1, column]
        own_terms[column] = xlogx[b] + xlogx[n - b]
    for row in range(size):
        low, high = np.int64(splits.low[0, row]), np.int64(splits.high[0, row])
        start, stop = splits.outside[low], splits.outside[high]
        a, rest = np.uint64(high - low), np.uint64(n - high + low)
        own_term, costs = xlogx[a] + xlogx[rest], assignment.costs[row * width :]
        for column in range(np.uint64(size)):
            only_a = np.uint64(stop[column]) - np.uint64(start[column])
            only_b = np.uint64(sizes[column]) - (a - only_a)
            cells = xlogx[a - only_a] + xlogx[only_a] + xlogx[only_b] + xlogx[rest - only_b]
            costs[column] = own_term + own_terms[column] - 2 * cells


@inner_kernel
def _assign(assignment: _Assignment, size: int, width: int) -> None:
    """Find the cheapest assignment by shortest augmenting paths (Jonker and Volgenant 1987).

    `price` is what is added to each cost in a column. Every assigned row has its cheapest column.
    """
    costs, price, distance, reached, row_of, column_of, bits = assignment
    index, taken = (1 << bits) - 1, 1 << 2 * bits
    value = -2 * taken
    for column in range(size):
        row_of[column] = column_of[column] = _NONE
    for start in range(0, width, LANES):
        lowest = filled(-1)
        for row in range(size):
            lowest = least(lowest, plus(load(costs, row * width + start), filled(row)))
        store(distance, start, lowest)
    for column in range(size):
        row = distance[column] & index
        price[column] = (column << bits) - (distance[column] & value)
        if column_of[row] == _NONE:
            row_of[column], column_of[row] = row, column
            price[column] += taken

    for free_row in range(size):
        if column_of[free_row] != _NONE:
            continue
        for start in range(0, width, LANES):
            store(distance, start, filled(2**63 - 1))
        for column in range(size, width):
            distance[column] = -1
        row, offset, nearest, count = free_row, 0, -1, 0
        while True:
            offsets, last, lowest = filled(offset + row), filled(nearest), filled(-1)
            for start in range(0, width, LANES):
                through_row = plus(load(costs, row * width + start), load(price, start))
                shorter = relaxed(load(distance, start), plus(through_row, offsets), last)
                store(distance, start, shorter)
                lowest = least(lowest, shorter)
            nearest = least_lane(lowest)
            column = nearest >> bits & index
            if not nearest & taken:
                break
            reached[count], row = nearest, row_of[column]
            count += 1
            offset = (nearest & value) - (costs[row * width + column] + price[column] & value)

        price[column] += taken
        distance[column] = nearest
        for earlier in reached[:count]:
            price[earlier >> bits & index] += (nearest & value) - (earlier & value)
            distance[earlier >> bits & index] = earlier
        while column != _NONE:
            row = row_of[column] = distance[column] & index
            column_of[row], column = column, column_of[row]
