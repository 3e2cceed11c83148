"""From a file or an object to the table that is clustered."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from hsim_dist.arrays import Floats
from hsim_dist.clustering.table import CODED_KINDS, ColumnKind, Table
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import (
    Array,
    existing_file,
    listed,
    mapped_array,
    refuse_past_memory,
    suffix_of,
)
from hsim_dist.formats.sheets.margins import heads_distances, heads_numbers
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.sheets.sources import is_delimited, read_sheet, sheet_of_frame
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.annotated import contents_of_anndata, is_anndata, opened_h5ad
from hsim_dist.formats.tables.matrices import (
    Contents,
    contents_of_matrix,
    contents_of_sparse,
    highest,
    variances_of,
)
from hsim_dist.formats.tables.precomputed import (
    looks_like_distances,
    pair_columns,
    read_phylip,
    table_of_distances,
    table_of_pairs,
)
from hsim_dist.formats.tables.sheet_contents import contents_of_sheet
from hsim_dist.limits import MAX_LEAVES


def table_of_features(contents: Contents, options: TableOptions, mixed: bool) -> Table:
    """With `mixed`, the table remembers which columns are not plain numbers."""
    if isinstance(contents.values, np.ndarray) and looks_like_distances(contents.values):
        warn(
            f"{contents.source} is square and symmetric with a zero diagonal, but is clustered as "
            "rows of data. If it holds distances, use --precomputed."
        )
    if options.top_variance is not None:
        contents = _most_variable(contents, options.top_variance, options.transpose)
    given = _dense(contents)
    # NumPy's sums round by the layout in memory, which format 1 took as it came.
    values = _prepared(np.ascontiguousarray(given), contents, options)
    rounds_otherwise = options.standardize and not given.flags.c_contiguous
    as_before = partial(_prepared, given, contents, options) if rounds_otherwise else None
    leaves = contents.headings_as_leaves() if options.transpose else contents.row_names
    kinds = _kinds(contents, options.transpose) if mixed else ()
    return Table(values, len(values), leaves, contents.origin, kinds, as_before)


def _prepared(values: Floats, contents: Contents, options: TableOptions) -> Floats:
    if options.standardize and len(values) > 1:
        values = _standardized(values, contents)
    if options.missing:
        values = np.where(np.isnan(values), np.nan, values)  # one bit pattern, for the fingerprint
    return np.require(values.T if options.transpose else values, float, ["C", "W"])


def _kinds(contents: Contents, transpose: bool) -> tuple[ColumnKind, ...]:
    if contents.values.dtype.kind == "b":
        logical: ColumnKind = "logical"
        return (logical,) * int(contents.values.shape[0 if transpose else 1])
    return contents.kinds if set(contents.kinds) != {"number"} else ()


def _numeric_columns(contents: Contents) -> list[int]:
    if not contents.kinds:
        return list(range(contents.values.shape[1]))
    return [at for at, kind in enumerate(contents.kinds) if kind not in CODED_KINDS]


def _most_variable(contents: Contents, count: int, transpose: bool) -> Contents:
    """Categories have no variance, and all of them stay."""
    numeric, width = np.array(_numeric_columns(contents), int), contents.values.shape[1]
    if count >= len(numeric):
        if count > len(numeric):
            order = " It chooses among the columns before they are transposed." if transpose else ""
            warn(
                f"{contents.source} has only {len(numeric):,} columns of numbers, so "
                f"top_variance={count} keeps them all.{order}"
            )
        return contents
    chosen = numeric[highest(variances_of(contents.values)[numeric], count)]
    kept = np.union1d(chosen, np.setdiff1d(np.arange(width), numeric)).tolist()
    titles = contents.titles or list(map(str, range(width)))
    # Columns that become leaves must still say which ones they were.
    headings = contents.headings or titles
    values = contents.values
    return replace(
        contents,
        # In the order of rows either way, so that later sums are rounded alike.
        values=values.take(kept, axis=1) if isinstance(values, np.ndarray) else values[:, kept],
        titles=[titles[at] for at in kept],
        headings=tuple(headings[at] for at in kept),
        kinds=contents.kinds and tuple(contents.kinds[at] for at in kept),
        origin={**contents.origin, "top_variance": listed((titles[at] for at in chosen), 30)},
    )


def _dense(contents: Contents) -> Floats:
    rows, columns = contents.values.shape
    try:
        refuse_past_memory(8 * rows * columns, f"{contents.source}, as {rows:,} by {columns:,},")
    except InputError as error:
        raise InputError(f"{error} --top-variance keeps fewer columns.") from None
    values = contents.values.astype(float, copy=False)
    dense: Floats = values if isinstance(values, np.ndarray) else values.toarray()
    return dense


def _standardized(values: Floats, contents: Contents) -> Floats:
    numeric = _numeric_columns(contents)
    titles = contents.titles or list(map(str, range(values.shape[1])))
    if len(numeric) == values.shape[1]:
        return _standard_scores(values, titles, contents.source)
    values = values.copy()
    titles = [titles[at] for at in numeric]
    values[:, numeric] = _standard_scores(values.take(numeric, axis=1), titles, contents.source)
    return values


def _standard_scores(values: Floats, titles: list[str], source: str) -> Floats:
    high, low = np.fmax.reduce(values), np.fmin.reduce(values)
    largest = np.maximum(high, -low)
    # 0.3 and 0.1 + 0.2 differ, and scaling would blow that difference up to a feature.
    constant = np.flatnonzero(~(high - low > 4 * np.spacing(largest)))
    if len(constant):
        raise InputError(
            f"{source}: a constant column cannot be standardized: "
            f"{listed(titles[at] for at in constant)}. "
            "Leave it out with --ignore-columns or --top-variance."
        )
    scaled: Floats = np.ldexp(values, -np.frexp(largest)[1])  # exact; squares cannot overflow now
    mean, deviation = (np.nanmean, np.nanstd) if np.isnan(values).any() else (np.mean, np.std)
    scaled -= mean(scaled, axis=0)
    scaled /= deviation(scaled, axis=0, ddof=1)
    return scaled


_KINDS_OF_DATA = (
    "Give a table's path, a DataFrame, an AnnData object, or an array or sparse matrix with a row "
    "for each leaf and a column for each feature."
)


def read_table(data: Any, options: TableOptions, distances: Iterable[str] = ()) -> Table:
    """The table in a file or an object. Its columns of text are kept only for `gower`."""
    distances = {name.lower() for name in distances}
    _refuse_clashes(options, distances)
    path = existing_file(data) if isinstance(data, str | PathLike) else None
    found = _found_in_file(path, options) if path else _found_in_object(data, options)
    table = _table_of(found, options, mixed="gower" in distances)
    if not 2 <= table.rows <= MAX_LEAVES:
        raise InputError(
            f"{path or 'The data'} gives {table.rows:,} leaves; a tree has 2 to {MAX_LEAVES:,}."
        )
    return replace(table, origin={"file": path.name, **table.origin}) if path else table


def _refuse_clashes(options: TableOptions, distances: set[str]) -> None:
    for name in ("standardize", "top_variance", "missing"):
        if options.precomputed and getattr(options, name):
            raise InputError(f"{name} is for rows of data, not for precomputed distances.")
    if options.layer is not None and options.use_rep is not None:
        raise InputError("layer and use_rep each choose what to cluster: give only one of them.")
    if options.standardize and "jaccard" in distances:
        raise InputError(
            "The jaccard distance asks which values are zero, and after standardize none is. "
            "Leave out standardize, or choose another distance."
        )


def _found_in_file(path: Path, options: TableOptions) -> Sheet | Contents | Table:
    if suffix_of(path) == ".h5ad":
        with opened_h5ad(path) as annotated:
            return contents_of_anndata(annotated, str(path), options)
    _refuse_anndata_options(options, str(path))
    if suffix_of(path) == ".npy":
        return _found_in_array(mapped_array(path), str(path), options)
    if is_delimited(path) and (table := read_phylip(path, options)):
        return table
    return read_sheet(path, options, heads_distances if options.precomputed else heads_numbers)


def _found_in_object(data: Any, options: TableOptions) -> Sheet | Contents:
    if is_anndata(data):
        return contents_of_anndata(data, "The AnnData object", options)
    _refuse_anndata_options(options, "The data")
    if isinstance(data, pd.DataFrame | pd.Series):
        return sheet_of_frame(pd.DataFrame(data), "The table")
    if issparse(data):
        return contents_of_sparse(data, "The sparse matrix", options)
    if hasattr(data, "columns") and hasattr(data, "to_pandas"):  # Polars and Arrow
        return _found_in_object(data.to_pandas(), options)
    return _found_in_array(_array_of(data), "The data", options)


def _array_of(data: Any) -> Array:
    _refuse_unknown_kind(data)
    if np.ma.is_masked(data):
        data = data.astype(float).filled(np.nan)
    try:
        return np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(data, Sequence):
            raise InputError("The data's rows are not all of one length.") from None
        raise InputError(f"The {type(data).__name__} gives no array: {error}") from error


def _refuse_unknown_kind(data: Any) -> None:
    """NumPy would take anything with a length apart item by item, which may never end."""
    if hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        return
    if not isinstance(data, Sequence):
        raise InputError(f"The data is of the kind {type(data).__name__}. {_KINDS_OF_DATA}")
    for kind in set(map(type, data)):
        is_known = issubclass(kind, Sequence) or hasattr(kind, "__array__")
        if hasattr(kind, "__len__") and not is_known:
            raise InputError(
                f"The data is a {type(data).__name__} of {kind.__name__} objects. {_KINDS_OF_DATA}"
            )


def _found_in_array(array: Array, source: str, options: TableOptions) -> Sheet | Contents:
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{source} has the shape {array.shape}. {_KINDS_OF_DATA}")
    if array.dtype.kind not in "biuf" or options.id_column or options.ignore_columns:
        return sheet_of_frame(pd.DataFrame(array), source)
    return contents_of_matrix(array.reshape(len(array), -1), source, options)


def _table_of(found: Sheet | Contents | Table, options: TableOptions, mixed: bool) -> Table:
    if isinstance(found, Table):
        return found
    if isinstance(found, Sheet):
        if options.precomputed and (columns := pair_columns(found, options)):
            return table_of_pairs(found, *columns)
        found = contents_of_sheet(found, options, mixed)
    if options.precomputed:
        return table_of_distances(found)
    return table_of_features(found, options, mixed)


def _refuse_anndata_options(options: TableOptions, source: str) -> None:
    if options.layer is not None or options.use_rep is not None:
        raise InputError(
            f"{source} is not AnnData or an .h5ad file, so layer and use_rep do not apply."
        )
