"""The options of score."""

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.jobs.options import (
    CurveKeywords,
    CurveOptions,
    HeightKeywords,
    HeightOptions,
    SelectionKeywords,
    SelectionOptions,
)
from hsim_dist.options import NameList, Names


class ScoreOptions(CurveOptions, HeightOptions, SelectionOptions, RunOptions):
    metrics: Names = ["purity", "nmi", "adjusted_rand"]
    """The scores to compute."""
    label_column: str | None = None
    """The column of the labels' table that holds the classes."""
    id_column: str | None = None
    """The column of the labels' table that holds the leaf names."""


class ScoreKeywords(CurveKeywords, HeightKeywords, SelectionKeywords, RunKeywords, total=False):
    metrics: NameList
    label_column: str | None
    id_column: str | None
