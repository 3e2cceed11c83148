"""How many clades are in just one of two trees, pair by pair and on the leaves that both have."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.clade_keys import Keys
from hsim_dist.kernels.compiling import in_place_kernel
from hsim_dist.kernels.forest import Forest, Pairs


class _Room(NamedTuple):
    # A hash table of the pair's clades, with a bit for each tree that has one.
    table: Keys
    found_in: NDArray[np.uint8]
    # The key and the number of the shared leaves before each place.
    before: Keys
    rank: Integers
    # For each side and leaf, the last pair whose tree had it.
    seen: Integers


def unshared_of_pairs(
    forests: tuple[Forest, Forest],
    added: tuple[Flags, Flags],
    pairs: Pairs,
    of_leaves: Keys,
    unrooted: bool,
) -> Floats:
    """NaN for a pair that shares fewer than two leaves."""
    leaves = max(forest.order.shape[1] for forest in forests)
    slots = 1 << (3 * leaves).bit_length()
    room = _Room(
        table=np.empty((slots, 2), np.uint64),
        found_in=np.zeros(slots, np.uint8),
        before=np.zeros((leaves + 1, 2), np.uint64),
        rank=np.zeros(leaves + 1, np.int64),
        seen=np.full((2, len(of_leaves)), -1),
    )
    unshared = np.empty(len(pairs.a))
    _count(forests, added, pairs, of_leaves, unrooted, room, unshared)
    return unshared


@in_place_kernel
def _count(
    forests: tuple[Forest, Forest],
    added: tuple[Flags, Flags],
    pairs: Pairs,
    of_leaves: Keys,
    unrooted: bool,
    room: _Room,
    unshared: Floats,
) -> None:
    table, found_in, before, rank, seen = room
    slots = len(found_in)
    for pair in range(len(unshared)):
        for side in range(2):
            forest, tree = forests[side], pairs[side][pair]
            for leaf in forest.order[tree, : forest.sizes[tree]]:
                seen[side, leaf] = pair
        for side in range(2):
            forest, tree = forests[side], pairs[side][pair]
            n = forest.sizes[tree]
            for place in range(n):
                leaf = forest.order[tree, place]
                kept = np.uint64(seen[1 - side, leaf] == pair)
                rank[place + 1] = rank[place] + np.int64(kept)
                before[place + 1, 0] = before[place, 0] ^ (of_leaves[leaf, 0] * kept)
                before[place + 1, 1] = before[place, 1] ^ (of_leaves[leaf, 1] * kept)
            lows, highs, is_added = forest.low[tree], forest.high[tree], added[side][tree]
            for step in range(n - 1):
                low, high = lows[step], highs[step]
                if is_added[step] or not 2 <= rank[high] - rank[low] < rank[n] - unrooted:
                    continue
                key = before[high, 0] ^ before[low, 0], before[high, 1] ^ before[low, 1]
                if unrooted and (key[0] ^ before[n, 0], key[1] ^ before[n, 1]) < key:
                    key = key[0] ^ before[n, 0], key[1] ^ before[n, 1]
                slot = np.int64(key[1]) & (slots - 1)
                while found_in[slot] and (table[slot, 0], table[slot, 1]) != key:
                    slot = (slot + 1) & (slots - 1)
                table[slot, 0], table[slot, 1] = key
                found_in[slot] |= 1 << side
        in_one = 0
        for at in range(slots):
            in_one += (found_in[at] == 1) | (found_in[at] == 2)
            found_in[at] = 0
        unshared[pair] = in_one if rank[n] >= 2 else np.nan
