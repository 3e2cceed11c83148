"""Linkages in NumPy, MATLAB, zarr and text files."""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import (
    ARRAY_ADVICE,
    NOT_A_LINKAGE,
    Array,
    listed,
    mapped_array,
    natural_order,
    reading,
    refuse_past_memory,
    suffix_of,
)
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables.sheet import bad_cell, counts_up, is_numeral, is_word, numbers_of
from hsim_dist.formats.tables.sources import Rows, has_corner_gap, read_delimited
from hsim_dist.formats.tree_names import STOCK_NAMES, Found
from hsim_dist.limits import MAX_LEAVES, MAX_TREES
from hsim_dist.store.ensemble import open_ensemble
from hsim_dist.store.foreign import open_foreign
from hsim_dist.store.location import locate
from hsim_dist.store.manifest import ENSEMBLE
from hsim_dist.store.root import find_manifest
from hsim_dist.trees.linkage import headed_columns, heading_role, in_scipy_order
from hsim_dist.trees.tree import FILE, LOST_LENGTHS, NO_HEIGHTS, is_marked, leaf_name

# In an export, this member lists each tree's name, attributes and members, as JSON.
INDEX = "hsim_index"
# Version 3 is the first with branch lengths.
INDEX_VERSION = 3


def read_linkages(path: Path) -> Iterator[Found]:
    """Read the linkages in a zarr store or a file. One of an unknown suffix is read as text."""
    if path.is_dir():
        return _read_zarr(path)
    if suffix_of(path) == ".npy":
        return _trees_in_array(mapped_array(path), path)
    return {".npz": _read_npz, ".mat": _read_mat}.get(suffix_of(path), _read_text)(path)


def _trees_in_array(array: Any, path: Path, name: str = "") -> Iterator[Found]:
    """Read one linkage, or a stack of them along the first axis. The array may be on disk."""
    _refuse_oversized(array.shape, path)
    if len(array.shape) != 3:
        yield Found(np.asarray(array), name)
        return
    for position, linkage in enumerate(array):
        yield Found(linkage, name and f"{name}_{position}")


def _has_linkage_shape(shape: tuple[int, ...]) -> bool:
    """Say whether an array of this shape can be a linkage or a stack of them."""
    return len(shape) in (2, 3) and shape[-1] in (2, 3, 4) and 0 not in shape


def _refuse_oversized(shape: tuple[int, ...], path: Path) -> None:
    """Refuse a linkage or a stack that is past the limits, before it is read."""
    if len(shape) == 3 and shape[0] > MAX_TREES:
        raise InputError(f"{path} holds {shape[0]:,} trees; the limit is {MAX_TREES:,}.")
    if len(shape) in (2, 3) and shape[-2] >= MAX_LEAVES:
        raise InputError(f"{path} has {shape[-2] + 1:,} leaves; the limit is {MAX_LEAVES:,}.")
    refuse_past_memory(8 * math.prod(shape[-2:]), path)


def _trees_in_variables(variables: Mapping[str, Any], path: Path) -> Iterator[Found]:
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
        name = "" if len(keys) == 1 and key.lower() in STOCK_NAMES else key
        for position, tree in enumerate(_trees_in_array(variables[key], path, name)):
            given = leaf_name(names[position]) if names else tree.name
            yield Found(tree.merges, given, leaves, is_name_chosen=True)


