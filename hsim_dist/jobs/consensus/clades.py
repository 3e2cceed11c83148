"""The clades of trees on the same leaves: their counts, and the trees that sum them up.

A clade that is in over some share of all the trees is in over that share of some band of them. So a
band keeps the leaves of those clades alone, as slices of the leaf order of a tree that has them.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.clades.keys import (
    NO_CLADE,
    Keys,
    KeyTable,
    clade_keys,
    find_keys,
    leaf_keys,
    number_keys,
    tabulate_keys,
)
from hsim_dist.kernels.forest import Forest, by_step, unfolded
from hsim_dist.store.ensemble import Selection
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.tree import Tree

# Sums of weights or of logarithms that are equal on paper differ by less than this share.
ROUNDING = 1e-12


def _forest_and_keys(block: TreeBlock, unrooted: bool) -> tuple[Forest, Keys]:
    """Return the trees as a forest, and the key of each clade by tree and step from the root."""
    n = int(block.sizes[0])
    forest = unfolded(block.offsets, block.merges, block.counts, block.leaves, n - 1)
    added = by_step(block.offsets, block.added, n - 1)
    return forest, clade_keys(forest, added, leaf_keys(n), unrooted)


def find_clades(block: TreeBlock, unrooted: bool, known: KeyTable) -> Integers:
    """Give each tree's clades their number among the `known` keys, or `NO_CLADE`."""
    keys = _forest_and_keys(block, unrooted)[1]
    return find_keys(known, keys.reshape(-1, 2)).reshape(keys.shape[:2])


def sum_by_clade(clades: Integers, weights: Floats, count: int) -> Floats:
    """For each of `count` clades, sum the weights of the rows of `clades` that have it."""
    is_clade = clades != NO_CLADE
    return np.bincount(clades[is_clade], weights.repeat(is_clade.sum(axis=1)), count).astype(float)


class CladeCounts(NamedTuple):
    """A band's distinct clades, and the weight of the trees that have each.

    The clade `common[i]` has the `size[i]` leaves of `orders[witness[i]]` from `start[i]` on. Such
    a slice may run round the end.
    """

    keys: Keys
    counts: Floats
    common: Integers
    witness: Integers
    start: Integers
    size: Integers
    orders: Indices


def count_clades(block: TreeBlock, unrooted: bool, weights: Floats, share: float) -> CladeCounts:
    """Count a band's clades. Those in over this share of its trees are common.

    A split is held as its smaller side, or of equal sides as the one without leaf 0.
    """
    n, (forest, keys) = int(block.sizes[0]), _forest_and_keys(block, unrooted)
    numbers, firsts = number_keys(keys)
    counts = sum_by_clade(numbers, weights, len(firsts))
    common = np.flatnonzero(counts > share * weights.sum())
    tree, step = np.divmod(firsts[common], n - 1)
    trees, witness = np.unique(tree, return_inverse=True)
    orders = forest.order[trees]
    start, stop = forest.low[tree, step].astype(np.int64), forest.high[tree, step].astype(np.int64)
    if unrooted:
        first_leaf = orders.argmin(axis=1)[witness]
        is_larger = 2 * (stop - start) + ((start <= first_leaf) & (first_leaf < stop)) > n
        start, stop = np.where(is_larger, [stop, start + n], [start, stop])
    distinct = keys.reshape(-1, 2)[firsts]
    return CladeCounts(distinct, counts, common, witness, start, stop - start, orders)


class Clade(NamedTuple):
    """A slice of a tree's leaf order, which may run round its end."""

    order: Indices
    start: int
    size: int


def common_clades(bands: Iterable[CladeCounts]) -> tuple[Keys, list[Clade]]:
    """Return the keys and the leaves of the clades that are common in any band."""
    keys, clades = np.empty((0, 2), np.uint64), list[Clade]()
    for band in bands:
        is_new = find_keys(tabulate_keys(keys)[2], band.keys[band.common]) == NO_CLADE
        keys = np.concatenate([keys, band.keys[band.common[is_new]]])
        orders = {at: band.orders[at].copy() for at in set(band.witness[is_new].tolist())}
        slices = np.column_stack([band.witness, band.start, band.size])[is_new].tolist()
        clades += [Clade(orders[at], start, size) for at, start, size in slices]
    return keys, clades


def majority_tree(
    bands: Callable[[], Iterator[CladeCounts]], total: float, leaves: int
) -> tuple[Floats, Flags]:
    """Return the linkage of the clades with over half of the `total` weight, and its added rows.

    A clade is as high as it has leaves, less one, and an added row is as high as its clade.
    """
    keys, clades = common_clades(bands())
    table, counts = tabulate_keys(keys)[2], np.zeros(len(keys))
    for band in bands():
        counts += sum_by_clade(find_keys(table, band.keys)[:, None], band.counts, len(keys))
    kept = np.flatnonzero(2 * counts > total * (1 + ROUNDING)).tolist()
    # Clades of one size go by their keys, so that the order of the trees does not show in the rows.
    kept.sort(key=lambda at: (clades[at].size, keys[at, 0]))
    root = Clade(np.arange(leaves, dtype=np.uint32), 0, leaves)
    return _linked(leaves, [*(clades[at] for at in kept), root])


def _linked(n: int, clades: list[Clade]) -> tuple[Floats, Flags]:
    """Let each clade, smallest first, join its children in the order of their first leaves."""
    leader, node = list(range(n)), list(range(n))
    # The size of the largest slice that is linked already, by its leaf order and its start.
    linked: dict[tuple[int, int], int] = {}

    def first_leaf(leaf: int) -> int:
        while leader[leaf] != leaf:
            leader[leaf] = leader[leader[leaf]]
            leaf = leader[leaf]
        return leaf

    rows: list[tuple[int, int, int]] = []
    for order, start, size in clades:
        children, at = set(), start
        while at < start + size:
            children.add(first_leaf(int(order[at % n])))
            at += linked.get((id(order), at % n), 1)
        linked[id(order), start % n] = size
        first, *others = sorted(children)
        for other in others:
            rows.append((node[first], node[other], size - 1))
            leader[other], node[first] = first, n + len(rows) - 1
    linkage = Tree(rows).linkage
    return linkage, linkage[:, 3] - 1 < linkage[:, 2]


def most_credible_tree(
    bands: Iterable[CladeCounts], trees: Selection, weights: Floats, unrooted: bool
) -> tuple[int, TreeBlock, int]:
    """Find the first tree with the greatest product of clade frequencies.

    Returns its position, a block that holds it, and its index in that block.
    """
    by_band = [(band.keys, band.counts) for band in bands]
    numbers, firsts, table = tabulate_keys(np.concatenate([keys for keys, _ in by_band]))
    counts = np.bincount(numbers, np.concatenate([counts for _, counts in by_band]), len(firsts))
    # A tree costs minus the logarithm of its product. The last cost serves rows that are no clade.
    costs = np.append(-np.log(np.clip(counts / weights.sum(), np.finfo(float).tiny, 1)), 0)
    least, first = np.inf, 0
    for block in trees.blocks():
        by_tree = costs[find_clades(block, unrooted, table)].sum(axis=1)
        by_tree[weights[first : first + len(by_tree)] == 0] = np.inf
        if (as_low := by_tree.min() * (1 + ROUNDING) + ROUNDING) < least:
            least, tree = by_tree.min(), int(np.argmax(by_tree <= as_low))
            best = first + tree, block, tree
        first += len(by_tree)
    return best
