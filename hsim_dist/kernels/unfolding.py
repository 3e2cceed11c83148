"""Trees that are laid end to end as merges, turned into a `Forest` in one call.

Tree t has its leaves in the rows from `offsets[t]` to `offsets[t + 1]`, and its merges in the same
rows but the last.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel
from hsim_dist.kernels.forest import Forest, blank_forest


def unfolded(
    offsets: Integers, merges: Indices, counts: Indices, leaves: Indices, steps: int
) -> Forest:
    """The first `steps` steps of each tree, as `splits_of` gives them, with `leaves` as numbers."""
    sizes = np.diff(offsets)
    forest = blank_forest(len(sizes), int(sizes.max()), steps)._replace(sizes=sizes)
    size, start = np.empty((2, 2 * forest.order.shape[1]), np.uint32)
    _walk_from_roots((offsets, merges, counts, leaves), forest, size, start)
    return forest


def by_step(offsets: Integers, by_row: NDArray[Any], steps: int) -> NDArray[Any]:
    """A value for each merge, such as its height, in the shape and order of a forest's steps."""
    rows = offsets[1:, None] - 2 - np.arange(steps)
    values: NDArray[Any] = by_row.take(rows, mode="clip")
    values[rows < offsets[:-1, None]] = 0
    return values


@in_place_kernel
def _walk_from_roots(
    trees: tuple[Integers, Indices, Indices, Indices], forest: Forest, size: Indices, start: Indices
) -> None:
    """`size` and `start` are room for each node's leaves and its first place in the order."""
    offsets, merges, counts, leaves = trees
    for tree in range(len(forest.sizes)):
        n, offset = forest.sizes[tree], offsets[tree]
        low, middle, high = forest.low[tree], forest.middle[tree], forest.high[tree]
        for leaf in range(n):
            size[leaf], size[n + leaf] = 1, counts[offset + leaf]
        start[2 * n - 2] = 0
        for step in range(n - 1):
            row = n - 2 - step
            left, right = merges[offset + row, 0], merges[offset + row, 1]
            first, left_size, right_size = start[n + row], size[left], size[right]
            left_is_larger = left_size > right_size  # as a factor: a branch here is mispredicted
            start[left] = first + left_is_larger * right_size
            start[right] = first + (not left_is_larger) * left_size
            if step < len(low):
                low[step], high[step] = first, first + left_size + right_size
                middle[step] = first + (right_size if left_is_larger else left_size)
        for leaf in range(n):
            forest.order[tree, start[leaf]] = leaves[offset + leaf]


def order_from_labels(
    labels: NDArray[np.uint8], starts: Indices, numbers: Indices, width: int
) -> Indices:
    """A forest's `order`, from each leaf's cluster and the place at which each cluster starts.

    The label 255 marks a leaf that a tree lacks. Leaves get their `numbers`, which ascend within
    each cluster.
    """
    order = np.zeros((len(labels), width), np.uint32)
    _deal_out(labels, starts.copy(), numbers, np.argsort(numbers[: labels.shape[1]]), order)
    return order


@in_place_kernel
def _deal_out(
    labels: NDArray[np.uint8], places: Indices, numbers: Indices, leaves: Integers, order: Indices
) -> None:
    for tree in range(len(order)):
        label, next_place, row = labels[tree], places[tree], order[tree]
        for leaf in leaves:
            if label[leaf] != 255:
                row[next_place[label[leaf]]] = numbers[leaf]
                next_place[label[leaf]] += 1
