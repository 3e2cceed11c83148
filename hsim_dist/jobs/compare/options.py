"""The options of compare."""

from typing import Annotated, Any

from pydantic import Field

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.jobs.options import CurveKeywords, CurveOptions
from hsim_dist.options import IS_PATH, NameList, Names


class CompareOptions(CurveOptions, RunOptions):
    metrics: Names = ["adjusted_rand"]
    """The scores to compute."""
    against: Annotated[Any, IS_PATH] = None
    """A second ensemble: compare each tree with each of its trees."""
    summary_only: bool = False
    """Keep the summaries, and write no matrices."""
    tile: Annotated[int, Field(ge=1, le=2048)] | None = None
    """Trees along a side of one task's tile of pairs. By default, chosen by cost and memory."""


class CompareKeywords(CurveKeywords, RunKeywords, total=False):
    metrics: NameList
    against: Any
    summary_only: bool
    tile: int | None
