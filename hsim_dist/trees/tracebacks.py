"""Tracebacks of the user's own code, as text.

A function that travels to a worker by value loses its file's name, and the worker may lack the
file. So the driver sends the lines along.
"""

import linecache
import re
import traceback
from collections.abc import Iterable
from types import CodeType

# For a function's name and a line's number: the file, and the line's text.
SourceLines = dict[tuple[str, int], tuple[str, str]]

_NOT_THE_USERS = ("hsim_dist.", "contextlib", "importlib")
_FRAME_WITHOUT_FILE = re.compile(r'^  File "<[^"]*>", line (\d+), in (.+)\n(?!    )', re.MULTILINE)


def source_lines(codes: Iterable[CodeType]) -> SourceLines:
    return {
        (code.co_name, line): (code.co_filename, linecache.getline(code.co_filename, line).strip())
        for code in codes
        for _, _, line in code.co_lines()
        if line
    }


def users_traceback(error: BaseException, sources: SourceLines) -> str:
    """From the first frame that is not this package's."""

    def with_source(frame: re.Match[str]) -> str:
        if (place := (frame[2], int(frame[1]))) not in sources:
            return frame[0]
        file, text = sources[place]
        return f'  File "{file}", line {frame[1]}, in {frame[2]}\n    {text}'.rstrip() + "\n"

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return _FRAME_WITHOUT_FILE.sub(with_source, text).rstrip()
