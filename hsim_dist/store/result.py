"""Results: laid out by the driver, filled by tasks, and opened with xarray."""

from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore

from hsim_dist.errors import InputError
from hsim_dist.store.chunks import Array, checked
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.metadata import Draft, Variable
from hsim_dist.store.root import ENSEMBLE, Root, read_root, refuse_unfinished
from hsim_dist.store.workspace import Workspace

# Root attributes that only the driver needs.
_BOOKKEEPING = ("arrays", "tasks", "spare_receipts", "layout")


class ResultWriter:
    """Marks the store unfinished and lays out its arrays; `finish` alone marks it complete."""

    def __init__(
        self,
        workspace: Workspace,
        root: Root,
        arrays: Iterable[Array],
        coordinates: Mapping[str, Variable],
        earlier_arrays: Iterable[str],
    ) -> None:
        self._workspace, self._draft, self._arrays = workspace, Draft(), list(arrays)
        for array in self._arrays:
            self._draft.declare(array)
        for name, variable in coordinates.items():
            self._draft.write(name, variable)
        others = [name for name, (dimensions, _) in coordinates.items() if dimensions != (name,)]
        self._root = {**root, "arrays": list(earlier_arrays)}
        if others:
            self._root["coordinates"] = " ".join(others)
        self._copy_draft()

    def finish(self, variables: Mapping[str, Variable], attributes: Mapping[str, Any]) -> None:
        for array in self._arrays:
            array.confirm_whole(self._workspace.location)
        for name, variable in variables.items():
            self._draft.write(name, variable)
        self._copy_draft()
        root = {**self._root, **attributes, "arrays": self._draft.names, "complete": True}
        self._workspace.write_root(root, consolidated_metadata=self._draft.consolidated())

    def _copy_draft(self) -> None:
        self._root["arrays"] = list(dict.fromkeys([*self._root["arrays"], *self._draft.names]))
        self._workspace.write_root(self._root)
        for key, data in self._draft.new_values():
            self._workspace.claim.put(key, data)


class _CheckedStore(WrapperStore):  # type: ignore[type-arg]
    """zarr reads a missing chunk as NaN; here it is an error that says which and what to do."""

    location: Location
    allow_missing: bool

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await super().get(key, prototype, byte_range)
        if "/c/" in f"{key}/" and not (value is None and self.allow_missing):
            checked(None if value is None else value.to_bytes(), self.location, key)
        return value


def open_result(store: StoreLike, *, partial: bool = False) -> xr.Dataset:
    """Open a result lazily. Reading a missing or damaged chunk is an error.

    Parameters
    ----------
    store
        A path, a URL or a zarr store.
    partial
        Open an unfinished result too. What is still to do reads as NaN.
    """
    return result_at(locate(store), partial)


def result_at(location: Location, partial: bool = False) -> xr.Dataset:
    root = read_root(location)
    if root["kind"] == ENSEMBLE:
        raise InputError(f"{location} is an ensemble of trees, not a result. Compare it first.")
    if not partial or root.get("cleared"):
        refuse_unfinished(location, root, ", or look at it with partial=True")
    store = _CheckedStore(location.zarr_store())
    store.location, store.allow_missing = location, not root["complete"]
    result: xr.Dataset = xr.open_dataset(
        store,  # type: ignore[arg-type]
        engine="zarr",
        consolidated=root["complete"],
        zarr_format=3,
    )
    result.attrs = {key: value for key, value in result.attrs.items() if key not in _BOOKKEEPING}
    return result
