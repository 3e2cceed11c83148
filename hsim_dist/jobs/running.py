"""The course of every job: plan, claim, run and commit."""

import math
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from hsim_dist.engine.driver import refuse_unfit, run_tasks, stays_in_process, worker_count
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Work
from hsim_dist.errors import (
    ClustererError,
    HsimError,
    InputError,
    JobError,
    OutOfMemoryError,
    log,
    warn,
)
from hsim_dist.limits import MAX_RESULT_IN_MEMORY, format_bytes
from hsim_dist.store import legacy
from hsim_dist.store.chunks import (
    Array,
    Checksums,
    Record,
    Variable,
    array_of,
    encode_record,
    json_values,
)
from hsim_dist.store.location import Folder, Location, StoreLike, Unstored, locate
from hsim_dist.store.manifest import EnsembleManifest, ResultManifest
from hsim_dist.store.workspace import MemoryWorkspace, StoreWorkspace, Workspace, receipts_in
from hsim_dist.store.writer import (
    TREE_DIGESTS,
    Output,
    Previous,
    ResultWriter,
    Writer,
    inspect_output,
    previous_of,
    writing,
)

# Without a store, a job that would write more than this keeps its work in a temporary folder.
_MOST_BYTES_IN_MEMORY = 500 * 10**6

# These are the small variables, and the findings that become the result's attributes.
Gathered = tuple[Mapping[str, Variable], Mapping[str, Any]]


@dataclass(frozen=True)
class ResultPlan:
    """Everything about one result, worked out before any work starts.

    `options`, `inputs` and `layout` are JSON values for the manifest. A complete store with the
    same options and inputs needs no work. Tasks write the `arrays`. Once they are all done,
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
    # These are those of the `arrays` that mean nothing until all tasks are done.
    summaries: Sequence[str] = ()


# A planner is given the result to carry on with, if any, and refuses one that it cannot extend.
Planner = Callable[[Location, ResultManifest | None], ResultPlan]


class OutdatedResultError(Exception):
    """A planner raises this for a result that is rightly the job's, but must be made afresh."""


class Run:
    """One attempt at a job, on a store that is claimed.

    The receipts of the `others` belong to other jobs of the same store, and are left alone.
    """

    def __init__(
        self, work: Work, writer: Writer, lineage: str, others: Collection[str] = ()
    ) -> None:
        self._work, self.workspace = work, StoreWorkspace(writer.claim, lineage)
        recorded = receipts_in(writer.location)
        own = recorded.difference(others)
        self._done = self.workspace.honour(own)
        self._tasks = [task.name for stage in work.stages for task in stage.tasks(self._done)]
        self._spare = own.difference(self._tasks)
        # From these fields of the manifest, others can tell how far the run is.
        self.counts = {
            "tasks": len(self._tasks),
            "spare_receipts": len(recorded - (own - self._spare)),
        }
        if dishonoured := len(own - self._spare - self._done):
            warn(
                f"Finished tasks whose output in {writer.location} is missing or outdated are "
                f"done again: {dishonoured:,}."
            )

    def complete(self, options: RunOptions) -> Checksums:
        """Run the tasks that are not done, and return the checksums of all the job's chunks."""
        run_tasks(self._work, self.workspace, options, self._done)
        return self.workspace.chunks_of(self._tasks)

    def tidy(self, dropped_tasks: Collection[str] = ()) -> None:
        """Delete what the store does not need after its commit."""
        self.workspace.tidy([*self._spare, *dropped_tasks])


@contextmanager
def attempt(work: Work, output: Output, options: RunOptions) -> Iterator[Writer]:
    """Claim the store for a job that fits this machine, and note if the job itself fails."""
    done = len(receipts_in(output.location)) if output.earlier else 0
    share = 1 - min(done / max(work.estimate.tasks, 1), 1)
    refuse_unfit(work.estimate, options, output.location, share)
    with writing(output) as writer:
        try:
            yield writer
        except Exception as error:
            # A cluster or a store that is out of reach is no fault of the job, whose work is kept.
            is_lasting = isinstance(error, ClustererError) or not isinstance(error, JobError)
            if is_lasting or isinstance(error, OutOfMemoryError):
                with suppress(HsimError):
                    _note_failure(writer, is_lasting)
            raise


def _note_failure(writer: Writer, is_lasting: bool) -> None:
    manifest = writer.manifest
    if is_lasting and isinstance(manifest, EnsembleManifest) and manifest.replacement:
        writer.commit(manifest.changed(replacement=None))
        writer.sweep()
    elif manifest and manifest.first_attempt:
        writer.commit(manifest.changed(first_attempt="failed"))


def leave_as_it_is(output: Output, options: RunOptions) -> None:
    """End a job whose store is complete already."""
    if output.has_stale_spare:
        with suppress(HsimError), writing(output):  # This renews it, unless the store is read-only.
            pass
    if options.progress:
        log(f"{output.location} is complete: nothing to do.")


def describe(estimate: Estimate, options: RunOptions, location: Location) -> xr.Dataset:
    """Give a whole job's needs, with the time that it takes on local workers."""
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


def run_result_job(
    kind: str,
    planner: Planner,
    out: StoreLike | None,
    options: RunOptions,
    inputs: Sequence[Location] = (),
) -> xr.Dataset:
    """Complete a result and return it, or with `dry_run` return what that would take."""
    if out is None:
        return _run_without_store(kind, planner(Unstored(), None), options)
    output = inspect_output(locate(out), kind, options.overwrite, inputs)
    plan, earlier, previous = _plan_for(planner, output)
    if options.dry_run:
        return describe(plan.work.estimate, options, output.location)
    if earlier and _is_met(plan, earlier):
        leave_as_it_is(output, options)
    else:
        _write(kind, plan, output, options, earlier, previous)
    return _open(output.location)


