"""The options that say how a table is clustered."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Protocol, TypedDict

from pydantic import BeforeValidator, Field

from hsim_dist.options import Options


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
