"""The one driver: runs whichever tasks of a job have no receipt yet."""

import functools
import itertools
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from distributed import Worker

from hsim_dist.engine.clusters import available_cpus, connect, is_embedded, refuse_unusable_client
from hsim_dist.engine.connection import Survey
from hsim_dist.engine.dispatch import Dispatcher, run_task
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.progress import announcing_compilation, meter
from hsim_dist.engine.tasks import Estimate, Stage, Task, Work
from hsim_dist.errors import HsimError, InputError, JobError, warn
from hsim_dist.limits import format_bytes, memory_limit
from hsim_dist.store.chunks import METADATA, receipts_in
from hsim_dist.store.claim import Claim
from hsim_dist.store.location import Location
from hsim_dist.store.receipts import Checksums, chunks_just_written, honoured_receipts
from hsim_dist.store.workspace import Workspace

_DEFAULT_TIMEOUT = 600
_SLOW_TASK_FACTOR = 20
_CHECK_SECONDS = 60
_SMALL_JOB_SECONDS = 0.5


class Run:
    """One attempt at a job, on a store that is claimed."""

    def __init__(self, work: Work, workspace: Workspace, options: RunOptions) -> None:
        self._work, self._workspace, self._options = work, workspace, options
        self._spare = receipts_in(workspace.location)
        honoured = honoured_receipts(workspace.location, self._spare, workspace.claim.lineage)
        self._receipts, dishonoured = set(honoured), 0
        # What the plan's finished tasks have written.
        self.chunks: Checksums = {}
        self._total = 0
        self._amounts: list[tuple[int, int]] = []  # for each stage: done, in all
        self._has_work: list[bool] = []
        for stage in work.stages:
            done = total = waiting = 0
            for task in stage.tasks(self._receipts):
                is_done = task.name in self._receipts
                dishonoured += task.name in self._spare and not is_done
                self.chunks |= honoured.get(task.name, {})
                self._spare.discard(task.name)
                self._total += 1
                done, total = done + task.amount * is_done, total + task.amount
                waiting += not is_done
            self._amounts.append((done, total))
            self._has_work.append(waiting > 0)
        if dishonoured:
            warn(
                f"Finished tasks whose output in {workspace.location} is missing or outdated are "
                f"done again: {dishonoured:,}."
            )

    @property
    def counts(self) -> dict[str, int]:
        """Fields of the manifest from which others can tell how far the run is."""
        return {"tasks": self._total, "spare_receipts": len(self._spare)}

    def complete(self) -> None:
        """Returns only when the store holds the receipt of every task."""
        claim, options = self._workspace.claim, self._options
        self._workspace.share(self._work.shared)
        with ExitStack() as stack:
            stack.enter_context(announcing_compilation(options.progress))
            dispatcher = functools.cache(lambda: self._dispatcher(stack))
            in_driver_until = time.monotonic() + self._seconds_in_driver()
            stages = zip(self._work.stages, self._amounts, self._has_work, strict=True)
            for stage, (done, total), has_work in stages:
                if not has_work:
                    continue
                with meter(stage.title, stage.unit, done, total, options.progress) as advance:
                    waiting = self._waiting(stage)
                    for task in waiting:
                        if stage.in_driver or time.monotonic() < in_driver_until:
                            run_task(claim, task)
                            advance(task.amount)
                        else:
                            for amount in dispatcher().run(itertools.chain([task], waiting)):
                                advance(amount)
        self._collect_receipts()
        self._workspace.tidy(self._spare)

    def _seconds_in_driver(self) -> float:
        """A job that should be over before a cluster is up starts without one."""
        options = self._options
        is_plain = is_embedded(options) and not options.processes and options.timeout is None
        return (
            _SMALL_JOB_SECONDS
            if is_plain and self._work.estimate.seconds < _SMALL_JOB_SECONDS
            else 0
        )

    def _waiting(self, stage: Stage) -> Iterator[Task]:
        return (task for task in stage.tasks(self._receipts) if task.name not in self._receipts)

    def _dispatcher(self, stack: ExitStack) -> Dispatcher:
        options, estimate, claim = self._options, self._work.estimate, self._workspace.claim
        connection = stack.enter_context(connect(options, worker_count(estimate, options)))
        slow = _SLOW_TASK_FACTOR * estimate.seconds / max(estimate.tasks, 1)
        sources = [source for source in self._work.sources if not source.in_memory]
        timeout = options.timeout or max(_DEFAULT_TIMEOUT, slow)
        check = functools.partial(_check_worker, claim, sources, estimate)
        stores, patience = [claim.location, *sources], min(_CHECK_SECONDS, timeout / 2)
        survey = Survey(connection, check, stores, patience)
        return Dispatcher(connection, claim, survey, timeout, options.queue_timeout)

    def _collect_receipts(self) -> None:
        location = self._workspace.location
        names = (task.name for stage in self._work.stages for task in self._waiting(stage))
        for name, chunks in chunks_just_written(location, names):
            if chunks is None:
                raise JobError(
                    f"The task {name} ended, but its receipt is not in {location}. "
                    "Run the same command again."
                )
            self.chunks |= chunks


def worker_count(estimate: Estimate, options: RunOptions) -> int:
    """Workers for an embedded cluster: as asked, or as many as there are CPUs and memory for."""
    fitting = max(memory_limit() // estimate.worker_bytes, 1)
    return options.workers or min(available_cpus(), fitting)


def refuse_unfit(estimate: Estimate, options: RunOptions, location: Location, share: float) -> None:
    """Refuse a job that cannot run here. `share` is the part that is still to be written."""
    refuse_unusable_client(options.client)
    needed, free = estimate.disk_bytes * share, location.free_bytes()
    if needed > free:
        raise InputError(
            f"This job needs about {format_bytes(needed)} of disk at {location}, and "
            f"{format_bytes(free)} is free. {estimate.less_disk}"
        )
    if is_embedded(options):
        _refuse_too_little_memory(estimate, worker_count(estimate, options), memory_limit())


def _refuse_too_little_memory(estimate: Estimate, threads: int, limit: int) -> None:
    if estimate.worker_bytes * threads > limit:
        fewer = "Use fewer workers. " if estimate.worker_bytes <= limit else ""
        raise InputError(
            f"This job needs about {format_bytes(estimate.worker_bytes)} of memory for each worker "
            f"({threads} on {socket.gethostname()}), and {format_bytes(limit)} is there. "
            f"{fewer}{estimate.less_memory}"
        )


def _check_worker(
    claim: Claim, sources: Sequence[Location], estimate: Estimate, dask_worker: Worker
) -> None:
    for location in (claim.location, *sources):
        visible = False
        with suppress(HsimError, OSError):
            if location is claim.location:
                claim.confirm()
            visible = location.get(METADATA) is not None
        if not visible:
            raise JobError(
                f"A worker on {socket.gethostname()} cannot see {location}. The stores must be on "
                "storage that the driver and all workers reach under the same name; with out=None, "
                "that goes for the temporary folder (TMPDIR)."
            )
    if limit := dask_worker.memory_manager.memory_limit:
        _refuse_too_little_memory(estimate, dask_worker.state.nthreads, limit)
