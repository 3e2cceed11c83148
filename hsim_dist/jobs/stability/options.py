"""The options of stability."""

from typing import Annotated, Any

from pydantic import Field

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.formats.table_options import TableKeywords, TableOptions
from hsim_dist.jobs.clusterer_options import ClustererLike, PrototypeKeywords, PrototypeOptions
from hsim_dist.jobs.options import Resample, SamplingKeywords, SamplingOptions
from hsim_dist.options import Levels, LevelsText, Options

AUTO = "auto"


class StudyOptions(Options):
    method: Any = "ward"
    """ward, average, complete, single, weighted, centroid, median or genie; auto to pick among
    four of them; or your own function or estimator, as module:name."""
    distance: str = "euclidean"
    """The distance between rows, such as euclidean, cityblock, correlation or gower."""
    resample: Resample = "bootstrap"
    """What a replicate draws: rows with replacement, a fraction of the rows, or columns."""
    replicates: Annotated[int, Field(ge=1, le=1_000_000)] = 200
    """How many resampled trees. Asking for more later computes only the new ones."""
    levels: LevelsText | None = None
    """The numbers of clusters, such as 2-24 or 2,3,5-8. By default 2-10; fewer in small tables."""
    smallest_cluster: Annotated[int, Field(ge=2)] = 5
    """A group with fewer rows than this counts as outliers, and not as a cluster."""
    null_sets: Annotated[int, Field(ge=0, le=1000)] = 19
    """Tables of noise that are studied like the data, as a control. With 0, no k is suggested."""
    null_replicates: Annotated[int, Field(ge=1, le=10_000)] = 20
    """Resampled trees for each table of noise."""
    multiscale: bool = False
    """Also resample the columns at ten sizes, for each clade's au, bp and si as in pvclust."""


class StabilityOptions(StudyOptions, PrototypeOptions, SamplingOptions, TableOptions, RunOptions):
    pass


class StabilityKeywords(
    PrototypeKeywords, SamplingKeywords, TableKeywords, RunKeywords, total=False
):
    method: ClustererLike
    distance: str
    resample: Resample
    replicates: int
    levels: Levels | None
    smallest_cluster: int
    null_sets: int
    null_replicates: int
    multiscale: bool
