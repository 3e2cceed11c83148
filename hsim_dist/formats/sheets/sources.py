"""A Sheet from whatever the user has: a file of any table format, or a DataFrame."""

from pathlib import Path

import pandas as pd

from hsim_dist.errors import InputError
from hsim_dist.formats.files import reading, refuse_past_memory, suffix_of
from hsim_dist.formats.sheets.delimited import read_delimited
from hsim_dist.formats.sheets.margins import HeaderRule
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.sheets.workbook import read_workbook
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.trees.tree import leaf_name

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
        return read_workbook(path, options, rule)
    return read_delimited(path, options, rule, as_text, spaces=not as_text)


def sheet_of_frame(frame: pd.DataFrame, source: str) -> Sheet:
    """An index other than 0, 1, 2, ... becomes the first column."""
    if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise InputError(f"{source} has a MultiIndex. Flatten it to one name a row and a column.")
    if frame.empty:
        raise InputError(f"{source} holds no data.")
    headings = None if is_default(frame.columns) else [leaf_name(h).strip() for h in frame.columns]
    has_index = frame.index.name is not None or not is_default(frame.index)
    cells = frame.reset_index(drop=True)
    if has_index:
        cells = pd.concat([pd.Series(frame.index), cells], axis=1)
        headings = [leaf_name(frame.index.name), *(headings or map(str, frame.columns))]
    cells = cells.set_axis(range(cells.shape[1]), axis=1)
    return Sheet(source, cells, headings, has_index=has_index, is_frame=True)


def is_default(index: pd.Index) -> bool:
    return bool(index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index))))


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with reading(path, "Parquet"):
        size = parquet.read_metadata(path)
        refuse_past_memory(8 * size.num_rows * size.num_columns, path)
        return pd.read_parquet(path)
