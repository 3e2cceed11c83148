"""A tree as a reader found it, and the trees among a file's named arrays."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Flags
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, refuse_past_memory
from hsim_dist.limits import MAX_LEAVES, MAX_TREES
from hsim_dist.trees.tree import leaf_name

# What people call a variable, or a tool a tree, when there is only one.
_SAY_NOTHING = {
    "", "z", "l", "h", "x", "t", "ans", "arr_0", "hc", "hclust", "fit", "link", "linkage",
    "linkages", "linkage_matrix", "children", "children_", "tree", "trees", "tree1", "untitled",
}  # fmt: skip


class Found(NamedTuple):
    """A reader gives `PickedLeaves` only for a tree that it has checked in full."""

    merges: Any
    name: str = ""
    leaves: Iterable[Any] | None = None
    attrs: Mapping[str, Any] = {}
    is_name_chosen: bool = False  # given to the tree on purpose, so kept whatever it is
    added: Flags | None = None


def telling_name(variable: str) -> str:
    """The name of a file's only variable, or nothing where the file's own name says more."""
    return "" if variable.lower() in _SAY_NOTHING else variable


def named(trees: Iterable[Found], stem: str) -> Iterator[Found]:
    """Trees without a name get the file's stem, and their position where there are several."""
    rest = iter(trees)
    first = list(islice(rest, 2))
    if len(first) == 1:
        name = first[0].name if first[0].is_name_chosen else telling_name(first[0].name)
        yield first[0]._replace(name=name or stem)
        return
    for position, tree in enumerate(chain(first, rest)):
        yield tree if tree.name else tree._replace(name=f"{stem}_{position}")


def trees_in_array(array: Any, path: Path, name: str = "") -> Iterator[Found]:
    """One linkage, or a stack of them along the first axis. The array may be on disk."""
    refuse_oversized(array.shape, path)
    if len(array.shape) != 3:
        yield Found(np.asarray(array), name)
        return
    for position, linkage in enumerate(array):
        yield Found(linkage, name and f"{name}_{position}")


def has_linkage_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and shape[-1] in (2, 3, 4) and 0 not in shape


def refuse_oversized(shape: tuple[int, ...], path: Path) -> None:
    if len(shape) == 3 and shape[0] > MAX_TREES:
        raise InputError(f"{path} holds {shape[0]:,} trees; the limit is {MAX_TREES:,}.")
    if len(shape) in (2, 3) and shape[-2] >= MAX_LEAVES:
        raise InputError(f"{path} has {shape[-2] + 1:,} leaves; the limit is {MAX_LEAVES:,}.")
    refuse_past_memory(8 * math.prod(shape[-2:]), path)


def trees_in_variables(variables: Mapping[str, Any], path: Path) -> Iterator[Found]:
    """`leaves` (or text `labels`) names the leaves, and `names` the trees of a single stack."""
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
    if key == "leaves" or (key == "labels" and is_text):
        return "leaves"
    if key == "names" and is_text:
        return "names"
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
