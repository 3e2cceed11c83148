"""GCT and PCL, the formats of expression tables. Both announce themselves in their first rows."""

from itertools import pairwise, takewhile

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.sheets.margins import Margins, Rows
from hsim_dist.formats.sheets.numerals import number

# The headings of Cluster's own columns, and the names of its own rows. CDT files add GID and AID.
_PCL_COLUMNS = ("GWEIGHT", "GORDER")
_PCL_ROWS = ("EWEIGHT", "EORDER", "AID")


def expression_margins(sample: Rows, source: str) -> Margins | None:
    """None for any other table."""
    filled = [(at, row) for at, row in enumerate(sample) if any(row)]
    if len(filled) < 2:
        return None
    top = filled[0][1]
    if top[0] in ("#1.2", "#1.3") and not any(top[1:]):
        return _gct(filled[1:], source)
    for titles, ((_, row), (_, below)) in enumerate(pairwise(filled[:10])):
        if below[0] in _PCL_ROWS[:2] or any(cell in _PCL_COLUMNS for cell in row[:5]):
            if titles:
                warn(f"{source}: left out the {titles} title row(s), from {top[0][:40]!r}.")
            return _pcl(filled[titles:], source)
    return None


def _gct(filled: list[tuple[int, list[str]]], source: str) -> Margins:
    """The sizes are those of the data, and in version 1.3 also those of the annotations."""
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
    return Margins(
        headings,
        header_row + 1 + note_rows,
        left=0,
        width=max(len(row) for _, row in filled),
        names_column=0,
        annotations=tuple(range(1, 1 + note_columns)),
        announced_rows=rows,
    )


def _pcl(filled: list[tuple[int, list[str]]], source: str) -> Margins:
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
    return Margins(
        headings,
        data[0][0],
        left=0,
        width=max(len(row) for _, row in filled),
        names_column=names,
        annotations=tuple(at for at in own if at != names),
    )
