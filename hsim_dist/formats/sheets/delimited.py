"""Text tables. The first rows show the delimiter, layout and decimal mark; pandas reads the rest."""

import csv
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd

from hsim_dist.errors import InputError
from hsim_dist.formats.files import open_text, reading, refuse_past_memory
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.sheets.layout import SAMPLE_ROWS, HeaderRule, Rows, find_layout
from hsim_dist.formats.sheets.numerals import decimal_mark, is_number
from hsim_dist.formats.sheets.sheet import Sheet

_SAMPLE_COLUMNS = 200


def read_delimited(
    path: Path, options: TableOptions, is_header: HeaderRule, as_text: bool = False
) -> Sheet:
    """Columns that may hold names always stay text, so that 007 and NA survive."""
    refuse_past_memory(path.stat().st_size, path)
    source = str(path)
    with reading(path, "a table"), open_text(path, options.encoding) as file:
        lines = list(islice(file, SAMPLE_ROWS))
        if any("\0" in line for line in lines):
            raise UnicodeError
        delimiter = _delimiter(lines, as_text)
        sample = _split(lines, delimiter)
        layout = find_layout(sample, is_header, source)
        body = sample[layout.first_row :]
        margin = next(column for column, cell in enumerate(body[0]) if cell)
        cells = (cell for row in body for cell in row[:_SAMPLE_COLUMNS])
        decimal = options.decimal or ("." if as_text else decimal_mark(cells, delimiter, source))
        headings = layout.headings or [str(column + 1) for column in range(layout.width)]
        named = [at for at, heading in enumerate(headings) if heading == options.id_column]
        first_kept = [at for at, name in enumerate(headings) if name not in options.ignore_columns]
        file.seek(0)
        for _ in islice(
            csv.reader(iter(file.readline, ""), **_dialect(delimiter)), layout.first_row
        ):
            pass
        with warnings.catch_warnings():
            # A column of mixed types is gone through cell by cell afterwards.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            try:
                frame = pd.read_csv(
                    file,
                    sep=r"\s+" if delimiter == " " else delimiter,
                    names=range(layout.width),
                    dtype=str if as_text else dict.fromkeys([margin, *named, *first_kept[:1]], str),
                    decimal=decimal,
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    float_precision="round_trip",
                )
            except pd.errors.ParserError as error:
                raise InputError(f"{path}: {error}") from None
    return layout.sheet(source, frame, decimal)


def _dialect(delimiter):
    return {"delimiter": delimiter, "skipinitialspace": True}


def _split(lines: list[str], delimiter: str) -> Rows:
    lines = [line.strip() for line in lines] if delimiter == " " else lines
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _delimiter(lines: list[str], as_text: bool) -> str:
    """Of those that split most rows, the one that shows the most numbers, then the evenest rows."""
    lines = [line[:5000] for line in lines if line.strip()]
    merit = {}
    for delimiter in "\t;,|":
        rows = _split(lines, delimiter) if any(delimiter in line for line in lines) else []
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if 2 * widths.total() > len(rows):
            numbers = sum(is_number(cell) for row in rows[-10:] for cell in row)
            merit[delimiter] = numbers, max(widths.values())
    if merit:
        return max(merit, key=merit.__getitem__)
    return "," if as_text else " "
