"""The options that several jobs have."""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import BeforeValidator, Field, NonNegativeInt

from hsim_dist.options import Levels, LevelsText, Options

Resample = Literal["bootstrap", "subsample", "features"]


def _type_name(value: Any) -> str:
    """NumPy's types are accepted too."""
    return str(getattr(value, "__name__", value))


class SamplingOptions(Options):
    fraction: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of the rows that subsample draws."""
    seed: NonNegativeInt = 0
    """A replicate depends on this and on its own number alone."""


class SamplingKeywords(TypedDict, total=False):
    fraction: float
    seed: int


class CurveOptions(Options):
    levels: LevelsText = "all"
    """The numbers of clusters: all, 2-50, 2,3,5-8 or log:100."""
    dtype: Annotated[Literal["float32", "float64"], BeforeValidator(_type_name)] = "float32"
    """How scores are stored."""


class CurveKeywords(TypedDict, total=False):
    levels: Levels
    dtype: Any
