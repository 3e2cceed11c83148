"""Every level of any pair: the matching matrix run backwards, from one cell to many.

Splitting a row needs no hash table. The smaller side of the split is a slice of the tree's leaf
order, and its leaves move to new cells, so all levels cost O(n log n).
"""

from typing import NamedTuple

import numpy as np

from hsim_dist.kernels.compiling import Indices, Integers, kernel
from hsim_dist.kernels.events import Events
from hsim_dist.kernels.forest import Forest, Pairs


class Swept(NamedTuple):
    """For each pair: its log, a leaf of each event, and the cells after the last step."""

    events: Events
    witness: Indices
    cell_of_leaf: Indices
    cell_size: Indices


def sweep(a: Forest, b: Forest, pairs: Pairs, universe: int) -> Swept:
    """The trees of each pair must have the same leaves, numbered below `universe`."""
    count, capacity = len(pairs.a), a.order.shape[1] + 1
    went, stayed, witness, cell_size = np.empty((4, count, capacity), np.uint32)
    ends = np.empty((count, 2 * a.steps + 1), np.uint32)
    events = Events(went, stayed, ends, 2, a.sizes[pairs.a])
    swept = Swept(events, witness, np.empty((count, universe), np.uint32), cell_size)
    _sweep(a, b, pairs, swept)
    return swept


@kernel
def _sweep(a: Forest, b: Forest, pairs: Pairs, swept: Swept) -> None:
    # One flat loop with unsigned indices: helper functions that take arrays make it far slower.
    one, steps = np.uint64(1), a.low.shape[1]
    moved = np.zeros(a.order.shape[1] + 1, np.uint32)
    touched = np.empty(a.order.shape[1] + 1, np.uint32)
    order = np.empty(a.order.shape[1] + b.order.shape[1], np.uint32)
    slices = np.empty((2 * steps, 2), np.uint32)
    for pair in range(len(pairs.a)):
        i, j, n = pairs.a[pair], pairs.b[pair], swept.events.leaves[pair]
        for place in range(n):
            order[place], order[np.uint64(n + place)] = a.order[i, place], b.order[j, place]
        for step in range(steps):
            slices[2 * step, 0], slices[2 * step, 1] = a.low[i, step], a.middle[i, step]
            slices[2 * step + 1, 0] = n + b.low[j, step]
            slices[2 * step + 1, 1] = n + b.middle[j, step]
        cell, size, witness = swept.cell_of_leaf[pair], swept.cell_size[pair], swept.witness[pair]
        went, stayed = swept.events.went[pair], swept.events.stayed[pair]
        ends = swept.events.ends[pair]
        cell[:], size[0], ends[0] = 0, n, 0
        done = np.uint64(0)  # events so far; event e makes cell e + 1
        for half in range(2 * steps):
            first, last = np.uint64(slices[half, 0]), np.uint64(slices[half, 1])
            if last - first == one:
                leaf = order[first]
                old = np.uint64(cell[leaf])
                stay = np.uint64(size[old]) - one
                size[old], size[done + one] = max(stay, one), 1
                went[done], stayed[done], witness[done] = 1, stay, leaf
                cell[leaf] = done + one if stay else old
                done += np.uint64(stay != 0)
            else:
                found = np.uint64(0)
                for place in range(first, last):
                    leaf = order[place]
                    seen = moved[cell[leaf]]
                    moved[cell[leaf]], touched[found] = seen + np.uint32(1), leaf
                    found += np.uint64(seen == 0)
                before = done
                for index in range(found):
                    leaf = touched[index]
                    old = np.uint64(cell[leaf])
                    go = np.uint64(moved[old])
                    stay = np.uint64(size[old]) - go
                    size[old], size[done + one] = stay if stay else go, go
                    went[done], stayed[done], witness[done] = go, stay, leaf
                    moved[old] = done + one if stay else old  # now: where its leaves go
                    touched[index] = old
                    done += np.uint64(stay != 0)
                if done != before:
                    for place in range(first, last):
                        cell[order[place]] = moved[cell[order[place]]]
                for index in range(found):
                    moved[touched[index]] = 0
            ends[half + 1] = done


@kernel
def locate_cells(
    swept: Swept, forest: Forest, rows: Integers, label: Indices, trees: Integers
) -> tuple[Indices, Indices]:
    """On one side: each event's last cluster, and each last cluster's largest cell.

    Pair p has the leaves of `forest`'s tree `rows[p]` and the clusters of `label[trees[p]]`.
    """
    crossing = np.empty_like(swept.witness)
    largest = np.zeros((len(rows), forest.low.shape[1] + 1), np.uint32)
    for pair in range(len(rows)):
        cluster_of, best = label[trees[pair]], largest[pair]
        cell, size = swept.cell_of_leaf[pair], swept.cell_size[pair]
        for event in range(swept.events.ends[pair, -1]):
            crossing[pair, event] = cluster_of[swept.witness[pair, event]]
        for leaf in forest.order[rows[pair], : forest.sizes[rows[pair]]]:
            best[cluster_of[leaf]] = max(best[cluster_of[leaf]], size[cell[leaf]])
    return crossing, largest
