"""The options of consensus."""

from typing import Annotated, Any

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.options import IS_PATH_OR_NAME, Levels, LevelsText


class ConsensusOptions(RunOptions):
    levels: LevelsText = "2-10"
    """The numbers of clusters, such as 2-50 or 2,3,5-8. Small trees get fewer by default."""
    reference: Annotated[Any, IS_PATH_OR_NAME] = None
    """The tree whose clades get support: the name of a tree in the ensemble, a file with one tree,
    or in Python a Tree. By default, the majority-rule tree."""
    unrooted: bool = False
    """Count splits in place of clades, so that the place of each tree's root does not matter."""


class ConsensusKeywords(RunKeywords, total=False):
    levels: Levels
    reference: Any
    unrooted: bool
