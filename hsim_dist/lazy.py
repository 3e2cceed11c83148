"""What happens on first use, safely for threads: computing an attribute, and importing."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Imports on a worker's threads hold this lock. Python locks each module alone, so two threads that
# enter one package by different modules can get an error or a half-loaded module.
IMPORTING = threading.RLock()


class lazy(Generic[T]):
    """An attribute that is computed on first use.

    On Python 3.11, `functools.cached_property` holds one lock for all instances while it computes,
    which would make the workers' threads take turns at the kernels.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
