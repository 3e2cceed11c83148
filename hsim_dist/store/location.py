"""Where a store is, and how its files are read and written there."""

import errno
import itertools
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from hsim_dist.errors import InputError, JobError

if TYPE_CHECKING:
    from zarr.abc.store import Store
else:
    Store = Any  # Importing zarr takes longer than a small job.

K = TypeVar("K")
T = TypeVar("T")

StoreLike: TypeAlias = str | os.PathLike[str] | Store

METADATA = "zarr.json"

# These stores, with their credentials, were lent to this process.
LENT: dict[str, Any] = {}

_PROCESS_TAG = uuid.uuid4().hex[:8]
# Windows cannot replace a file while it is read, nor the reverse. That lasts only for a moment.
_WAITS_FOR_ACCESS = (0.01, 0.05, 0.2, 0.5, 1.0)
# A file system that cannot flush a folder, or anything at all, answers with one of these.
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM)


class Location:
    """A place that holds files by key. Its `str()` is safe to print, as it has no credentials."""

    # Other processes cannot reach what is in this one's memory.
    in_memory = False

    def get(self, key: str) -> bytes | None:
        """Read a file, if it is there."""
        raise NotImplementedError

    def tail(self, key: str, length: int) -> bytes | None:
        """Read the last bytes of a file, if it is there."""
        raise NotImplementedError

    def put(self, key: str, data: bytes, staging: str, durable: bool = False) -> None:
        """Replace a file atomically. A folder does so by way of its sub-folder `staging`."""
        raise NotImplementedError

    def put_new(self, key: str, data: bytes) -> bool:
        """Write a file unless the key is taken, and say whether it was written."""
        raise NotImplementedError

    def children(self, prefix: str) -> list[str]:
        """List the names directly below a prefix."""
        raise NotImplementedError

    def keys(self, prefix: str) -> Iterator[str]:
        """List every key below a prefix."""
        raise NotImplementedError

    def delete(self, key: str) -> None:
        """Delete a file, if it is there."""
        raise NotImplementedError

    def delete_tree(self, prefix: str) -> None:
        """Delete everything below a prefix."""
        raise NotImplementedError

    def zarr_store(self) -> Store:
        """Open the place for zarr to read."""
        raise NotImplementedError

    def flush(self, keys: Iterable[str]) -> None:
        """Make these files or folders outlast a power cut."""

    def modified(self, key: str) -> float:
        """Tell when a file was written, or 0 where that is not known."""
        return 0

    def identity(self) -> str | None:
        """Give what tells this store from a copy of it on the same machine, if anything does."""
        return None

    def free_bytes(self) -> float:
        """Tell how much more fits here."""
        return float("inf")

    def holds(self, other: "Location") -> bool:
        """Tell whether `other` is this place or lies inside it."""
        return f"{other}/".startswith(f"{self}/")

    def loan(self) -> dict[str, Any]:
        """Give the credentials that were passed with this store, for a worker that has none."""
        return {}

    def is_reachable(self) -> bool:
        """Tell whether this process sees a store here."""
        with suppress(JobError, OSError):
            return self.get(METADATA) is not None
        return False


class Unstored(Location):
    """Stands for the place of trees and results that are only in memory, and has no files."""

    in_memory = True

    def __str__(self) -> str:
        return "memory"


