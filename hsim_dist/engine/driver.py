"""Running the tasks of a job: in the caller's thread, on local workers, or on a Dask cluster.

Progress is a bar on a terminal, one changing line in a notebook, and timestamped lines elsewhere.
"""

import math
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from functools import cache
from itertools import chain

from numba.core.event import Listener, install_listener

from hsim_dist.engine.local import local_workers
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Runner, Stage, Work
from hsim_dist.engine.worker import explaining_failure, refuse_too_little_memory, run_task
from hsim_dist.errors import InputError, in_notebook, log
from hsim_dist.limits import cpu_quota, format_bytes, format_duration, memory_limit
from hsim_dist.store.location import Location
from hsim_dist.store.workspace import Workspace

# Shorter jobs than these would spend more on starting threads, or processes, than they gain.
_SECONDS_WORTH_THREADS, _SECONDS_WORTH_PROCESSES = 0.02, 3
_DEFAULT_TIMEOUT, _SLOW_TASK_FACTOR = 600, 20
# The seconds between two reports of progress.
_LOG_SECONDS, _NOTEBOOK_SECONDS, _TERMINAL_SECONDS = 10, 1, 0.25


def run_tasks(work: Work, workspace: Workspace, options: RunOptions, done: set[str]) -> None:
    """Run every task whose name is not in `done`, stage by stage."""
    workspace.share(work.shared)
    on_threads = stays_in_process(work, options)
    is_tiny = work.estimate.seconds < _SECONDS_WORTH_THREADS and options.timeout is None
    # A user's clusterer can be far slower than expected, so even a tiny job has a deadline.
    inline_until = time.monotonic() + (_SECONDS_WORTH_THREADS if is_tiny and on_threads else 0)
    with ExitStack() as stack:
        if options.progress:
            stack.enter_context(install_listener("numba:compile", _CompilationNotice()))
        # Workers start only once there is a task for them.
        workers = cache(lambda: stack.enter_context(_start_workers(work, workspace, options)))
        for stage in work.stages:
            total, amount_done, any_waiting = _count(stage, done)
            if not any_waiting:
                continue
            waiting = (task for task in stage.tasks(done) if task.name not in done)
            with _Progress(stage, amount_done, total, options.progress) as progress:
                for task in waiting:
                    if (stage.in_driver and not on_threads) or time.monotonic() < inline_until:
                        with explaining_failure(task):
                            run_task(workspace, task)
                        progress.advance(task.amount)
                        continue
                    with closing(workers()(chain([task], waiting))) as amounts:
                        for amount in amounts:
                            progress.advance(amount)
                progress.show()


def stays_in_process(work: Work, options: RunOptions) -> bool:
    """Tell whether all tasks run in this process, so that their output can stay in its memory."""
    if options.processes or not options.is_local:
        return False
    is_long = work.estimate.seconds > _SECONDS_WORTH_PROCESSES
    return not (work.holds_gil and is_long and worker_count(work.estimate, options) > 1)


