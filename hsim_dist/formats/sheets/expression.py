"""GCT and PCL, the formats of expression tables. Both announce themselves in their first rows."""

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
    top, second = filled[0][1], filled[1][1]
    if top[0] in ("#1.2", "#1.3") and not any(top[1:]):
        return _gct(filled[1:], source)
    if second[0].upper() in _PCL_ROWS[:2] or any(cell.upper() in _PCL_COLUMNS for cell in top[:5]):
        return _pcl(filled, source)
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
    own_rows = {row[0].upper(): row for _, row in body[:3] if row[0].upper() in _PCL_ROWS}
    if len(body) == len(own_rows):
        raise InputError(f"{source} has a header but no rows under it.")
    names = int(headings[0].upper() == "GID")
    own = [at for at, cell in enumerate(headings[:5]) if cell.upper() in (*_PCL_COLUMNS, "NAME")]
    weights = own_rows.get("EWEIGHT", [])[1:]
    if len({number(cell.replace(",", "."), ".") for cell in weights if cell}) > 1:
        warn(f"{source}: the weights in the row EWEIGHT differ, and are not applied.")
    return Margins(
        headings,
        body[len(own_rows)][0],
        left=0,
        width=max(len(row) for _, row in filled),
        names_column=names,
        annotations=tuple(at for at in range(max(own, default=names) + 1) if at != names),
    )
