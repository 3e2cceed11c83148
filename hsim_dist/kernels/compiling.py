"""How kernels are compiled: on first call, without the GIL, and cached where that is possible.

numba's cache index has no lock, so each kernel must be called with one signature only (a read-only
array is another type). It notices edits to a kernel's own file alone, so a kernel calls no
compiled function from another file.
"""

import contextlib
import pickle
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A torn cache file or a full disk costs a compilation, not the job."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (pickle.UnpicklingError, EOFError):
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError, pickle.UnpicklingError, EOFError):
            super().save_overload(signature, data)


def kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compile a function of arrays. It checks no bounds: callers pass validated indices only."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # no folder to cache in: compile in each process
        compiled._cache = _ForgivingCache(function)
    return cast(Callable[Arguments, Returned], compiled)
