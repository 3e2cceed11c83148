"""Making a sheet from a text table, a workbook, a Parquet file or a DataFrame.

The first rows of a file show its delimiter, its decimal mark, its titles and its header.
"""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, takewhile
from pathlib import Path
from typing import TextIO

import pandas as pd

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, open_text, reading, refuse_past_memory, suffix_of
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables.sheet import (
    Sheet,
    any_number,
    decimal_mark,
    is_missing,
    is_number,
    is_numeral,
    is_word,
)
from hsim_dist.options import unknown
from hsim_dist.trees.tree import leaf_name

Rows = list[list[str]]
_Numbered = list[tuple[int, list[str]]]
# Whether the first of these equally long rows is a header. It is also told the file's name.
HeaderRule = Callable[[Rows, str], bool]

NAME_HEADINGS = {
    "id", "ids", "label", "labels", "leaf", "leaves", "name", "names", "sample", "samples",
    "sample_id", "sample id", "gene", "genes", "taxon", "taxa",
}  # fmt: skip
# The headings of Cluster's own columns, and the names of its own rows. CDT files add GID and AID.
_PCL_COLUMNS, _PCL_ROWS = ("GWEIGHT", "GORDER"), ("EWEIGHT", "EORDER", "AID")
WORKBOOKS = {".xlsx", ".xlsm"}
PARQUET = {".parquet", ".pq"}
_NOT_TABLES = {
    ".arrow", ".bz2", ".dta", ".feather", ".gctx", ".h5", ".h5ad", ".h5mu", ".hdf5", ".json",
    ".loom", ".mat", ".mtx", ".npz", ".ods", ".pickle", ".pkl", ".rda", ".rdata", ".rds", ".sav",
    ".xls", ".xz", ".zip", ".zst",
}  # fmt: skip
_SAMPLE_ROWS, _SAMPLE_COLUMNS, _SAMPLE_CHARACTERS = 100, 200, 5000
# R's write.table quotes a lone heading and the row names under it, which tells it from a title.
_ONE_COLUMN_FROM_R = re.compile(r'"[^"\s]+"\n"[^"\n]+"([ \t])("[^"\n]*"|[^"\s]+)\n')
# Before 3.1, pandas may miss a number's last bit unless it is asked not to.
_IS_PANDAS_EXACT = [int(part) for part in pd.__version__.split(".")[:2]] >= [3, 1]
_EXACT = {} if _IS_PANDAS_EXACT else {"float_precision": "round_trip"}


@dataclass(frozen=True)
class _Margins:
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
        return Sheet(source, cells, headings, decimal, self.names_column, self.annotations)


def _find_margins(sample: Rows, is_header: HeaderRule, source: str) -> _Margins:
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
        return _Margins(None, top_at, width, margin)
    if not body:
        raise InputError(f"{source} has a header but no rows under it.")
    return _Margins(top, body[0][0], width, margin)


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
    return len(top) > start and any_number(body[0][start]) == 0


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
    values = [any_number(cell) or 0 for cell in cells]
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _expression_margins(filled: _Numbered, source: str) -> _Margins | None:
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


def _gct(filled: _Numbered, source: str) -> _Margins:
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
    return _Margins(headings, first, width, names_column=0, annotations=notes, announced_rows=rows)


def _pcl(filled: _Numbered, source: str) -> _Margins:
    (_, headings), *body = filled
    own_rows = list(takewhile(lambda line: line[1][0] in _PCL_ROWS, body))
    data = body[len(own_rows) :]
    if not data:
        raise InputError(f"{source} has a header but no rows under it.")
    for at, row in data:
        if row[0] == "EWEIGHT":
            raise InputError(f"{source}, row {at + 1}: EWEIGHT belongs right under the header.")
    weights = [cell for _, row in own_rows if row[0] == "EWEIGHT" for cell in row[1:] if cell]
    if len({any_number(cell) for cell in weights}) > 1:
        warn(f"{source}: the weights in the row EWEIGHT differ, and are not applied.")
    leading = [cell.upper() for cell in headings[:5]]
    own = [at for at, cell in enumerate(leading) if cell in ("GID", "NAME", *_PCL_COLUMNS)]
    names = int(leading[0] == "GID")
    width, notes = max(len(row) for _, row in filled), tuple(at for at in own if at != names)
    return _Margins(headings, data[0][0], width, names_column=names, annotations=notes)


