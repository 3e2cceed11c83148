"""Where a store is: a folder, or any zarr store. Keys in, bytes out, from any process."""

import asyncio
import os
import shutil
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from zarr.abc.store import Store, SuffixByteRequest
from zarr.core.buffer import cpu
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from hsim_dist.errors import InputError, JobError
from hsim_dist.store.parallel import in_parallel

StoreLike = str | os.PathLike[str] | Store
T = TypeVar("T")

_PROCESS_TAG = uuid.uuid4().hex[:8]
_DELETIONS_AT_ONCE = 64


class Location(ABC):
    """`str()` of one is safe to print: it holds no credentials."""

    # Other processes cannot reach a store in this one's memory.
    in_memory = False

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def tail(self, key: str, length: int) -> bytes | None:
        """The last bytes of a value."""

    @abstractmethod
    def put(self, key: str, data: bytes, staging: str, durable: bool = False) -> None:
        """Replace a value atomically. A folder does so by way of its sub-folder `staging`."""

    @abstractmethod
    def put_new(self, key: str, data: bytes) -> bool:
        """Store a value unless the key is taken, and say whether it was stored."""

    @abstractmethod
    def children(self, prefix: str) -> list[str]: ...

    @abstractmethod
    def keys(self, prefix: str) -> Iterator[str]:
        """Every key below a prefix."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def delete_tree(self, prefix: str) -> None: ...

    @abstractmethod
    def zarr_store(self) -> Store: ...

    def flush(self, prefixes: Iterable[str]) -> None:
        """Make all that lies at or below these keys outlast a power cut, if a put does not."""
        return

    def modified(self, key: str) -> float:
        """When a value was written, or 0 where that is not known."""
        return 0

    def identity(self) -> str | None:
        """What tells this store from a copy of it on the same machine, if anything does."""
        return None

    def free_bytes(self) -> float:
        return float("inf")

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this place or lies inside it."""
        return f"{other}/".startswith(f"{self}/")


class Folder(Location):
    def __init__(self, path: str | os.PathLike[str], temporary: bool = False) -> None:
        self.path, self._temporary = Path(path).expanduser().resolve(), temporary

    def __str__(self) -> str:
        return self.path.as_posix()

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.path / key).read_bytes()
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

    def flush(self, prefixes: Iterable[str]) -> None:
        paths = []
        for prefix in prefixes:
            paths += [str(self.path / prefix)] if (self.path / prefix).is_file() else []
            for folder, _, files in os.walk(self.path / prefix):
                paths += [folder, *(f"{folder}/{file}" for file in files)]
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


class ObjectStore(Location):
    """A URL, or a zarr store that the user made."""

    def __init__(self, store: Store, label: str) -> None:
        self._store, self._label = store, label

    def __str__(self) -> str:
        return self._label

    def get(self, key: str) -> bytes | None:
        value = self._wait(self._store.get(key, cpu.buffer_prototype))
        return None if value is None else value.to_bytes()

    def tail(self, key: str, length: int) -> bytes | None:
        value = self._wait(self._store.get(key, cpu.buffer_prototype, SuffixByteRequest(length)))
        return None if value is None else value.to_bytes()

    def put(self, key: str, data: bytes, staging: str, durable: bool = False) -> None:
        self._wait(self._store.set(key, cpu.Buffer.from_bytes(data)))

    def put_new(self, key: str, data: bytes) -> bool:
        self._wait(self._store.set_if_not_exists(key, cpu.Buffer.from_bytes(data)))
        return self.get(key) == data

    def children(self, prefix: str) -> list[str]:
        return [name for name in self._listed(self._store.list_dir(prefix)) if name]

    def keys(self, prefix: str) -> Iterator[str]:
        return iter(self._listed(self._store.list_prefix(f"{prefix}/")))

    def delete(self, key: str) -> None:
        self._wait(self._delete(key))

    def delete_tree(self, prefix: str) -> None:
        """Key by key: s3fs's removal of a folder keeps quiet about the keys that it was denied."""

        async def delete_all(keys: list[str]) -> None:
            for first in range(0, len(keys), _DELETIONS_AT_ONCE):
                await asyncio.gather(*map(self._delete, keys[first : first + _DELETIONS_AT_ONCE]))

        self._wait(delete_all(list(self.keys(prefix))))

    async def _delete(self, key: str) -> None:
        await self._store.delete(key)

    def zarr_store(self) -> Store:
        return self._store.with_read_only(True)

    def _listed(self, names: AsyncIterator[str]) -> list[str]:
        async def collect() -> list[str]:
            return [name.strip("/") async for name in names]

        return self._wait(collect())

    def _wait(self, request: Coroutine[Any, Any, T]) -> T:
        try:
            return sync(request)
        except Exception as error:  # each storage library has exceptions of its own
            raise JobError(f"Cannot use {self}: {error or type(error).__name__}") from error


