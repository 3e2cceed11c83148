"""The order of a study's tasks, their size, and what they need."""

from collections.abc import Callable, Iterable
from itertools import chain

from hsim_dist.clustering.recipes import NO_MATRIX_NEEDED, Recipe, memory_needed
from hsim_dist.clustering.table import Table
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task
from hsim_dist.jobs.stability.multiscale import GROUP, extra_sizes, scale_tasks
from hsim_dist.jobs.stability.replicates import batch_task, reference_task, search_tasks
from hsim_dist.jobs.stability.structure import (
    SEPARATION_ROWS,
    SPLIT_CLOUDS,
    SPLIT_ROWS,
    TABLE_ROWS,
    cloud_count,
)
from hsim_dist.jobs.stability.study import Study
from hsim_dist.jobs.stability.tasks import (
    choice_task,
    consensus_tasks,
    leaf_pairs,
    null_tasks,
    split_tasks,
    structure_task,
    support_tasks,
)

_WANTED_TASK_SECONDS, _TASK_LEAVES = 0.3, 2**20
# A task also reads its reference and writes a tally, which can cost as much as a replicate.
_FEWEST_REPLICATES = 4
_SECONDS_PER_LEAF, _SECONDS_PER_CELL = 1e-6, 6e-9
_SECONDS_PER_PAIR, _SECONDS_PER_CLOUD_PAIR = 1e-10, 3e-8


def stages_of(study: Study) -> list[Stage]:
    def of_all() -> Iterable[Task]:
        if study.null_sets:
            yield structure_task(study)
        yield from (batch_task(study, batch) for batch in study.batches())

    def of_chosen() -> Iterable[Task]:
        return chain(split_tasks(study), null_tasks(study), scale_tasks(study))

    def stage(title: str, unit: str, tasks: Callable[[], Iterable[Task]]) -> Stage:
        return Stage(title, unit, lambda _: iter(tasks()))

    stages = [stage("Clustering", "trees", lambda: [reference_task(study)])]
    if study.searches:
        stages.insert(0, stage("Neighbours", "parts", lambda: search_tasks(study)))
    if study.is_auto:
        stages += [
            stage("Resampling", "trees", of_all),
            stage("Choosing", "methods", lambda: [choice_task(study)]),
            stage("Noise control", "trees", of_chosen),
        ]
    else:
        stages.append(stage("Resampling", "trees", lambda: chain(of_all(), of_chosen())))
    if any(support_tasks(study)):
        stages.append(stage("Support", "trees", lambda: support_tasks(study)))
    return [*stages, stage("Consensus", "levels", lambda: consensus_tasks(study))]


def replicates_per_task(study: Study) -> int:
    seconds = sum(_replicate_seconds(study, recipe, study.rows) for recipe in study.candidates)
    fitting = int(min(_WANTED_TASK_SECONDS / seconds, _TASK_LEAVES / study.rows))
    return max(fitting, _FEWEST_REPLICATES if seconds < 10 else 1)


def estimate_of(study: Study, table: Table) -> Estimate:
    tasks = [(stage.unit, task.amount) for stage in stages_of(study) for task in stage.tasks(set())]
    return Estimate(
        "trees",
        sum(amount for unit, amount in tasks if unit == "trees"),
        len(tasks),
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
    rows, first, pairs = study.rows, study.candidates[0], leaf_pairs(study)
    seconds = sum(
        recipe.seconds(rows, study.columns) * study.fits
        + study.replicates * _replicate_seconds(study, recipe, rows)
        for recipe in study.candidates
    )
    seconds += study.replicates * sum(first.seconds(rows, size) for size in extra_sizes(study))
    compared = rows * rows if pairs.matrix else pairs.leaves * pairs.reach
    seconds += len(study.levels) * compared * (study.replicates + 100) * _SECONDS_PER_PAIR
    if study.null_sets:
        null_trees = study.null_sets * (1 + study.null_replicates)
        seconds += null_trees * _replicate_seconds(study, first, study.null_rows)
        cloud_pairs = cloud_count(rows) * min(rows, TABLE_ROWS) ** 2
        cloud_pairs += SPLIT_CLOUDS * sum(min(2 * rows // k, SPLIT_ROWS) ** 2 for k in study.levels)
        seconds += cloud_pairs * _SECONDS_PER_CLOUD_PAIR
    return float(seconds)


def _worker_bytes(study: Study, table: Table) -> int:
    rows, levels, pairs = study.rows, len(study.levels), leaf_pairs(study)
    cuts = 4 * min(study.layout.per_task, study.replicates) * study.fits * pairs.leaves
    tallies = 12 * levels * rows + 64 * levels * int(study.levels[-1]) + 200 * rows + cuts
    clustering = len(study.candidates) * tallies + 3 * table.values.nbytes
    clustering += memory_needed(study.candidates, rows, study.columns)
    if study.multiscale:
        clustering += GROUP * (64 * rows + 24 * study.columns)
    if study.null_sets:
        measured = min(rows, SEPARATION_ROWS)
        clustering += 16 * measured**2 + 64 * study.null_rows * study.columns
    counting = 12 * study.replicates * study.fits * pairs.leaves
    if pairs.matrix:
        counting += 18 * rows * rows
    return max(clustering, table.values.nbytes + counting)


def _disk_bytes(study: Study) -> int:
    rows, levels, finest = study.rows, len(study.levels), int(study.levels[-1])
    cells, clusters, pairs = levels * rows, levels * finest, leaf_pairs(study)
    batches = sum(1 for _ in study.batches())
    receipts = 24 * rows + batches * (cells + 8 * clusters + 8 * rows)
    receipts += study.replicates * (study.fits * pairs.leaves + 2 * finest)
    scores = levels * (study.replicates + study.null_sets * study.null_replicates)
    result = 6 * cells + 24 * clusters + 16 * scores + 56 * rows
    if pairs.matrix:
        result += 3 * cells * rows
    return len(study.candidates) * receipts + result + 50_000
