"""A client as the driver holds it, and ways to use it that a frozen scheduler cannot block."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client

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
