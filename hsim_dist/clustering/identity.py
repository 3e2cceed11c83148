"""A digest by which a store recognises the user's own clusterer.

It covers what decides the result: a function's code and the values and helpers that it refers to,
or an estimator's class and parameters. It leaves out what changes between runs, such as addresses,
line numbers and file names. The digest is all that is stored, so a store holds nothing to run.
"""

import dis
import hashlib
import importlib.util
import logging
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
# What Python itself notes in a class.
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__annotations__"),
    *("__slotnames__", "__dataclass_fields__", "__static_attributes__", "_abc_impl"),
}


def clusterer_digest(clusterer: Any) -> str:
    if hasattr(clusterer, "get_params"):  # it is cloned, so what it was fitted to does not count
        clusterer = type(clusterer), clusterer.get_params(deep=False)
    return _Digester().digest(clusterer).hex()[:16]


def own_code_in(clusterer: Any) -> list[CodeType]:
    """The code that it may run, other than that of libraries."""
    digester = _Digester()
    digester.digest(clusterer)
    return [value for value, _ in digester.seen.values() if isinstance(value, CodeType)]


def is_installed(module_name: str) -> bool:
    """Whether the module belongs to Python or to a library, and is not the user's own."""
    if module_name.partition(".")[0] == "hsim_dist":
        return True
    if module_name == "__main__" or module_name not in sys.modules:
        return False
    module = sys.modules[module_name]
    file = getattr(module, "__file__", None)
    return _are_in_libraries([file] if file else getattr(module, "__path__", None))


class _Digester:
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


def _function_parts(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            yield cell.cell_contents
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
        if (
            isinstance(value, ModuleType)
            and not is_installed(value.__name__)
            and value not in opened
        ):
            opened.add(value)
            waiting += [vars(value)[name] for name in sorted(attributes & vars(value).keys())]


def _own_imports(function: FunctionType, steps: list[dis.Instruction]) -> Iterator[ModuleType]:
    """The user's modules that the function imports as it runs. Libraries are left unloaded."""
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
    return _are_in_libraries(
        [spec.origin] if spec.has_location else spec.submodule_search_locations
    )


def _are_in_libraries(paths: Iterable[Any] | None) -> bool:
    """A built-in module has no path."""
    homes = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return all(any(Path(path).is_relative_to(home) for home in homes) for path in paths or ())


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Also those of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _class_parts(kind: type) -> Iterator[Any]:
    if is_installed(kind.__module__):
        # Libraries move classes between their private modules.
        yield from (kind.__module__.partition(".")[0], kind.__qualname__)
    else:
        yield kind.__bases__
        yield {name: item for name, item in vars(kind).items() if name not in _BOOKKEEPING}


def _state_parts(value: Any) -> Iterator[Any]:
    """What a copy would be made from. An object that cannot be copied is known by its class."""
    yield type(value)
    with suppress(TypeError):
        recipe = value.__reduce_ex__(4)
        for part in [recipe] if isinstance(recipe, str) else recipe:
            yield list(part) if isinstance(part, Iterator) else part
