"""Sums over all leaf pairs of values at the steps where they join, in n log n time.

Cut a range of A's leaf order at a split on the range's right edge: one reached from its top by
second parts alone. A leaf before the cut then joins every leaf after it at one and the same step
of A, so a single pass up B sums all the pairs across the cut. That pass also prunes B to each
side's leaves, and the two sides are treated likewise. A has its smaller parts first, so a cut near
the middle is always at hand, in chains too. No pair is ever added and taken away again, which
keeps the rounding error small beside the sum of squares.
"""

import numpy as np

from hsim_dist.arrays import Floats, Indices
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.forest import ABSENT, Forest, Pairs
from hsim_dist.kernels.join_vectors import standard_scores
from hsim_dist.kernels.splits import Splits


@kernel
def correlations_of_pairs(
    forests: tuple[Forest, Forest],
    heights: tuple[Floats, Floats],
    pairs: Pairs,
    universe: int,
    by_rank: bool,
) -> Floats:
    """Over the leaf pairs that each pair of trees shares, of the heights or the steps' ranks."""
    correlations = np.full(len(pairs.a), np.nan)
    number = np.full(universe, ABSENT, np.uint32)
    for pair in range(len(correlations)):
        i, j = pairs.a[pair], pairs.b[pair]
        order_a = forests[0].order[i, : forests[0].sizes[i]]
        order_b = forests[1].order[j, : forests[1].sizes[j]]
        shared = _number_shared(order_a, order_b, number)
        a, b = _restricted(forests[0], i, number), _restricted(forests[1], j, number)
        for leaf in order_a:
            number[leaf] = ABSENT
        values_a, defined_a = standard_scores(a.low, a.middle, a.high, heights[0][i], by_rank)
        values_b, defined_b = standard_scores(b.low, b.middle, b.high, heights[1][j], by_rank)
        if shared >= 3 and defined_a and defined_b:
            gap_value, gap_reach = _by_gap(shared, a.low, a.middle, a.high, values_a)
            left, right, value = _merges(b.order, b.low, b.middle, b.high, values_b)
            correlations[pair] = _sum_across_cuts(gap_value, gap_reach, left, right, value)
    return correlations


@kernel
def _number_shared(order_a: Indices, order_b: Indices, number: Indices) -> int:
    """Number the leaves that both have in the first one's order, and count them."""
    only_b, shared = ABSENT - 1, 0
    for leaf in order_b:
        number[leaf] = only_b
    for leaf in order_a:
        in_b = number[leaf] == only_b
        number[leaf] = shared if in_b else ABSENT
        shared += in_b
    for leaf in order_b:
        number[leaf] = ABSENT if number[leaf] == only_b else number[leaf]
    return shared


@kernel
def _restricted(forest: Forest, tree: int, number: Indices) -> Splits:
    n, kept = forest.sizes[tree], 0
    order, rank = np.empty(n, np.uint32), np.empty(n + 1, np.uint32)
    for place in range(n):
        rank[place], order[kept] = kept, number[forest.order[tree, place]]
        kept += order[kept] != ABSENT
    rank[n] = kept
    bounds = np.empty((3, n - 1), np.uint32)
    for step in range(n - 1):
        bounds[0, step], bounds[1, step] = (
            rank[forest.low[tree, step]],
            rank[forest.middle[tree, step]],
        )
        bounds[2, step] = rank[forest.high[tree, step]]
    return Splits(order[:kept], bounds[0], bounds[1], bounds[2])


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
