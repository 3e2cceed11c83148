"""Checking a linkage matrix, which is the gate that every index passes before any other kernel."""

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.kernels.compiling import kernel

SOUND, NOT_WHOLE, NOT_YET_MADE, USED_TWICE, NAN_HEIGHT, WRONG_COUNT = range(6)


@kernel
def first_fault(linkage: Floats, fill_counts: bool) -> tuple[int, int, int]:
    """The first fault, its row and its column. The counts are checked, or else filled in."""
    n = len(linkage) + 1
    unmerged_size = np.ones(2 * n - 1, np.uint32)
    for row in range(n - 1):
        size = 0
        for column in range(2):
            value = linkage[row, column]
            if not 0 <= value < n + row:
                return (NOT_YET_MADE if np.isfinite(value) else NOT_WHOLE), row, column
            node = np.uint32(value)
            if node != value:
                return NOT_WHOLE, row, column
            if unmerged_size[node] == 0:
                return USED_TWICE, row, column
            size += unmerged_size[node]
            unmerged_size[node] = 0
        if np.isnan(linkage[row, 2]):
            return NAN_HEIGHT, row, 2
        if fill_counts:
            linkage[row, 3] = size
        elif linkage[row, 3] != size:
            return WRONG_COUNT, row, 3
        unmerged_size[n + row] = size
    return SOUND, 0, 0
