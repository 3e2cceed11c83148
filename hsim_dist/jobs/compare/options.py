"""The options of compare."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.jobs.options import (
    CurveKeywords,
    CurveOptions,
    HeightKeywords,
    HeightOptions,
    SelectionKeywords,
    SelectionOptions,
)
from hsim_dist.limits import MAX_DIGITS
from hsim_dist.options import IS_PATH, NameList, Names


class CompareOptions(CurveOptions, HeightOptions, SelectionOptions, RunOptions):
    metrics: Names = ["adjusted_rand"]
    """The scores to compute."""
    normalize: bool = False
    """Divide the Robinson-Foulds distances and clustering_information by the two trees' total."""
    against: Annotated[Any, IS_PATH] = None
    """A second ensemble, or a file of trees: compare each tree with each of its trees."""
    summary_only: bool = False
    """Keep the summaries, and write no matrices."""
    pairs: PositiveInt | None = None
    """Score only this many pairs, drawn at random, and keep the summaries with standard errors."""
    seed: NonNegativeInt = 0
    """Decides which pairs are drawn."""
    digits: Annotated[int, Field(ge=0, le=MAX_DIGITS)] | None = None
    """Keep the matrices to this many decimals, which makes them much smaller."""
    tile: Annotated[int, Field(ge=1, le=2048)] | None = None
    """Trees along a side of one task's tile of pairs. By default, chosen by cost and memory."""

    def recorded(self) -> dict[str, Any]:
        """Give what a result must keep to be carried on, apart from its metrics and its cuts."""
        return {
            "against": self.against is not None,
            "summary_only": self.summary_only or self.pairs is not None,
            "dtype": self.dtype,
            "digits": self.digits,
            "pairs": self.pairs,
            "seed": self.seed if self.pairs else 0,
            "normalize": self.normalize,
            **self.selection(),
        }


class CompareKeywords(CurveKeywords, HeightKeywords, SelectionKeywords, RunKeywords, total=False):
    metrics: NameList
    normalize: bool
    against: Any
    summary_only: bool
    pairs: int | None
    seed: int
    digits: int | None
    tile: int | None
