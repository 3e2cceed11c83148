"""Linkage from distances or rows: nearest-neighbour chains and minimum spanning trees."""

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.clustering.distances import distance_between
from hsim_dist.kernels.compiling import kernel

# Distances whose ratio is below this are equal but for rounding.
TIE = 1 + 1e-11


@kernel
def root_of(parents: Integers, node: int) -> int:
    """The find of union-find, with path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def linkage_of(pairs: Integers, heights: Floats) -> Floats:
    """The merges, in the order given, in SciPy's form."""
    n = len(pairs) + 1
    linkage, parents = np.empty((n - 1, 4)), np.arange(2 * n - 1)
    counts = np.ones(2 * n - 1)
    for row in range(n - 1):
        a, b = root_of(parents, pairs[row, 0]), root_of(parents, pairs[row, 1])
        parents[a] = parents[b] = n + row
        counts[n + row] = counts[a] + counts[b]
        linkage[row, 0], linkage[row, 1] = min(a, b), max(a, b)
        linkage[row, 2], linkage[row, 3] = heights[row], counts[n + row]
    return linkage


# Ward, average, complete and weighted linkage by the nearest-neighbour chain (Murtagh 1983).
#
# The distances are only read, so all replicates of a table share one copy. A cluster gets a row of
# its own distances when the chain first reaches it. The row holds infinity for the cluster itself
# and for those that are gone, so every pass over it is a plain loop that the compiler vectorizes.
# Ties and rounding go as they do in fastcluster. Unsigned indices spare the test for negative ones.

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


# This many bounds are ruled out together.
_RUN = 128


@kernel
def improve_nearest(
    bounds: NDArray[np.float32],
    scale: float,
    hints: Integers,
    asking: Integers,
    places: Integers,
    among: Integers,
    anchors: Floats,
    offsets: Floats,
    sizes: Floats,
    nearest: Integers,
    costs: Floats,
    runners_up: Floats,
) -> None:
    """Lower the costs of the askers at `places` to those of their best partners `among`.

    `bounds[i, j]` is safely below `scale` times the squared distance, and `hints`, unless empty,
    has a likely j for each i. Both only say which costs are worth computing, so their rounding
    never shows in the answer. A cluster of size 0 is gone. A runner-up is sure only if it ties.
    """
    inverses = np.empty(len(among), np.float32)
    for j, other in enumerate(among):
        inverses[j] = 1 / sizes[other] if sizes[other] else np.nan
    for i, place in enumerate(places):
        own, limit, own_bounds = asking[place], costs[place], bounds[i]
        hint = among[hints[i]] if len(hints) else own
        if hint != own and sizes[hint]:
            limit = min(limit, _cost(anchors, offsets, sizes, own, hint))
        inverse, reach = np.float32(1 / sizes[own]), np.float32(limit * scale / 2)
        for start in range(0, len(among), _RUN):
            # Without a branch or a signed index, the first loop vectorizes.
            first, stop, has_hit = np.uint64(start), np.uint64(min(start + _RUN, len(among))), False
            for at in range(first, stop):
                has_hit |= own_bounds[at] <= reach * (inverse + inverses[at])
            for at in range(first, stop if has_hit else first):
                if not own_bounds[at] <= reach * (inverse + inverses[at]) or among[at] == own:
                    continue
                other, best = among[at], costs[place]
                cost = _cost(anchors, offsets, sizes, own, other)
                runners_up[place] = min(runners_up[place], max(cost, best))
                # Breaking ties by XOR, which is symmetric, pairs many equals off in one round.
                if cost < best or (cost == best and own ^ other < own ^ nearest[place]):
                    nearest[place], costs[place] = other, cost
                    reach = min(reach, np.float32(cost * scale / 2))


@kernel
def _cost(anchors: Floats, offsets: Floats, sizes: Floats, a: int, b: int) -> float:
    """The square of the height at which Ward's method would join them."""
    squares = 0.0
    for column in range(anchors.shape[1]):
        apart = anchors[a, column] - anchors[b, column]
        squares += (apart + (offsets[a, column] - offsets[b, column])) ** 2
    return float(2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b]) * squares)
