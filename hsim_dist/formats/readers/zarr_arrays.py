"""Linkages in a user's own zarr array or group, and the trees of an ensemble store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hsim_dist.errors import InputError
from hsim_dist.formats.files import natural_order
from hsim_dist.formats.readers.found import Found
from hsim_dist.formats.readers.variables import has_linkage_shape, trees_in_variables
from hsim_dist.store.ensemble import open_ensemble
from hsim_dist.store.foreign import open_foreign
from hsim_dist.store.location import locate
from hsim_dist.store.manifest import ENSEMBLE
from hsim_dist.store.root import find_manifest
from hsim_dist.trees.tree import added_merges


def read_zarr(path: Path) -> Iterator[Found]:
    manifest = find_manifest(locate(path))
    if manifest and manifest.kind != ENSEMBLE:
        raise InputError(f"{path} is the result of a job, and holds no trees.")
    return _own_trees(path) if manifest else _foreign_trees(path)


def _own_trees(path: Path) -> Iterator[Found]:
    for tree in open_ensemble(path):
        yield Found(
            tree.linkage,
            tree.name or "",
            tree.leaves,
            tree.attrs,
            is_name_chosen=True,
            added=added_merges(tree),
        )


def _foreign_trees(path: Path) -> Iterator[Found]:
    attrs, arrays = open_foreign(path)
    if "" in arrays and not has_linkage_shape(arrays[""].shape):
        raise InputError(
            f"{path} has the shape {arrays[''].shape}. A linkage has n - 1 rows of 2 to 4 columns, "
            "and a stack has the trees along its first axis."
        )
    lists = {k: np.array(attrs[k]) for k in ("leaves", "names") if isinstance(attrs.get(k), list)}
    in_order = {key: arrays[key] for key in sorted(arrays, key=natural_order)}
    return trees_in_variables(lists | in_order, path)
