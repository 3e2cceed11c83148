"""The options that several jobs have."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Protocol, TypedDict

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator

from hsim_dist.options import Attributes, Levels, LevelsText, Options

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


class SelectionOptions(Options):
    where: Annotated[Attributes, BeforeValidator(lambda given: {} if given is None else given)] = {}
    """Use only the trees that have these attributes, such as file=run1.t."""
    last: PositiveInt | None = None
    """Use only this many of the newest trees."""

    @field_validator("where")
    @classmethod
    def _plain_values(cls, where: dict[str, Any]) -> dict[str, Any]:
        """Turn NumPy's scalars into Python's, which a manifest can hold."""
        plain = {k: v.item() if getattr(v, "ndim", None) == 0 else v for k, v in where.items()}
        if not all(isinstance(value, str | int | float) for value in plain.values()):
            raise ValueError("each attribute takes one text, number or boolean")
        return plain

    def selection(self) -> dict[str, Any]:
        """Give the entries that a result's options need."""
        return {"where": self.where, "last": self.last}


class SelectionKeywords(TypedDict, total=False):
    where: Mapping[str, Any] | None
    last: int | None


class HeightOptions(Options):
    height: float | None = None
    """Cut each tree at this height, and not into numbers of clusters. For partitions it is 0."""


class HeightKeywords(TypedDict, total=False):
    height: float | None


class Estimator(Protocol):
    def fit(self, rows: Any, /) -> Any: ...


ClustererLike = str | Callable[[Any], Any] | Estimator


def _as_clusterers(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, Iterable) and not hasattr(value, "fit") else [value]


Clusterers = Annotated[list[Any], BeforeValidator(_as_clusterers)]


class NeighborOptions(Options):
    neighbors: Annotated[int, Field(ge=1, le=1000)] = 15
    """How many of its nearest rows each row is joined to, in the graph of paris and leiden."""


class NeighborKeywords(TypedDict, total=False):
    neighbors: int


class PrototypeOptions(Options):
    prototypes: Annotated[int, Field(ge=2, le=20_000)] | None = None
    """For large tables: cluster this many centres, such as 1000, in place of the rows."""


class PrototypeKeywords(TypedDict, total=False):
    prototypes: int | None
