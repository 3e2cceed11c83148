"""The options of build."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import PositiveInt

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.formats.table_options import TableKeywords, TableOptions
from hsim_dist.jobs.options import (
    ClustererLike,
    Clusterers,
    NeighborKeywords,
    NeighborOptions,
    Resample,
    SamplingKeywords,
    SamplingOptions,
)
from hsim_dist.options import Attributes, NameList, Names


class BuildOptions(NeighborOptions, SamplingOptions, TableOptions, RunOptions):
    methods: Clusterers = ["ward", "average", "complete", "single"]
    """Linkage methods: ward, average, complete, single, weighted, centroid, median, genie, paris;
    or your own function or estimator, which the command takes as module:name."""
    distances: Names = ["euclidean"]
    """Distances between rows, such as euclidean, cityblock, cosine or correlation."""
    resample: Resample | None = None
    """Cluster resampled copies of the table."""
    replicates: PositiveInt = 100
    """How many resampled copies. Asking for more later computes only the new ones."""
    append: bool = False
    """Add the trees to those that the ensemble holds. Any that it has already are not added."""
    attrs: Attributes = {}
    """Attributes that say how the table was prepared, such as scale=log. Every tree gets them."""


class BuildKeywords(NeighborKeywords, SamplingKeywords, TableKeywords, RunKeywords, total=False):
    methods: ClustererLike | Iterable[ClustererLike]
    distances: NameList
    resample: Resample | None
    replicates: int
    append: bool
    attrs: Mapping[str, Any]
