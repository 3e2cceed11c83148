"""The options of export."""

from typing import Literal, TypedDict

from hsim_dist.options import Levels, LevelsText, NameList, Names, Options

TableName = Literal["clusters", "leaves", "clades"]
SupportName = Literal["au", "bp", "si", "clade_frequency", "clade_transfer", "cluster_jaccard"]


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
