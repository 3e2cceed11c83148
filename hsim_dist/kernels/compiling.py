"""How kernels are compiled and called: on first use, without the GIL, and with one signature."""

import functools
import hashlib
import inspect
import pickle
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from hsim_dist.arrays import Floats

# How kernels are compiled: on first call, without the GIL, and once for all who share a cache.
#
# Each kernel must be called with one signature only (a read-only array is another type), since
# every further one is another wait for the user.

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# After this long, the process that is compiling is taken to be frozen.
_PATIENCE_SECONDS = 60
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IN_PLACE_OPTIONS = {**_OPTIONS, "_nrt": False}  # numba's documented switch for reference counting


def kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compile a function of arrays. It checks no bounds: callers pass validated indices only."""
    return _cached(function, _OPTIONS)


def in_place_kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A kernel that makes no array and returns none. It compiles faster, and its views are free."""
    return _cached(function, _IN_PLACE_OPTIONS)


def inner_kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """As `in_place_kernel`, for a function that only kernels call. It is cached as part of them."""
    return cast(Callable[Arguments, Returned], register_jitable(**_IN_PLACE_OPTIONS)(function))


def _cached(
    function: Callable[Arguments, Returned], options: dict[str, Any]
) -> Callable[Arguments, Returned]:
    compiled = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # no folder to cache in: compile in each process
        compiled._cache = cache = _KernelCache(function)
        compiled.compile = functools.partial(_compile_in_turn, compiled.compile, cache.lock_file)
    return cast(Callable[Arguments, Returned], compiled)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A torn cache file or a full disk costs a compilation, not the job.

    numba overlooks code that is inlined from other files, and reuses a file's name for new code, so
    a failed write leaves the old code in force. Here the name holds a digest of all the source.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _source_digest(Path(inspect.getfile(function)).parent)
        name = f"{self._impl.filename_base}-numba{numba.__version__}-{digest}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, digest)
        self.lock_file = Path(self.cache_path, f"{name}.lock")

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (pickle.UnpicklingError, EOFError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError, pickle.UnpicklingError, EOFError):
            super().save_overload(signature, data)


def _compile_in_turn(compile_or_load: Callable[[Any], Any], lock_file: Path, signature: Any) -> Any:
    """One process compiles, while the others wait and then find the code in the cache."""
    with global_compiler_lock, ExitStack() as held:  # in this order, or two threads can deadlock
        with suppress(OSError, NotImplementedError):  # some file systems have no locks
            held.enter_context(FileLock(lock_file, timeout=_PATIENCE_SECONDS))
        return compile_or_load(signature)


@functools.cache
def _source_digest(folder: Path) -> str:
    """Of all that a kernel in this folder can inline: its neighbours, and every other kernel."""
    files = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def read_only(values: Floats) -> Floats:
    """A contiguous view, so that a kernel which only reads is compiled once for all its callers."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
