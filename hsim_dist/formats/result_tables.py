"""A result as tidy rows, or as tables of its clusters, leaves or clades."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import Array
from hsim_dist.formats.newick_text import newick_text
from hsim_dist.formats.writing import replacing, write_tables
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.tree import Tree, tree_with_polytomies

BLOCK_ROWS = 500_000


def tidy_blocks(
    result: xr.Dataset, names: Sequence[str], levels: Integers | None
) -> Iterator[pa.Table]:
    """A row for each cell of the variable with the most dimensions; the others are repeated."""
    widest = max((result[name].variable for name in names), key=lambda variable: variable.ndim)
    dims = [str(dim) for dim in widest.dims]
    for name in names:
        if not set(result[name].dims) <= set(dims):
            raise InputError(
                f"{name} is over {', '.join(map(str, result[name].dims))}, and does not fit in one "
                f"table with what is over {', '.join(dims)}. Export it to a file of its own."
            )
    wanted = {dim: np.arange(result.sizes[dim]) for dim in dims}
    if levels is not None and "k" in wanted:
        wanted["k"] = np.flatnonzero(np.isin(result["k"].values, levels))
    chunks = widest.encoding.get("chunks") or [1] * len(dims)
    steps = _block_shape(widest.shape, chunks)
    pieces = [
        np.split(wanted[dim], np.flatnonzero(np.diff(wanted[dim] // step)) + 1)
        for dim, step in zip(dims, steps, strict=True)
    ]
    labels = {dim: pa.array(result[dim].values.tolist()) for dim in dims}
    for block in product(*pieces):
        yield from _rows(result, names, dict(zip(dims, block, strict=True)), labels)


def _block_shape(shape: Sequence[int], chunks: Sequence[int]) -> list[int]:
    """Whole chunks, as many as fit, last dimension first: a small result comes out sorted."""
    steps = [max(1, min(chunk, size)) for chunk, size in zip(chunks, shape, strict=True)]
    for axis in reversed(range(len(steps))):
        fitting = steps[axis] * max(1, BLOCK_ROWS // math.prod(steps))
        steps[axis] = max(1, min(fitting, shape[axis]))
    return steps


def _rows(
    result: xr.Dataset,
    names: Sequence[str],
    block: dict[str, Integers],
    labels: dict[str, pa.Array],
) -> Iterator[pa.Table]:
    sizes = {dim: len(positions) for dim, positions in block.items()}
    values = {name: _spread(result[name].variable, block) for name in names}
    total = math.prod(sizes.values())
    for start in range(0, max(total, 1), BLOCK_ROWS):
        rows = np.arange(start, min(start + BLOCK_ROWS, total))
        places = dict(zip(block, np.unravel_index(rows, list(sizes.values())), strict=True))
        keys = sorted(block, key=lambda dim: dim == "k")  # the names first, as in R's long tables
        yield pa.table(
            {dim: labels[dim].take(block[dim][places[dim]]) for dim in keys}
            | {
                name: pa.array(values[name][start : start + BLOCK_ROWS], from_pandas=True)
                for name in names
            }
        )


def _spread(variable: xr.Variable, block: dict[str, Integers]) -> Array:
    """The block's values, flat, repeated along the dimensions that the variable lacks."""
    own = [dim for dim in block if dim in variable.dims]
    values = (
        variable.isel({dim: _as_slice(block[dim]) for dim in own}).load().transpose(*own).values
    )
    shape = [len(block[dim]) if dim in own else 1 for dim in block]
    return np.broadcast_to(values.reshape(shape), [len(at) for at in block.values()]).ravel()


def _as_slice(positions: Integers) -> slice | Integers:
    """zarr reads a slice much faster than a list of the same positions."""
    is_run = len(positions) and positions[-1] - positions[0] + 1 == len(positions)
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else positions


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