class FileSystemStore(ObjectStore):
    """A store that fsspec reaches, such as S3. Its calls with an underscore are the async ones."""

    _store: FsspecStore

    def put_new(self, key: str, data: bytes) -> bool:
        async def create() -> None:
            try:
                await self._store.fs._pipe_file(self._path(key), data, mode="create")
            except FileExistsError:
                pass
            except (OSError, TypeError):  # the server or the library has no conditional write
                await self._store.set_if_not_exists(key, cpu.Buffer.from_bytes(data))

        self._wait(create())
        return self.get(key) == data

    async def _delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            await self._store.fs._rm_file(self._path(key))  # `_rm` reads [ and * as a pattern

    def _listed(self, names: AsyncIterator[str]) -> list[str]:
        self._store.fs.invalidate_cache()  # or it would not see other processes' writes
        return super()._listed(names)

    def _path(self, key: str) -> str:
        return f"{self._store.path.rstrip('/')}/{key}"


class Memory(ObjectStore):
    """Pickles as a reference, since a task that wrote to a copy would lose its work."""

    in_memory = True
    _alive: "weakref.WeakValueDictionary[str, Memory]" = weakref.WeakValueDictionary()

    def __init__(self, store: MemoryStore) -> None:
        super().__init__(store, str(store))
        self._reference = uuid.uuid4().hex
        self._alive[self._reference] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _memory_by_reference, (self._reference,)


def _memory_by_reference(reference: str) -> Memory:
    if reference not in Memory._alive:
        raise InputError("Workers in other processes cannot see a store in memory: use a path.")
    return Memory._alive[reference]


def new_memory() -> Memory:
    return Memory(MemoryStore())


def is_store_like(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Store)


def locate(store: StoreLike | Location) -> Location:
    if isinstance(store, Location):
        return store
    if isinstance(store, LocalStore):
        return Folder(store.root)
    if isinstance(store, MemoryStore):
        return Memory(store)
    if isinstance(store, FsspecStore):
        return FileSystemStore(store, store.fs.unstrip_protocol(store.path).rstrip("/"))
    if isinstance(store, Store):
        if not (store.supports_deletes and store.supports_listing):
            raise InputError(
                f"A {type(store).__name__} cannot hold a store: use a folder or a URL."
            )
        return ObjectStore(store, f"the {type(store).__name__} at {id(store):#x}")
    if not isinstance(store, str | os.PathLike) or store == "":
        raise InputError(f"A store is a path, a URL or a zarr store, not {store!r:.60}.")
    if isinstance(store, str) and "://" in store:
        return _from_url(store.rstrip("/"))
    return Folder(store)


def _from_url(url: str) -> Location:
    if url.startswith("file://"):
        return Folder(unquote(url.removeprefix("file://").removeprefix("localhost")))
    parts = urlsplit(url.replace("[", "").replace("]", ""))  # or it expects an IPv6 address
    if parts.password or parts.query:
        raise InputError("A store's URL may not hold credentials: put them in the environment.")
    with _explained_protocol(parts.scheme):
        return FileSystemStore(FsspecStore.from_url(url), url)


@contextmanager
def _explained_protocol(scheme: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, ValueError) as error:
        hint = "Install hsim_dist with its s3 extra." if scheme == "s3" else str(error)
        raise InputError(f"Cannot open {scheme}:// stores. {hint}") from error


@contextmanager
def _explained_removal(location: Location, key: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(
            f"Cannot remove {key} from {location}: {error.strerror or error}."
        ) from error
