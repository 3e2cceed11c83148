"""Where a store is: a folder, a file system that fsspec reaches, or one of zarr's own stores."""

import asyncio
import itertools
import os
import re
import shutil
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import cpu
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from hsim_dist.errors import InputError, JobError


class Location(ABC):
    """`str()` of one is safe to print: it holds no credentials."""

    # Other processes cannot reach a store in this one's memory.
    in_memory = False

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def head(self, key: str, length: int) -> bytes | None:
        """The first bytes of a value."""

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

    def flush(self, prefixes: Iterable[str], most_bytes: float) -> None:
        """Make what lies at or below each key outlast a power cut, unless that is too much."""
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


T = TypeVar("T")


def in_parallel(function: Callable[[str], T], keys: Iterable[str]) -> Iterator[tuple[str, T]]:
    """Each key with its outcome, in the keys' sorted order."""
    waiting = iter(sorted(keys))
    with ThreadPoolExecutor(8) as pool:
        while some := list(itertools.islice(waiting, 256)):
            yield from zip(some, pool.map(function, some), strict=True)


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


_DELETIONS_AT_ONCE = 64


class ObjectStore(Location):
    """A URL, or a zarr store that the user made."""

    def __init__(self, store: Store, label: str) -> None:
        self._store, self._label = store, label

    def __str__(self) -> str:
        return self._label

    def get(self, key: str, byte_range: ByteRequest | None = None) -> bytes | None:
        value = self._wait(self._store.get(key, cpu.buffer_prototype, byte_range))
        return None if value is None else value.to_bytes()

    def head(self, key: str, length: int) -> bytes | None:
        return self.get(key, RangeByteRequest(0, length))

    def tail(self, key: str, length: int) -> bytes | None:
        return self.get(key, SuffixByteRequest(length))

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


# Not the name of a KMS key or the switch for a bucket key, which workers must encrypt with.
_SECRET_OPTION = re.compile(
    r"(?<!kms)(?<!bucket)key|secret|token|pass|auth|credential|connection_string|session",
    re.IGNORECASE,
)

# With their credentials, by reference: the stores of this process, and those lent to it.
_own: "weakref.WeakValueDictionary[str, FileSystemStore]" = weakref.WeakValueDictionary()
_lent: dict[str, FsspecStore] = {}


class FileSystemStore(ObjectStore):
    """Pickles without its credentials, so that a worker uses its own unless it is lent these.

    fsspec's calls with an underscore are its public async ones.
    """

    _store: FsspecStore

    def __init__(self, store: FsspecStore, label: str, reference: str | None = None) -> None:
        super().__init__(store, label)
        self._reference = reference or uuid.uuid4().hex
        if reference is None:
            _own[self._reference] = self

    @property
    def _given_file_system(self) -> Any:
        """zarr wraps one that is not async."""
        return getattr(self._store.fs, "sync_fs", self._store.fs)

    @property
    def _has_credentials(self) -> bool:
        options = self._given_file_system.storage_options
        return bool(_without_secrets(options) != options)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._has_credentials:
            return FileSystemStore, (self._store, self._label)
        fs = self._given_file_system
        kind: Callable[..., Any] = type(fs)
        bare = partial(kind, *fs.storage_args, **_without_secrets(fs.storage_options))
        return _reopened, (self._reference, self._label, bare, self._store.path)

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


def loans_for(locations: Iterable[Location]) -> dict[str, FsspecStore]:
    """The stores that were given credentials, for a worker that has none that work."""
    remote = [location for location in locations if isinstance(location, FileSystemStore)]
    return {place._reference: place._store for place in remote if place._has_credentials}


def accept_loans(loans: dict[str, FsspecStore]) -> None:
    _lent.update(loans)


def _reopened(reference: str, label: str, bare: Callable[[], Any], path: str) -> FileSystemStore:
    if reference in _own:
        return _own[reference]
    try:
        store = _lent.get(reference) or FsspecStore(_as_async(bare()), path=path)
    except Exception as error:  # some libraries look for credentials at once
        raise JobError(f"Cannot use {label}: {error}") from error
    return FileSystemStore(store, label, reference)


def _as_async(fs: Any) -> Any:
    return fs if fs.async_impl else AsyncFileSystemWrapper(fs, asynchronous=True)


def _without_secrets(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_secrets(value) if isinstance(value, dict) else value
        for name, value in options.items()
        if not _SECRET_OPTION.search(name)
    }


__all__ = ["Folder", "Location", "StoreLike", "is_store_like", "locate", "new_memory"]

StoreLike = str | os.PathLike[str] | Store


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
