"""Every level of any pair: the matching matrix run backwards, from one cell to many.

Splitting a row needs no hash table. The smaller side of the split is a slice of the tree's leaf
order, and its leaves move to new cells, so all levels cost O(n log n).
"""

import numpy as np

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.events import Events, blank_log
from hsim_dist.kernels.forest import Forest, Pairs
from hsim_dist.kernels.vectors import prefetch

# Half-steps between the stages of fetching a split's leaf, its cell and the cell's size.
_AHEAD = 8
# Below this many leaves everything is in cache anyway.
_FAR_LEAVES = 30_000


def sweep(a: Forest, b: Forest, pairs: Pairs, universe: int) -> tuple[Events, Indices]:
    """Each pair's log, and a leaf of each event.

    The trees of a pair must have the same leaves, numbered below `universe`.
    """
    events, witness = blank_log(a.sizes[pairs.a], a.steps, a.order.shape[1] + 1)
    _sweep(a, b, pairs, universe, events, witness)
    return events, witness


@kernel
def _sweep(
    a: Forest, b: Forest, pairs: Pairs, universe: int, events: Events, witnesses: Indices
) -> None:
    # One flat loop with unsigned indices: helper functions that take arrays make it far slower.
    (order_a, low_a, middle_a, _, _), (order_b, low_b, middle_b, _, _) = a, b
    one, two, steps = np.uint64(1), np.uint64(2), low_a.shape[1]
    cell, touched = np.empty(universe, np.uint32), np.empty(order_a.shape[1] + 1, np.uint32)
    # Cell c has its size at 2c, and at 2c + 1 how many of its leaves the present split moves.
    cells = np.zeros(2 * order_a.shape[1] + 4, np.uint32)
    order = np.zeros(order_a.shape[1] + order_b.shape[1] + 1, np.uint32)
    slices = np.zeros((2 * steps + 3 * _AHEAD, 2), np.uint32)
    for pair in range(len(pairs.a)):
        i, j, n = pairs.a[pair], pairs.b[pair], events.leaves[pair]
        for place in range(n):
            order[place], order[np.uint64(n + place)] = order_a[i, place], order_b[j, place]
        for step in range(steps):
            slices[2 * step, 0], slices[2 * step, 1] = low_a[i, step], middle_a[i, step]
            slices[2 * step + 1, 0], slices[2 * step + 1, 1] = (
                n + low_b[j, step],
                n + middle_b[j, step],
            )
        start, ends = events.starts[pair], events.ends[pair]
        went, stayed, witness = events.went[start:], events.stayed[start:], witnesses[start:]
        cell[:], cells[0], ends[0] = 0, n, 0
        done = np.uint64(0)  # events so far; event e makes cell e + 1
        for half in range(2 * steps):
            if n > _FAR_LEAVES:
                prefetch(order, slices[half + 3 * _AHEAD, 0])
                prefetch(cell, order[slices[half + 2 * _AHEAD, 0]])
                soon = np.uint64(slices[half + _AHEAD, 0])
                prefetch(cells, cell[order[soon]])
            first, last = np.uint64(slices[half, 0]), np.uint64(slices[half, 1])
            if last - first == one:
                leaf, new = order[first], two * (done + one)
                old = np.uint64(cell[leaf])
                stay = np.uint64(cells[old]) - one
                cells[old], cells[new] = max(stay, one), 1
                went[done], stayed[done], witness[done] = 1, stay, leaf
                cell[leaf] = new if stay else old
                done += np.uint64(stay != 0)
            else:
                found = np.uint64(0)
                for place in range(first, last):
                    leaf = order[place]
                    seen = cells[cell[leaf] + one]
                    cells[cell[leaf] + one], touched[found] = seen + np.uint32(1), leaf
                    found += np.uint64(seen == 0)
                before = done
                for index in range(found):
                    leaf, new = touched[index], two * (done + one)
                    old = np.uint64(cell[leaf])
                    go = np.uint64(cells[old + one])
                    stay = np.uint64(cells[old]) - go
                    cells[old], cells[new] = stay if stay else go, go
                    went[done], stayed[done], witness[done] = go, stay, leaf
                    cells[old + one] = new if stay else old  # now: where its leaves go
                    touched[index] = old
                    done += np.uint64(stay != 0)
                if done != before:
                    for place in range(first, last):
                        cell[order[place]] = cells[cell[order[place]] + one]
                for index in range(found):
                    cells[touched[index] + one] = 0
            ends[half + 1] = done


@kernel
def clusters_of_events(
    events: Events, witness: Indices, label: Indices, trees: Integers
) -> Indices:
    """The last cluster of each event's leaf, in pair p by `label[trees[p]]`."""
    crossing = np.empty_like(witness)
    for pair in range(len(trees)):
        cluster_of, start = label[trees[pair]], np.uint64(events.starts[pair])
        for event in range(start, start + events.ends[pair, -1]):
            crossing[event] = cluster_of[witness[event]]
    return crossing
