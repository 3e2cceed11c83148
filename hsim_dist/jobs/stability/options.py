"""The options of stability."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.formats.table_options import TableKeywords, TableOptions
from hsim_dist.jobs.options import (
    ClustererLike,
    NeighborKeywords,
    NeighborOptions,
    PrototypeKeywords,
    PrototypeOptions,
    Resample,
    SamplingKeywords,
    SamplingOptions,
)
from hsim_dist.options import Levels, LevelsText, Options

AUTO = "auto"


def _as_sweep(given: Any) -> dict[str, list[Any]]:
    """Take a mapping of a parameter to its values, or text such as resolution=0.2,0.5,1."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        texts = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(text, str) and "=" in text for text in texts):
            raise ValueError("name a parameter and its values, such as resolution=0.2,0.5,1")
        listed: dict[str, list[Any]] = {}
        for name, _, values in (text.partition("=") for text in texts):
            listed.setdefault(name.strip(), []).extend(map(_from_text, values.split(",")))
        given = listed
    return {name: _distinct_values(values) for name, values in given.items()}


def _from_text(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False, "none": None}.get(text.strip().lower(), text.strip())


def _distinct_values(values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    plain = [value.item() if hasattr(value, "item") else value for value in values]
    for value in plain:
        is_number = isinstance(value, int | float) and math.isfinite(value)
        if not (is_number or value is None or (isinstance(value, str) and value)):
            raise ValueError(f"each value is a finite number or a word, and not {value!r}")
    return list(dict.fromkeys(plain))


class StudyOptions(Options):
    method: Any = "ward"
    """ward, average, complete, single, weighted, centroid, median, genie or paris; auto to pick
    among five of them; leiden; or your own function or estimator, as module:name."""
    sweep: Annotated[dict[str, list[Any]], BeforeValidator(_as_sweep)] = Field(default_factory=dict)
    """For leiden or your own flat clusterer: the parameter to vary, as resolution=0.2,0.5,1."""
    distance: str = "euclidean"
    """The distance between rows, such as euclidean, cityblock, correlation or gower."""
    resample: Resample = "bootstrap"
    """What a replicate draws: rows with replacement, a fraction of the rows, or columns."""
    replicates: Annotated[int, Field(ge=1, le=1_000_000)] = 200
    """How many resampled trees. Asking for more later computes only the new ones."""
    levels: LevelsText | None = None
    """The numbers of clusters, such as 2-24 or 2,3,5-8. By default 2-10, or 2-30 with paris or a
    sweep. Wider levels can be asked for later."""
    smallest_cluster: Annotated[int, Field(ge=2)] = 5
    """A group with fewer rows than this counts as outliers, and not as a cluster."""
    null_sets: Annotated[int, Field(ge=0, le=1000)] = 19
    """Tables of noise that are studied like the data, as a control. With 0, no k is suggested."""
    null_replicates: Annotated[int, Field(ge=1, le=10_000)] = 20
    """Resampled trees for each table of noise."""
    multiscale: bool = False
    """Also resample the columns at ten sizes, for each clade's au, bp and si as in pvclust."""


class StabilityOptions(
    StudyOptions, NeighborOptions, PrototypeOptions, SamplingOptions, TableOptions, RunOptions
):
    pass


class StabilityKeywords(
    NeighborKeywords, PrototypeKeywords, SamplingKeywords, TableKeywords, RunKeywords, total=False
):
    method: ClustererLike
    sweep: Mapping[str, Iterable[Any]] | str | None
    distance: str
    resample: Resample
    replicates: int
    levels: Levels | None
    smallest_cluster: int
    null_sets: int
    null_replicates: int
    multiscale: bool
