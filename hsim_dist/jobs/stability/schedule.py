"""Dividing a study into tasks, and what they need."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

from hsim_dist.clustering.recipes import NO_MATRIX_NEEDED, Recipe
from hsim_dist.clustering.table import Table
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task
from hsim_dist.jobs.stability.evidence import Choice, NullBatch, SplitBatch, structure_task
from hsim_dist.jobs.stability.multiscale import GROUP, ScaleBatch, sample_sizes
from hsim_dist.jobs.stability.pairs import LeafPairs
from hsim_dist.jobs.stability.replicates import ReplicateBatch, reference_task
from hsim_dist.jobs.stability.structure import SPLIT_CLOUDS, SPLIT_ROWS, TABLE_ROWS, cloud_count
from hsim_dist.jobs.stability.study import Study

_WANTED_TASK_SECONDS, _TASK_LEAVES = 0.3, 2**20
# A task also reads its reference and writes a tally, which can cost as much as a replicate.
_FEWEST_REPLICATES = 4
# A null set's task first draws its table and clusters that, so it takes more replicates.
_FEWEST_NULL_REPLICATES = 20
_SPLITS_A_TASK = 8


@dataclass(frozen=True)
class Schedule:
    """`stops` holds each number of replicates that was ever asked for. No batch crosses one, so a
    longer study keeps every task of a shorter one."""

    study: Study
    rows: int
    columns: int
    stops: list[int]
    per_task: int

    @property
    def replicates(self) -> int:
        return self.stops[-1]

    @property
    def layout(self) -> dict[str, Any]:
        layout: dict[str, Any] = {"stops": self.stops, "per_task": self.per_task}
        if self.study.began_in_format_1:
            layout["from_rows"] = self.study.candidates[0].from_rows
        return layout

    @property
    def choice(self) -> Choice:
        return Choice(self.study, self.replicates)

    @property
    def pairs(self) -> LeafPairs:
        return LeafPairs(self.rows, self.choice, self.batches())

    @property
    def extra_sizes(self) -> list[int]:
        """The multiscale sizes that the study's own replicates do not cover."""
        sizes = sample_sizes(self.columns) if self.study.multiscale else []
        return [s for s in sizes if s != self.columns or self.study.resample != "features"]

    def batches(self) -> list[ReplicateBatch]:
        return [ReplicateBatch(self.study, some) for some in _ranges(self.stops, self.per_task)]

    def null_batches(self) -> Iterator[NullBatch]:
        size = max(self.per_task, _FEWEST_NULL_REPLICATES)
        for null_set in range(self.study.null_sets):
            for some in _ranges([self.study.null_replicates], size):
                yield NullBatch(self.choice, null_set, some)

    def split_batches(self) -> Iterator[SplitBatch]:
        if self.study.null_sets and not self.study.is_flat:
            for some in _ranges([len(self.study.levels)], _SPLITS_A_TASK):
                yield SplitBatch(self.choice, self.study.levels[some])

    def scale_batches(self) -> Iterator[ScaleBatch]:
        for size in self.extra_sizes:
            for some in _ranges(self.stops, self.per_task):
                yield ScaleBatch(self.choice, size, some)

    def stages(self) -> list[Stage]:
        clustering = Stage("Clustering", "trees", lambda _: iter([reference_task(self.study)]))
        consensus = Stage("Consensus", "leaves", lambda _: self.pairs.tasks())
        if not self.study.is_auto:
            both = Stage("Resampling", "trees", lambda _: chain(self._of_all(), self._of_chosen()))
            return [clustering, both, consensus]
        return [
            clustering,
            Stage("Resampling", "trees", lambda _: self._of_all()),
            Stage("Choosing", "methods", lambda _: iter([self.choice.task(self.batches())])),
            Stage("Noise control", "trees", lambda _: self._of_chosen()),
            consensus,
        ]

    def _of_all(self) -> Iterator[Task]:
        """The tasks that concern every candidate."""
        if self.study.null_sets:
            yield structure_task(self.study)
        yield from (batch.task for batch in self.batches())

    def _of_chosen(self) -> Iterator[Task]:
        yield from (batch.task for batch in self.split_batches())
        yield from (batch.task for batch in self.null_batches())
        yield from (batch.task for batch in self.scale_batches())


def schedule_of(
    study: Study, table: Table, replicates: int, layout: dict[str, Any] | None
) -> Schedule:
    """`layout` is that of an earlier run, which had no more replicates than this."""
    table = table.measured_by(study.distance)
    if layout:
        stops, per_task = sorted({*layout["stops"], replicates}), layout["per_task"]
    else:
        seconds = sum(
            replicate_seconds(study, recipe, table.rows, table.columns)
            for recipe in study.candidates
        )
        fitting = int(min(_WANTED_TASK_SECONDS / seconds, _TASK_LEAVES / table.rows))
        stops, per_task = [replicates], max(fitting, _FEWEST_REPLICATES if seconds < 10 else 1)
    return Schedule(study, table.rows, table.columns, stops, per_task)


def replicate_seconds(study: Study, recipe: Recipe, rows: int, columns: int) -> float:
    drawn = None if study.resample == "features" else study.rows_drawn(rows)
    return recipe.seconds(rows, columns, drawn) * len(study.nested_levels)


def _ranges(stops: list[int], size: int) -> Iterator[range]:
    for start, stop in pairwise([0, *stops]):
        for first in range(start, stop, size):
            yield range(first, min(first + size, stop))


