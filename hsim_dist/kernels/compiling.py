"""How kernels are compiled: on first use, without the GIL, and once for all who share a cache.

Call each kernel with one signature only (a read-only array is another type), since every further
one is another wait for the user.
"""

import functools
import gc
import hashlib
import inspect
import os
import pickle
import re
import sys
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import cloudpickle
import numba
import numpy as np
from numba.extending import register_jitable

from hsim_dist.arrays import Floats

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# Every kernel of the modules that have been imported.
KERNELS: list[Any] = []

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IN_PLACE_OPTIONS = {**_OPTIONS, "_nrt": False}  # numba's documented switch for reference counting
# After this long, another process that is compiling is taken to be frozen.
_PATIENCE_SECONDS = 60
_IMPORT = re.compile(r"^from (hsim_dist[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_COMPILING = threading.RLock()


def kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compile a function of arrays. It checks no bounds, so callers pass validated indices only."""
    return cast(Callable[Arguments, Returned], _dispatcher(function, _OPTIONS))


def in_place_kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compile a function that makes no array and returns none, which is quicker to compile."""
    return cast(Callable[Arguments, Returned], _dispatcher(function, _IN_PLACE_OPTIONS))


def inner_kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Mark an in-place function that only kernels call. It is compiled and cached as their part."""
    return cast(Callable[Arguments, Returned], register_jitable(**_IN_PLACE_OPTIONS)(function))


def read_only(values: Floats) -> Floats:
    """Return a contiguous, read-only view, so that a kernel has one signature for all callers."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def _dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    with _compiler_enabled():
        dispatcher = numba.njit(nogil=True, **options)(function)
    dispatcher._cache = cache = _Cache(function, options)
    load_or_compile = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        with _compiler_enabled(), _collector_paused(), cache.lock(signature, dispatcher.targetctx):
            return load_or_compile(signature)

    dispatcher.compile = compile_in_turn
    KERNELS.append(dispatcher)
    return dispatcher


@contextmanager
def _compiler_enabled() -> Iterator[None]:
    """Override NUMBA_DISABLE_JIT, since kernels hold vector instructions that Python cannot run."""
    with _COMPILING:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the garbage collector from searching the compiler's many objects again and again."""
    with ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


class _Cache:
    """A kernel's machine code, in a file whose name is a digest of all that went into it.

    numba's own cache overlooks code that comes from other files, cannot use a read-only folder,
    and imports the whole compiler to load one function. This class is the only user of numba's
    private parts. If they change, or a file is torn or unreadable, the kernel is compiled again.
    """

    # The folder that the code came from or went to, which numba's `stats` show.
    cache_path: Path | None = None

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._file = function, Path(inspect.getfile(function))
        # The digest is taken now, so that it tells of the code in memory and not of an upgrade.
        self._key = (_source_digest(self._file), function.__qualname__, options)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context):
            with suppress(Exception):
                saved = zlib.decompress(path.read_bytes())  # zlib has a checksum
                if b"NRT_" in saved:  # the code calls numba's allocator
                    numba.core.runtime.nrt.rtsys.initialize(context)
                compiled = numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(saved))
                self.cache_path = path.parent
                return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses in this process
            return
        for path in self._paths(signature, compiled.target_context):
            partial = path.with_suffix(f".{uuid.uuid4().hex}")
            with suppress(Exception), ExitStack() as stack:
                stack.callback(partial.unlink, missing_ok=True)
                path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(zlib.compress(cloudpickle.dumps(compiled._reduce()), 1))
                self.cache_path = partial.replace(path).parent
                return

    @contextmanager
    def lock(self, signature: Any, context: Any) -> Iterator[None]:
        """Let one process compile, while the others wait and then find the code in the cache."""
        paths = self._paths(signature, context)
        with ExitStack() as held:
            for path in [] if any(map(os.path.exists, paths)) else paths:
                from filelock import FileLock, Timeout

                with suppress(OSError, NotImplementedError):  # some file systems have no locks
                    with suppress(Timeout):
                        held.enter_context(FileLock(path.with_suffix(".lock"), _PATIENCE_SECONDS))
                    break
            yield

    def _paths(self, signature: Any, context: Any) -> list[Path]:
        """List where the code may be. It is saved in the first of these that can be written."""
        closure = [cell.cell_contents for cell in self._function.__closure__ or ()]
        versions = (sys.implementation.cache_tag, numba.__version__, numba.config.BOUNDSCHECK)
        facts = (self._key, closure and cloudpickle.dumps(closure), signature, versions)
        digest = hashlib.sha256(repr((facts, context.codegen().magic_tuple())).encode())
        name = f"{self._file.stem}.{self._function.__name__.strip('<>')}-{digest.hexdigest()[:20]}"
        folders = [self._file.parent / "__pycache__"]
        with suppress(RuntimeError):  # a user may have no home
            caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            folders.append(Path(caches, "hsim_dist"))
        chosen = numba.config.CACHE_DIR
        return [Path(folder, f"{name}.kernel") for folder in ([chosen] if chosen else folders)]


@functools.cache
def _source_digest(file: Path) -> str:
    """Hash a file and every file of the package that it imports, directly or through others."""
    files = [file]
    for importer in files:
        files += [imported for imported in _read_source(importer)[1] if imported not in files]
    return hashlib.sha256(b"".join(_read_source(each)[0] for each in files)).hexdigest()


@functools.cache
def _read_source(file: Path) -> tuple[bytes, list[Path]]:
    """Return a file's digest and the package's files that it imports, this one aside."""
    source = file.read_bytes()
    names = [
        name
        for module, members in _IMPORT.findall(source.decode())
        for name in (module, *(f"{module}.{member}" for member in re.findall(r"\w+", members)))
    ]
    modules = [sys.modules[name] for name in names if name in sys.modules and name != __name__]
    files = [Path(module.__file__) for module in modules if module.__file__]
    return hashlib.sha256(source).digest(), list(dict.fromkeys(files))
