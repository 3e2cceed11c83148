"""Result stores: laying one out, sealing it, and opening it with xarray."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import xarray as xr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore

from hsim_dist.errors import InputError, JobError
from hsim_dist.store.chunks import (
    METADATA,
    Array,
    Draft,
    Variable,
    checksum_of,
    damage,
    encode_record,
)
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.receipts import (
    SEAL,
    Checksums,
    checksum_of_metadata,
    fault_under_seal,
    read_seal,
    refuse_outdated_chunks,
)
from hsim_dist.store.root import read_manifest, refuse_unfinished
from hsim_dist.store.workspace import Workspace

# Without "creator" among them, a copy that the user saves is not taken for a store of ours.
_SHOWN = {"kind", "format_version", "complete", "versions", "options", "inputs"}


def open_result(store: StoreLike, *, partial: bool = False) -> xr.Dataset:
    """Open a result lazily. Reading a missing, damaged or outdated chunk is an error.

    Parameters
    ----------
    store
        A path, a URL or a zarr store.
    partial
        Open an unfinished result too. Scores still to come are NaN, and summaries are absent.
    """
    return result_at(locate(store), partial)


def result_at(location: Location, partial: bool = False) -> xr.Dataset:
    document, manifest = location.get(METADATA), read_manifest(location)
    if not isinstance(manifest, ResultManifest):
        raise InputError(f"{location} is an ensemble of trees, not a result. Compare it first.")
    if not partial or manifest.cleared:
        refuse_unfinished(location, manifest, ", or look at it with partial=True")
    store = _CheckedStore(location.zarr_store())
    store.location, store.manifest = location, manifest
    store.seal = read_seal(location, manifest) if manifest.complete else {}
    refuse_outdated_chunks(location, store.seal)
    result: xr.Dataset = xr.open_dataset(
        store,  # type: ignore[arg-type]
        engine="zarr",
        # zarr drops the consolidated metadata when a user adds an attribute.
        consolidated=bool(json.loads(document or b"{}").get("consolidated_metadata")),
        zarr_format=3,
        drop_variables=set(manifest.arrays) - set(manifest.growing),
    )
    if manifest.complete and (lost := set(manifest.arrays) - set(result.variables)):
        raise damage(location, f"{min(lost)}/{METADATA}", "is missing")
    # idxmax, reindex and concat fail on NumPy's own string type.
    texts = [name for name in result.coords if result[name].dtype.kind == "T"]
    result = result.assign_coords(
        {n: (result[n].dims, result[n].values.astype(object), result[n].attrs) for n in texts}
    )
    shown = manifest.model_dump(include=_SHOWN)
    result.attrs = {**manifest.user_attributes, **shown, **manifest.findings}
    return result


class _CheckedStore(WrapperStore):  # type: ignore[type-arg]
    """zarr reads a missing chunk as NaN, and another run's chunk as if it were this one's."""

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
        """The way in which zarr's fused codec pipeline reads."""
        value = self._store.get_sync(key, **request)
        if _is_chunk(key):
            self._check(key, value, self._store.get_sync(METADATA))
        return value  # type: ignore[no-any-return]

    def _check(self, key: str, value: Buffer | None, root: Buffer | None) -> None:
        self._refuse_changed(b"{}" if root is None else root.to_bytes())
        if value is None and not self.manifest.complete:
            return
        if fault := fault_under_seal(None if value is None else value.to_bytes(), key, self.seal):
            raise damage(self.location, key, fault)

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


class ResultWriter:
    """Marks the store unfinished and lays out its arrays; `finish` alone marks it complete."""

    def __init__(
        self,
        workspace: Workspace,
        manifest: ResultManifest,
        arrays: Iterable[Array],
        coordinates: Mapping[str, Variable],
        summaries: Collection[str],
    ) -> None:
        self._workspace, self._draft, self._arrays = workspace, Draft(), list(arrays)
        self._seal: Checksums = {}
        for array in self._arrays:
            self._draft.declare(array)
        for name, variable in coordinates.items():
            self._draft.write(name, variable)
        others = [name for name, variable in coordinates.items() if variable[0] != (name,)]
        # Until the end, summaries are absent or an earlier run's.
        growing = [name for name in self._draft.names if name not in summaries]
        self._manifest = manifest.changed(growing=growing, coordinates=" ".join(others))
        self._copy_draft()

    def finish(
        self, variables: Mapping[str, Variable], findings: Mapping[str, Any], chunks: Checksums
    ) -> None:
        """`chunks` are all that the tasks wrote, in this run and in earlier ones."""
        for array in self._arrays:
            array.confirm_whole(self._workspace.location)
        for name, variable in variables.items():
            self._draft.write(name, variable)
        self._copy_draft()
        seal = encode_record(chunks | self._seal)
        self._workspace.claim.put(SEAL, seal)
        names = self._draft.names
        manifest = self._manifest.changed(
            findings=dict(findings),
            arrays=names,
            growing=names,
            seal=checksum_of(seal),
            complete=True,
        )
        for name in filter(str.isidentifier, set(self._manifest.arrays) - set(names)):
            self._workspace.claim.delete_tree(name)
        self._workspace.commit(manifest, consolidated_metadata=self._draft.consolidated())

    def _copy_draft(self) -> None:
        arrays = list(dict.fromkeys([*self._manifest.arrays, *self._draft.names]))
        self._manifest = self._manifest.changed(arrays=arrays)
        self._workspace.commit(self._manifest)
        for key, data in self._draft.new_values():
            self._workspace.claim.put(key, data)
            is_metadata = key.endswith(METADATA)
            self._seal[key] = (
                checksum_of_metadata(json.loads(data)) if is_metadata else checksum_of(data)
            )
