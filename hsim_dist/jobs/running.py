"""The course of every job: plan, claim, run and commit."""

import math
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import xarray as xr

from hsim_dist.engine.driver import Run, refuse_unfit, worker_count
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Work
from hsim_dist.errors import InputError
from hsim_dist.limits import MAX_RESULT_IN_MEMORY, format_bytes
from hsim_dist.log import log
from hsim_dist.store.chunks import Array, Record, Variable, encode_record, receipts_in
from hsim_dist.store.claim import claimed
from hsim_dist.store.location import Folder, Location, StoreLike, locate
from hsim_dist.store.manifest import Manifest, ResultManifest
from hsim_dist.store.result import ResultWriter, result_at
from hsim_dist.store.workspace import TREE_DIGESTS, Workspace, inspect_output

M = TypeVar("M", bound=Manifest)
M_contra = TypeVar("M_contra", bound=Manifest, contravariant=True)


class Plan(Protocol[M_contra]):
    """A job, worked out before any work starts. `earlier` is the store that it carries on with."""

    @property
    def work(self) -> Work: ...

    def is_met_by(self, earlier: M_contra) -> bool:
        """Whether that store, if it is complete, needs no more work."""

    def writing(
        self, workspace: Workspace, run: Run, earlier: M_contra | None
    ) -> AbstractContextManager[None]:
        """Marks the store unfinished, and commits it as complete once the tasks are done."""


def run_job(
    kind: str,
    planner: Callable[[Location, Any], Plan[M]],
    location: Location,
    options: RunOptions,
    inputs: Sequence[Location] = (),
) -> xr.Dataset | None:
    """Complete the store, or with `dry_run` return what that would take.

    The planner is given the manifest of an earlier run, if any, and refuses one it cannot extend.
    """
    output = inspect_output(location, kind, options.overwrite, inputs)
    earlier: M | None = output.earlier
    plan = planner(location, earlier)
    estimate = plan.work.estimate
    if options.dry_run:
        return _describe(estimate, options, location)
    if earlier and earlier.complete and plan.is_met_by(earlier):
        if options.progress:
            log(f"{location} is complete: nothing to do.")
        return None
    done = len(receipts_in(location)) if earlier else 0
    refuse_unfit(estimate, options, location, 1 - min(done / max(estimate.tasks, 1), 1))
    with claimed(location, earlier.lineage if earlier else uuid.uuid4().hex) as claim:
        workspace = Workspace(claim)
        workspace.confirm_unchanged(output.root)
        if earlier is None:
            workspace.clear()
        run = Run(plan.work, workspace, options)
        with plan.writing(workspace, run, earlier):
            run.complete()
    return None


def _describe(estimate: Estimate, options: RunOptions, location: Location) -> xr.Dataset:
    """The whole job's needs, with the time for the embedded workers."""
    workers = worker_count(estimate, options)
    figures = {
        estimate.unit: estimate.amount,
        "tasks": estimate.tasks,
        "worker_bytes": estimate.worker_bytes,
        "disk_bytes": estimate.disk_bytes,
        "free_bytes": location.free_bytes(),
        "cpu_seconds": estimate.seconds,
        "workers": workers,
        "seconds": estimate.seconds / min(workers, max(estimate.tasks, 1)),
    }
    return xr.Dataset(figures, attrs={"kind": "plan", "unit": estimate.unit})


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
