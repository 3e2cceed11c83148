"""The base of all options.

An option is a field of an `Options` model. The keyword, the flag and the job file's key all come
from that field, so modules that hold such models import nothing heavy.

Type checkers cannot read a model as a function's keywords, so a `TypedDict` beside it repeats
the names. A test holds the two in step.
"""

import ast
import difflib
import functools
import inspect
import math
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from hsim_dist.errors import InputError, shorten

Function = TypeVar("Function", bound=Callable[..., Any])

# Marks for `Annotated`. In a job file, a path is relative to the file, and so is a "path or name"
# where there is such a file. An option that only Python can give has no flag.
IS_PATH, IS_PATH_OR_NAME, PYTHON_ONLY = "path", "path or name", "python only"


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, Iterable) else value


def _as_levels(value: Any) -> Any:
    """Turn levels into text. What the text means is settled once the trees' sizes are known."""
    if isinstance(value, str):
        return value
    return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)


def _as_attributes(value: Any) -> Any:
    """Turn a flag's `key=value` texts into a mapping. What is spelled as a number is one."""
    if not isinstance(value, str | tuple):
        return value
    flags = [value] if isinstance(value, str) else value
    # A comma parts two attributes only where another key follows it.
    pairs = [text.partition("=") for flag in flags for text in re.split(r",(?=[^,=]*=)", flag)]
    if not all(key.strip() and sign for key, sign, _ in pairs):
        raise ValueError("write each attribute as key=value")
    if len({key.strip() for key, _, _ in pairs}) < len(pairs):
        raise ValueError("a key is given twice")
    return {key.strip(): _as_number_or_text(text.strip()) for key, _, text in pairs}


def _as_number_or_text(text: str) -> int | float | str:
    """Accept only a number's own spelling, so that the batch 007 stays text."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(number := kind(text)) == text and math.isfinite(number):
                return number
    return text


# These are the types in which a caller may give them.
NameList = str | Iterable[str]
Levels = str | int | Iterable[int | str]

Names = Annotated[list[str], BeforeValidator(_as_list)]
Attributes = Annotated[dict[str, Any], BeforeValidator(_as_attributes)]
LevelsText = Annotated[str, BeforeValidator(_as_levels)]


@functools.cache
def _field_docstrings(module: str) -> dict[str, dict[str, str]]:
    """Read the docstring under each field of a module's classes, if its source is there."""
    found: dict[str, dict[str, str]] = {}
    with suppress(OSError, TypeError, KeyError):
        for node in ast.parse(inspect.getsource(sys.modules[module])).body:
            for pair in pairwise(node.body) if isinstance(node, ast.ClassDef) else ():
                match node, *pair:
                    case (
                        ast.ClassDef(name=model),
                        ast.AnnAssign(target=ast.Name(name)),
                        ast.Expr(ast.Constant(str(text))),
                    ):
                        found.setdefault(model, {})[name] = inspect.cleandoc(text)
    return found


class Options(BaseModel):
    """Checked options, each of which has its docstring as its help."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        # pydantic's `use_attribute_docstrings` resolves the path of every loaded module, which
        # would add a tenth of a second to a command.
        for name, text in _field_docstrings(cls.__module__).get(cls.__name__, {}).items():
            cls.model_fields[name].description = text

    @classmethod
    def checked(cls, given: Mapping[str, Any], where: str = "") -> Self:
        """Return the options, or raise one error that names the first bad one."""
        try:
            return cls.model_validate(dict(given))
        except ValidationError as error:
            fault = error.errors()[0]
        name = str(fault["loc"][0]) if fault["loc"] else ""
        if fault["type"] == "extra_forbidden":
            raise InputError(where + unknown("option", name, cls.model_fields))
        if fault["type"] == "missing":
            raise InputError(f"{where}The option {name} is required.")
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        subject = f"{name} cannot be {shorten(repr(fault['input']), 200)}: " if name else ""
        raise InputError(f"{where}{subject}{reason}.")


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Word the message for a name that is not among the valid ones."""
    choices = list(valid)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"There is no {kind} {name!r}.{hint} Choose from: {', '.join(choices)}."


def fields_of(model: type[Options]) -> dict[str, Any]:
    """Return the model's fields, its own before those that it inherits."""
    order = [name for base in model.__mro__ for name in inspect.get_annotations(base)]
    fields = sorted(model.model_fields.items(), key=lambda item: order.index(item[0]))
    return {field.alias or name: field for name, field in fields}


def takes(model: type[Options]) -> Callable[[Function], Function]:
    """Show a function's `**options` as the model's fields, in its signature and its docstring."""

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        fixed = [
            parameter
            for name, parameter in signature.parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD and name not in model.model_fields
        ]
        text = inspect.cleandoc(function.__doc__ or "") + "\n\nOther Parameters\n----------------\n"
        for name, field in fields_of(model).items():
            default = field.get_default(call_default_factory=True)
            fixed.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
            text += f"{name}\n{textwrap.indent(field.description or '', '    ')}\n"
        function.__doc__ = text
        function.__signature__ = signature.replace(parameters=fixed)  # type: ignore[attr-defined]
        return function

    return document
