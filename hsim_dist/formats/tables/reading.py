"""The table that trees are built from: which column names the leaves, and which are data."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.arrays import Array, mapped_array
from hsim_dist.formats.files import existing_file, listed, refuse_past_memory, suffix_of
from hsim_dist.formats.sheets import columns as cells
from hsim_dist.formats.sheets.headers import heads_distances, heads_numbers
from hsim_dist.formats.sheets.margins import NAME_HEADINGS
from hsim_dist.formats.sheets.sheet import Sheet, counts_up
from hsim_dist.formats.sheets.sources import read_sheet, sheet_of_frame
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables import precomputed
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.table import Table

_OTHER_NAMES = "Correct it, or name another column with --id-column or --ignore-columns."


@dataclass(frozen=True)
class _Numbers:
    """Finite values with the user's words for them."""

    source: str
    values: Array
    place: Callable[[int, int], str]
    titles: list[str] | None = None
    row_names: tuple[str, ...] | None = None
    headings: tuple[str, ...] | None = None
    origin: dict[str, str] = field(default_factory=dict)


def read_table(source: Any, options: TableOptions) -> Table:
    """The data in a file, a DataFrame or an array."""
    if options.precomputed and options.standardize:
        raise InputError("Precomputed distances cannot be standardized: leave out standardize.")
    numbers = _numbers_from(source, options)
    table = _as_distances(numbers) if options.precomputed else _as_features(numbers, options)
    if not 2 <= table.rows <= MAX_LEAVES:
        raise InputError(
            f"{numbers.source} gives {table.rows:,} leaves; a tree has 2 to {MAX_LEAVES:,}."
        )
    file = {"file": Path(source).name} if isinstance(source, str | PathLike) else {}
    return replace(table, origin=file | numbers.origin)


def _numbers_from(source: Any, options: TableOptions) -> _Numbers:
    if isinstance(source, str | PathLike):
        path = existing_file(source)
        if suffix_of(path) == ".npy":
            return _from_array(mapped_array(path), str(path), options)
        rule = heads_distances if options.precomputed else heads_numbers
        return _from_sheet(read_sheet(path, options, rule), options)
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_sheet(sheet_of_frame(pd.DataFrame(source), "The table"), options)
    if hasattr(source, "toarray"):
        raise InputError("The data is a sparse matrix. Pass its toarray().")
    if hasattr(source, "columns") and hasattr(source, "to_pandas"):
        return _numbers_from(source.to_pandas(), options)
    if np.ma.is_masked(source):
        source = source.astype(float).filled(np.nan)
    try:
        array = np.asarray(source)
    except ValueError:
        raise InputError("The data's rows are not all of one length.") from None
    return _from_array(array, "The data", options)


def _from_array(array: Array, source: str, options: TableOptions) -> _Numbers:
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{source} has the shape {array.shape}. Give a table's path, a DataFrame, or an array "
            "with a row for each leaf and a column for each feature."
        )
    if array.dtype.kind not in "biuf" or options.id_column or options.ignore_columns:
        return _from_sheet(sheet_of_frame(pd.DataFrame(array), source), options)
    refuse_past_memory(8 * array.size, source)
    values = array.reshape(len(array), -1)

    def place(row: int, column: int) -> str:
        return f"{source}, row {row}, column {column} (counting from 0)"

    if fault := _first_not_finite(values):
        raise InputError(f"{place(*fault)} holds {values[fault]}. Fill it in or drop the row.")
    return _Numbers(source, values, place)


def _from_sheet(sheet: Sheet, options: TableOptions) -> _Numbers:
    ignored = {at for name in options.ignore_columns for at in sheet.find(name, "ignore_columns")}
    columns = [column for column in sheet.columns if column not in ignored]
    id_column = _id_column(sheet, columns, options)
    columns = [at for at in columns if at != id_column and not (sheet.has_index and at == 0)]
    typed = cells.typed_as_numbers(sheet)
    text = {at for at in columns if at not in typed and cells.is_wholly_text(sheet, at)}
    columns = [column for column in columns if column not in text]
    if not columns:
        raise InputError(
            f"{sheet.source} has no column of numbers, "
            f"only {listed(map(sheet.title, sheet.columns))}."
        )
    values = cells.numbers_of(sheet, columns)
    if fault := _first_not_finite(values):
        advice = "Correct it, or leave the column out with --ignore-columns."
        if id_column is None and fault[1] == 0:
            advice += " If the column holds the leaves' names, give it as --id-column."
        raise cells.bad_cell(sheet, fault[0], columns[fault[1]], advice)
    titles = [sheet.title(column) for column in columns]
    if text:
        left_out = listed(map(sheet.title, sorted(text)))
        warn(f"{sheet.source}: left out the text column{'s' * (len(text) > 1)} {left_out}.")
    if not options.precomputed:
        _warn_of_row_numbers(sheet.source, titles[0], values[:, 0])
        if id_column is not None:
            _check_last_row(sheet, id_column, values)
    rows_are_leaves = options.precomputed or not options.transpose
    return _Numbers(
        sheet.source,
        values,
        lambda row, column: sheet.place(row, columns[column]),
        titles,
        sheet.names(id_column, _OTHER_NAMES) if id_column is not None and rows_are_leaves else None,
        tuple(map(sheet.heading, columns)) if sheet.headings else None,
        _origin(sheet, id_column, columns, sorted(ignored | text)),
    )


