"""Text tables. The first rows show how a file is written, and pandas reads it accordingly."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from hsim_dist.errors import InputError
from hsim_dist.formats.files import open_text, reading, refuse_past_memory
from hsim_dist.formats.sheets.expression import expression_margins
from hsim_dist.formats.sheets.margins import SAMPLE_ROWS, HeaderRule, Margins, find_margins
from hsim_dist.formats.sheets.numerals import decimal_mark, is_number
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.table_options import TableOptions

_SAMPLE_COLUMNS = 200
_SAMPLE_CHARACTERS = 5000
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
    """With `as_text` no cell becomes a number. `spaces` part columns where no delimiter does."""
    refuse_past_memory(path.stat().st_size, path)
    source = str(path)
    with reading(path, "a table"), open_text(path, options.encoding) as file:
        lines = list(islice(file, SAMPLE_ROWS))
        if any("\0" in line for line in lines):
            raise UnicodeError
        delimiter = delimiter_of(lines, options.decimal) or (" " if spaces else ",")
        if not as_text and not options.decimal:
            _refuse_lone_decimal_commas(lines, source)
        sample = list(islice(split_rows(chain(lines, file), delimiter), SAMPLE_ROWS))
        margins = expression_margins(sample, source) or find_margins(sample, is_header, source)
        body = sample[margins.first_row :]
        cells = (cell for row in body for cell in row[:_SAMPLE_COLUMNS])
        decimal = options.decimal or ("." if as_text else decimal_mark(cells, delimiter, source))
        text_columns = range(margins.width) if as_text else _may_hold_names(margins, options)
        file.seek(0)
        list(islice(split_rows(file, delimiter), margins.first_row))
        frame = _read_body(file, source, margins, delimiter, decimal, text_columns)
    return margins.sheet(source, frame, decimal)


def _may_hold_names(margins: Margins, options: TableOptions) -> list[int]:
    """These columns stay text, so that an id such as 007 or 1e5 survives."""
    headings = margins.headings or [""] * margins.width
    titles = {at: heading or str(at + 1) for at, heading in enumerate(headings)}
    kept = [at for at in titles if at >= margins.left and titles[at] not in options.ignore_columns]
    # A list of pairs has names in two columns, and a CDT file in its second.
    leading = 2 if options.precomputed or margins.names_column else 1
    return kept[:leading] + [at for at in titles if titles[at] == options.id_column]


def _read_body(
    file: TextIO, source: str, margins: Margins, delimiter: str, decimal: str, texts: Iterable[int]
) -> pd.DataFrame:
    with warnings.catch_warnings():
        # A column of mixed types is gone through cell by cell afterwards.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        try:
            return pd.read_csv(
                file,
                sep=r"\s+" if delimiter == " " else delimiter,
                names=range(margins.width),
                dtype=dict.fromkeys(texts, str),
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
    """One heading over rows such as 1,5 is also how R writes row numbers and one column."""
    top, *body = [line.strip() for line in lines if line.strip()] or [""]
    if body and "," not in top and all(re.fullmatch(r"-?\d+,\d+", line) for line in body):
        raise InputError(
            f"{source}: in {body[0]!r}, ',' may mark decimals or part two columns. "
            "Say which with --decimal ',' or --decimal '.'."
        )


def delimiter_of(lines: list[str], decimal: str | None) -> str | None:
    """Of those that split most rows, the one that shows the most numbers, then the evenest rows."""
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
