"""Whether a tree is one that an ensemble already has, so that an import can be run again."""

import numpy as np

from hsim_dist.store.ensemble import Ensemble, open_catalog
from hsim_dist.trees.tree import FILE, UNROOTED, Attribute, Tree, added_merges

# What a reader notes of a tree's file. Release 0.1 noted neither.
FILE_ATTRIBUTES = (FILE, UNROOTED[0])


def is_twin(ensemble: Ensemble, position: int, tree: Tree, digest: str) -> bool:
    """`digest` is the tree's, on the ensemble's numbering of the leaves."""
    catalog = open_catalog(ensemble)
    if _own(catalog.attrs_of(position)) != _own(tree.attrs):
        return False
    if catalog.digests[position] == digest:
        return True
    return bool(catalog.lacks_polytomies[position]) and is_reading_of(ensemble[position], tree)


def is_reading_of(stored: Tree, tree: Tree) -> bool:
    """Whether `stored` is `tree`, or is what release 0.1 made of the same Newick text.

    That release took tied merges in the order of the file, so only the true clades must agree.
    """
    if stored.leaves != tree.leaves or stored.linkage.shape != tree.linkage.shape:
        return False
    if np.array_equal(stored.linkage, tree.linkage):
        return True
    return FILE in tree.attrs and _runs(tree) <= _runs(stored)


def _runs(tree: Tree) -> set[tuple[int, int, float, float]]:
    """Each clade's first leaf, last leaf, height and size. In Newick, its leaves are a run."""
    first = list(range(len(tree.linkage) + 1))
    last, runs = first.copy(), set()
    rows = zip(tree.linkage.tolist(), added_merges(tree).tolist(), strict=True)
    for (left, right, height, size), is_added in rows:
        first.append(min(first[int(left)], first[int(right)]))
        last.append(max(last[int(left)], last[int(right)]))
        if not is_added:
            runs.add((first[-1], last[-1], height, size))
    return runs


def _own(attrs: dict[str, Attribute]) -> dict[str, Attribute]:
    return {key: value for key, value in attrs.items() if key not in FILE_ATTRIBUTES}
