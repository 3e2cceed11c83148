"""Reading and writing users' files: the size limits, and the message when that fails."""

import codecs
import gzip
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from hsim_dist.errors import HsimError, InputError
from hsim_dist.limits import format_bytes, memory_limit

FilePath = str | PathLike[str]
Array = np.ndarray[Any, Any]

MAX_FILE_BYTES = 100 * 10**9
ARRAY_ADVICE = (
    "It may be cut off, or hold Python objects, which are never unpickled: save plain arrays of "
    "numbers or text."
)
NOT_A_LINKAGE = (
    "To make trees from a table of data, use build. To read columns of labels as trees, give "
    "`partitions` or `ranks`; to hold labels against trees, use score."
)


class NotTextError(InputError):
    """A file is not text in the encoding that it was read with."""


def existing_file(source: FilePath) -> Path:
    """Give the path of a file that exists, is not empty, and is within the limit on size."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path} is empty.")
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is {format_bytes(size)}; the limit is {format_bytes(MAX_FILE_BYTES)} a file."
        )
    return path


def refuse_past_memory(size: float, who: object) -> None:
    """Refuse to read more than half of the memory at once: converting it makes a copy."""
    # Asking for the limit costs more than reading a small file.
    if size > 10**8 and size > (room := memory_limit() / 2):
        raise InputError(
            f"{who} takes {format_bytes(size)} to read; the limit is half of this machine's "
            f"memory, {format_bytes(room)}. Split it, or use a larger machine."
        )


def is_gzipped(path: Path) -> bool:
    """Say whether a file's name ends in .gz."""
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """Give the suffix that tells the format: `.csv` for `Wine.CSV.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def stem_of(path: Path) -> str:
    """Give a file's name without its suffixes: `Wine` for `Wine.CSV.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).stem


def open_text(path: Path, encoding: str = "utf-8") -> TextIO:
    """Open a text file, which may be gzipped or start with a byte-order mark."""
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None
    if is_gzipped(path):
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


@contextmanager
def reading(path: object, kind: str, advice: str = "") -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one message for the user."""
    try:
        yield
    except (HsimError, MemoryError, Warning):
        raise
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "UTF-8").upper()
        raise NotTextError(
            f"{path} is not {encoding} text. Save it as UTF-8, in an editor or with a command such "
            "as iconv -f cp1252 -t utf-8."
        ) from None
    except Exception as error:
        reason = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise InputError(f"{path} cannot be read as {kind}: {reason}. {advice}".strip()) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary file that takes the place of `path` once it is whole."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    temporary = path.with_name(f".hsim-{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise HsimError(f"{path} was not written: {error.strerror or error}.") from error
    finally:
        temporary.unlink(missing_ok=True)


def listed(names: Iterable[object], most: int = 8) -> str:
    """List names for a message, cut short where there are many."""
    shown = [repr(str(name)) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Give a sort key that puts run2 before run10."""
    parts = re.split(r"([0-9]+)", name.lower())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def mapped_array(path: Path) -> Array:
    """Open the array of a .npy file, which stays on disk until it is used."""
    with reading(path, "a NumPy array", ARRAY_ADVICE):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
