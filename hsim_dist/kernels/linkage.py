"""Checking trees, which is the gate that every index passes before any other kernel."""

import math

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel

SOUND, NOT_WHOLE, NOT_YET_MADE, USED_TWICE, NAN_HEIGHT, WRONG_COUNT = range(6)


def first_fault(linkage: Floats, fill_counts: bool) -> tuple[int, int, int]:
    """The first fault, its row and its column. The counts are checked, or else filled in."""
    return _first_fault(linkage, fill_counts, np.empty(2 * len(linkage) + 1, np.uint32))


@in_place_kernel
def _first_fault(
    linkage: Floats, fill_counts: bool, unmerged_size: Indices
) -> tuple[int, int, int]:
    n = len(linkage) + 1
    for leaf in range(n):
        unmerged_size[leaf] = 1
    for row in range(n - 1):
        size = 0
        for column in range(2):
            value = linkage[row, column]
            if not 0 <= value < n + row:
                return (NOT_YET_MADE if math.isfinite(value) else NOT_WHOLE), row, column
            node = np.uint32(value)
            if node != value:
                return NOT_WHOLE, row, column
            if unmerged_size[node] == 0:
                return USED_TWICE, row, column
            size += unmerged_size[node]
            unmerged_size[node] = 0
        if math.isnan(linkage[row, 2]):
            return NAN_HEIGHT, row, 2
        if fill_counts:
            linkage[row, 3] = size
        elif linkage[row, 3] != size:
            return WRONG_COUNT, row, 3
        unmerged_size[n + row] = size
    return SOUND, 0, 0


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
    scratch = np.zeros(universe, np.uint32), np.empty(2 * len(leaves), np.uint32)
    return _first_unsound_tree(offsets, merges, heights, added, leaves, counts, *scratch)


@in_place_kernel
def _first_unsound_tree(
    offsets: Integers,
    merges: Indices,
    heights: Floats,
    added: Flags,
    leaves: Indices,
    counts: Indices,
    last_seen_in: Indices,
    unmerged_size: Indices,
) -> int:
    for tree in range(len(offsets) - 1):
        first, n = offsets[tree], offsets[tree + 1] - offsets[tree]
        if n < 2 or added[first + n - 2]:
            return tree
        for place in range(n):
            leaf = leaves[first + place]
            if leaf >= len(last_seen_in) or last_seen_in[leaf] == tree + 1:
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
            if math.isnan(heights[first + row]):
                return tree
            counts[first + row] = unmerged_size[n + row] = size
    return -1
