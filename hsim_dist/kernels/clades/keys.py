"""A 128-bit key for each clade or split, and one number for each distinct key.

Each leaf has a random key, and a set of leaves has the exclusive or of theirs. Two different sets
get one key with a chance of 2**-128, and two different splits with twice that. So among a trillion
distinct clades, the chance that any two are confused is below 1e-14.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Forest
from hsim_dist.kernels.vectors import prefetch

# The last axis has the two halves of a key. The key 0 stands for no clade.
Keys = NDArray[np.uint64]

NO_CLADE = -1


def leaf_keys(leaves: int) -> Keys:
    """Return each leaf's key, which depends on its number alone, everywhere and for good."""
    stream = hashlib.shake_128(b"hsim_dist leaf keys").digest(16 * leaves)
    return np.frombuffer(stream, "<u8").reshape(leaves, 2).astype(np.uint64)


def clade_keys(forest: Forest, added: Flags, of_leaves: Keys, unrooted: bool) -> Keys:
    """Return, for each tree and step, the key of the cluster that the step parts.

    It is 0 for the root, for padding, and for the steps that were `added` to make the tree binary.
    With `unrooted`, a cluster and its complement among the tree's own leaves have one key, and
    each needs two leaves or more. No tree has a key twice.
    """
    keys = np.zeros((*forest.low.shape, 2), np.uint64)
    before = np.zeros((forest.order.shape[1] + 1, 2), np.uint64)
    _fill_keys(forest, added, of_leaves, unrooted, before, keys)
    return keys


@in_place_kernel
def _fill_keys(
    forest: Forest, added: Flags, of_leaves: Keys, unrooted: bool, before: Keys, keys: Keys
) -> None:
    trees, steps = forest.low.shape
    for tree in range(trees):
        n = forest.sizes[tree]
        _accumulate(forest.order[tree, :n], of_leaves, before)
        has_root_split = False
        for step in range(1, steps if steps < n else n - 1):
            low, high = forest.low[tree, step], forest.high[tree, step]
            if added[tree, step]:
                continue
            if unrooted:
                border = forest.middle[tree, 0]
                is_under_root = (low == 0 and high == border) or (low == border and high == n)
                if high - low > n - 2 or (is_under_root and has_root_split):
                    continue
                has_root_split |= is_under_root
            keys[tree, step, 0], keys[tree, step, 1] = key_of(before, low, high, n, unrooted)


class Branches(NamedTuple):
    """Trees as rows of branches, each above the leaves `order[low:high]`.

    A branch of length 0 counts as absent. Where only the clades matter, all others have length 1.
    """

    order: Indices
    sizes: Integers
    low: Indices
    high: Indices
    lengths: Floats


def lengths_by_branch(
    offsets: Integers, merges: Indices, counts: Indices, by_merge: Floats
) -> Floats:
    """Return the lengths above the first parts of each tree's steps, then above the second parts.

    The arguments are a block's. The root's two branches make one split, so the first gets both
    lengths. A tree with a length that is not finite gets NaN for all of them.
    """
    lengths = np.zeros((len(offsets) - 1, 2, np.diff(offsets).max() - 1))
    _sort_lengths(offsets, merges, counts, by_merge, lengths)
    lengths[~np.isfinite(lengths).all(axis=(1, 2))] = np.nan
    lengths[:, 0, 0] += lengths[:, 1, 0]
    lengths[:, 1, 0] = 0
    return lengths.reshape(len(lengths), -1)


@in_place_kernel
def _sort_lengths(
    offsets: Integers, merges: Indices, counts: Indices, by_merge: Floats, lengths: Floats
) -> None:
    for tree in range(len(lengths)):
        first, n = offsets[tree], offsets[tree + 1] - offsets[tree]
        for step in range(n - 1):
            row = first + n - 2 - step
            left = merges[row, 0] - n
            # A forest has the smaller part of each step first.
            swap = np.int64((left >= 0) & (2 * counts[first + left * (left >= 0)] > counts[row]))
            lengths[tree, 0, step] = by_merge[row, swap]
            lengths[tree, 1, step] = by_merge[row, 1 - swap]


