"""What a study is, whether a table allows it, and the variables of its result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Integers
from hsim_dist.clustering.distances import PRECOMPUTED, distance_name
from hsim_dist.clustering.recipes import Recipe, recipes_for
from hsim_dist.clustering.table import Table, drawn_rows, stream, subsample_size
from hsim_dist.errors import InputError, warn
from hsim_dist.jobs.input_table import refuse_impossible_resampling
from hsim_dist.jobs.stability.options import AUTO, StabilityOptions
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.chunks import Variable
from hsim_dist.trees.levels import resolve_levels

MAX_LEVEL = 10_000
# Levels times leaves: the driver holds a few variables of that size.
MAX_CELLS = 50_000_000
AUTO_METHODS = ("ward", "average", "single", "genie")
_LAST_DEFAULT_LEVEL = 10
# With fewer rows, some replicate is likely to draw just one of them.
_FEWEST_FOR_BOOTSTRAP = 8
# A large table's null sets are smaller. That only makes them a little harder to beat.
_NULL_ROWS, _NULL_ROWS_PER_LEVEL, _NULL_ROWS_PER_PROTOTYPE = 1000, 10, 5

# The first part of a stream's key. The table's own replicates have a key of one part, as in build.
NOISE, NOISE_REPLICATE, SCALE, PAIRS, STRUCTURE, SPLIT, NOISE_REFERENCE, NOISE_ROWS = range(8)


@dataclass(frozen=True)
class Study:
    """Where a function takes `null_set`, None stands for the table itself.

    There are several `candidates` only under `auto`. They share their distance and prototypes.
    """

    candidates: tuple[Recipe, ...]
    resample: str
    fraction: float
    seed: int
    levels: Integers
    smallest_cluster: int
    null_sets: int
    null_replicates: int
    noise: Literal["columns", "axes"]
    multiscale: bool
    mostly_repeats: bool
    # Format 1 kept less of each replicate, and its null sets were Gaussian. Its tasks run again.
    began_in_format_1: bool = False

    @property
    def is_auto(self) -> bool:
        return len(self.candidates) > 1

    @property
    def is_flat(self) -> bool:
        return self.candidates[0].is_flat

    @property
    def distance(self) -> str:
        """A user's clusterer has none, and is held against Euclidean neighbours."""
        return self.candidates[0].distance or "euclidean"

    @property
    def nested_levels(self) -> list[slice]:
        """Runs of the levels that are cuts of one tree: all of them, or if flat each by itself."""
        places = range(len(self.levels))
        return [slice(at, at + 1) for at in places] if self.is_flat else [slice(len(places))]

    def task_name(self, name: str) -> str:
        return f"again-{name}" if self.began_in_format_1 else name

    def replicate_stream(self, null_set: int | None, replicate: int) -> np.random.Generator:
        if null_set is None:
            return stream(self.seed, replicate)
        return stream(self.seed, NOISE_REPLICATE, null_set, replicate)

    def null_rows(self, rows: int) -> int:
        enough = max(
            _NULL_ROWS,
            _NULL_ROWS_PER_LEVEL * int(self.levels[-1]),
            _NULL_ROWS_PER_PROTOTYPE * (self.candidates[0].prototypes or 0),
        )
        return min(rows, round(enough / self.fraction) if self.resample == "subsample" else enough)

    def rows_drawn(self, rows: int) -> int:
        """By a typical replicate."""
        shares = {"bootstrap": 1 - math.exp(-1), "subsample": self.fraction, "features": 1}
        return round(rows * shares[self.resample])


def study_of(table: Table, chosen: StabilityOptions) -> Study:
    candidates = _candidates(table, chosen)
    table = table.measured_by(candidates[0].distance or "euclidean")
    refuse_impossible_resampling(table, chosen.resample, chosen.fraction)
    _refuse_pointless_resampling(table, chosen, candidates[0])
    study = Study(
        candidates,
        chosen.resample,
        chosen.fraction,
        chosen.seed,
        _levels(table, chosen, candidates[0]),
        chosen.smallest_cluster,
        chosen.null_sets,
        chosen.null_replicates,
        _noise(table, chosen, candidates[0]),
        chosen.multiscale,
        bool(chosen.null_sets) and _is_mostly_repeats(table),
    )
    if chosen.levels is not None or study.is_flat:
        _refuse_too_few_rows(table, study, chosen.replicates)
    if study.null_sets and table.rows < 2 * study.smallest_cluster:
        warn(
            f"{table.rows:,} rows cannot make two clusters of {study.smallest_cluster:,}, so no k "
            "can be suggested. Lower smallest_cluster."
        )
    return study


