"""Every level of any pair: the matching matrix run backwards, from one cell to many.

Splitting a row needs no hash table. The smaller side of the split is a slice of the tree's leaf
order, and its leaves move to new cells, so all levels cost O(n log n).
"""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Forest, Pairs
from hsim_dist.kernels.matching.events import Events, blank_log, pairs_among
from hsim_dist.kernels.vectors import prefetch

# The steps between the stages of fetching a split's leaf, its cell and the cell's size.
_AHEAD = 4
# Below this many leaves everything is in cache anyway.
_FAR_LEAVES = 30_000


class Swept(NamedTuple):
    """Each pair's log, a leaf of each event, and each pair's T at the levels asked for."""

    events: Events
    witnesses: Indices
    together: Integers


def sweep(a: Forest, b: Forest, pairs: Pairs, universe: int, levels: Integers) -> Swept:
    """Log each pair, whose two trees must have the same leaves, numbered below `universe`.

    The forests have just the steps that lead to the last of the ascending `levels`.
    """
    events, witnesses = blank_log(a.sizes[pairs.a], a.steps, a.order.shape[1] + 1)
    together = np.empty((len(pairs.a), len(levels)), np.int64)
    together[:, :1] = pairs_among(events.leaves)[:, None]
    scratch = np.empty((2, 2 * max(universe, a.order.shape[1]) + 4), np.uint32)
    scratch[0] = 0
    _sweep(a[:3], b[:3], pairs, events, witnesses, levels, together, scratch)
    return Swept(events, witnesses, together)


@in_place_kernel
def _sweep(
    a: tuple[Indices, Indices, Indices],
    b: tuple[Indices, Indices, Indices],
    pairs: Pairs,
    events: Events,
    witnesses: Indices,
    levels: Integers,
    together: Integers,
    scratch: Indices,
) -> None:
    one, two, steps = np.uint64(1), np.uint64(2), a[1].shape[1]
    # Cell c has its size at 2c, and at 2c + 1 how many of its leaves the present split moves.
    cells, cell, touched = scratch[0], scratch[1], scratch[1, scratch.shape[1] // 2 :]
    for pair in range(len(together)):
        i, j, n, ends = pairs.a[pair], pairs.b[pair], events.leaves[pair], events.ends[pair]
        for place in range(len(touched)):
            cell[place] = 0
        cells[0], ends[0] = n, 0
        start = done = np.uint64(events.starts[pair])  # Event `start + e` makes cell e + 1.
        total, column = n * (n - 1) // 2, np.uint64(steps > 0 and levels[0] == 1)
        for step in range(np.uint64(steps)):
            for side in range(2):
                order, low = b[0][j] if side else a[0][i], b[1][j] if side else a[1][i]
                if n > _FAR_LEAVES and step + 3 * _AHEAD < steps:
                    _look_ahead(order, low, step, cell, cells)
                first = np.uint64(low[step])
                last = np.uint64(b[2][j, step] if side else a[2][i, step])
                before, found = done, np.uint64(0)
                if last - first == one:
                    leaf, new = order[first], two * (done - start + one)
                    old = np.uint64(cell[leaf])
                    stay = np.uint64(cells[old]) - one
                    cells[old], cells[new] = stay if stay else one, 1
                    events.went[done], events.stayed[done], witnesses[done] = 1, stay, leaf
                    cell[leaf] = new if stay else old
                    done, total = done + np.uint64(stay != 0), total - np.int64(stay)
                else:
                    for at in range(first, last):
                        leaf = order[at]
                        seen = cells[cell[leaf] + one]
                        cells[cell[leaf] + one], touched[found] = seen + np.uint32(1), leaf
                        found += np.uint64(seen == 0)
                    for index in range(found):
                        leaf, new = touched[index], two * (done - start + one)
                        old = np.uint64(cell[leaf])
                        go = np.uint64(cells[old + one])
                        stay = np.uint64(cells[old]) - go
                        cells[old], cells[new] = stay if stay else go, go
                        events.went[done], events.stayed[done], witnesses[done] = go, stay, leaf
                        cells[old + one] = new if stay else old  # This is where its leaves go.
                        touched[index] = old
                        done, total = done + np.uint64(stay != 0), total - np.int64(go * stay)
                    if done != before:
                        for at in range(first, last):
                            cell[order[at]] = cells[cell[order[at]] + one]
                    for index in range(found):
                        cells[touched[index] + one] = 0
                ends[two * step + np.uint64(side + 1)] = done - start
            together[pair, column] = total  # It stays only if this level is asked for.
            column += np.uint64(levels[column] == step + two)


@inner_kernel
def _look_ahead(order: Indices, low: Indices, step: int, cell: Indices, cells: Indices) -> None:
    prefetch(order, low[step + 3 * _AHEAD])
    prefetch(cell, order[low[step + 2 * _AHEAD]])
    prefetch(cells, cell[order[low[step + _AHEAD]]])


def clusters_of_events(swept: Swept, label: Indices, trees: Integers) -> Indices:
    """Find the last cluster of each event's leaf, in pair p by `label[trees[p]]`."""
    crossing = np.empty_like(swept.witnesses)
    _look_up(swept.events.starts, swept.events.ends, swept.witnesses, label, trees, crossing)
    return crossing


@in_place_kernel
def _look_up(
    starts: Integers,
    ends: Indices,
    witnesses: Indices,
    label: Indices,
    trees: Integers,
    crossing: Indices,
) -> None:
    for pair in range(len(trees)):
        cluster_of, start = label[trees[pair]], np.uint64(starts[pair])
        for event in range(start, start + ends[pair, -1]):
            crossing[event] = cluster_of[witnesses[event]]


@in_place_kernel
def count_together(forest: Forest, levels: Integers, together: Integers) -> None:
    """Count the pairs of leaves that share a cluster, for each tree and ascending level."""
    _, low, middle, high, sizes = forest
    for tree in range(len(sizes)):
        total, step = sizes[tree] * (sizes[tree] - 1) // 2, 0
        for index in range(len(levels)):
            while step < levels[index] - 1:
                border = np.int64(middle[tree, step])
                total -= (border - low[tree, step]) * (high[tree, step] - border)
                step += 1
            together[tree, index] = total
