"""A 128-bit key for each clade or split, and one number for each distinct key.

Each leaf has a random key, and a set of leaves has the exclusive or of theirs. Two different sets
get one key with a chance of 2**-128, and two different splits with twice that. So among a trillion
distinct clades, the chance that any two are confused is below 1e-14.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.forest import Forest

# The last axis has the two halves of a key. The key 0 stands for no clade.
Keys = NDArray[np.uint64]

NO_CLADE = -1


def leaf_keys(leaves: int) -> Keys:
    """A leaf's key depends on its number alone, on every machine and in every release."""
    stream = hashlib.shake_128(b"hsim_dist leaf keys").digest(16 * leaves)
    return np.frombuffer(stream, "<u8").reshape(leaves, 2).astype(np.uint64)


@kernel
def leaf_set_keys(forest: Forest, of_leaves: Keys) -> Keys:
    """For each tree, the key of all its leaves."""
    keys = np.zeros((len(forest.sizes), 2), np.uint64)
    for tree in range(len(keys)):
        for leaf in forest.order[tree, : forest.sizes[tree]]:
            keys[tree, 0] ^= of_leaves[leaf, 0]
            keys[tree, 1] ^= of_leaves[leaf, 1]
    return keys


@kernel
def clade_keys(forest: Forest, added: Flags, of_leaves: Keys, unrooted: bool) -> Keys:
    """For each tree and step, the key of the cluster that the step parts.

    It is 0 for the root, for padding, and for the steps that were `added` to make the tree binary.
    With `unrooted`, a cluster and its complement among the tree's own leaves have one key, and
    each needs two leaves or more. No tree has a key twice.
    """
    trees, steps = forest.low.shape
    keys = np.zeros((trees, steps, 2), np.uint64)
    before = np.zeros((forest.order.shape[1] + 1, 2), np.uint64)
    for tree in range(trees):
        n, order = forest.sizes[tree], forest.order[tree]
        for place in range(n):
            before[place + 1, 0] = before[place, 0] ^ of_leaves[order[place], 0]
            before[place + 1, 1] = before[place, 1] ^ of_leaves[order[place], 1]
        has_root_split = False
        for step in range(1, min(steps, n - 1)):
            low, high = forest.low[tree, step], forest.high[tree, step]
            if added[tree, step]:
                continue
            first, second = before[high, 0] ^ before[low, 0], before[high, 1] ^ before[low, 1]
            if unrooted:
                border = forest.middle[tree, 0]
                is_under_root = (low == 0 and high == border) or (low == border and high == n)
                if high - low > n - 2 or (is_under_root and has_root_split):
                    continue
                has_root_split |= is_under_root
                if (first ^ before[n, 0], second ^ before[n, 1]) < (first, second):
                    first, second = first ^ before[n, 0], second ^ before[n, 1]
            keys[tree, step, 0], keys[tree, step, 1] = first, second
    return keys


def number_keys(keys: Keys) -> tuple[Integers, Integers]:
    """Number the distinct keys from 0 as they first appear, with `NO_CLADE` for the key 0.

    Returns each key's number, in the shape of `keys` without its last axis, and for each number
    the flat position at which it first appears.
    """
    flat = np.require(keys.reshape(-1, 2), requirements=["C", "W"])
    slots = np.zeros(1 << (2 * len(flat)).bit_length(), np.uint32)
    numbers, firsts = np.empty((2, len(flat)), np.int64)
    distinct = _number(flat, slots, numbers, firsts)
    return numbers.reshape(keys.shape[:-1]), firsts[:distinct].copy()


@kernel
def _number(keys: Keys, slots: NDArray[np.uint32], numbers: Integers, firsts: Integers) -> int:
    """`slots` is a hash table of positions, counted from 1. The keys are random already."""
    mask, distinct = len(slots) - 1, 0
    for position in range(len(keys)):
        first, second = keys[position, 0], keys[position, 1]
        if first == 0 and second == 0:
            numbers[position] = NO_CLADE
            continue
        slot = np.int64(second) & mask
        while slots[slot] and (
            keys[slots[slot] - 1, 0] != first or keys[slots[slot] - 1, 1] != second
        ):
            slot = (slot + 1) & mask
        if slots[slot]:
            numbers[position] = numbers[slots[slot] - 1]
        else:
            slots[slot], numbers[position], firsts[distinct] = position + 1, distinct, position
            distinct += 1
    return distinct
