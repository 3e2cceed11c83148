"""Precomputed distances: as a matrix, as a list of pairs, or in PHYLIP's format."""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from hsim_dist.arrays import Flags, Floats
from hsim_dist.clustering.table import Table, pair_at
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, open_text, reading, refuse_past_memory
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables import sheet as cells
from hsim_dist.formats.tables.contents import Axis, Contents
from hsim_dist.formats.tables.sheet import Sheet, holds_names, is_number, is_word, number
from hsim_dist.formats.tables.sources import delimiter_of, split_rows

# As a share of the largest distance, 1 - correlation is off by this much in float32.
_ROUNDING = 1e-6
_SAMPLE_LINES, _SAMPLED_TRIPLES = 12, 2000
# A line's number, and its cells that are not empty.
_Line = tuple[int, list[str]]


def table_of_distances(contents: Contents) -> Table:
    source, (rows, columns) = contents.source, contents.values.shape
    if min(rows, columns) == 1:
        distances = contents.values.astype(float).ravel()
        if distances.min() < -_ROUNDING * max(distances.max(), 0):
            where = contents.locate(*divmod(int(distances.argmin()), columns))
            raise InputError(f"{where}: the distance {distances.min():.6g} is negative.")
        n = _leaves_of_condensed(rows * columns, source)
        return Table(np.maximum(distances, 0, out=distances), n, origin=contents.origin)
    if rows != columns:
        raise InputError(
            f"{source} has {rows:,} rows and {columns:,} columns of numbers. Precomputed distances "
            "are a square matrix, a triangle, a list of pairs, or one column in the order of "
            "SciPy's pdist."
        )
    leaves = contents.rows.names or contents.columns.as_leaves(source)
    headings = contents.columns.names
    if leaves and headings and leaves != headings and set(leaves) == set(headings):
        order, locate = pd.Index(headings).get_indexer(leaves).tolist(), contents.locate
        contents = replace(contents.with_columns(order), locate=lambda a, b: locate(a, order[b]))
    return Table(_condensed(contents), rows, leaves, contents.origin)


def _leaves_of_condensed(count: int, source: str) -> int:
    n = (1 + math.isqrt(1 + 8 * count)) // 2
    if n * (n - 1) // 2 != count:
        is_one_over = n * (n - 1) // 2 == count - 1
        hint = " If the first is a heading, use `header=True`." if is_one_over else ""
        raise InputError(
            f"{source} holds {count:,} distances, but n leaves have n(n - 1)/2: "
            f"{n * (n - 1) // 2:,} for {n:,} and {n * (n + 1) // 2:,} for {n + 1:,}.{hint}"
        )
    return n


