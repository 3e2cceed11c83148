"""Precomputed distances: as a matrix, as a list of pairs, or in PHYLIP's format."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.clustering.table import Table, pair_at
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import Array, listed, open_text, reading, refuse_past_memory
from hsim_dist.formats.sheets.sheet import (
    Sheet,
    bad_cell,
    decimal_mark,
    holds_names,
    is_number,
    is_word,
    number,
    numbers_of,
)
from hsim_dist.formats.sheets.sources import delimiter_of, split_rows
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.matrices import Contents

# As a share of the largest distance: 1 - correlation is off by this much in float32.
_ROUNDING = 1e-6


def table_of_distances(contents: Contents) -> Table:
    rows, columns = contents.values.shape
    if min(rows, columns) == 1:
        n = _leaves_of_condensed(rows * columns, contents.source)
        values = contents.values.astype(float).ravel()
        distances = non_negative(values, lambda at: contents.place(*divmod(at, columns)))
        return Table(distances, n, origin=contents.origin)
    if rows != columns:
        raise InputError(
            f"{contents.source} has {rows:,} rows and {columns:,} columns of numbers. Precomputed "
            "distances are a square matrix, a triangle, a list of pairs, or one column in the "
            "order of SciPy's pdist."
        )
    leaves, headings = contents.row_names or contents.headings_as_leaves(), contents.headings
    if leaves and headings and leaves != headings and set(leaves) == set(headings):
        raise InputError(
            f"{contents.source} has its rows and its columns in different orders. Sort both alike."
        )
    return Table(condensed(contents.values, contents.place), rows, leaves, contents.origin)


def looks_like_distances(values: Array) -> bool:
    if len(values) != values.shape[1] or len(values) < 3 or values.dtype.kind == "b":
        return False
    tolerance = tolerance_of(values)
    if not tolerance or not (np.abs(values.diagonal()) <= tolerance).all():
        return False
    return all(
        np.allclose(values[row, row:], values[row:, row], rtol=0, atol=tolerance)
        for row in range(len(values))
    )


def mirror_triangle(square: Floats, gaps: Flags) -> None:
    """Fill in a square of which one whole half was left empty, with or without the diagonal."""
    if len(square) != square.shape[1] or not gaps.any():
        return
    for values, empty in ((square, gaps), (square.T, gaps.T)):
        if all(empty[row, row + 1 :].all() for row in range(len(values))):
            for row in range(len(values)):
                values[row, row + 1 :] = values[row + 1 :, row]
                if empty[row, row]:
                    values[row, row] = 0
            return


def tolerance_of(distances: Array) -> float:
    return _ROUNDING * max(float(distances.max()), 0)


def _leaves_of_condensed(count: int, source: str) -> int:
    n = (1 + math.isqrt(1 + 8 * count)) // 2
    if n * (n - 1) // 2 != count:
        is_one_over = n * (n - 1) // 2 == count - 1
        hint = " If the first is a heading, use --header." if is_one_over else ""
        raise InputError(
            f"{source} holds {count:,} distances, but n leaves have n(n - 1)/2: "
            f"{n * (n - 1) // 2:,} for {n:,} and {n * (n + 1) // 2:,} for {n + 1:,}.{hint}"
        )
    return n


def non_negative(distances: Floats, place: Callable[[int], str]) -> Floats:
    """The same array, with rounding errors below zero set to zero."""
    lowest = int(distances.argmin())
    if distances[lowest] < -tolerance_of(distances):
        raise InputError(f"{place(lowest)}: the distance {distances[lowest]:.6g} is negative.")
    return np.maximum(distances, 0, out=distances)


def condensed(square: Array, place: Callable[[int, int], str]) -> Floats:
    """The upper triangle of a finite matrix, taken a row at a time so that it is never copied."""
    n = len(square)
    tolerance = tolerance_of(square)
    distances = np.empty(n * (n - 1) // 2)
    start = 0
    for row in range(n):
        if abs(square[row, row]) > tolerance:
            raise InputError(
                f"{place(row, row)}: the diagonal holds {square[row, row]:.6g}, not 0. "
                "If these are similarities, turn them into distances first."
            )
        upper = distances[start : start + n - 1 - row]
        upper[:] = square[row, row + 1 :]
        for fault, faulty in (
            ("is negative", upper < -tolerance),
            ("is not symmetric", np.abs(upper - square[row + 1 :, row]) > tolerance),
        ):
            if faulty.any():
                column = row + 1 + int(faulty.argmax())
                raise InputError(
                    f"{place(row, column)}: the distance {square[row, column]:.9g} {fault}; its "
                    f"mirror image is {square[column, row]:.9g}. Both must be the same, from 0 up."
                )
        start += len(upper)
    return np.maximum(distances, 0, out=distances)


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


# PHYLIP's distance files: the number of leaves, then a name and its distances for each leaf.
#
# The rows make a lower triangle, with or without the diagonal, or a square. A long row may go on
# in further lines. Triangles are also read without the first line.

_SAMPLE_LINES = 12
# A line's number, and its cells that are not empty.
_Line = tuple[int, list[str]]


def read_phylip(path: Path, options: TableOptions) -> Table | None:
    """None if the file is not written so."""
    with reading(path, "a table"), open_text(path, options.encoding) as file:
        sample = list(islice(file, _SAMPLE_LINES))
        if any("\0" in line for line in sample):
            return None
        delimiter = delimiter_of(sample[2:] or sample, options.decimal) or " "
        head = [cells for _, cells in _filled(split_rows(sample, delimiter))]
        is_counted = bool(head) and len(head[0]) == 1 and head[0][0].isdecimal()
        body = head[is_counted:]
        is_plainly_triangle = len(body) > 2 and _is_triangle(body[:4])
        if not options.precomputed:
            if is_plainly_triangle:
                raise InputError(f"{path} is a triangle of distances. Use --precomputed.")
            return None
        is_square = is_counted and len(body) > 1 and len(body[0]) > 2
        starts_with_name = bool(body) and len(body[0]) == 1 and is_word(body[0][0])
        is_counted_triangle = is_counted and (starts_with_name or _is_triangle(body[:2]))
        if not (is_plainly_triangle or is_counted_triangle or is_square):
            return None
        cells = (cell for row in body for cell in row[1:])
        decimal = options.decimal or decimal_mark(cells, delimiter, str(path))
        count = int(head[0][0]) if is_counted else None
        refuse_past_memory(path.stat().st_size, path)
        lines = islice(_filled(split_rows(chain(sample, file), delimiter)), is_counted, None)
        if count is not None and is_square:
            return _square(*_rows(lines, str(path), decimal, count, 0), str(path), count)
        return _triangle(*_rows(lines, str(path), decimal, len(body[0]) - 1, 1), str(path), count)


def _filled(rows: Iterator[list[str]]) -> Iterator[_Line]:
    for line, row in enumerate(rows, 1):
        if cells := list(filter(None, row)):
            yield line, cells


def _is_triangle(rows: list[list[str]]) -> bool:
    """Whether the rows grow by one number each, from a name alone or with its 0."""
    if len(rows) < 2 or len(rows[0]) > 2:
        return False
    if len(rows[0]) == 2 and number(rows[0][1].replace(",", "."), ".") != 0:
        return False
    grows = all(len(row) == len(rows[0]) + at for at, row in enumerate(rows))
    return grows and not any(is_word(cell) for row in rows[:2] for cell in row[1:])


def _rows(
    lines: Iterator[_Line], source: str, decimal: str, first_length: int, growth: int
) -> tuple[tuple[str, ...], list[Floats]]:
    """The names, and each leaf's distances: `growth` more of them than the leaf before has."""
    lines_of_names: dict[str, int] = {}
    rows: list[Floats] = []
    for line, (name, *cells) in lines:
        wanted = first_length + growth * len(rows)
        while len(cells) < wanted and (more := next(lines, None)) and is_number(more[1][0]):
            cells += more[1]
        if len(cells) != wanted:
            raise InputError(
                f"{source}, row {line}: {name!r} has {len(cells):,} cells after its name, but "
                f"{wanted:,} distances belong there."
            )
        if lines_of_names.setdefault(name, line) != line:
            raise InputError(
                f"{source}, row {line}: the name {name!r} is also in row {lines_of_names[name]}, "
                "but each leaf needs its own."
            )
        rows.append(_numbers(cells, decimal, f"{source}, row {line}"))
    return tuple(lines_of_names), rows


