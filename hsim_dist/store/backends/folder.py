"""A store in a folder, local or on a network file system."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zarr.abc.store import Store
from zarr.storage import LocalStore

from hsim_dist.errors import JobError
from hsim_dist.store.backends.base import Location
from hsim_dist.store.parallel import in_parallel

_PROCESS_TAG = uuid.uuid4().hex[:8]


class Folder(Location):
    def __init__(self, path: str | os.PathLike[str], temporary: bool = False) -> None:
        self.path, self._temporary = Path(path).expanduser().resolve(), temporary

    def __str__(self) -> str:
        return self.path.as_posix()

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.path / key).read_bytes()
        return None

    def head(self, key: str, length: int) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError), (self.path / key).open("rb") as file:
            return file.read(length)
        return None

    def tail(self, key: str, length: int) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError), (self.path / key).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - length, 0))
            return file.read()
        return None

    def put(self, key: str, data: bytes, staging: str, durable: bool = False) -> None:
        # A folder for each process, since Lustre lets one client at a time add to a folder.
        own = self.path / staging / f"{_PROCESS_TAG}-{os.getpid()}"
        staged, target = own / uuid.uuid4().hex, self.path / key
        try:
            staged.write_bytes(data)
        except FileNotFoundError:
            own.mkdir(exist_ok=True)  # fails if `staging` has gone
            staged.write_bytes(data)
        if durable:
            self._sync(staged)
        try:
            staged.replace(target)
        except FileNotFoundError:
            staged.stat()  # fails if it is the staging folder that has gone
            target.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(target)
        if durable:
            self._sync(target.parent)

    def flush(self, prefixes: Iterable[str], most_bytes: float) -> None:
        if not self._temporary:
            paths = [path for key in prefixes for path in _all_below(self.path / key, most_bytes)]
            for _ in in_parallel(self._sync, paths):
                pass

    def _sync(self, path: str | Path) -> None:
        if not self._temporary:
            with suppress(PermissionError):  # Windows cannot open a folder
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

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
        with _explained_removal(self, key):
            (self.path / key).unlink(missing_ok=True)

    def delete_tree(self, prefix: str) -> None:
        if (self.path / prefix).exists():
            with _explained_removal(self, prefix):
                shutil.rmtree(self.path / prefix)

    def zarr_store(self) -> Store:
        return LocalStore(self.path, read_only=True)

    def free_bytes(self) -> float:
        return shutil.disk_usage(
            next(p for p in (self.path, *self.path.parents) if p.exists())
        ).free


def _all_below(top: Path, most_bytes: float) -> list[str]:
    """The files and folders at or below a path, or none if they hold more than `most_bytes`."""
    paths, size = [str(top)] if top.is_file() else [], 0
    for folder, _, names in os.walk(top):
        files = [f"{folder}/{name}" for name in names]
        size += sum(map(os.path.getsize, files))
        if size > most_bytes:
            return []
        paths += [folder, *files]
    return paths


@contextmanager
def _explained_removal(location: Location, key: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(
            f"Cannot remove {key} from {location}: {error.strerror or error}."
        ) from error
