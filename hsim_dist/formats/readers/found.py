"""A tree as a reader found it, and the trees among a file's named arrays."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, refuse_past_memory
from hsim_dist.limits import MAX_LEAVES, MAX_TREES
from hsim_dist.trees.tree import Tree, leaf_name, picked_leaves, tree_with_polytomies

NOT_A_LINKAGE = (
    "To make trees from a table of data, use build. To read columns of labels as trees, give "
    "`partitions` or `ranks`; to hold labels against trees, use score."
)

# What people call a variable, or a tool a tree, when there is only one.
_SAY_NOTHING = {
    "", "z", "l", "h", "x", "t", "ans", "arr_0", "hc", "hclust", "fit", "link", "linkage",
    "linkages", "linkage_matrix", "children", "children_", "tree", "trees", "tree1", "untitled",
}  # fmt: skip


class Found(NamedTuple):
    """The parts of a tree. `merges` is a Tree where the reader has checked it in full."""

    merges: Any
    name: str = ""
    leaves: Iterable[Any] | None = None
    attrs: Mapping[str, Any] = {}
    # The name was given to the tree on purpose, so it is kept whatever it is.
    is_name_chosen: bool = False
    added: Flags | None = None
    lengths: Floats | None = None

    def tree(self, leaves: Iterable[Any] | None) -> Tree:
        """Check the parts and make the tree. `leaves` is used if it has no names of its own."""
        if isinstance(self.merges, Tree):
            self.merges.name = self.name
            is_whole = leaves is None or self.has_leaves
            return self.merges if is_whole else Tree(self.merges, leaves)
        parts = self.leaves if self.has_leaves else leaves, self.name, self.attrs, self.lengths
        if self.added is None:
            return Tree(self.merges, *parts)
        return tree_with_polytomies(self.merges, self.added, *parts)

    @property
    def has_leaves(self) -> bool:
        """Whether the leaves have names."""
        if isinstance(self.merges, Tree):
            return picked_leaves(self.merges) is not None or self.merges.leaves is not None
        return self.leaves is not None


def telling_name(variable: str) -> str:
    """Give the name of a file's only variable, or nothing where the file's name says more."""
    return "" if variable.lower() in _SAY_NOTHING else variable


def named(trees: Iterable[Found], stem: str) -> Iterator[Found]:
    """Give trees without a name the file's stem, and their position if there are several."""
    rest = iter(trees)
    first = list(islice(rest, 2))
    if len(first) == 1:
        name = first[0].name if first[0].is_name_chosen else telling_name(first[0].name)
        yield first[0]._replace(name=name or stem)
        return
    for position, tree in enumerate(chain(first, rest)):
        yield tree if tree.name else tree._replace(name=f"{stem}_{position}")


def trees_in_array(array: Any, path: Path, name: str = "") -> Iterator[Found]:
    """Read one linkage, or a stack of them along the first axis. The array may be on disk."""
    refuse_oversized(array.shape, path)
    if len(array.shape) != 3:
        yield Found(np.asarray(array), name)
        return
    for position, linkage in enumerate(array):
        yield Found(linkage, name and f"{name}_{position}")


def has_linkage_shape(shape: tuple[int, ...]) -> bool:
    """Say whether an array of this shape can be a linkage or a stack of them."""
    return len(shape) in (2, 3) and shape[-1] in (2, 3, 4) and 0 not in shape


def refuse_oversized(shape: tuple[int, ...], path: Path) -> None:
    """Refuse a linkage or a stack that is past the limits, before it is read."""
    if len(shape) == 3 and shape[0] > MAX_TREES:
        raise InputError(f"{path} holds {shape[0]:,} trees; the limit is {MAX_TREES:,}.")
    if len(shape) in (2, 3) and shape[-2] >= MAX_LEAVES:
        raise InputError(f"{path} has {shape[-2] + 1:,} leaves; the limit is {MAX_LEAVES:,}.")
    refuse_past_memory(8 * math.prod(shape[-2:]), path)


def trees_in_variables(variables: Mapping[str, Any], path: Path) -> Iterator[Found]:
    """Read the linkages among named arrays.

    `leaves`, or `labels` if it is text, names the leaves, and `names` the trees of a single stack.
    """
    kinds = {key: _kind(key, variables[key], path) for key in variables}
    # Without a clear tree the doubtful ones are tried, so that a refusal names the faulty row.
    wanted = "trees" if "trees" in kinds.values() else "doubtful"
    keys = [key for key, kind in kinds.items() if kind == wanted]
    if not keys:
        raise InputError(
            f"{path} holds no linkage, which has n - 1 rows of 2 to 4 columns. "
            f"It holds: {listed(kinds) or 'no array'}."
        )
    leaves_key = next((key for key in ("leaves", "labels") if kinds.get(key) == "leaves"), None)
    leaves = None if leaves_key is None else np.asarray(variables[leaves_key]).ravel().tolist()
    names = None
    if len(keys) == 1 and kinds.get("names") == "names" and len(variables[keys[0]].shape) == 3:
        names = np.asarray(variables["names"]).ravel().astype(object).tolist()
        if len(names) != variables[keys[0]].shape[0]:
            raise InputError(f"{path}: 'names' has {len(names):,} entries, not one for each tree.")
    used = {*keys, leaves_key, "names" if names else None}
    if unused := [key for key in kinds if key not in used]:
        warn(f"{path}: left out what is not a linkage: {listed(unused)}.")
    for key in keys:
        name = key if len(keys) > 1 else telling_name(key)
        for position, tree in enumerate(trees_in_array(variables[key], path, name)):
            given = leaf_name(names[position]) if names else tree.name
            yield Found(tree.merges, given, leaves, is_name_chosen=True)


def _kind(key: str, array: Any, path: Path) -> str:
    is_text = array.dtype.kind in "UST"
    if key == "leaves" or (key in ("labels", "names") and is_text):
        if (count := math.prod(array.shape)) > MAX_LEAVES:
            raise InputError(f"{path}: {key!r} has {count:,} entries; the limit is {MAX_LEAVES:,}.")
        return "names" if key == "names" else "leaves"
    shape = array.shape
    if is_text or not has_linkage_shape(shape):
        return "other"
    refuse_oversized(shape, path)
    # Narrow data has this shape too. A damaged linkage must still count, to be refused.
    ids = np.asarray(next(iter(array)) if len(shape) == 3 else array)[:, :2]
    if ids.dtype.kind not in "fiu" or 2 * np.count_nonzero(ids > np.floor(ids)) > ids.size:
        return "other"
    # Nearly every node is there once. One row, such as k = 1:3, is hardly meant as a tree.
    nodes = np.unique(ids[(ids == np.floor(ids)) & (np.abs(ids) <= ids.size)])
    return "trees" if len(ids) > 1 and 4 * len(nodes) >= 3 * ids.size else "doubtful"