def replicate_name(null_set: int | None, replicate: int) -> str:
    return f"Replicate {replicate}" + ("" if null_set is None else f" of null set {null_set}")


def _candidates(table: Table, chosen: StabilityOptions) -> tuple[Recipe, ...]:
    methods = [chosen.method]
    if isinstance(chosen.method, str) and chosen.method.lower() == AUTO:
        if not chosen.null_sets:
            raise InputError("auto picks a method by the noise control, so null_sets cannot be 0.")
        suits_ward = chosen.distance == PRECOMPUTED or distance_name(chosen.distance) == "euclidean"
        methods = [method for method in AUTO_METHODS if method != "ward" or suits_ward]
    return tuple(recipes_for(table, methods, [chosen.distance], chosen.prototypes, flat=True))


def _noise(table: Table, chosen: StabilityOptions, recipe: Recipe) -> Literal["columns", "axes"]:
    """A wide table's rows span fewer axes than it has columns, which only some studies can use."""
    needs_columns = recipe.distance != "euclidean" or chosen.resample == "features"
    is_wide = table.columns >= table.rows
    return "axes" if table.precomputed or (is_wide and not needs_columns) else "columns"


def _is_mostly_repeats(table: Table) -> bool:
    if table.precomputed:
        return False
    repeats = table.rows - len({row.tobytes() for row in table.values})
    if is_mostly := 2 * repeats > table.rows:
        warn(
            f"{repeats:,} of {table.rows:,} rows repeat another. Repeats stay together even in "
            "noise, so the test for structure counts them once, and may miss real clusters."
        )
    return is_mostly


def _refuse_pointless_resampling(table: Table, chosen: StabilityOptions, recipe: Recipe) -> None:
    """Replicates that are all the table itself would make every level look stable."""
    if chosen.resample == "subsample" and subsample_size(table.rows, chosen.fraction) == table.rows:
        raise InputError(
            f"A fraction of {chosen.fraction} draws all {table.rows:,} rows every time. "
            "Choose a smaller one."
        )
    if chosen.resample == "features" and table.columns < 2:
        raise InputError("The table has one column, so features cannot be resampled.")
    if chosen.multiscale and table.columns < 3:
        has = "precomputed distances have none" if table.precomputed else "the table has fewer"
        raise InputError(f"multiscale resamples columns and needs at least three: {has}.")
    if chosen.multiscale and recipe.is_flat:
        raise InputError(f"multiscale supports the clades of a tree, and {recipe.method} has none.")


def _levels(table: Table, chosen: StabilityOptions, recipe: Recipe) -> Integers:
    levels = resolve_levels(chosen.levels or _default_levels(table, chosen, recipe), table.rows)
    if not len(levels):
        raise InputError("A table of 2 rows has too few for a stability study.")
    if levels[-1] > MAX_LEVEL or len(levels) * table.rows > MAX_CELLS:
        raise InputError(
            f"A study takes levels up to k = {MAX_LEVEL:,}, and with {table.rows:,} rows at most "
            f"{MAX_CELLS // table.rows:,} of them. Ask for fewer levels."
        )
    if recipe.prototypes and levels[-1] > recipe.prototypes:
        raise InputError(
            f"{recipe.prototypes:,} prototypes cannot make {levels[-1]:,} clusters. Ask for more "
            "prototypes, or for fewer levels."
        )
    return levels


def _default_levels(table: Table, chosen: StabilityOptions, recipe: Recipe) -> str:
    """They depend on no draw, so that a longer study has the same."""
    last = {
        # An estimator fails on fewer rows than clusters, where a tree is just cut to its leaves.
        "bootstrap": table.rows // (4 if recipe.is_flat else 2),
        "subsample": subsample_size(table.rows, chosen.fraction) - 1,
        "features": table.rows,
    }[chosen.resample]
    if last < 2 or (chosen.resample == "bootstrap" and table.rows < _FEWEST_FOR_BOOTSTRAP):
        raise InputError(
            f"A table of {table.rows:,} rows has too few for a study that resamples by "
            f"{chosen.resample}. Add rows, or choose another way to resample."
        )
    return f"2-{min(last, _LAST_DEFAULT_LEVEL, recipe.prototypes or last)}"


