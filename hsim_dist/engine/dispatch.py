"""Feeding tasks to a cluster through a bounded window, and noticing when it stops working."""

import pickle
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future as Outcome
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import cloudpickle
from distributed import Future, KilledWorker, Worker

from hsim_dist.engine import worker
from hsim_dist.engine.blas import one_library_thread
from hsim_dist.engine.connection import Connection, in_background
from hsim_dist.engine.tasks import Task
from hsim_dist.errors import GO_ON, HsimError, JobError
from hsim_dist.store.claim import Claim
from hsim_dist.store.workspace import Workspace

_POLL_SECONDS = 0.5
_CHECK_SECONDS = 60


def run_task(claim: Claim, task: Task) -> None:
    workspace = Workspace(claim)
    with one_library_thread():
        result = task.run(workspace)
    workspace.write_receipt(task.name, result)


class Dispatcher:
    """`check` runs on a worker and raises if that worker is unfit for the job."""

    def __init__(
        self,
        connection: Connection,
        claim: Claim,
        check: Callable[[Worker], None],
        timeout: float,
        queue_timeout: float,
    ) -> None:
        self._connection, self._claim, self._check = connection, claim, pickle.dumps(check)
        self._timeout, self._queue_timeout = timeout, queue_timeout
        self._threads, self._checked = 0, set[str]()
        self._progressed = self._answered = self._had_workers = self._asked = time.monotonic()
        self._survey: Outcome[int] = in_background(self._survey_workers)

    def run(self, tasks: Iterable[Task]) -> Iterator[int]:
        """Yields the amount of each finished task, and 0 now and then while it waits."""
        self._progressed = time.monotonic()
        while not self._threads:
            with suppress(TimeoutError):
                self._survey.exception(_POLL_SECONDS)
            self._watch()
            if not self._threads:
                time.sleep(_POLL_SECONDS / 5)
                yield 0
        waiting = iter(tasks)
        while True:
            suspects: list[Task] = []
            yield from self._stream(waiting, suspects)
            if not suspects:
                return
            # Dask blames every task that a dying worker held. Alone, only the guilty one fails.
            for task in suspects:
                guilty: list[Task] = []
                yield from self._stream(iter([task]), guilty)
                if guilty:
                    raise JobError(
                        f"The task {task.name} killed its worker again and again, most likely by "
                        f"running out of memory. Give each worker more, or use fewer. {GO_ON}"
                    )

    def _stream(self, tasks: Iterator[Task], suspects: list[Task]) -> Iterator[int]:
        """Until the tasks run out or one is suspected of killing a worker."""
        running: dict[Future[Any], Task] = {}
        ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        try:
            while True:
                while not suspects and len(running) < 2 * self._threads + 2:
                    if (task := next(tasks, None)) is None:
                        break
                    future = self._submit(task)
                    running[future] = task
                    future.add_done_callback(ended.put)
                if not running:
                    return
                try:
                    future = ended.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    yield 0
                else:
                    task, error = running.pop(future), self._error_of(future)
                    future.release()  # or Dask runs it again when its worker dies
                    self._progressed = time.monotonic()
                    if isinstance(error, KilledWorker):
                        suspects.append(task)
                    elif error:
                        raise explained(error, f"The task {task.name}")
                    else:
                        yield task.amount
                self._watch()
        finally:
            for future in running:
                future.release()

    def _submit(self, task: Task) -> Future[Any]:
        payload = cloudpickle.dumps(partial(run_task, self._claim, task))
        key = f"hsim-{task.name.split('-')[0]}-{uuid.uuid4().hex}"
        with self._noticing_lost_scheduler():
            future: Future[Any] = self._connection.client.submit(
                worker.call, worker.version(), payload, key=key
            )
        return future

    @contextmanager
    def _noticing_lost_scheduler(self) -> Iterator[None]:
        """A broken connection is an OSError, but a client that knows of it raises anything."""
        try:
            yield
        except HsimError:
            raise
        except Exception as error:
            if isinstance(error, OSError) or self._connection.client.status != "running":
                raise _scheduler_lost() from error
            raise

    def _error_of(self, future: Future[Any]) -> BaseException | None:
        if future.status == "error":
            error: BaseException = future.exception()
            return error
        if future.cancelled():
            raise _scheduler_lost()
        return None

    def _watch(self) -> None:
        now = time.monotonic()
        if self._survey.done() and now - self._asked >= _POLL_SECONDS * bool(self._threads):
            with self._noticing_lost_scheduler():
                self._threads = self._survey.result()
            self._answered = self._asked = now
            self._survey = in_background(self._survey_workers)
        if self._threads:
            self._had_workers = now
        elif self._connection.queued and now - self._answered < self._timeout:
            self._progressed = now
            if now - self._had_workers > self._queue_timeout:
                raise JobError(
                    f"No worker came from the batch queue in {self._queue_timeout:g} s "
                    f"(queue_timeout). Look at the queue and the jobs' logs. {GO_ON}"
                )
        if now - self._progressed > self._timeout:
            if now - self._answered > max(self._timeout / 2, 2 * _POLL_SECONDS):
                cause = "the scheduler does not answer"
            else:
                cause = "a worker may be stuck" if self._threads else "the cluster has no workers"
            raise JobError(f"No progress for {self._timeout:g} s (timeout): {cause}. {GO_ON}")

    def _survey_workers(self) -> int:
        """Check the workers that are new, and count the threads of all."""
        client = self._connection.client
        self._connection.keep_up()
        threads: dict[str, int] = client.nthreads()
        if new := sorted(threads.keys() - self._checked):
            self._checked.update(new)
            call = partial(client.run, worker.call, worker.version(), self._check, workers=new)
            answers = {}
            with suppress(TimeoutError):  # a frozen worker is the scheduler's to drop
                attempt = in_background(partial(call, on_error="return"))
                answers = attempt.result(min(_CHECK_SECONDS, self._timeout / 2))
            for address, answer in answers.items():
                if isinstance(answer, HsimError | ImportError):  # not: it died meanwhile
                    raise explained(answer, f"The worker {address}")
        return sum(threads.values())


def explained(error: BaseException, who: str) -> BaseException:
    if isinstance(error, ImportError):
        return JobError(
            f"{who} cannot load hsim_dist ({error}). Install the driver's version of it on every "
            "worker and on the scheduler."
        )
    if isinstance(error, MemoryError):
        return JobError(f"{who} ran out of memory. Give each worker more, or use fewer. {GO_ON}")
    if isinstance(error, OSError):
        return JobError(f"{who} failed: {error}. {GO_ON}")
    return error


def _scheduler_lost() -> JobError:
    return JobError(f"The connection to the Dask scheduler was lost. {GO_ON}")
