"""Running tasks on a Dask cluster through a bounded window, and noticing when it stalls."""

import itertools
import pickle
import queue
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker, Worker

from hsim_dist.engine import worker
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Runner, Task, Work
from hsim_dist.errors import GO_ON, HsimError, InputError, JobError
from hsim_dist.store.location import Location, accept_loans, loans_for
from hsim_dist.store.workspace import Workspace

T = TypeVar("T")

_POLL_SECONDS, _CONNECT_SECONDS, _CHECK_SECONDS = 0.5, 30, 60


class Connection:
    """A Dask client, whose workers are `queued` if having none means waiting in a batch queue."""

    def __init__(self, client: Client, queued: bool = False) -> None:
        self.client, self.queued = client, queued

    def open(self) -> None:
        """Start the cluster, where that waits until there is work to do."""

    def keep_up(self) -> None:
        """Replace the workers that have ended. This is called often while a job runs."""


@contextmanager
def cluster_workers(
    work: Work, workspace: Workspace, options: RunOptions, timeout: float
) -> Iterator[Runner]:
    """Give a runner for the cluster that `options` name."""
    with ExitStack() as stack:
        if isinstance(connection := options.client, Connection):
            connection.open()
        elif options.client is not None:
            modules = {base.__module__ for base in type(options.client.cluster).__mro__}
            connection = Connection(options.client, queued="dask_jobqueue.core" in modules)
        else:
            connection = Connection(_join(str(options.scheduler), min(timeout, _CONNECT_SECONDS)))
            stack.callback(close_quickly, connection.client)
        workers = _Workers(connection, work, workspace, min(_CHECK_SECONDS, timeout / 2))
        yield _Dispatcher(connection, workspace, workers, timeout, options.queue_timeout).run


def refuse_unusable_client(client: object) -> None:
    if isinstance(client, Connection):
        return
    if not isinstance(client, Client) or client.asynchronous:
        raise InputError(
            "`client` must be a synchronous distributed.Client; an address is `scheduler`."
        )
    if client.status != "running":
        raise InputError(f"The client is {client.status}.")


def _join(address: str, seconds: float) -> Client:
    try:
        attempt = in_background(lambda: Client(address, timeout=seconds, set_as_default=False))
        return attempt.result(seconds + 1)
    except ValueError as error:
        raise InputError(f"scheduler cannot be {address!r}: {error}") from error
    except OSError as error:
        raise JobError(f"No Dask scheduler answered at {address} in {seconds:g} s.") from error


class _Workers:
    """The cluster's workers, each of which is checked before it gets a task."""

    def __init__(
        self, connection: Connection, work: Work, workspace: Workspace, seconds: float
    ) -> None:
        sources = [source for source in work.sources if not source.in_memory]
        self._check = partial(_check_worker, workspace, sources, work.estimate)
        self._connection, self._seconds = connection, seconds
        self._loans, self._checked = loans_for([workspace.location, *sources]), set[str]()

    def threads_by_worker(self) -> dict[str, int]:
        self._connection.keep_up()
        threads: dict[str, int] = self._connection.client.nthreads()
        new = threads.keys() - self._checked
        self._checked |= new
        faults = self._faults(self._check, new)
        if faults and self.lend_credentials(faults):
            faults = self._faults(self._check, faults)
        for address, fault in faults.items():
            raise _explain_import(fault, f"The worker {address}")
        return threads

    def lend_credentials(self, workers: Collection[str] | None = None) -> bool:
        """Send the driver's credentials to some workers or to all. No task carries them."""
        if self._loans:
            chosen = self._connection.client.nthreads() if workers is None else workers
            self._faults(partial(_accept, self._loans), chosen)
        return bool(self._loans)

    def _faults(
        self, function: Callable[[Worker], None], workers: Collection[str]
    ) -> dict[str, BaseException]:
        """Run a function on workers, and return their errors. Dead ones give no answer."""
        answers: dict[str, Any] = {}
        run = partial(self._connection.client.run, worker.call, worker.version())
        if workers:
            call = partial(run, pickle.dumps(function), workers=sorted(workers), on_error="return")
            with suppress(TimeoutError):
                answers = in_background(call).result(self._seconds)
        return {
            address: answer
            for address, answer in answers.items()
            if isinstance(answer, HsimError | ImportError)
        }


