"""Making a sheet from a text table, a workbook, a Parquet file or a DataFrame."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, open_text, reading, refuse_past_memory, suffix_of
from hsim_dist.formats.sheets.margins import HeaderRule, Margins, find_margins
from hsim_dist.formats.sheets.sheet import Sheet, decimal_mark, is_number
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.options import unknown
from hsim_dist.trees.tree import leaf_name

_SAMPLE_ROWS, _SAMPLE_COLUMNS, _SAMPLE_CHARACTERS = 100, 200, 5000
# Before 3.1, pandas may miss a number's last bit unless it is asked not to.
_IS_PANDAS_EXACT = [int(part) for part in pd.__version__.split(".")[:2]] >= [3, 1]
_EXACT = {} if _IS_PANDAS_EXACT else {"float_precision": "round_trip"}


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
        if not as_text and not options.decimal:
            _refuse_lone_decimal_commas(lines, source)
        sample = list(islice(split_rows(chain(lines, file), delimiter), skipped + _SAMPLE_ROWS))
        margins = find_margins(sample, is_header, source)
        body = sample[margins.first_row :]
        cells = (cell for row in body for cell in row[:_SAMPLE_COLUMNS])
        decimal = options.decimal or ("." if as_text else decimal_mark(cells, delimiter, source))
        types = "category" if as_text else dict.fromkeys(_may_hold_names(margins, options), str)
        file.seek(0)
        list(islice(split_rows(file, delimiter), margins.first_row))
        frame = _read_body(file, source, margins, delimiter, decimal, types)
    return margins.sheet(source, frame, decimal)


def _without_metadata(file: TextIO, source: str) -> tuple[TextIO, int]:
    """Blank the lines that start with ! around a table, as GEO writes them, and count them."""
    start = file.read(1)
    file.seek(0)
    if start != "!":
        return file, 0
    text, count = re.subn(r"(?m)^!.*", "", file.read())
    warn(f"{source}: left out the {count:,} lines that start with '!'.")
    return io.StringIO(text), len(text) - len(text.lstrip("\n"))


def _may_hold_names(margins: Margins, options: TableOptions) -> list[int]:
    """List the columns that must stay text, so that an id such as 007 or 1e5 survives."""
    headings = margins.headings or [""] * margins.width
    titles = {at: heading or str(at + 1) for at, heading in enumerate(headings)}
    kept = [at for at in titles if at >= margins.left and titles[at] not in options.ignore_columns]
    # A list of pairs has names in two columns, and a CDT file in its second.
    leading = 2 if options.precomputed or margins.names_column else 1
    return kept[:leading] + [at for at in titles if titles[at] == options.id_column]


def _read_body(
    file: TextIO, source: str, margins: Margins, delimiter: str, decimal: str, types: object
) -> pd.DataFrame:
    with warnings.catch_warnings():
        # A column of mixed types is gone through cell by cell afterwards.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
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
    margins = find_margins(sample, is_header, str(path))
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


WORKBOOKS = {".xlsx", ".xlsm"}
PARQUET = {".parquet", ".pq"}
_NOT_TABLES = {
    ".arrow", ".bz2", ".dta", ".feather", ".gctx", ".h5", ".h5ad", ".h5mu", ".hdf5", ".json",
    ".loom", ".mat", ".mtx", ".npz", ".ods", ".pickle", ".pkl", ".rda", ".rdata", ".rds", ".sav",
    ".xls", ".xz", ".zip", ".zst",
}  # fmt: skip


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
        return sheet_of_frame(_read_parquet(path), str(path))
    rule = is_header if options.header is None else lambda rows, source: bool(options.header)
    if suffix in WORKBOOKS:
        return _read_workbook(path, options, rule)
    return read_delimited(path, options, rule, as_text, spaces=not as_text)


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


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with reading(path, "Parquet"):
        size = parquet.read_metadata(path)
        refuse_past_memory(8 * size.num_rows * size.num_columns, path)
        return pd.read_parquet(path)
