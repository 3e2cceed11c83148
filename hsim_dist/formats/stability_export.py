"""A stability study as tables of its clusters, leaves or clades, or as Newick with support."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.newick_text import newick_text
from hsim_dist.formats.writing import replacing, write_tables
from hsim_dist.kernels.splits import splits_of
from hsim_dist.trees.tree import Tree

_SUPPORTS = ("au", "clade_frequency", "bp", "si")
_COUNTS = ("cluster_replicates", "dissolved", "recovered")


def export_study_table(result: xr.Dataset, path: Path, table: str, levels: Integers | None) -> None:
    """Without `levels`: the clusters of every level, and the leaves at the suggested one."""
    if table == "clades":
        return write_tables([_clades(result)], path)
    if levels is None:
        levels = result["k"].values if table == "clusters" else _suggested(result)
    names = ["cluster_size", "cluster_jaccard", *_COUNTS]
    if table == "clusters":
        return write_tables(_clusters(result[names].load(), levels), path)
    return write_tables(_leaves(result[["membership", "leaf_stability"]].load(), levels), path)


def export_study_tree(result: xr.Dataset, path: Path, support: str | None) -> None:
    tree = Tree(result["linkage"].values, result["leaf"].values.tolist())
    held = [name for name in (*_SUPPORTS, "cluster_jaccard") if name in result]
    if support is not None and support not in held:
        raise InputError(
            f"This study has no {support}. Choose from: {', '.join(held)}; or run it with "
            "multiscale."
        )
    if support is None and held[0] == "cluster_jaccard":
        warn("Features were not resampled, so only clusters have support: their cluster_jaccard.")
    support = support or held[0]
    values = _jaccard(result, tree) if support == "cluster_jaccard" else result[support].values
    values = np.where(result["clade_tied"].values, np.nan, values)
    labels = [None if np.isnan(value) else f"{value:.4f}" for value in values]
    with replacing(path) as temporary:
        temporary.write_text(newick_text(tree, labels) + "\n", encoding="utf-8", newline="\n")


def _suggested(result: xr.Dataset) -> Integers:
    if not result.attrs.get("suggested_k"):
        raise InputError("This study suggests no k. Choose the level to export with levels.")
    return np.array([result.attrs["suggested_k"]])


def _clusters(result: xr.Dataset, levels: Integers) -> Iterator[pd.DataFrame]:
    for k in levels.tolist():
        level = result.sel(k=k).isel(cluster=slice(k))
        columns = {str(name): variable.values for name, variable in level.items()}
        frame = pd.DataFrame({"k": k, "cluster": np.arange(k), **columns})
        yield frame.astype(dict.fromkeys(["cluster_size", *_COUNTS], "int64"))


def _leaves(result: xr.Dataset, levels: Integers) -> Iterator[pd.DataFrame]:
    names = result["leaf"].values.tolist()
    for k in levels.tolist():
        level = result.sel(k=k)
        cluster, stability = level["membership"].values, level["leaf_stability"].values
        yield pd.DataFrame({"leaf": names, "k": k, "cluster": cluster, "leaf_stability": stability})


def _clades(result: xr.Dataset) -> pd.DataFrame:
    frame = pd.DataFrame(result["linkage"].values, columns=result["column"].values.tolist())
    frame = frame.astype(dict.fromkeys(["left", "right", "size"], "int64"))
    frame.insert(0, "clade", frame.index)
    names = [name for name in (*_SUPPORTS, "clade_tied") if name in result]
    return frame.assign(**{name: result[name].values for name in names})


def _jaccard(result: xr.Dataset, tree: Tree) -> Floats:
    """For each clade, its highest Jaccard index over the levels at which it is a cluster."""
    n, splits = len(tree.linkage) + 1, splits_of(tree.linkage)
    a_leaf, highest = splits.order[splits.low[::-1]], np.full(n - 1, np.nan)
    studied = (result[name].values for name in ("k", "membership", "cluster_jaccard"))
    for k, membership, jaccard in zip(*studied, strict=True):
        parted = tree.linkage[n - k :, :2].astype(np.int64).ravel() - n
        clades = parted[(parted >= 0) & (parted < n - k)]
        highest[clades] = np.fmax(highest[clades], jaccard[membership[a_leaf[clades]]])
    return highest