def _condensed(contents: Contents) -> Floats:
    """Check a square, and take its upper triangle a row at a time so that it is never copied."""
    square, n, start = contents.values, len(contents.values), 0
    largest = max(float(square.max()), 0)
    # The square root of 1 - correlation is off by far more near 0, however close the leaves are.
    root_rounding = min(math.sqrt(_ROUNDING), largest / 50)
    distances = np.empty(n * (n - 1) // 2)
    for row in range(n):
        if abs(square[row, row]) > max(math.sqrt(_ROUNDING) * largest, root_rounding):
            raise InputError(
                f"{contents.locate(row, row)}: a leaf is {square[row, row]:.6g} from itself, not "
                "0. If these are similarities, turn them into distances first. A triangle with "
                "headings and row names needs a row and a column for every leaf."
            )
        upper, lower = distances[start : start + n - 1 - row], square[row + 1 :, row]
        upper[:] = square[row, row + 1 :]
        if (differs := np.abs(upper - lower) > _ROUNDING * largest).any():
            differs &= np.abs(upper - lower) * (upper + np.abs(lower)) >= root_rounding**2
        for fault, faulty in (
            ("is negative", upper < -_ROUNDING * largest),
            ("is not symmetric", differs),
        ):
            if faulty.any():
                column = row + 1 + int(faulty.argmax())
                raise InputError(
                    f"{contents.locate(row, column)}: the distance {square[row, column]:.9g} "
                    f"{fault}; its mirror image is {square[column, row]:.9g}. Both must be the "
                    "same, from 0 up."
                )
        start += len(upper)
    return np.maximum(distances, 0, out=distances)


def check_distances(table: Table, source: str) -> None:
    """Warn of similarities. Of three leaves, two are close and about as far from the third.

    So the middle one of their three distances tends towards the largest, and the middle one of
    their similarities towards the smallest. Similarities are shares or percentages.
    """
    n = table.rows
    a, b, c = np.sort(np.random.default_rng(0).integers(n, size=(3, _SAMPLED_TRIPLES)), axis=0)
    pairs = [(i * (2 * n - i - 3) // 2 - 1 + j) for i, j in ((a, b), (a, c), (b, c))]
    low, middle, high = np.sort(table.values[np.array(pairs)[:, (a < b) & (b < c)]], axis=0)
    # Among many groups most triples are of three strangers, so the wide ones must count for more.
    spans = high - low
    if n > 3 and high.max() <= 100 and (middle - low) @ spans < 0.2 * spans @ spans:
        warn(
            f"{source} looks like similarities, which are large for leaves that are alike, but is "
            "read as distances. If so, subtract them from their largest possible value first."
        )


def with_first_row(sheet: Sheet) -> Sheet:
    """Put back the first row of a lower triangle without names, which is empty and so was lost."""
    body, (first, *others) = sheet.cells, sheet.columns
    if len(others) != len(body) or not sheet.heading(first) or holds_names(sheet, first):
        return sheet
    if any(sheet.texts(others[-1])) or sheet.texts(first) == list(map(sheet.heading, others)):
        return sheet
    return replace(sheet, cells=body.reindex([body.index[0] - 1, *body.index]))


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


def read_pairs(sheet: Sheet, options: TableOptions) -> Contents | None:
    """Read a list of pairs, if the sheet is one. The leaves are in the order of first mention."""
    if not (columns := _pair_columns(sheet, options)):
        return None
    names = np.array([sheet.texts(column) for column in columns[:2]], object).T
    if (names == "").any():
        row, side = np.argwhere(names == "")[0]
        raise InputError(f"{sheet.locate(row, columns[side])}: the name is missing.")
    codes, spellings = pd.factorize(names.ravel())
    alike = pd.factorize(pd.Index([unicodedata.normalize("NFC", name) for name in spellings]))[0]
    leaves = tuple(spellings[np.unique(alike, return_index=True)[1]])
    n, (low, high) = len(leaves), np.sort(alike[codes].reshape(-1, 2), axis=1).T
    values = cells.numbers_of(sheet, [columns[2]])[:, 0]
    if not np.isfinite(values).all():
        raise cells.bad_cell(sheet, int(np.isfinite(values).argmin()), columns[2], "Correct it.")
    present = np.unique((low * (2 * n - low - 3) // 2 - 1 + high)[low != high])
    if lacking := n * (n - 1) // 2 - len(present):
        a, b = pair_at(int(np.count_nonzero(present == np.arange(len(present)))), n)
        others = f", nor for {lacking - 1:,} more" if lacking > 1 else ""
        raise InputError(
            f"{sheet.source} has no distance for the pair {leaves[a]!r} and {leaves[b]!r}{others}. "
            f"Each pair of its {n:,} leaves needs one."
        )
    _, first, of_row = np.unique(low * n + high, return_index=True, return_inverse=True)
    differs = np.abs(values - values[first[of_row]]) > _ROUNDING * np.abs(values).max()
    if differs.any():
        row, earlier = differs.argmax(), first[of_row[differs.argmax()]]
        raise InputError(
            f"{sheet.locate(row, columns[2])}: {names[row, 0]!r} and {names[row, 1]!r} are "
            f"{values[row]:.9g} apart here, but {values[earlier]:.9g} in row "
            f"{sheet.cells.index[earlier]}. Both must be the same."
        )
    square = np.zeros((n, n))
    square[low[first], high[first]] = square[high[first], low[first]] = values[first]

    def locate(a: int, b: int) -> str:
        return sheet.locate(int(((low == a) & (high == b)).argmax()), columns[2])

    axis, origin = Axis(leaves, leaves), {"used": repr(sheet.title(columns[2]))}
    return Contents(sheet.source, square, locate, axis, axis, origin)


def _pair_columns(sheet: Sheet, options: TableOptions) -> list[int] | None:
    """Find the two columns of names and that of the distances."""
    columns = sheet.columns_without(options.ignore_columns)
    if len(columns) > 3 and (sheet.has_index or sheet.is_unheaded(columns[0])):
        columns = columns[1:]  # row numbers, as pandas and R write them
    if len(columns) < 3 or options.id_column is not None:
        return None
    text = [column for column in columns if holds_names(sheet, column)]
    if not text and len(columns) == 3:
        return columns if _are_numbered_pairs(*map(sheet.texts, columns[:2])) else None
    others = [column for column in columns if column not in text]
    if len(text) < 2 or not others:
        return None
    first, second = map(sheet.texts, text[:2])
    if len(set(first)) == len(first) > 2 and set(first).isdisjoint(second):
        return None  # these are the rows' own names, with notes such as each leaf's class
    if len(others) > 1:
        raise InputError(
            f"{sheet.source} lists pairs, but which of {listed(map(sheet.title, others))} holds "
            "the distances? Leave the others out with `ignore_columns`."
        )
    if text[2:]:
        warn(f"{sheet.source}: left out the text in {listed(map(sheet.title, text[2:]))}.")
    return [*text[:2], *others]


def _are_numbered_pairs(first: list[str], second: list[str]) -> bool:
    """Take three rows of three numbers for a square, unless they are the pairs of three leaves."""
    if not all(map(str.isdigit, first + second)):
        return False
    pairs = {frozenset(pair) for pair in zip(first, second, strict=True) if len(set(pair)) == 2}
    return len(first) > 3 or len(pairs) == len({*first, *second}) == 3


def read_phylip(path: Path, options: TableOptions) -> Contents | None:
    """Read PHYLIP's format, if the file has it: a count, then each leaf's name and distances.

    The rows make a lower triangle, with or without the diagonal, or a square. A long row may go on
    in further lines. Triangles are also read without the count.
    """
    with reading(path, "a table"), open_text(path, options.encoding) as file:
        sample = list(islice(file, _SAMPLE_LINES))
        if any("\0" in line for line in sample):
            return None
        delimiter = delimiter_of(sample[2:] or sample, options.decimal) or " "
        if not any(row[1:] and is_number(row[-1]) for _, row in _lines(sample, delimiter)):
            delimiter = " "  # the mark was part of the names
        head = [row for _, row in _lines(sample, delimiter)]
        is_counted = bool(head) and len(head[0]) == 1 and head[0][0].isdecimal()
        body = head[is_counted:]
        is_plainly_triangle = len(body) > 2 and _is_triangle(body[:4])
        if not options.precomputed:
            if is_plainly_triangle:
                raise InputError(f"{path} is a triangle of distances. Use `precomputed=True`.")
            return None
        is_square = is_counted and len(body) > 1 and len(body[0]) > 2
        starts_with_name = bool(body) and len(body[0]) == 1 and is_word(body[0][0])
        is_counted_triangle = is_counted and (starts_with_name or _is_triangle(body[:2]))
        if not (is_plainly_triangle or is_counted_triangle or is_square):
            return None
        numbers = (cell for row in body for cell in row[1:])
        decimal = options.decimal or cells.decimal_mark(numbers, delimiter, str(path))
        refuse_past_memory(3 * path.stat().st_size, path)
        lines = islice(_lines(chain(sample, file), delimiter), is_counted, None)
        lengths = (int(head[0][0]), 0) if is_square else (len(body[0]) - 1, 1)
        rows = _phylip_rows(lines, str(path), decimal, *lengths)
    if is_counted and (count := int(head[0][0])) != len(rows):
        raise InputError(f"{path} announces {count:,} leaves at its top, but has {len(rows):,}.")
    names, square = tuple(rows), np.zeros((len(rows), len(rows)))
    for at, name in enumerate(names):
        row = rows.pop(name)
        square[at, : len(row)] = row
        if not is_square:
            square[:at, at] = row[:at]
    axis = Axis(names, names)
    return Contents(
        str(path), square, lambda a, b: f"{path}, {names[b]!r} to {names[a]!r}", axis, axis
    )


def _lines(lines: Iterable[str], delimiter: str) -> Iterator[_Line]:
    for line, row in enumerate(split_rows(lines, delimiter), 1):
        if (filled := list(filter(None, row))) and delimiter == "\t":
            # A tab may end the name, while spaces part the distances, also in further lines.
            is_continued = len(filled) == 1 and all(map(is_number, filled[0].split()))
            filled[not is_continued :] = " ".join(filled[not is_continued :]).split()
        if filled:
            yield line, filled


def _is_triangle(rows: list[list[str]]) -> bool:
    """Tell whether the rows grow by one number each, from a name alone or with its 0."""
    if len(rows) < 2 or len(rows[0]) > 2:
        return False
    if len(rows[0]) == 2 and cells.any_number(rows[0][1]) != 0:
        return False
    grows = all(len(row) == len(rows[0]) + at for at, row in enumerate(rows))
    return grows and not any(is_word(cell) for row in rows[:2] for cell in row[1:])


def _phylip_rows(
    lines: Iterator[_Line], source: str, decimal: str, first_length: int, growth: int
) -> dict[str, Floats]:
    """Read each leaf's distances, of which it has `growth` more than the leaf before."""
    rows: dict[str, Floats] = {}
    for line, (name, *texts) in lines:
        wanted, where = first_length + growth * len(rows), f"{source}, row {line}"
        while len(texts) < wanted and (more := next(lines, None)) and is_number(more[1][0]):
            texts += more[1]
        if len(texts) != wanted:
            raise InputError(
                f"{where}: {name!r} has {len(texts):,} cells after its name, but {wanted:,} "
                "distances belong there."
            )
        if name in rows:
            raise InputError(f"{where}: the name {name!r} is taken, but each leaf needs its own.")
        rows[name] = np.array([number(text, decimal) for text in texts], float)
        if not (finite := np.isfinite(rows[name])).all():
            raise InputError(f"{where}: {texts[finite.argmin()]!r} is not a distance.")
    return rows
