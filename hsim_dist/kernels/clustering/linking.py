"""Linkage from distances or rows: nearest-neighbour chains and minimum spanning trees.

The kernels that every small study needs make no arrays, which halves the wait for the compiler.
Unsigned indices spare the test for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.clustering.distances import distance_between
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel, kernel, read_only

# Distances whose ratio is below this are equal but for rounding.
TIE = 1 + 1e-11

WARD, AVERAGE, COMPLETE, WEIGHTED = range(4)

# This many bounds are ruled out together.
_RUN = 128


@inner_kernel
def _root(parents: Integers, node: int) -> int:
    """Find a node's set in a union-find forest, halving the path."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def linkage_of(pairs: Integers, heights: Floats) -> Floats:
    """Put merges, each known by a leaf from either side, into SciPy's form in the order given."""
    linkage = np.empty((len(pairs), 4))
    linkage[:, 2] = heights
    _number_merges(pairs, np.arange(2 * len(pairs) + 1), linkage)
    return linkage


@in_place_kernel
def _number_merges(pairs: Integers, parents: Integers, linkage: Floats) -> None:
    n = len(pairs) + 1
    for row in range(n - 1):
        a, b = _root(parents, pairs[row, 0]), _root(parents, pairs[row, 1])
        parents[a] = parents[b] = n + row
        linkage[row, 0], linkage[row, 1] = (a, b) if a < b else (b, a)
        linkage[row, 3] = (linkage[a - n, 3] if a >= n else 1) + (
            linkage[b - n, 3] if b >= n else 1
        )


def chain_merges(
    distances: Floats, n: int, rows: Integers, sizes: Integers, rule: int
) -> tuple[Integers, Floats, bool]:
    """Link `rows` of the n that have these distances, by a nearest-neighbour chain (Murtagh 1983).

    Gives a leaf from each side of every merge, the heights (unsorted, and squared for Ward), and
    whether a merge had a rival as near. The distances must be far from overflow.
    """
    m = len(rows)
    pairs, heights = np.empty((m - 1, 2), np.int64), np.empty(m - 1)
    scratch = sizes.astype(np.float64), np.empty((m, m)), np.empty((4, m + 1), np.int64)
    met_tie = _follow_chain(read_only(distances), n, rows, rule, *scratch, pairs, heights)
    return pairs, heights, met_tie


@in_place_kernel
def _follow_chain(
    distances: Floats,
    n: int,
    rows: Integers,
    rule: int,
    sizes: Floats,
    held: Floats,
    lists: Integers,
    pairs: Integers,
    heights: Floats,
) -> bool:
    """Merge with ties and rounding as in fastcluster, but only read the distances.

    A cluster gets a row of `held` when the chain first reaches it, and rows that are never used
    take no memory. The row holds infinity for the cluster itself and for those that are gone, so
    every pass over it is a plain loop that the compiler vectorizes.
    """
    m, met_tie = len(rows), False
    slot_of, owners, unread, chain = lists[0], lists[1], lists[2], lists[3]
    for leaf in range(m):
        slot_of[leaf], unread[leaf] = -1, leaf
    slots = depth = lowest = read = np.int64(0)
    for merge in range(m - 1):
        while sizes[lowest] == 0:
            lowest += 1
        if depth < 2:
            chain[0], depth = lowest, np.int64(1)
        while True:
            tip = chain[depth - 1]
            if slot_of[tip] < 0:
                _read_row(distances, n, rows, tip, unread, read, rule == WARD, held[slots])
                for slot in range(slots):
                    held[slots, np.uint64(owners[slot])] = held[slot, tip]
                slot_of[tip], owners[slots] = slots, tip
                slots, read = slots + 1, read + 1
            before = chain[depth - 2] if depth > 1 else tip
            nearest = _nearest(held[slot_of[tip]], before)
            if nearest == before:
                break
            chain[depth] = nearest
            depth += 1
        depth -= 2

        gone, kept = (tip, nearest) if tip < nearest else (nearest, tip)
        lost, joined = held[slot_of[gone]], held[slot_of[kept]]
        pairs[merge, 0], pairs[merge, 1], heights[merge] = gone, kept, lost[kept]
        met_tie |= _join(lost, joined, gone, kept, sizes, rule)
        for slot in range(slots):
            held[slot, kept], held[slot, gone] = joined[np.uint64(owners[slot])], np.inf
        slots -= 1
        for cluster in range(m):
            lost[cluster] = held[slots, cluster]
        slot_of[owners[slots]], owners[slot_of[gone]] = slot_of[gone], owners[slots]
    return met_tie


