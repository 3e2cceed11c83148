"""Workers on this machine: threads, each of which may hand its tasks to a process of its own.

The processes are plain subprocesses on pipes. Unlike those of `multiprocessing` or Dask, they never
run the user's script again, so it needs no `__main__` guard. They open no port, and they end with
the driver even if that is killed.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

import cloudpickle

from hsim_dist.engine import worker
from hsim_dist.engine.tasks import Runner, Task, Work
from hsim_dist.store.location import accept_loans, loans_for
from hsim_dist.store.workspace import Workspace

_POLL_SECONDS = 0.5
# After a failure, running tasks get this long to end. The store refuses what they write later.
_GRACE_SECONDS = 3
_TRIES = 3
# Ctrl-C reaches the whole process group, and it is for the driver to end its workers.
_START = """
import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)
import sys; sys.path[:], sys.argv[1:] = sys.argv[1:], []
from hsim_dist.engine.local import serve; serve()
"""


@contextmanager
def local_workers(
    work: Work, workspace: Workspace, count: int, processes: bool, timeout: float
) -> Iterator[Runner]:
    """Give a runner for `count` threads or processes, which last for all of a job's stages."""
    with ExitStack() as stack:
        workers: list[Callable[[Task], None]] = [partial(worker.run_task, workspace)] * count
        if processes:
            workers = [stack.enter_context(closing(_Process(work, workspace))).run for _ in workers]
        yield partial(_run_on_threads, workers, timeout)


def _run_on_threads(
    workers: Sequence[Callable[[Task], None]], timeout: float, tasks: Iterable[Task]
) -> Generator[int, None, None]:
    waiting, taking, stopped = iter(tasks), threading.Lock(), threading.Event()
    # Each thread reports the amount of every task, and at last its own future.
    reports: queue.SimpleQueue[int | futures.Future[None]] = queue.SimpleQueue()

    def next_task() -> Task | None:
        with taking:
            return None if stopped.is_set() else next(waiting, None)

    def work_off(run: Callable[[Task], None]) -> None:
        while task := next_task():
            with worker.explaining_failure(task):
                run(task)
            reports.put(task.amount)

    threads: list[futures.Future[None]] = []
    working, waited, step = len(workers), 0.0, min(timeout, _POLL_SECONDS)
    try:
        for run in workers:
            threads.append(worker.in_background(partial(work_off, run)))
            threads[-1].add_done_callback(reports.put)
        while working:
            try:
                report, waited = reports.get(timeout=step), 0
            except queue.Empty:
                # Only the waits count, so that a laptop's sleep or a stopped job is no timeout.
                report, waited = 0, waited + step
            if waited >= timeout:
                raise worker.timeout_error(timeout)
            if isinstance(report, futures.Future):
                report.result()
                working -= 1
            else:
                yield report
    finally:
        stopped.set()
        futures.wait(threads, _GRACE_SECONDS)


class _Process:
    """A worker process. It starts with its first task, and again after it has died."""

    def __init__(self, work: Work, workspace: Workspace) -> None:
        self._workspace, self._sources = workspace, work.stored_sources
        self._process: Any = None
        self._is_closed = False

    def run(self, task: Task) -> None:
        for _ in range(_TRIES):
            if self._is_closed:
                break
            with suppress(_Died):
                if self._process is None:
                    self._start()
                return self._call(worker.run_task, self._workspace, task)
            self._end()
        raise worker.killed_worker_error(task)

    def close(self) -> None:
        self._is_closed = True
        self._end()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._call(accept_loans, loans_for([self._workspace.location, *self._sources]))
        self._call(worker.refuse_unreachable, self._workspace, self._sources)

    def _call(self, function: Callable[..., None], *arguments: object) -> None:
        process, payload = self._process, cloudpickle.dumps(partial(function, *arguments))
        try:
            pickle.dump((worker.version(), payload), process.stdin)
            process.stdin.flush()
            error = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, AttributeError, pickle.UnpicklingError):
            raise _Died from None
        if error is not None:
            raise error

    def _end(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()


class _Died(Exception):
    """The worker process is gone."""


def serve() -> None:
    """Answer the driver's calls, each with None or an error, until the driver is gone."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a user's clusterer prints must not get among the answers
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            answers.write(_answer(*pickle.load(sys.stdin.buffer)))
            answers.flush()
    os._exit(0)


def _answer(driver_version: str, payload: bytes) -> bytes:
    try:
        worker.call(driver_version, payload)
    except Exception as error:
        story = traceback.format_exc()
        error.add_note(f"In the worker process:\n{story}")
        with suppress(Exception):  # not every exception survives pickling
            pickle.loads(answer := cloudpickle.dumps(error))
            return bytes(answer)
        return pickle.dumps(RuntimeError(story))
    finally:
        sys.stdout.flush()
    return pickle.dumps(None)
