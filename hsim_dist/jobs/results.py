"""The plan of a job that writes a result, and the way from it to a Dataset."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.engine.driver import Run
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Work
from hsim_dist.errors import InputError
from hsim_dist.jobs.running import run_job
from hsim_dist.limits import MAX_RESULT_IN_MEMORY, format_bytes
from hsim_dist.store.chunks import Array
from hsim_dist.store.location import Folder, Location, StoreLike, locate
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.metadata import Variable
from hsim_dist.store.records import Record, encode_record
from hsim_dist.store.result import result_at
from hsim_dist.store.result_writer import ResultWriter
from hsim_dist.store.workspace import TREE_DIGESTS, Workspace

# The small variables, and the findings that become the result's attributes.
Gathered = tuple[Mapping[str, Variable], Mapping[str, Any]]


@dataclass(frozen=True)
class ResultPlan:
    """Everything about one result, worked out before any work starts.

    `options`, `inputs` and `layout` are JSON values for the manifest. A complete store with the
    same options and inputs needs no work. Tasks write the `arrays`; once they are all done,
    `gather` gives what comes from their receipts.
    """

    options: dict[str, Any]
    inputs: dict[str, Any]
    layout: dict[str, Any]
    work: Work
    arrays: Sequence[Array]
    coordinates: Mapping[str, Variable]
    gather: Callable[[Workspace], Gathered]
    tree_digests: Record = field(default_factory=dict)
    # Those of `arrays` that mean nothing until all tasks are done.
    summaries: Sequence[str] = ()


Planner = Callable[[Location, ResultManifest | None], ResultPlan]


def run_result_job(
    kind: str,
    planner: Planner,
    out: StoreLike | None,
    options: RunOptions,
    inputs: Sequence[Location] = (),
) -> xr.Dataset:
    def plan_of(location: Location, earlier: ResultManifest | None) -> _PlanOfKind:
        plan = planner(location, earlier)
        if out is None and not options.dry_run:
            _refuse_too_large_for_memory(plan)
        return _PlanOfKind(kind, plan)

    with _output(out) as location:
        if (needs := run_job(kind, plan_of, location, options, inputs)) is not None:
            return needs
        result = result_at(location)
        return result if out is not None else result.load().drop_encoding()


class _PlanOfKind(NamedTuple):
    """A result's plan, as the runner takes it."""

    kind: str
    plan: ResultPlan

    @property
    def work(self) -> Work:
        return self.plan.work

    def is_met_by(self, earlier: ResultManifest) -> bool:
        # The planner has seen to it that options younger than the store have their defaults.
        options = {**self.plan.options, **earlier.options}
        return (options, earlier.inputs) == (self.plan.options, self.plan.inputs)

    @contextmanager
    def writing(
        self, workspace: Workspace, run: Run, earlier: ResultManifest | None
    ) -> Iterator[None]:
        plan = self.plan
        manifest = ResultManifest(
            kind=self.kind, options=plan.options, inputs=plan.inputs, layout=plan.layout
        ).changed(**run.counts)
        if earlier:
            kept = earlier.model_dump(include={"arrays", "first_format", "user_attributes"})
            manifest = manifest.changed(**kept)
        writer = ResultWriter(workspace, manifest, plan.arrays, plan.coordinates, plan.summaries)
        workspace.claim.put(TREE_DIGESTS, encode_record(plan.tree_digests))
        yield
        writer.finish(*plan.gather(workspace), run.chunks)


@contextmanager
def _output(out: StoreLike | None) -> Iterator[Location]:
    if out is not None:
        yield locate(out)
    else:
        with tempfile.TemporaryDirectory(prefix="hsim-", ignore_cleanup_errors=True) as folder:
            yield Folder(folder, temporary=True)


def _refuse_too_large_for_memory(plan: ResultPlan) -> None:
    size = sum(math.prod(array.shape) * _bytes_when_loaded(array) for array in plan.arrays)
    if size > MAX_RESULT_IN_MEMORY:
        raise InputError(
            f"The result would take {format_bytes(size)}, and out=None holds up to "
            f"{format_bytes(MAX_RESULT_IN_MEMORY)}. Give a store as out. "
            f"{plan.work.estimate.less_disk}"
        )


def _bytes_when_loaded(array: Array) -> int:
    return 8 if array.digits is not None else np.dtype(array.dtype).itemsize
