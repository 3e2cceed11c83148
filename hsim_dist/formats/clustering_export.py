"""A stability study or a consensus, as tables of its clusters, leaves or clades, or as Newick."""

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
from hsim_dist.trees.tree import Tree, tree_with_polytomies

# What messages call each kind of result that has clusters and a tree.
CLUSTERINGS = {"stability": "study", "consensus": "consensus"}

# The columns of each table, as far as the result has them.
_COUNTS = ("cluster_replicates", "dissolved", "recovered")
_BY_CLUSTER = ("cluster_size", "cluster_jaccard", "cluster_consensus", *_COUNTS)
_BY_LEAF = ("leaf_stability", "leaf_consensus", "leaf_transfers")
_BY_CLADE = ("au", "clade_frequency", "bp", "si", "clade_tied", "clade_transfer")
# The first that the result has is the default.
_SUPPORTS = ("au", "clade_frequency", "bp", "si", "cluster_jaccard", "clade_transfer")


def export_table(result: xr.Dataset, path: Path, table: str, levels: Integers | None) -> None:
    """Without `levels`: every level, but a study's leaves at the suggested one alone."""
    if table == "clades":
        return write_tables([_clades(result)], path)
    if levels is None:
        has_suggestion = table == "leaves" and result.attrs["kind"] == "stability"
        levels = _suggested(result) if has_suggestion else result["k"].values
    if table == "clusters":
        return write_tables(_clusters(result[_held(result, _BY_CLUSTER)].load(), levels), path)
    by_leaf = result[["membership", *_held(result, _BY_LEAF)]]
    return write_tables(_leaves(by_leaf.load(), levels), path)


def export_tree(result: xr.Dataset, path: Path, support: str | None) -> None:
    tree, held = tree_in(result), _held(result, _SUPPORTS)
    is_study = result.attrs["kind"] == "stability"
    if support is not None and support not in held:
        hint = "; or run it with multiscale" if is_study else ""
        raise InputError(
            f"This {CLUSTERINGS[result.attrs['kind']]} has no {support}. "
            f"Choose from: {', '.join(held)}{hint}."
        )
    if support is None and held[0] == "cluster_jaccard":
        others = " For every clade, ask for clade_transfer." if "clade_transfer" in held else ""
        warn(
            "Features were not resampled, so only clusters have support: their cluster_jaccard."
            + others
        )
    support = support or held[0]
    values = _jaccard(result, tree) if support == "cluster_jaccard" else result[support].values
    values = np.where(result["clade_tied"].values, np.nan, values)
    labels = [None if np.isnan(value) else f"{value:.4f}" for value in values]
    text = newick_text(tree, labels, lengths=is_study or result.attrs["has_heights"])
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8", newline="\n")


def tree_in(result: xr.Dataset) -> Tree:
    """The tree that `linkage` holds. A consensus's has its polytomies, and may lack some leaves."""
    if "linkage" not in result and result.attrs["kind"] == "stability":
        raise InputError(
            "This study has no tree, because its clusterer gives flat partitions. Export its "
            "clusters or leaves as a table."
        )
    if "linkage" not in result:
        raise InputError(
            "This consensus has no tree, because its trees differ in their leaves. Run it with a "
            "reference."
        )
    linkage = result["linkage"].values
    leaves = result["leaf"].values[: len(linkage) + 1].tolist()
    if result.attrs["kind"] == "stability":
        return Tree(linkage, leaves)
    return tree_with_polytomies(linkage, result["clade_tied"].values, leaves)


def _held(result: xr.Dataset, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in result]


def _suggested(result: xr.Dataset) -> Integers:
    if not result.attrs.get("suggested_k"):
        raise InputError("This study suggests no k. Choose the level to export with levels.")
    return np.array([result.attrs["suggested_k"]])


def _clusters(result: xr.Dataset, levels: Integers) -> Iterator[pd.DataFrame]:
    whole = dict.fromkeys(_held(result, ("cluster_size", *_COUNTS)), "int64")
    for k in levels.tolist():
        level = result.sel(k=k).isel(cluster=slice(k))
        columns = {str(name): variable.values for name, variable in level.items()}
        yield pd.DataFrame({"k": k, "cluster": np.arange(k), **columns}).astype(whole)


def _leaves(result: xr.Dataset, levels: Integers) -> Iterator[pd.DataFrame]:
    names = result["leaf"].values.tolist()
    for k in levels.tolist():
        columns = {str(name): variable.values for name, variable in result.sel(k=k).items()}
        yield pd.DataFrame({"leaf": names, "k": k, "cluster": columns.pop("membership"), **columns})


def _clades(result: xr.Dataset) -> pd.DataFrame:
    frame = pd.DataFrame(tree_in(result).linkage, columns=result["column"].values.tolist())
    frame = frame.astype(dict.fromkeys(["left", "right", "size"], "int64"))
    frame.insert(0, "clade", frame.index)
    return frame.assign(**{name: result[name].values for name in _held(result, _BY_CLADE)})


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
