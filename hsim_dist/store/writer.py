"""The one way to write to a store: new work goes beside the old, and a commit makes it count.

A commit replaces the root atomically. Finished work is deleted only after a commit that names it
as dropped.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hsim_dist.errors import DamagedError, InputError, JobError
from hsim_dist.store import legacy
from hsim_dist.store.chunks import (
    WORK,
    Array,
    Checksums,
    Variable,
    array_of,
    checksum_of,
    checksum_of_metadata,
    encode_json,
    encode_record,
    group_document,
    json_values,
    read_record,
)
from hsim_dist.store.claim import Claim, claimed
from hsim_dist.store.location import METADATA, Folder, Location
from hsim_dist.store.manifest import ENSEMBLE, EnsembleManifest, Manifest, ResultManifest
from hsim_dist.store.parts import PARTS, part_names
from hsim_dist.store.root import (
    SPARE_ROOT,
    DamagedRootError,
    find_manifest,
    is_finished,
    manifest_in,
    refuse_outdated_root,
    sound_manifest,
    unlisted_parts,
)
from hsim_dist.store.workspace import (
    RECEIPTS,
    SEAL,
    SHARED,
    START_AFRESH,
    chunks_by_task,
    receipt_key,
    receipts_in,
)

# This lists the names and digests of a result's trees, so that an error can name a changed one.
TREE_DIGESTS = f"{WORK}/trees"
# While a result is being extended, this holds what it was before.
PREVIOUS = f"{WORK}/previous"

_DROPPABLE = re.compile(rf"({PARTS}/)?\w+")


@dataclass(frozen=True)
class Output:
    """What a job finds at its output, before it has claimed it."""

    location: Location
    # A plan holds only as long as the root stays as it was seen.
    root: bytes | None
    # This is the store that is there. Where the root is damaged, it is the best guess.
    current: Manifest | None
    # This is the store to carry on with, or None if the job starts afresh.
    earlier: Manifest | None = None
    is_damaged: bool = False
    has_stale_spare: bool = False

    @property
    def is_false_start(self) -> bool:
        """Whether the store never got finished, and its job failed or has nothing to show."""
        attempt = self.current.first_attempt if self.current else None
        return attempt == "failed" or (attempt == "begun" and not receipts_in(self.location))

    @property
    def holds_trees(self) -> bool:
        """Whether a job that starts afresh here has trees to keep until it has finished."""
        if isinstance(self.current, EnsembleManifest) and self.current.parts:
            return True
        return self.is_damaged and bool(unlisted_parts(self.location, None))


def inspect_output(
    location: Location, kind: str, overwrite: bool, inputs: Iterable[Location] = ()
) -> Output:
    """Look at an output, and refuse it if a store of this kind may not be written there."""
    for source in inputs:
        if location.holds(source) or source.holds(location):
            raise InputError(f"The output {location} overlaps the input {source}. Choose another.")
    try:
        output = look_at(location)
    except DamagedRootError:
        if not overwrite:
            raise
        output = Output(location, location.get(METADATA), _best_guess(location), is_damaged=True)
    current = output.current
    if current is None:
        _refuse_other_files(location)
        return output
    there = ENSEMBLE if output.holds_trees else current.kind
    if current.cleared or (there != kind and output.is_false_start):
        return output
    if there == ENSEMBLE != kind:
        raise InputError(f"{location} holds trees, which a result never replaces. Choose another.")
    if there != kind and not overwrite:
        raise InputError(
            f"{location} holds another kind of store ({there}, not {kind}). {START_AFRESH}"
        )
    return output if overwrite else replace(output, earlier=current)


def look_at(location: Location) -> Output:
    """Read a store's root and its spare copy, and raise an error if the root is damaged or old."""
    root, manifest = location.get(METADATA), find_manifest(location)
    if manifest is None:
        return Output(location, root, None)
    copy = location.get(SPARE_ROOT)
    spare = manifest if copy == root else sound_manifest(location, SPARE_ROOT)
    refuse_outdated_root(location, manifest, spare)
    is_stale = spare != manifest and (copy is not None or manifest.commits > 0)
    return Output(location, root, manifest, has_stale_spare=is_stale)


def _best_guess(location: Location) -> Manifest:
    if spare := sound_manifest(location, SPARE_ROOT):
        return spare
    listed = chunks_by_task(location, receipts_in(location))
    arrays = {key.split("/")[0] for _, chunks in listed for key in chunks or ()}
    return ResultManifest(kind="unknown", arrays=sorted(arrays - {PARTS}))


