"""What each tree's own merges are like, for trees laid end to end as in `unfolding`."""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel


def tied_and_largest(
    offsets: Integers, heights: Floats, counts: Indices, levels: Integers
) -> tuple[Flags, Floats]:
    """For each tree and ascending level: whether a merge already made is at least as high as one
    still to come, and the share of the leaves in the largest cluster (NaN past the last level)."""
    shape = len(offsets) - 1, len(levels)
    tied, largest = np.empty(shape, bool), np.empty(shape)
    _scan_levels((offsets, heights, counts), levels, np.empty(len(levels)), tied, largest)
    return tied, largest


def has_tied_clade(offsets: Integers, merges: Indices, heights: Floats, added: Flags) -> Flags:
    """Whether each tree has a merge that is as high as its parent, and yet counts as a clade."""
    found = np.empty(len(offsets) - 1, bool)
    _scan_merges(offsets, merges, heights, added, found)
    return found


@in_place_kernel
def _scan_levels(
    trees: tuple[Integers, Floats, Indices],
    levels: Integers,
    lowest_to_come: Floats,
    tied: Flags,
    largest: Floats,
) -> None:
    offsets, heights, counts = trees
    for tree in range(len(tied)):
        first, n = offsets[tree], offsets[tree + 1] - offsets[tree]
        lowest, row = np.inf, first + n - 2
        for index in range(len(levels)):
            while row >= first and row >= first + n - levels[index]:
                lowest = heights[row] if heights[row] < lowest else lowest
                row -= 1
            lowest_to_come[index] = lowest
        highest, most, row = -np.inf, 1, first
        for index in range(len(levels) - 1, -1, -1):
            k = levels[index]
            while row < first + n - k:
                highest = heights[row] if heights[row] > highest else highest
                most = counts[row] if counts[row] > most else most
                row += 1
            tied[tree, index] = 1 < k < n and highest >= lowest_to_come[index]
            largest[tree, index] = most / n if k <= n else np.nan


@in_place_kernel
def _scan_merges(
    offsets: Integers, merges: Indices, heights: Floats, added: Flags, found: Flags
) -> None:
    for tree in range(len(found)):
        first, n, tied = offsets[tree], offsets[tree + 1] - offsets[tree], False
        for row in range(first, first + n - 1):
            for side in range(2):
                is_merge = merges[row, side] >= n
                child = first + is_merge * (merges[row, side] - n)
                tied |= is_merge & (heights[child] == heights[row]) & ~added[child]
        found[tree] = tied
