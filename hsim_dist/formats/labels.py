"""Files that describe leaves: their names, or their known classes."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import (
    existing_file,
    listed,
    mapped_array,
    open_text,
    reading,
    refuse_past_memory,
    suffix_of,
)
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables.annotated import is_anndata, read_observations
from hsim_dist.formats.tables.sheet import (
    NO_CLASS,
    Sheet,
    holds_names,
    is_missing,
    is_row_numbers,
    is_word,
    spelled_alike,
)
from hsim_dist.formats.tables.sources import (
    NAME_HEADINGS,
    PARQUET,
    WORKBOOKS,
    HeaderRule,
    Rows,
    has_corner_gap,
    read_delimited,
    read_sheet,
    sheet_of_frame,
)
from hsim_dist.trees.leaves import Labels
from hsim_dist.trees.tree import leaf_name

_SOURCE = "The labels"


def labels_from(source: Any, column: str | None = None, id_column: str | None = None) -> Labels:
    """Read known classes from a file, a table, a Series, a mapping or a sequence."""
    sheet = _sheet_from(source, column, id_column)
    names_at = _names_column(sheet, column, id_column)
    classes_at = _classes_column(sheet, column, names_at)
    classes = spelled_alike(sheet.texts(classes_at), sheet.source)
    if isinstance(source, str | PathLike):
        if markers := NO_CLASS.intersection(classes):
            warn(f"{sheet.source}: {listed(sorted(markers))} is read as no class.")
        classes = classes_as_meant(classes)
        if len(set(classes)) == len(classes) > 2:
            raise InputError(
                f"{sheet.source}: no two cells of {sheet.title(classes_at)!r} are alike, so it "
                "holds no classes. Give the column that does."
            )
    if not any(classes):
        raise InputError(f"{sheet.source}: no leaf has a class in {sheet.title(classes_at)!r}.")
    if names_at is not None:
        names = sheet.names(names_at, "Give the column of leaf names as `id_column`.")
        return Labels(classes, names, is_mapping=isinstance(source, Mapping))
    # Where there is one column, an empty row is a leaf without a class, and keeps its position.
    rows = sheet.cells.index.to_numpy()
    if len(sheet.columns) == 1 and rows[-1] - rows[0] >= len(rows):
        warn(f"{sheet.source}: each empty row among the labels counts as a leaf without a class.")
        by_row = dict(zip(rows.tolist(), classes, strict=True))
        classes = [by_row.get(row, "") for row in range(rows[0], rows[-1] + 1)]
    return Labels(classes, has_index=isinstance(source, pd.Series | pd.DataFrame))


def sheet_of_table(table: Any, is_header: HeaderRule) -> Sheet:
    """Read a table that describes leaves: a file, a DataFrame, or the obs of AnnData."""
    if is_anndata(table):
        return read_observations(table)
    if isinstance(table, pd.Series | pd.DataFrame):
        return sheet_of_frame(pd.DataFrame(table), "The table")
    if not isinstance(table, str | PathLike):
        raise InputError(
            f"A {type(table).__name__} has no headings. Give a DataFrame, AnnData or a file."
        )
    path = existing_file(table)
    sheet = read_sheet(path, TableOptions(), is_header, as_text=True)
    if len(sheet.columns) == 1 and suffix_of(path) not in PARQUET | WORKBOOKS:
        # Lines that never recur are not classes with spaces in them, but a name and a class.
        lines = sheet.texts(sheet.columns[0])
        if len(set(lines)) == len(lines) and any(" " in line for line in lines):
            return read_delimited(path, TableOptions(), is_header, as_text=True)
    return sheet


def _sheet_from(source: Any, column: str | None, id_column: str | None) -> Sheet:
    def is_header(rows: Rows, source: str) -> bool:
        return column in rows[0] or id_column in rows[0] or _is_header(rows)

    is_path = isinstance(source, str | PathLike)
    if is_path and suffix_of(Path(source)) == ".npy":
        return _sheet_of_sequence(mapped_array(existing_file(source)), str(source))
    if is_path or is_anndata(source):
        return sheet_of_table(source, is_header)
    if isinstance(source, Mapping):
        index = pd.Index(list(source), dtype=object, name="leaf", tupleize_cols=False)
        source = pd.Series(list(source.values()), index, dtype=object)
    if isinstance(source, pd.Series | pd.DataFrame):
        return sheet_of_frame(pd.DataFrame(source), _SOURCE)
    return _sheet_of_sequence(source, _SOURCE)


def _sheet_of_sequence(labels: Any, source: str) -> Sheet:
    # As objects, or NumPy would turn a NaN among words into the word "nan".
    array = np.array(labels.tolist() if isinstance(labels, np.ndarray) else labels, object)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(
            f"{source} must be one class for each leaf: a list, an array, a Series, a mapping "
            f"from leaf names, a DataFrame or a table's path. This has the shape {array.shape}."
        )
    return sheet_of_frame(pd.DataFrame(array.ravel(), dtype=object), source)


def _is_header(rows: Rows) -> bool:
    """Tell a heading from a class, which recurs below, and from a number over numbers."""
    top, *body = rows
    if has_corner_gap(rows) or (len(top) > 1 and top[0].lower() in NAME_HEADINGS):
        return True
    below = {row[-1] for row in body}
    return not is_missing(top[-1]) and top[-1] not in below and is_word(top[-1])


def _names_column(sheet: Sheet, column: str | None, id_column: str | None) -> int | None:
    if id_column is not None:
        return sheet.find_one(id_column, "id_column")
    first, *others = sheet.columns
    if not others or sheet.title(first) == column:
        return None
    second = others[0]
    if (
        len(others) == 1
        and sheet.is_unheaded(first)
        and not sheet.has_index
        and is_row_numbers(sheet, first)
    ):
        return None
    if sheet.title(second) != column and holds_names(sheet, second):
        # Filtering a DataFrame leaves old row numbers in its index; or the classes come first.
        is_leftover = sheet.has_index and sheet.is_unheaded(0) and sheet.cells[0].dtype.kind in "iu"
        comes_second = is_leftover if len(others) > 1 else not sheet.cells[first].is_unique
        if comes_second and sheet.cells[second].is_unique and (is_leftover or not sheet.has_index):
            return second
    is_called_id = sheet.heading(first).lower() in NAME_HEADINGS
    if sheet.has_index or sheet.is_unheaded(first) or is_called_id or holds_names(sheet, first):
        return first
    cells = sheet.texts(first)
    if len(set(cells)) == len(cells) and all(map(str.isdigit, cells)):
        if len(others) == 1:
            return first
        raise InputError(
            f"{sheet.source}: the column {sheet.title(first)!r} may or may not name the leaves. "
            "Give the column that does as `id_column`, or pass the classes alone to go by position."
        )
    return None


def _classes_column(sheet: Sheet, column: str | None, names_at: int | None) -> int:
    if column is not None and (sheet.headings or len(sheet.columns) > 1):
        return sheet.find_one(column, "the labels")
    first = sheet.columns[0]
    index = first if sheet.has_index or sheet.is_unheaded(first) else None
    others = [at for at in sheet.columns if at not in (names_at, index)] or sheet.columns
    if len(others) == 1:
        return others[0]
    raise InputError(
        f"{sheet.source}: say with `label_column` which column holds the classes. "
        f"It has {listed(map(sheet.title, sheet.columns), 30)}."
    )


def classes_as_meant(classes: list[str]) -> list[str]:
    """Read a file's NA as no class and its 1.0 as the class 1. The class 1.10 is not 1.1."""
    return ["" if cell in NO_CLASS else re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) for cell in classes]


