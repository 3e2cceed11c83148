"""One tree at a time: checking its linkage, reading it from the root, and describing its cuts."""

import math
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel

SOUND, NOT_WHOLE, NOT_YET_MADE, USED_TWICE, NAN_HEIGHT, WRONG_COUNT = range(6)


def first_fault(linkage: Floats, fill_counts: bool) -> tuple[int, int, int]:
    """Find the first fault, its row and its column. The counts are checked, or else filled in."""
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
    """Find the first faulty one among trees laid end to end, or -1, and fill in the counts."""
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


class Splits(NamedTuple):
    """A tree read from its root.

    Step s takes level s + 1 to level s + 2, and undoes linkage row n - 2 - s.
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
        """Give the cluster at level k of each place in `order`."""
        labels = np.zeros(len(self.order), np.uint32)
        _label_places(self.low, self.middle, k, labels)
        return labels


def splits_of(linkage: Floats) -> Splits:
    """Find the splits of a validated, read-only linkage, with leaves numbered as in it."""
    n = len(linkage) + 1
    splits = Splits(*(np.empty(size, np.uint32) for size in (n, n - 1, n - 1, n - 1)))
    size, start = np.ones(2 * n - 1, np.uint32), np.zeros(2 * n - 1, np.uint32)
    _walk_from_root(linkage, size, start, tuple(splits))
    return splits


@in_place_kernel
def _walk_from_root(
    linkage: Floats, size: Indices, start: Indices, splits: tuple[Indices, ...]
) -> None:
    order, low, middle, high = splits
    n = len(linkage) + 1
    for row in range(n - 1):
        size[n + row] = np.uint32(linkage[row, 3])
    for step in range(n - 1):
        row = n - 2 - step
        left, right = np.uint32(linkage[row, 0]), np.uint32(linkage[row, 1])
        first, left_size, right_size = start[n + row], size[left], size[right]
        # This is used as a factor, since a branch here would be mispredicted.
        left_is_larger = left_size > right_size
        start[left] = first + left_is_larger * right_size
        start[right] = first + (not left_is_larger) * left_size
        low[step], high[step] = first, first + left_size + right_size
        middle[step] = first + min(left_size, right_size)
    for leaf in range(n):
        order[start[leaf]] = leaf


@in_place_kernel
def _label_places(low: Indices, middle: Indices, k: int, labels: Indices) -> None:
    for step in range(k - 1):
        for place in range(low[step], middle[step]):
            labels[place] = step + 1


def tied_and_largest(
    offsets: Integers, heights: Floats, counts: Indices, levels: Integers
) -> tuple[Flags, Floats]:
    """Flag each tree's tied cuts, and give the share of its leaves in the largest cluster.

    The levels ascend. A cut is tied if a merge already made is at least as high as one still to
    come. The share is NaN past a tree's last level.
    """
    shape = len(offsets) - 1, len(levels)
    tied, largest = np.empty(shape, bool), np.empty(shape)
    _scan_levels((offsets, heights, counts), levels, np.empty(len(levels)), tied, largest)
    return tied, largest


def has_tied_clade(offsets: Integers, merges: Indices, heights: Floats, added: Flags) -> Flags:
    """Flag the trees with a merge that is as high as its parent, and yet counts as a clade."""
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
