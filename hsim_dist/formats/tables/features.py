"""Preparing rows of data: top_variance, then standardize, then transpose."""

from dataclasses import replace
from functools import partial

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, refuse_past_memory
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.contents import Contents
from hsim_dist.formats.tables.precomputed import looks_like_distances
from hsim_dist.formats.tables.variance import highest, variances_of
from hsim_dist.trees.table import CODED_KINDS, ColumnKind, Table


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
