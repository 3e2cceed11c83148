"""Opening a stored result with xarray, so that no missing or outdated chunk passes unnoticed."""

import json
from typing import Any

import xarray as xr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore

from hsim_dist.errors import InputError, JobError
from hsim_dist.store.chunks import Checksums, DamagedFileError, fault_of
from hsim_dist.store.location import METADATA, Location, StoreLike, locate
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.root import read_manifest, read_seal, refuse_unfinished
from hsim_dist.store.writer import PREVIOUS


def open_result(store: StoreLike | Location, *, partial: bool = False) -> xr.Dataset:
    """Open a result lazily. Reading a missing, damaged or outdated chunk is an error.

    Parameters
    ----------
    store
        A path, a URL or a zarr store.
    partial
        Open an unfinished result too. Scores still to come are NaN, and summaries are absent.
    """
    location = locate(store)
    document, manifest = location.get(METADATA), read_manifest(location)
    if not isinstance(manifest, ResultManifest):
        raise InputError(f"{location} is an ensemble of trees, not a result. Compare it first.")
    if manifest.cleared or not (partial or manifest.complete):
        back = ", or its earlier job to go back" * (location.tail(PREVIOUS, 1) is not None)
        refuse_unfinished(location, manifest, f"{back}, or look at it with partial=True")
    checked = _CheckedStore(location.zarr_store())
    checked.location, checked.manifest = location, manifest
    checked.seal = read_seal(location, manifest) if manifest.complete else {}
    result: xr.Dataset = xr.open_dataset(
        checked,  # type: ignore[arg-type]
        engine="zarr",
        # zarr drops the consolidated metadata when a user adds an attribute.
        consolidated=bool(json.loads(document or b"{}").get("consolidated_metadata")),
        zarr_format=3,
        drop_variables=set(manifest.arrays) - set(manifest.growing),
    )
    if manifest.complete and (lost := set(manifest.arrays) - set(result.variables)):
        raise DamagedFileError(str(location), f"{min(lost)}/{METADATA}", "is missing")
    # idxmax, reindex and concat fail on NumPy's own string type.
    texts = [name for name in result.coords if result[name].dtype.kind == "T"]
    result = result.assign_coords(
        {n: (result[n].dims, result[n].values.astype(object), result[n].attrs) for n in texts}
    )
    result.attrs = manifest.shown_attributes()
    return result


class _CheckedStore(WrapperStore):  # type: ignore[type-arg]
    """Refuses a missing chunk, which zarr would read as NaN, and a chunk of another run."""

    location: Location
    manifest: ResultManifest
    seal: Checksums
    _root_seen: bytes | None = None

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._store.get(key, prototype, byte_range)
        if _is_chunk(key):
            self._check(key, value, await self._store.get(METADATA, prototype))
        return value  # type: ignore[no-any-return]

    def get_sync(self, key: str, **request: Any) -> Buffer | None:
        """Read as zarr's fused codec pipeline does."""
        value = self._store.get_sync(key, **request)
        if _is_chunk(key):
            self._check(key, value, self._store.get_sync(METADATA))
        return value  # type: ignore[no-any-return]

    def _check(self, key: str, value: Buffer | None, root: Buffer | None) -> None:
        self._refuse_changed(b"{}" if root is None else root.to_bytes())
        if value is None and not self.manifest.complete:
            return
        if fault := fault_of(None if value is None else value.to_bytes(), self.seal.get(key)):
            raise DamagedFileError(str(self.location), key, fault)

    def _refuse_changed(self, root: bytes) -> None:
        if root == self._root_seen:
            return
        now = json.loads(root).get("attributes", {})
        then = self.manifest.model_dump(include={"options", "inputs", "layout"})
        if now.get("cleared") or any(now.get(key) != value for key, value in then.items()):
            raise JobError(f"{self.location} has changed since it was opened. Open it again.")
        self._root_seen = root


def _is_chunk(key: str) -> bool:
    return "/c/" in f"{key}/"
