"""Cells under headings, and reading them as numbers or as classes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, refuse_past_memory
from hsim_dist.trees.tree import leaf_name

_PLAIN = r"[-+\u2212]?(?:(?:[0-9]+{0}?[0-9]*|{0}[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
_NUMBER = {mark: re.compile(_PLAIN.format(re.escape(mark)), re.IGNORECASE) for mark in ".,"}
# A number as a spreadsheet displays it: 1,234.50 or 12 % or $5 or (3.5) or <0.01.
_FORMATTED = re.compile(
    r"[-+\u2212<>~('$€£¥\s]*(?:\d{1,3}(?:[.,'\u2019\s]\d{2,3})*[.,'\u2019\s]\d{3}|\d+)"
    r"(?:[.,]\d+)?[-%$€£¥)*\s]*"
)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "none", "-", "--", "\u2013", "?", "."} | {
    "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?",
}  # fmt: skip
_TRUTH = {"true": 1.0, "false": 0.0}
# How R, pandas and spreadsheets write a missing class. "None" or "-" may well be a class.
NO_CLASS = {"NA", "NaN", "nan", "N/A", "#N/A", "<NA>"}
# The soft hyphen, zero-width space, direction marks, word joiner and byte-order mark.
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])


def number(cell: str, decimal: str) -> float | None:
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    return _TRUTH.get(cell.lower())


def any_number(cell: str) -> float | None:
    """Read a number with either decimal mark."""
    return number(cell.replace(",", "."), ".")


def is_number(cell: str) -> bool:
    return any_number(cell) is not None


def is_numeral(cell: str) -> bool:
    """Tell whether a person would call it a number, even where it is not a plain one."""
    return is_number(cell) or bool(_FORMATTED.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_numeral(cell)


def decimal_mark(cells: Iterable[str], delimiter: str, source: str) -> str:
    """Find the mark that these cells show. On its own, 1,234 may as well be a whole number."""
    numbers = [cell for cell in cells if is_number(cell)]
    marked = {mark: [cell for cell in numbers if mark in cell] for mark in ".,"}
    sure = {m: sum(not _MAYBE_THOUSANDS.fullmatch(cell) for cell in marked[m]) for m in marked}
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    if marked[other]:
        raise InputError(
            f"{source}: in {marked[other][0]!r}, {other!r} may mark decimals or thousands. Give "
            f"`decimal='{other}'` for decimals, or save the file without thousands separators."
        )
    return usual if marked[usual] else "."


@dataclass(frozen=True)
class Sheet:
    """A table's cells, in the columns 0, 1, ..., indexed by the row numbers that the user sees."""

    source: str
    cells: pd.DataFrame
    headings: list[str] | None
    decimal: str = "."
    names_column: int | None = None  # where the file's format says which column has the names
    annotations: tuple[int, ...] = ()  # columns that the file's format says are not data
    has_index: bool = False  # column 0 is a DataFrame's index, so it is never data
    is_frame: bool = False  # its cells have types, and its rows and columns count from 0

    @property
    def columns(self) -> list[int]:
        return list(self.cells.columns)

    def columns_without(self, ignored: Iterable[str]) -> list[int]:
        left_out = {column for name in ignored for column in self.find(name, "`ignore_columns`")}
        left_out.update(self.annotations)
        return [column for column in self.columns if column not in left_out]

    def heading(self, column: int) -> str:
        heading = self.headings[column] if self.headings else ""
        # What pandas calls an index column that it has read back as data.
        return "" if heading == "Unnamed: 0" else heading

    def is_unheaded(self, column: int) -> bool:
        """Tell whether the header has a gap here, which is how pandas and R mark row names."""
        return self.headings is not None and not self.heading(column)

    def title(self, column: int) -> str:
        """Return what options call a column: its heading, or else its number."""
        if self.has_index and column == 0:
            return self.heading(0) or "index"
        return self.heading(column) or str(column if self.is_frame else column + 1)

    def find(self, name: str, option: str) -> list[int]:
        found = [column for column in self.columns if self.heading(column) == name.strip()]
        found = found or [column for column in self.columns if self.title(column) == name.strip()]
        if not found:
            raise InputError(
                f"{self.source} has no column {name!r} for {option}. "
                f"It has {listed(map(self.title, self.columns), 30)}."
            )
        return found

    def find_one(self, name: str, option: str) -> int:
        found = self.find(name, option)
        if len(found) > 1:
            raise InputError(
                f"{self.source} has {len(found)} columns {name!r}. Rename all but one."
            )
        return found[0]

    def locate(self, position: int, column: int) -> str:
        counting = " (counting from 0)" if self.is_frame else ""
        row = self.cells.index[position]
        return f"{self.source}, row {row}{counting}, column {self.title(column)!r}"

    def texts(self, column: int) -> list[str]:
        """Return each cell as trimmed text, which is empty for a missing value."""
        cells = self.cells[column]
        return [
            "" if missing else leaf_name(cell).strip()
            for cell, missing in zip(cells.tolist(), cells.isna().tolist(), strict=True)
        ]

    def names(self, column: int, advice: str) -> tuple[str, ...]:
        """Return the column as leaf names, each of which must be there and be its own."""
        first_seen: dict[str, int] = {}
        for position, name in enumerate(self.texts(column)):
            if not name:
                raise InputError(f"{self.locate(position, column)}: the name is missing. {advice}")
            if first_seen.setdefault(name, position) != position:
                raise InputError(
                    f"{self.locate(position, column)}: the name {name!r} is also in row "
                    f"{self.cells.index[first_seen[name]]}, but each leaf needs its own. {advice}"
                )
        return tuple(first_seen)


