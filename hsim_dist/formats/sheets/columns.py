"""Reading a sheet's columns as numbers, and naming the cell that is not one."""

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.formats.files import refuse_past_memory
from hsim_dist.formats.sheets.numerals import is_missing, is_number, is_numeral, is_word, number
from hsim_dist.formats.sheets.sheet import Sheet, counts_up


def typed_as_numbers(sheet: Sheet) -> set[int]:
    return {column for column, dtype in sheet.cells.dtypes.items() if dtype.kind in "biuf"}


def is_wholly_text(sheet: Sheet, column: int) -> bool:
    if isinstance(sheet.cells[column].dtype, pd.CategoricalDtype):
        return True
    distinct = set(sheet.texts(column))
    return any(map(is_word, distinct)) and not any(map(is_numeral, distinct))


def holds_names(sheet: Sheet, column: int) -> bool:
    """Mostly words, or codes such as 007. A few words among numbers are faults, not names."""
    if sheet.cells[column].dtype.kind in "biuf":
        return False
    cells = sheet.texts(column)
    codes = sum(cell.isdigit() and cell[0] == "0" and len(cell) > 1 for cell in cells)
    if all(map(str.isdigit, cells)):
        return codes > 0
    return sum(map(is_word, cells)) + codes > sum(map(is_numeral, cells)) - codes


def is_row_numbers(sheet: Sheet, column: int) -> bool:
    """Whether this is the index that pandas or R wrote for rows without names."""
    if sheet.heading(column) or len(sheet.columns) == 1:
        return False
    values = numbers_of(sheet, [column])[:, 0]
    return values[0] in (0, 1) and counts_up(values)


def numbers_of(sheet: Sheet, columns: list[int]) -> Floats:
    """A new array of these columns, with NaN wherever a cell is not a number."""
    refuse_past_memory(8 * len(sheet.cells) * len(columns), sheet.source)
    values = np.empty((len(sheet.cells), len(columns)))
    typed = typed_as_numbers(sheet)
    for place, column in enumerate(columns):
        if column in typed:
            values[:, place] = sheet.cells[column].to_numpy(float, na_value=np.nan)
        else:
            values[:, place] = _parsed(sheet, column)
    return values


def _parsed(sheet: Sheet, column: int) -> list[float | None]:
    """A workbook, or pandas in a long file, gives a mixed column's numbers already parsed."""
    pairs = zip(sheet.cells[column].tolist(), sheet.texts(column), strict=True)
    return [
        cell if isinstance(cell, float) else number(text, sheet.decimal) for cell, text in pairs
    ]


def bad_cell(sheet: Sheet, position: int, column: int, advice: str) -> InputError:
    cell = sheet.texts(column)[position]
    if is_missing(cell):
        fault = f"the value is missing ({cell!r})" if cell else "the cell is empty"
    elif number(cell, sheet.decimal) is not None:
        fault = f"{cell} is not finite"
    elif is_number(cell):
        fault = f"{cell!r} does not have the decimal mark {sheet.decimal!r} (see --decimal)"
    elif is_numeral(cell):
        fault = f"{cell!r} is not a plain number, free of units and thousands separators"
    else:
        fault = f"{cell[:80]!r} is not a number"
    return InputError(f"{sheet.place(position, column)}: {fault}. {advice}")
