"""The options of consensus."""

from typing import Annotated, Any, Literal

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.jobs.options import (
    HeightKeywords,
    HeightOptions,
    SelectionKeywords,
    SelectionOptions,
)
from hsim_dist.options import IS_PATH_OR_NAME, Levels, LevelsText

SummaryTree = Literal["majority", "mcc"]


class ConsensusOptions(RunOptions, SelectionOptions, HeightOptions):
    levels: LevelsText = "2-10"
    """The numbers of clusters, such as 2-50 or 2,3,5-8. Small trees get fewer by default, and
    cuts at a height get more where they have many clusters."""
    summary_tree: SummaryTree = "majority"
    """The tree whose clades get support and lengths: the majority-rule tree, or mcc for the tree
    of the ensemble with the greatest product of clade frequencies."""
    reference: Annotated[Any, IS_PATH_OR_NAME] = None
    """A tree to use in place of the summary tree: the name of a tree in the ensemble, a file with
    one tree, or in Python a Tree."""
    unrooted: bool = False
    """Count splits in place of clades, so that the place of each tree's root does not matter."""


class ConsensusKeywords(RunKeywords, SelectionKeywords, HeightKeywords, total=False):
    levels: Levels
    summary_tree: SummaryTree
    reference: Any
    unrooted: bool