def _kind(key: str, array: Any, path: Path) -> str:
    is_text = array.dtype.kind in "UST"
    if key == "leaves" or (key in ("labels", "names") and is_text):
        if (count := math.prod(array.shape)) > MAX_LEAVES:
            raise InputError(f"{path}: {key!r} has {count:,} entries; the limit is {MAX_LEAVES:,}.")
        return "names" if key == "names" else "leaves"
    shape = array.shape
    if is_text or not _has_linkage_shape(shape):
        return "other"
    _refuse_oversized(shape, path)
    # Narrow data has this shape too. A damaged linkage must still count, to be refused.
    ids = np.asarray(next(iter(array)) if len(shape) == 3 else array)[:, :2]
    if ids.dtype.kind not in "fiu" or 2 * np.count_nonzero(ids > np.floor(ids)) > ids.size:
        return "other"
    # Nearly every node is there once. One row, such as k = 1:3, is hardly meant as a tree.
    nodes = np.unique(ids[(ids == np.floor(ids)) & (np.abs(ids) <= ids.size)])
    return "trees" if len(ids) > 1 and 4 * len(nodes) >= 3 * ids.size else "doubtful"


def _read_npz(path: Path) -> Iterator[Found]:
    """Read the linkages in a NumPy archive, which may be an export."""
    with reading(path, "a NumPy archive", ARRAY_ADVICE), zipfile.ZipFile(path) as archive:
        arrays = _Archive(archive, path)
        is_export = f"{INDEX}.npy" in archive.namelist()
        yield from (_exported if is_export else _trees_in_variables)(arrays, path)


class _Archive(Mapping[str, Array]):
    """The arrays of an .npz. NumPy's own reader would first make room for any declared shape."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        self._members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, key: str) -> Array:
        npy, size = np.lib.format, self._members[key].file_size
        with self._archive.open(self._members[key]) as file:
            is_short = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (
                npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
            )(file)
            if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size:
                raise InputError(
                    f"{self._path} is damaged: {key!r} declares the shape {shape}, but has only "
                    f"{size:,} bytes."
                )
            refuse_past_memory(size, self._path)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)


def _exported(arrays: Mapping[str, Array], path: Path) -> Iterator[Found]:
    index = json.loads(arrays[INDEX].item())
    if index["version"] > INDEX_VERSION:
        raise InputError(
            f"{path} was exported by a later version of hsim_dist. Upgrade to read it."
        )
    leaves_key, leaves = None, None
    for entry in index["trees"]:
        if entry["leaves"] != leaves_key:
            leaves_key = entry["leaves"]
            leaves = leaves_key and _leaf_names(arrays[leaves_key])
        attrs = entry["attrs"]
        if index["version"] < 3 and FILE in attrs and not is_marked(attrs, NO_HEIGHTS):
            attrs.update([LOST_LENGTHS])
        added, lengths = (
            arrays[entry[key]] if key in entry else None for key in ("added", "lengths")
        )
        merges, name = arrays[entry["linkage"]], entry["name"] or ""
        yield Found(merges, name, leaves, attrs, is_name_chosen=True, added=added, lengths=lengths)


def _leaf_names(member: Array) -> tuple[str, ...]:
    """Read an array of names, or one JSON text where such an array would be mostly padding."""
    return tuple(member.tolist() if member.ndim else json.loads(member.item()))


def _read_mat(path: Path) -> Iterator[Found]:
    """Read the linkages among a MATLAB file's variables, cells and fields."""
    from scipy.io import loadmat

    refuse_past_memory(path.stat().st_size, path)
    with reading(path, "a MATLAB file", "Save it with save -v7."):
        saved = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    pairs = (pair for key, value in saved.items() for pair in _arrays(key, value))
    return _trees_in_variables(dict(pairs), path)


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
        yield name, np.strings.rstrip(value)  # A character matrix is padded with spaces.
    elif value.dtype != object:
        yield name, np.moveaxis(value, 2, 0) if value.ndim == 3 else value
    elif all(cell.dtype.kind == "U" for cell in value.flat):
        yield name, np.array(["".join(cell) for cell in value.ravel("F")])
    else:
        for position, cell in enumerate(value.ravel("F")):
            yield from _arrays(f"{name}_{position}", cell)


