"""A tree read from its root: each linkage row, last first, splits one slice of the leaf order."""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Indices
from hsim_dist.kernels.compiling import kernel


class Splits(NamedTuple):
    """Step s takes level s + 1 to level s + 2, and undoes linkage row n - 2 - s.

    It parts `order[low[s]:middle[s]]`, which becomes cluster s + 1, from
    `order[middle[s]:high[s]]`, which keeps its number. In a whole tree the first part is never the
    larger. Restricted to fewer leaves it may be, and either part may be empty. Deep steps that
    no level needs may be left off.
    """

    order: Indices
    low: Indices
    middle: Indices
    high: Indices

    def labels(self, k: int) -> Indices:
        """The cluster at level k of each place in `order`."""
        return _label_places(len(self.order), self.low, self.middle, k)


def splits_of(linkage: Floats) -> Splits:
    """The splits of a validated, read-only linkage, with leaves numbered as it numbers them."""
    return Splits(*_walk_from_root(linkage))


@kernel
def _walk_from_root(linkage: Floats) -> tuple[Indices, Indices, Indices, Indices]:
    n = len(linkage) + 1
    size, start = np.ones(2 * n - 1, np.uint32), np.zeros(2 * n - 1, np.uint32)
    for row in range(n - 1):
        size[n + row] = np.uint32(linkage[row, 3])
    low, middle = np.empty(n - 1, np.uint32), np.empty(n - 1, np.uint32)
    high, order = np.empty(n - 1, np.uint32), np.empty(n, np.uint32)
    for step in range(n - 1):
        row = n - 2 - step
        left, right = np.uint32(linkage[row, 0]), np.uint32(linkage[row, 1])
        first, left_size, right_size = start[n + row], size[left], size[right]
        left_is_larger = left_size > right_size  # as a factor: a branch here is mispredicted
        start[left] = first + left_is_larger * right_size
        start[right] = first + (not left_is_larger) * left_size
        low[step], high[step] = first, first + left_size + right_size
        middle[step] = first + min(left_size, right_size)
    for leaf in range(n):
        order[start[leaf]] = leaf
    return order, low, middle, high


@kernel
def _label_places(n: int, low: Indices, middle: Indices, k: int) -> Indices:
    label = np.zeros(n, np.uint32)
    for step in range(k - 1):
        for place in range(low[step], middle[step]):
            label[place] = step + 1
    return label
