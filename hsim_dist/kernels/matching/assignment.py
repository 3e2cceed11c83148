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
from hsim_dist.kernels.forest import ABSENT, Clusters, Pairs

Records = NDArray[Any]

# Cluster c of the first tree is number 2c here, and that of the second tree 2c + 1.
_CLUSTER = np.dtype(
    [
        (field, np.int32)
        for field in (
            "merged_into",  # itself, until it is merged
            "last_cell",
            "mate",
            "price",
            "is_upset",
            "distance",  # in the present search,
            "reached_from",  # and by way of which cluster
            "met_by",  # the cluster whose list named this one most recently,
            "met_in",  # and in which of its cells
        )
    ]
)
# Each cluster has a linked list of its cells. The cell with its own number only starts the list.
_CELL = np.dtype([("other", np.int32), ("leaves", np.int32), ("next", np.int32)])
_NONE, _FAR = -1, 2**31 - 1


def best_matchings(a: Clusters, b: Clusters, pairs: Pairs, levels: Integers) -> Integers:
    """For each pair and ascending level, the leaves on the best matching."""
    count, leaves = 2 * a.parent.shape[1], a.label.shape[1]
    clusters, cells = np.empty(count, _CLUSTER), np.empty(count + 2 * leaves, _CELL)
    matched = np.empty((len(pairs.a), len(levels)), np.int64)
    # A search may queue a cluster once for each of its cells.
    lists = np.empty((3, max(count, leaves) + 1), np.int64)
    _match((a.label, b.label), (a.parent, b.parent), pairs, levels, clusters, cells, lists, matched)
    return matched


@in_place_kernel
def _match(
    labels: tuple[Indices, Indices],
    parents: tuple[Indices, Indices],
    pairs: Pairs,
    levels: Integers,
    clusters: Records,
    cells: Records,
    lists: Integers,
    matched: Integers,
) -> None:
    upset, reached, queue = lists[0], lists[1], lists[2]
    for pair in range(len(matched)):
        _list_cells(labels[0][pairs.a[pair]], labels[1][pairs.b[pair]], clusters, cells)
        left, upsets, prices = len(clusters), len(clusters), 0
        for number in range(left):
            upset[number] = number
        for index in range(len(levels) - 1, -1, -1):
            while left > 2 * levels[index]:
                left -= 1
                side = left % 2
                into = 2 * parents[side][pairs[side][pair], left // 2] + side
                for touched in (into, np.int64(clusters[into].mate), np.int64(clusters[left].mate)):
                    if touched != _NONE and not clusters[touched].is_upset:
                        clusters[touched].mate, clusters[touched].is_upset = _NONE, True
                        upset[upsets] = touched
                        upsets += 1
                prices -= clusters[left].price
                clusters[left].merged_into = into
                if clusters[left].last_cell != left:
                    cells[clusters[into].last_cell].next = cells[left].next
                    clusters[into].last_cell = clusters[left].last_cell
            for place in range(upsets):
                if upset[place] < left:
                    price = _tidy(upset[place], clusters, cells)
                    prices += price - clusters[upset[place]].price
                    clusters[upset[place]].price, clusters[upset[place]].is_upset = price, False
            for place in range(upsets):
                if upset[place] < left and clusters[upset[place]].mate == _NONE:
                    prices -= _settle(upset[place], clusters, cells, reached, queue)
            matched[pair, index], upsets = prices, 0


@inner_kernel
def _list_cells(label_a: Indices, label_b: Indices, clusters: Records, cells: Records) -> None:
    """Start with nothing matched, and a cell in both lists for each shared leaf."""
    for number in range(len(clusters)):
        cluster = clusters[number]
        cluster.merged_into = cluster.last_cell = number
        cluster.mate = cluster.met_by = cells[number].next = _NONE
        cluster.price, cluster.is_upset, cluster.distance = 0, True, _FAR
    for leaf in range(len(label_a)):
        if label_a[leaf] != ABSENT and label_b[leaf] != ABSENT:
            both = 2 * label_a[leaf], 2 * label_b[leaf] + 1
            for side in range(2):
                cluster, new = clusters[both[side]], len(clusters) + 2 * leaf + side
                cells[new].other, cells[new].leaves, cells[new].next = both[1 - side], 1, _NONE
                cells[cluster.last_cell].next, cluster.last_cell = new, new


@inner_kernel
def _tidy(number: int, clusters: Records, cells: Records) -> int:
    """Join those of a cluster's cells that merges have made one. The least price it could have."""
    previous, place, price = number, cells[number].next, 0
    while place != _NONE:
        cell = cells[place]
        while clusters[cell.other].merged_into != cell.other:
            cell.other = clusters[cell.other].merged_into
        other = clusters[cell.other]
        if other.met_by == number and other.met_in != place:
            cells[other.met_in].leaves += cell.leaves
            cells[previous].next = cell.next
        else:
            other.met_by, other.met_in, previous = number, place, place
        if cells[other.met_in].leaves - other.price > price:
            price = cells[other.met_in].leaves - other.price
        place = cell.next
    clusters[number].last_cell = previous
    return price


@inner_kernel
def _settle(
    root: int, clusters: Records, cells: Records, reached: Integers, queue: Integers
) -> int:
    """Match an unmatched cluster or make it free, by Dijkstra's search. How far the prices fall.

    The path ends at a cluster that has no mate, or whose mate can be made free and let go.
    """
    shortest, end = np.int64(clusters[root].price), _NONE
    number, distance, found, queued = root, 0, 0, 0
    while distance < shortest:
        _tidy(number, clusters, cells)
        place = cells[number].next
        while place != _NONE:
            cell, other = cells[place], clusters[cells[place].other]
            further, place = (
                distance + clusters[number].price + other.price - cell.leaves,
                cell.next,
            )
            if further < shortest and further < other.distance:
                reached[found] = cell.other
                found += other.distance == _FAR
                other.distance, other.reached_from = further, number
                release = 0 if other.mate == _NONE else clusters[other.mate].price
                if further + release < shortest:
                    shortest, end = further + release, cell.other
                _push(queue, queued, further << 32 | cell.other)
                queued += 1
        distance = _FAR
        while queued and distance == _FAR:
            first, queued = _pop(queue, queued), queued - 1
            if clusters[first & _FAR].distance == first >> 32:  # or it has since come nearer
                number, distance = clusters[first & _FAR].mate, first >> 32
    for index in range(found):
        other = clusters[reached[index]]
        if other.distance < shortest:
            other.price += shortest - other.distance
            clusters[other.mate].price -= shortest - other.distance
        other.distance = _FAR
    clusters[root].price -= shortest
    if end != _NONE and clusters[end].mate != _NONE:
        clusters[clusters[end].mate].mate = _NONE
    while end != _NONE:
        number = clusters[end].mate = clusters[end].reached_from
        clusters[number].mate, end = end, clusters[number].mate
    return int(shortest)


# numba has heapq too, but it takes a second to compile.
@inner_kernel
def _push(heap: Integers, length: int, key: int) -> None:
    place = length
    while place and heap[(place - 1) // 2] > key:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = key


@inner_kernel
def _pop(heap: Integers, length: int) -> int:
    least: int = heap[0]
    last, place, child = heap[length - 1], 0, 1
    while child < length - 1:
        child += heap[child + 1] < heap[child]
        if heap[child] >= last:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = last
    return least
