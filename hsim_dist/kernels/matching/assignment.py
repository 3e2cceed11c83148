"""The best one-to-one matching of two trees' clusters, carried from each level to the next.

This is the Hungarian method on the cells that are not empty. Every cluster has a price. No cell
holds more leaves than the prices of its two clusters together, a matched cell holds just as many,
and an unmatched cluster is free, so the prices add up to the best matching. A merge upsets only the
merged clusters and their mates, and one shortest path from each puts that right.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Clusters, Pairs

Records = NDArray[Any]

# Cluster c of the first tree is number 2c + 2 here, and that of the second tree 2c + 3, so that 0
# can stand for none. Indices are unsigned, which spares numba its test for negative ones.
_NONE, _FIRST, _FAR = 0, 2, 2**31 - 1
_CLUSTER = np.dtype(
    [
        ("price", np.int32),
        ("mate", np.uint32),
        # These two describe the present search.
        ("distance", np.int32),
        ("reached_from", np.uint32),
        # The latest tidying of a ring that met this cluster, and the entry in which it did.
        ("met_by", np.uint32),
        ("met_in", np.uint32),
        ("is_upset", np.bool_),
        ("has_merged", np.bool_),
    ],
    align=True,
)
# Each cluster has a ring of its cells, which starts at the entry with its own number. A cell is in
# the rings of both its clusters, as the entries e and e ^ 1.
_CELL = np.dtype(
    [("other", np.uint32), ("leaves", np.int32), ("next", np.uint32), ("previous", np.uint32)]
)


def best_matchings(
    order: Indices, a: Clusters, b: Clusters, pairs: Pairs, levels: Integers
) -> Integers:
    """Count the leaves on the best matching, for each pair and ascending level.

    `order` is the leaf order of the first trees, whose clusters need no labels.
    """
    count, leaves = _FIRST + 2 * a.parent.shape[1], order.shape[1]
    clusters, cells = np.zeros(count, _CLUSTER), np.empty(count + 2 * leaves, _CELL)
    matched = np.empty((len(pairs.a), len(levels)), np.int64)
    room = max(count, leaves) + 1  # A search may queue a cluster once for each of its cells.
    lists, queue = np.zeros((3, room), np.uint32), np.empty(room, np.int64)
    _match(order, (a, b), pairs, levels, (clusters, cells, lists, queue), matched)
    return matched


@in_place_kernel
def _match(
    order: Indices,
    sides: tuple[Clusters, Clusters],
    pairs: Pairs,
    levels: Integers,
    room: tuple[Records, Records, Indices, Integers],
    matched: Integers,
) -> None:
    (a, b), (clusters, cells, lists, queue) = sides, room
    upset, reached = lists[0], lists[1]
    for pair in range(len(matched)):
        i, j, left, prices = pairs.a[pair], pairs.b[pair], len(clusters), 0
        for number in range(_FIRST, left):
            cluster, upset[number - _FIRST] = clusters[number], number
            cluster.price, cluster.mate, cluster.is_upset, cluster.distance = 0, _NONE, True, _FAR
            cells[number].next = cells[number].previous = number
            cluster.met_by = 0
        _list_cells(order[i], a.start[i], a.stop[i], b.label[j], cells, lists[2], reached)
        upsets, tidyings = left - _FIRST, 0
        for level in range(len(levels) - 1, -1, -1):
            while left > _FIRST + 2 * levels[level]:
                left -= 1
                parent = (b.parent[j] if left % 2 else a.parent[i])[left // 2 - 1]
                gone, into = np.uint32(left), np.uint32(_FIRST + 2 * parent + left % 2)
                for touched in (into, clusters[into].mate, clusters[gone].mate):
                    if touched != _NONE and not clusters[touched].is_upset:
                        clusters[touched].mate, clusters[touched].is_upset = _NONE, True
                        upset[upsets] = touched
                        upsets += 1
                prices -= clusters[gone].price
                clusters[gone].has_merged, clusters[into].has_merged = False, True
                if cells[gone].next != gone:
                    _link(cells, into, cells[gone].next, cells[gone].previous)
            for number in upset[:upsets]:
                if clusters[number].has_merged:
                    tidyings += 1
                    _tidy(number, tidyings, clusters, cells)
            for number in upset[:upsets]:
                if number < left:
                    prices += _reprice(number, clusters, cells)
            for number in upset[:upsets]:
                if number < left and clusters[number].mate == _NONE and clusters[number].price:
                    prices -= _settle(number, clusters, cells, reached, queue)
            matched[pair, level], upsets = prices, 0


@inner_kernel
def _list_cells(
    order: Indices,
    start: Indices,
    stop: Indices,
    labels: Indices,
    cells: Records,
    counts: Indices,
    met: Indices,
) -> None:
    """Count the cells of the deepest level into the rings. `counts` is zeros, and is left so."""
    absent, entry = np.uint32(len(start)), np.uint32(_FIRST + 2 * len(start))
    for row in range(len(start)):
        found = np.uint64(0)
        for position in range(np.uint64(start[row]), np.uint64(stop[row])):
            label = labels[order[position]]
            met[found] = label = label if label < absent else absent
            found += np.uint64(counts[label] == 0)
            counts[label] += 1
        for column in met[:found]:
            if column != absent:
                for own, other in ((2 * row, 2 * column + 1), (2 * column + 1, 2 * row)):
                    cells[entry].other, cells[entry].leaves = _FIRST + other, counts[column]
                    _link(cells, np.uint32(_FIRST + own), entry, entry)
                    entry = np.uint32(entry + 1)
            counts[column] = 0


@inner_kernel
def _link(cells: Records, ring: np.uint32, first: np.uint32, last: np.uint32) -> None:
    """Add a run of entries to the end of a ring."""
    cells[first].previous, cells[last].next = cells[ring].previous, ring
    cells[cells[ring].previous].next = first
    cells[ring].previous = last


@inner_kernel
def _tidy(number: np.uint32, tidying: int, clusters: Records, cells: Records) -> None:
    """Tell the other side of a merged cluster, and join the cells that have become one."""
    entry, one = cells[number].next, np.uint32(1)
    while entry != number:
        cell, other = cells[entry], clusters[cells[entry].other]
        if other.met_by != tidying:
            other.met_by, other.met_in, cells[entry ^ one].other = tidying, entry, number
        else:
            cells[other.met_in].leaves += cell.leaves
            cells[other.met_in ^ one].leaves += cell.leaves
            for dropped in (cell, cells[entry ^ one]):
                cells[dropped.previous].next = dropped.next
                cells[dropped.next].previous = dropped.previous
        entry = cell.next
    clusters[number].has_merged = False


@inner_kernel
def _reprice(number: np.uint32, clusters: Records, cells: Records) -> int:
    """Give a cluster the least price that covers its cells, and return the change."""
    entry, price = cells[number].next, 0
    while entry != number:
        needed = cells[entry].leaves - clusters[cells[entry].other].price
        price, entry = needed if needed > price else price, cells[entry].next
    change: int = price - clusters[number].price
    clusters[number].price, clusters[number].is_upset = price, False
    return change


@inner_kernel
def _settle(
    root: np.uint32, clusters: Records, cells: Records, reached: Indices, queue: Integers
) -> int:
    """Match a cluster or make it free, by Dijkstra's search, and return how far the prices fall.

    The path ends at a cluster that has no mate, or whose mate can be made free and let go.
    """
    shortest, end = np.int64(clusters[root].price), np.uint32(_NONE)
    number, distance, found, queued = root, 0, np.uint64(0), 0
    while distance < shortest:
        entry, so_far = cells[number].next, distance + clusters[number].price
        while entry != number:
            cell, other = cells[entry], clusters[cells[entry].other]
            further, entry = so_far + other.price - cell.leaves, cell.next
            if further < shortest and further < other.distance:
                reached[found] = cell.other
                found += np.uint64(other.distance == _FAR)
                other.distance, other.reached_from = further, number
                release = clusters[other.mate].price  # That of no cluster is 0.
                if further + release < shortest:
                    shortest, end = further + release, cell.other
                if release:
                    _push(queue, queued, further << 32 | cell.other)
                    queued += 1
        distance = _FAR
        while queued and distance == _FAR:
            first, queued = _pop(queue, queued), queued - 1
            other = clusters[np.uint32(first)]
            if other.distance == first >> 32:  # Otherwise it has since come nearer.
                number, distance = other.mate, first >> 32
    for index in range(found):
        other = clusters[reached[index]]
        if other.distance < shortest:
            other.price += shortest - other.distance
            clusters[other.mate].price -= shortest - other.distance
        other.distance = _FAR
    clusters[root].price -= shortest
    clusters[clusters[end].mate].mate = _NONE
    while end != _NONE:
        number = clusters[end].mate = clusters[end].reached_from
        clusters[number].mate, end = end, clusters[number].mate
    return int(shortest)


# numba has heapq too, but it takes a second to compile.
@inner_kernel
def _push(heap: Integers, length: int, key: int) -> None:
    position = length
    while position and heap[(position - 1) // 2] > key:
        heap[position], position = heap[(position - 1) // 2], (position - 1) // 2
    heap[position] = key


@inner_kernel
def _pop(heap: Integers, length: int) -> int:
    least: int = heap[0]
    last, position, child = heap[length - 1], 0, 1
    while child < length - 1:
        child += heap[child + 1] < heap[child]
        if heap[child] >= last:
            break
        heap[position], position, child = heap[child], child, 2 * child + 1
    heap[position] = last
    return least
