"""Checking trees, which is the gate that every index passes before any other kernel."""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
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


@kernel
def first_unsound_tree(
    offsets: Integers,
    merges: Indices,
    heights: Floats,
    added: Flags,
    leaves: Indices,
    universe: int,
    counts: Indices,
) -> int:
    """The first faulty one among trees laid end to end, or -1. The counts are filled in."""
    last_seen_in = np.zeros(universe, np.uint32)
    unmerged_size = np.empty(2 * len(leaves), np.uint32)
    for tree in range(len(offsets) - 1):
        first, n = offsets[tree], offsets[tree + 1] - offsets[tree]
        if n < 2 or added[first + n - 2]:
            return tree
        for place in range(n):
            leaf = leaves[first + place]
            if leaf >= universe or last_seen_in[leaf] == tree + 1:
                return tree
            last_seen_in[leaf], unmerged_size[place] = tree + 1, 1
        for row in range(n - 1):
            size = 0
            for side in range(2):
                node = merges[first + row, side]
                if node >= n + row or unmerged_size[node] == 0:
                    return tree
                size += unmerged_size[node]
                unmerged_size[node] = 0
            if np.isnan(heights[first + row]):
                return tree
            counts[first + row] = unmerged_size[n + row] = size
    return -1
