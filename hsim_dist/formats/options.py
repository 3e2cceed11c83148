"""The options of reading tables and trees, and of exports."""

from typing import Annotated, Literal, Self, TypedDict

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from hsim_dist.options import IS_PATH, Attributes, Levels, LevelsText, NameList, Names, Options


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


TableName = Literal["clusters", "leaves", "clades"]
SupportName = Literal["au", "bp", "si", "clade_frequency", "clade_transfer", "cluster_jaccard"]


def _share_or_count(burn_in: float) -> float:
    if burn_in > 1 and burn_in % 1:
        raise ValueError("it should be a whole number of trees, or a share below 1")
    return burn_in


class ImportOptions(Options):
    """The options of import. read_trees takes those before `attrs`."""

    leaves: Annotated[str | None, IS_PATH] = None
    """A file of leaf names, for trees that come without."""
    burn_in: Annotated[float, Field(ge=0), AfterValidator(_share_or_count)] = 0
    """How many trees to leave out at the start of each file. Below 1 it is a share of the file's
    trees, rounded down."""
    thin: Annotated[int, Field(ge=1)] = 1
    """Keep one tree in this many from each file, starting with the first after the burn-in."""
    loose_names: bool = False
    """Match leaf names that differ only by underscore and space, by case, or by R's renaming."""
    partitions: Names | None = None
    """Read a table's columns of cluster labels, one tree for each. Give their names, or patterns
    such as 'leiden*'. The pattern 'leiden_{resolution}_{seed}' also gives those attributes."""
    ranks: Names | None = None
    """Read these columns of a table, from coarse to fine, as one tree: family,genus."""
    id_column: str | None = None
    """The column that names the leaves in a table of partitions or ranks."""
    attrs: Attributes = {}
    """Attributes for every tree that is imported, such as scale=log."""
    append: bool = False
    """Add the trees to those that the ensemble has. Identical ones are passed over, and
    an empty folder is no error."""
    overwrite: bool = False
    """Replace the store at the output."""
    skip_bad: bool = False
    """Name the files that cannot be read, and import the rest."""

    @model_validator(mode="after")
    def _one_kind_of_columns(self) -> Self:
        if self.partitions is not None and self.ranks is not None:
            raise ValueError("Give `partitions` or `ranks`, but not both")
        if [] in (self.partitions, self.ranks):
            raise ValueError("`partitions` and `ranks` each need at least one column")
        if self.id_column is not None and not (self.partitions or self.ranks):
            raise ValueError("`id_column` goes with `partitions` or `ranks`")
        return self


class ExportOptions(Options):
    """The options of export."""

    metrics: Names | None = None
    """The variables of a result to write. By default, every metric."""
    levels: LevelsText = "all"
    """The levels to write, such as 2,3,5-8."""
    table: TableName | None = None
    """The table of a study or a consensus to write; by default, clusters. A study's leaves are
    written at the suggested k unless levels is given."""
    support: SupportName | None = None
    """What labels the nodes of a study's or a consensus's tree. By default au, or else
    clade_frequency, or else cluster_jaccard. NEXUS also has every other kind, as annotations."""


class ExportKeywords(TypedDict, total=False):
    """The same options, for type checkers."""

    metrics: NameList | None
    levels: Levels
    table: TableName | None
    support: SupportName | None
