"""A result as tidy rows, or as tables of its clusters, leaves or clades."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from pyarrow import compute, csv, parquet

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import Array, replacing
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.tree import (
    NO_HEIGHTS,
    UNROOTED,
    Tree,
    has_root_polytomy,
    tree_with_polytomies,
)

BLOCK_ROWS = 500_000
TABLE_SUFFIXES = (".csv", ".parquet")
_FORMULA = r"^([-=+@\t\r])"


def default_variables(result: xr.Dataset) -> list[str]:
    """Name the variables that an export holds unless others are asked for."""
    if result.attrs["kind"] == "monitor":
        return sorted(str(name) for name, variable in result.items() if "tree" in variable.dims)
    return list(result.attrs["options"]["metrics"])


def tidy_blocks(
    result: xr.Dataset, names: Sequence[str], levels: Integers | None
) -> Iterator[pa.Table]:
    """Make a row for each cell of the variable with the most dimensions, and repeat the others."""
    widest = max((result[name].variable for name in names), key=lambda variable: variable.ndim)
    dims = [str(dim) for dim in widest.dims]
    for name in names:
        if not set(result[name].dims) <= set(dims):
            raise InputError(
                f"{name} is over {', '.join(map(str, result[name].dims))}, and does not fit in one "
                f"table with what is over {', '.join(dims)}. Export it to a file of its own."
            )
    if "k" in dims and "setting" in result.coords and result["setting"].dims == ("k",):
        names = ["setting", *names]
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
    """Take all the whole chunks that fit, last dimension first, so small results stay sorted."""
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
    values = {name: _repeated(result[name].variable, block) for name in names}
    total = math.prod(sizes.values())
    for start in range(0, max(total, 1), BLOCK_ROWS):
        rows = np.arange(start, min(start + BLOCK_ROWS, total))
        indices = dict(zip(block, np.unravel_index(rows, [*sizes.values(), 1]), strict=False))
        keys = sorted(block, key=lambda dim: dim == "k")  # Names go first, as in R's long tables.
        yield pa.table(
            {dim: labels[dim].take(block[dim][indices[dim]]) for dim in keys}
            | {
                name: pa.array(values[name][start : start + BLOCK_ROWS], from_pandas=True)
                for name in names
            }
        )


def _repeated(variable: xr.Variable, block: dict[str, Integers]) -> Array:
    """Read the block's values, flat, repeated along the dimensions that the variable lacks."""
    part: Any = variable.isel({dim: _as_slice(block[dim]) for dim in block if dim in variable.dims})
    return np.ravel(part.load().set_dims({dim: len(at) for dim, at in block.items()}).values)


def _as_slice(positions: Integers) -> slice | Integers:
    """Turn a run of positions into a slice, which zarr reads much faster."""
    is_run = len(positions) and positions[-1] - positions[0] + 1 == len(positions)
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else positions


# This is what messages call each kind of result that has clusters and a tree.
CLUSTERINGS = {"stability": "study", "consensus": "consensus"}

# These are the columns of each table, as far as the result has them.
_COUNTS = ("cluster_replicates", "dissolved", "recovered")
_LEVEL, _SCORES = ("k", "setting"), ("cluster_jaccard", "cluster_consensus")
_BY_CLUSTER = (*_LEVEL, "cluster", "cluster_size", *_SCORES, *_COUNTS)
_OF_LEAVES = ("leaf_stability", "leaf_consensus", "leaf_transfers", "leaf_length")
_BY_LEAF = ("leaf", *_LEVEL, "membership", *_OF_LEAVES)
_BY_CLADE = ("au", "clade_frequency", "bp", "si", "clade_tied", "clade_transfer", "clade_length")
# The first that the result has is the default.
_SUPPORTS = ("au", "clade_frequency", "bp", "si", "cluster_jaccard", "clade_transfer")


def export_table(result: xr.Dataset, path: Path, table: str, levels: Integers | None) -> None:
    """Write one table. Without `levels` it has all, or for leaves the suggested one, if any."""
    if table == "clades":
        return write_tables([_clades(result)], path)
    if levels is None:
        levels = result["k"].values
        if table == "leaves" and ("suggested_k" in result.attrs or "leaf_stability" in result):
            levels = np.array([result.attrs.get("suggested_k", 0)])
        if not levels.all():
            raise InputError("This study suggests no k. Choose the level to export with `levels`.")
    # A height's levels reach past the trees' own clusters, where ties make the cuts.
    of_level = ["tied"] if result.attrs["options"].get("height") is not None else []
    names = _held(result, (*(_BY_CLUSTER if table == "clusters" else _BY_LEAF), *of_level))
    return write_tables(_by_level(result[names].load(), names, levels), path)


def supported_tree(result: xr.Dataset, support: str | None) -> tuple[Tree, dict[str, Floats]]:
    """Return a result's tree with its lengths, and its supports by row, the chosen one first."""
    tree, held = tree_in(result), _held(result, _SUPPORTS)
    if support is not None and support not in held:
        hint = "; or run it with `multiscale=True`" if result.attrs["kind"] == "stability" else ""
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
    supports = {}
    for name in dict.fromkeys([support or held[0], *held]):
        values = _jaccard(result, tree) if name == "cluster_jaccard" else result[name].values
        supports[name] = np.where(result["clade_tied"].values, np.nan, values)
    return tree if result.attrs["kind"] == "stability" else _with_lengths(result, tree), supports