@inner_kernel
def _read_row(
    distances: Floats,
    n: int,
    rows: Integers,
    leaf: int,
    unread: Integers,
    read: int | np.int64,
    squared: bool,
    out: Floats,
) -> None:
    """Fill in the distances to the other leaves with no row yet, which are `unread[read:]`."""
    for other in range(len(out)):
        out[other] = np.inf
    own, place = rows[leaf], read
    for at in range(read, len(out)):
        other = unread[np.uint64(at)]
        place += other < leaf
        if other != leaf:
            distance = distance_between(distances, n, own, rows[np.uint64(other)])
            out[np.uint64(other)] = distance * distance if squared else distance
    for later in range(place, read, -1):
        unread[np.uint64(later)] = unread[np.uint64(later - 1)]


@inner_kernel
def _nearest(row: Floats, preferred: int) -> int:
    """Find the nearest cluster. Among equals, that is the preferred one or else the first."""
    # Distances order as their bits do, and only the minimum of integers vectorizes.
    least = own = np.float64(row[preferred]).view(np.int64)
    for cluster in range(len(row)):
        bits = np.float64(row[cluster]).view(np.int64)
        least = bits if bits < least else least
    if least < own:
        for cluster in range(len(row)):
            if np.float64(row[cluster]).view(np.int64) == least:
                return cluster
    return preferred


@inner_kernel
def _join(lost: Floats, joined: Floats, gone: int, kept: int, sizes: Floats, rule: int) -> bool:
    """Apply the formula of Lance and Williams, and tell whether a third cluster was as near."""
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


def spanning_tree(distances: Floats, n: int, rows: Integers) -> tuple[Integers, Floats]:
    """Give the edges and lengths of a minimum spanning tree of `rows` of the n (Prim 1957).

    An edge is (old, new), in the order in which the tree grows from leaf 0.
    """
    m = len(rows)
    edges, lengths = np.empty((m - 1, 2), np.int64), np.empty(m - 1)
    scratch = np.arange(1, m), np.full(m, np.inf), np.zeros(m, np.int64)
    _grow_tree(read_only(distances), n, rows, *scratch, edges, lengths)
    return edges, lengths


@in_place_kernel
def _grow_tree(
    distances: Floats,
    n: int,
    rows: Integers,
    outside: Integers,
    gap: Floats,
    via: Integers,
    edges: Integers,
    lengths: Floats,
) -> None:
    newest = 0
    for step in range(len(outside)):
        own, best, least = rows[newest], step, np.inf
        for place in range(step, len(outside)):
            leaf = np.uint64(outside[np.uint64(place)])
            distance = distance_between(distances, n, own, rows[leaf])
            if distance < gap[leaf]:
                gap[leaf], via[leaf] = distance, newest
            if gap[leaf] < least:
                best, least = place, gap[leaf]
        newest = outside[best]
        edges[step, 0], edges[step, 1], lengths[step] = via[newest], newest, least
        for place in range(best, step, -1):
            outside[np.uint64(place)] = outside[np.uint64(place - 1)]


@kernel
def euclidean_spanning_tree(columns: Floats) -> tuple[Integers, Floats]:
    """Give the same for a transposed table, which is overwritten. The lengths are squared."""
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


