"""The way back: an ensemble as .npz or Newick, and a result as CSV or Parquet."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.export_options import ExportOptions
from hsim_dist.formats.files import FilePath, listed
from hsim_dist.formats.newick_text import newick_text, own_comment
from hsim_dist.formats.readers.numpy_files import INDEX, INDEX_VERSION
from hsim_dist.formats.stability_export import export_study_table, export_study_tree
from hsim_dist.formats.tidy import tidy_blocks
from hsim_dist.formats.writing import TABLE_SUFFIXES, replacing, write_tables
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.options import unknown
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import Tree

_NEWICK_SUFFIXES = (".nwk", ".newick", ".tre", ".tree", ".trees")


def export_ensemble(trees: Sequence[Tree], path: FilePath) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".npz", *_NEWICK_SUFFIXES):
        raise InputError(f"{path}: an ensemble is exported as .npz, or as Newick (.nwk).")
    with replacing(path) as temporary:
        (_write_npz if path.suffix.lower() == ".npz" else _write_newick)(trees, temporary)


def export_result(result: xr.Dataset, path: FilePath, options: ExportOptions) -> None:
    if result.attrs.get("kind") == "stability" and not options.metrics:
        return _export_study(result, Path(path).expanduser(), options)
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


def _export_study(result: xr.Dataset, path: Path, options: ExportOptions) -> None:
    if path.suffix.lower() in _NEWICK_SUFFIXES:
        _refuse_unused(options, "Newick", "table", "levels")
        return export_study_tree(result, path, options.support)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: a study is exported as .csv or .parquet, or its tree as .nwk.")
    table = options.table or "clusters"
    _refuse_unused(options, f"the table of {table}", "support", *["levels"] * (table == "clades"))
    levels = chosen_levels(result, options.levels)
    if levels is None and "levels" in options.model_fields_set:
        levels = result["k"].values
    return export_study_table(result, path, table, levels)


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


def _write_npz(trees: Iterable[Tree], path: Path) -> None:
    """np.savez would need every tree in memory. A run of trees shares one copy of its leaves."""
    entries = []
    leaves, leaves_key = None, None
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def save(key: str, array: Any) -> str:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return key

        for position, tree in enumerate(trees):
            if tree.leaves != leaves:
                leaves = tree.leaves
                leaves_key = None if leaves is None else save(f"leaves_{position}", leaves)
            key = save(f"linkage_{position}", tree.linkage)
            entries.append(
                {"name": tree.name, "linkage": key, "leaves": leaves_key, "attrs": tree.attrs}
            )
        save(INDEX, json.dumps({"version": INDEX_VERSION, "trees": entries}).encode())


def _write_newick(trees: Iterable[Tree], path: Path) -> None:
    unordered = []
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for position, tree in enumerate(trees):
            file.write(f"{own_comment(tree)}{newick_text(tree)}\n")
            if (np.diff(tree.linkage[:, 2]) <= 0).any():
                unordered.append(tree.name or position)
    if unordered:
        warn(
            "Newick does not keep the order of tied or falling merges, so tied cuts may come back "
            f"differently for {listed(unordered)}. An .npz keeps it."
        )
