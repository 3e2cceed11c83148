"""What is said to the user: errors, warnings, lines on stderr, and a result in a notebook.

A message names an option by its keyword in backticks: `id_column`, `header=False` or
`missing="drop"`. Python shows that as it is, and a command turns it into the flag.
"""

import inspect
import re
import sys
import warnings
from datetime import datetime
from typing import Any

# This package, and those that it calls itself back through.
_INNER_PACKAGES = ("hsim_dist", "contextlib", "functools", "pydantic")
# Control characters but the tab and the line end, overrides of direction, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_WORD, _LONGEST_MESSAGE = 400, 4000

GO_ON = "Finished work is kept: run the same command again, without overwrite, to carry on."


class HsimError(Exception):
    """Base of every error meant for the user."""

    exit_code = 1

    def __str__(self) -> str:
        return readable(super().__str__())


class InputError(HsimError, ValueError):
    """Bad input or usage; nothing was changed."""

    exit_code = 2


class JobError(HsimError):
    """A job could not go on. Its finished work is kept."""


class ClustererError(JobError):
    """The user's own clusterer failed."""


class OutOfMemoryError(JobError):
    """A task needed more memory than its worker had."""


class DamagedError(HsimError):
    """A store has lost a chunk, or holds one with a wrong checksum."""


class UnfinishedError(HsimError):
    """A store's job has not run to its end."""


class HsimWarning(UserWarning):
    """Something that the user should know before trusting a result."""


def warn(message: str) -> None:
    """Give a notice or a warning; the command prints it as one line on stderr."""
    # The warning points to the user's line: the nearest one outside the package.
    frame, level = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _INNER_PACKAGES:
        frame, level = frame.f_back, level + 1
    warnings.warn(readable(message), HsimWarning, stacklevel=level)


def readable(text: str) -> str:
    """Make text that holds users' names safe for a terminal, and short enough to be read."""
    words = re.sub(r"\S+", lambda word: shorten(word[0], _LONGEST_WORD), text)
    shown = shorten(words, _LONGEST_MESSAGE)
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], shown)


def shorten(text: str, length: int) -> str:
    """Cut the middle out of a text that is longer than `length`."""
    kept = (length - 3) // 2
    return text if len(text) <= length else f"{text[:kept]}...{text[-kept:]}"


def log(message: str) -> None:
    """Print a line on stderr, with the time in front where nobody is watching."""
    is_watched = sys.stderr.isatty() or in_notebook()
    stamp = "" if is_watched else f"{datetime.now().astimezone().isoformat(timespec='seconds')} "
    print(stamp + readable(message), file=sys.stderr, flush=True)


def in_notebook() -> bool:
    """Tell whether this process is the kernel of a notebook."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _as_html(dataset: Any) -> str:
    """Show a Dataset as xarray does, but do not fold away attributes that hold `suggested_k`."""
    settings = {"display_expand_attrs": True} if "suggested_k" in dataset.attrs else {}
    with sys.modules["xarray"].set_options(**settings):
        return str(dataset._repr_html_())


if in_notebook():
    _html = sys.modules["IPython"].get_ipython().display_formatter.formatters["text/html"]
    _html.for_type_by_name("xarray.core.dataset", "Dataset", _as_html)
