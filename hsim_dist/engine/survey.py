"""Knowing a cluster's workers: each is checked once, and lent credentials only if it needs them."""

import pickle
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Worker

from hsim_dist.engine import worker
from hsim_dist.engine.connection import Connection, in_background
from hsim_dist.errors import GO_ON, HsimError, JobError
from hsim_dist.store.backends.file_systems import accept_loans, loans_for
from hsim_dist.store.location import Location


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
