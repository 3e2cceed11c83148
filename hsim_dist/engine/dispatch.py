"""Feeding tasks to a cluster through a bounded window, and noticing when it stops working."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import cloudpickle
from distributed import Future, KilledWorker

from hsim_dist.engine import worker
from hsim_dist.engine.allotment import Allotment
from hsim_dist.engine.blas import one_library_thread
from hsim_dist.engine.connection import Connection, in_background
from hsim_dist.engine.survey import Survey, explained
from hsim_dist.engine.tasks import Task
from hsim_dist.engine.window import Attempt, Window
from hsim_dist.errors import GO_ON, HsimError, JobError
from hsim_dist.store.claim import Claim
from hsim_dist.store.workspace import Workspace

_POLL_SECONDS = 0.5


def run_task(claim: Claim, task: Task) -> None:
    workspace = Workspace(claim)
    with one_library_thread():
        result = task.run(workspace)
    workspace.write_receipt(task.name, result)


class Dispatcher:
    def __init__(
        self,
        connection: Connection,
        claim: Claim,
        survey: Survey,
        timeout: float,
        queue_timeout: float,
    ) -> None:
        self._connection, self._claim, self._survey = connection, claim, survey
        self._timeout, self._queue_timeout = timeout, queue_timeout
        self._threads: dict[str, int] = {}
        self._progressed = self._answered = self._had_workers = self._asked = time.monotonic()
        self._surveying = in_background(survey.threads_by_worker)

    def run(self, tasks: Iterable[Task]) -> Iterator[int]:
        """Yields the amount of each finished task, and 0 now and then while it waits."""
        self._progressed, waiting = time.monotonic(), Allotment(tasks)
        while True:
            suspects: list[Task] = []
            yield from self._stream(waiting, suspects)
            if not suspects:
                return
            # Dask blames every task that a dying worker held. Alone, only the guilty one fails.
            for task in suspects:
                guilty: list[Task] = []
                yield from self._stream(Allotment([task._replace(group=None)]), guilty)
                if guilty:
                    raise JobError(
                        f"The task {task.name} killed its worker again and again, most likely by "
                        f"running out of memory. Give each worker more, or use fewer. {GO_ON}"
                    )

    def _stream(self, waiting: Allotment, suspects: list[Task]) -> Iterator[int]:
        """Until the tasks run out or one is suspected of killing a worker."""
        with closing(Window(self._submit)) as window:
            while window or (waiting and not suspects):
                for address in () if suspects else window.free_places(self._threads):
                    if not waiting:
                        break
                    window.start(Attempt(waiting.next_for(address), address))
                if not window:  # there are no workers yet
                    time.sleep(min(time.monotonic() - self._had_workers, _POLL_SECONDS) / 5)
                    yield 0
                elif (future := window.next_to_end(_POLL_SECONDS)) is None:
                    window.rescue_stranded(self._threads)
                    yield 0
                else:
                    yield self._settle(future, window, suspects)
                self._watch()

    def _settle(self, future: Future[Any], window: Window, suspects: list[Task]) -> int:
        """The amount that a task which has ended got done."""
        error, attempt = _error_of(future), window.remove(future)
        self._progressed = time.monotonic()
        if error is None:
            return attempt.task.amount
        if isinstance(error, KilledWorker):
            suspects.append(attempt.task)
        elif isinstance(error, JobError) and not attempt.is_second_try and self._lend():
            window.start(attempt._replace(is_second_try=True))
        else:
            raise explained(error, f"The task {attempt.task.name}")
        return 0

    def _lend(self) -> bool:
        """A worker may have joined since the survey, or have credentials that only read."""
        with self._noticing_lost_scheduler():
            return self._survey.lend_credentials()

    def _submit(self, task: Task, address: str) -> Future[Any]:
        payload = cloudpickle.dumps(partial(run_task, self._claim, task))
        preference = {} if task.group is None else {"workers": address, "allow_other_workers": True}
        key = f"hsim-{task.name.split('-')[0]}-{uuid.uuid4().hex}"
        with self._noticing_lost_scheduler():
            future: Future[Any] = self._connection.client.submit(
                worker.call, worker.version(), payload, key=key, **preference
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

    def _watch(self) -> None:
        now = time.monotonic()
        if self._surveying.done() and (not self._threads or now - self._asked >= _POLL_SECONDS):
            with self._noticing_lost_scheduler():
                self._threads = self._surveying.result()
            self._answered = self._asked = now
            self._surveying = in_background(self._survey.threads_by_worker)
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


def _error_of(future: Future[Any]) -> BaseException | None:
    if future.status == "error":
        error: BaseException = future.exception()
        return error
    if future.cancelled():
        raise _scheduler_lost()
    return None


def _scheduler_lost() -> JobError:
    return JobError(f"The connection to the Dask scheduler was lost. {GO_ON}")