_TABLES = {".csv", ".tsv", *PARQUET, *WORKBOOKS}
# R's write.table puts a quoted row name before each value.
_ROW_NAME = re.compile(r'"[^"]*" +\S')


def read_leaves(path: Path) -> tuple[str, ...]:
    """Read leaf names. A line is a heading only if it looks like one, never to make a count fit."""
    if suffix_of(path) == ".npy":
        return tuple(map(leaf_name, mapped_array(path).ravel().tolist()))
    if suffix_of(path) in _TABLES:
        return _names_in(read_sheet(path, TableOptions(), _heads_leaf_names, as_text=True))
    refuse_past_memory(path.stat().st_size, path)
    with reading(path, "leaf names"), open_text(path) as file:
        lines = [text for line in file if (text := line.strip()) and text[:2] != "# "]
    if any("\t" in line or "\0" in line or _ROW_NAME.match(line) for line in lines):
        return _names_in(read_delimited(path, TableOptions(), _heads_leaf_names, as_text=True))
    names = list(map(_unquoted, lines))
    return tuple(names[1:] if names and names[0].lower() in NAME_HEADINGS else names)


def _unquoted(name: str) -> str:
    """Take off the double quotes that R's write.table puts around each name."""
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == '"' else name


def _names_in(sheet: Sheet) -> tuple[str, ...]:
    first, *others = sheet.columns
    if others and _is_index(sheet, first, others):
        if sheet.heading(first):
            warn(
                f"{sheet.source}: the leaves' names are read from {sheet.title(others[0])!r}, "
                f"since {sheet.title(first)!r} holds plain numbers."
            )
        first = others[0]
    return sheet.names(first, "The leaves' names are read from this column.")


def _is_index(sheet: Sheet, first: int, others: list[int]) -> bool:
    """Tell the row numbers that R and pandas write before the names, in any order."""
    if sheet.heading(first).lower() in NAME_HEADINGS or holds_names(sheet, first):
        return False
    is_names = holds_names(sheet, others[0]) or sheet.heading(others[0]).lower() in NAME_HEADINGS
    if is_row_numbers(sheet, first) and (is_names or (len(others) == 1 and sheet.headings)):
        return True
    are_whole = all(map(str.isdigit, sheet.texts(first)))
    return is_names and are_whole and bool(sheet.cells[others[0]].is_unique)


def _heads_leaf_names(rows: Rows, source: str) -> bool:
    top = rows[0]
    if top[0].lower() in NAME_HEADINGS or has_corner_gap(rows):
        return True
    if len(top) > 1:
        return all(map(is_word, top))
    # What R and pandas call a column without a name.
    below = [row[0] for row in rows[1:]]
    if top[0] == "0":
        return 2 * sum(map(is_word, below)) > len(below)
    return top[0] in ("x", "V1") and not {"y", "V2"} & set(below)
