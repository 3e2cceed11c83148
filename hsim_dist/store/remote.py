"""Stores that zarr reaches for us: URLs, and the store objects that users make.

This module is imported only for those, since importing zarr takes longer than a small job.
"""

import asyncio
import re
import uuid
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import ByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import cpu
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from hsim_dist.errors import InputError, JobError
from hsim_dist.store.location import LENT, Folder, Location

T = TypeVar("T")

_DELETIONS_AT_ONCE = 64


class ObjectStore(Location):
    """One of zarr's stores, used through its asynchronous interface."""

    def __init__(self, store: Store, label: str) -> None:
        self._store, self._label = store, label

    def __str__(self) -> str:
        return self._label

    def get(self, key: str, byte_range: ByteRequest | None = None) -> bytes | None:
        value = self._wait(self._store.get(key, cpu.buffer_prototype, byte_range))
        return None if value is None else value.to_bytes()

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
        """Delete key by key, since s3fs removes a folder without naming the keys it was denied."""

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
    """A store in memory. It pickles as a reference, since work written to a copy would be lost."""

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


# The name of a KMS key and the switch for a bucket key are no secrets: workers encrypt with them.
_SECRET_OPTION = re.compile(
    r"(?<!kms)(?<!bucket)key|secret|token|pass|auth|credential|connection_string|session",
    re.IGNORECASE,
)

# These are the stores that were made in this process, with their credentials.
_own: "weakref.WeakValueDictionary[str, FileSystemStore]" = weakref.WeakValueDictionary()


class FileSystemStore(ObjectStore):
    """A store that fsspec reaches.

    It pickles without its credentials, so that a worker uses its own unless it is lent these.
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
        """Unwrap a file system that is not asynchronous, which zarr has wrapped."""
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

    def loan(self) -> dict[str, Any]:
        return {self._reference: self._store} if self._has_credentials else {}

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


def _reopened(reference: str, label: str, bare: Callable[[], Any], path: str) -> FileSystemStore:
    if reference in _own:
        return _own[reference]
    try:
        store = LENT.get(reference) or FsspecStore(_as_async(bare()), path=path)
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


def location_of_store(store: Store) -> Location:
    """Wrap one of zarr's store objects."""
    if isinstance(store, LocalStore):
        return Folder(store.root)
    if isinstance(store, MemoryStore):
        return Memory(store)
    if isinstance(store, FsspecStore):
        return FileSystemStore(store, store.fs.unstrip_protocol(store.path).rstrip("/"))
    if not (store.supports_deletes and store.supports_listing):
        raise InputError(f"A {type(store).__name__} cannot hold a store: use a folder or a URL.")
    return ObjectStore(store, f"the {type(store).__name__} at {id(store):#x}")


def location_of_url(url: str) -> Location:
    """Open a URL with fsspec."""
    parts = urlsplit(url.replace("[", "").replace("]", ""))  # Brackets would mean an IPv6 address.
    if parts.password or parts.query:
        raise InputError("A store's URL may not hold credentials: put them in the environment.")
    try:
        return FileSystemStore(FsspecStore.from_url(url), url)
    except (ImportError, ValueError) as error:
        hint = "Install hsim_dist with its s3 extra." if parts.scheme == "s3" else str(error)
        raise InputError(f"Cannot open {parts.scheme}:// stores. {hint}") from error
