from hsim_dist.formats.tables.sources import (
    PARQUET,
    WORKBOOKS,
    read_delimited,
    read_sheet,
    sheet_of_frame,
)

__all__ = ["PARQUET", "WORKBOOKS", "read_delimited", "read_sheet", "sheet_of_frame"]
