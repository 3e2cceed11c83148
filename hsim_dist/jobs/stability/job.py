"""The stability job: one set of resampled trees answers for every k."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.recipes import NO_MATRIX_NEEDED, PARIS, Recipe, memory_needed
from hsim_dist.clustering.table import Table
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import log, warn
from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.input_table import (
    read_as_before,
    recorded_table_options,
    table_inputs,
    table_record,
)
from hsim_dist.jobs.options import AUTO, StabilityKeywords, StabilityOptions
from hsim_dist.jobs.running import ResultPlan, run_result_job
from hsim_dist.jobs.stability import structure, tasks
from hsim_dist.jobs.stability.replicates import (
    batch_task,
    reference_task,
    search_tasks,
    whole_table,
)
from hsim_dist.jobs.stability.result import coordinates_of, gather
from hsim_dist.jobs.stability.study import Layout, Study, study_of, swept_levels
from hsim_dist.kernels.consensus.cuts import Labels
from hsim_dist.options import takes
from hsim_dist.store import legacy
from hsim_dist.store.chunks import Record
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import refuse_other_options
from hsim_dist.trees.levels import format_levels, resolve_levels

_HOUR = 3600
_WANTED_TASK_SECONDS, _TASK_LEAVES = 0.3, 2**20
# A task also reads its reference and writes a tally, which can cost as much as a replicate.
_FEWEST_REPLICATES = 4
_SECONDS_PER_LEAF, _SECONDS_PER_CELL = 1e-6, 6e-9
_SECONDS_PER_PAIR, _SECONDS_PER_CLOUD_PAIR = 1e-10, 3e-8


@takes(StabilityOptions)
def stability(
    data: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[StabilityKeywords],
) -> xr.Dataset:
    """Find how many clusters of a table are real, and which, by clustering resampled copies.

    The result's attribute `structure_p` is a p-value against one cloud with no clusters, and
    `suggested_k` is the level to cut at, or 0 if none is proven.

    Parameters
    ----------
    data
        A table with a row for each leaf: a path, a DataFrame, an array or an AnnData object.
    out
        The result's store. With None, the result is returned in memory.
    """
    chosen = StabilityOptions.checked({**options, "dry_run": dry_run})
    table = read_table(data, chosen, [chosen.distance])
    planner = partial(_plan, table, study_of(table, chosen), chosen)
    return run_result_job("stability", planner, out, chosen)


def shared_record(table: Table, study: Study, swept: Labels | None = None) -> Record:
    """Return what every task gets from the driver. `swept` is the reference of a sweep."""
    return {**table_record(table), "paired_leaves": tasks.paired_leaves(study), "swept": swept}


def _plan(
    table: Table,
    study: Study,
    chosen: StabilityOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    table = read_as_before(table, earlier)
    recorded = [earlier.options["method"]] if earlier else []
    study = replace(study, candidates=tuple(each.continuing(recorded) for each in study.candidates))
    options = _recorded_options(study, chosen)
    if earlier:
        if legacy.lacks_noise_control(earlier):
            options |= {"null_sets": 0, "null_replicates": None}
        _refuse_other_study(location, earlier, options, table.rows)
    inputs, swept, is_done = table_inputs(table, location, earlier), None, False
    if earlier and earlier.options["levels"] == options["levels"]:
        study = _continued(study, Layout(**legacy.study_layout(earlier)))
        is_done = earlier.complete and earlier.options["replicates"] == study.replicates
    else:
        if study.candidates[0].sweep:
            study, swept = _sweep(table, study, chosen)
        # Wider levels need every replicate again, and the old tasks stay until the new are done.
        prefix = f"wider-{zlib.crc32(options['levels'].encode()):x}-" if earlier else ""
        layout = replace(study.layout, per_task=_replicates_per_task(study), prefix=prefix)
        study = replace(study, layout=layout)
    estimate, matrix = _estimate(study, table), tasks.leaf_pairs(study).matrix
    if not is_done:
        _warn_of_hours(estimate.seconds, study, table)
        if earlier and earlier.is_from_earlier_release:
            warn(
                f"{location} was begun by release {earlier.versions['hsim_dist']}. It gets the new "
                "rule, so suggested_k may change, and the corrected clade_transfer."
            )
    shared = shared_record(table, study, swept)
    return ResultPlan(
        options,
        inputs,
        asdict(study.layout),
        Work(_stages(study), estimate, shared=shared, holds_gil=study.candidates[0].holds_gil),
        [matrix] if matrix else [],
        coordinates_of(study, table),
        partial(gather, study),
        summaries=[matrix.name] if matrix else [],
    )


def _refuse_other_study(
    location: Location, earlier: ResultManifest, options: dict[str, Any], rows: int
) -> None:
    """Refuse every change but more replicates and wider levels."""
    stored, asked = earlier.options, dict(options)
    asked["replicates"] = min(asked["replicates"], stored["replicates"])
    if earlier.inputs["table"]["rows"] == rows:
        old, new = (resolve_levels(each["levels"], rows) for each in (stored, asked))
        if np.isin(old, new).all():
            asked["levels"] = stored["levels"]
    refuse_other_options(location, stored, asked, StabilityOptions)


def _continued(study: Study, layout: Layout) -> Study:
    """Return the study as it goes on with the tasks of an earlier run."""
    if study.is_auto and PARIS not in layout.methods:
        study = replace(study, candidates=study.candidates[:-1], searches=0)
    return _laid_out(study, replace(layout, stops=sorted({*layout.stops, study.replicates})))


def _laid_out(study: Study, layout: Layout) -> Study:
    levels = np.array(sorted(map(int, layout.swept))) if layout.swept else study.levels
    return replace(study, levels=levels, layout=layout)


def _sweep(table: Table, study: Study, chosen: StabilityOptions) -> tuple[Study, Labels | None]:
    """Cluster the table at every value, since the shape of the result depends on the outcome.

    Return the study at the levels that were found, and its reference. A dry run only assumes that
    each value gives another level.
    """
    recipe, reference = study.candidates[0], None
    assert recipe.sweep is not None
    parameter, values = recipe.sweep
    if chosen.dry_run:
        swept = {str(k): at for at, k in enumerate(study.levels[: len(values)])}
    else:
        if chosen.progress:
            log(f"Clustering the table at {len(values):,} values of {parameter}.")
        linker = Linker(table.measured_by(study.distance))
        labels = linker.partitions(recipe, whole_table(study, linker), values, "The table")
        swept = swept_levels(study, (labels.max(axis=1) + 1).tolist(), bool(chosen.sweep))
        reference = labels[list(swept.values())].astype(np.uint16)
    return _laid_out(study, replace(study.layout, swept=swept)), reference


def _warn_of_hours(seconds: float, study: Study, table: Table) -> None:
    if seconds < _HOUR:
        return
    recipe = study.candidates[0]
    advice = "With `prototypes=1000` it clusters that many centres in place of the rows."
    if recipe.prototypes:
        advice = "Fewer prototypes, replicates or null_sets would shorten it."
    elif recipe.neighbors or table.precomputed or not table.is_plain or table.rows <= 1000:
        advice = "Fewer replicates or null_sets would shorten it."
    warn(f"This study will take about {seconds / _HOUR:,.1f} hours of CPU time. {advice}")


def _recorded_options(study: Study, chosen: StabilityOptions) -> dict[str, Any]:
    recipe = study.candidates[0]
    options = {
        "method": AUTO if study.is_auto else recipe.identity,
        "distance": recipe.distance,
        "prototypes": recipe.prototypes,
        "resample": study.resample,
        "fraction": study.fraction if study.resample == "subsample" else None,
        "replicates": chosen.replicates,
        "levels": format_levels(study.levels),
        "smallest_cluster": study.smallest_cluster,
        "null_sets": study.null_sets,
        "null_replicates": study.null_replicates if study.null_sets else None,
        "multiscale": study.multiscale,
        "seed": study.seed,
        **recorded_table_options(chosen),
    }
    if neighbors := study.candidates[-1].neighbors:
        options["neighbors"] = neighbors
    if recipe.sweep:
        options["sweep"] = {recipe.sweep.parameter: list(recipe.sweep.values)}
    return options


def _stages(study: Study) -> list[Stage]:
    def of_all() -> Iterator[Task]:
        if study.null_sets:
            yield tasks.structure_task(study)
        yield from (batch_task(study, batch) for batch in study.batches())

    def of_chosen() -> Iterator[Task]:
        yield from tasks.split_tasks(study)
        yield from tasks.null_tasks(study)
        yield from tasks.scale_tasks(study, study.extra_sizes)

    stages = [
        Stage("Neighbours", "parts", lambda _: iter(search_tasks(study))),
        Stage("Clustering", "trees", lambda _: iter([reference_task(study)])),
    ]
    if study.is_auto:
        stages += [
            Stage("Resampling", "trees", lambda _: of_all()),
            Stage("Choosing", "methods", lambda _: iter([tasks.choice_task(study)])),
            Stage("Noise control", "trees", lambda _: of_chosen()),
        ]
    else:
        stages.append(Stage("Resampling", "trees", lambda _: chain(of_all(), of_chosen())))
    stages += [
        Stage("Support", "trees", lambda _: tasks.support_tasks(study)),
        Stage("Consensus", "levels", lambda _: tasks.consensus_tasks(study)),
    ]
    return [stage for stage in stages if any(stage.tasks(set()))]


def _replicates_per_task(study: Study) -> int:
    seconds = sum(_replicate_seconds(study, recipe, study.rows) for recipe in study.candidates)
    fitting = int(min(_WANTED_TASK_SECONDS / seconds, _TASK_LEAVES / study.rows))
    return max(fitting, _FEWEST_REPLICATES if seconds < 10 else 1)


def _estimate(study: Study, table: Table) -> Estimate:
    amounts = [(stage.unit, task.amount) for stage in _stages(study) for task in stage.tasks(set())]
    return Estimate(
        "trees",
        sum(amount for unit, amount in amounts if unit == "trees"),
        len(amounts),
        _seconds(study),
        PROCESS_BYTES + _worker_bytes(study, table),
        table.values.nbytes + _disk_bytes(study),
        less_memory=f"{NO_MATRIX_NEEDED} prototypes need little memory with any method.",
        less_disk="Ask for fewer replicates or levels.",
    )


def _replicate_seconds(study: Study, recipe: Recipe, rows: int) -> float:
    drawn = None if study.resample == "features" else study.rows_drawn(rows)
    comparing = rows * (_SECONDS_PER_LEAF + len(study.levels) * _SECONDS_PER_CELL)
    return recipe.seconds(rows, study.columns, drawn) * study.fits + comparing


def _seconds(study: Study) -> float:
    rows, first, pairs = study.rows, study.candidates[0], tasks.leaf_pairs(study)
    seconds = sum(
        recipe.seconds(rows, study.columns) * study.fits
        + study.replicates * _replicate_seconds(study, recipe, rows)
        for recipe in study.candidates
    )
    seconds += study.replicates * sum(first.seconds(rows, size) for size in study.extra_sizes)
    compared = rows * rows if pairs.matrix else pairs.leaves * pairs.reach
    seconds += len(study.levels) * compared * (study.replicates + 100) * _SECONDS_PER_PAIR
    if study.null_sets:
        null_trees = study.null_sets * (1 + study.null_replicates)
        seconds += null_trees * _replicate_seconds(study, first, study.null_rows)
        cloud_pairs = structure.cloud_count(rows) * min(rows, structure.TABLE_ROWS) ** 2
        cloud_pairs += structure.SPLIT_CLOUDS * sum(
            min(2 * rows // k, structure.SPLIT_ROWS) ** 2 for k in study.levels
        )
        seconds += cloud_pairs * _SECONDS_PER_CLOUD_PAIR
    return float(seconds)


def _worker_bytes(study: Study, table: Table) -> int:
    rows, levels, pairs = study.rows, len(study.levels), tasks.leaf_pairs(study)
    cuts = 4 * min(study.layout.per_task, study.replicates) * study.fits * pairs.leaves
    tallies = 12 * levels * rows + 64 * levels * int(study.levels[-1]) + 200 * rows + cuts
    clustering = len(study.candidates) * tallies + 3 * table.values.nbytes
    clustering += memory_needed(study.candidates, rows, study.columns)
    if study.multiscale:
        clustering += tasks.GROUP * (64 * rows + 24 * study.columns)
    if study.null_sets:
        measured = min(rows, structure.SEPARATION_ROWS)
        clustering += 16 * measured**2 + 64 * study.null_rows * study.columns
    counting = 12 * study.replicates * study.fits * pairs.leaves
    if pairs.matrix:
        counting += 18 * rows * rows
    return max(clustering, table.values.nbytes + counting)


def _disk_bytes(study: Study) -> int:
    rows, levels, finest = study.rows, len(study.levels), int(study.levels[-1])
    cells, clusters, pairs = levels * rows, levels * finest, tasks.leaf_pairs(study)
    batches = sum(1 for _ in study.batches())
    receipts = 24 * rows + batches * (cells + 8 * clusters + 8 * rows)
    receipts += study.replicates * (study.fits * pairs.leaves + 2 * finest)
    scores = levels * (study.replicates + study.null_sets * study.null_replicates)
    result = 6 * cells + 24 * clusters + 16 * scores + 56 * rows
    if pairs.matrix:
        result += 3 * cells * rows
    return len(study.candidates) * receipts + result + 50_000
