"""The course of every job: plan, claim, run, commit."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import xarray as xr

from hsim_dist.engine.driver import Run, refuse_unfit, worker_count
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Work
from hsim_dist.log import log
from hsim_dist.store.claim import claimed
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import Manifest
from hsim_dist.store.output import inspect_output
from hsim_dist.store.records import receipts_in
from hsim_dist.store.workspace import Workspace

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
