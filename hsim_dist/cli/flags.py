"""Click parameters made from an options model. The model, not Click, checks the values."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click

from hsim_dist.options import IS_PATH, PYTHON_ONLY, Options, fields_of


def flags_of(model: type[Options]) -> Iterator[click.Option]:
    for name, field in fields_of(model).items():
        if PYTHON_ONLY in field.metadata:
            continue
        flag, text = name.replace("_", "-"), " ".join(field.description.split())
        if field.annotation in (bool, bool | None):
            negation = "" if field.default is False else f"/--no-{flag}"
            yield click.Option(
                [f"--{flag}{negation}"], is_flag=True, default=field.default, help=text
            )
            continue
        if get_origin(field.annotation) is dict:
            yield click.Option([f"--{flag}"], multiple=True, metavar="KEY=VALUE", help=text)
            continue
        default = ",".join(field.default) if isinstance(field.default, list) else field.default
        text += f"  [default: {default}]" if default not in (None, "") else ""
        metavar = "PATH" if IS_PATH in field.metadata else _metavar(field.annotation)
        yield click.Option(
            [f"--{flag}"], multiple=True, metavar=metavar, help=text, callback=_joiner(metavar)
        )


def given(context: click.Context) -> dict[str, Any]:
    """Return what the user typed, without the defaults."""
    typed = click.core.ParameterSource.COMMANDLINE
    return {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is typed
    }


def _joiner(metavar: str) -> Any:
    """Join the values of a list's flag. Refuse any other flag twice, which would lose a value."""

    def join(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str:
        if metavar != "LIST" and len(set(values)) > 1:
            raise click.BadParameter("given twice, with different values.")
        return ",".join(dict.fromkeys(values))

    return join


def _metavar(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _metavar(next(argument for argument in arguments if argument is not NoneType))
    if origin is Literal:
        return f"[{'|'.join(map(str, arguments))}]"
    return {list: "LIST", int: "INTEGER", float: "NUMBER"}.get(origin or annotation, "TEXT")
