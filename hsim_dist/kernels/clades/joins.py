"""Scores of where each pair of leaves joins: correlations of two trees, and dendrogram purity.

Small trees on the same leaves become vectors with a standard score for each pair of leaves, whose
correlations are one matrix product. Any other two trees take n log n time, as purity does.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import ABSENT, Forest, Pairs
from hsim_dist.kernels.linkage import Splits

# The product takes this many leaf pairs at a time: enough for BLAS, and few enough for the cache.
PORTION = 2048


class JoinTable(NamedTuple):
    """Trees on the leaves 0 to n - 1. Two leaves join at the first step between their places.

    It holds each leaf's place, the step that splits just before each place, and each step's score.
    """

    place: Indices
    gap_step: Indices
    scores: Floats
    defined: Flags


def join_table(
    forest: Forest, heights: Floats, trees: Integers, number: Indices, by_rank: bool
) -> JoinTable:
    """Tabulate some trees that have the same leaves, which `number` takes to 0 to n - 1."""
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
    """Correlate each tree of one table with each of another."""
    n = a.place.shape[1]
    total = np.zeros((len(a.place), len(b.place)))
    buffer_a, buffer_b = (np.empty(len(table.place) * (PORTION + n)) for table in (a, b))
    first = 1
    while first < n:
        stop = min(n, math.isqrt(first**2 + 2 * PORTION) + 1)
        vectors = _vectors(a, first, stop, buffer_a)
        # BLAS does half the work when it sees one array twice.
        total += vectors @ (vectors if a is b else _vectors(b, first, stop, buffer_b)).T
        first = stop
    total[~a.defined] = total[:, ~b.defined] = np.nan
    return total


def _vectors(table: JoinTable, first: int, stop: int, buffer: Floats) -> Floats:
    """Return each tree's scores for the leaves from `first` to `stop` with all earlier leaves."""
    trees, n = table.place.shape
    width = (stop * (stop - 1) - first * (first - 1)) // 2
    vectors = buffer[: trees * width].reshape(trees, width)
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

    The rank is the average one, up to a shift, of the pairs that the step parts. The result is
    False where the values are all equal, or one is infinite.
    """
    all_pairs = most_pairs = commonest = largest = 0.0
    for step in range(steps):
        pairs = _pairs_parted(tree, step)
        value = all_pairs + pairs / 2 if by_rank else heights[step]
        value = values[step] = value if pairs else 0.0  # A step without pairs may be infinite.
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


class _Gaps(NamedTuple):
    """Tree A: the value of the step that splits before each place, and where its cluster ends."""

    value: Floats
    reach: Indices


class _Merges(NamedTuple):
    """Tree B as merges, children first, with room for a second copy from row n on.

    Leaf i is node i + 1 and the merge in row r is node n + 1 + r, which leaves 0 for no node.
    """

    left: Indices
    right: Indices
    value: Floats


class _Cut(NamedTuple):
    """What lies under each node of B, on the two sides of a cut of A.

    That is the sum of A's values for the leaves before the cut, the number of leaves after it, and
    the node that stands for this one in the tree pruned to each side.
    """

    weight_before: Floats
    count_after: Floats
    node_before: Indices
    node_after: Indices
    # The range low:high has its merges in the rows from low on, in one of the two copies.
    waiting: NDArray[np.uint64]


class _Pruned(NamedTuple):
    """One tree at a time on the shared leaves. `number` is ABSENT for all other leaves."""

    number: Indices
    by_place: Indices
    tree: Splits
    values: Floats


def correlations_of_pairs(
    forests: tuple[Forest, Forest],
    heights: tuple[Floats, Floats],
    pairs: Pairs,
    universe: int,
    by_rank: bool,
) -> Floats:
    """Correlate each pair of trees, over the pairs of leaves that both have."""
    n = max(forest.order.shape[1] for forest in forests) + 1
    by_place, reach, *tree = np.empty((6, n), np.uint32)
    left, right, *nodes = np.empty((4, 2 * n), np.uint32)
    value, *sums = np.empty((3, 2 * n))
    pruned = _Pruned(np.full(universe, ABSENT, np.uint32), by_place, Splits(*tree), np.empty(n))
    cut = _Cut(sums[0], sums[1], nodes[0], nodes[1], np.empty((64, 3), np.uint64))
    work = pruned, _Gaps(np.empty(n), reach), _Merges(left, right, value), cut
    correlations = np.empty(len(pairs.a))
    _correlate(forests, heights, pairs, by_rank, work, correlations)
    return correlations


@in_place_kernel
def _correlate(
    forests: tuple[Forest, Forest],
    heights: tuple[Floats, Floats],
    pairs: Pairs,
    by_rank: bool,
    work: tuple[_Pruned, _Gaps, _Merges, _Cut],
    correlations: Floats,
) -> None:
    pruned, gaps, merges, cut = work
    for pair in range(len(correlations)):
        i, j = pairs.a[pair], pairs.b[pair]
        order_a = forests[0].order[i, : forests[0].sizes[i]]
        shared = _number_shared(order_a, forests[1].order[j, : forests[1].sizes[j]], pruned.number)
        defined = shared >= 3
        for side in range(2):
            forest, tree = forests[side], pairs[side][pair]
            steps = forest.sizes[tree] - 1
            _prune(forest, tree, pruned)
            defined &= standardize(pruned.tree, steps, heights[side][tree], by_rank, pruned.values)
            if side == 0:
                _list_gaps(pruned, steps, gaps)
            else:
                _list_merges(pruned, steps, shared, merges)
        for leaf in order_a:
            pruned.number[leaf] = ABSENT
        correlations[pair] = _sum_across_cuts(shared, gaps, merges, cut) if defined else np.nan


@inner_kernel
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


@inner_kernel
def _prune(forest: Forest, tree: int, pruned: _Pruned) -> None:
    (order, low, middle, high), rank = pruned.tree, pruned.by_place
    n, kept = forest.sizes[tree], 0
    for place in range(n):
        rank[place], order[kept] = kept, pruned.number[forest.order[tree, place]]
        kept += order[kept] != ABSENT
    rank[n] = kept
    for step in range(n - 1):
        low[step], high[step] = rank[forest.low[tree, step]], rank[forest.high[tree, step]]
        middle[step] = rank[forest.middle[tree, step]]


@inner_kernel
def _list_gaps(pruned: _Pruned, steps: int, gaps: _Gaps) -> None:
    _, low, middle, high = pruned.tree
    for step in range(steps):
        if low[step] < middle[step] < high[step]:
            gaps.value[middle[step]], gaps.reach[middle[step]] = pruned.values[step], high[step]


@inner_kernel
def _list_merges(pruned: _Pruned, steps: int, n: int, merges: _Merges) -> None:
    (order, low, middle, high), node_at = pruned.tree, pruned.by_place
    for place in range(n):
        node_at[place] = order[place] + 1
    row = 0
    for step in range(steps - 1, -1, -1):
        if low[step] < middle[step] < high[step]:
            merges.left[row], merges.right[row] = node_at[low[step]], node_at[middle[step]]
            merges.value[row] = pruned.values[step]
            node_at[low[step]] = n + 1 + row
            row += 1


@inner_kernel
def _sum_across_cuts(leaves: int, gaps: _Gaps, merges: _Merges, work: _Cut) -> float:
    """Sum, over the pairs of leaves, the product of their values in trees A and B.

    A range of A's leaf order is cut at a split on its right edge: one that is reached from its top
    by second parts alone. A leaf before the cut then joins every leaf after it at the same step of
    A, so a single pass up B sums all the pairs across the cut. That pass also prunes B to each
    side's leaves, and the two sides are treated likewise. A has its smaller parts first, so a cut
    near the middle is always at hand, in chains too. No pair is ever added and taken away again,
    which keeps the rounding error small beside the sum of squares.
    """
    # For speed, this is one flat loop with unsigned indices and no branch on the data.
    n, none, one = np.uint64(leaves), np.uint64(0), np.uint64(1)
    (gap_value, gap_reach), (left, right, value) = gaps, merges
    weight_before, count_after, node_before, node_after, waiting = work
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
            gap = cut - np.uint64(back)  # It is also the node of the leaf just before it.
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
            kept = np.uint64((u != 0) & (v != 0))
            row_before += kept
            node_before[node] = np.uint64(u | v) & (kept - one) | (n + row_before) * kept

            u, v, slot = node_after[x], node_after[y], target + row_after
            left[slot], right[slot], value[slot] = u, v, height
            kept = np.uint64((u != 0) & (v != 0))
            row_after += kept
            node_after[node] = np.uint64(u | v) & (kept - one) | (n + row_after) * kept
        total += across

        # The smaller side goes on top, so no more than log2(n) ranges ever wait.
        first_is_smaller = int(cut - low < high - cut)
        first, second = depth + first_is_smaller, depth + 1 - first_is_smaller
        waiting[first, 0], waiting[first, 1], waiting[first, 2] = low, cut, target
        waiting[second, 0], waiting[second, 1], waiting[second, 2] = cut, high, target
        depth += 2
    return total


def dendrogram_purity(tree: Splits, added: Flags, classes: Integers) -> float:
    """Return the mean, over the pairs of leaves of one class, of its share where the two join.

    This is Heller and Ghahramani's (2005) measure. `classes` has a number for each leaf, or -1 for
    one that is left out. A step parts leaves of a class only if it parts two that follow each other
    in the tree's order, so under n steps matter.
    """
    n, by_place = len(tree.order), classes[tree.order]
    labelled_before = np.r_[0, np.cumsum(by_place >= 0)]
    places = np.flatnonzero(by_place >= 0)
    members = np.sort(by_place[places] * (n + 1) + places)
    own_class, places = np.divmod(members, n + 1)
    later = np.flatnonzero(own_class[1:] == own_class[:-1]) + 1
    if not len(later):
        return np.nan

    previous = np.full(n, -1)
    previous[places[later]] = places[later - 1]
    joining, clade = np.empty((2, n), np.int64)
    _find_joins(tree, added, previous, np.empty((2, n + 1), np.int64), joining, clade)
    steps = joining[places[later]]
    clades = clade[steps]

    class_start = own_class[later] * (n + 1)
    first, stop, clade_first, clade_stop = (
        members.searchsorted(class_start + border)
        for border in (tree.low[steps], tree.high[steps], tree.low[clades], tree.high[clades])
    )
    pairs = (later - first) * (stop - later)
    sizes = labelled_before[tree.high[clades]] - labelled_before[tree.low[clades]]
    return float(np.average((clade_stop - clade_first) / sizes, weights=pairs))


@in_place_kernel
def _find_joins(
    tree: Splits,
    added: Flags,
    previous: Integers,
    work: Integers,
    joining: Integers,
    clade: Integers,
) -> None:
    """Find the step that parts each place from its `previous`, and the clade of each step.

    A step is its own clade, unless it was added for a polytomy.
    """
    n, step_before, borders = len(previous), work[0], work[1]
    step_before[0] = step_before[n] = -1
    for step in range(n - 1):
        step_before[tree.middle[step]] = clade[step] = step
        if added[step]:
            left, right = step_before[tree.low[step]], step_before[tree.high[step]]
            clade[step] = clade[left if left > right else right]

    # Two leaves join at the earliest step between them. Only a border whose step is earlier than
    # all that follow can be that one, and those borders are kept in a stack.
    depth = 0
    for place in range(1, n):
        while depth and step_before[borders[depth - 1]] > step_before[place]:
            depth -= 1
        borders[depth] = place
        low, high = 0, depth
        depth += 1
        while low < high:
            middle = (low + high) >> 1
            if borders[middle] > previous[place]:
                high = middle
            else:
                low = middle + 1
        joining[place] = step_before[borders[low]]
