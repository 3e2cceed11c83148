"""Reading the user's own code, to recognise it again and to send it to the workers.

A digest covers what decides the result: a function's code and the values and helpers that it refers
to, or an estimator's class and parameters. It leaves out what changes between runs, such as
addresses, line numbers and file names. Only the digest is stored, so a store holds nothing to run.
"""

import copyreg
import dis
import hashlib
import importlib.util
import inspect
import io
import logging
import marshal
import pickle
import site
import sys
import sysconfig
import threading
from collections import ChainMap, UserDict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
# cloudpickle has one list of the modules that it sends by value.
_REGISTERING = threading.Lock()
# Python itself notes these in a class.
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__annotations__"),
    *("__slotnames__", "__dataclass_fields__", "__static_attributes__", "_abc_impl"),
}


class Reading(NamedTuple):
    """A clusterer's digest, and the modules in it that belong to no library."""

    digest: str
    # Stores of format 2 know the clusterer by this one, which tells fewer clusterers apart.
    former_digest: str
    former_is_weak: bool
    own_modules: list[ModuleType]


def read_code(clusterer: Any) -> Reading:
    """Read a function, or an estimator that is not fitted."""
    digester, outline = _Digester(), clusterer
    digest = digester.digest_with_modules(clusterer).hex()[:10]
    if hasattr(clusterer, "get_params"):
        outline = type(clusterer), clusterer.get_params(deep=False)
    met = [value for value, _ in digester.seen.values()]
    homes = {each.__module__ for each in met if isinstance(each, FunctionType | type)}
    homes |= {each.__name__ for each in met if isinstance(each, ModuleType)}
    modules = [sys.modules[name] for name in homes & sys.modules.keys() if not is_installed(name)]
    former = _PlainDigester().digest(outline).hex()[:16]
    return Reading(digest, former, any(map(_was_overlooked, met)), modules)


def _was_overlooked(value: Any) -> bool:
    """Tell whether it holds settings that the plain rules miss: it has attributes, or wraps."""
    if isinstance(value, FunctionType):
        return bool(vars(value).keys() - {"__wrapped__"}) and not _is_from_library(value)
    is_own = isinstance(value, partial) or not is_installed(type(value).__module__)
    return is_own and "__wrapped__" in getattr(value, "__dict__", {})


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the names of the code's files, which cloudpickle drops and a traceback needs."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)

    @classmethod
    def dumps(cls, value: Any) -> bytes:
        cls(file := io.BytesIO()).dump(value)
        return file.getvalue()


def pickled(clusterer: Any, own_modules: Iterable[ModuleType]) -> tuple[bytes, bool]:
    """Pickle it with the code of the user's modules, which a worker may lack or hold outdated.

    Also tells whether that code could be included.
    """
    with _REGISTERING:
        listed = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in own_modules if module.__name__ not in listed]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            # A module that holds a lock, say, can only be imported by the worker.
            with suppress(Exception):
                return _Pickler.dumps(clusterer), True
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
        return _Pickler.dumps(clusterer), False


def private_copy(clusterer: Any) -> Any:
    """Copy it with its values, so that a run which fills a cache does not change its digest.

    Classes are shared, since unpickling one in this process would rewrite the user's own.
    """
    classes: list[type] = []

    class Pickler(_Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, type):
                return None
            classes.append(value)
            return len(classes) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> type:
            return classes[number]

    return Unpickler(io.BytesIO(Pickler.dumps(clusterer))).load()


def is_installed(module_name: Any) -> bool:
    """Tell whether the module belongs to Python or to a library, and is not the user's own."""
    # Some of Cython's classes have a descriptor in place of their module's name.
    if not isinstance(module_name, str) or module_name.partition(".")[0] == "hsim_dist":
        return True
    if module_name == "__main__" or module_name not in sys.modules:
        return False
    module = sys.modules[module_name]
    file = getattr(module, "__file__", None)
    return _are_in_libraries([file] if file else getattr(module, "__path__", None))