def worker_count(estimate: Estimate, options: RunOptions) -> int:
    """Return the number of local workers: as asked, or as many as there are CPUs and memory for."""
    fitting = max(memory_limit() // estimate.worker_bytes, 1)
    return options.workers or min(_available_cpus(), fitting)


def refuse_unfit(estimate: Estimate, options: RunOptions, location: Location, share: float) -> None:
    """Refuse a job that cannot run here. `share` is the part that is still to be written."""
    if options.client is not None:
        from hsim_dist.engine.cluster import refuse_unusable_client

        refuse_unusable_client(options.client)
    needed, free = estimate.disk_bytes * share, location.free_bytes()
    if needed > free:
        raise InputError(
            f"This job needs about {format_bytes(needed)} of disk at {location}, and "
            f"{format_bytes(free)} is free. {estimate.less_disk}"
        )
    if options.is_local:
        count = worker_count(estimate, options)
        refuse_too_little_memory(estimate, count, memory_limit(), socket.gethostname())


def _count(stage: Stage, done: set[str]) -> tuple[int, int, bool]:
    """Return a stage's amount of work, the amount that is done, and whether any task waits."""
    total, amount_done, any_waiting = 0, 0, False
    for task in stage.tasks(done):
        total += task.amount
        amount_done += task.amount * (task.name in done)
        any_waiting |= task.name not in done
    return total, amount_done, any_waiting


def _start_workers(
    work: Work, workspace: Workspace, options: RunOptions
) -> AbstractContextManager[Runner]:
    task_seconds = work.estimate.seconds / max(work.estimate.tasks, 1)
    timeout = options.timeout or max(_DEFAULT_TIMEOUT, _SLOW_TASK_FACTOR * task_seconds)
    if not options.is_local:
        from hsim_dist.engine.cluster import cluster_workers  # Dask takes a second to import

        return cluster_workers(work, workspace, options, timeout)
    can_leave = not workspace.location.in_memory and not stays_in_process(work, options)
    count = worker_count(work.estimate, options)
    return local_workers(work, workspace, count, options.processes or can_leave, timeout)


def _available_cpus() -> int:
    """Count the CPUs within the affinity mask, the control group and a batch system's grant."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    granted = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS"))
    counts += [int(text) for text in granted if text.isdigit()]
    return min(filter(None, [*counts, cpu_quota()]), default=1)


class _CompilationNotice(Listener):  # type: ignore[misc]
    said = False

    def on_start(self, event: object) -> None:
        if not self.said:
            self.said = True
            log("Compiling the kernels, which later runs need not do.")

    def on_end(self, event: object) -> None:
        pass


class _Progress(ExitStack):
    """A stage's progress. The bar and the notebook's line appear only if the stage takes time."""

    def __init__(self, stage: Stage, done: int, total: int, shown: bool) -> None:
        super().__init__()
        self._stage, self._before, self._done, self._total = stage, done, done, total
        self._started = self._reported = time.monotonic()
        self.show: Callable[[], None] = lambda: None
        self._open: Callable[[], None] | None = None
        if not shown:
            self._pause = math.inf
        elif in_notebook():
            self._open, self._pause = self._open_line, _NOTEBOOK_SECONDS
        elif sys.stderr.isatty():
            self.show, self._open, self._pause = self._log, self._open_bar, _TERMINAL_SECONDS
        else:
            self.show, self._pause = self._log, _LOG_SECONDS
            self._log()

    def advance(self, amount: int) -> None:
        """Add finished work. Called with 0, it shows that the job is alive."""
        self._done += amount
        if self._done < self._total and time.monotonic() - self._reported > self._pause:
            if self._open:
                self._open()
            self._reported, self._open = time.monotonic(), None
            self.show()

    def _status(self) -> str:
        done, total, unit = self._done, self._total, self._stage.unit
        text, elapsed = f"{done:,} of {total:,} {unit}", time.monotonic() - self._started
        if done == self._before or not elapsed:
            return text
        rate = (done - self._before) / elapsed
        left = f"{format_duration((total - done) / rate)} left"
        tail = left if done < total else f"took {format_duration(elapsed)}"
        return f"{text}, {rate:,.{0 if rate > 99 else 1}f} {unit}/s, {tail}"

    def _line(self) -> str:
        return f"{self._stage.title}: {self._status()}"

    def _log(self) -> None:
        log(self._line())

    def _open_line(self) -> None:
        display = sys.modules["IPython.display"].display
        handle = display({"text/plain": self._line()}, raw=True, display_id=True)
        self.show = lambda: handle.update({"text/plain": self._line()}, raw=True)

    def _open_bar(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn

        columns = (self._stage.title, BarColumn(20), TaskProgressColumn(), "{task.description}")
        console = Console(stderr=True)
        bar = Progress(*columns, console=console, auto_refresh=False, redirect_stdout=False)
        row = bar.add_task(self._status(), total=self._total, completed=self._done)
        self.enter_context(bar)
        self.show = lambda: bar.update(
            row, completed=self._done, description=self._status(), refresh=True
        )