def split_keys(branches: Branches, of_leaves: Keys) -> Keys:
    """Return the key of the split that each branch makes, tips too, or 0 for an absent branch."""
    keys = np.zeros((*branches.low.shape, 2), np.uint64)
    before = np.zeros((branches.order.shape[1] + 1, 2), np.uint64)
    _fill_split_keys(branches, of_leaves, before, keys)
    return keys


@in_place_kernel
def _fill_split_keys(branches: Branches, of_leaves: Keys, before: Keys, keys: Keys) -> None:
    for tree in range(len(keys)):
        n = branches.sizes[tree]
        _accumulate(branches.order[tree, :n], of_leaves, before)
        for branch in range(keys.shape[1]):
            if branches.lengths[tree, branch] != 0:
                low, high = branches.low[tree, branch], branches.high[tree, branch]
                keys[tree, branch, 0], keys[tree, branch, 1] = key_of(before, low, high, n, True)


@inner_kernel
def _accumulate(order: Indices, of_leaves: Keys, before: Keys) -> None:
    """Fill `before` with the key of the leaves before each place."""
    for place in range(len(order)):
        before[place + 1, 0] = before[place, 0] ^ of_leaves[order[place], 0]
        before[place + 1, 1] = before[place, 1] ^ of_leaves[order[place], 1]


@inner_kernel
def key_of(before: Keys, low: int, high: int, n: int, unrooted: bool) -> tuple[int, int]:
    """Return the key of a range of places. That of a split is the lesser of its two sides' keys."""
    key = before[high, 0] ^ before[low, 0], before[high, 1] ^ before[low, 1]
    other = key[0] ^ before[n, 0], key[1] ^ before[n, 1]
    is_less = (other[0] < key[0]) | ((other[0] == key[0]) & (other[1] < key[1]))
    return other if unrooted & is_less else key


class KeyTable(NamedTuple):
    """Distinct keys, and a hash table of their numbers counted from 1. Keys are random already."""

    keys: Keys
    slots: Indices


def number_keys(keys: Keys) -> tuple[Integers, Integers]:
    """Number the distinct keys from 0 as they first appear, with `NO_CLADE` for the key 0.

    Returns each key's number, in the shape of `keys` without its last axis, and for each number
    the flat position at which it first appears.
    """
    return tabulate_keys(keys)[:2]


def tabulate_keys(keys: Keys) -> tuple[Integers, Integers, KeyTable]:
    """Do as `number_keys` does, and also return the table in which `find_keys` looks."""
    flat = np.require(keys.reshape(-1, 2), requirements=["C", "W"])
    slots = np.zeros(1 << (3 * len(flat) // 2).bit_length(), np.uint32)
    table = KeyTable(np.empty_like(flat), slots)
    numbers, firsts = np.empty(len(flat), np.int64), np.empty(len(flat), np.int64)
    distinct = _look_up(table, flat, numbers, firsts, True)
    table = table._replace(keys=table.keys[:distinct])
    return numbers.reshape(keys.shape[:-1]), firsts[:distinct], table


def find_keys(table: KeyTable, keys: Keys) -> Integers:
    """Return each key's number in the table, or `NO_CLADE`."""
    numbers = np.empty(len(keys), np.int64)
    _look_up(table, keys, numbers, numbers[:0], False)
    return numbers


@in_place_kernel
def _look_up(table: KeyTable, keys: Keys, numbers: Integers, firsts: Integers, add: bool) -> int:
    """Fill in the keys' numbers, and return how many keys were added."""
    known, slots = table
    mask, added = np.uint64(len(slots) - 1), 0
    for position in range(len(keys)):
        if position + 24 < len(keys):
            prefetch(slots, keys[position + 24, 1] & mask)
        key = keys[position, 0], keys[position, 1]
        slot = key[1] & mask
        while slots[slot] and (known[slots[slot] - 1, 0], known[slots[slot] - 1, 1]) != key:
            slot = (slot + np.uint64(1)) & mask
        if add and not slots[slot] and (key[0] or key[1]):
            known[added, 0], known[added, 1] = key
            firsts[added] = position
            added += 1
            slots[slot] = added
        numbers[position] = np.int64(slots[slot]) - 1
    return added