class _PlainDigester:
    """Digests a value from its parts, by the rules that suit most values."""

    def __init__(self) -> None:
        # The objects are kept too, so that no other takes an address over.
        self.seen: dict[int, tuple[Any, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return hashlib.sha256(repr(value).encode()).digest()
        if id(value) not in self.seen:
            self.seen[id(value)] = value, b"refers to itself"
            parts = [self.digest(part) for part in self._parts(value)]
            whole = hashlib.sha256(b"".join([type(value).__name__.encode(), *parts]))
            self.seen[id(value)] = value, whole.digest()
        return self.seen[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, ModuleType | logging.Logger):
            yield getattr(value, "__name__", None)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
        elif isinstance(value, FunctionType):
            yield from _function_parts(value)
        elif isinstance(value, type):
            yield from _class_parts(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield from (str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest())
        elif type(value) in (list, tuple):
            yield from value
        elif isinstance(value, Set):
            yield from sorted(map(self.digest, value))
        elif isinstance(value, Mapping):
            yield from sorted(self.digest(key) + self.digest(item) for key, item in value.items())
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(getattr(value, "__wrapped__", None), FunctionType):
            yield value.__wrapped__  # static and class methods, caches and compiled functions
        else:
            yield from _state_parts(value)


class _Digester(_PlainDigester):
    """Adds what the plain rules overlook, and leaves out what an upgrade of a library changes."""

    def digest_with_modules(self, clusterer: Any) -> bytes:
        """Also digest what the code may read from an own module that it holds as a value.

        A function's parts already cover the modules that it knows by a global name.
        """
        digest, read = self.digest(clusterer), set[tuple[str, str]]()
        while True:
            met = [value for value, _ in self.seen.values()]
            held = [item for each in met if type(each) in (list, tuple) for item in each]
            held += [
                item for each in met if isinstance(each, FunctionType) for item in _cells(each)
            ]
            codes = (each for each in met if isinstance(each, CodeType))
            steps = (step for code in codes for step in dis.get_instructions(code))
            names = {step.argval for step in steps if step.opname in _ATTRIBUTE_READS}
            members = {
                (module.__name__, name): vars(module)[name]
                for module in held
                if isinstance(module, ModuleType) and not is_installed(module.__name__)
                for name in names & vars(module).keys()
                if not name.startswith("__")
            }
            if not (new := sorted(members.keys() - read)):
                return digest
            read.update(new)
            digest = self.digest([digest, *(members[key] for key in new)])

    def _parts(self, value: Any) -> Iterator[Any]:
        is_own = not is_installed(type(value).__module__)
        if isinstance(value, FunctionType) and _is_from_library(value):
            yield from (value.__module__.partition(".")[0], value.__qualname__)
        elif isinstance(value, FunctionType):
            yield from (*_function_parts(value), vars(value))
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, partial):
            yield from (type(value), value.func, value.args, value.keywords)
        elif type(value) in (dict, MappingProxyType, ChainMap, UserDict):
            yield from value.items()
        elif reducer := copyreg.dispatch_table.get(type(value)):  # patterns and NumPy's ufuncs
            yield reducer(value)
        elif isinstance(value, type | ModuleType):
            yield from super()._parts(value)
        elif hasattr(type(value), "get_params"):
            yield from (type(value), sorted(self._settings(value)))
        elif is_own or (isinstance(value, dict | np.ndarray) and type(value) is not np.ndarray):
            yield from _state_parts(value)
        else:
            yield from super()._parts(value)

    def _settings(self, estimator: Any) -> Iterator[tuple[str, Any]]:
        """Yield what an estimator has learnt, and the parameters that are not at their defaults."""
        defaults = inspect.signature(type(estimator).__init__).parameters
        held = estimator.get_params(deep=False) | getattr(estimator, "__dict__", {})
        for name, value in held.items():
            if name not in defaults or self.digest(value) != self.digest(defaults[name].default):
                yield name, value


def _is_from_library(function: FunctionType) -> bool:
    """Tell whether a library has this very function under its name. A wrapper only borrows that."""
    with suppress(AttributeError, KeyError):
        module: Any = sys.modules[function.__module__]
        named = reduce(getattr, function.__qualname__.split("."), module)
        return named is function and is_installed(function.__module__)
    return False


def _cells(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            yield cell.cell_contents


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from _cells(function)
    home = function.__globals__.get("__name__", "")
    if is_installed(home):
        yield from (home, function.__qualname__)
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    steps = [step for step in _instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
    attributes = {step.argval for step in steps if step.opname in _ATTRIBUTE_READS}
    names = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
    waiting = [*map(function.__globals__.get, names), *_own_imports(function, steps)]
    opened = set()
    for value in waiting:
        yield value
        is_own_module = isinstance(value, ModuleType) and not is_installed(value.__name__)
        if is_own_module and value not in opened:
            opened.add(value)
            waiting += [vars(value)[name] for name in sorted(attributes & vars(value).keys())]


def _own_imports(function: FunctionType, steps: list[dis.Instruction]) -> Iterator[ModuleType]:
    """Yield the user's modules that the function imports as it runs. Libraries stay unloaded."""
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(Exception):  # the function will report it, with its traceback
                if level.argval or not _is_library(step.argval.partition(".")[0]):
                    scope = function.__globals__
                    yield __import__(step.argval, scope, None, members.argval, level.argval)


def _is_library(package: str) -> bool:
    spec = importlib.util.find_spec(package)
    if spec is None or package == "hsim_dist":
        return True
    paths = [spec.origin] if spec.has_location else spec.submodule_search_locations
    return _are_in_libraries(paths)


def _are_in_libraries(paths: Iterable[Any] | None) -> bool:
    """A built-in module has no path."""
    homes = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return all(any(Path(path).is_relative_to(home) for home in homes) for path in paths or ())


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield its instructions, and those of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _class_parts(kind: type) -> Iterator[Any]:
    if is_installed(kind.__module__):
        # Libraries move classes between their private modules.
        yield from (str(kind.__module__).partition(".")[0], kind.__qualname__)
    else:
        yield kind.__bases__
        yield {name: item for name, item in vars(kind).items() if name not in _BOOKKEEPING}


def _state_parts(value: Any) -> Iterator[Any]:
    """Yield what a copy is made from. An object that cannot be copied is known by its class."""
    yield type(value)
    with suppress(TypeError):
        recipe = value.__reduce_ex__(4)
        for part in [recipe] if isinstance(recipe, str) else recipe:
            yield list(part) if isinstance(part, Iterator) else part
