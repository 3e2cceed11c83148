"""Which clusters of one tree are clades of another, exactly and in linear time (Day 1985)."""

import numpy as np

from hsim_dist.arrays import Flags, Indices, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.splits import Splits

NO_STEP = -1


def shared_clades(a: Splits, b: Splits) -> Flags:
    """Whether the cluster that each step of `a` splits is a clade of `b`.

    Both are whole trees on the leaves 0 to m - 1, in any order. A cluster that restriction left
    with one leaf counts as a clade, and an empty one does not.
    """
    shared: Flags = (twin_steps(a, b) != NO_STEP) | (a.high - a.low == 1)
    return shared


def twin_steps(a: Splits, b: Splits) -> Integers:
    """For each step of `a`, the step of `b` that parts the same leaves in two, or `NO_STEP`."""
    return _twin_steps(a.order, a.low, a.middle, a.high, b.order, b.low, b.middle, b.high)


@kernel
def _twin_steps(
    order_a: Indices,
    low_a: Indices,
    middle_a: Indices,
    high_a: Indices,
    order_b: Indices,
    low_b: Indices,
    middle_b: Indices,
    high_b: Indices,
) -> Integers:
    n = len(order_a)
    # Every clade is the largest of those that share its start, or of those that share its end.
    starting, ending = np.zeros(n + 1, np.uint32), np.zeros(n + 1, np.uint32)
    for step in range(len(low_b) - 1, -1, -1):
        if low_b[step] < middle_b[step] < high_b[step]:
            starting[low_b[step]] = ending[high_b[step]] = step

    # The slice of b's order that spans each cluster of a, kept at the cluster's first place.
    place_in_b = np.empty(n, np.uint32)
    start, end = np.empty(n, np.uint32), np.empty(n, np.uint32)
    for place in range(n):
        place_in_b[order_b[place]] = place
    for place in range(n):
        start[place] = place_in_b[order_a[place]]
        end[place] = start[place] + 1

    twin = np.empty(len(low_a), np.int64)
    for step in range(len(low_a) - 1, -1, -1):
        low, middle, high = low_a[step], middle_a[step], high_a[step]
        twin[step] = NO_STEP
        if high - low < 2:
            continue
        if middle < high:
            start[low], end[low] = min(start[low], start[middle]), max(end[low], end[middle])
        if end[low] - start[low] == high - low:
            for other in (starting[start[low]], ending[end[low]]):
                same_slice = low_b[other] == start[low] and high_b[other] == end[low]
                if same_slice and low_b[other] < middle_b[other] < high_b[other]:
                    twin[step] = other
    return twin
