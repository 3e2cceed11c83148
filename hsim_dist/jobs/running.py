"""The course of every job that writes a result: plan, claim, run, finish."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from hsim_dist.engine.driver import Run, refuse_unfit, worker_count
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Work
from hsim_dist.errors import InputError
from hsim_dist.limits import MAX_RESULT_IN_MEMORY, format_bytes
from hsim_dist.log import log
from hsim_dist.store.chunks import Array
from hsim_dist.store.claim import claimed
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.metadata import Variable
from hsim_dist.store.records import Record, encode_record
from hsim_dist.store.result import ResultWriter, result_at
from hsim_dist.store.root import Root, find_root, inspect_output, new_root, tasks_done
from hsim_dist.store.workspace import TREE_DIGESTS, Workspace

Gathered = tuple[Mapping[str, Variable], Mapping[str, Any]]


@dataclass(frozen=True)
class ResultPlan:
    """Everything about one result, worked out before any work starts.

    `options`, `inputs` and `layout` are JSON values for the root. A complete store with the same
    options and inputs needs no work. Tasks write the `arrays`; once they are all done, `gather`
    gives the small variables and the root attributes that come from their receipts.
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


# Given the output and the root of an earlier run there, if any. Refuses one that it cannot extend.
Planner = Callable[[Location, Root | None], ResultPlan]


def run_result_job(
    kind: str,
    planner: Planner,
    out: StoreLike | None,
    options: RunOptions,
    inputs: Sequence[Location] = (),
) -> xr.Dataset:
    with _output(out) as location:
        before = find_root(location)
        earlier = inspect_output(location, kind, options.overwrite, inputs)
        plan = planner(location, earlier)
        if options.dry_run:
            return describe_plan(plan.work.estimate, options, location)
        is_same = earlier and (earlier["options"], earlier["inputs"]) == (plan.options, plan.inputs)
        if earlier and is_same and earlier["complete"]:
            report_nothing_to_do(location, options)
            return result_at(location)
        if out is None:
            _refuse_too_large_for_memory(plan.arrays)
        written = _share_written(location, earlier, plan.work.estimate)
        refuse_unfit(plan.work.estimate, options, location, 1 - written)
        with claimed(location) as claim:
            workspace = Workspace(claim)
            workspace.confirm_unchanged(before)
            if earlier is None:
                workspace.clear()
            run = Run(plan.work, workspace, options)
            root = new_root(
                kind, options=plan.options, inputs=plan.inputs, layout=plan.layout, **run.counts
            )
            arrays = earlier["arrays"] if earlier else []
            writer = ResultWriter(
                workspace, root, plan.arrays, plan.coordinates, arrays, plan.summaries
            )
            claim.put(TREE_DIGESTS, encode_record(plan.tree_digests))
            run.complete()
            writer.finish(*plan.gather(workspace))
        return result_at(location) if out is not None else _detached(result_at(location))


def describe_plan(estimate: Estimate, options: RunOptions, location: Location) -> xr.Dataset:
    """What `dry_run` returns: the whole job's needs, with the time for the embedded workers."""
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


def report_nothing_to_do(location: Location, options: RunOptions) -> None:
    if options.progress:
        log(f"{location} is complete: nothing to do.")


@contextmanager
def _output(out: StoreLike | None) -> Iterator[Location]:
    if out is not None:
        yield locate(out)
    else:
        with tempfile.TemporaryDirectory(prefix="hsim-", ignore_cleanup_errors=True) as folder:
            yield locate(folder)


def _share_written(location: Location, earlier: Root | None, estimate: Estimate) -> float:
    return min(tasks_done(location, earlier)[0] / max(estimate.tasks, 1), 1) if earlier else 0


def _refuse_too_large_for_memory(arrays: Sequence[Array]) -> None:
    size = sum(
        np.prod(array.shape, dtype=float) * np.dtype(array.dtype).itemsize for array in arrays
    )
    if size > MAX_RESULT_IN_MEMORY:
        raise InputError(
            f"The result would take {format_bytes(size)}, and out=None holds up to "
            f"{format_bytes(MAX_RESULT_IN_MEMORY)}. Give a store as out, or ask for less."
        )


def _detached(result: xr.Dataset) -> xr.Dataset:
    return result.load().drop_encoding()