def _with_lengths(result: xr.Dataset, tree: Tree) -> Tree:
    """Give a reference its own lengths, and a summary tree the mean ones."""
    options, lengths = result.attrs["options"], None
    is_summary, lacking = options["reference"] is None, result.attrs.get("trees_without_heights", 0)
    if has_lost := result.attrs.get("lost_lengths", False):
        warn(
            "The tree is written without branch lengths, because an earlier release did not keep "
            "them. Import the trees again into a new store, and take the consensus of that."
        )
    elif "reference_length" in result:
        lengths = result["reference_length"].values
    elif is_summary and "clade_length" in result:
        lengths = np.concatenate([result["leaf_length"].values, result["clade_length"].values[:-1]])
        lengths[np.isnan(lengths)] = 0
        if options["unrooted"] and not has_root_polytomy(tree):
            # The root lies on one branch, and each of its children gets half.
            halves = tree.linkage[-1, :2].astype(np.int64)
            lengths[halves] = max(lengths[halves], key=abs) / 2
        lengths = lengths if np.isfinite(lengths).all() else None
    elif is_summary and 0 < lacking < result.attrs["inputs"]["trees"]["trees"]:
        warn(
            f"The tree is written without branch lengths, because {lacking:,} of the trees lack "
            "some. Take the consensus of the others."
        )
    marks = [UNROOTED] if options["unrooted"] else []
    # The heights of one sampled tree must not pass for the mean lengths.
    has_heights = result.attrs["has_heights"] and not (is_summary and lengths is None)
    marks += [NO_HEIGHTS] if has_lost or not has_heights else []
    return Tree(tree, attrs=dict(marks), lengths=lengths)


def tree_in(result: xr.Dataset) -> Tree:
    """Return the tree that `linkage` holds. A consensus's has polytomies, and may lack leaves."""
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


def _by_level(result: xr.Dataset, names: list[str], levels: Integers) -> Iterator[pd.DataFrame]:
    whole = dict.fromkeys(_held(result, ("cluster_size", *_COUNTS)), "int64")
    for k in levels.tolist():
        level = result.sel(k=k).isel(cluster=slice(k), missing_dims="ignore")
        frame = pd.DataFrame({name: level[name].values for name in names})
        yield frame.astype(whole).rename(columns={"membership": "cluster"})


def _clades(result: xr.Dataset) -> pd.DataFrame:
    frame = pd.DataFrame(tree_in(result).linkage, columns=result["column"].values.tolist())
    frame = frame.astype(dict.fromkeys(["left", "right", "size"], "int64"))
    frame.insert(0, "clade", frame.index)
    return frame.assign(**{name: result[name].values for name in _held(result, _BY_CLADE)})


def _jaccard(result: xr.Dataset, tree: Tree) -> Floats:
    """Give each clade its highest Jaccard index over the levels at which it is a cluster."""
    n, splits = len(tree.linkage) + 1, splits_of(tree.linkage)
    a_leaf, highest = splits.order[splits.low[::-1]], np.full(n - 1, np.nan)
    studied = (result[name].values for name in ("k", "membership", "cluster_jaccard"))
    for k, membership, jaccard in zip(*studied, strict=True):
        parted = tree.linkage[n - k :, :2].astype(np.int64).ravel() - n
        clades = parted[(parted >= 0) & (parted < n - k)]
        highest[clades] = np.fmax(highest[clades], jaccard[membership[a_leaf[clades]]])
    return highest


def write_tables(blocks: Iterable[pd.DataFrame | pa.Table], path: Path) -> None:
    """Write one or more blocks with the same columns as one table, CSV or Parquet by suffix."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: a result is exported as .csv or .parquet.")
    is_csv = path.suffix.lower() == ".csv"
    tables: Iterator[pa.Table] = map(_as_arrow, blocks)
    if is_csv:
        tables = _without_formulas(tables, path)
    first = next(tables)
    writer_type = csv.CSVWriter if is_csv else parquet.ParquetWriter
    with replacing(path) as temporary, writer_type(str(temporary), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _as_arrow(block: pd.DataFrame | pa.Table) -> pa.Table:
    """Turn categories into plain values, so that every block has the same schema."""
    if isinstance(block, pd.DataFrame):
        block = pa.Table.from_pandas(block, preserve_index=False)
    plain = [(field.name, getattr(field.type, "value_type", field.type)) for field in block.schema]
    return block.cast(pa.schema(plain))


def _without_formulas(tables: Iterable[pa.Table], path: Path) -> Iterator[pa.Table]:
    """Put an apostrophe before =A1, which a spreadsheet would compute even within quotes."""
    has_warned = False
    for table in tables:
        columns = table.columns
        for at in np.flatnonzero(list(map(_has_formula, columns))):
            columns[at] = compute.replace_substring_regex(columns[at], _FORMULA, r"'\1")
            if not has_warned:
                warn(f"{path}: names that start with = + - or @ are written after an apostrophe.")
            has_warned = True
        yield pa.table(columns, [re.sub(_FORMULA, r"'\1", name) for name in table.column_names])


def _has_formula(column: pa.ChunkedArray) -> bool:
    if column.type not in (pa.string(), pa.large_string()):
        return False
    # Names repeat, so it is far cheaper to look at each once.
    return bool(compute.any(compute.match_substring_regex(column.unique(), _FORMULA)).as_py())
