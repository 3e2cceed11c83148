"""A connection to a Dask scheduler, and waiting on one that may never answer."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client

T = TypeVar("T")


@dataclass(frozen=True)
class Connection:
    client: Client
    # Whether having no workers means waiting in a batch queue.
    queued: bool = False
    # It is called often while a job runs, and replaces batch jobs that have ended.
    keep_up: Callable[[], None] = lambda: None


def in_background(function: Callable[[], T]) -> Future[T]:
    """Call a function on a thread that, unlike an executor's, lets the program end."""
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
