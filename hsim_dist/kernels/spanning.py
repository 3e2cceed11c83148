"""Minimum spanning trees by Prim's method, and the order in which Genie merges their edges."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.distances import distance_between
from hsim_dist.kernels.merging import root_of


@kernel
def spanning_tree(distances: Floats, n: int, rows: Integers) -> tuple[Integers, Floats]:
    """The edges among `rows` of the n that have these distances, and their lengths.

    An edge is (old, new), in the order in which the tree grows from leaf 0.
    """
    m = len(rows)
    edges, lengths = np.empty((m - 1, 2), np.int64), np.empty(m - 1)
    outside, gap, via = np.arange(1, m), np.full(m, np.inf), np.zeros(m, np.int64)
    newest = 0
    for step in range(m - 1):
        own, best, least = rows[newest], 0, np.inf
        for place, leaf in enumerate(outside):
            distance = distance_between(distances, n, own, rows[leaf])
            if distance < gap[leaf]:
                gap[leaf], via[leaf] = distance, newest
            if gap[leaf] < least:
                best, least = place, gap[leaf]
        newest = outside[best]
        edges[step, 0], edges[step, 1], lengths[step] = via[newest], newest, least
        for place in range(best, 0, -1):
            outside[place] = outside[place - 1]
        outside = outside[1:]
    return edges, lengths


@kernel
def euclidean_spanning_tree(columns: Floats) -> tuple[Integers, Floats]:
    """The same from a transposed table, which is overwritten. The lengths are squared."""
    m = columns.shape[1]
    edges, lengths = np.empty((m - 1, 2), np.int64), np.empty(m - 1)
    leaves, gap, via = np.arange(m), np.full(m, np.inf), np.zeros(m, np.int64)
    squares, point, best = np.empty(m), np.empty(len(columns)), 0
    for step in range(m - 1):
        # The leaves outside the tree are kept at the front.
        newest, left = leaves[best], m - 1 - step
        leaves[best], gap[best], via[best] = leaves[left], gap[left], via[left]
        squares[:left] = 0
        for column in range(len(columns)):
            values = columns[column]
            point[column], values[best] = values[best], values[left]
            own = point[column]
            for place in range(left):
                squares[place] += (values[place] - own) ** 2
        best, least = 0, np.inf
        for place in range(left):
            if squares[place] < gap[place]:
                gap[place], via[place] = squares[place], newest
            if gap[place] < least:
                best, least = place, gap[place]
        edges[step, 0], edges[step, 1], lengths[step] = via[best], leaves[best], least
    return edges, lengths


@kernel
def genie_order(edges: Integers, sizes: Integers, threshold: float) -> Integers:
    """The order in which to merge a spanning tree's edges, which are sorted by length.

    Gagolewski, Bartoszuk and Cena (2016): take the shortest edge that is left, but while the Gini
    index of the clusters' sizes is above the threshold, the shortest at a smallest cluster.
    `sizes` is overwritten.
    """
    m, total = len(sizes), sizes.sum()
    order, used, parents = np.empty(m - 1, np.int64), np.zeros(m - 1, np.bool_), np.arange(m)
    # How many clusters have each size, the sizes that occur, and the sum of their differences.
    counts, occurring, spread = np.zeros(total + 1, np.int64), [total][:0], 0
    for size in sizes:
        spread += _count_size(counts, occurring, size, np.int64(1))
    shortest = candidate = smallest = 0
    for step in range(m - 1):
        while used[shortest]:
            shortest += 1
        edge = shortest
        if spread / ((m - step - 1) * total) > threshold:
            # No new cluster is as small as the smallest, so an edge passed over stays unfit.
            if min(occurring) != smallest:
                smallest, candidate = min(occurring), shortest
            while used[candidate] or smallest not in (
                sizes[root_of(parents, edges[candidate, 0])],
                sizes[root_of(parents, edges[candidate, 1])],
            ):
                candidate += 1
            edge = candidate
        order[step], used[edge] = edge, True
        a, b = root_of(parents, edges[edge, 0]), root_of(parents, edges[edge, 1])
        for size, change in ((sizes[a], -1), (sizes[b], -1), (sizes[a] + sizes[b], 1)):
            spread += _count_size(counts, occurring, size, change)
        parents[a] = b
        sizes[b] += sizes[a]
    return order


@kernel
def genie_heights(lengths: Floats) -> Floats:
    """Heights that never fall, from the lengths of the edges in Genie's order.

    An edge that was taken before a shorter one is lowered to just below that one. Were the two
    made equal, the cut between them would pass for a tie.
    """
    heights = lengths.copy()
    for step in range(len(lengths) - 2, -1, -1):
        is_tie = lengths[step] == lengths[step + 1]
        heights[step] = min(lengths[step], heights[step + 1] * (1 if is_tie else 1 - 2e-12))
    return heights


@kernel
def _count_size(counts: Integers, occurring: list[int], size: int, change: int | np.int64) -> int:
    """Add or remove a cluster, and give the change in the sum of the differences of sizes."""
    if counts[size] == 0:
        occurring.append(size)
    counts[size] += change
    if counts[size] == 0:
        occurring.remove(size)
    differences = 0
    for other in occurring:
        differences += counts[other] * abs(other - size)
    return int(change * differences)
