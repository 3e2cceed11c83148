"""Telling numbers from words in a cell, and which decimal mark a file uses."""

import re
from collections.abc import Iterable

from hsim_dist.errors import InputError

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


def number(cell: str, decimal: str) -> float | None:
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    return _TRUTH.get(cell.lower())


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return number(cell, ".") is not None or number(cell, ",") is not None


def is_numeral(cell: str) -> bool:
    """Whether a person would call it a number, even where it is not a plain one."""
    return is_number(cell) or bool(_FORMATTED.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_numeral(cell)


def decimal_mark(cells: Iterable[str], delimiter: str, source: str) -> str:
    """The mark that these cells show. On its own, 1,234 may as well be a whole number."""
    numbers = [cell for cell in cells if is_number(cell)]
    marked = {mark: [cell for cell in numbers if mark in cell] for mark in ".,"}
    sure = {m: sum(not _MAYBE_THOUSANDS.fullmatch(cell) for cell in marked[m]) for m in marked}
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    if marked[other]:
        raise InputError(
            f"{source}: in {marked[other][0]!r}, {other!r} may mark decimals or thousands. Give "
            f"--decimal '{other}' for decimals, or save the file without thousands separators."
        )
    return usual if marked[usual] else "."
