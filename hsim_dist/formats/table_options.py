"""The options of reading a table."""

from typing import Literal, TypedDict

from hsim_dist.options import NameList, Names, Options


class TableOptions(Options):
    id_column: str | None = None
    """The column of leaf names. By default, a first column that is text or has no heading."""
    ignore_columns: Names = []
    """Columns to leave out."""
    standardize: bool = False
    """Scale each column to mean 0 and sample standard deviation 1."""
    transpose: bool = False
    """Cluster the columns, not the rows. Applied after standardize."""
    precomputed: bool = False
    """The table is a square or condensed matrix of distances."""
    header: bool | None = None
    """Whether the first row holds headings. Needed only where they could be data."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where 1,234 could be read both ways."""
    encoding: str = "utf-8"
    """The encoding of a text table, such as cp1252 or utf-16."""
    sheet: str | None = None
    """The sheet of a workbook. By default, the first that is not empty."""


class TableKeywords(TypedDict, total=False):
    id_column: str | None
    ignore_columns: NameList
    standardize: bool
    transpose: bool
    precomputed: bool
    header: bool | None
    decimal: Literal[".", ","] | None
    encoding: str
    sheet: str | None
