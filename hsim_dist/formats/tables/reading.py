"""From a file or an object to the table that is clustered, with warnings where it seems misread.

The warnings' thresholds are wide, so that tables of measurements and of raw counts stay quiet.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.table import ColumnKind, Table
from hsim_dist.errors import InputError, warn
from hsim_dist.formats import files
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables import precomputed
from hsim_dist.formats.tables.annotated import contents_of_anndata, is_anndata
from hsim_dist.formats.tables.columns import contents_of_sheet
from hsim_dist.formats.tables.contents import Contents, contents_of_matrix, is_sparse, variances_of
from hsim_dist.formats.tables.sheet import Sheet
from hsim_dist.formats.tables.sources import (
    heads_distances,
    heads_numbers,
    is_delimited,
    read_sheet,
    sheet_of_frame,
)
from hsim_dist.limits import MAX_LEAVES

_KINDS_OF_DATA = (
    "Give a table's path, a DataFrame, an AnnData object, or an array or sparse matrix with a row "
    "for each leaf and a column for each feature."
)
# Variances this close count as equal. Counts have many equal ones, and rounding would otherwise
# choose among them, differently for a sparse matrix and for its dense copy.
_EQUAL = 1e-9

_BY_SIZE = {"euclidean", "sqeuclidean", "cityblock", "manhattan", "chebyshev"}
# Even a feature that is the same for all leaves changes these distances.
_BY_PROFILE = {"braycurtis", "cosine", "correlation"}
_FEW, _MANY_FEATURES, _SAMPLED_VALUES = 5, 50, 10**6
_IF_NOT_DATA = "If that is not data, delete it, or leave a column out with `ignore_columns`."


def read_table(data: Any, options: TableOptions, distances: Iterable[str] = ()) -> Table:
    """Read and prepare the table in a file or an object, for these distances."""
    distances = {name.lower() for name in distances}
    _refuse_clashes(data, options, distances)
    path = Path(data).expanduser() if isinstance(data, str | PathLike) else None
    if is_anndata(data):
        found: Sheet | Contents = contents_of_anndata(data, options)
    elif path:
        found = _read_file(files.existing_file(path), options)
    else:
        found = _read_object(data, options)
    if isinstance(found, Sheet) and options.precomputed:
        found = precomputed.read_pairs(found, options) or precomputed.with_first_row(found)
    if isinstance(found, Sheet):
        is_upright = options.leaves_in == "rows" and not (options.precomputed or options.transpose)
        found = contents_of_sheet(found, options, mixed=is_upright and "gower" in distances)
    if options.precomputed:
        table = precomputed.table_of_distances(found)
        precomputed.check_distances(table, found.source)
    else:
        table = _table_of_features(found, options, distances)
    if not 2 <= table.rows <= MAX_LEAVES:
        raise InputError(
            f"{path or 'The data'} gives {table.rows:,} leaves; a tree has 2 to {MAX_LEAVES:,}."
        )
    return replace(table, origin={"file": path.name, **table.origin}) if path else table


def _refuse_clashes(data: Any, options: TableOptions, distances: set[str]) -> None:
    for name in ("standardize", "top_variance", "missing"):
        if options.precomputed and getattr(options, name):
            raise InputError(f"`{name}` is for rows of data, not for precomputed distances.")
    if options.layer is not None and options.use_rep is not None:
        raise InputError("`layer` and `use_rep` each choose what to cluster: give only one.")
    if (options.layer, options.use_rep) != (None, None) and not is_anndata(data):
        raise InputError("The data is not AnnData, so `layer` and `use_rep` do not apply.")
    if options.standardize and "jaccard" in distances:
        raise InputError(
            "The jaccard distance asks which values are zero, and after `standardize` none is. "
            "Leave that out, or choose another distance."
        )


def _read_file(path: Path, options: TableOptions) -> Sheet | Contents:
    if files.suffix_of(path) == ".npy":
        return _read_array(files.mapped_array(path), str(path), options)
    try:
        if is_delimited(path) and (contents := precomputed.read_phylip(path, options)):
            return contents
        return read_sheet(path, options, heads_distances if options.precomputed else heads_numbers)
    except files.NotTextError as error:
        raise InputError(f"{error} Or give its `encoding`, such as cp1252 or utf-16.") from None


def _read_object(data: Any, options: TableOptions) -> Sheet | Contents:
    if hasattr(data, "columns") and hasattr(data, "to_pandas"):  # Polars and Arrow
        data = data.to_pandas()
    if isinstance(data, pd.DataFrame | pd.Series):
        return sheet_of_frame(pd.DataFrame(data), "The table")
    if is_sparse(data):
        if options.id_column is not None:
            raise InputError("A sparse matrix holds only numbers, so it has no `id_column`.")
        return contents_of_matrix(data, "The sparse matrix", options)
    _refuse_unknown_kind(data)
    try:
        array = np.asarray(data.astype(float).filled(np.nan) if np.ma.is_masked(data) else data)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(data, Sequence):
            raise InputError("The data's rows are not all of one length.") from None
        raise InputError(f"The {type(data).__name__} gives no array: {error}") from error
    return _read_array(array, "The data", options)


def _refuse_unknown_kind(data: Any) -> None:
    """Keep NumPy from taking apart anything with a length item by item, which may never end."""
    if hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        return
    if not isinstance(data, Sequence):
        raise InputError(f"The data is of the kind {type(data).__name__}. {_KINDS_OF_DATA}")
    for kind in set(map(type, data)):
        is_known = issubclass(kind, Sequence) or hasattr(kind, "__array__")
        if hasattr(kind, "__len__") and not is_known:
            raise InputError(f"The data holds {kind.__name__} objects. {_KINDS_OF_DATA}")


def _read_array(array: Any, source: str, options: TableOptions) -> Sheet | Contents:
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{source} has the shape {array.shape}. {_KINDS_OF_DATA}")
    if array.dtype.kind not in "biuf" or options.id_column or options.ignore_columns:
        return sheet_of_frame(pd.DataFrame(array), source)
    return contents_of_matrix(array.reshape(len(array), -1), source, options)


def _table_of_features(contents: Contents, options: TableOptions, distances: set[str]) -> Table:
    if not is_sparse(contents.values):
        _check_square(contents.values, contents.source)
    is_logical = contents.values.dtype.kind == "b"
    if options.leaves_in == "columns":
        contents = contents.transposed()
    if options.missing == "drop":
        contents = _without_gaps(contents, options.transpose)
    if options.top_variance is not None:
        contents = _most_variable(contents, options.top_variance, options.transpose)
    given = _dense(contents)
    # NumPy's sums round by the layout in memory, so that must not depend on the source.
    values = _prepared(np.ascontiguousarray(given), contents, options)
    rounds_otherwise = options.standardize and not given.flags.c_contiguous
    as_given = partial(_prepared, given, contents, options) if rounds_otherwise else None
    contents = replace(contents.transposed() if options.transpose else contents, values=values)
    if options.missing == "pairwise":
        _check_gaps(contents)
    with np.errstate(all="ignore"):
        _check_scales(contents, distances)
    logical: tuple[ColumnKind, ...] = ("logical",) * values.shape[1]
    kinds = logical if is_logical else contents.kinds
    kinds = kinds if "gower" in distances and set(kinds) != {"number"} else ()
    leaves = contents.rows.as_leaves(contents.source)
    return Table(values, len(values), leaves, contents.origin, kinds, as_given)


def _prepared(values: Floats, contents: Contents, options: TableOptions) -> Floats:
    if options.standardize and len(values) > 1:
        values = _standardized(values, contents)
    if options.missing == "pairwise":
        values = np.where(np.isnan(values), np.nan, values)  # one bit pattern, for the fingerprint
    return np.require(values.T if options.transpose else values, float, ["C", "W"])


def _without_gaps(contents: Contents, transpose: bool) -> Contents:
    """Leave out every leaf that has a gap."""
    upright = contents.transposed() if transpose else contents
    gaps = upright.values != upright.values
    of_leaves, of_features = (np.asarray(gaps.sum(axis=axis)).ravel() for axis in (1, 0))
    dropped, kept = np.flatnonzero(of_leaves), np.flatnonzero(of_leaves == 0).tolist()
    if not len(dropped):
        return contents
    at = int(of_features.argmax())
    worst = f"{upright.columns.listed([at])} has the most, {of_features[at]:,}"
    if len(kept) < 2:
        raise InputError(
            f'{contents.source} has {len(kept)} leaves without gaps, so `missing="drop"` leaves no '
            f"tree. Of the features, {worst}: leave it out."
        )
    names = upright.rows.listed(dropped)
    warn(
        f"{contents.source}: left out {len(dropped):,} of {len(of_leaves):,} leaves for their "
        f"gaps: {names}. Of the features, {worst}."
    )
    upright = replace(upright.with_rows(kept), origin={**contents.origin, "dropped": names})
    return upright.transposed() if transpose else upright


def _most_variable(contents: Contents, count: int, transpose: bool) -> Contents:
    """Keep the columns of highest variance, the first among equals, and all categories."""
    numeric, (rows, width) = contents.numeric_columns, contents.values.shape
    if transpose and rows > width:
        warn(
            f"{contents.source}: with `transpose`, `top_variance` chooses among the {width:,} "
            f'leaves. To choose among the {rows:,} rows, use `leaves_in="columns"` instead.'
        )
    elif count > len(numeric):
        warn(f"{contents.source} has only {len(numeric):,} features for `top_variance` to keep.")
    if count >= len(numeric):
        return contents
    variances = variances_of(contents.values)[numeric]
    last = np.sort(variances)[-count]
    above = variances > last * (1 + _EQUAL)
    equal = numeric[~above & (variances >= last * (1 - _EQUAL))]
    chosen = np.union1d(numeric[above], equal[: count - above.sum()])
    kept = np.union1d(chosen, np.delete(np.arange(width), numeric)).tolist()
    origin = {**contents.origin, "top_variance": contents.columns.listed(chosen, 30)}
    return replace(contents.with_columns(kept), origin=origin)


def _dense(contents: Contents) -> Floats:
    rows, columns = contents.values.shape
    try:
        files.refuse_past_memory(
            8 * rows * columns, f"{contents.source}, as {rows:,} by {columns:,},"
        )
    except InputError as error:
        raise InputError(f"{error} `top_variance` keeps fewer features.") from None
    values = contents.values.astype(float, copy=False)
    dense: Floats = values.toarray() if is_sparse(values) else values
    return dense


def _standardized(values: Floats, contents: Contents) -> Floats:
    numeric = contents.numeric_columns
    numbers = values if len(numeric) == values.shape[1] else values.take(numeric, axis=1)
    high, low = np.fmax.reduce(numbers), np.fmin.reduce(numbers)
    largest = np.maximum(high, -low)
    # 0.3 and 0.1 + 0.2 differ, and scaling would blow that difference up to a feature.
    if len(constant := numeric[~(high - low > 4 * np.spacing(largest))]):
        raise InputError(
            f"{contents.source}: a constant feature cannot be standardized: "
            f"{contents.columns.listed(constant)}. Leave it out with `top_variance` or, if it is "
            "a column, with `ignore_columns`."
        )
    scaled: Floats = np.ldexp(numbers, -np.frexp(largest)[1])  # exact; squares cannot overflow now
    mean, deviation = (np.nanmean, np.nanstd) if np.isnan(numbers).any() else (np.mean, np.std)
    scaled -= mean(scaled, axis=0)
    scaled /= deviation(scaled, axis=0, ddof=1)
    if numbers is values:
        return scaled
    values = values.copy()
    values[:, numeric] = scaled
    return values


def _check_gaps(contents: Contents) -> None:
    """Name the leaves and the features that are little but gaps. The rows are the leaves."""
    present, source = ~np.isnan(contents.values), contents.source
    if len(empty := np.flatnonzero(~present.any(axis=0))):
        warn(f"{source} has nothing but gaps in {contents.columns.listed(empty)}. {_IF_NOT_DATA}")
    counts = present.sum(axis=1)
    if len(bare := np.flatnonzero((2 * counts <= np.median(counts)) & (counts + 1 < counts.max()))):
        warn(
            f"{source}: the leaves {contents.rows.listed(bare)} are mostly gaps, so their "
            'distances mean little. Delete them, or use `missing="drop"`.'
        )


def _check_scales(contents: Contents, distances: set[str]) -> None:
    """Name the few leaves or features that would decide the tree. The rows are the leaves."""
    values, features, source = contents.values, contents.columns, contents.source
    rows, width = values.shape
    sample = np.nan_to_num(values[:: min(values.size // _SAMPLED_VALUES + 1, rows // 20 + 1)])
    if distances & _BY_PROFILE and rows > 2:
        constant = np.flatnonzero((values.min(axis=0) == values.max(axis=0)) & (values[0] != 0))
        if 0 < len(constant) <= _FEW:
            warn(
                f"{source}: all leaves have the same {features.listed(constant)}, which still "
                f"changes {min(distances & _BY_PROFILE)} distances. {_IF_NOT_DATA}"
            )
    if distances & _BY_SIZE and rows >= _FEW:
        centre, pieces = np.median(sample, axis=0), np.array_split(values, rows // len(sample))
        squares = np.concatenate([np.fmax((piece - centre) ** 2, 0).sum(1) for piece in pieces])
        if len(far := _outstanding(squares, 100, min(rows // 20 + 1, _FEW))):
            return warn(
                f"{source}: {contents.rows.listed(far)} is over ten times as far from the middle "
                f"of the data as any other leaf. {_IF_NOT_DATA}"
            )
    if distances & (_BY_SIZE | _BY_PROFILE) and rows > 2:
        # A few features may each have a unit of their own, but many tend to share one.
        factor, most = (100, _FEW) if width >= _MANY_FEATURES else (1000, 1)
        if len(largest := _outstanding(variances_of(values), factor, most)):
            warn(
                f"{source}: most of the distances come from {features.listed(largest)} alone. "
                f"{_IF_NOT_DATA} Otherwise consider `standardize=True`, or logarithms."
            )


def _outstanding(sizes: Floats, factor: float, most: int) -> Integers:
    """Find up to `most` sizes that are `factor` times every other, and most of the total."""
    top = np.argsort(-sizes)[: most + 1]
    steps = (sizes[top[:-1]] > factor * sizes[top[1:]]) & (sizes[top[1:]] > 0)
    found = top[: np.flatnonzero(steps).max(initial=-1) + 1]
    return found if 2 * sizes[found].sum() > sizes.sum() else top[:0]


def _check_square(values: files.Array, source: str) -> None:
    """Warn of a table of data that is a matrix of distances or of similarities."""
    if len(values) != values.shape[1] or len(values) < 3 or values.dtype.kind == "b":
        return
    close = 1e-6 * abs(float(values.max()))
    if not close or not np.ptp(values.diagonal()) <= 1000 * close:
        return
    if all(np.allclose(row[at:], values[at:, at], 0, close) for at, row in enumerate(values)):
        warn(
            f"{source} is square and symmetric, but is clustered as rows of data. If it holds "
            "distances, use `precomputed=True`. Similarities must be turned into distances first."
        )
