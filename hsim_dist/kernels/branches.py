"""From nodes and branch lengths to merges in order of height."""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import kernel

# The most that counts as a tie, as a share of the height.
TIE = 1e-9
# More than any leaf's key, and small enough that size * this + key is exact.
_KEYS = 2.0**27


@kernel
def fill_merges(
    node_offsets: Integers,
    children: Indices,
    lengths: Floats,
    offsets: Integers,
    keys: Indices,
    merges: Indices,
    heights: Floats,
    added: Flags,
) -> Floats:
    """Fill in the arrays of a block of trees of two leaves or more. Nodes come children first.

    A node's height is its greatest distance to a leaf. The leaves' `keys` settle all that heights
    leave open, so that the order in which children are listed does not. Returns how far each tree
    is from ultrametric, as a share of its height.
    """
    spreads, most = np.zeros(len(offsets) - 1), len(keys)
    # Of each subtree that waits for its parent. A parent follows the highest merge below it, even
    # where it is lower itself.
    ids, sizes = np.empty(most, np.int64), np.empty(most)
    farthest, nearest = np.empty(most), np.empty(most)
    highest, least_key = np.empty(most), np.empty(most)
    # Of each merge, in the order made.
    pairs, is_added = np.empty((most, 2), np.int64), np.empty(most, np.bool_)
    height_of, rank_of, tie_break = np.empty(most), np.empty(most), np.empty(most)
    for tree in range(len(spreads)):
        first, n = offsets[tree], offsets[tree + 1] - offsets[tree]
        waiting, leaf, row = np.int64(0), 0, 0
        for node in range(node_offsets[tree], node_offsets[tree + 1]):
            count = np.int64(children[node])
            low = waiting - count
            if count == 0:
                made, size, key = leaf, 1.0, np.float64(keys[first + leaf])
                height, least, rank = 0.0, 0.0, -np.inf
                leaf += 1
            else:
                height, least, rank = farthest[low], nearest[low], highest[low]
                for other in range(low + 1, waiting):
                    height, least = max(height, farthest[other]), min(least, nearest[other])
                    rank = max(rank, highest[other], height)
                if count > 2:
                    _sort_children(ids[low:waiting], sizes[low:waiting], least_key[low:waiting])
                made, size, key = ids[low], sizes[low], least_key[low]
                for other in range(low + 1, waiting):
                    size, key = size + sizes[other], min(key, least_key[other])
                    pairs[row, 0], pairs[row, 1] = made, ids[other]
                    height_of[row], rank_of[row] = height, rank
                    is_added[row] = other < waiting - 1
                    made, row = n + row, row + 1
                for own in range(row - count + 1, row):
                    tie_break[own] = size * _KEYS + key
                spreads[tree] = (height - least) / height if height > 0 else 0.0
            ids[low], sizes[low], least_key[low], highest[low] = made, size, key, rank
            farthest[low], nearest[low] = height + lengths[node], least + lengths[node]
            waiting = low + 1

        order = _in_order(rank_of[:row], tie_break[:row])
        for place in range(row):
            made = order[place]
            ids[made] = n + place
            for side in range(2):
                child = pairs[made, side]
                merges[first + place, side] = child if child < n else ids[child - n]
            heights[first + place], added[first + place] = height_of[made], is_added[made]
        _restore_ties(heights[first : first + row], min(TIE, 4 * spreads[tree] + 4e-15))
    return spreads


@kernel
def _sort_children(ids: Integers, sizes: Floats, keys: Floats) -> None:
    old_ids, old_sizes, old_keys = ids.copy(), sizes.copy(), keys.copy()
    for place, old in enumerate(np.argsort(keys, kind="mergesort")):
        ids[place], sizes[place], keys[place] = old_ids[old], old_sizes[old], old_keys[old]


@kernel
def _in_order(ranks: Floats, tie_break: Floats) -> Integers:
    order = np.argsort(ranks, kind="mergesort")
    start = 0
    for stop in range(1, len(order) + 1):
        if stop < len(order) and ranks[order[stop]] == ranks[order[start]]:
            continue
        if stop - start > 1:
            tied, values = order[start:stop].copy(), np.empty(stop - start)
            for place in range(len(tied)):
                values[place] = tie_break[tied[place]]
            for place, chosen in enumerate(np.argsort(values, kind="mergesort")):
                order[start + place] = tied[chosen]
        start = stop
    return order


@kernel
def _restore_ties(heights: Floats, noise: float) -> None:
    """Sums of rounded lengths part heights that were equal, which would hide a tied cut."""
    previous = heights[0]
    for row in range(1, len(heights)):
        height = heights[row]
        if abs(height - previous) <= noise * abs(height) < np.inf:
            heights[row] = heights[row - 1]
        previous = height
