"""What each tree's own merges are like, for trees laid end to end as in `unfolding`."""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import kernel


@kernel
def tied_and_largest(
    offsets: Integers, heights: Floats, counts: Indices, levels: Integers
) -> tuple[Flags, Floats]:
    """For each tree and ascending level: whether a merge already made is at least as high as one
    still to come, and the share of the leaves in the largest cluster (NaN past the last level)."""
    tied = np.zeros((len(offsets) - 1, len(levels)), np.bool_)
    largest, lowest_to_come = np.empty(tied.shape), np.empty(len(levels))
    for tree in range(len(tied)):
        first, n = offsets[tree], offsets[tree + 1] - offsets[tree]
        lowest, to_come = np.inf, 0
        for index, k in enumerate(levels):
            while to_come < min(k, n) - 1:
                lowest, to_come = min(lowest, heights[first + n - 2 - to_come]), to_come + 1
            lowest_to_come[index] = lowest
        highest, most, made = -np.inf, 1, 0
        for index in range(len(levels) - 1, -1, -1):
            k = levels[index]
            while made < n - k:
                highest, most = max(highest, heights[first + made]), max(most, counts[first + made])
                made += 1
            tied[tree, index] = 1 < k < n and highest >= lowest_to_come[index]
            largest[tree, index] = most / n if k <= n else np.nan
    return tied, largest


@kernel
def has_tied_clade(offsets: Integers, merges: Indices, heights: Floats, added: Flags) -> Flags:
    """Whether each tree has a merge that is as high as its parent, and yet counts as a clade."""
    found = np.zeros(len(offsets) - 1, np.bool_)
    for tree in range(len(found)):
        first, n, tied = offsets[tree], offsets[tree + 1] - offsets[tree], False
        for row in range(first, first + n - 1):
            for side in range(2):
                child = first + max(merges[row, side] - n, 0)
                tied |= (merges[row, side] >= n) & (heights[child] == heights[row]) & ~added[child]
        found[tree] = tied
    return found