def _plan_for(
    planner: Planner, output: Output
) -> tuple[ResultPlan, ResultManifest | None, Previous | None]:
    """Plan to carry on with the store as it is, or else as it last was when it was complete.

    Returns the plan, the result that it carries on with, and what to go back to for that.
    """
    location, earlier, previous = output.location, output.earlier, None
    if not isinstance(earlier, ResultManifest):
        return planner(location, None), None, None
    with suppress(OutdatedResultError):
        try:
            plan = planner(location, earlier)
        except InputError:
            if output.is_false_start:
                return planner(location, None), None, None
            if earlier.complete or not (previous := previous_of(location, earlier)):
                raise
            earlier = previous.manifest
            plan = planner(location, earlier)
        if legacy.is_resumable(earlier) or _is_met(plan, earlier):
            return plan, earlier, previous
    return planner(location, None), None, None


def _is_met(plan: ResultPlan, earlier: ResultManifest) -> bool:
    # The planner has seen to it that options which are younger than the store have their defaults.
    options = {**plan.options, **earlier.options}
    return earlier.complete and (options, earlier.inputs) == (plan.options, plan.inputs)


def _write(
    kind: str,
    plan: ResultPlan,
    output: Output,
    options: RunOptions,
    earlier: ResultManifest | None = None,
    previous: Previous | None = None,
) -> None:
    manifest = ResultManifest(
        kind=kind, options=plan.options, inputs=plan.inputs, layout=plan.layout
    )
    with attempt(plan.work, output, options) as writer:
        if earlier is None:
            writer.clear()
            manifest = manifest.changed(lineage=uuid.uuid4().hex, first_attempt="begun")
        else:
            if previous:
                # Another extension may use the names of these tasks for other work.
                writer.forget(receipts_in(writer.location) - previous.tasks)
            elif earlier.complete:
                writer.remember()
            manifest = manifest.changed(
                lineage=earlier.lineage,
                first_format=earlier.first_format,
                first_attempt=earlier.first_attempt and "begun",
                arrays=(output.current or earlier).arrays,
            )
        if output.earlier:
            manifest = manifest.changed(user_attributes=output.earlier.user_attributes)
        run = Run(plan.work, writer, manifest.lineage)
        writer.claim.put(TREE_DIGESTS, encode_record(plan.tree_digests))
        manifest = manifest.changed(**run.counts)
        result = ResultWriter(writer, manifest, plan.arrays, plan.coordinates, plan.summaries)
        chunks = run.complete(options)
        result.finish(*plan.gather(run.workspace), chunks)
        run.tidy()


def _open(location: Location) -> xr.Dataset:
    from hsim_dist.store.result import open_result  # A job without a store does without zarr.

    return open_result(location)


def _run_without_store(kind: str, plan: ResultPlan, options: RunOptions) -> xr.Dataset:
    work = plan.work
    if options.dry_run:
        return describe(work.estimate, options, Folder(tempfile.gettempdir()))
    _refuse_too_large_for_memory(plan)
    has_trees_in_memory = bool(work.sources) and all(source.in_memory for source in work.sources)
    fits = has_trees_in_memory or work.estimate.disk_bytes <= _MOST_BYTES_IN_MEMORY
    if fits and stays_in_process(work, options):
        return _run_in_memory(kind, plan, options)
    with tempfile.TemporaryDirectory(prefix="hsim-", ignore_cleanup_errors=True) as folder:
        location = Folder(folder, temporary=True)
        _write(kind, plan, Output(location, None, None), options)
        return _open(location).load().drop_encoding()


def _run_in_memory(kind: str, plan: ResultPlan, options: RunOptions) -> xr.Dataset:
    refuse_unfit(plan.work.estimate, options, Unstored(), 1)
    workspace = MemoryWorkspace(plan.arrays)
    run_tasks(plan.work, workspace, options, set())
    gathered, findings = plan.gather(workspace)
    variables = {array.name: _variable(array, workspace.values_of(array)) for array in plan.arrays}
    for name, variable in {**plan.coordinates, **gathered}.items():
        array, values = array_of(name, variable)
        variables[name] = _variable(array, values.copy())
    coordinates = {name: variables.pop(name) for name in plan.coordinates}
    made = json_values({"options": plan.options, "inputs": plan.inputs, "findings": dict(findings)})
    manifest = ResultManifest(kind=kind, complete=True, **made)
    return xr.Dataset(variables, coordinates, manifest.shown_attributes())


def _variable(array: Array, values: np.ndarray[Any, Any]) -> Variable:
    return array.dimensions, values, json_values(array.attrs) if array.attrs else {}


def _refuse_too_large_for_memory(plan: ResultPlan) -> None:
    size = sum(
        math.prod(array.shape) * (np.dtype(array.dtype).itemsize if array.digits is None else 8)
        for array in plan.arrays
    )
    if size > MAX_RESULT_IN_MEMORY:
        raise InputError(
            f"The result would take {format_bytes(size)}, and out=None holds up to "
            f"{format_bytes(MAX_RESULT_IN_MEMORY)}. Give a store as `out`. "
            f"{plan.work.estimate.less_disk}"
        )
