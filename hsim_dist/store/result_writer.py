"""Writing a result: laying out its arrays, sealing it, and taking back an unfinished extension."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from hsim_dist.errors import DamagedError, JobError
from hsim_dist.store.chunks import (
    Array,
    Variable,
    array_of,
    checksum_of,
    encode_json,
    encode_record,
    json_values,
    read_record,
)
from hsim_dist.store.location import METADATA, Location
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.receipts import (
    SEAL,
    Checksums,
    checksum_of_metadata,
    receipt_key,
    receipts_in,
)
from hsim_dist.store.root import manifest_in
from hsim_dist.store.writer import PREVIOUS, Writer


class Previous(NamedTuple):
    """A result as it was before the extension that has not finished, and the tasks it had then."""

    manifest: ResultManifest
    tasks: set[str]


def remember(writer: Writer) -> None:
    """Note what a finished result is, before it is extended."""
    root, tasks = writer.location.get(METADATA), sorted(receipts_in(writer.location))
    writer.claim.put(PREVIOUS, encode_record({"root": root, "tasks": tasks}))


def previous_of(location: Location, unfinished: ResultManifest) -> Previous | None:
    """Read what an unfinished result was before its extension, if it is being extended."""
    with suppress(DamagedError):
        record = read_record(location, PREVIOUS)
        manifest = manifest_in(location, record["root"])
        if isinstance(manifest, ResultManifest) and manifest.lineage == unfinished.lineage:
            return Previous(manifest.changed(complete=False), set(record["tasks"]))
    return None


def go_back(writer: Writer, previous: Previous) -> None:
    """Forget the tasks of an extension, whose names another extension may use for other work."""
    writer.claim.confirm()
    for task in receipts_in(writer.location) - previous.tasks:
        writer.location.delete(receipt_key(task))


class ResultWriter:
    """Marks the store unfinished and lays out its arrays. Only `finish` marks it complete."""

    def __init__(
        self,
        writer: Writer,
        manifest: ResultManifest,
        arrays: Sequence[Array],
        coordinates: Mapping[str, Variable],
        summaries: Collection[str],
    ) -> None:
        self._writer, self._arrays = writer, arrays
        self._seal: Checksums = {}
        self._metadata: dict[str, Any] = {}
        names = [*(array.name for array in arrays), *coordinates]
        others = [name for name, variable in coordinates.items() if variable[0] != (name,)]
        # Until the end, summaries are absent or an earlier run's.
        growing = [name for name in names if name not in summaries]
        self._manifest = manifest.changed(growing=growing, coordinates=" ".join(others))
        self._announce(names)
        for array in arrays:
            self._declare(array)
        self._write(coordinates)

    def finish(
        self, variables: Mapping[str, Variable], findings: Mapping[str, Any], chunks: Checksums
    ) -> None:
        """Write the small variables and commit. `chunks` are all that the job's tasks wrote."""
        for array in self._arrays:
            for key in array.confirm_whole(self._writer.location):
                with suppress(JobError):  # No reader looks beyond the array's shape.
                    self._writer.location.delete(key)
        if variables.keys() - set(self._manifest.arrays):
            self._announce(variables)
        self._write(variables)
        seal = encode_record(chunks | self._seal)
        self._writer.claim.put(SEAL, seal)
        names = list(self._metadata)
        manifest = self._manifest.changed(
            complete=True,
            first_attempt=None,
            findings=dict(findings),
            arrays=names,
            growing=names,
            seal=checksum_of(seal),
        )
        consolidated = {"kind": "inline", "must_understand": False, "metadata": self._metadata}
        dropping = set(self._manifest.arrays) - set(names)
        self._writer.commit(manifest, dropping, consolidated_metadata=consolidated)
        with suppress(JobError):
            self._writer.location.delete(PREVIOUS)

    def _announce(self, names: Iterable[str]) -> None:
        """Commit the names of arrays before they are written, so that none is ever left behind."""
        arrays = list(dict.fromkeys([*self._manifest.arrays, *names]))
        self._manifest = self._manifest.changed(arrays=arrays)
        self._writer.commit(self._manifest)

    def _declare(self, array: Array) -> None:
        key, metadata = f"{array.name}/{METADATA}", json_values(array.metadata())
        self._metadata[array.name], self._seal[key] = metadata, checksum_of_metadata(metadata)
        self._writer.claim.put(key, encode_json(metadata))

    def _write(self, variables: Mapping[str, Variable]) -> None:
        for name, variable in variables.items():
            array, values = array_of(name, variable)
            self._declare(array)
            for key in array.chunk_keys():  # There is one chunk, or none if it is empty.
                data = array.encode(values)
                self._writer.claim.put(key, data)
                self._seal[key] = checksum_of(data)
