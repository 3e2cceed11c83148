"""The options of import, build, compare and score."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from hsim_dist.engine.options import RunOptions
from hsim_dist.formats.options import TableOptions, TreeFileOptions
from hsim_dist.options import IS_PATH, LevelsText, Names, Options

Resample = Literal["bootstrap", "subsample", "features"]


def _type_name(value: Any) -> str:
    """NumPy's types are accepted too."""
    return str(getattr(value, "__name__", value))


class ImportOptions(TreeFileOptions):
    append: bool = False
    """Add the trees to those that the ensemble has. Identical ones are passed over."""
    overwrite: bool = False
    """Replace the store at the output."""


class SamplingOptions(Options):
    fraction: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of the rows that subsample draws."""
    seed: NonNegativeInt = 0
    """A replicate depends on this and on its own number alone."""


class BuildOptions(SamplingOptions, TableOptions, RunOptions):
    methods: Names = ["ward", "average", "complete", "single"]
    """Linkage methods: ward, average, complete, single, weighted, centroid, median."""
    distances: Names = ["euclidean"]
    """Distances between rows, such as euclidean, cityblock, cosine or correlation."""
    resample: Resample | None = None
    """Cluster resampled copies of the table."""
    replicates: PositiveInt = 100
    """How many resampled copies. Asking for more later computes only the new ones."""


class CurveOptions(Options):
    levels: LevelsText = "all"
    """The numbers of clusters: all, 2-50, 2,3,5-8 or log:100."""
    dtype: Annotated[Literal["float32", "float64"], BeforeValidator(_type_name)] = "float32"
    """How scores are stored."""


class CompareOptions(CurveOptions, RunOptions):
    metrics: Names = ["adjusted_rand"]
    """The scores to compute."""
    against: Annotated[Any, IS_PATH] = None
    """A second ensemble: compare each tree with each of its trees."""
    summary_only: bool = False
    """Keep the summaries, and write no matrices."""
    tile: Annotated[int, Field(ge=1, le=2048)] | None = None
    """Trees along a side of one task's tile of pairs. By default, chosen by cost and memory."""


class ScoreOptions(CurveOptions, RunOptions):
    metrics: Names = ["purity", "nmi", "adjusted_rand"]
    """The scores to compute."""
    label_column: str | None = None
    """The column of the labels' table that holds the classes."""
    id_column: str | None = None
    """The column of the labels' table that holds the leaf names."""