def genie_merges(
    edges: Integers, lengths: Floats, sizes: Integers, threshold: float
) -> tuple[Integers, Floats]:
    """Order the edges of a spanning tree as Genie merges them, and give heights that never fall.

    Gagolewski, Bartoszuk and Cena (2016): take the shortest edge that is left, but while the Gini
    index of the clusters' sizes is above the threshold, the shortest at a smallest cluster.
    """
    shortest_first, m = np.argsort(lengths, kind="stable"), len(sizes)
    edges, lengths = edges[shortest_first], lengths[shortest_first]
    order, heights = np.empty(m - 1, np.int64), np.empty(m - 1)
    tally = np.zeros((2, sizes.sum() + 2), np.int64)
    scratch = sizes.copy(), np.arange(m), np.zeros(m - 1, bool), tally
    _order_edges(edges, lengths, threshold, *scratch, order, heights)
    return edges[order], heights


@in_place_kernel
def _order_edges(
    edges: Integers,
    lengths: Floats,
    threshold: float,
    sizes: Integers,
    parents: Integers,
    used: Flags,
    tally: Integers,
    order: Integers,
    heights: Floats,
) -> None:
    m, total, differences = len(sizes), tally.shape[1] - 2, 0
    for leaf in range(m):
        differences += _count_size(tally, sizes[leaf], np.int64(1))
    shortest = candidate = smallest = 0
    for step in range(m - 1):
        while used[shortest]:
            shortest += 1
        edge = shortest
        if differences / ((m - step - 1) * total) > threshold:
            # No new cluster is as small as the smallest, so an edge passed over stays unfit.
            while tally[0, smallest] == 0:
                smallest, candidate = smallest + 1, shortest
            while used[candidate] or (
                sizes[_root(parents, edges[candidate, 0])] != smallest
                and sizes[_root(parents, edges[candidate, 1])] != smallest
            ):
                candidate += 1
            edge = candidate
        order[step], used[edge] = edge, True
        a, b = _root(parents, edges[edge, 0]), _root(parents, edges[edge, 1])
        for size, change in ((sizes[a], -1), (sizes[b], -1), (sizes[a] + sizes[b], 1)):
            differences += _count_size(tally, size, change)
        parents[a] = b
        sizes[b] += sizes[a]

    # An edge that was taken before a shorter one is lowered to just below that one. Were the two
    # made equal, the cut between them would pass for a tie.
    later, height = np.nan, np.inf
    for step in range(m - 2, -1, -1):
        length = lengths[order[step]]
        height *= 1 if length == later else 1 - 2e-12
        heights[step] = height = length if length < height else height
        later = length


@inner_kernel
def _count_size(tally: Integers, size: int, change: int | np.int64) -> int:
    """Add or remove a cluster, and give the change in the sum of the differences of sizes.

    The tally's first row counts the clusters of each size. Its second has the number of sizes that
    occur, and then those sizes.
    """
    if tally[0, size] == 0:
        tally[1, 0] += 1
        tally[1, tally[1, 0]] = size
    tally[0, size] += change
    differences = place = 0
    for at in range(1, tally[1, 0] + 1):
        differences += tally[0, tally[1, at]] * abs(tally[1, at] - size)
        place = at if tally[1, at] == size else place
    if tally[0, size] == 0:
        tally[1, place] = tally[1, tally[1, 0]]
        tally[1, 0] -= 1
    return int(change * differences)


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


@inner_kernel
def _cost(anchors: Floats, offsets: Floats, sizes: Floats, a: int, b: int) -> float:
    """Give the square of the height at which Ward's method would join them."""
    squares = 0.0
    for column in range(anchors.shape[1]):
        apart = anchors[a, column] - anchors[b, column]
        squares += (apart + (offsets[a, column] - offsets[b, column])) ** 2
    return float(2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b]) * squares)
