"""The way back: a store's trees or numbers as a file that other programs read."""

import json
import zipfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import FilePath, listed, replacing
from hsim_dist.formats.newick_text import file_text
from hsim_dist.formats.options import ExportKeywords, ExportOptions
from hsim_dist.formats.readers.linkages import INDEX, INDEX_VERSION
from hsim_dist.formats.result_tables import (
    CLUSTERINGS,
    TABLE_SUFFIXES,
    default_variables,
    export_table,
    supported_tree,
    tidy_blocks,
    write_tables,
)
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.options import takes, unknown
from hsim_dist.store.ensemble import Ensemble, open_catalog, open_ensemble
from hsim_dist.store.legacy import overstates_transfer
from hsim_dist.store.location import StoreLike, is_store_like, locate
from hsim_dist.store.manifest import ENSEMBLE
from hsim_dist.store.result import open_result
from hsim_dist.store.root import read_manifest
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import (
    FILE,
    RANKS,
    Tree,
    added_merges,
    attributes_to_store,
    has_lost_lengths,
)

_NEXUS_SUFFIXES = (".nex", ".nexus", ".nxs")
_TEXT_SUFFIXES = (".nwk", ".newick", ".tre", ".tree", ".trees", *_NEXUS_SUFFIXES)
# An array of names may be padded with this many characters.
_HARMLESS_PADDING = 2**16


@takes(ExportOptions)
def export(
    store: StoreLike | Ensemble | xr.Dataset, path: FilePath, **options: Unpack[ExportKeywords]
) -> None:
    """Write a result or an ensemble as a plain file, which replaces any file of that name.

    Parameters
    ----------
    store
        A store, an open ensemble, or a result that a job returned.
    path
        The file to write. Its suffix gives the format: .csv or .parquet for a result, .npz for an
        ensemble, and .nwk or .nex for an ensemble or the tree of a study or a consensus.
    """
    chosen, source = ExportOptions.checked(options), _opened(store, path)
    path = Path(path).expanduser()
    if isinstance(source, Ensemble):
        _refuse_unused(chosen, "an ensemble", *ExportOptions.model_fields)
        _export_ensemble(source, path)
    elif source.attrs.get("kind") in CLUSTERINGS and not chosen.metrics:
        _export_clustering(source, path, chosen)
    else:
        _refuse_unused(chosen, "an export of variables", "table", "support")
        names = _chosen_variables(source, chosen.metrics)
        _warn_of_old_transfer(source, names)
        write_tables(tidy_blocks(source, names, _chosen_levels(source, chosen.levels)), path)


def _opened(store: StoreLike | Ensemble | xr.Dataset, path: FilePath) -> Ensemble | xr.Dataset:
    if "://" in str(path):
        raise InputError(f"{path}: an export is written to a local file. Give its path.")
    if isinstance(store, xr.Dataset):
        if "options" not in store.attrs:
            raise InputError("This Dataset is not the result of a job. Use its to_dataframe().")
        return store
    if not isinstance(store, Ensemble) and not is_store_like(store):
        raise InputError(
            f"A {type(store).__name__} cannot be exported. Give a store, an open ensemble or a "
            "result; write_ensemble makes a store of trees."
        )
    location = open_catalog(store).location if isinstance(store, Ensemble) else locate(store)
    if location.holds(locate(path)):
        raise InputError(f"{path} is inside the store. Choose another place.")
    if isinstance(store, Ensemble):
        return store
    return open_ensemble(store) if read_manifest(location).kind == ENSEMBLE else open_result(store)


def _export_ensemble(ensemble: Ensemble, path: Path) -> None:
    suffix, catalog = path.suffix.lower(), open_catalog(ensemble)
    if suffix == ".npz":
        with replacing(path) as temporary:
            _write_npz(_with_warnings(ensemble, is_text=False), temporary)
    elif suffix in _TEXT_SUFFIXES:
        same_leaves = bool(catalog.sizes.min() == catalog.universe)
        trees = _with_warnings(ensemble, is_text=True)
        _write_text(path, trees, catalog.spelled_leaves(), same_leaves)
    else:
        raise InputError(
            f"{path}: an ensemble is exported as .npz, as Newick (.nwk) or as NEXUS (.nex)."
        )


def _with_warnings(trees: Iterable[Tree], is_text: bool) -> Iterator[Tree]:
    """Pass the trees on, and then warn of what their export lacks."""
    unordered, without_lengths = [], []
    for tree in trees:
        yield tree
        if has_lost_lengths(tree):
            without_lengths.append(tree.name)
        # Ties that were read from Newick are in the order that reading gives them again.
        is_linkage = FILE not in tree.attrs and RANKS not in tree.attrs
        if is_text and is_linkage and (np.diff(tree.linkage[:, 2]) <= 0).any():
            unordered.append(tree.name)
    if without_lengths:
        warn(
            f"The branch lengths of {listed(without_lengths, 3)} were not kept when an earlier "
            "release imported them. The export has only their heights, which give other lengths "
            "unless a tree is ultrametric. Import the files again with `overwrite=True`."
        )
    if unordered:
        warn(
            "Newick does not keep the order of tied or falling merges, so tied cuts may come back "
            f"differently for {listed(unordered)}. An .npz keeps it."
        )


