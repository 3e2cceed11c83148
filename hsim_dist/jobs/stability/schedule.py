"""Dividing a study into tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

from hsim_dist.engine.tasks import Stage, Task
from hsim_dist.jobs.stability.control import NullBatch, SplitBatch
from hsim_dist.jobs.stability.evidence import Choice, structure_task
from hsim_dist.jobs.stability.multiscale import ScaleBatch, sample_sizes
from hsim_dist.jobs.stability.pairs import LeafPairs
from hsim_dist.jobs.stability.reference import reference_task
from hsim_dist.jobs.stability.replicates import ReplicateBatch
from hsim_dist.jobs.stability.study import Study
from hsim_dist.trees.recipes import Recipe
from hsim_dist.trees.table import Table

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
