"""What a study is, and whether a table allows it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import Any, Literal

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.clustering.distances import PRECOMPUTED, distance_name
from hsim_dist.clustering.linker import search_parts
from hsim_dist.clustering.recipes import PARIS, Recipe, recipes_for
from hsim_dist.clustering.table import Table, drawn_rows, stream, subsample_size
from hsim_dist.engine.tasks import Task
from hsim_dist.errors import InputError, warn
from hsim_dist.jobs.input_table import refuse_impossible_resampling
from hsim_dist.jobs.options import AUTO, StabilityOptions
from hsim_dist.store.chunks import Record
from hsim_dist.trees.levels import format_levels, resolve_levels

MAX_LEVEL = 10_000
# The driver holds a few variables with a cell for each level and leaf.
MAX_CELLS = 50_000_000
AUTO_METHODS = ("ward", "average", "single", "genie", PARIS)
_LAST_DEFAULT_LEVEL, _LAST_FINE_LEVEL = 10, 30
# With fewer rows, some replicate is likely to draw just one of them.
_FEWEST_FOR_BOOTSTRAP = 8
# A large table's null sets are smaller. That only makes them a little harder to beat.
_NULL_ROWS, _NULL_ROWS_PER_LEVEL, _NULL_ROWS_PER_PROTOTYPE = 1000, 10, 5

# The first part of a stream's key. The table's own replicates have a key of one part, as in build.
NOISE, NOISE_REPLICATE, SCALE, PAIRS, STRUCTURE, SPLIT, NOISE_REFERENCE, NOISE_ROWS = range(8)


@dataclass(frozen=True)
class Layout:
    """How a study is divided into tasks. The store records it, so that later runs agree."""

    # Each number of replicates that was ever asked for. No batch crosses one, so a longer study
    # keeps every task of a shorter one.
    stops: list[int]
    per_task: int
    # The methods that `auto` picks among.
    methods: list[str]
    # Tasks that are run again for wider levels start their names with this.
    prefix: str = ""
    # The batches of this many first replicates may lack the support for clades.
    unsupported: int = 0
    # In a sweep: each level, and the index of the value that gives it.
    swept: dict[str, int] | None = None


@dataclass(frozen=True)
class Study:
    """All that the tasks of a study need to know, besides the table.

    There are several `candidates` only under `auto`, and they share their distance and prototypes.
    Only the last can have a graph. A `null_set` of None stands for the table itself.
    """

    rows: int
    columns: int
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
    # The tasks that find the neighbours of a large table, for all its replicates.
    searches: int
    layout: Layout

    @property
    def replicates(self) -> int:
        return self.layout.stops[-1]

    @property
    def is_auto(self) -> bool:
        return len(self.candidates) > 1

    @property
    def is_flat(self) -> bool:
        return self.candidates[0].is_flat

    @property
    def distance(self) -> str:
        """The distance of the links. A user's clusterer has none, and gets the Euclidean."""
        return self.candidates[0].distance or "euclidean"

    @property
    def fits(self) -> int:
        """How often a table is clustered for all the levels."""
        return len(self.levels) if self.is_flat else 1

    @property
    def settings(self) -> list[Any]:
        """What a flat clusterer is given for each level: the sweep's value, or else k."""
        sweep, swept = self.candidates[0].sweep, self.layout.swept
        if sweep is None or swept is None:
            return list(self.levels.tolist())
        return [sweep.values[swept[str(k)]] for k in self.levels]

    @property
    def null_rows(self) -> int:
        enough = max(
            _NULL_ROWS,
            _NULL_ROWS_PER_LEVEL * int(self.levels[-1]),
            _NULL_ROWS_PER_PROTOTYPE * (self.candidates[0].prototypes or 0),
        )
        if self.resample == "subsample":
            enough = round(enough / self.fraction)
        return min(self.rows, enough)

    @property
    def sample_sizes(self) -> list[int]:
        """The columns that `multiscale` draws: 0.5, 0.6, ..., 1.4 times the table's."""
        sizes = {self.columns * tenths // 10 for tenths in range(5, 15)}
        return sorted(sizes) if self.multiscale else []

    @property
    def extra_sizes(self) -> list[int]:
        """The sample sizes that the study's own replicates do not cover."""
        own = self.columns if self.resample == "features" else None
        return [size for size in self.sample_sizes if size != own]

    def rows_drawn(self, rows: int) -> int:
        """Return how many of so many rows a typical replicate draws."""
        shares = {"bootstrap": 1 - math.exp(-1), "subsample": self.fraction, "features": 1}
        return round(rows * shares[self.resample])

    def replicate_stream(self, null_set: int | None, replicate: int) -> np.random.Generator:
        if null_set is None:
            return stream(self.seed, replicate)
        return stream(self.seed, NOISE_REPLICATE, null_set, replicate)

    def batches(self) -> Iterator[range]:
        """Yield the replicates of each task."""
        for start, stop in pairwise([0, *self.layout.stops]):
            yield from ranges(start, stop, self.layout.per_task)

    def task(self, name: str, amount: int, run: Callable[..., Record], *arguments: Any) -> Task:
        """Make the task that calls `run` with this study, the arguments and a workspace."""
        return Task(self.layout.prefix + name, amount, partial(run, self, *arguments))

    def of_choice(self, name: str) -> str:
        """Name a task that depends on the choice of method, which more replicates may change."""
        return f"{name}-of-{self.replicates}" if self.is_auto else name


def ranges(start: int, stop: int, size: int) -> Iterator[range]:
    return (range(first, min(first + size, stop)) for first in range(start, stop, size))


def study_of(table: Table, chosen: StabilityOptions) -> Study:
    """Check the options against the table. The planner goes on to set the layout."""
    candidates = _candidates(table, chosen)
    recipe = candidates[0]
    table = table.measured_by(recipe.distance or "euclidean")
    refuse_impossible_resampling(table, chosen.resample, chosen.fraction)
    _refuse_pointless_resampling(table, chosen, recipe)
    study = Study(
        table.rows,
        table.columns,
        candidates,
        chosen.resample,
        chosen.fraction,
        chosen.seed,
        _levels(table, chosen, recipe),
        chosen.smallest_cluster,
        chosen.null_sets,
        chosen.null_replicates,
        _noise(table, chosen, recipe),
        chosen.multiscale,
        bool(chosen.null_sets) and _is_mostly_repeats(table),
        0 if chosen.resample == "features" else search_parts(table, candidates[-1]),
        Layout([chosen.replicates], chosen.replicates, [each.method for each in candidates]),
    )
    if (chosen.levels is not None or study.is_flat) and not recipe.sweep:
        _refuse_too_few_rows(study)
    if study.null_sets and table.rows < 2 * study.smallest_cluster:
        warn(
            f"{table.rows:,} rows cannot make two clusters of {study.smallest_cluster:,}, so no k "
            "can be suggested. Lower `smallest_cluster`."
        )
    return study


def swept_levels(study: Study, counts: Sequence[int], warns: bool) -> dict[str, int]:
    """Pick the value to study at each level, given the number of clusters at each of a sweep's.

    That is the middle one of the longest run of values that give the level.
    """
    sweep = study.candidates[0].sweep
    assert sweep is not None
    order = list(range(len(counts)))
    if all(isinstance(value, int | float) for value in sweep.values):
        order.sort(key=sweep.values.__getitem__)
    longest: dict[int, list[int]] = {}
    for k, run in groupby(order, counts.__getitem__):
        longest[k] = max(longest.get(k, []), list(run), key=len)
    levels = sorted(longest.keys() & set(study.levels.tolist()))
    outside = ", ".join(
        f"{sweep.values[at]} gives {counts[at]:,}" for at in order if counts[at] not in levels
    )
    asked = f"a number of clusters among the levels {format_levels(study.levels)}"
    if not levels:
        raise InputError(
            f"No value of {sweep.parameter} gives {asked}: {outside}. Give `sweep` other values, "
            "or ask for other levels."
        )
    if outside and warns:
        warn(f"Values of {sweep.parameter} are left out unless they give {asked}: {outside}.")
    return {str(k): longest[k][len(longest[k]) // 2] for k in levels}


def _candidates(table: Table, chosen: StabilityOptions) -> tuple[Recipe, ...]:
    methods = [chosen.method]
    if isinstance(chosen.method, str) and chosen.method.lower() == AUTO:
        if not chosen.null_sets:
            raise InputError(
                "auto picks a method by the noise control, so `null_sets` cannot be 0."
            )
        if chosen.sweep:
            raise InputError("auto picks among trees, and `sweep` is for a flat clusterer.")
        suits_ward = chosen.distance == PRECOMPUTED or distance_name(chosen.distance) == "euclidean"
        methods = [method for method in AUTO_METHODS if method != "ward" or suits_ward]
    distances, prototypes = [chosen.distance], chosen.prototypes
    return tuple(
        recipes_for(table, methods, distances, prototypes, True, chosen.neighbors, chosen.sweep)
    )


def _noise(table: Table, chosen: StabilityOptions, recipe: Recipe) -> Literal["columns", "axes"]:
    """Choose the kind of the null sets.

    A wide table's rows span fewer axes than it has columns, which only some studies can use.
    """
    needs_columns = recipe.distance != "euclidean" or chosen.resample == "features"
    is_wide = table.columns >= table.rows
    return "axes" if table.precomputed or (is_wide and not needs_columns) else "columns"


def _is_mostly_repeats(table: Table) -> bool:
    if table.precomputed:
        return False
    repeats = table.rows - len({hash(row.tobytes()) for row in table.values})
    if is_mostly := 2 * repeats > table.rows:
        warn(
            f"{repeats:,} of {table.rows:,} rows repeat another. Repeats stay together even in "
            "noise, so the test for structure counts them once, and may miss real clusters."
        )
    return is_mostly


def _refuse_pointless_resampling(table: Table, chosen: StabilityOptions, recipe: Recipe) -> None:
    """Refuse replicates that are all the table itself, which would make every level look stable."""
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
    if recipe.sweep:  # It finds no more levels than it has values.
        count, levels = len(recipe.sweep.values), levels[levels <= max(MAX_LEVEL, levels[0])]
    else:
        count = len(levels)
    if levels[-1] > MAX_LEVEL or min(count, len(levels)) * table.rows > MAX_CELLS:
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
    """Return levels that depend on no draw, so that a longer study has the same."""
    # An estimator fails on fewer rows than clusters, where a tree is just cut to its leaves.
    is_asked_for_k = recipe.is_flat and not recipe.sweep
    last = {
        "bootstrap": table.rows // (4 if is_asked_for_k else 2),
        "subsample": subsample_size(table.rows, chosen.fraction) - 1,
        "features": table.rows,
    }[chosen.resample]
    if last < 2 or (chosen.resample == "bootstrap" and table.rows < _FEWEST_FOR_BOOTSTRAP):
        raise InputError(
            f"A table of {table.rows:,} rows has too few for a study that resamples by "
            f"{chosen.resample}. Add rows, or choose another way to resample."
        )
    usual = _LAST_FINE_LEVEL if recipe.sweep or recipe.method == PARIS else _LAST_DEFAULT_LEVEL
    return f"2-{min(last, usual, recipe.prototypes or last, max(MAX_CELLS // table.rows, 2))}"


def _refuse_too_few_rows(study: Study) -> None:
    """Refuse a replicate with no more rows than clusters, whose cut says nothing of the data."""
    rows, finest, fewest = study.rows, int(study.levels[-1]), study.rows_drawn(study.rows)
    # The rows of a bootstrap scatter by 0.31 √n, so it is never 3 √n short.
    if study.resample == "bootstrap" and finest > fewest - 3 * math.sqrt(rows):
        counts: dict[int | None, int] = {None: study.replicates}
        counts.update(dict.fromkeys(range(study.null_sets), study.null_replicates))
        fewest = min(
            len(drawn_rows(rows, "bootstrap", 1, study.replicate_stream(null_set, replicate)))
            for null_set, count in counts.items()
            for replicate in range(count)
        )
    if study.resample != "features" and finest >= fewest:
        advice = f"Ask for levels up to {fewest - 1}" if fewest > 2 else "Add rows"
        raise InputError(
            f"Too few rows for levels up to k = {finest}: a replicate needs more rows than "
            f"clusters, and {study.resample} draws as few as {fewest:,} distinct rows of "
            f"{rows:,}. {advice}, or resample features."
        )
