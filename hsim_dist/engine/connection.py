"""The driver's connection to a Dask scheduler, and what it knows of the workers."""

import pickle
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from distributed import Client, Worker
from distributed.security import Security

from hsim_dist.engine import worker
from hsim_dist.errors import GO_ON, HsimError, JobError
from hsim_dist.store.location import Location, accept_loans, loans_for

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
# Without its own address, Dask's HTTP server listens on every interface.
HTTP_ON_LOOPBACK = f"{LOOPBACK}:0"


@dataclass(frozen=True)
class Connection:
    client: Client
    # Whether having no workers means waiting in a batch queue.
    queued: bool = False
    keep_up: Callable[[], None] = lambda: None


def in_background(function: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread does not hold up the end of the program."""
    outcome: Future[T] = Future()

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


def security_on_loopback() -> Security | None:
    """Keys made for this run: a site's own may be readable on its compute nodes only."""
    return Security.temporary() if Security().require_encryption else None


def security_across_machines() -> Security | None:
    """The site's certificates if it has any, since the workers can then read them too."""
    configured = Security()
    if configured.require_encryption and configured.get_tls_config_for_role("worker")["ca_file"]:
        return configured
    return security_on_loopback()


class Survey:
    """`check` runs on a worker and raises if that worker is unfit for a job on these `stores`."""

    def __init__(
        self,
        connection: Connection,
        check: Callable[[Worker], None],
        stores: Sequence[Location],
        seconds: float,
    ) -> None:
        self._connection, self._check, self._seconds = connection, check, seconds
        self._loans, self._checked = loans_for(stores), set[str]()

    def threads_by_worker(self) -> dict[str, int]:
        self._connection.keep_up()
        threads: dict[str, int] = self._connection.client.nthreads()
        new = threads.keys() - self._checked
        self._checked |= new
        faults = self._faults(self._check, new)
        if faults and self.lend_credentials(faults):
            faults = self._faults(self._check, faults)
        for address, fault in faults.items():
            raise explained(fault, f"The worker {address}")
        return threads

    def lend_credentials(self, workers: Collection[str] | None = None) -> bool:
        """To some workers or to all, if the driver was given any. They never go with a task."""
        if self._loans:
            chosen = self._connection.client.nthreads() if workers is None else workers
            self._faults(partial(_accept, self._loans), chosen)
        return bool(self._loans)

    def _faults(
        self, function: Callable[[Worker], None], workers: Collection[str]
    ) -> dict[str, BaseException]:
        """Without the workers that died or froze meanwhile, which are the scheduler's to drop."""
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