def _accept(loans: dict[str, Any], _: Worker) -> None:
    accept_loans(loans)


def _check_worker(
    workspace: Workspace, sources: Sequence[Location], estimate: Estimate, dask_worker: Worker
) -> None:
    worker.refuse_unreachable(workspace, sources)
    if limit := dask_worker.memory_manager.memory_limit:
        worker.refuse_too_little_memory(estimate, dask_worker.state.nthreads, limit)


def _explain_import(error: BaseException, who: str) -> BaseException:
    if not isinstance(error, ImportError):
        return error
    return JobError(
        f"{who} cannot load hsim_dist ({error}). Install the driver's version of it on every "
        "worker and on the scheduler."
    )


class TaskQueues:
    """Hands each group of tasks to one worker, and holds no more than one group for each."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        runs = itertools.groupby(tasks, lambda task: object() if task.group is None else task.group)
        self._groups = (deque(run) for _, run in runs)
        self._next_group = next(self._groups, None)
        self._waiting: dict[str, deque[Task]] = {}

    def __bool__(self) -> bool:
        return bool(self._next_group) or any(self._waiting.values())

    def next_for(self, worker: str) -> Task:
        """Take a task for this worker. There must be one left."""
        if not self._waiting.get(worker):
            self._waiting[worker] = self._next_group or self._half_of_the_longest()
            self._next_group = next(self._groups, None)
        return self._waiting[worker].popleft()

    def _half_of_the_longest(self) -> deque[Task]:
        """Take over half of the longest queue, which also empties that of a dead worker."""
        longest = max(self._waiting.values(), key=len)
        taken = [longest.pop() for _ in range(-(-len(longest) // 2))]
        return deque(reversed(taken))


class _Attempt(NamedTuple):
    task: Task
    # The worker for whose share of the window it counts, and which it prefers if it has a group.
    address: str
    is_second_try: bool = False


class _Window:
    """The tasks that have been submitted: about two for each thread of each worker."""

    def __init__(self, submit: Callable[[Task, str], Future[Any]]) -> None:
        self._submit = submit
        self._running: dict[Future[Any], _Attempt] = {}
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._load = Counter[str]()

    def __bool__(self) -> bool:
        return bool(self._running)

    def free_slots(self, threads: Mapping[str, int]) -> list[str]:
        """List a worker's address for each task that it has room for, the idlest first."""
        slots = [
            (slot, address)
            for address, count in threads.items()
            for slot in range(self._load[address], 2 * count + 1)
        ]
        return [address for _, address in sorted(slots)]

    def start(self, attempt: _Attempt) -> None:
        future = self._submit(attempt.task, attempt.address)
        self._running[future] = attempt
        self._load[attempt.address] += 1
        future.add_done_callback(self._ended.put)

    def next_to_end(self, seconds: float) -> Future[Any] | None:
        with suppress(queue.Empty):
            if (future := self._ended.get(timeout=seconds)) in self._running:
                return future
        return None

    def remove(self, future: Future[Any]) -> _Attempt:
        attempt = self._running.pop(future)
        future.release()  # or Dask runs it again when its worker dies
        self._load[attempt.address] -= 1
        return attempt

    def rescue_stranded(self, threads: Mapping[str, int]) -> None:
        """Submit anew the tasks that prefer a dead worker, for which Dask may wait for good."""
        gone = {address for address, load in self._load.items() if load and address not in threads}
        for future, (task, address, _) in list(self._running.items()) if gone else ():
            if address in gone and task.group is not None and not future.done():
                self.start(self.remove(future)._replace(task=task._replace(group=None)))

    def close(self) -> None:
        for future in list(self._running):
            self.remove(future)