def _numbers(cells: list[str], decimal: str, place: str) -> Floats:
    values = np.array([number(cell, decimal) for cell in cells], float)
    if not np.isfinite(values).all():
        raise InputError(f"{place}: {cells[np.isfinite(values).argmin()]!r} is not a distance.")
    return values


def _refuse_other_count(names: tuple[str, ...], source: str, count: int | None) -> None:
    if count is not None and count != len(names):
        raise InputError(
            f"{source} announces {count:,} leaves in its first row, but has {len(names):,}."
        )


def _square(names: tuple[str, ...], rows: list[Floats], source: str, count: int) -> Table:
    _refuse_other_count(names, source, count)
    distances = condensed(np.array(rows), lambda a, b: f"{source}, {names[a]!r} to {names[b]!r}")
    return Table(distances, len(names), names)


def _triangle(names: tuple[str, ...], rows: list[Floats], source: str, count: int | None) -> Table:
    _refuse_other_count(names, source, count)
    n = len(names)
    distances, earlier = np.empty(n * (n - 1) // 2), np.arange(n)
    starts = earlier * (2 * n - earlier - 3) // 2 - 1
    for leaf, row in enumerate(rows):
        distances[starts[:leaf] + leaf] = row[:leaf]
    tolerance = tolerance_of(distances)
    for leaf, row in enumerate(rows):
        if len(row) > leaf and abs(row[leaf]) > tolerance:
            raise InputError(f"{source}: {names[leaf]!r} is {row[leaf]:.6g} from itself, not 0.")

    def place(position: int) -> str:
        low, high = pair_at(position, n)
        return f"{source}, {names[high]!r} to {names[low]!r}"

    return Table(non_negative(distances, place), n, names)
