"""The tree whose clades get support: the majority-rule tree, or one that the user names."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.tree_files import read_trees
from hsim_dist.kernels.clades.keys import NO_CLADE, Keys, clade_keys, leaf_keys, number_keys
from hsim_dist.kernels.forest import by_step, unfolded
from hsim_dist.store.ensemble import Catalog, Ensemble
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.leaves import warn_of_unmatched
from hsim_dist.trees.tree import POSITIONAL_LEAVES, Tree, added_merges, as_tree, leaf_count

# The majority-rule tree: each band of trees counts its clades, and one task joins the counts.
#
# A clade that is in more than half of all trees is in more than half of some band. So a band keeps
# the leaves of such clades alone, as slices of the leaf order of a tree that has them.


class CladeCounts(NamedTuple):
    """A band's distinct clades, and the trees that have each. The clade `common[i]` is in over
    half of them, and has the `size[i]` leaves of `orders[witness[i]]` from `start[i]` on. Such a
    slice may run round the end."""

    keys: Keys
    counts: Indices
    common: Integers
    witness: Integers
    start: Integers
    size: Integers
    orders: Indices


def count_clades(block: TreeBlock, unrooted: bool) -> CladeCounts:
    """Of trees on the same leaves. A split is its smaller side, or that without leaf 0."""
    n = int(block.sizes[0])
    forest = unfolded(block.offsets, block.merges, block.counts, block.leaves, n - 1)
    keys = clade_keys(forest, by_step(block.offsets, block.added, n - 1), leaf_keys(n), unrooted)
    numbers, firsts = number_keys(keys)
    counts = np.bincount(numbers[numbers != NO_CLADE])
    common = np.flatnonzero(2 * counts > len(block.sizes))
    tree, step = np.divmod(firsts[common], n - 1)
    trees, witness = np.unique(tree, return_inverse=True)
    orders = forest.order[trees]
    start, stop = forest.low[tree, step].astype(np.int64), forest.high[tree, step].astype(np.int64)
    if unrooted:
        first_leaf = orders.argmin(axis=1)[witness]
        is_larger = 2 * (stop - start) + ((start <= first_leaf) & (first_leaf < stop)) > n
        start, stop = np.where(is_larger, [stop, start + n], [start, stop])
    distinct = keys.reshape(-1, 2)[firsts]
    return CladeCounts(
        distinct, counts.astype(np.uint32), common, witness, start, stop - start, orders
    )


def majority_tree(
    bands: Callable[[], Iterator[CladeCounts]], trees: int, leaves: int
) -> tuple[Floats, Flags]:
    """The linkage, and the rows that were added to make it binary. Bands are read one at a time.

    A clade is as high as it has leaves, less one, and an added row as high as its clade.
    """
    listed = np.concatenate([band.keys[band.common] for band in bands()])
    candidates = listed[number_keys(listed)[1]]
    counts, has_leaves = np.zeros(len(candidates), np.int64), np.zeros(len(candidates), bool)
    slices: list[tuple[int, int, int, _Order]] = []
    for band in bands():
        numbers = number_keys(np.concatenate([candidates, band.keys]))[0][len(candidates) :]
        is_candidate = numbers < len(candidates)
        counts[numbers[is_candidate]] += band.counts[is_candidate]
        common, orders = numbers[band.common], [_Order(order.copy(), {}) for order in band.orders]
        new = np.column_stack([common, band.size, band.start, band.witness])[~has_leaves[common]]
        slices += [(number, size, start, orders[at]) for number, size, start, at in new.tolist()]
        has_leaves[common] = True
    # By size, and then by key, so that the order of the trees does not show in the rows.
    kept = [each for each in slices if 2 * counts[each[0]] > trees]
    kept.sort(key=lambda each: (each[1], candidates[each[0], 0]))
    whole = _Order(np.arange(leaves, dtype=np.uint32), {})
    return _linked(leaves, [*(each[1:] for each in kept), (leaves, 0, whole)])


class _Order(NamedTuple):
    """A tree's leaf order, and the length of each slice of it that is linked, by its start."""

    leaves: Indices
    linked: dict[int, int]

    def one_leaf_of_each_part(self, start: int, size: int) -> Iterator[int]:
        n, place = len(self.leaves), start
        while place < start + size:
            yield int(self.leaves[place % n])
            place += self.linked.get(place % n, 1)
        self.linked[start % n] = size


