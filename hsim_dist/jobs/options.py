"""The options of the jobs: those that several share, and then each job's own."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Protocol, TypedDict

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator

from hsim_dist.engine.options import RunKeywords, RunOptions
from hsim_dist.formats.options import TableKeywords, TableOptions
from hsim_dist.limits import MAX_DIGITS
from hsim_dist.options import (
    IS_PATH,
    IS_PATH_OR_NAME,
    Attributes,
    Levels,
    LevelsText,
    NameList,
    Names,
    Options,
)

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


class CompareOptions(CurveOptions, HeightOptions, SelectionOptions, RunOptions):
    metrics: Names = ["adjusted_rand"]
    """The scores to compute."""
    normalize: bool = False
    """Divide the Robinson-Foulds distances and clustering_information by the two trees' total."""
    against: Annotated[Any, IS_PATH] = None
    """A second ensemble, or a file of trees: compare each tree with each of its trees."""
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
        """Give what a result must keep to be carried on, apart from its metrics and its cuts."""
        return {
            "against": self.against is not None,
            "summary_only": self.summary_only or self.pairs is not None,
            "dtype": self.dtype,
            "digits": self.digits,
            "pairs": self.pairs,
            "seed": self.seed if self.pairs else 0,
            "normalize": self.normalize,
            **self.selection(),
        }


class CompareKeywords(CurveKeywords, HeightKeywords, SelectionKeywords, RunKeywords, total=False):
    metrics: NameList
    normalize: bool
    against: Any
    summary_only: bool
    pairs: int | None
    seed: int
    digits: int | None
    tile: int | None


class ScoreOptions(CurveOptions, HeightOptions, SelectionOptions, RunOptions):
    metrics: Names = ["purity", "nmi", "adjusted_rand"]
    """The scores to compute."""
    label_column: str | None = None
    """The column of the labels' table that holds the classes."""
    id_column: str | None = None
    """The column of the labels' table that holds the leaf names."""


class ScoreKeywords(CurveKeywords, HeightKeywords, SelectionKeywords, RunKeywords, total=False):
    metrics: NameList
    label_column: str | None
    id_column: str | None


SummaryTree = Literal["majority", "mcc"]


class ConsensusOptions(RunOptions, SelectionOptions, HeightOptions):
    levels: LevelsText = "2-10"
    """The numbers of clusters, such as 2-50 or 2,3,5-8. Small trees get fewer by default, and
    cuts at a height get more where they have many clusters."""
    summary_tree: SummaryTree = "majority"
    """The tree whose clades get support and lengths: the majority-rule tree, or mcc for the tree
    of the ensemble with the greatest product of clade frequencies."""
    reference: Annotated[Any, IS_PATH_OR_NAME] = None
    """A tree to use in place of the summary tree: the name of a tree in the ensemble, a file with
    one tree, or in Python a Tree."""
    unrooted: bool = False
    """Count splits in place of clades, so that the place of each tree's root does not matter."""


class ConsensusKeywords(RunKeywords, SelectionKeywords, HeightKeywords, total=False):
    levels: Levels
    summary_tree: SummaryTree
    reference: Any
    unrooted: bool


class MonitorOptions(HeightOptions, RunOptions):
    baseline: Annotated[int, Field(ge=1, le=1000)] = 10
    """How many of the trees before it each tree is held against."""
    levels: LevelsText = "2-10"
    """The numbers of clusters to watch: 2-50, 2,3,5-8 or log:30."""


class MonitorKeywords(HeightKeywords, RunKeywords, total=False):
    baseline: int
    levels: Levels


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
