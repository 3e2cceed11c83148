"""The stability job: one set of resampled trees answers for every k."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.engine.tasks import Work
from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.input_table import table_inputs, table_record
from hsim_dist.jobs.results import ResultPlan, run_result_job
from hsim_dist.jobs.stability.estimate import estimate_of
from hsim_dist.jobs.stability.gather import gather
from hsim_dist.jobs.stability.options import StabilityKeywords, StabilityOptions
from hsim_dist.jobs.stability.schedule import Schedule, schedule_of
from hsim_dist.jobs.stability.study import Study, study_of
from hsim_dist.options import takes
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.metadata import Variable
from hsim_dist.store.output import refuse_other_options
from hsim_dist.store.records import Record
from hsim_dist.trees.levels import format_levels
from hsim_dist.trees.table import Table


@takes(StabilityOptions)
def stability(
    data: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[StabilityKeywords],
) -> xr.Dataset:
    """Find how many clusters of a table are real, and which, by clustering resampled copies.

    The result's attribute `suggested_k` is the level to cut at, or 0 if none is stable.

    Parameters
    ----------
    data
        A table's path, a DataFrame or an array, with a row for each leaf.
    out
        The result's store. With None, the result is returned in memory.
    """
    chosen = StabilityOptions.checked({**options, "dry_run": dry_run})
    table = read_table(data, chosen)
    planner = partial(_plan, table, study_of(table, chosen), chosen)
    return run_result_job("stability", planner, out, chosen)


def _plan(
    table: Table,
    study: Study,
    chosen: StabilityOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    options = _recorded_options(study, chosen)
    if earlier:
        stored = earlier.options
        replicates = min(chosen.replicates, stored["replicates"])  # more may be asked for
        refuse_other_options(
            location, stored, {**options, "replicates": replicates}, StabilityOptions
        )
        # The two routes can round differently, so a machine with other memory keeps the first one.
        recipe = study.recipe._replace(from_rows=earlier.layout["from_rows"])
        study = replace(study, recipe=recipe)
    inputs = table_inputs(table, location, earlier)
    schedule = schedule_of(study, table, chosen.replicates, earlier.layout if earlier else None)
    return ResultPlan(
        options,
        inputs,
        schedule.layout,
        Work(
            schedule.stages(), estimate_of(schedule, table), shared=shared_record(table, schedule)
        ),
        [],
        _coordinates(table, study),
        partial(gather, schedule),
    )


def shared_record(table: Table, schedule: Schedule) -> Record:
    paired = schedule.consensus.paired_leaves(schedule.study.seed)
    return {**table_record(table), "paired_leaves": paired}


def _recorded_options(study: Study, chosen: StabilityOptions) -> dict[str, Any]:
    return {
        "method": study.recipe.method,
        "distance": study.recipe.distance,
        "resample": study.resample,
        "fraction": study.fraction if study.resample == "subsample" else None,
        "replicates": chosen.replicates,
        "levels": format_levels(study.levels),
        "null_sets": study.null_sets,
        "null_replicates": study.null_replicates if study.null_sets else None,
        **chosen.model_dump(
            include={"multiscale", "seed", "standardize", "transpose", "precomputed"}
        ),
    }


def _coordinates(table: Table, study: Study) -> dict[str, Variable]:
    values = {
        "k": study.levels,
        "cluster": np.arange(study.levels[-1]),
        "leaf": np.array(table.leaves or list(map(str, range(table.rows))), object),
        "clade": np.arange(table.rows - 1),
        "column": np.array(["left", "right", "height", "size"]),
    }
    if study.null_sets:
        values["null_set"] = np.arange(study.null_sets)
        values["null_replicate"] = np.arange(study.null_replicates)
    coordinates: dict[str, Variable] = {name: ((name,), labels) for name, labels in values.items()}
    return {**coordinates, "leaf_number": (("leaf",), np.arange(table.rows))}
