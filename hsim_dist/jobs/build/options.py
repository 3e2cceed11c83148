"""The options of build."""

from pydantic import PositiveInt

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.formats.table_options import TableKeywords, TableOptions
from hsim_dist.jobs.options import Resample, SamplingKeywords, SamplingOptions
from hsim_dist.options import NameList, Names


class BuildOptions(SamplingOptions, TableOptions, RunOptions):
    methods: Names = ["ward", "average", "complete", "single"]
    """Linkage methods: ward, average, complete, single, weighted, centroid, median."""
    distances: Names = ["euclidean"]
    """Distances between rows, such as euclidean, cityblock, cosine or correlation."""
    resample: Resample | None = None
    """Cluster resampled copies of the table."""
    replicates: PositiveInt = 100
    """How many resampled copies. Asking for more later computes only the new ones."""


class BuildKeywords(SamplingKeywords, TableKeywords, RunKeywords, total=False):
    methods: NameList
    distances: NameList
    resample: Resample | None
    replicates: int
