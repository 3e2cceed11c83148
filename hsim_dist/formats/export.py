"""The way back: a store's trees or numbers as a file that other programs read."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.export_options import ExportKeywords, ExportOptions
from hsim_dist.formats.files import FilePath, listed
from hsim_dist.formats.newick_text import newick_text, own_comment
from hsim_dist.formats.readers.linkages import INDEX, INDEX_VERSION
from hsim_dist.formats.result_tables import CLUSTERINGS, export_table, export_tree, tidy_blocks
from hsim_dist.formats.writing import NEWICK_SUFFIXES, TABLE_SUFFIXES, replacing, write_tables
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.options import takes, unknown
from hsim_dist.store.ensemble import Ensemble, open_catalog, open_ensemble
from hsim_dist.store.location import StoreLike, is_store_like, locate
from hsim_dist.store.manifest import ENSEMBLE
from hsim_dist.store.result import open_result
from hsim_dist.store.root import read_manifest
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import FILE, Tree, added_merges

_HARMLESS_PADDING = 2**16  # characters


def export_ensemble(trees: Sequence[Tree], path: FilePath) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".npz", *NEWICK_SUFFIXES):
        raise InputError(f"{path}: an ensemble is exported as .npz, or as Newick (.nwk).")
    with replacing(path) as temporary:
        (_write_npz if path.suffix.lower() == ".npz" else _write_newick)(trees, temporary)


def _write_npz(trees: Iterable[Tree], path: Path) -> None:
    """np.savez would need every tree in memory. A run of trees shares one copy of its leaves."""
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
                leaves_key = (
                    None if leaves is None else save(f"leaves_{position}", _compact(leaves))
                )
            key = save(f"linkage_{position}", tree.linkage)
            entries.append(
                {"name": tree.name, "linkage": key, "leaves": leaves_key, "attrs": tree.attrs}
            )
            if (added := added_merges(tree)).any():
                entries[-1]["added"] = save(f"added_{position}", added)
        save(INDEX, json.dumps({"version": INDEX_VERSION, "trees": entries}).encode())


def _compact(names: tuple[str, ...]) -> tuple[str, ...] | bytes:
    """An array pads every name to the longest, and drops the NUL characters that end one."""
    text = "".join(names)
    padding = len(names) * max(map(len, names)) - len(text)
    is_wasteful = padding > max(_HARMLESS_PADDING, 4 * len(text))
    return json.dumps(names).encode() if is_wasteful or "\0" in text else names


def _write_newick(trees: Iterable[Tree], path: Path) -> None:
    unordered = []
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for position, tree in enumerate(trees):
            file.write(f"{own_comment(tree)}{newick_text(tree)}\n")
            # Ties that were read from Newick are in the order that reading gives them again.
            if FILE not in tree.attrs and (np.diff(tree.linkage[:, 2]) <= 0).any():
                unordered.append(tree.name or position)
    if unordered:
        warn(
            "Newick does not keep the order of tied or falling merges, so tied cuts may come back "
            f"differently for {listed(unordered)}. An .npz keeps it."
        )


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
        The file to write. Its suffix gives the format: .csv or .parquet for a result, .npz or .nwk
        for an ensemble, and .nwk for the tree of a study or a consensus.
    """
    chosen, source = ExportOptions.checked(options), _opened(store, path)
    if isinstance(source, Ensemble):
        _refuse_unused(chosen, "an ensemble", *ExportOptions.model_fields)
        export_ensemble(source, path)
    else:
        export_result(source, path, chosen)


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


def export_result(result: xr.Dataset, path: FilePath, options: ExportOptions) -> None:
    if result.attrs.get("kind") in CLUSTERINGS and not options.metrics:
        return _export_clustering(result, Path(path).expanduser(), options)
    _refuse_unused(options, "an export of variables", "table", "support")
    names = _chosen_variables(result, options.metrics)
    return write_tables(tidy_blocks(result, names, chosen_levels(result, options.levels)), path)


def chosen_levels(result: xr.Dataset, levels: str) -> Integers | None:
    """The levels asked for, each of which the result must have; None for all that it has."""
    if levels.strip().lower() == "all":
        return None
    held = result["k"].values if "k" in result.dims else np.empty(0, np.int64)
    is_spread = levels.strip().lower().startswith("log")
    chosen = resolve_levels(levels, held.max(initial=0) + 1 if is_spread else MAX_LEAVES)
    if len(absent := np.setdiff1d(chosen, held)):
        raise InputError(
            f"The result does not have k = {format_levels(absent)[:200]}. "
            f"Choose levels among: {format_levels(held)[:200] or 'none'}."
        )
    return chosen


def _export_clustering(result: xr.Dataset, path: Path, options: ExportOptions) -> None:
    if path.suffix.lower() in NEWICK_SUFFIXES:
        _refuse_unused(options, "Newick", "table", "levels")
        return export_tree(result, path, options.support)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        kind = CLUSTERINGS[result.attrs["kind"]]
        raise InputError(f"{path}: a {kind} is exported as .csv or .parquet, or its tree as .nwk.")
    table = options.table or "clusters"
    unused = ["support", "levels"] if table == "clades" else ["support"]
    _refuse_unused(options, f"the table of {table}", *unused)
    levels = chosen_levels(result, options.levels)
    if levels is None and "levels" in options.model_fields_set:
        levels = result["k"].values
    return export_table(result, path, table, levels)


def _refuse_unused(options: ExportOptions, what: str, *names: str) -> None:
    if given := sorted(options.model_dump(include=set(names), exclude_defaults=True)):
        raise InputError(f"The option {given[0]} does not apply to {what}. Leave it out.")


def _chosen_variables(result: xr.Dataset, asked: list[str] | None) -> list[str]:
    held = [str(name) for name in result.data_vars]
    names = []
    for name in asked or result.attrs["options"]["metrics"]:
        if name not in held and f"{name}_summary" not in held:
            raise InputError(unknown("variable in this result called", name, held))
        names.append(name if name in held else f"{name}_summary")
    return list(dict.fromkeys(names))