def _linked(n: int, clades: list[tuple[int, int, _Order]]) -> tuple[Floats, Flags]:
    """Each clade, smallest first, joins its children in the order of their first leaves."""
    leader, node = list(range(n)), list(range(n))

    def first_leaf(leaf: int) -> int:
        while leader[leaf] != leaf:
            leader[leaf] = leader[leader[leaf]]
            leaf = leader[leaf]
        return leaf

    rows: list[tuple[int, int, int]] = []
    for size, start, order in clades:
        first, *others = sorted(set(map(first_leaf, order.one_leaf_of_each_part(start, size))))
        for other in others:
            rows.append((node[first], node[other], size - 1))
            leader[other], node[first] = first, n + len(rows) - 1
    linkage = Tree(rows).linkage
    return linkage, linkage[:, 3] - 1 < linkage[:, 2]


@dataclass(frozen=True)
class Numbering:
    """The result's leaves: the reference's in its own order, then the rest of the ensemble's.

    `numbers` has the place in `names` of each leaf of the ensemble.
    """

    names: list[str]
    numbers: Indices


def reference_of(given: Any, catalog: Catalog) -> Tree | None:
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        return as_tree(given, "reference")
    ensemble = Ensemble(catalog)
    if isinstance(given, str) and given in catalog.positions:
        return ensemble[given]
    if not Path(given).expanduser().exists():
        raise InputError(
            f"The reference {str(given)!r} is neither a file nor a tree of the ensemble, whose "
            f"trees are {listed(ensemble.names)}."
        )
    trees = read_trees(given)
    if len(trees) != 1:
        raise InputError(f"{given} holds {len(trees):,} trees, and a reference is one tree.")
    return trees[0]


def numbering_of(catalog: Catalog, reference: Tree | None) -> Numbering:
    index, own = catalog.leaf_index(), np.empty(0, np.uint32)
    if reference is not None:
        own = index.add_tree(_with_row_numbers(reference, catalog))
        warn_of_unmatched(catalog.leaf_names, reference.leaves or ())
        _check_overlap(own, catalog.universe)
    order = np.concatenate([own, np.setdiff1d(np.arange(len(index)), own)])
    names = index.names or [str(number) for number in range(len(index))]
    numbers = order.argsort()[: catalog.universe].astype(np.uint32)
    return Numbering([names[number] for number in order.tolist()], numbers)


def identify_reference(reference: Tree | None) -> dict[str, Any] | None:
    if reference is None:
        return None
    digest = hashlib.sha256(repr(reference.leaves).encode())
    digest.update(reference.linkage.astype("<f8").tobytes() + added_merges(reference).tobytes())
    return {"leaves": leaf_count(reference), "fingerprint": digest.hexdigest()[:32]}


def _with_row_numbers(reference: Tree, catalog: Catalog) -> Tree:
    """Resampled trees may all have missed the last rows of the table that the reference is of."""
    rows = leaf_count(reference)
    if reference.leaves or rows <= catalog.universe or not catalog.marked(POSITIONAL_LEAVES).all():
        return reference
    return Tree(reference, range(rows), attrs=dict([POSITIONAL_LEAVES]))


def _check_overlap(own: Indices, universe: int) -> None:
    shared = int(np.count_nonzero(own < universe))
    if shared < 2:
        raise InputError(
            f"The reference shares {shared} of its {len(own):,} leaves with the trees, so none of "
            "its clades can be looked for. Leaves are matched by name."
        )
    if shared < len(own):
        warn(f"No tree has {len(own) - shared:,} of the reference's {len(own):,} leaves.")
    if shared < universe:
        warn(
            f"The reference lacks {universe - shared:,} of the trees' {universe:,} leaves, which "
            "therefore count for no clade's support."
        )
