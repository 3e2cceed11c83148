"""How many clades are in just one of two trees: for two whole sets of trees, or pair by pair.

With I as the trees-by-clades incidence matrix, the shared clades of all pairs are I times its
transpose. Most clades are in few trees and a few are in most, so the product is taken from lists of
trees for the first kind and from bit sets for the second.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.clade_keys import NO_CLADE, Keys, number_keys
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.forest import Forest, Pairs

# A clade gets a bit once more than this share of the pairs have it in both trees.
_COMMON = 1 / 256


class CladeIndex(NamedTuple):
    """The distinct clades of some trees. Clade c is in `holders[starts[c] : starts[c + 1]]`."""

    keys: Keys
    starts: Integers
    holders: Indices
    clades_of_tree: Integers


def index_of(keys: Keys) -> CladeIndex:
    """From what `clade_keys` returns."""
    numbers, firsts = number_keys(keys)
    starts, holders = _holders(numbers, len(firsts))
    distinct = keys.reshape(-1, 2).take(firsts, axis=0)
    return CladeIndex(distinct, starts, holders, np.count_nonzero(numbers != NO_CLADE, axis=1))


def unshared_of_all_pairs(a: CladeIndex, b: CladeIndex) -> Floats:
    """For each tree of `a` and each of `b`. It is right where the two have the same leaves."""
    if a is b:
        of_a = of_b = np.arange(len(a.keys))
    else:
        twins = number_keys(np.concatenate([a.keys, b.keys]))[0][len(a.keys) :]
        of_b = np.flatnonzero(twins < len(a.keys))
        of_a = twins[of_b]
    pairs = (a.starts[of_a + 1] - a.starts[of_a]) * (b.starts[of_b + 1] - b.starts[of_b])
    common = pairs > _COMMON * len(a.clades_of_tree) * len(b.clades_of_tree)
    bits_a, bits_b = _bit_sets(a, of_a[common]), _bit_sets(b, of_b[common])
    unshared = _without_common(a.clades_of_tree, b.clades_of_tree, bits_a, bits_b)
    _take_away_rare(a, b, of_a[~common], of_b[~common], unshared)
    return unshared


@kernel
def _holders(numbers: Integers, clades: int) -> tuple[Integers, Indices]:
    ends = np.zeros(clades + 2, np.int64)
    for tree in range(len(numbers)):
        for clade in numbers[tree]:
            ends[clade + 2] += clade != NO_CLADE
    for clade in range(clades):
        ends[clade + 2] += ends[clade + 1]
    holders = np.empty(ends[clades + 1], np.uint32)
    for tree in range(len(numbers)):
        for clade in numbers[tree]:
            if clade != NO_CLADE:
                holders[ends[clade + 1]] = tree
                ends[clade + 1] += 1
    return ends[: clades + 1], holders


@kernel
def _bit_sets(index: CladeIndex, clades: Integers) -> Keys:
    """For every 64 of these clades, a word for each tree."""
    words = np.zeros(((len(clades) + 63) // 64, len(index.clades_of_tree)), np.uint64)
    for bit, clade in enumerate(clades):
        for tree in index.holders[index.starts[clade] : index.starts[clade + 1]]:
            words[bit // 64, tree] |= np.uint64(1) << np.uint64(bit % 64)
    return words


@intrinsic  # type: ignore[untyped-decorator]
def _bits_set(_: Any, word: Any) -> Any:
    """The processor's own count of the bits in a word."""
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@kernel
def _without_common(clades_a: Integers, clades_b: Integers, bits_a: Keys, bits_b: Keys) -> Floats:
    unshared, shared = np.empty((len(clades_a), len(clades_b))), np.zeros(len(clades_b), np.int64)
    for row in range(len(clades_a)):
        for word in range(len(bits_a)):
            own, others = bits_a[word, row], bits_b[word]
            if own:
                for column in range(len(others)):
                    shared[column] += _bits_set(own & others[column])
        target, clades = unshared[row], clades_a[row]
        for column in range(len(target)):
            target[column] = np.int32(clades + clades_b[column] - 2 * shared[column])
            shared[column] = 0
    return unshared


@kernel
def _take_away_rare(
    a: CladeIndex, b: CladeIndex, of_a: Integers, of_b: Integers, unshared: Floats
) -> None:
    for match in range(len(of_a)):
        columns = b.holders[b.starts[of_b[match]] : b.starts[of_b[match] + 1]]
        for row in a.holders[a.starts[of_a[match]] : a.starts[of_a[match] + 1]]:
            for column in columns:
                unshared[row, column] -= 2


@kernel
def unshared_of_pairs(
    forests: tuple[Forest, Forest],
    added: tuple[Flags, Flags],
    pairs: Pairs,
    of_leaves: Keys,
    unrooted: bool,
) -> Floats:
    """On the leaves that each pair shares; NaN where those are fewer than two."""
    leaves = max(forests[0].order.shape[1], forests[1].order.shape[1])
    slots = 4
    while slots < 3 * leaves:
        slots *= 2
    # A hash table of the pair's clades, with a bit in `found_in` for each tree that has one.
    table, found_in = np.empty((slots, 2), np.uint64), np.zeros(slots, np.uint8)
    before, rank = np.zeros((leaves + 1, 2), np.uint64), np.zeros(leaves + 1, np.int64)
    # The last pair whose tree on each side had the leaf.
    seen = np.full((2, len(of_leaves)), -1)
    unshared = np.empty(len(pairs.a))
    for pair in range(len(unshared)):
        for side in range(2):
            forest, tree = forests[side], pairs[side][pair]
            for leaf in forest.order[tree, : forest.sizes[tree]]:
                seen[side, leaf] = pair
        for side in range(2):
            forest, tree = forests[side], pairs[side][pair]
            n = forest.sizes[tree]
            for place, leaf in enumerate(forest.order[tree, :n]):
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
        for slot in range(slots):
            in_one += (found_in[slot] == 1) | (found_in[slot] == 2)
            found_in[slot] = 0
        unshared[pair] = in_one if rank[n] >= 2 else np.nan
    return unshared
