"""Results: laid out by the driver, filled by tasks, and opened with xarray."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import xarray as xr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore

from hsim_dist.errors import InputError, JobError
from hsim_dist.store.chunks import Array, checked
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.metadata import METADATA, Draft, Variable
from hsim_dist.store.root import ENSEMBLE, Root, read_root, refuse_unfinished
from hsim_dist.store.workspace import Workspace

# Root attributes that only the driver needs. Without "creator", a copy is not taken for ours.
_BOOKKEEPING = ("creator", "arrays", "growing", "tasks", "spare_receipts", "layout")


class ResultWriter:
    """Marks the store unfinished and lays out its arrays; `finish` alone marks it complete."""

    def __init__(
        self,
        workspace: Workspace,
        root: Root,
        arrays: Iterable[Array],
        coordinates: Mapping[str, Variable],
        earlier_arrays: Iterable[str],
        summaries: Collection[str],
    ) -> None:
        self._workspace, self._draft, self._arrays = workspace, Draft(), list(arrays)
        for array in self._arrays:
            self._draft.declare(array)
        for name, variable in coordinates.items():
            self._draft.write(name, variable)
        others = [name for name, (dimensions, _) in coordinates.items() if dimensions != (name,)]
        # What a partial look may show. Until the end, summaries are absent or an earlier run's.
        growing = [name for name in self._draft.names if name not in summaries]
        self._root = {**root, "arrays": list(earlier_arrays), "growing": growing}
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
        root["growing"] = root["arrays"]
        self._workspace.write_root(root, consolidated_metadata=self._draft.consolidated())

    def _copy_draft(self) -> None:
        self._root["arrays"] = list(dict.fromkeys([*self._root["arrays"], *self._draft.names]))
        self._workspace.write_root(self._root)
        for key, data in self._draft.new_values():
            self._workspace.claim.put(key, data)


class _CheckedStore(WrapperStore):  # type: ignore[type-arg]
    """zarr reads a missing chunk as NaN, and a later run's chunk as if it were this one's."""

    location: Location
    root: Root
    _document = b""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await super().get(key, prototype, byte_range)
        if "/c/" in f"{key}/":
            document = await super().get(METADATA, prototype)
            self._refuse_changed(b"{}" if document is None else document.to_bytes())
            if value is not None or self.root["complete"]:
                checked(None if value is None else value.to_bytes(), self.location, key)
        return value

    def _refuse_changed(self, document: bytes) -> None:
        if document == self._document:
            return
        now = json.loads(document).get("attributes", {})
        if any(
            now.get(key) != self.root.get(key) for key in ("options", "inputs", "layout", "cleared")
        ):
            raise JobError(f"{self.location} has changed since it was opened. Open it again.")
        self._document = document


def open_result(store: StoreLike, *, partial: bool = False) -> xr.Dataset:
    """Open a result lazily. Reading a missing or damaged chunk is an error.

    Parameters
    ----------
    store
        A path, a URL or a zarr store.
    partial
        Open an unfinished result too. Scores still to come are NaN, and summaries are absent.
    """
    return result_at(locate(store), partial)


def result_at(location: Location, partial: bool = False) -> xr.Dataset:
    root = read_root(location)
    if root["kind"] == ENSEMBLE:
        raise InputError(f"{location} is an ensemble of trees, not a result. Compare it first.")
    if not partial or root.get("cleared"):
        refuse_unfinished(location, root, ", or look at it with partial=True")
    store = _CheckedStore(location.zarr_store())
    store.location, store.root = location, root
    result: xr.Dataset = xr.open_dataset(
        store,  # type: ignore[arg-type]
        engine="zarr",
        consolidated=root["complete"],
        zarr_format=3,
        drop_variables=set(root["arrays"]) - set(root["growing"]),
    )
    # idxmax, reindex and concat fail on NumPy's own string type.
    texts = [name for name in result.coords if result[name].dtype.kind == "T"]
    result = result.assign_coords(
        {n: (result[n].dims, result[n].values.astype(object)) for n in texts}
    )
    result.attrs = {key: value for key, value in result.attrs.items() if key not in _BOOKKEEPING}
    return result
