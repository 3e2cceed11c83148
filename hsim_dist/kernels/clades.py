"""How many clades are in just one of two trees: for two whole sets of trees, or pair by pair.

With I as the trees-by-clades incidence matrix, the shared clades of all pairs are I times its
transpose. Most clades are in few trees and a few are in most, so the product is taken from lists of
trees for the first kind and from bit sets for the second.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.clade_keys import NO_CLADE, Keys, KeyTable, find_keys, tabulate_keys
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.forest import Forest, Pairs
from hsim_dist.kernels.vectors import operation, prefetch

# A clade gets a bit once more than this share of the pairs have it in both trees.
_COMMON = 1 / 256


class Incidence(NamedTuple):
    """Which trees have which clades, both ways round.

    `numbers` has the clade of each tree and step. Clade c is in the trees
    `holders[starts[c] : starts[c + 1]]`.
    """

    numbers: Integers
    clades_of_tree: Integers
    starts: Integers
    holders: Indices


class CladeIndex(NamedTuple):
    table: KeyTable
    incidence: Incidence


def index_of(keys: Keys) -> CladeIndex:
    """From what `clade_keys` returns."""
    numbers, _, table = tabulate_keys(keys)
    counts = np.count_nonzero(numbers != NO_CLADE, axis=1)
    return CladeIndex(table, Incidence(numbers, counts, *_holders(numbers, len(table.keys))))


def unshared_of_all_pairs(first: CladeIndex, second: CladeIndex) -> Floats:
    """For each tree of the first and each of the second; right where they have the same leaves."""
    a, b = first.incidence, second.incidence
    twins = find_keys(second.table, first.table.keys)
    of_a = np.flatnonzero(twins != NO_CLADE)
    of_b = twins[of_a]
    spans = np.zeros((len(twins) + 1, 2), np.uint32)  # the last is that of NO_CLADE
    spans[of_a, 0], spans[of_a, 1] = starts, stops = b.starts[of_b], b.starts[of_b + 1]
    pairs = (a.starts[of_a + 1] - a.starts[of_a]) * (stops - starts)
    common = pairs > _COMMON * len(a.numbers) * len(b.numbers)
    spans[of_a[common]] = 0
    unshared = np.empty((len(a.numbers), len(b.numbers)))
    _multiply(a, b, spans, (_bit_sets(a, of_a[common]), _bit_sets(b, of_b[common])), unshared)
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
def _bit_sets(index: Incidence, clades: Integers) -> Keys:
    """For every 64 of these clades, a word for each tree."""
    words = np.zeros(((len(clades) + 63) // 64, len(index.numbers)), np.uint64)
    for bit, clade in enumerate(clades):
        for tree in index.holders[index.starts[clade] : index.starts[clade + 1]]:
            words[bit // 64, tree] |= np.uint64(1) << np.uint64(bit % 64)
    return words


@operation(types.int64)
def _bits_set(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@kernel
def _multiply(
    a: Incidence, b: Incidence, spans: Indices, bits: tuple[Keys, Keys], unshared: Floats
) -> None:
    """`spans` says where `b.holders` lists each clade of `a` that has no bit."""
    rare = np.empty((a.numbers.shape[1], 2), np.uint32)
    shared = np.zeros(unshared.shape[1], np.int64)
    for row in range(len(unshared)):
        for word in range(len(bits[0])):
            own, others = bits[0][word, row], bits[1][word]
            if own:
                for column in range(len(others)):
                    shared[column] += _bits_set(own & others[column])
        count = 0
        for clade in a.numbers[row]:  # without a branch, so that its reads overlap
            rare[count, 0], rare[count, 1] = start, stop = spans[clade, 0], spans[clade, 1]
            prefetch(b.holders, np.uint64(start))
            count += start < stop
        for clade in range(count):
            for at in range(rare[clade, 0], rare[clade, 1]):
                shared[b.holders[np.uint64(at)]] += 1
        target, clades = unshared[row], a.clades_of_tree[row]
        for column in range(len(target)):
            target[column] = np.int32(clades + b.clades_of_tree[column] - 2 * shared[column])
            shared[column] = 0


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
        for at in range(slots):
            in_one += (found_in[at] == 1) | (found_in[at] == 2)
            found_in[at] = 0
        unshared[pair] = in_one if rank[n] >= 2 else np.nan
    return unshared