class Folder(Location):
    """A folder. Nothing in a `temporary` one is flushed to the disk."""

    def __init__(self, path: str | os.PathLike[str], temporary: bool = False) -> None:
        self.path, self._temporary = Path(path).expanduser().resolve(), temporary

    def __str__(self) -> str:
        return self.path.as_posix()

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return _patiently((self.path / key).read_bytes)
        return None

    def tail(self, key: str, length: int) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError), (self.path / key).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - length, 0))
            return file.read()
        return None

    def put(self, key: str, data: bytes, staging: str, durable: bool = False) -> None:
        # Each process has its own folder, since Lustre lets one client at a time add to a folder.
        own = self.path / staging / f"{_PROCESS_TAG}-{os.getpid()}"
        staged, target = own / uuid.uuid4().hex, self.path / key
        try:
            staged.write_bytes(data)
        except FileNotFoundError:
            own.mkdir(exist_ok=True)  # This fails if `staging` has gone.
            staged.write_bytes(data)
        if durable:
            self._sync(staged)
        try:
            _patiently(staged.replace, target)
        except FileNotFoundError:
            staged.stat()  # This fails if it is the staging folder that has gone.
            target.parent.mkdir(parents=True, exist_ok=True)
            _patiently(staged.replace, target)
        if durable:
            self._sync(target.parent)

    def flush(self, keys: Iterable[str]) -> None:
        list(in_parallel(self._sync, [self.path / key for key in keys]))

    def _sync(self, path: Path) -> None:
        """Flush a file or a folder, where the system can."""
        if self._temporary:
            return
        try:
            # Windows flushes only what is open for writing, and with O_RDWR it would cut off a
            # last byte that means "end of text".
            descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _CANNOT_FLUSH:
                raise

    def modified(self, key: str) -> float:
        return (self.path / key).stat().st_mtime_ns

    def identity(self) -> str:
        status = self.path.stat()
        return f"{status.st_dev}/{status.st_ino}"

    def put_new(self, key: str, data: bytes) -> bool:
        (self.path / key).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), (self.path / key).open("xb") as file:
            file.write(data)
            return True
        return False

    def children(self, prefix: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.path / prefix)  # noqa: PTH208 - far quicker for many receipts
        return []

    def keys(self, prefix: str) -> Iterator[str]:
        for folder, _, files in os.walk(self.path / prefix):
            below = Path(folder).relative_to(self.path).as_posix()
            yield from (f"{below}/{file}" for file in files)

    def delete(self, key: str) -> None:
        with self._removing(key):
            (self.path / key).unlink(missing_ok=True)

    def delete_tree(self, prefix: str) -> None:
        if (self.path / prefix).exists():
            with self._removing(prefix):
                shutil.rmtree(self.path / prefix)

    @contextmanager
    def _removing(self, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise JobError(f"Cannot remove {key} from {self}: {reason}.") from error

    def zarr_store(self) -> Store:
        from zarr.storage import LocalStore

        return LocalStore(self.path, read_only=True)

    def free_bytes(self) -> float:
        nearest = next((path for path in (self.path, *self.path.parents) if path.exists()), None)
        return shutil.disk_usage(nearest).free if nearest else float("inf")


def _patiently(action: Callable[..., T], *arguments: Path) -> T:
    for wait in _WAITS_FOR_ACCESS:
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(wait)
    return action(*arguments)


def in_parallel(function: Callable[[K], T], keys: Iterable[K]) -> Iterator[tuple[K, T]]:
    """Give each key with its outcome, in order. Threads hide the round trips of many requests."""
    waiting = iter(keys)
    some = list(itertools.islice(waiting, 256))
    if len(some) <= 8:
        yield from zip(some, map(function, some), strict=True)
        return
    with ThreadPoolExecutor(8) as pool:
        while some:
            yield from zip(some, pool.map(function, some), strict=True)
            some = list(itertools.islice(waiting, 256))


def loans_for(locations: Iterable[Location]) -> dict[str, Any]:
    """Collect the credentials that were passed with these stores."""
    return {key: store for location in locations for key, store in location.loan().items()}


def accept_loans(loans: dict[str, Any]) -> None:
    """Let this process use the credentials that the driver has lent it."""
    LENT.update(loans)


def is_store_like(value: object) -> bool:
    """Tell whether a value is a path, a URL or one of zarr's stores."""
    if isinstance(value, str | os.PathLike):
        return True
    return "zarr" in sys.modules and isinstance(value, sys.modules["zarr.abc.store"].Store)


def locate(store: StoreLike | Location) -> Location:
    """Find the place that a user's path, URL or zarr store names."""
    if isinstance(store, Location):
        return store
    if not is_store_like(store) or store == "":
        raise InputError(f"A store is a path, a URL or a zarr store, not {store!r:.60}.")
    if isinstance(store, os.PathLike) or (isinstance(store, str) and "://" not in store):
        return Folder(store)
    if isinstance(store, str) and store.startswith("file://"):
        from urllib.request import url2pathname

        return Folder(url2pathname(store.removeprefix("file://").removeprefix("localhost")))
    from hsim_dist.store import remote

    if isinstance(store, str):
        return remote.location_of_url(store.rstrip("/"))
    return remote.location_of_store(store)