def is_delimited(path: Path) -> bool:
    return suffix_of(path) not in WORKBOOKS | PARQUET | _NOT_TABLES


def read_sheet(
    path: Path, options: TableOptions, is_header: HeaderRule, as_text: bool = False
) -> Sheet:
    suffix = suffix_of(path)
    if suffix in _NOT_TABLES:
        raise InputError(
            f"{path}: {suffix} is not a table format here. "
            "Save it as CSV, .xlsx, Parquet, .npy or, if it is sparse, .h5ad."
        )
    if suffix in PARQUET:
        return _read_parquet(path)
    rule = is_header if options.header is None else lambda rows, source: bool(options.header)
    if suffix in WORKBOOKS:
        return _read_workbook(path, options, rule)
    return read_delimited(path, options, rule, as_text, spaces=not as_text)


def read_delimited(
    path: Path,
    options: TableOptions,
    is_header: HeaderRule,
    as_text: bool = False,
    spaces: bool = True,
) -> Sheet:
    """Read a text table. With `as_text` each column is categorical, and none holds numbers.

    With `spaces`, those part the columns where no other delimiter does.
    """
    refuse_past_memory(path.stat().st_size, path)
    source = str(path)
    with reading(path, "a table"), open_text(path, options.encoding) as opened:
        file, skipped = _without_metadata(opened, source)
        lines = list(islice(file, skipped + _SAMPLE_ROWS))
        if any("\0" in line for line in lines):
            raise UnicodeError
        delimiter = delimiter_of(lines, options.decimal) or (" " if spaces else ",")
        if from_r := _ONE_COLUMN_FROM_R.match("".join(lines[:2])):
            delimiter = from_r[1]
        elif not as_text and not options.decimal:
            _refuse_lone_decimal_commas(lines, source)
        sample = list(islice(split_rows(chain(lines, file), delimiter), skipped + _SAMPLE_ROWS))
        if from_r:
            sample[0].insert(0, "")
        margins = _find_margins(sample, is_header, source)
        body = sample[margins.first_row :]
        cells = (cell for row in body for cell in row[:_SAMPLE_COLUMNS])
        decimal = options.decimal or ("." if as_text else decimal_mark(cells, delimiter, source))
        types = object if as_text else dict.fromkeys(_may_hold_names(margins, options), str)
        file.seek(0)
        list(islice(split_rows(file, delimiter), margins.first_row))
        frame = _read_body(file, source, margins, delimiter, decimal, types)
    # Asked for categories, pandas 3 would read 007 and 7 as one number.
    return margins.sheet(source, frame.astype("category") if as_text else frame, decimal)


def _without_metadata(file: TextIO, source: str) -> tuple[TextIO, int]:
    """Blank the lines that start with ! around a table, as GEO writes them, and count them."""
    start = file.read(_SAMPLE_CHARACTERS)
    file.seek(0)
    if not start.lstrip().startswith("!"):
        return file, 0
    text, count = re.subn(r"(?m)^!.*", "", file.read())
    warn(f"{source}: left out the {count:,} lines that start with '!'.")
    return io.StringIO(text), len(text) - len(text.lstrip("\n"))


def _may_hold_names(margins: _Margins, options: TableOptions) -> list[int]:
    """List the columns that must stay text, so that an id such as 007 or 1e5 survives."""
    headings = margins.headings or [""] * margins.width
    titles = {at: heading or str(at + 1) for at, heading in enumerate(headings)}
    kept = [at for at in titles if at >= margins.left and titles[at] not in options.ignore_columns]
    # A list of pairs has names in two columns, and a CDT file in its second.
    leading = 2 if options.precomputed or margins.names_column else 1
    return kept[:leading] + [at for at in titles if titles[at] == options.id_column]


def _read_body(
    file: TextIO, source: str, margins: _Margins, delimiter: str, decimal: str, types: object
) -> pd.DataFrame:
    # A column of mixed types is gone through cell by cell afterwards.
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            return pd.read_csv(
                file,
                sep=r"\s+" if delimiter == " " else delimiter,
                names=range(margins.width),
                dtype=types,
                decimal=decimal,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                **_EXACT,
            )
        except pd.errors.ParserError as error:
            if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
                raise InputError(
                    f"{source}, row {margins.first_row + int(found[1])} has {found[2]} cells, not "
                    f"{margins.width}. Put quotes around a cell that holds {delimiter!r}."
                ) from None
            raise


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        if delimiter == " " and row[:1] == ["#"]:  # it starts a comment, and is no cell
            row[:2] = [" ".join(row[:2])]
        yield [cell.strip() for cell in row]