def _read_zarr(path: Path) -> Iterator[Found]:
    """Read an ensemble, or the linkages in a zarr store that another program wrote."""
    manifest = find_manifest(locate(path))
    if manifest and manifest.kind != ENSEMBLE:
        raise InputError(f"{path} is the result of a job, and holds no trees.")
    if manifest:
        return (Found(tree, tree.name or "", is_name_chosen=True) for tree in open_ensemble(path))
    attrs, arrays = open_foreign(path)
    if attrs.get("encoding-type") == "anndata":
        raise InputError(f"{path} is AnnData, and holds no linkage. {NOT_A_LINKAGE}")
    if "" in arrays and not _has_linkage_shape(arrays[""].shape):
        raise InputError(
            f"{path} has the shape {arrays[''].shape}. A linkage has n - 1 rows of 2 to 4 columns, "
            "and a stack has the trees along its first axis."
        )
    lists = {k: np.array(attrs[k]) for k in ("leaves", "names") if isinstance(attrs.get(k), list)}
    in_order = {key: arrays[key] for key in sorted(arrays, key=natural_order)}
    return _trees_in_variables(lists | in_order, path)


def _read_text(path: Path) -> Iterator[Found]:
    """Read a linkage from delimited text, by its headings if they are known."""
    sheet = read_delimited(path, TableOptions(), _is_header)
    columns = [column for column in sheet.columns if sheet.cells[column].notna().any()]
    headed = headed_columns(map(sheet.heading, columns))
    if not headed and not 2 <= len(columns) <= 5:
        raise InputError(
            f"{path} has {len(columns)} column(s), but a linkage has 2 to 4 and perhaps an index. "
            + NOT_A_LINKAGE
        )
    values = numbers_of(sheet, columns)
    if headed:
        used = list(headed.values())
    else:
        used = list(range(_starts_with_index(values, sheet.is_unheaded(columns[0])), len(columns)))
    for row, at in np.argwhere(np.isnan(values[:, used]))[:1]:
        advice = f"A linkage holds numbers only. {NOT_A_LINKAGE}"
        raise bad_cell(sheet, row, columns[used[at]], advice)
    if headed:
        if others := [name for at in columns if not heading_role(name := sheet.heading(at))]:
            warn(f"{path}: left out the columns that a linkage does not have: {listed(others)}.")
        yield Found(in_scipy_order(values, headed))
        return
    columns, values = columns[used[0] :], values[:, used]
    # pandas heads unnamed columns 0, 1, 2, which can also be a first merge. Leaf 1 merges once.
    if np.array_equal(values[0], range(len(columns))) and (values[1:, :2] == 1).any():
        values = values[1:]
    has_no_heights = len(columns) == 3 and heading_role(sheet.heading(columns[2])) == "size"
    yield Found(values[:, :2] if has_no_heights else values)


def _is_header(rows: Rows, source: str) -> bool:
    top = rows[0]
    words, numerals = sum(map(is_word, top)), sum(map(is_numeral, top))
    is_from_pandas = is_word(top[0]) and top[1:] == [str(at) for at in range(len(top) - 1)]
    return words > numerals or is_from_pandas or (has_corner_gap(rows) and len(rows) > 1)


def _starts_with_index(values: Floats, is_unheaded: bool) -> bool:
    """Tell an index by the other columns too, since a chain's first column also counts up."""
    first, columns = values[:, 0], values.shape[1]
    if columns == 5:
        return True
    if columns == 2 or not (np.isnan(first).all() or counts_up(first)):
        return False
    ends_with_count = columns < 4 or values[-1, 3] == len(values) + 1
    could_be_whole = not is_unheaded and ends_with_count and _are_all_nodes(values[:, :2])
    return _are_all_nodes(values[:, 1:3]) and not could_be_whole


def _are_all_nodes(ids: Floats) -> bool:
    """Say whether each node is here once, in any numbering: only R's has a gap, at 0."""
    in_order = np.sort(ids, axis=None)
    return counts_up(np.where(in_order < 0, in_order + 1, in_order)) and in_order[0] <= 1
