"""The options of monitor."""

from typing import Annotated

from pydantic import Field

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.jobs.options import HeightKeywords, HeightOptions
from hsim_dist.options import Levels, LevelsText


class MonitorOptions(HeightOptions, RunOptions):
    baseline: Annotated[int, Field(ge=1, le=1000)] = 10
    """How many of the trees before it each tree is held against."""
    levels: LevelsText = "2-10"
    """The numbers of clusters to watch: 2-50, 2,3,5-8 or log:30."""


class MonitorKeywords(HeightKeywords, RunKeywords, total=False):
    baseline: int
    levels: Levels
