"""A file of leaf names: one name a line, a table's column of names, or a NumPy array."""

import re
from pathlib import Path

from hsim_dist.errors import warn
from hsim_dist.formats.arrays import mapped_array
from hsim_dist.formats.files import open_text, reading, refuse_past_memory, suffix_of
from hsim_dist.formats.sheets.columns import holds_names, is_row_numbers
from hsim_dist.formats.sheets.delimited import read_delimited
from hsim_dist.formats.sheets.margins import NAME_HEADINGS, Rows, has_corner_gap
from hsim_dist.formats.sheets.numerals import is_word
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.sheets.sources import PARQUET, WORKBOOKS, read_sheet
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.trees.tree import leaf_name

_TABLES = {".csv", ".tsv", *PARQUET, *WORKBOOKS}
# R's write.table puts a quoted row name before each value.
_ROW_NAME = re.compile(r'"[^"]*" +\S')


def read_leaves(path: Path) -> tuple[str, ...]:
    """A line is dropped as a heading only where it looks like one, never to make a count fit."""
    if suffix_of(path) == ".npy":
        return tuple(map(leaf_name, mapped_array(path).ravel().tolist()))
    if suffix_of(path) in _TABLES:
        return _names_in(read_sheet(path, TableOptions(), _is_header, as_text=True))
    refuse_past_memory(path.stat().st_size, path)
    with reading(path, "leaf names"), open_text(path) as file:
        lines = [text for line in file if (text := line.strip()) and text[:2] != "# "]
    if any("\t" in line or "\0" in line or _ROW_NAME.match(line) for line in lines):
        return _names_in(read_delimited(path, TableOptions(), _is_header, as_text=True))
    names = list(map(_unquoted, lines))
    return tuple(names[1:] if names and names[0].lower() in NAME_HEADINGS else names)


def _unquoted(name: str) -> str:
    """R's write.table puts each name in double quotes."""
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
    """R and pandas write row numbers before the names, out of order once rows are sampled."""
    if sheet.heading(first).lower() in NAME_HEADINGS or holds_names(sheet, first):
        return False
    is_names = holds_names(sheet, others[0]) or sheet.heading(others[0]).lower() in NAME_HEADINGS
    if is_row_numbers(sheet, first) and (is_names or (len(others) == 1 and sheet.headings)):
        return True
    are_whole = all(map(str.isdigit, sheet.texts(first)))
    return is_names and are_whole and bool(sheet.cells[others[0]].is_unique)


def _is_header(rows: Rows, source: str) -> bool:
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
