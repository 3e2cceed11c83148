"""Where a store is: a folder, or any zarr store. Keys in, bytes out, from any process."""

import os
import shutil
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from zarr.abc.store import Store
from zarr.core.buffer import cpu
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from hsim_dist.errors import InputError, JobError

StoreLike = str | os.PathLike[str] | Store
T = TypeVar("T")


class Location(ABC):
    """`str()` of one is safe to print: it holds no credentials."""

    # Other processes cannot reach a store in this one's memory.
    in_memory = False

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def put(self, key: str, data: bytes, staging: str) -> None:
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

    def free_bytes(self) -> float:
        return float("inf")

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this place or lies inside it."""
        return f"{other}/".startswith(f"{self}/")


class Folder(Location):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()

    def __str__(self) -> str:
        return self.path.as_posix()

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.path / key).read_bytes()
        return None

    def put(self, key: str, data: bytes, staging: str) -> None:
        temporary, target = self.path / staging / uuid.uuid4().hex, self.path / key
        temporary.write_bytes(data)
        try:
            temporary.replace(target)
        except FileNotFoundError:
            temporary.stat()  # fails if it is the staging folder that has gone
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary.replace(target)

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
        (self.path / key).unlink(missing_ok=True)

    def delete_tree(self, prefix: str) -> None:
        shutil.rmtree(self.path / prefix, ignore_errors=True)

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

    def put(self, key: str, data: bytes, staging: str) -> None:
        self._wait(self._store.set(key, cpu.Buffer.from_bytes(data)))

    def put_new(self, key: str, data: bytes) -> bool:
        self._wait(self._store.set_if_not_exists(key, cpu.Buffer.from_bytes(data)))
        return self.get(key) == data

    def children(self, prefix: str) -> list[str]:
        return [name for name in self._listed(self._store.list_dir(prefix)) if name]

    def keys(self, prefix: str) -> Iterator[str]:
        return iter(self._listed(self._store.list_prefix(f"{prefix}/")))

    def delete(self, key: str) -> None:
        self._wait(self._store.delete(key))

    def delete_tree(self, prefix: str) -> None:
        if self.children(prefix):
            self._wait(self._store.delete_dir(prefix))

    def zarr_store(self) -> Store:
        return self._store.with_read_only(True)

    def _listed(self, names: AsyncIterator[str]) -> list[str]:
        async def collect() -> list[str]:
            return [name.strip("/") async for name in names]

        if isinstance(self._store, FsspecStore):
            self._store.fs.invalidate_cache()  # or it would not see other processes' writes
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
        return ObjectStore(store, store.fs.unstrip_protocol(store.path).rstrip("/"))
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
    parts = urlsplit(url)
    if parts.scheme == "file":
        return Folder(url.removeprefix("file://"))
    if parts.password or parts.query:
        raise InputError("A store's URL may not hold credentials: put them in the environment.")
    with _explained_protocol(parts.scheme):
        return ObjectStore(FsspecStore.from_url(url), url)


@contextmanager
def _explained_protocol(scheme: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, ValueError) as error:
        hint = "Install hsim_dist with its s3 extra." if scheme == "s3" else str(error)
        raise InputError(f"Cannot open {scheme}:// stores. {hint}") from error
