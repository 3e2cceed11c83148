"""From what a user gives as a store to the place where it is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from hsim_dist.errors import InputError
from hsim_dist.store.backends.base import Location
from hsim_dist.store.backends.file_systems import FileSystemStore
from hsim_dist.store.backends.folder import Folder
from hsim_dist.store.backends.zarr_stores import Memory, ObjectStore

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
