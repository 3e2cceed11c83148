"""A store that fsspec reaches, such as one on S3, and what of its credentials travels."""

import re
import uuid
import weakref
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.core.buffer import cpu
from zarr.storage import FsspecStore

from hsim_dist.errors import JobError
from hsim_dist.store.backends.base import Location
from hsim_dist.store.backends.zarr_stores import ObjectStore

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
