"""The `hsim` command. A command's options, and all that is slow to import, load when it is used."""

import gc
import importlib
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import FrameType, NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn, Union, get_args, get_origin

import click

from hsim_dist import __version__
from hsim_dist.cli.verbs import VERBS, perform
from hsim_dist.errors import GO_ON, HsimError, HsimWarning, log

if TYPE_CHECKING:
    from hsim_dist.options import Options

_HELP = {
    **{name: verb.help for name, verb in VERBS.items()},
    "run": "Run the steps of a TOML job file.",
    "compile": "Compile every kernel now, for an image or a shared install.",
}
_GRACE_SECONDS = 8
_KEYWORD = re.compile(r"`([a-z][a-z_]*)(?:=([^`]+))?`")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HELP)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_HELP.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "compile":
            return click.Command("compile", callback=_compile, help=_HELP["compile"])
        if cmd_name == "run":
            from hsim_dist.engine.options import RunOptions

            parameters = [click.Argument(["job"], metavar="JOB.toml"), *_flags_of(RunOptions)]
            text = f"{_HELP['run']} Flags take the place of what the file says."
            return click.Command("run", params=parameters, callback=_run, help=text)
        return _verb_command(cmd_name) if cmd_name in VERBS else None


def _verb_command(name: str) -> click.Command:
    verb = VERBS[name]
    count = -1 if verb.takes_several else 1
    path_flag = partial(click.Option, metavar="PATH", required=True)
    paths = [
        click.Argument([verb.source], metavar=verb.metavar, nargs=count, required=True),
        *(path_flag([f"--{path}"], help=text) for path, text in verb.needs.items()),
        *([path_flag(["-o", "--out"], help=verb.out_help)] if verb.out_help else []),
    ]

    def callback(**values: Any) -> None:
        given_paths = {str(path.name): values.pop(str(path.name)) for path in paths}
        options = _typed(values)
        if "result" in (verb.makes, verb.source):
            verb.model.checked(options)  # a mistake is named before the slow imports
            _keep_xarray_from_dask()
        perform(name, given_paths, options)

    parameters = [*paths, *_flags_of(verb.model)]
    return click.Command(name, params=parameters, callback=callback, help=verb.help)


def _run(job: str, **values: Any) -> None:
    from hsim_dist.cli.job_file import run_job_file

    _keep_xarray_from_dask()
    run_job_file(job, _typed(values))


def _compile() -> None:
    from hsim_dist.cli.warm_up import compile_kernels

    compile_kernels()


def _flags_of(model: "type[Options]") -> Iterator[click.Option]:
    """Make a flag for each field. The model, not Click, checks the values."""
    from hsim_dist.options import IS_PATH, PYTHON_ONLY, fields_of

    for name, field in fields_of(model).items():
        if PYTHON_ONLY in field.metadata:
            continue
        flag, text = name.replace("_", "-"), " ".join(field.description.split())
        if field.annotation in (bool, bool | None):
            names = f"--{flag}" if field.default is False else f"--{flag}/--no-{flag}"
            yield click.Option([names], is_flag=True, default=field.default, help=text)
        elif get_origin(field.annotation) is dict:
            yield click.Option([f"--{flag}"], multiple=True, metavar="KEY=VALUE", help=text)
        else:
            default = ",".join(field.default) if isinstance(field.default, list) else field.default
            text += f"  [default: {default}]" if default not in (None, "") else ""
            metavar = "PATH" if IS_PATH in field.metadata else _metavar(field.annotation)
            yield click.Option(
                [f"--{flag}"], multiple=True, metavar=metavar, help=text, callback=_join
            )


def _metavar(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _metavar(next(argument for argument in arguments if argument is not NoneType))
    if origin is Literal:
        return f"[{'|'.join(map(str, arguments))}]"
    return {list: "LIST", int: "INTEGER", float: "NUMBER"}.get(origin or annotation, "TEXT")


def _join(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> str:
    """Join the values of a list's flag. Refuse any other flag twice, which would lose a value."""
    if flag.metavar != "LIST" and len(set(values)) > 1:
        raise click.BadParameter("given twice, with different values.")
    return ",".join(dict.fromkeys(values))


def _typed(values: dict[str, Any]) -> dict[str, Any]:
    """Keep what the user typed, and leave out the defaults."""
    source_of = click.get_current_context().get_parameter_source
    typed = click.core.ParameterSource.COMMANDLINE
    return {name: value for name, value in values.items() if source_of(name) is typed}


def _keep_xarray_from_dask() -> None:
    """Hide Dask while xarray first looks for it, or xarray would import all of `dask.array`.

    That takes a tenth of a small command's time, and no command uses Dask's arrays.
    """
    if not sys.modules.keys() & {"dask", "xarray"}:
        sys.modules["dask"] = None  # type: ignore[assignment]
        with suppress(ImportError):  # From 2026.12 on, xarray leaves Dask alone by itself.
            importlib.import_module("xarray").DataArray([0.0]).load().mean()
        del sys.modules["dask"]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def hsim() -> None:
    """Compare many hierarchical clusterings at every number of clusters.

    Exit codes: 0 done, 1 failed or damaged, 2 bad input, 3 an alarm under summarize --check,
    130 or 143 interrupted.
    """


class _Interrupted(BaseException):
    """A signal came. Click would turn a KeyboardInterrupt into exit code 1."""


def main() -> NoReturn:
    # Imports make many objects and no garbage, and would be searched for it again and again.
    gc.set_threshold(10_000, 20, 50)
    warnings.showwarning = _show_warning
    warnings.simplefilter("default", HsimWarning)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        hsim.main(prog_name="hsim")
    except _Interrupted as interruption:
        _leave_interrupted(interruption.args[0])
    except HsimError as error:
        log(f"Error: {_in_the_users_terms(error)}")
        _leave(error.exit_code)
    except (OSError, MemoryError) as error:
        log(f"Error: {str(error) or 'out of memory'}")
        _leave(1)
    finally:
        gc.freeze()  # the end of the process frees everything sooner than the collector


def _interrupt(number: int, frame: FrameType | None) -> None:
    # The timer ends the process if the exception is swallowed, or tidying up hangs.
    timer = threading.Timer(_GRACE_SECONDS, _leave_interrupted, [number])
    timer.daemon = True
    timer.start()
    raise _Interrupted(number)


def _leave_interrupted(number: int) -> NoReturn:
    log(f"Interrupted. {GO_ON}")
    _leave(128 + number)


def _leave(code: int) -> NoReturn:
    """Exit at once: an ordinary exit would wait for kernels that are still running on threads."""
    try:
        sys.stdout.flush()
    finally:
        os._exit(code)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    shown = _in_the_users_terms(message) if category is HsimWarning else message
    log(f"{'Note' if category is HsimWarning else category.__name__}: {shown}")


def _in_the_users_terms(message: object) -> str:
    """Turn the keywords in a message into flags. A job file has the keywords themselves."""
    is_job_file = sys.argv[1:2] == ["run"]
    return str(message) if is_job_file else _KEYWORD.sub(_as_flag, str(message))


def _as_flag(keyword: re.Match[str]) -> str:
    name, value = keyword[1].replace("_", "-"), keyword[2]
    if value in (None, "True", "False"):
        return f"--{'no-' if value == 'False' else ''}{name}"
    value = value.strip("\"'")
    is_plain = re.fullmatch(r"\w[\w.-]*", value)
    return f"--{name} {value if is_plain else repr(value)}"
