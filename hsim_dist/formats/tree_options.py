"""The options of read_trees, import and export. The command line loads these before any library."""

from typing import Annotated, Literal, Self, TypedDict

from pydantic import AfterValidator, Field, model_validator

from hsim_dist.options import IS_PATH, Attributes, Levels, LevelsText, NameList, Names, Options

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
