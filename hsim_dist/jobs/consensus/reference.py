"""The tree that a user gives in place of a summary tree, and the order that it gives the leaves."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Indices
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.tree_files import read_trees
from hsim_dist.store.ensemble import Catalog, Ensemble
from hsim_dist.trees.leaves import warn_of_unmatched
from hsim_dist.trees.tree import POSITIONAL_LEAVES, Tree, added_merges, as_tree, leaf_count


class Numbering(NamedTuple):
    """The result's leaves: the reference's in its own order, and then the rest of the ensemble's.

    `numbers` has the index in `names` of each leaf of the ensemble.
    """

    names: list[str]
    numbers: Indices


def reference_of(given: Any, catalog: Catalog) -> Tree | None:
    """Find the tree that the option means: a Tree, a tree of the ensemble, or one in a file."""
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        return as_tree(given, "reference")
    if isinstance(given, str) and given in catalog.positions:
        return Ensemble(catalog)[given]
    if not Path(given).expanduser().exists():
        raise InputError(
            f"The reference {str(given)!r} is neither a file nor a tree of the ensemble, whose "
            f"trees are {listed(catalog.names)}."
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


def identify_reference(reference: Tree | None) -> dict[str, Any]:
    """Give the entries of a result's inputs. Lengths are apart, since no task depends on them."""
    if reference is None:
        return {"reference": None}
    digest = hashlib.sha256(repr(reference.leaves).encode())
    digest.update(reference.linkage.astype("<f8").tobytes() + added_merges(reference).tobytes())
    shape = {"leaves": leaf_count(reference), "fingerprint": digest.hexdigest()[:32]}
    if (lengths := reference.lengths) is None:
        return {"reference": shape}
    digest.update(lengths.astype("<f8").tobytes())
    return {"reference": shape, "reference_lengths": digest.hexdigest()[:32]}


def _with_row_numbers(reference: Tree, catalog: Catalog) -> Tree:
    """Name the leaves by their rows, where resampled trees have all missed a table's last rows."""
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
