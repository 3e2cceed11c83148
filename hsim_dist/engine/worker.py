"""What runs on a worker."""

import functools
import hashlib
import pickle
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from threadpoolctl import ThreadpoolController

import hsim_dist
from hsim_dist.errors import JobError
from hsim_dist.importing import IMPORTING

_lock, _blas_limit = threading.Lock(), ExitStack()
_running = 0


@contextmanager
def one_library_thread() -> Iterator[None]:
    """BLAS has one setting for the process, which the last task to end restores. OpenMP has one
    for each thread."""
    global _running
    with _lock:
        libraries = _libraries(len(sys.modules))
        if not _running:
            _blas_limit.enter_context(libraries.select(user_api="blas").limit(limits=1))
        _running += 1
    try:
        with libraries.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _blas_limit.close()


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


# What runs on a worker.
#
# Work arrives as bytes and is unpickled only after the version check. That also spares the
# scheduler from importing the rest of the package.


def version() -> str:
    """The release and a digest of the code, since two checkouts can share a release number."""
    return f"{hsim_dist.__version__} (code {_CODE_DIGEST})"


def call(driver_version: str, payload: bytes, dask_worker: object = None) -> None:
    """`Client.run` fills in `dask_worker`, which is then passed on."""
    if version() != driver_version:
        raise JobError(
            f"A worker on {socket.gethostname()} runs hsim_dist version {version()}, and the "
            f"driver {driver_version}. Install one version everywhere, and restart the workers."
        )
    with IMPORTING:  # a worker that joins late gets its check and its first task at once
        work = pickle.loads(payload)
    work(*([] if dask_worker is None else [dask_worker]))


def _code_digest() -> str:
    digest = hashlib.sha256()
    for file in sorted(Path(hsim_dist.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:8]


# Taken on import, so that it tells of the code in memory and not of a later upgrade on disk.
_CODE_DIGEST = _code_digest()
