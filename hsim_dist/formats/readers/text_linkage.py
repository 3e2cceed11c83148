"""A linkage as text, from np.savetxt, pandas, R or MATLAB, with or without a header or an index."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.formats.readers.found import Found
from hsim_dist.formats.sheets.columns import bad_cell, numbers_of
from hsim_dist.formats.sheets.delimited import read_delimited
from hsim_dist.formats.sheets.margins import Rows, has_corner_gap
from hsim_dist.formats.sheets.numerals import is_numeral, is_word
from hsim_dist.formats.sheets.sheet import counts_up
from hsim_dist.formats.table_options import TableOptions

_NUMBERS_ONLY = (
    "A linkage holds numbers only. For a table of data use build, and for cluster labels score."
)
_SIZE_HEADINGS = {"size", "sizes", "count", "counts", "n", "n_leaves", "leaves", "members"}


def read_text_linkage(path: Path) -> Iterator[Found]:
    sheet = read_delimited(path, TableOptions(), _is_header)
    columns = [column for column in sheet.columns if sheet.cells[column].notna().any()]
    if not 2 <= len(columns) <= 5:
        raise InputError(
            f"{path} has {len(columns)} column(s), but a linkage has 2 to 4 and perhaps an index. "
            "To make trees from a table of data, use build; to hold cluster labels against trees, "
            "use score."
        )
    values = numbers_of(sheet, columns)
    start = int(_starts_with_index(values, sheet.is_unheaded(columns[0])))
    columns, values = columns[start:], values[:, start:]
    for row, column in np.argwhere(np.isnan(values))[:1]:
        raise bad_cell(sheet, row, columns[column], _NUMBERS_ONLY)
    # pandas heads unnamed columns 0, 1, 2, which can also be a first merge. Leaf 1 merges once.
    if np.array_equal(values[0], range(len(columns))) and (values[1:, :2] == 1).any():
        values = values[1:]
    has_no_heights = len(columns) == 3 and sheet.heading(columns[2]).lower() in _SIZE_HEADINGS
    yield Found(values[:, :2] if has_no_heights else values)


def _is_header(rows: Rows, source: str) -> bool:
    top = rows[0]
    words, numerals = sum(map(is_word, top)), sum(map(is_numeral, top))
    is_from_pandas = is_word(top[0]) and top[1:] == [str(at) for at in range(len(top) - 1)]
    return words > numerals or is_from_pandas or (has_corner_gap(rows) and len(rows) > 1)


def _starts_with_index(values: Floats, is_unheaded: bool) -> bool:
    """A chain's first column counts up too, so it takes the other columns to tell."""
    first, columns = values[:, 0], values.shape[1]
    if columns == 5:
        return True
    if columns == 2 or not (np.isnan(first).all() or counts_up(first)):
        return False
    ends_with_count = columns < 4 or values[-1, 3] == len(values) + 1
    could_be_whole = not is_unheaded and ends_with_count and _are_all_nodes(values[:, :2])
    return _are_all_nodes(values[:, 1:3]) and not could_be_whole


def _are_all_nodes(ids: Floats) -> bool:
    """Whether each node is here once, in any numbering: only R's has a gap, at 0."""
    in_order = np.sort(ids, axis=None)
    return counts_up(np.where(in_order < 0, in_order + 1, in_order)) and in_order[0] <= 1
