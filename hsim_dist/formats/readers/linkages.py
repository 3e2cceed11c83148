"""Linkages in NumPy, MATLAB, zarr and text files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.formats.files import (
    NO_OBJECTS,
    Array,
    mapped_array,
    natural_order,
    reading,
    refuse_past_memory,
)
from hsim_dist.formats.readers.found import (
    Found,
    has_linkage_shape,
    trees_in_array,
    trees_in_variables,
)
from hsim_dist.formats.sheets.margins import Rows, has_corner_gap
from hsim_dist.formats.sheets.sheet import bad_cell, counts_up, is_numeral, is_word, numbers_of
from hsim_dist.formats.sheets.sources import read_delimited
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.store.ensemble import open_ensemble
from hsim_dist.store.foreign import open_foreign
from hsim_dist.store.location import locate
from hsim_dist.store.manifest import ENSEMBLE
from hsim_dist.store.root import find_manifest
from hsim_dist.trees.tree import added_merges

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


def read_mat(path: Path) -> Iterator[Found]:
    refuse_past_memory(path.stat().st_size, path)
    with reading(path, "a MATLAB file", "Save it with save -v7."):
        saved = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    pairs = (pair for key, value in saved.items() for pair in _arrays(key, value))
    return trees_in_variables(dict(pairs), path)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if not isinstance(value, np.ndarray):
        yield name, np.empty(0)
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays(f"{name}.{field}", value[field].item())
    elif value.dtype.names:
        for position, element in enumerate(value.ravel("F")):
            yield from _arrays(f"{name}_{position}", np.array(element))
    elif value.dtype.kind == "U":
        yield name, np.strings.rstrip(value)  # a character matrix is padded with spaces
    elif value.dtype != object:
        yield name, np.moveaxis(value, 2, 0) if value.ndim == 3 else value
    elif all(cell.dtype.kind == "U" for cell in value.flat):
        yield name, np.array(["".join(cell) for cell in value.ravel("F")])
    else:
        for position, cell in enumerate(value.ravel("F")):
            yield from _arrays(f"{name}_{position}", cell)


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


_NUMBERS_ONLY = (
    "A linkage holds numbers only. For a table of data use build, and for cluster labels score."
)
_SIZE_HEADINGS = {"size", "sizes", "count", "counts", "n", "n_leaves", "leaves", "members"}


def read_text_linkage(path: Path) -> Iterator[Found]:
    sheet = read_delimited(path, TableOptions(), _is_header)
    columns = [column for column in sheet.columns if sheet.cells[column].notna().any()]
    if not 2 <= len(columns) <= 5:
        raise InputError(
            f"{path} has {len(columns)} column(s), but a linkage has 2 to 4 and perhaps an index. "
            "To make trees from a table of data, use build; to hold cluster labels against trees, "
            "use score."
        )
    values = numbers_of(sheet, columns)
    start = int(_starts_with_index(values, sheet.is_unheaded(columns[0])))
    columns, values = columns[start:], values[:, start:]
    for row, column in np.argwhere(np.isnan(values))[:1]:
        raise bad_cell(sheet, row, columns[column], _NUMBERS_ONLY)
    # pandas heads unnamed columns 0, 1, 2, which can also be a first merge. Leaf 1 merges once.
    if np.array_equal(values[0], range(len(columns))) and (values[1:, :2] == 1).any():
        values = values[1:]
    has_no_heights = len(columns) == 3 and sheet.heading(columns[2]).lower() in _SIZE_HEADINGS
    yield Found(values[:, :2] if has_no_heights else values)


def _is_header(rows: Rows, source: str) -> bool:
    top = rows[0]
    words, numerals = sum(map(is_word, top)), sum(map(is_numeral, top))
    is_from_pandas = is_word(top[0]) and top[1:] == [str(at) for at in range(len(top) - 1)]
    return words > numerals or is_from_pandas or (has_corner_gap(rows) and len(rows) > 1)


def _starts_with_index(values: Floats, is_unheaded: bool) -> bool:
    """A chain's first column counts up too, so it takes the other columns to tell."""
    first, columns = values[:, 0], values.shape[1]
    if columns == 5:
        return True
    if columns == 2 or not (np.isnan(first).all() or counts_up(first)):
        return False
    ends_with_count = columns < 4 or values[-1, 3] == len(values) + 1
    could_be_whole = not is_unheaded and ends_with_count and _are_all_nodes(values[:, :2])
    return _are_all_nodes(values[:, 1:3]) and not could_be_whole


def _are_all_nodes(ids: Floats) -> bool:
    """Whether each node is here once, in any numbering: only R's has a gap, at 0."""
    in_order = np.sort(ids, axis=None)
    return counts_up(np.where(in_order < 0, in_order + 1, in_order)) and in_order[0] <= 1
