"""Distances as a list of pairs: each row has two names and the distance between them."""

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.sheets.columns import bad_cell, holds_names, numbers_of
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.precomputed import non_negative, tolerance_of
from hsim_dist.trees.table import Table, pair_at


def pair_columns(sheet: Sheet, options: TableOptions) -> tuple[int, int, int] | None:
    """The two columns of names and that of the distances, or None if this is no list of pairs."""
    columns = sheet.columns_without(options.ignore_columns)
    if len(columns) > 3 and (sheet.has_index or sheet.is_unheaded(columns[0])):
        columns = columns[1:]  # row numbers, as pandas and R write them
    if len(columns) < 3 or options.id_column is not None:
        return None
    text = [column for column in columns if holds_names(sheet, column)]
    if not text and len(columns) == 3:
        first, second, third = columns
        is_list = _are_numbered_pairs(sheet.texts(first), sheet.texts(second))
        return (first, second, third) if is_list else None
    others = [column for column in columns if column not in text]
    if len(text) < 2 or not others or _is_annotated(sheet.texts(text[0]), sheet.texts(text[1])):
        return None
    if len(others) > 1:
        raise InputError(
            f"{sheet.source} lists pairs, but which of {listed(map(sheet.title, others))} holds "
            "the distances? Leave the others out with --ignore-columns."
        )
    if text[2:]:
        warn(f"{sheet.source}: left out the text in {listed(map(sheet.title, text[2:]))}.")
    return text[0], text[1], others[0]


def _is_annotated(first: list[str], second: list[str]) -> bool:
    """Whether these are the rows' own names with notes beside them, such as each leaf's class."""
    return len(set(first)) == len(first) > 2 and set(first).isdisjoint(second)


def _are_numbered_pairs(first: list[str], second: list[str]) -> bool:
    """Three rows of three numbers are a square matrix, unless they are the pairs of three."""
    if not all(map(str.isdigit, first + second)):
        return False
    pairs = {frozenset(pair) for pair in zip(first, second, strict=True) if len(set(pair)) == 2}
    return len(first) > 3 or len(pairs) == len({*first, *second}) == 3


def table_of_pairs(sheet: Sheet, first: int, second: int, third: int) -> Table:
    """The leaves are in the order of their first mention. A pair may be listed both ways round."""
    names = np.array([sheet.texts(first), sheet.texts(second)], object).T
    if (names == "").any():
        row, side = np.argwhere(names == "")[0]
        raise InputError(f"{sheet.place(row, (first, second)[side])}: the name is missing.")
    codes, leaves = pd.factorize(names.ravel())
    low, high = np.sort(codes.reshape(-1, 2), axis=1).T
    values = numbers_of(sheet, [third])[:, 0]
    if not np.isfinite(values).all():
        raise bad_cell(sheet, int(np.isfinite(values).argmin()), third, "Correct it.")
    non_negative(values, lambda row: sheet.place(row, third))
    tolerance = tolerance_of(values)
    if (on_diagonal := (low == high) & (values > tolerance)).any():
        row = int(on_diagonal.argmax())
        raise InputError(
            f"{sheet.place(row, third)}: {names[row, 0]!r} is {values[row]:.6g} from itself, "
            "not 0. If these are similarities, turn them into distances first."
        )
    n, rows = len(leaves), np.flatnonzero(low != high)
    positions = (low * (2 * n - low - 3) // 2 - 1 + high)[rows]
    present, first_mention = np.unique(positions, return_index=True)
    _refuse_missing_pair(sheet.source, leaves.tolist(), present)
    distances: Floats = values[rows[first_mention]]
    if (differs := np.abs(values[rows] - distances[positions]) > tolerance).any():
        row, earlier = rows[differs.argmax()], rows[first_mention[positions[differs.argmax()]]]
        raise InputError(
            f"{sheet.place(row, third)}: {names[row, 0]!r} and {names[row, 1]!r} are "
            f"{values[row]:.9g} apart here, but {values[earlier]:.9g} in row "
            f"{sheet.cells.index[earlier]}. Both must be the same."
        )
    return Table(distances, n, tuple(leaves), {"used": repr(sheet.title(third))})


def _refuse_missing_pair(source: str, leaves: list[str], present: Integers) -> None:
    """`present` has the ascending positions, in the order of pdist, of the pairs in the list."""
    n = len(leaves)
    if lacking := n * (n - 1) // 2 - len(present):
        low, high = pair_at(int(np.count_nonzero(present == np.arange(len(present)))), n)
        others = f", nor for {lacking - 1:,} more" if lacking > 1 else ""
        raise InputError(
            f"{source} has no distance for the pair {leaves[low]!r} and {leaves[high]!r}{others}. "
            f"Each pair of its {n:,} leaves needs one."
        )
