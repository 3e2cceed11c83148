"""Dividing a study into tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

from hsim_dist.engine.tasks import Stage, Task
from hsim_dist.jobs.stability.consensus import Consensus
from hsim_dist.jobs.stability.multiscale import ScaleBatch, sample_sizes
from hsim_dist.jobs.stability.replicates import Batch, reference_tasks
from hsim_dist.jobs.stability.study import Study
from hsim_dist.trees.table import Table

_WANTED_TASK_SECONDS, _TASK_LEAVES = 0.3, 2**20
# A task also prepares its table and its reference tree, which can cost as much as a replicate.
_FEWEST_REPLICATES = 4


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
        from_rows = self.study.recipe.from_rows
        return {"stops": self.stops, "per_task": self.per_task, "from_rows": from_rows}

    @property
    def consensus(self) -> Consensus:
        return Consensus(self.rows, self.study.levels, list(self.batches()))

    @property
    def extra_sizes(self) -> list[int]:
        """The multiscale sizes that the study's own replicates do not cover."""
        sizes = sample_sizes(self.columns) if self.study.multiscale else []
        return [s for s in sizes if s != self.columns or self.study.resample != "features"]

    def batches(self) -> Iterator[Batch]:
        return (Batch(None, some) for some in self._ranges(self.stops))

    def null_batches(self) -> Iterator[Batch]:
        for null_set in range(self.study.null_sets):
            for some in self._ranges([self.study.null_replicates]):
                yield Batch(null_set, some)

    def scale_batches(self) -> Iterator[ScaleBatch]:
        for size in self.extra_sizes:
            for some in self._ranges(self.stops):
                yield ScaleBatch(size, some)

    def stages(self) -> list[Stage]:
        return [
            Stage("Clustering", "trees", lambda _: reference_tasks(self.study)),
            Stage("Resampling", "trees", lambda _: self._replicate_tasks()),
            Stage("Consensus", "leaves", lambda _: self.consensus.tasks()),
        ]

    def _replicate_tasks(self) -> Iterator[Task]:
        for batch in chain(self.batches(), self.null_batches()):
            yield batch.task(self.study)
        for scale_batch in self.scale_batches():
            yield scale_batch.task(self.study)

    def _ranges(self, stops: list[int]) -> Iterator[range]:
        for start, stop in pairwise([0, *stops]):
            for first in range(start, stop, self.per_task):
                yield range(first, min(first + self.per_task, stop))


def schedule_of(
    study: Study, table: Table, replicates: int, layout: dict[str, Any] | None
) -> Schedule:
    """`layout` is that of an earlier run, which had no more replicates than this."""
    if layout:
        stops, per_task = sorted({*layout["stops"], replicates}), layout["per_task"]
    else:
        seconds = study.recipe.seconds(study.rows_drawn(table.rows), table.columns)
        fitting = int(min(_WANTED_TASK_SECONDS / seconds, _TASK_LEAVES / table.rows))
        stops, per_task = [replicates], max(fitting, _FEWEST_REPLICATES if seconds < 10 else 1)
    return Schedule(study, table.rows, table.columns, stops, per_task)
