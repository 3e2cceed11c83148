"""Linkages in .npy and .npz files, the product's own export among them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hsim_dist.errors import InputError
from hsim_dist.formats.arrays import NO_OBJECTS, Array, mapped_array
from hsim_dist.formats.files import reading, refuse_past_memory
from hsim_dist.formats.readers.found import Found
from hsim_dist.formats.readers.variables import trees_in_array, trees_in_variables

# In an export, this member lists each tree's name, attributes and members, as JSON.
INDEX = "hsim_index"
INDEX_VERSION = 2


def read_npy(path: Path) -> Iterator[Found]:
    return trees_in_array(mapped_array(path), path)


def read_npz(path: Path) -> Iterator[Found]:
    with (
        reading(path, "a NumPy archive", NO_OBJECTS),
        np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as archive,
    ):
        assert archive.zip is not None
        refuse_past_memory(max((m.file_size for m in archive.zip.infolist()), default=0), path)
        yield from (_exported if INDEX in archive else trees_in_variables)(archive, path)


def _exported(archive: Any, path: Path) -> Iterator[Found]:
    index = json.loads(archive[INDEX].item())
    if index["version"] > INDEX_VERSION:
        raise InputError(
            f"{path} was exported by a later version of hsim_dist. Upgrade to read it."
        )
    leaves_key, leaves = None, None
    for entry in index["trees"]:
        if entry["leaves"] != leaves_key:
            leaves_key = entry["leaves"]
            leaves = leaves_key and _leaf_names(archive[leaves_key])
        merges = archive[entry["linkage"]]
        added = archive[entry["added"]] if "added" in entry else None
        name = entry["name"] or ""
        yield Found(merges, name, leaves, entry["attrs"], is_name_chosen=True, added=added)


def _leaf_names(member: Array) -> tuple[str, ...]:
    """An array of names, or one JSON text where such an array would be mostly padding."""
    return tuple(member.tolist() if member.ndim else json.loads(member.item()))
