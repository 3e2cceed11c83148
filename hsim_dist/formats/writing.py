"""Writing files so that a failure leaves what was there, and tables a block at a time."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv, parquet

from hsim_dist.errors import HsimError, InputError, warn
from hsim_dist.formats.files import FilePath

TABLE_SUFFIXES = (".csv", ".parquet")

_FORMULA = r"^([-=+@\t\r])"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary file that takes the place of `path` once it is whole."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    temporary = path.with_name(f".hsim-{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise HsimError(f"{path} was not written: {error.strerror or error}.") from error
    finally:
        temporary.unlink(missing_ok=True)


def write_tables(blocks: Iterable[pd.DataFrame | pa.Table], path: FilePath) -> None:
    """Write one or more blocks with the same columns as one table, CSV or Parquet by suffix."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: a result is exported as .csv or .parquet.")
    is_csv = path.suffix.lower() == ".csv"
    tables: Iterator[pa.Table] = map(_as_arrow, blocks)
    if is_csv:
        tables = _without_formulas(tables, path)
    first = next(tables)
    writer_type = csv.CSVWriter if is_csv else parquet.ParquetWriter
    with replacing(path) as temporary, writer_type(str(temporary), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _as_arrow(block: pd.DataFrame | pa.Table) -> pa.Table:
    """Turn categories into plain values, so that every block has the same schema."""
    if isinstance(block, pd.DataFrame):
        block = pa.Table.from_pandas(block, preserve_index=False)
    plain = [(field.name, getattr(field.type, "value_type", field.type)) for field in block.schema]
    return block.cast(pa.schema(plain))


def _without_formulas(tables: Iterable[pa.Table], path: Path) -> Iterator[pa.Table]:
    """Put an apostrophe before =A1, which a spreadsheet would compute even within quotes."""
    has_warned = False
    for table in tables:
        headings = _inert(pa.array(table.column_names)).to_pylist()
        inert = pa.table([_inert(column) for column in table.columns], names=headings)
        texts = [at for at, field in enumerate(table.schema) if _is_text(field.type)]
        if not has_warned and not inert.select(texts).equals(table.select(texts)):
            warn(f"{path}: names that start with = + - or @ are written after an apostrophe.")
            has_warned = True
        yield inert


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not _is_text(column.type):
        return column
    # Names repeat, so it is far cheaper to look at each once.
    if not compute.any(compute.match_substring_regex(column.unique(), _FORMULA)).as_py():
        return column
    return compute.replace_substring_regex(column, _FORMULA, r"'\1")


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))