def _refuse_other_files(location: Location) -> None:
    present = location.children("")
    is_file = isinstance(location, Folder) and location.path.is_file()
    if is_file or (present and WORK not in present):
        raise InputError(
            f"{location} exists and is not an hsim_dist store. Choose another output; "
            "`overwrite` replaces only stores."
        )


class Writer:
    """The driver's hold on a store. `manifest` is what the store's latest commit says."""

    def __init__(self, claim: Claim, manifest: Manifest | None) -> None:
        self.claim, self.location, self.manifest = claim, claim.location, manifest

    def commit(self, manifest: Manifest, dropping: Iterable[str] = (), **more: Any) -> None:
        """Replace the root and then its spare copy, and delete the paths that this drops."""
        self.claim.confirm()
        commits = self.manifest.commits + 1 if self.manifest else 1
        manifest = manifest.changed(commits=commits, dropped=sorted(dropping))
        document = group_document(manifest.attributes(), **more)
        self.claim.put(METADATA, document, durable=True)
        self.manifest = manifest
        self.claim.put(SPARE_ROOT, document)
        self._delete_dropped()

    def sweep(self) -> None:
        """Delete what the latest commit dropped, and the parts that a killed write left half done.

        A finished part that the root does not list stays, since the root may be an old one.
        """
        self._delete_dropped()
        known: set[str] = set()
        if isinstance(self.manifest, EnsembleManifest):
            known = self.manifest.built_parts.union(self.manifest.parts)
        for name in part_names(self.location):
            if name not in known and not is_finished(self.location, name):
                self.claim.delete_tree(f"{PARTS}/{name}")

    def clear(self) -> None:
        """Remove a result or an unfinished first build, and nothing that a user put beside it."""
        if self.manifest is None:
            return
        # Where the right to delete is lacking, this fails while the old work is still whole.
        self.claim.put(SHARED, b"")
        self.location.delete(SHARED)
        if isinstance(self.manifest, EnsembleManifest):
            self.commit(EnsembleManifest(cleared=True))
            self.sweep()
        else:
            cleared = {"complete": False, "cleared": True, "first_attempt": None, "tasks": 0}
            self.commit(self.manifest.changed(**cleared), self.manifest.arrays)
        self.forget_all()

    def remember(self) -> None:
        """Note what a finished result is before it is extended, so that it can go back."""
        root, tasks = self.location.get(METADATA), sorted(receipts_in(self.location))
        self.claim.put(PREVIOUS, encode_record({"root": root, "tasks": tasks}))

    def forget(self, tasks: Iterable[str]) -> None:
        """Delete the receipts of some tasks."""
        self.claim.confirm()
        for task in tasks:
            self.location.delete(receipt_key(task))

    def forget_all(self) -> None:
        """Delete the bookkeeping of a job whose work has been dropped."""
        self.claim.delete_tree(RECEIPTS)
        for key in (TREE_DIGESTS, SEAL, PREVIOUS):
            self.location.delete(key)

    def _delete_dropped(self) -> None:
        for path in filter(_DROPPABLE.fullmatch, self.manifest.dropped if self.manifest else ()):
            self.claim.delete_tree(path)


@contextmanager
def writing(output: Output) -> Iterator[Writer]:
    """Claim a store, provided that nobody has written to it since it was inspected."""
    with claimed(output.location) as claim:
        if output.location.get(METADATA) != output.root:
            raise JobError(
                f"Another run changed {output.location} just now. Run the command again."
            )
        writer = Writer(claim, output.current)
        if output.has_stale_spare and output.root:
            claim.put(SPARE_ROOT, output.root)
        if not output.is_damaged:
            with suppress(JobError):  # What cannot be deleted does no harm.
                writer.sweep()
        yield writer


class Previous(NamedTuple):
    """A result as it was before the extension that has not finished, and the tasks it had then."""

    manifest: ResultManifest
    tasks: set[str]


def previous_of(location: Location, unfinished: ResultManifest) -> Previous | None:
    """Read what an unfinished result was before its extension, if it is being extended."""
    with suppress(DamagedError):
        record = read_record(location, PREVIOUS)
        manifest = manifest_in(location, record["root"])
        if isinstance(manifest, ResultManifest) and manifest.lineage == unfinished.lineage:
            return Previous(manifest.changed(complete=False), set(record["tasks"]))
    study = legacy.study_before_extension(unfinished)
    return Previous(study, receipts_in(location)) if study else None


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
        # Unlike trees, a result can be computed again, and the seal shows what a power cut has
        # lost. So its chunks are not flushed.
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
