"""The options of reading tables and trees, and of exporting."""

from typing import Annotated, Literal

from hsim_dist.options import IS_PATH, LevelsText, Names, Options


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


class TreeFileOptions(Options):
    leaves: Annotated[str | None, IS_PATH] = None
    """A file of leaf names, for trees that come without."""


class ExportOptions(Options):
    metrics: Names | None = None
    """The variables of a result to write. By default, every metric."""
    levels: LevelsText = "all"
    """The levels to write, such as 2,3,5-8."""
    table: Literal["clusters", "leaves", "clades"] | None = None
    """The table of a stability study to write; by default, clusters. Leaves are written at the
    suggested k unless levels is given."""
    support: Literal["au", "bp", "si", "clade_frequency", "cluster_jaccard"] | None = None
    """What labels the nodes of a stability study's tree in Newick. By default au, or else
    clade_frequency, or else cluster_jaccard."""
