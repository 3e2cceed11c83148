"""The driver's part in writing a result: laying it out for the tasks, and sealing it."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from hsim_dist.store.chunks import Array, checksum_of
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.metadata import METADATA, Draft, Variable
from hsim_dist.store.receipts import Checksums
from hsim_dist.store.records import encode_record
from hsim_dist.store.seal import SEAL, checksum_of_metadata
from hsim_dist.store.workspace import Workspace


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
