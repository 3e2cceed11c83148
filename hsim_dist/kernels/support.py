"""How many of a batch of trees have each clade of one reference tree (Day 1985)."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.splits import Splits


@kernel
def count_clades(reference: Splits, linkages: Floats) -> Integers:
    """A count for each linkage row of the reference. All trees are on the same leaves."""
    order, low, _, high = reference
    n = len(order)
    # Every clade is the largest of those that share its start, or of those that share its end.
    starting, ending = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64)
    for step in range(n - 2, -1, -1):
        starting[low[step]] = ending[high[step]] = step
    start, end = np.empty(2 * n - 1, np.int64), np.empty(2 * n - 1, np.int64)
    for place in range(n):
        start[order[place]], end[order[place]] = place, place + 1
    found = np.zeros(n - 1, np.int64)
    for linkage in linkages:
        for row in range(n - 1):
            left, right = int(linkage[row, 0]), int(linkage[row, 1])
            first, last = min(start[left], start[right]), max(end[left], end[right])
            start[n + row], end[n + row] = first, last
            if last - first == linkage[row, 3]:
                for step in (starting[first], ending[last]):
                    if low[step] == first and high[step] == last:
                        found[n - 2 - step] += 1
                        break
    return found
