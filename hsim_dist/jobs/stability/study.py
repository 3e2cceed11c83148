"""What a study is, apart from how many replicates it has; and whether a table allows it."""

import math
from dataclasses import dataclass

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.jobs.input_table import refuse_impossible_resampling
from hsim_dist.jobs.stability.options import StabilityOptions
from hsim_dist.trees.clustering import Recipe, recipes_for
from hsim_dist.trees.levels import resolve_levels
from hsim_dist.trees.resampling import drawn_rows, stream, subsample_size
from hsim_dist.trees.table import Table

MAX_LEVEL = 10_000
# Levels times leaves: the driver holds a few variables of that size.
MAX_CELLS = 50_000_000

# The first part of a stream's key. The table's own replicates have a key of one part, as in build.
NOISE, NOISE_REPLICATE, SCALE, PAIRS = range(4)


@dataclass(frozen=True)
class Study:
    """Where a function takes `null_set`, None stands for the table itself."""

    recipe: Recipe
    resample: str
    fraction: float
    seed: int
    levels: Integers
    null_sets: int
    null_replicates: int
    multiscale: bool
    mostly_repeats: bool

    def replicate_stream(self, null_set: int | None, replicate: int) -> np.random.Generator:
        if null_set is None:
            return stream(self.seed, replicate)
        return stream(self.seed, NOISE_REPLICATE, null_set, replicate)

    def rows_drawn(self, rows: int) -> int:
        """By a typical replicate."""
        shares = {"bootstrap": 1 - math.exp(-1), "subsample": self.fraction, "features": 1}
        return round(rows * shares[self.resample])


def study_of(table: Table, chosen: StabilityOptions) -> Study:
    refuse_impossible_resampling(table, chosen.resample, chosen.fraction)
    _refuse_pointless_resampling(table, chosen)
    (recipe,) = recipes_for(table, [chosen.method], [chosen.distance])
    null_sets = 0 if table.precomputed else chosen.null_sets
    if null_sets and recipe.distance in ("hamming", "jaccard"):
        warn(f"Gaussian noise is no control for {recipe.distance} distances: no k is suggested.")
        null_sets = 0
    study = Study(
        recipe,
        chosen.resample,
        chosen.fraction,
        chosen.seed,
        _levels(table, chosen.levels),
        null_sets,
        chosen.null_replicates,
        chosen.multiscale,
        bool(null_sets) and _is_mostly_repeats(table),
    )
    _refuse_too_few_rows(table, study, chosen.replicates)
    return study


def replicate_name(null_set: int | None, replicate: int) -> str:
    return f"Replicate {replicate}" + ("" if null_set is None else f" of null set {null_set}")


def _is_mostly_repeats(table: Table) -> bool:
    repeats = table.rows - len({row.tobytes() for row in table.values})
    if is_mostly := 2 * repeats > table.rows:
        warn(
            f"{repeats:,} of {table.rows:,} rows repeat another. Such groups are stable even in "
            "noise, and the Gaussian control has none, so suggested_k may be a false alarm."
        )
    return is_mostly


def _refuse_pointless_resampling(table: Table, chosen: StabilityOptions) -> None:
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


def _levels(table: Table, text: str) -> Integers:
    levels = resolve_levels(text, table.rows)
    if not len(levels):
        raise InputError("A table of 2 rows has too few for a stability study.")
    if levels[-1] > MAX_LEVEL or len(levels) * table.rows > MAX_CELLS:
        raise InputError(
            f"A study takes levels up to k = {MAX_LEVEL:,}, and with {table.rows:,} rows at most "
            f"{MAX_CELLS // table.rows:,} of them. Ask for fewer levels."
        )
    return levels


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