_TASK_SECONDS, _TALLY_SECONDS_PER_CELL, _COMPARISON_SECONDS = 5e-3, 6e-9, 4e-11
_TRANSFER_SECONDS_PER_LEAF, _NOISE_SECONDS_PER_VALUE, _CLOUD_SECONDS_PER_PAIR = 2e-6, 1e-7, 3e-8


def estimate_of(schedule: Schedule, table: Table) -> Estimate:
    study, replicates = schedule.study, schedule.replicates
    tasks = sum(1 for stage in schedule.stages() for _ in stage.tasks(set()))
    trees = len(study.candidates) * (1 + replicates) + replicates * len(schedule.extra_sizes)
    trees += sum(batch.task.amount for batch in schedule.null_batches())
    return Estimate(
        "trees",
        trees,
        tasks,
        tasks * _TASK_SECONDS + _clustering_seconds(schedule) + _counting_seconds(schedule),
        PROCESS_BYTES + _worker_bytes(schedule, table),
        table.values.nbytes + _disk_bytes(schedule),
        less_memory=f"{NO_MATRIX_NEEDED} prototypes need little memory with any method.",
        less_disk="Ask for fewer replicates or levels.",
    )


def _clustering_seconds(schedule: Schedule) -> float:
    study, rows, columns = schedule.study, schedule.rows, schedule.columns
    wholes = [each.seconds(rows, columns) * len(study.nested_levels) for each in study.candidates]
    drawn = [replicate_seconds(study, each, rows, columns) for each in study.candidates]
    seconds = sum(wholes) + schedule.replicates * sum(drawn)
    for size in schedule.extra_sizes:
        seconds += schedule.replicates * study.candidates[0].seconds(rows, size)
    recipe, rows = study.candidates[0], study.null_rows(rows)
    columns = min(columns, rows) if study.noise == "axes" else columns
    start = recipe.seconds(rows, columns) * len(study.nested_levels)
    start += rows * columns * _NOISE_SECONDS_PER_VALUE
    each = replicate_seconds(study, recipe, rows, columns)
    return seconds + sum(start + len(batch.replicates) * each for batch in schedule.null_batches())


def _counting_seconds(schedule: Schedule) -> float:
    study, pairs, rows = schedule.study, schedule.pairs, schedule.rows
    levels, of_table = len(study.levels), schedule.replicates * len(study.candidates)
    tallied = of_table * rows + study.null_sets * study.null_replicates * study.null_rows(rows)
    seconds = tallied * levels * _TALLY_SECONDS_PER_CELL
    seconds += of_table * rows * _TRANSFER_SECONDS_PER_LEAF
    # For PAC, most pairs are settled as apart within the first few levels.
    compared = pairs.leaves * pairs.reach // (2 if pairs.is_exact else 1) * (1 + levels**0.6)
    if pairs.has_matrix:
        compared += 2 * levels * rows * rows
    seconds += compared * (schedule.replicates + 100) * _COMPARISON_SECONDS
    if study.null_sets:
        cloud_pairs = cloud_count(rows) * min(rows, TABLE_ROWS) ** 2
        cloud_pairs += SPLIT_CLOUDS * sum(min(2 * rows // k, SPLIT_ROWS) ** 2 for k in study.levels)
        seconds += cloud_pairs * _CLOUD_SECONDS_PER_PAIR
    return float(seconds)


def _worker_bytes(schedule: Schedule, table: Table) -> int:
    study, pairs, rows = schedule.study, schedule.pairs, schedule.rows
    cells, clusters = len(study.levels) * rows, len(study.levels) * int(study.levels[-1])
    runs, batch = len(study.nested_levels), min(schedule.per_task, schedule.replicates)
    tallying = 12 * cells + 64 * clusters + 200 * rows + 4 * batch * runs * pairs.leaves
    tallying *= len(study.candidates)
    if study.multiscale:
        tallying += GROUP * (64 * rows + 24 * schedule.columns)
    linking = max(each.memory_bytes(rows, schedule.columns) for each in study.candidates)
    clustering = linking + tallying + 3 * table.values.nbytes
    if study.null_sets and study.noise == "columns":
        clustering += 64 * study.null_rows(rows) * schedule.columns
    paired = min(pairs.block + pairs.reach, pairs.leaves) + int(study.levels[-1])
    counting = 6 * schedule.replicates * runs * paired + 4 * pairs.block * pairs.reach
    if pairs.has_matrix:
        counting += 10 * rows * rows + 6 * schedule.replicates * runs * rows
    return max(clustering, table.values.nbytes + counting)


def _disk_bytes(schedule: Schedule) -> int:
    study, pairs, rows = schedule.study, schedule.pairs, schedule.rows
    levels, finest = len(study.levels), int(study.levels[-1])
    cells, clusters = levels * rows, levels * finest
    receipts = 24 * rows + len(pairs.batches) * (cells + 8 * clusters + 8 * rows)
    receipts += schedule.replicates * (len(study.nested_levels) * pairs.leaves + 2 * finest)
    scores = levels * (schedule.replicates + study.null_sets * study.null_replicates)
    result = 6 * cells + 24 * clusters + 16 * scores + 56 * rows
    if pairs.has_matrix:
        result += 3 * cells * rows
    return len(study.candidates) * receipts + result + 50_000