def _origin(
    sheet: Sheet, id_column: int | None, used: list[int], left_out: list[int]
) -> dict[str, str]:
    roles = {"names": [] if id_column is None else [id_column], "used": used, "left_out": left_out}
    return {
        role: listed(map(sheet.title, columns), 30) for role, columns in roles.items() if columns
    }


def _id_column(sheet: Sheet, columns: list[int], options: TableOptions) -> int | None:
    if options.id_column is not None:
        return sheet.find_one(options.id_column, "id_column")
    if not columns:
        return None
    first = columns[0]
    if sheet.has_index and first == 0:
        # Filtering or sorting a DataFrame leaves old row numbers in its index.
        is_leftover = sheet.is_unheaded(0) and sheet.cells[0].dtype.kind in "iu"
        return 1 if is_leftover and 1 in columns and cells.holds_names(sheet, 1) else 0
    labels_a_square = options.precomputed and len(columns) == len(sheet.cells) + 1
    is_names = sheet.is_unheaded(first) or labels_a_square or cells.holds_names(sheet, first)
    return first if is_names else None


def _warn_of_row_numbers(source: str, title: str, values: Floats) -> None:
    are_distinct_whole = (values % 1 == 0).all() and len(np.unique(values)) == len(values)
    is_called_id = title.lower() in NAME_HEADINGS or title.lower().endswith(("_id", " id", ".id"))
    ascends = len(values) > 9 and (np.diff(values) > 0).all()
    if (
        are_distinct_whole
        and len(values) > 2
        and (is_called_id or ascends or counts_up(np.sort(values)))
    ):
        warn(
            f"{source}: the column {title!r} looks like row numbers or ids, but is clustered as "
            "data. If it is not data, give it as --id-column or in --ignore-columns."
        )


def _check_last_row(sheet: Sheet, id_column: int, values: Floats) -> None:
    name = str(sheet.cells[id_column].iloc[-1]).strip(": ")
    if name.lower() not in ("total", "totals", "grand total", "sum", "mean", "average"):
        return
    place = sheet.place(-1, id_column)
    if len(values) > 2 and np.allclose(values[-1], values[:-1].sum(axis=0), rtol=1e-3, atol=0):
        raise InputError(f"{place}: {name!r} is the sum of the other rows. Delete that row.")
    warn(f"{place}: {name!r} looks like a summary, but is clustered as data.")


def _first_not_finite(values: Array) -> tuple[int, int] | None:
    finite = np.isfinite(values)
    return None if finite.all() else divmod(int(finite.argmin()), values.shape[1])


def _as_features(numbers: _Numbers, options: TableOptions) -> Table:
    values = numbers.values.astype(float, copy=False)
    if options.standardize and len(values) > 1:
        values = _standardized(values, numbers)
    leaves = _column_names(numbers) if options.transpose else numbers.row_names
    values = np.require(values.T if options.transpose else values, float, ["C", "W"])
    return Table(values, len(values), leaves)


def _standardized(values: Floats, numbers: _Numbers) -> Floats:
    largest = np.abs(values).max(axis=0)
    # 0.3 and 0.1 + 0.2 differ, and scaling would blow that difference up to a feature.
    constant = np.flatnonzero(np.ptp(values, axis=0) <= 4 * np.spacing(largest))
    if len(constant):
        named = listed(numbers.titles[at] if numbers.titles else at for at in constant)
        raise InputError(
            f"{numbers.source}: a constant column cannot be standardized: {named}. "
            "Leave it out with --ignore-columns."
        )
    scaled: Floats = np.ldexp(values, -np.frexp(largest)[1])  # exact; squares cannot overflow now
    scaled -= scaled.mean(axis=0)
    scaled /= scaled.std(axis=0, ddof=1)
    return scaled


def _column_names(numbers: _Numbers) -> tuple[str, ...] | None:
    if numbers.headings is None:
        return None
    name, times = Counter(numbers.headings).most_common(1)[0]
    if times > 1 or "" in numbers.headings:
        fault = (
            "a column without a heading" if "" in numbers.headings else f"{times} columns {name!r}"
        )
        raise InputError(f"{numbers.source} has {fault}. Its columns are the leaves: name each.")
    return numbers.headings


def _as_distances(numbers: _Numbers) -> Table:
    rows, columns = numbers.values.shape
    if min(rows, columns) == 1:
        n = precomputed.leaves_of_condensed(rows * columns, numbers.source)
        values = numbers.values.astype(float).ravel()
        return Table(
            precomputed.non_negative(values, lambda at: numbers.place(*divmod(at, columns))), n
        )
    if rows != columns:
        raise InputError(
            f"{numbers.source} has {rows:,} rows and {columns:,} columns of numbers. Precomputed "
            "distances are a square matrix, or one column in the order of SciPy's pdist."
        )
    leaves = numbers.row_names or _column_names(numbers)
    headings = numbers.headings
    if leaves and headings and leaves != headings and set(leaves) == set(headings):
        raise InputError(
            f"{numbers.source} has its rows and its columns in different orders. Sort both alike."
        )
    return Table(precomputed.condensed(numbers.values, numbers.place), rows, leaves)
