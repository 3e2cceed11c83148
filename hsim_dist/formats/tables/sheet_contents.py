"""The data in a sheet: which columns are used, and which cells are gaps or faults."""

import numpy as np

from hsim_dist.arrays import Flags, Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.sheets import columns as cells
from hsim_dist.formats.sheets.numerals import is_missing
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.categories import coded_column, is_logical
from hsim_dist.formats.tables.contents import ALLOW_GAPS, Contents
from hsim_dist.formats.tables.name_column import (
    leading_names,
    names_among_text,
    warn_of_clustered_ids,
)
from hsim_dist.formats.tables.precomputed import mirror_triangle
from hsim_dist.trees.table import ColumnKind

_OTHER_NAMES = "Correct it, or name another column with --id-column or --ignore-columns."
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def contents_of_sheet(sheet: Sheet, options: TableOptions, mixed: bool) -> Contents:
    """With `mixed`, columns of text are categories. Otherwise they are left out."""
    rows_are_leaves = options.precomputed or not options.transpose
    mixed = mixed and not options.precomputed and not options.transpose
    names, columns, text = _roles(sheet, options, mixed)
    if not columns:
        advice = " The gower distance can use columns of text." if text and not mixed else ""
        raise InputError(
            f"{sheet.source} has no column of numbers, "
            f"only {listed(map(sheet.title, sheet.columns))}.{advice}"
        )
    values, kinds = _values(sheet, columns, text, mixed)
    if options.precomputed:
        mirror_triangle(values, _gaps(sheet, columns, values, set()))
    _refuse_bad_cells(sheet, columns, text, values, options, names)
    titles = [sheet.title(column) for column in columns]
    if text and not mixed:
        noun = "columns" if len(text) > 1 else "column"
        warn(f"{sheet.source}: left out the text {noun} {listed(map(sheet.title, sorted(text)))}.")
    if not options.precomputed:
        numeric = [at for at, column in enumerate(columns) if column not in text]
        numbers = values[:, numeric] if mixed else values
        warn_of_clustered_ids(sheet.source, [titles[at] for at in numeric], numbers)
        if (label := columns[0] if names is None and columns[0] in text else names) is not None:
            _check_last_row(sheet, label, numbers)
    if options.missing:
        _check_emptiness(sheet, columns, values)
    advice = _OTHER_NAMES
    if len(text) == len(columns) == 1 and not options.precomputed:
        advice += " If the rows are pairs of leaves with their distances, use --precomputed."
    return Contents(
        sheet.source,
        values,
        lambda row, column: sheet.place(row, columns[column]),
        titles,
        sheet.names(names, advice) if names is not None and rows_are_leaves else None,
        tuple(map(sheet.heading, columns)) if sheet.headings else None,
        _origin(sheet, names, columns, text if mixed else set()),
        kinds,
    )


def _roles(
    sheet: Sheet, options: TableOptions, mixed: bool
) -> tuple[int | None, list[int], set[int]]:
    """The column of names, the columns that are used, and the columns of text, used or not."""
    columns = sheet.columns_without(options.ignore_columns)
    names = leading_names(sheet, columns, options, mixed)
    columns = [at for at in columns if at not in (names, sheet.names_column)]
    columns = [at for at in columns if not (sheet.has_index and at == 0)]
    typed = cells.typed_as_numbers(sheet)
    text = {
        at
        for at in columns
        if at not in typed
        and (cells.is_wholly_text(sheet, at) or (mixed and cells.holds_names(sheet, at)))
    }
    if names is None and not options.transpose and not options.precomputed:
        names = names_among_text(sheet, sorted(text), mixed)
    used = [at for at in columns if at != names and (mixed or at not in text)]
    return names, used, text - {names}


def _values(
    sheet: Sheet, columns: list[int], text: set[int], mixed: bool
) -> tuple[Floats, tuple[ColumnKind, ...]]:
    if not mixed:
        return cells.numbers_of(sheet, columns), ()
    values = np.empty((len(sheet.cells), len(columns)))
    kinds: list[ColumnKind] = []
    for at, column in enumerate(columns):
        if column in text:
            kind, values[:, at] = coded_column(sheet, column)
        else:
            kind = "logical" if is_logical(sheet, column) else "number"
            values[:, at] = cells.numbers_of(sheet, [column])[:, 0]
        kinds.append(kind)
    return values, tuple(kinds)


def _gaps(sheet: Sheet, columns: list[int], values: Floats, text: set[int]) -> Flags:
    """The cells that say that a value is missing, unlike those that are not understood."""
    gaps, typed = np.isnan(values), cells.typed_as_numbers(sheet)
    for at in np.flatnonzero(gaps.any(axis=0)):
        if columns[at] not in typed and columns[at] not in text:
            gaps[:, at] = list(map(is_missing, sheet.texts(columns[at])))
    return gaps


def _refuse_bad_cells(
    sheet: Sheet,
    columns: list[int],
    text: set[int],
    values: Floats,
    options: TableOptions,
    names: int | None,
) -> None:
    faulty = ~np.isfinite(values)
    if not faulty.any():
        return
    gaps = _gaps(sheet, columns, values, text)
    if options.missing:
        faulty &= ~gaps
    if faulty.any():
        row, at = divmod(int(faulty.argmax()), len(columns))
        advice = "Correct it, or leave the column out with --ignore-columns."
        if gaps[row, at] and not options.precomputed:
            advice += f" {ALLOW_GAPS}"
        elif names is None and at == 0:
            advice += " If the column holds the leaves' names, give it as --id-column."
        raise cells.bad_cell(sheet, row, columns[at], advice)


def _origin(
    sheet: Sheet, names: int | None, used: list[int], categories: set[int]
) -> dict[str, str]:
    left_out = set(sheet.columns).difference(used, [names], [0] if sheet.has_index else [])
    roles = {
        "names": [] if names is None else [names],
        "used": used,
        "categories": sorted(categories),
        "left_out": sorted(left_out),
    }
    return {
        role: listed(map(sheet.title, columns), 30) for role, columns in roles.items() if columns
    }


def _check_emptiness(sheet: Sheet, columns: list[int], values: Floats) -> None:
    """Where gaps are allowed, notes and spare columns would otherwise pass for data."""
    present = ~np.isnan(values)
    if empty := [sheet.title(columns[at]) for at in np.flatnonzero(~present.any(axis=0))]:
        warn(f"{sheet.source} has nothing but gaps in {listed(empty)}. See --ignore-columns.")
    if len(columns) > 2 and not present[-1, 1:].any():
        warn(
            f"{sheet.place(-1, sheet.columns[0])}: the last row is nearly empty, but is taken for "
            "data. If it is a note, delete it."
        )


def _check_last_row(sheet: Sheet, label: int, values: Floats) -> None:
    name = str(sheet.cells[label].iloc[-1]).strip(": ")
    if name.lower() not in _SUMMARIES:
        return
    place, sums = sheet.place(-1, label), np.nansum(values[:-1], axis=0)
    if len(values) > 2 and values.size and np.allclose(values[-1], sums, rtol=1e-3, atol=0):
        raise InputError(f"{place}: {name!r} is the sum of the other rows. Delete that row.")
    warn(f"{place}: {name!r} looks like a summary, but is clustered as data.")
