"""Finding the titles, the header and the first row of data among a file's first rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

import pandas as pd

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.sheets.sheet import Sheet, is_missing, is_numeral, is_word, number

Rows = list[list[str]]
_Numbered = list[tuple[int, list[str]]]
# Whether the first of these equally long rows is a header. It is also told the file's name.
HeaderRule = Callable[[Rows, str], bool]

NAME_HEADINGS = {
    "id", "ids", "label", "labels", "leaf", "leaves", "name", "names", "sample", "samples",
    "sample_id", "sample id", "gene", "genes", "taxon", "taxa",
}  # fmt: skip


@dataclass(frozen=True)
class Margins:
    """Where the data of a sheet lie."""

    headings: list[str] | None
    first_row: int  # of the data, counting from 0
    width: int
    left: int = 0  # how many empty columns come first
    # What formats such as GCT say of themselves; see Sheet for the first two.
    names_column: int | None = None
    annotations: tuple[int, ...] = ()
    announced_rows: int | None = None

    def sheet(self, source: str, body: pd.DataFrame, decimal: str) -> Sheet:
        """Make a sheet of the body, less empty rows and empty columns without a heading."""
        filled = body.notna().to_numpy()
        headings = self.headings and _padded(self.headings, body.shape[1])
        kept = filled.any(axis=0) | [bool(heading) for heading in headings or [""]]
        cells = body.set_axis(range(self.first_row + 1, self.first_row + 1 + len(body)))
        cells = cells.loc[filled.any(axis=1), kept]
        if self.announced_rows not in (None, len(cells)):
            raise InputError(
                f"{source} announces {self.announced_rows:,} rows of data, but has {len(cells):,}."
            )
        sheet = Sheet(source, cells, headings, decimal)
        return replace(sheet, names_column=self.names_column, annotations=self.annotations)


def find_margins(sample: Rows, is_header: HeaderRule, source: str) -> Margins:
    """Find the header and the data in the trimmed cells of the first rows, blank ones too."""
    if not (filled_rows := [(at, row) for at, row in enumerate(sample) if any(row)]):
        raise InputError(f"{source} holds no data.")
    if margins := _expression_margins(filled_rows, source):
        return margins
    filled = [(at, row[: _extent(row)]) for at, row in filled_rows]
    usual = Counter(len(row) for _, row in reversed(filled)).most_common(1)[0][0]
    margin = min(next(at for at, cell in enumerate(row) if cell) for _, row in filled)
    titles = 0
    while titles < len(filled) - 1 and _is_title(filled[titles][1], margin, usual):
        titles += 1
    if titles:
        warn(f"{source}: left out the {titles} title row(s), from {filled[0][1][margin][:40]!r}.")
    (top_at, top), body = filled[titles], filled[titles + 1 :]
    width = max(len(sample[at]) for at, _ in filled[titles:])
    if body and top[0].startswith("# ") and not body[0][1][0].startswith("#"):
        top = [top[0].removeprefix("# "), *top[1:]]  # np.savetxt's header
    # R's write.table puts no heading over the row names.
    is_short = body and all(len(sample[at]) == len(sample[top_at]) + 1 for at, _ in body)
    if is_short and usual == len(top) + 1:
        top = ["", *top]
    rows = [top, *(row for _, row in body)]
    rows = [_padded(row, max(map(len, rows)))[margin:] for row in rows]
    if not is_header(rows, source):
        return Margins(None, top_at, width, margin)
    if not body:
        raise InputError(f"{source} has a header but no rows under it.")
    return Margins(top, body[0][0], width, margin)


def has_corner_gap(rows: Rows) -> bool:
    """Tell whether the cell above the row names is empty, as pandas and R leave it."""
    return not rows[0][0] and all(row[0] for row in rows[1:])


def _is_title(row: list[str], margin: int, usual: int) -> bool:
    """Tell whether a row is text at the left edge that is too short to be the header."""
    first, extent, width = row[margin], len(row) - margin, usual - margin
    if first.startswith("# "):
        return extent != width or width == 1
    if first.startswith("sep="):
        return True
    if (row, width) == (["x"], 2):  # R's write.table of a vector
        return False
    return is_word(first) and ((extent == 1 and width > 1) or extent < width - 1)


def _extent(row: list[str]) -> int:
    return next(at for at in range(len(row), 0, -1) if row[at - 1])


def _padded(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def heads_distances(rows: Rows, source: str) -> bool:
    """Tell a header from distances, which start with 0 and mirror their first column."""
    top, *body = rows
    if len(top) == 1 or not body:
        return is_word(top[0])
    if has_corner_gap(rows):
        return True
    if len(top) > 2 and (is_word(body[0][1]) or (len(top) == 3 and len(body) > 3)):
        return not any(map(is_numeral, top[2:]))  # a list of pairs
    if any(map(is_word, top[1:])):
        return True
    start = int(is_word(body[0][0]))
    if is_word(top[0]) and not start:
        return True
    if len(top) > start + 1 and top[start + 1] == body[0][start]:
        return False
    return len(top) > start and number(body[0][start].replace(",", "."), ".") == 0


def heads_numbers(rows: Rows, source: str) -> bool:
    """Tell a header from data. Headings such as years are numbers too, so this may refuse."""
    top, *body = rows
    if not body:
        return any(map(is_word, top))
    numeric = [
        column
        for column, cells in enumerate(zip(*body[:10], strict=True))
        if sum(map(is_numeral, cells)) > sum(map(is_word, cells))
    ]
    above = [top[column] for column in numeric]
    numerals = [cell for cell in above if is_numeral(cell)]
    words = sum(map(is_word, above))
    are_whole = all(map(str.isdigit, numerals))
    is_mostly_words = words > len(numerals) or (words == len(numerals) > 0 and are_whole)
    if top[0].lower() in NAME_HEADINGS or not numeric or is_mostly_words:
        return True
    if has_corner_gap(rows) and (words or 0 not in numeric or _are_row_names(body)):
        return True
    if not words and any(map(is_missing, above)):
        return False
    is_numbering = numerals == [str(column) for column in range(len(numerals))]
    whole_below = all(row[column].isdigit() for row in body for column in numeric)
    if is_numbering and len(numerals) > 2 and not whole_below:
        warn(
            f"{source}: the first row, 0, 1, ..., is read as a header. If not, use `header=False`."
        )
        return True
    is_ordered = len(numerals) > 1 and _is_ordered(numerals)
    second_row = [body[0][column] for column in numeric]
    alone_ordered = is_ordered and not _is_ordered(second_row)
    could_be_axis = (is_ordered and are_whole and not whole_below) or (
        alone_ordered and len(numerals) > 5
    )
    if words or could_be_axis or (_are_years(numerals) and not _are_years(second_row)):
        raise InputError(
            f"{source}: the first row ({', '.join(top[:5])}, ...) could be headings or data. "
            "Say which with `header=True` or `header=False`."
        )
    if are_whole or alone_ordered or any(map(is_word, top)):
        warn(f"{source} seems to have no header, so all rows are data. If not, use `header=True`.")
    return False


def _are_row_names(body: Rows) -> bool:
    return all(row[0].isdigit() for row in body) and len({row[0] for row in body}) == len(body)


def _are_years(cells: list[str]) -> bool:
    return all(cell.isdecimal() and 1800 <= int(cell) <= 2200 for cell in cells)


def _is_ordered(cells: list[str]) -> bool:
    values = [number(cell.replace(",", "."), ".") or 0 for cell in cells]
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


# The headings of Cluster's own columns, and the names of its own rows. CDT files add GID and AID.
_PCL_COLUMNS = ("GWEIGHT", "GORDER")
_PCL_ROWS = ("EWEIGHT", "EORDER", "AID")


def _expression_margins(filled: _Numbered, source: str) -> Margins | None:
    """Find the margins of a GCT, PCL or CDT file, or return None for any other table."""
    top = filled[0][1]
    if top[0] in ("#1.2", "#1.3") and not any(top[1:]) and len(filled) > 1:
        return _gct(filled[1:], source)
    for titles, ((_, row), (_, below)) in enumerate(pairwise(filled[:10])):
        if below[0] in _PCL_ROWS[:2] or any(cell in _PCL_COLUMNS for cell in row[:5]):
            if titles:
                warn(f"{source}: left out the {titles} title row(s), from {top[0][:40]!r}.")
            return _pcl(filled[titles:], source)
    return None


def _gct(filled: _Numbered, source: str) -> Margins:
    """Read GCT's sizes: those of the data, and in version 1.3 also those of the annotations."""
    sizes = " ".join(filled[0][1]).split()
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)) or len(filled) < 2:
        raise InputError(
            f"{source} is a GCT file, so its second row must give its size and its third the "
            "headings."
        )
    rows, columns, note_columns, note_rows = map(int, [*sizes, "1", "0"][:4])
    header_row, headings = filled[1]
    if (found := sum(map(bool, headings[1 + note_columns :]))) != columns:
        raise InputError(f"{source} announces {columns:,} columns of data, but has {found:,}.")
    width, notes = max(len(row) for _, row in filled), tuple(range(1, 1 + note_columns))
    first = header_row + 1 + note_rows
    return Margins(headings, first, width, names_column=0, annotations=notes, announced_rows=rows)


def _pcl(filled: _Numbered, source: str) -> Margins:
    (_, headings), *body = filled
    own_rows = list(takewhile(lambda line: line[1][0] in _PCL_ROWS, body))
    data = body[len(own_rows) :]
    if not data:
        raise InputError(f"{source} has a header but no rows under it.")
    for at, row in data:
        if row[0] == "EWEIGHT":
            raise InputError(f"{source}, row {at + 1}: EWEIGHT belongs right under the header.")
    weights = [cell for _, row in own_rows if row[0] == "EWEIGHT" for cell in row[1:] if cell]
    if len({number(cell.replace(",", "."), ".") for cell in weights}) > 1:
        warn(f"{source}: the weights in the row EWEIGHT differ, and are not applied.")
    leading = [cell.upper() for cell in headings[:5]]
    own = [at for at, cell in enumerate(leading) if cell in ("GID", "NAME", *_PCL_COLUMNS)]
    names = int(leading[0] == "GID")
    width, notes = max(len(row) for _, row in filled), tuple(at for at in own if at != names)
    return Margins(headings, data[0][0], width, names_column=names, annotations=notes)
