"""Feeding tasks to a cluster through a bounded window, and noticing when it stops answering."""

import itertools
import queue
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
from distributed import Future, KilledWorker

from hsim_dist.engine import worker
from hsim_dist.engine.connection import Connection, Survey, explained, in_background
from hsim_dist.engine.tasks import Task
from hsim_dist.engine.worker import one_library_thread
from hsim_dist.errors import GO_ON, HsimError, JobError
from hsim_dist.store.claim import Claim
from hsim_dist.store.workspace import Workspace


class Allotment:
    """Holds no more than one group for each worker, however many tasks are still to come."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        runs = itertools.groupby(tasks, lambda task: object() if task.group is None else task.group)
        self._groups = (deque(run) for _, run in runs)
        self._next_group = next(self._groups, None)
        self._waiting: dict[str, deque[Task]] = {}

    def __bool__(self) -> bool:
        return bool(self._next_group) or any(self._waiting.values())

    def next_for(self, worker: str) -> Task:
        """There must be a task left."""
        if not self._waiting.get(worker):
            self._waiting[worker] = self._next_group or self._half_of_the_longest()
            self._next_group = next(self._groups, None)
        return self._waiting[worker].popleft()

    def _half_of_the_longest(self) -> deque[Task]:
        """This also empties the share of a worker that has died."""
        longest = max(self._waiting.values(), key=len)
        taken = [longest.pop() for _ in range(-(-len(longest) // 2))]
        return deque(reversed(taken))


class Attempt(NamedTuple):
    task: Task
    # The worker for whose share of the window it counts, and which it prefers if it has a group.
    address: str
    is_second_try: bool = False


class Window:
    def __init__(self, submit: Callable[[Task, str], Future[Any]]) -> None:
        self._submit = submit
        self._running: dict[Future[Any], Attempt] = {}
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._load = Counter[str]()

    def __bool__(self) -> bool:
        return bool(self._running)

    def free_places(self, threads: Mapping[str, int]) -> list[str]:
        """A worker's address for each task that it has room for, the idlest workers first."""
        places = [
            (place, address)
            for address, count in threads.items()
            for place in range(self._load[address], 2 * count + 1)
        ]
        return [address for _, address in sorted(places)]

    def start(self, attempt: Attempt) -> None:
        future = self._submit(attempt.task, attempt.address)
        self._running[future] = attempt
        self._load[attempt.address] += 1
        future.add_done_callback(self._ended.put)

    def next_to_end(self, seconds: float) -> Future[Any] | None:
        with suppress(queue.Empty):
            if (future := self._ended.get(timeout=seconds)) in self._running:
                return future
        return None

    def remove(self, future: Future[Any]) -> Attempt:
        attempt = self._running.pop(future)
        future.release()  # or Dask runs it again when its worker dies
        self._load[attempt.address] -= 1
        return attempt

    def rescue_stranded(self, threads: Mapping[str, int]) -> None:
        """Once a task has found no worker at all, Dask waits for the one it prefers, for good."""
        gone = {address for address, load in self._load.items() if load and address not in threads}
        for future, (task, address, _) in list(self._running.items()) if gone else ():
            if address in gone and task.group is not None and not future.done():
                self.start(self.remove(future)._replace(task=task._replace(group=None)))

    def close(self) -> None:
        for future in list(self._running):
            self.remove(future)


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
