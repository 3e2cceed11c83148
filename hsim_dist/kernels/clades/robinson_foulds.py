"""How many clades are in just one of two trees, for sets of trees and for single pairs."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.clades.keys import NO_CLADE, Keys, KeyTable, find_keys, tabulate_keys
from hsim_dist.kernels.compiling import in_place_kernel
from hsim_dist.kernels.forest import Forest, Pairs
from hsim_dist.kernels.vectors import operation, prefetch

# How many clades are in just one of two trees, for all the pairs of two sets of trees.
#
# With I as the trees-by-clades incidence matrix, the shared clades of all pairs are I times its
# transpose. Most clades are in few trees and a few are in most, so the product is taken from lists
# of trees for the first kind and from bit sets for the second.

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
    bits = _bit_sets(a, of_a[common]), _bit_sets(b, of_b[common])
    room = np.empty((a.numbers.shape[1], 2), np.uint32), np.zeros(len(b.numbers), np.int64)
    _multiply(a, b, spans, bits, room, unshared)
    return unshared


def _holders(numbers: Integers, clades: int) -> tuple[Integers, Indices]:
    # Counted two places on, so that filling the lists moves each start to where it belongs.
    starts = np.zeros(clades + 2, np.int64)
    holders = np.empty(numbers.size, np.uint32)
    _list_holders(numbers, starts, holders)
    return starts[:-1], holders


@in_place_kernel
def _list_holders(numbers: Integers, starts: Integers, holders: Indices) -> None:
    for tree in range(len(numbers)):
        for clade in numbers[tree]:
            starts[clade + 2] += clade != NO_CLADE
    for clade in range(2, len(starts)):
        starts[clade] += starts[clade - 1]
    for tree in range(len(numbers)):
        for clade in numbers[tree]:
            if clade != NO_CLADE:
                holders[starts[clade + 1]] = tree
                starts[clade + 1] += 1


def _bit_sets(trees: Incidence, clades: Integers) -> Keys:
    """For every 64 of these clades, a word for each tree."""
    words = np.zeros((-(-len(clades) // 64), len(trees.numbers)), np.uint64)
    _set_bits(trees.starts, trees.holders, clades, words)
    return words


@in_place_kernel
def _set_bits(starts: Integers, holders: Indices, clades: Integers, words: Keys) -> None:
    for bit in range(len(clades)):
        for at in range(starts[clades[bit]], starts[clades[bit] + 1]):
            words[bit // 64, holders[at]] |= np.uint64(1) << np.uint64(bit % 64)


@operation(types.int64)
def _count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@in_place_kernel
def _multiply(
    a: Incidence,
    b: Incidence,
    spans: Indices,
    bits: tuple[Keys, Keys],
    room: tuple[Indices, Integers],
    unshared: Floats,
) -> None:
    """`spans` says where `b.holders` lists each clade of `a` that has no bit."""
    rare, shared = room
    for row in range(len(unshared)):
        for word in range(len(bits[0])):
            own, others = bits[0][word, row], bits[1][word]
            if own:
                for column in range(len(others)):
                    shared[column] += _count_bits(own & others[column])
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