def _refuse_too_few_rows(table: Table, study: Study, replicates: int) -> None:
    """With no more rows than clusters, a replicate's cut is the same whatever the data."""
    finest, typical = int(study.levels[-1]), study.rows_drawn(table.rows)
    # The rows of a bootstrap scatter by 0.31 √n, so it is never 3 √n short.
    if study.resample == "bootstrap" and finest > typical - 3 * math.sqrt(table.rows):
        draws = [(None, replicates), *((s, study.null_replicates) for s in range(study.null_sets))]
        typical = min(
            len(drawn_rows(table.rows, "bootstrap", 1, study.replicate_stream(null_set, replicate)))
            for null_set, count in draws
            for replicate in range(count)
        )
    if study.resample != "features" and finest >= typical:
        advice = f"Ask for levels up to {typical - 1}" if typical > 2 else "Add rows"
        raise InputError(
            f"Too few rows for levels up to k = {finest}: a replicate needs more rows than "
            f"clusters, and {study.resample} draws as few as {typical:,} distinct rows of "
            f"{table.rows:,}. {advice}, or resample features."
        )


_LEVEL, _CLUSTER, _LEAF, _CLADE = ("k",), ("k", "cluster"), ("k", "leaf"), ("clade",)
_CANDIDATE = ("candidate", "k")
_RAND = METRICS["adjusted_rand"]


def _named(long_name: str) -> dict[str, Any]:
    return {"long_name": long_name}


def _share(long_name: str) -> dict[str, Any]:
    return {"long_name": long_name, "valid_range": [0, 1]}


_SCORE = _named("score of the cut")
_MEAN_JACCARD = _share("mean Jaccard stability of the main clusters")
_SEPARATION = {"long_name": "1 less the cut's leak over that of noise", "valid_max": 1}
_VARIABLES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "replicate": (("replicate",), {}),
    "adjusted_rand": (("k", "replicate"), _RAND.attributes("{} of a replicate")),
    "membership": (_LEAF, _named("cluster in the reference")),
    "leaf_stability": (_LEAF, _share("share of the replicates that keep the leaf in its cluster")),
    "cluster_size": (_CLUSTER, _named("leaves in the cluster")),
    "cluster_jaccard": (_CLUSTER, _share("Jaccard stability of the cluster")),
    "cluster_replicates": (_CLUSTER, _named("replicates that drew any of the cluster's leaves")),
    "dissolved": (_CLUSTER, _named("replicates that dissolve the cluster")),
    "recovered": (_CLUSTER, _named("replicates that recover the cluster")),
    "pac": (_LEVEL, _share("share of the leaf pairs that are ambiguous")),
    "tied": (_LEVEL, _named("whether tied heights make the cut arbitrary")),
    "largest_cluster": (_LEVEL, _share("share of the leaves in the largest cluster")),
    "linkage": (("clade", "column"), _named("the reference tree in SciPy's form")),
    "clade_tied": (_CLADE, _named("whether the clade is as high as its parent")),
    "clade_transfer": (_CLADE, _share("transfer support")),
    "clade_frequency": (_CLADE, _share("share of the draws of columns that have the clade")),
    "au": (_CLADE, _share("approximately unbiased support")),
    "bp": (_CLADE, _share("bootstrap probability")),
    "si": (_CLADE, _share("selective-inference support")),
    "null_adjusted_rand": (
        ("k", "null_set", "null_replicate"),
        _RAND.attributes("{} of a replicate of noise"),
    ),
    "adjusted_rand_needed": (_LEVEL, _RAND.attributes("{} that a stable level exceeds")),
    "stable": (_LEVEL, _named("whether the clusters come back firmly, and better than in noise")),
    "main_clusters": (_LEVEL, _named("clusters that are too large to be outliers")),
    "mean_jaccard": (_LEVEL, _MEAN_JACCARD),
    "weakest_jaccard": (_LEVEL, _share("lowest Jaccard stability of a main cluster")),
    "separation": (_LEVEL, _SEPARATION),
    "cut_score": (_LEVEL, _SCORE),
    "split_p": (_LEVEL, _share("p-value of the split that makes the level")),
    "candidate_k": (("candidate",), _named("best level of the method")),
    "candidate_score": (_CANDIDATE, _SCORE),
    "candidate_jaccard": (_CANDIDATE, _MEAN_JACCARD),
    "candidate_separation": (_CANDIDATE, _SEPARATION),
}

Values = dict[str, NDArray[Any]]


def described(values: Mapping[str, NDArray[Any]]) -> dict[str, Variable]:
    return {name: (_VARIABLES[name][0], each, _VARIABLES[name][1]) for name, each in values.items()}
