"""PHYLIP's distance files: the number of leaves, then a name and its distances for each leaf.

The rows make a lower triangle, with or without the diagonal, or a square. A long row may go on
in further lines. Triangles are also read without the first line.
"""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.formats.files import open_text, reading, refuse_past_memory
from hsim_dist.formats.sheets.delimited import delimiter_of, split_rows
from hsim_dist.formats.sheets.numerals import decimal_mark, is_number, is_word, number
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.precomputed import condensed, non_negative, tolerance_of
from hsim_dist.trees.table import Table, pair_at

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
