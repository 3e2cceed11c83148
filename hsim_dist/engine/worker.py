"""What runs on a worker, be it a thread, a local process or a Dask worker.

Work reaches another process as bytes, and is unpickled only after the version check. That also
spares a Dask scheduler from importing the rest of the package.
"""

from __future__ import annotations

import functools
import hashlib
import pickle
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from threadpoolctl import ThreadpoolController

import hsim_dist
from hsim_dist.errors import GO_ON, InputError, JobError, OutOfMemoryError
from hsim_dist.lazy import IMPORTING
from hsim_dist.limits import format_bytes

if TYPE_CHECKING:
    from hsim_dist.engine.tasks import Estimate, Task
    from hsim_dist.store.location import Location
    from hsim_dist.store.workspace import Workspace

T = TypeVar("T")

_MORE_MEMORY = f"Give each worker more, or use fewer. {GO_ON}"

_lock, _blas_limit = threading.Lock(), ExitStack()
_running = 0


def run_task(workspace: Workspace, task: Task) -> None:
    with one_library_thread():
        workspace.run(task.name, task.run)


@contextmanager
def one_library_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, since the job has a worker for each CPU.

    BLAS has one setting for the process, which the last task to end restores. OpenMP has one for
    each thread.
    """
    global _running
    with _lock:
        blas, openmp = _libraries(len(sys.modules))
        if not _running:
            _blas_limit.enter_context(blas.limit(limits=1))
        _running += 1
    try:
        with openmp.limit(limits=1):
            yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _blas_limit.close()


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> tuple[ThreadpoolController, ThreadpoolController]:
    """Find the loaded libraries. That takes milliseconds, so it is repeated only after imports."""
    loaded = ThreadpoolController()
    return loaded.select(user_api="blas"), loaded.select(user_api="openmp")


@contextmanager
def explaining_failure(task: Task) -> Iterator[None]:
    """Turn a lack of memory or a fault of the system into an error after which a job resumes."""
    try:
        yield
    except MemoryError as error:
        raise OutOfMemoryError(f"The task {task.name} ran out of memory. {_MORE_MEMORY}") from error
    except OSError as error:
        raise JobError(f"The task {task.name} failed: {error}. {GO_ON}") from error


def killed_worker_error(task: Task) -> JobError:
    return OutOfMemoryError(
        f"The task {task.name} killed its worker again and again, most likely by running out of "
        f"memory. {_MORE_MEMORY}"
    )


def timeout_error(seconds: float, cause: str = "a worker may be stuck") -> JobError:
    return JobError(f"No progress for {seconds:g} s (`timeout`): {cause}. {GO_ON}")


def refuse_too_little_memory(estimate: Estimate, threads: int, limit: int, host: str) -> None:
    if estimate.worker_bytes * threads > limit:
        fewer = "Use fewer workers. " if estimate.worker_bytes <= limit else ""
        raise InputError(
            f"This job needs about {format_bytes(estimate.worker_bytes)} of memory for each worker "
            f"({threads} on {host}), and {format_bytes(limit)} is there. "
            f"{fewer}{estimate.less_memory}"
        )


def refuse_unreachable(workspace: Workspace, sources: Sequence[Location]) -> None:
    """Check that a worker in another process sees the output and the stores that tasks read."""
    for location in (workspace.location, *sources):
        if not (workspace if location is workspace.location else location).is_reachable():
            raise JobError(
                f"A worker on {socket.gethostname()} cannot see {location}. The stores must be on "
                "storage that the driver and all workers reach under the same name; with out=None, "
                "that goes for the temporary folder (TMPDIR)."
            )


def in_background(function: Callable[[], T]) -> Future[T]:
    """Call a function on a thread that, unlike an executor's, lets an interrupted program end."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def version() -> str:
    """Return the release and a digest of the code, since two checkouts can share a number."""
    return f"{hsim_dist.__version__} (code {_CODE_DIGEST})"


def call(driver_version: str, payload: bytes) -> None:
    """Unpickle a function and call it. Every release has this, to tell a driver of its version."""
    if version() != driver_version:
        raise JobError(
            f"A worker on {socket.gethostname()} runs hsim_dist version {version()}, and the "
            f"driver {driver_version}. Install one version everywhere, and restart the workers."
        )
    with IMPORTING:  # a worker that joins late gets its check and its first task at once
        work = pickle.loads(payload)
    work()


def _code_digest() -> str:
    digest = hashlib.sha256()
    for file in sorted(Path(hsim_dist.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:8]


# It is taken on import, so that it tells of the code in memory and not of a later upgrade on disk.
_CODE_DIGEST = _code_digest()