def counts_up(values: Floats) -> bool:
    """Tell whether these are consecutive whole numbers, as row numbers are."""
    return bool(float(values[0]).is_integer() and (np.diff(values) == 1).all())


def typed_as_numbers(sheet: Sheet) -> set[int]:
    return {column for column, dtype in sheet.cells.dtypes.items() if dtype.kind in "biuf"}


def holds_names(sheet: Sheet, column: int) -> bool:
    """Tell whether a column is mostly words or codes such as 007, not numbers with faults."""
    if sheet.cells[column].dtype.kind in "biuf":
        return False
    cells = sheet.texts(column)
    codes = sum(cell.isdigit() and cell[0] == "0" and len(cell) > 1 for cell in cells)
    if all(map(str.isdigit, cells)):
        return codes > 0
    return sum(map(is_word, cells)) + codes > sum(map(is_numeral, cells)) - codes


def is_row_numbers(sheet: Sheet, column: int) -> bool:
    """Tell whether this is the index that pandas or R wrote for rows without names."""
    if sheet.heading(column) or len(sheet.columns) == 1:
        return False
    values = numbers_of(sheet, [column])[:, 0]
    return values[0] in (0, 1) and counts_up(values)


def numbers_of(sheet: Sheet, columns: list[int]) -> Floats:
    """Make a new array of these columns, with NaN wherever a cell is not a number."""
    refuse_past_memory(8 * len(sheet.cells) * len(columns), sheet.source)
    values = np.empty((len(sheet.cells), len(columns)))
    typed = typed_as_numbers(sheet)
    for at, column in enumerate(columns):
        if column in typed:
            values[:, at] = sheet.cells[column].to_numpy(float, na_value=np.nan)
            continue
        # A workbook or pandas may have parsed some of a mixed column's numbers.
        values[:, at] = [
            cell if isinstance(cell, float) else number(text, sheet.decimal)
            for cell, text in zip(sheet.cells[column].tolist(), sheet.texts(column), strict=True)
        ]
    return values


def bad_cell(sheet: Sheet, position: int, column: int, advice: str) -> InputError:
    cell = sheet.texts(column)[position]
    if is_missing(cell):
        fault = f"the value is missing ({cell!r})" if cell else "the cell is empty"
    elif number(cell, sheet.decimal) is not None:
        fault = f"{cell} is not finite"
    elif is_number(cell):
        fault = f"{cell!r} does not have the decimal mark {sheet.decimal!r} (see `decimal`)"
    elif is_numeral(cell):
        fault = f"{cell!r} is not a plain number, free of units and thousands separators"
    else:
        fault = f"{cell[:80]!r} is not a number"
    return InputError(f"{sheet.locate(position, column)}: {fault}. {advice}")


def spelled_alike(cells: Sequence[str], source: str) -> list[str]:
    """Give one spelling to the cells that look the same."""
    as_seen = {text: _as_seen(text) for text in dict.fromkeys(cells)}
    by_letters: dict[str, str] = {}
    for name in as_seen.values():
        letters = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").rstrip(".")
        # A and a, or Aa and AA, may well be two genotypes.
        if len(name) > 2 and (other := by_letters.setdefault(letters, name)) != name:
            warn(f"{source}: {other!r} and {name!r} are nearly the same, but count as two classes.")
            break
    return [as_seen[text] for text in cells]


def _as_seen(text: str) -> str:
    """Use one plain space for any run of spaces, and one encoding of each accented letter."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())