def _write_text(
    path: Path,
    trees: Iterable[Tree],
    taxa: Sequence[str],
    same_leaves: bool,
    supports: Mapping[str, Floats] | None = None,
) -> None:
    is_nexus = path.suffix.lower() in _NEXUS_SUFFIXES
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(file_text(trees, is_nexus, taxa, same_leaves, supports))


def _write_npz(trees: Iterable[Tree], path: Path) -> None:
    """Write one tree at a time, which np.savez cannot. A run of trees shares its leaves."""
    entries: list[dict[str, Any]] = []
    leaves, leaves_key = None, None
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def save(key: str, array: Any) -> str:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return key

        for position, tree in enumerate(trees):
            if tree.leaves != leaves:
                leaves = tree.leaves
                leaves_key = leaves and save(f"leaves_{position}", _compact(leaves))
            entry = {"name": tree.name, "leaves": leaves_key, "attrs": attributes_to_store(tree)}
            entries.append(entry | {"linkage": save(f"linkage_{position}", tree.linkage)})
            if (lengths := tree.lengths) is not None:
                entries[-1]["lengths"] = save(f"lengths_{position}", lengths)
            if (added := added_merges(tree)).any():
                entries[-1]["added"] = save(f"added_{position}", added)
        save(INDEX, json.dumps({"version": INDEX_VERSION, "trees": entries}).encode())


def _compact(names: tuple[str, ...]) -> tuple[str, ...] | bytes:
    """Give names as JSON where an array would pad them greatly, or drop their NUL characters."""
    text = "".join(names)
    padding = len(names) * max(map(len, names)) - len(text)
    is_wasteful = padding > max(_HARMLESS_PADDING, 4 * len(text))
    return json.dumps(names).encode() if is_wasteful or "\0" in text else names


def _chosen_levels(result: xr.Dataset, levels: str) -> Integers | None:
    """Give the levels asked for, each of which the result must have, or None for all."""
    if levels.strip().lower() == "all":
        return None
    held = result["k"].values if "k" in result.dims else np.empty(0, np.int64)
    is_log = levels.strip().lower().startswith("log")
    chosen = resolve_levels(levels, held.max(initial=0) + 1 if is_log else MAX_LEAVES)
    if len(absent := np.setdiff1d(chosen, held)):
        raise InputError(
            f"The result does not have k = {format_levels(absent)[:200]}. "
            f"Choose levels among: {format_levels(held)[:200] or 'none'}."
        )
    return chosen


def _export_clustering(result: xr.Dataset, path: Path, options: ExportOptions) -> None:
    if (suffix := path.suffix.lower()) in _TEXT_SUFFIXES:
        _refuse_unused(options, "a tree in Newick or NEXUS", "table", "levels")
        tree, supports = supported_tree(result, options.support)
        _warn_of_old_transfer(result, list(supports)[: None if suffix in _NEXUS_SUFFIXES else 1])
        return _write_text(path, [tree], tree.leaves or (), True, supports)
    if suffix not in TABLE_SUFFIXES:
        kind = CLUSTERINGS[result.attrs["kind"]]
        raise InputError(
            f"{path}: a {kind} is exported as .csv or .parquet, or its tree as .nwk or .nex."
        )
    table = options.table or "clusters"
    unused = ["support", "levels"] if table == "clades" else ["support"]
    _refuse_unused(options, f"the table of {table}", *unused)
    levels = _chosen_levels(result, options.levels)
    if levels is None and "levels" in options.model_fields_set:
        levels = result["k"].values
    if table == "clades":
        _warn_of_old_transfer(result, result.data_vars)
    return export_table(result, path, table, levels)


def _warn_of_old_transfer(result: xr.Dataset, written: Container[Any]) -> None:
    if "clade_transfer" in written and overstates_transfer(result.attrs):
        warn(
            "An earlier release made this result, and its clade_transfer is too high for clades of "
            "more than half the leaves. Run the job again with `overwrite=True`."
        )


def _refuse_unused(options: ExportOptions, what: str, *names: str) -> None:
    if given := sorted(options.model_dump(include=set(names), exclude_defaults=True)):
        raise InputError(f"The option {given[0]} does not apply to {what}. Leave it out.")


def _chosen_variables(result: xr.Dataset, asked: list[str] | None) -> list[str]:
    held = [str(name) for name in result.data_vars]
    names = []
    for name in asked or default_variables(result):
        if name not in held and f"{name}_summary" not in held:
            raise InputError(unknown("variable in this result called", name, held))
        names.append(name if name in held else f"{name}_summary")
    return list(dict.fromkeys(names))
