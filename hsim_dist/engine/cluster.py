"""Running tasks on a Dask cluster through a bounded window, and noticing when it stalls."""

import itertools
import pickle
import queue
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, Future, KilledWorker

from hsim_dist.engine import worker
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Runner, Task, Work
from hsim_dist.engine.worker import in_background
from hsim_dist.errors import GO_ON, HsimError, InputError, JobError
from hsim_dist.store.location import accept_loans, loans_for
from hsim_dist.store.workspace import Workspace

_POLL_SECONDS, _CLOSE_SECONDS, _CONNECT_SECONDS, _CHECK_SECONDS = 0.5, 3, 30, 60
_SCHEDULER_LOST = f"The connection to the Dask scheduler was lost. {GO_ON}"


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
        yield _Dispatcher(connection, work, workspace, timeout, options.queue_timeout).run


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


class _Dispatcher:
    """Keeps about two tasks submitted for each thread, and ends the job when the cluster stalls."""

    def __init__(
        self,
        connection: Connection,
        work: Work,
        workspace: Workspace,
        timeout: float,
        queue_timeout: float,
    ) -> None:
        self._connection, self._client = connection, connection.client
        self._work, self._workspace = work, workspace
        self._timeout, self._queue_timeout = timeout, queue_timeout
        self._loans = loans_for([workspace.location, *work.stored_sources])
        self._running: dict[Future[Any], _Attempt] = {}
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        # The number of threads at each worker's address.
        self._threads: dict[str, int] = {}
        self._progressed = self._answered = self._had_workers = time.monotonic()
        self._asking = in_background(self._checked_workers)

    def run(self, tasks: Iterable[Task]) -> Generator[int, None, None]:
        self._progressed, waiting = time.monotonic(), TaskQueues(tasks)
        try:
            while suspects := (yield from self._stream(waiting)):
                # Dask blames every task that a dying worker held. Alone, only the guilty one fails.
                for task in suspects:
                    if (yield from self._stream(TaskQueues([task._replace(group=None)]))):
                        raise worker.killed_worker_error(task)
        finally:
            for future in list(self._running):
                self._release(future)

    def _stream(self, waiting: TaskQueues) -> Generator[int, None, list[Task]]:
        """Run tasks until none is left or a worker is killed, and return the tasks under blame."""
        suspects: list[Task] = []
        while self._running or (waiting and not suspects):
            for address in self._free_slots():
                if suspects or not waiting:
                    break
                self._submit(_Attempt(waiting.next_for(address), address))
            # A job that has no workers yet looks for them more often at first.
            pause = _POLL_SECONDS if self._running else (time.monotonic() - self._had_workers) / 5
            try:
                future = self._ended.get(timeout=min(pause, _POLL_SECONDS))
            except queue.Empty:
                self._rescue_stranded()
                yield 0
            else:
                yield self._settle(future, suspects) if future in self._running else 0
            self._watch()
        return suspects

    def _free_slots(self) -> list[str]:
        """List a worker's address for each task that it has room for, the idlest first."""
        load = Counter(attempt.address for attempt in self._running.values())
        slots = [
            (slot, address)
            for address, count in self._threads.items()
            for slot in range(load[address], 2 * count + 1)
        ]
        return [address for _, address in sorted(slots)]

    def _submit(self, attempt: _Attempt) -> None:
        task, address, _ = attempt
        payload = cloudpickle.dumps(partial(worker.run_task, self._workspace, task))
        preference = {} if task.group is None else {"workers": address, "allow_other_workers": True}
        key = f"hsim-{task.name.split('-')[0]}-{uuid.uuid4().hex}"
        with self._noticing_lost_scheduler():
            future: Future[Any] = self._client.submit(
                worker.call, worker.version(), payload, key=key, **preference
            )
        self._running[future] = attempt
        future.add_done_callback(self._ended.put)

    def _release(self, future: Future[Any]) -> _Attempt:
        future.release()  # or Dask runs it again when its worker dies
        return self._running.pop(future)

    def _settle(self, future: Future[Any], suspects: list[Task]) -> int:
        """Deal with a task that has ended, and return the amount that it got done."""
        if future.cancelled():
            raise JobError(_SCHEDULER_LOST)
        error = future.exception() if future.status == "error" else None
        attempt, self._progressed = self._release(future), time.monotonic()
        if error is None:
            return attempt.task.amount
        if isinstance(error, KilledWorker):
            suspects.append(attempt.task)
        elif isinstance(error, JobError) and self._loans and not attempt.is_second_try:
            # A worker may have joined since the last check, or its own credentials may only read.
            with self._noticing_lost_scheduler():
                self._faults(self._client.nthreads(), accept_loans, self._loans)
            self._submit(attempt._replace(is_second_try=True))
        else:
            with worker.explaining_failure(attempt.task):
                raise _explain_import(error, f"The task {attempt.task.name}")
        return 0

    def _rescue_stranded(self) -> None:
        """Submit anew the tasks that prefer a dead worker, for which Dask may wait for good."""
        for future, (task, address, _) in list(self._running.items()):
            if address not in self._threads and task.group is not None and not future.done():
                self._submit(self._release(future)._replace(task=task._replace(group=None)))

    def _watch(self) -> None:
        now = time.monotonic()
        if self._asking.done() and (not self._threads or now - self._answered >= _POLL_SECONDS):
            with self._noticing_lost_scheduler():
                self._threads = self._asking.result()
            self._answered, self._asking = now, in_background(self._checked_workers)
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

    def _checked_workers(self) -> dict[str, int]:
        """Count each worker's threads, and check the new workers before they get a task."""
        self._connection.keep_up()
        threads: dict[str, int] = self._client.nthreads()
        if new := threads.keys() - self._threads.keys():
            check = (worker.refuse_unreachable, self._workspace, self._work.stored_sources)
            if (faults := self._faults(new, *check)) and self._loans:
                self._faults(faults, accept_loans, self._loans)  # no task carries credentials
                faults = self._faults(faults, *check)
            for address, fault in faults.items():
                raise _explain_import(fault, f"The worker {address}")
            for facts in self._client.scheduler_info(n_workers=-1)["workers"].values():
                if facts["memory_limit"]:
                    room = facts["nthreads"], facts["memory_limit"], facts["host"]
                    worker.refuse_too_little_memory(self._work.estimate, *room)
        return threads

    def _faults(
        self, addresses: Collection[str], function: Callable[..., None], *arguments: object
    ) -> dict[str, BaseException]:
        """Call a function on workers, and return their errors. Dead ones give no answer."""
        call = (worker.call, worker.version(), pickle.dumps(partial(function, *arguments)))
        run = partial(self._client.run, *call, workers=sorted(addresses), on_error="return")
        with suppress(TimeoutError):
            answers = in_background(run).result(min(_CHECK_SECONDS, self._timeout / 2))
            return {at: e for at, e in answers.items() if isinstance(e, HsimError | ImportError)}
        return {}

    @contextmanager
    def _noticing_lost_scheduler(self) -> Iterator[None]:
        """Explain a broken connection. A client that knows of one raises any kind of error."""
        try:
            yield
        except HsimError:
            raise
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise JobError(_SCHEDULER_LOST) from error
            raise


def close_quickly(*things: Any) -> None:
    """Close a client or a cluster, without waiting long for a scheduler that is frozen."""
    for thing in things:
        with suppress(Exception):
            in_background(thing.close).result(_CLOSE_SECONDS)
