"""Sums over all leaf pairs of values at the steps where they join, in n log n time.

Cut a range of A's leaf order at a split on the range's right edge: one reached from its top by
second parts alone. A leaf before the cut then joins every leaf after it at one and the same step
of A, so a single pass up B sums all the pairs across the cut. That pass also prunes B to each
side's leaves, and the two sides are treated likewise. A has its smaller parts first, so a cut near
the middle is always at hand, in chains too. No pair is ever added and taken away again, which
keeps the rounding error small beside the sum of squares.
"""

import math

import numpy as np

from hsim_dist.arrays import Floats, Indices
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.splits import Splits


def sum_of_products(a: Splits, b: Splits, values_a: Floats, values_b: Floats) -> float:
    """The sum over leaf pairs of `values_a` at their step in a times `values_b` at theirs in b.

    Both are whole trees on the leaves 0 to m - 1, which a has in that order.
    """
    n = len(a.order)
    gap_value, gap_reach = _by_gap(n, a.low, a.middle, a.high, values_a)
    left, right, value = _merges(b.order, b.low, b.middle, b.high, values_b)
    return _sum_across_cuts(gap_value, gap_reach, left, right, value)


@kernel
def pair_ranks(low: Indices, middle: Indices, high: Indices) -> Floats:
    """The average rank, up to a shift, of the pairs that each step parts. Exact in float64."""
    ranks, earlier = np.empty(len(low)), 0.0
    for step in range(len(low)):
        pairs = float(middle[step] - low[step]) * float(high[step] - middle[step])
        ranks[step] = earlier + pairs / 2
        earlier += pairs
    return ranks


@kernel
def standardize(low: Indices, middle: Indices, high: Indices, values: Floats) -> bool:
    """Give `values` mean 0 and sum of squares 1 over leaf pairs, in place. False if impossible."""
    pairs = np.empty(len(low))
    all_pairs = most_pairs = commonest = largest = 0.0
    for step in range(len(low)):
        pairs[step] = float(middle[step] - low[step]) * float(high[step] - middle[step])
        if pairs[step] == 0:
            values[step] = 0  # no pair has it, so it may be infinite
        if pairs[step] > most_pairs:
            most_pairs, commonest = pairs[step], values[step]
        all_pairs += pairs[step]
        largest = max(largest, abs(values[step]))
    if not math.isfinite(largest):
        return False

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
    if squares == 0:
        return False
    for step in range(len(low)):
        values[step] /= math.sqrt(squares)
    return True


@kernel
def _by_gap(
    n: int, low: Indices, middle: Indices, high: Indices, values: Floats
) -> tuple[Floats, Indices]:
    """The value of the step that splits just before each place, and where its cluster ends."""
    gap_value, gap_reach = np.empty(n), np.empty(n, np.uint32)
    for step in range(len(low)):
        if low[step] < middle[step] < high[step]:
            gap_value[middle[step]], gap_reach[middle[step]] = values[step], high[step]
    return gap_value, gap_reach


@kernel
def _merges(
    order: Indices, low: Indices, middle: Indices, high: Indices, values: Floats
) -> tuple[Indices, Indices, Floats]:
    """A tree as merges, children first, with room for a second copy from row n on.

    Leaf i is node i + 1 and the merge in row r is node n + 1 + r, which leaves 0 for no node.
    """
    n = len(order)
    left, right, value = np.empty(2 * n, np.uint32), np.empty(2 * n, np.uint32), np.empty(2 * n)
    node_at = np.empty(n, np.uint32)
    for place in range(n):
        node_at[place] = order[place] + 1
    row = 0
    for step in range(len(low) - 1, -1, -1):
        if low[step] < middle[step] < high[step]:
            left[row], right[row] = node_at[low[step]], node_at[middle[step]]
            value[row] = values[step]
            node_at[low[step]] = n + 1 + row
            row += 1
    return left, right, value


@kernel
def _sum_across_cuts(
    gap_value: Floats, gap_reach: Indices, left: Indices, right: Indices, value: Floats
) -> float:
    # One flat loop with unsigned indices and no branch on the data: each of those was measured.
    n, none, one = np.uint64(len(gap_value)), np.uint64(0), np.uint64(1)
    nodes = 2 * len(gap_value) + 1
    # Under each node of B: the summed values in A of leaves before the cut, the number of leaves
    # after it, and the node that stands for it in the tree pruned to each side.
    weight_before, count_after = np.empty(nodes), np.empty(nodes)
    node_before, node_after = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    # The range low:high has its merges in the rows from low on, in one of the two copies.
    waiting = np.empty((64, 3), np.uint64)
    waiting[0, 0], waiting[0, 1], waiting[0, 2] = none, n, none
    depth, total = 1, 0.0
    while depth:
        depth -= 1
        low, high, source = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2]
        if high - low <= one + one:
            if high - low != one:
                total += gap_value[low + one] * value[source + low]
            continue
        target = n - source

        below = (low + high) >> one
        above = below + one
        while gap_reach[below] < high and gap_reach[above] < high:
            below -= np.uint64(below > low + one)
            above += np.uint64(above < high - one)
        cut = below if gap_reach[below] >= high else above

        joining = 0.0
        for back in range(cut - low):
            gap = cut - np.uint64(back)  # also the node of the leaf just before it
            candidate = gap_value[gap]
            joining = candidate if gap_reach[gap] >= high else joining
            weight_before[gap], count_after[gap] = joining, 0.0
            node_before[gap], node_after[gap] = gap, 0
        for leaf in range(cut + one, high + one):
            weight_before[leaf], count_after[leaf] = 0.0, 1.0
            node_before[leaf], node_after[leaf] = 0, leaf

        row_before, row_after, across = low, cut, 0.0
        for row in range(low, high - one):
            x, y, node = left[source + row], right[source + row], n + one + row
            height = value[source + row]
            weight_x, weight_y = weight_before[x], weight_before[y]
            count_x, count_y = count_after[x], count_after[y]
            across += height * (weight_x * count_y + weight_y * count_x)
            weight_before[node], count_after[node] = weight_x + weight_y, count_x + count_y

            # Each side's next row is always written, and kept if both children have leaves there.
            u, v, slot = node_before[x], node_before[y], target + row_before
            left[slot], right[slot], value[slot] = u, v, height
            kept = np.uint64(min(u, v) != 0)
            row_before += kept
            node_before[node] = max(np.uint64(u | v) & (kept - one), (n + row_before) * kept)

            u, v, slot = node_after[x], node_after[y], target + row_after
            left[slot], right[slot], value[slot] = u, v, height
            kept = np.uint64(min(u, v) != 0)
            row_after += kept
            node_after[node] = max(np.uint64(u | v) & (kept - one), (n + row_after) * kept)
        total += across

        # The smaller side goes on top, so no more than log2(n) ranges ever wait.
        first_is_smaller = int(cut - low < high - cut)
        first, second = depth + first_is_smaller, depth + 1 - first_is_smaller
        waiting[first, 0], waiting[first, 1], waiting[first, 2] = low, cut, target
        waiting[second, 0], waiting[second, 1], waiting[second, 2] = cut, high, target
        depth += 2
    return total
