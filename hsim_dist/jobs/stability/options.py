"""The options of stability."""

from typing import Annotated

from pydantic import Field

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.formats.table_options import TableKeywords, TableOptions
from hsim_dist.jobs.options import Resample, SamplingKeywords, SamplingOptions
from hsim_dist.options import Levels, LevelsText, Options


class StudyOptions(Options):
    method: str = "ward"
    """The linkage method: ward, average, complete, single, weighted, centroid or median."""
    distance: str = "euclidean"
    """The distance between rows, such as euclidean, cityblock, cosine or correlation."""
    resample: Resample = "bootstrap"
    """What a replicate draws: rows with replacement, a fraction of the rows, or columns."""
    replicates: Annotated[int, Field(ge=1, le=1_000_000)] = 200
    """How many resampled trees. Asking for more later computes only the new ones."""
    levels: LevelsText = "2-10"
    """The numbers of clusters, such as 2-10 or 2,3,5-8."""
    null_sets: Annotated[int, Field(ge=0, le=1000)] = 19
    """Tables of noise with the data's covariance, as a control. With 0, no k is suggested."""
    null_replicates: Annotated[int, Field(ge=1, le=10_000)] = 20
    """Resampled trees for each table of noise."""
    multiscale: bool = False
    """Also resample the columns at ten sizes, for each clade's au, bp and si as in pvclust."""


class StabilityOptions(StudyOptions, SamplingOptions, TableOptions, RunOptions):
    pass


class StabilityKeywords(SamplingKeywords, TableKeywords, RunKeywords, total=False):
    method: str
    distance: str
    resample: Resample
    replicates: int
    levels: Levels
    null_sets: int
    null_replicates: int
    multiscale: bool
