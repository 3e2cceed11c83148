"""The options of compare."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.jobs.options import CurveKeywords, CurveOptions
from hsim_dist.limits import MAX_DIGITS
from hsim_dist.options import IS_PATH, NameList, Names


class CompareOptions(CurveOptions, RunOptions):
    metrics: Names = ["adjusted_rand"]
    """The scores to compute."""
    against: Annotated[Any, IS_PATH] = None
    """A second ensemble: compare each tree with each of its trees."""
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
        """What a result must keep to be carried on, apart from its metrics and levels."""
        return {
            "against": self.against is not None,
            "summary_only": self.summary_only or self.pairs is not None,
            "dtype": self.dtype,
            "digits": self.digits,
            "pairs": self.pairs,
            "seed": self.seed if self.pairs else 0,
        }


class CompareKeywords(CurveKeywords, RunKeywords, total=False):
    metrics: NameList
    against: Any
    summary_only: bool
    pairs: int | None
    seed: int
    digits: int | None
    tile: int | None