def _refuse_lone_decimal_commas(lines: list[str], source: str) -> None:
    """Refuse one heading over rows such as 1,5: R also writes row numbers and a column so."""
    top, *body = [line.strip() for line in lines if line.strip()] or [""]
    if body and "," not in top and all(re.fullmatch(r"-?\d+,\d+", line) for line in body):
        raise InputError(
            f"{source}: in {body[0]!r}, ',' may mark decimals or part two columns. "
            "Say which with `decimal=','` or `decimal='.'`."
        )


def delimiter_of(lines: list[str], decimal: str | None) -> str | None:
    """Choose the delimiter that splits most rows, and shows most numbers, then most even rows."""
    lines = [line[:_SAMPLE_CHARACTERS] for line in lines if line.strip()][:25]
    merit = {}
    for delimiter in "\t;,|":
        rows = list(split_rows(lines, delimiter))
        # A mark can be both only where numbers are in quotes.
        if delimiter == decimal and not any(decimal in cell for row in rows for cell in row):
            continue
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if 2 * widths.total() > len(rows):
            numbers = sum(is_number(cell) for row in rows[-10:] for cell in row)
            merit[delimiter] = numbers, max(widths.values())
    return max(merit, key=merit.__getitem__, default=None)


def _read_workbook(path: Path, options: TableOptions, is_header: HeaderRule) -> Sheet:
    with reading(path, "a workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
        with zipfile.ZipFile(path) as archive:
            refuse_past_memory(sum(member.file_size for member in archive.infolist()), path)
        with pd.ExcelFile(path, engine="openpyxl") as book:
            cells = _cells_of_chosen_sheet(book, options.sheet, path)
    head = Sheet(str(path), cells[:_SAMPLE_ROWS], None)
    sample = [list(row) for row in zip(*map(head.texts, head.columns), strict=True)]
    margins = _find_margins(sample, is_header, str(path))
    body = cells[margins.first_row :].infer_objects()
    return margins.sheet(str(path), body, options.decimal or ".")


def _cells_of_chosen_sheet(book: pd.ExcelFile, wanted: str | None, path: Path) -> pd.DataFrame:
    if wanted is not None and wanted not in book.sheet_names:
        raise InputError(f"{path}: {unknown('sheet', wanted, book.sheet_names)}")
    visible = [sheet.title for sheet in book.book.worksheets if sheet.sheet_state == "visible"]
    candidates = visible if wanted is None else [wanted]
    for at, name in enumerate(candidates):
        cells = pd.read_excel(
            book, name, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
        if not cells.empty:
            if others := candidates[at + 1 :]:
                warn(f"{path}: read the sheet {name!r}, not {listed(others)}. Choose with `sheet`.")
            return cells
    raise InputError(f"{path} holds no data.")


def sheet_of_frame(frame: pd.DataFrame, source: str) -> Sheet:
    """Make a sheet. An index other than 0, 1, 2, ... becomes the first column."""
    if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise InputError(f"{source} has a MultiIndex. Flatten it to one name a row and a column.")
    if frame.empty:
        raise InputError(f"{source} holds no data.")
    headings = None if _is_default(frame.columns) else [leaf_name(h).strip() for h in frame.columns]
    has_index = frame.index.name is not None or not _is_default(frame.index)
    cells = frame.reset_index(drop=True)
    if has_index:
        cells = pd.concat([pd.Series(frame.index), cells], axis=1)
        headings = [leaf_name(frame.index.name), *(headings or map(str, frame.columns))]
    cells = cells.set_axis(range(cells.shape[1]), axis=1)
    return Sheet(source, cells, headings, has_index=has_index, is_frame=True)


def _is_default(index: pd.Index) -> bool:
    return bool(index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index))))


def _read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    with reading(path, "Parquet"):
        size = parquet.read_metadata(path)
        refuse_past_memory(8 * size.num_rows * size.num_columns, path)
        return sheet_of_frame(pd.read_parquet(path), str(path))
