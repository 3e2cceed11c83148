"""A store behind any of zarr's own store classes."""

import asyncio
import uuid
import weakref
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, TypeVar

from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import cpu
from zarr.core.sync import sync
from zarr.storage import MemoryStore

from hsim_dist.errors import InputError, JobError
from hsim_dist.store.backends.base import Location

T = TypeVar("T")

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