class _Dispatcher:
    """Keeps the window full, and ends the job when the cluster stops making progress."""

    def __init__(
        self,
        connection: Connection,
        workspace: Workspace,
        workers: _Workers,
        timeout: float,
        queue_timeout: float,
    ) -> None:
        self._connection, self._workspace, self._workers = connection, workspace, workers
        self._timeout, self._queue_timeout = timeout, queue_timeout
        self._threads: dict[str, int] = {}
        self._progressed = self._answered = self._had_workers = self._asked = time.monotonic()
        self._asking = in_background(workers.threads_by_worker)

    def run(self, tasks: Iterable[Task]) -> Generator[int, None, None]:
        self._progressed, waiting = time.monotonic(), TaskQueues(tasks)
        while True:
            suspects: list[Task] = []
            yield from self._stream(waiting, suspects)
            if not suspects:
                return
            # Dask blames every task that a dying worker held. Alone, only the guilty one fails.
            for task in suspects:
                guilty: list[Task] = []
                yield from self._stream(TaskQueues([task._replace(group=None)]), guilty)
                if guilty:
                    raise worker.killed_worker_error(task)

    def _stream(self, waiting: TaskQueues, suspects: list[Task]) -> Iterator[int]:
        """Run tasks until none is left, or one is suspected of killing a worker."""
        with closing(_Window(self._submit)) as window:
            while window or (waiting and not suspects):
                for address in () if suspects else window.free_slots(self._threads):
                    if not waiting:
                        break
                    window.start(_Attempt(waiting.next_for(address), address))
                if not window:  # there are no workers yet
                    time.sleep(min(time.monotonic() - self._had_workers, _POLL_SECONDS) / 5)
                    yield 0
                elif (future := window.next_to_end(_POLL_SECONDS)) is None:
                    window.rescue_stranded(self._threads)
                    yield 0
                else:
                    yield self._settle(future, window, suspects)
                self._watch()

    def _settle(self, future: Future[Any], window: _Window, suspects: list[Task]) -> int:
        """Deal with a task that has ended, and return the amount that it got done."""
        error, attempt = _error_of(future), window.remove(future)
        self._progressed = time.monotonic()
        if error is None:
            return attempt.task.amount
        if isinstance(error, KilledWorker):
            suspects.append(attempt.task)
        elif isinstance(error, JobError) and not attempt.is_second_try and self._lend():
            window.start(attempt._replace(is_second_try=True))
        else:
            with worker.explaining_failure(attempt.task):
                raise _explain_import(error, f"The task {attempt.task.name}")
        return 0

    def _lend(self) -> bool:
        """Lend credentials: a worker may have joined since the last check, or may only read."""
        with self._noticing_lost_scheduler():
            return self._workers.lend_credentials()

    def _submit(self, task: Task, address: str) -> Future[Any]:
        payload = cloudpickle.dumps(partial(worker.run_task, self._workspace, task))
        preference = {} if task.group is None else {"workers": address, "allow_other_workers": True}
        key = f"hsim-{task.name.split('-')[0]}-{uuid.uuid4().hex}"
        with self._noticing_lost_scheduler():
            future: Future[Any] = self._connection.client.submit(
                worker.call, worker.version(), payload, key=key, **preference
            )
        return future

    @contextmanager
    def _noticing_lost_scheduler(self) -> Iterator[None]:
        """Explain a broken connection. A client that knows of one raises any kind of error."""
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
        if self._asking.done() and (not self._threads or now - self._asked >= _POLL_SECONDS):
            with self._noticing_lost_scheduler():
                self._threads = self._asking.result()
            self._answered = self._asked = now
            self._asking = in_background(self._workers.threads_by_worker)
        if self._threads:
            self._had_workers = now
        elif self._connection.queued and now - self._answered < self._timeout:
            self._progressed = now
            if now - self._had_workers > self._queue_timeout:
                raise JobError(
                    f"No worker came from the batch queue in {self._queue_timeout:g} s "
                    f"(`queue_timeout`). Look at the queue and the jobs' logs. {GO_ON}"
                )
        if now - self._progressed > self._timeout:
            if now - self._answered > max(self._timeout / 2, 2 * _POLL_SECONDS):
                raise worker.timeout_error(self._timeout, "the scheduler does not answer")
            if not self._threads:
                raise worker.timeout_error(self._timeout, "the cluster has no workers")
            raise worker.timeout_error(self._timeout)


def _error_of(future: Future[Any]) -> BaseException | None:
    if future.status == "error":
        error: BaseException = future.exception()
        return error
    if future.cancelled():
        raise _scheduler_lost()
    return None


def _scheduler_lost() -> JobError:
    return JobError(f"The connection to the Dask scheduler was lost. {GO_ON}")


def in_background(function: Callable[[], T]) -> futures.Future[T]:
    """Call a function on a thread that, unlike an executor's, lets the program end."""
    outcome: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def close_quickly(*things: Any, seconds: float = 3) -> None:
    for thing in things:
        with suppress(Exception):
            in_background(thing.close).result(seconds)
