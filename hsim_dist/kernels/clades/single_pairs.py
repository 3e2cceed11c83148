"""The clades or splits of two trees side by side, after pruning both to the leaves that they share.

This takes time in proportion to the leaves. `all_pairs` is faster for trees with the same leaves.
"""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.clades.keys import Branches, Keys, key_of
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Pairs


class Comparison(NamedTuple):
    """What is compared: clades or splits, their lengths or only their presence, squared or not.

    Tips count only where the lengths do.
    """

    unrooted: bool
    weighted: bool = False
    squared: bool = False


class Union(NamedTuple):
    """The clades or splits that either of two trees has, and the working space to list them."""

    # For each side and entry: its length, which is 0 if the tree lacks it, and its range among the
    # shared leaves in that tree's order.
    lengths: Floats
    low: Indices
    high: Indices
    # Each entry's key, and a hash table of the entries, counted from 1.
    keys: Keys
    slots: Indices
    # The key and the number of the shared leaves before each place.
    before: Keys
    rank: Indices
    # For each side and leaf, the last pair whose tree had it.
    seen: Integers


def blank_union(a: Branches, b: Branches, universe: int) -> Union:
    leaves = max(a.order.shape[1], b.order.shape[1])
    entries = a.low.shape[1] + b.low.shape[1]
    low, high = np.empty((2, 2, entries), np.uint32)
    return Union(
        np.empty((2, entries)),
        low,
        high,
        keys=np.empty((entries, 2), np.uint64),
        slots=np.empty(1 << (2 * entries).bit_length(), np.uint32),
        before=np.zeros((leaves + 1, 2), np.uint64),
        rank=np.zeros(leaves + 1, np.uint32),
        seen=np.full((2, universe), -1),
    )


@inner_kernel
def fill_union(
    trees: tuple[Branches, Branches],
    pairs: Pairs,
    pair: int,
    of_leaves: Keys,
    comparison: Comparison,
    union: Union,
) -> tuple[int, int]:
    """List the clades or splits of one pair, and return the number of entries and shared leaves.

    Branches that pruning puts in a row have one key, and so their lengths add up.
    """
    keys, slots, before, rank, seen = union[3:]
    mask, entries, shared = np.uint64(len(slots) - 1), 0, 0
    for at in range(len(slots)):
        slots[at] = 0
    for side in range(2):
        own, tree = trees[side], pairs[side][pair]
        for leaf in own.order[tree, : own.sizes[tree]]:
            seen[side, leaf] = pair
    for side in range(2):
        own, tree = trees[side], pairs[side][pair]
        n, order, in_other = own.sizes[tree], own.order[tree], seen[1 - side]
        first, second, shared = np.uint64(0), np.uint64(0), 0
        for place in range(np.uint64(n)):
            if in_other[order[place]] == pair:
                first ^= of_leaves[order[place], 0]
                second ^= of_leaves[order[place], 1]
                shared += 1
            after = place + np.uint64(1)
            rank[after], before[after, 0], before[after, 1] = shared, first, second
        fewest = 1 if comparison.weighted else 2
        most = shared - (fewest if comparison.unrooted else 1)
        lows, highs, lengths = own.low[tree], own.high[tree], own.lengths[tree]
        for branch in range(np.uint64(len(lengths))):
            low, high, length = lows[branch], highs[branch], lengths[branch]
            if length == 0 or not fewest <= np.int64(rank[high]) - rank[low] <= most:
                continue
            key = key_of(before, low, high, n, comparison.unrooted)
            slot = np.uint64(key[1]) & mask
            while slots[slot] and (keys[slots[slot] - 1, 0], keys[slots[slot] - 1, 1]) != key:
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot]:
                keys[entries, 0], keys[entries, 1] = key
                union.lengths[0, entries] = union.lengths[1, entries] = 0
                entries += 1
                slots[slot] = entries
            entry = np.uint64(slots[slot] - 1)
            so_far = union.lengths[side, entry] if comparison.weighted else 0.0
            union.lengths[side, entry] = so_far + length
            union.low[side, entry], union.high[side, entry] = rank[low], rank[high]
    return entries, shared


def differences_of_pairs(
    a: Branches, b: Branches, pairs: Pairs, of_leaves: Keys, comparison: Comparison
) -> tuple[Floats, Floats]:
    """Return each pair's sum of absolute or squared differences, and its two trees' total.

    The sum is NaN for a pair that shares fewer than two leaves.
    """
    sums, totals = np.empty((2, len(pairs.a)))
    union = blank_union(a, b, len(of_leaves))
    _sum_differences((a, b), pairs, of_leaves, comparison, union, sums, totals)
    return sums, totals


@in_place_kernel
def _sum_differences(
    trees: tuple[Branches, Branches],
    pairs: Pairs,
    of_leaves: Keys,
    comparison: Comparison,
    union: Union,
    sums: Floats,
    totals: Floats,
) -> None:
    for pair in range(len(sums)):
        entries, shared = fill_union(trees, pairs, pair, of_leaves, comparison, union)
        summed = total = 0.0
        for entry in range(np.uint64(entries)):
            a, b = union.lengths[0, entry], union.lengths[1, entry]
            summed += (a - b) * (a - b) if comparison.squared else abs(a - b)
            total += a * a + b * b if comparison.squared else abs(a) + abs(b)
        sums[pair], totals[pair] = summed if shared >= 2 else np.nan, total
