"""Errors and warnings that are meant for the user."""

import warnings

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
    warnings.warn(message, HsimWarning, stacklevel=2)
