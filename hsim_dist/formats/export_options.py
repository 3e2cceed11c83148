"""The options of export."""

from typing import Literal, TypedDict

from hsim_dist.options import Levels, LevelsText, NameList, Names, Options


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


class ExportKeywords(TypedDict, total=False):
    metrics: NameList | None
    levels: Levels
    table: Literal["clusters", "leaves", "clades"] | None
    support: Literal["au", "bp", "si", "clade_frequency", "cluster_jaccard"] | None
