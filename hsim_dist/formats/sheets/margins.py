"""Finding the titles, the header and the first row of data among a file's first rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.sheets.numerals import is_word
from hsim_dist.formats.sheets.sheet import Sheet

Rows = list[list[str]]
# Whether the first of these equally long rows is a header. It is also told the file's name.
HeaderRule = Callable[[Rows, str], bool]

SAMPLE_ROWS = 100
NAME_HEADINGS = {
    "id", "ids", "label", "labels", "leaf", "leaves", "name", "names", "sample", "samples",
    "sample_id", "sample id", "gene", "genes", "taxon", "taxa",
}  # fmt: skip


@dataclass(frozen=True)
class Margins:
    headings: list[str] | None
    first_row: int  # of the data, counting from 0
    left: int  # how many empty columns come first
    width: int
    # What formats such as GCT say of themselves; see Sheet for the first two.
    names_column: int | None = None
    annotations: tuple[int, ...] = ()
    announced_rows: int | None = None

    def sheet(self, source: str, body: pd.DataFrame, decimal: str) -> Sheet:
        """The rows from `first_row` on, less empty rows and empty columns without a heading."""
        filled = body.notna().to_numpy()
        headings = self.headings and _padded(self.headings, body.shape[1])
        kept = filled.any(axis=0) | [bool(heading) for heading in headings or [""]]
        cells = body.set_axis(range(self.first_row + 1, self.first_row + 1 + len(body)))
        cells = cells.loc[filled.any(axis=1), kept]
        if self.announced_rows not in (None, len(cells)):
            raise InputError(
                f"{source} announces {self.announced_rows:,} rows of data, but has {len(cells):,}."
            )
        return Sheet(
            source,
            cells,
            headings,
            decimal,
            names_column=self.names_column,
            annotations=self.annotations,
        )


def find_margins(sample: Rows, is_header: HeaderRule, source: str) -> Margins:
    """`sample` holds the trimmed cells of the first rows, blank ones too."""
    filled = [(at, row[: _extent(row)]) for at, row in enumerate(sample) if any(row)]
    if not filled:
        raise InputError(f"{source} holds no data.")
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
        return Margins(None, top_at, margin, width)
    if not body:
        raise InputError(f"{source} has a header but no rows under it.")
    return Margins(top, body[0][0], margin, width)


def has_corner_gap(rows: Rows) -> bool:
    """pandas and R leave the cell above the row names empty."""
    return not rows[0][0] and all(row[0] for row in rows[1:])


def _is_title(row: list[str], margin: int, usual: int) -> bool:
    """Text at the left edge that is too short to be the header."""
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
