"""Errors and warnings that are meant for the user."""

import inspect
import warnings
from types import FrameType

_CALLED_BACK_THROUGH = ("contextlib", "functools", "pydantic")

GO_ON = "Finished work is kept: run the same command again, without overwrite, to carry on."


class HsimError(Exception):
    """Base of every error meant for the user."""

    exit_code = 1


class InputError(HsimError, ValueError):
    """Bad input or usage; nothing was changed."""

    exit_code = 2


class JobError(HsimError):
    """A job could not go on. Its finished work is kept."""


class DamagedError(HsimError):
    """A store has lost a chunk, or holds one with a wrong checksum."""


class UnfinishedError(HsimError):
    """A store's job has not run to its end."""


class HsimWarning(UserWarning):
    """Something that the user should know before trusting a result."""


def warn(message: str) -> None:
    """Give a notice or a warning; the command prints it as one line on stderr."""
    warnings.warn(message, HsimWarning, stacklevel=_level_of_caller())


def _level_of_caller() -> int:
    """The stack level, seen from `warn`, of the nearest frame outside this package.

    Frames of the libraries that the package calls back through, such as contextlib, are passed.
    """
    frame, level = inspect.currentframe(), 0
    while frame and _package_of(frame) in (__package__, *_CALLED_BACK_THROUGH):
        frame, level = frame.f_back, level + 1
    return level


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
