from hsim_dist.formats.tables.sheet import (
    NO_CLASS,
    Sheet,
    bad_cell,
    counts_up,
    holds_names,
    is_missing,
    is_numeral,
    is_row_numbers,
    is_word,
    numbers_of,
    spelled_alike,
)

__all__ = [
    "NO_CLASS",
    "Sheet",
    "bad_cell",
    "counts_up",
    "holds_names",
    "is_missing",
    "is_numeral",
    "is_row_numbers",
    "is_word",
    "numbers_of",
    "spelled_alike",
]
