"""The options of reading a table."""

from typing import Literal, TypedDict

from pydantic import PositiveInt

from hsim_dist.options import NameList, Names, Options


class TableOptions(Options):
    id_column: str | None = None
    """The column of leaf names. By default, a first column that is text or has no heading."""
    ignore_columns: Names = []
    """Columns to leave out."""
    layer: str | None = None
    """For AnnData: the layer to cluster, in place of X."""
    use_rep: str | None = None
    """For AnnData: the entry of obsm to cluster, such as X_pca."""
    leaves_in: Literal["rows", "columns"] = "rows"
    """Where the table has its leaves. With columns, its rows are the features."""
    missing: Literal["pairwise", "drop"] | None = None
    """Allow gaps: measure each pair of leaves on the features that both have, or drop the leaves
    that have gaps."""
    top_variance: PositiveInt | None = None
    """Keep only this many features, those of highest variance. Applied before standardize."""
    standardize: bool = False
    """Scale each feature to mean 0 and sample standard deviation 1."""
    transpose: bool = False
    """Cluster the features, and not the leaves. Applied after standardize."""
    precomputed: bool = False
    """The table holds distances: a square, a triangle, a list of pairs or one column."""
    header: bool | None = None
    """Whether the first row holds headings. Needed only where they could be data."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where 1,234 could be read both ways."""
    encoding: str = "utf-8"
    """The encoding of a text table, such as cp1252 or utf-16."""
    sheet: str | None = None
    """The sheet of a workbook. By default, the first that is not empty."""

    @property
    def rows_are_leaves(self) -> bool:
        """Whether the tree's leaves are, in the end, the rows of the table as it was given."""
        return self.precomputed or self.transpose == (self.leaves_in == "columns")


class TableKeywords(TypedDict, total=False):
    id_column: str | None
    ignore_columns: NameList
    layer: str | None
    use_rep: str | None
    leaves_in: Literal["rows", "columns"]
    missing: Literal["pairwise", "drop"] | None
    top_variance: int | None
    standardize: bool
    transpose: bool
    precomputed: bool
    header: bool | None
    decimal: Literal[".", ","] | None
    encoding: str
    sheet: str | None
