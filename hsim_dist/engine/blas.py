"""Tasks run side by side, so the libraries within one keep to a single thread."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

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
