"""Writing to a job's store: what a job finds there, and what its tasks and its driver may do."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from hsim_dist.errors import InputError, JobError
from hsim_dist.options import Options
from hsim_dist.store.chunks import (
    METADATA,
    RECEIPTS,
    WORK,
    Array,
    Record,
    checksum_of,
    encode_record,
    group_document,
    read_record,
    receipts_in,
)
from hsim_dist.store.claim import Claim
from hsim_dist.store.location import Folder, Location
from hsim_dist.store.manifest import ENSEMBLE, Manifest, ResultManifest
from hsim_dist.store.parts import finished_parts
from hsim_dist.store.receipts import (
    SEAL,
    Checksums,
    Receipt,
    chunks_by_task,
    read_receipt,
    receipt_key,
)
from hsim_dist.store.root import (
    SPARE_ROOT,
    DamagedRootError,
    find_manifest,
    refuse_outdated_root,
    spare_manifest,
)

SHARED = f"{WORK}/shared"
TREE_DIGESTS = f"{WORK}/trees"

# For one array of a result. Waiting for the disk to take large matrices adds a third to a job.
# Unlike trees, they can be computed again, and the seal shows if a power cut has lost some.
_MOST_BYTES_TO_FLUSH = 16 * 10**6

# The latest run's shared record, so that a worker reads it once.
_shared: dict[str, Record] = {}
_reading_shared = threading.Lock()


class Workspace:
    def __init__(self, claim: Claim) -> None:
        self.claim, self.location = claim, claim.location
        self._written: Checksums = {}

    def write(self, array: Array, index: Sequence[int], block: NDArray[Any]) -> None:
        """Write one whole chunk. A task may run twice, and must then write the same bytes."""
        data = array.encode(block)
        self.claim.put(array.key(index), data)
        self._written[array.key(index)] = checksum_of(data)

    def write_receipt(self, task: str, result: Record) -> None:
        """Declare the task done. The receipt lists its chunks, so damage can be traced to it."""
        receipt = Receipt(self._written, result, self.claim.lineage or "")
        self.claim.put(receipt_key(task), receipt.encode())

    def receipt_of(self, task: str) -> Receipt:
        return read_receipt(self.location, task)

    def result_of(self, task: str, with_arrays: bool = True) -> Record:
        return read_receipt(self.location, task, with_arrays).result

    def read(self, array: Array, index: Sequence[int]) -> NDArray[Any]:
        return array.read(self.location, index)

    @property
    def token(self) -> str:
        return self.claim.token

    def run(self, task: str, work: Callable[["Workspace"], Record]) -> None:
        own = Workspace(self.claim)
        own.write_receipt(task, work(own))

    def share(self, record: Record) -> None:
        """Leave what every task needs in the store, so that it does not travel with each."""
        self.claim.put(SHARED, encode_record(record))

    @property
    def shared(self) -> Record:
        """Tasks must not change its arrays."""
        with _reading_shared:
            if (record := _shared.get(self.claim.token)) is None:
                record = read_record(self.location, SHARED)
                _shared.clear()
                _shared[self.claim.token] = record
        return record

    def commit(self, manifest: Manifest, **more: Any) -> None:
        """Write the root, after what a complete one vouches for has reached the disk."""
        self.claim.confirm()
        if manifest.complete:
            is_result = isinstance(manifest, ResultManifest)
            self.claim.flush([*manifest.arrays, SEAL], _MOST_BYTES_TO_FLUSH if is_result else inf)
        if self.claim.lineage is not None:
            manifest = manifest.changed(lineage=self.claim.lineage)
        attributes = manifest.attributes()
        self.claim.put(METADATA, group_document(attributes, **more), durable=True)
        self.claim.put(SPARE_ROOT, group_document(attributes))

    def confirm_unchanged(self, root: bytes | None) -> None:
        """A plan is made before the store is claimed, and holds only if nobody wrote in between."""
        if self.location.get(METADATA) != root:
            raise JobError(f"Another run changed {self.location} just now. Run the command again.")

    def clear(self) -> None:
        """Remove what this product wrote here, and nothing that a user put beside it."""
        if manifest := self._manifest_to_clear():
            # Fails here, with the old work still whole, where the right to delete is lacking.
            self.claim.put(SHARED, b"")
            self.location.delete(SHARED)
            # From here on it can be neither read nor resumed, even if this run is killed.
            self.commit(manifest.changed(complete=False, cleared=True, tasks=0))
            for name in filter(str.isidentifier, manifest.arrays):
                self.claim.delete_tree(name)
            self.forget_receipts()

    def forget_receipts(self) -> None:
        self.claim.delete_tree(RECEIPTS)
        for key in (TREE_DIGESTS, SEAL):
            self.location.delete(key)

    def tidy(self, spare_receipts: Iterable[str]) -> None:
        """After the last task: drop an earlier, smaller plan's receipts and the shared record."""
        self.claim.confirm()
        with suppress(JobError):  # they do no harm where they cannot be deleted
            for key in (*map(receipt_key, spare_receipts), SHARED):
                self.location.delete(key)
        _shared.pop(self.claim.token, None)

    def _manifest_to_clear(self) -> Manifest | None:
        with suppress(DamagedRootError):
            return find_manifest(self.location)
        listed = chunks_by_task(self.location, receipts_in(self.location))
        arrays = {key.split("/")[0] for _, chunks in listed for key in chunks or ()}
        return spare_manifest(self.location) or ResultManifest(kind="unknown", arrays=[*arrays])


M = TypeVar("M", bound=Manifest)

START_AFRESH = "Choose another output, or replace this one with overwrite."


@dataclass(frozen=True)
class Output(Generic[M]):
    location: Location
    # The root as it was seen. A plan holds only as long as that has not changed.
    root: bytes | None
    # The store to carry on with, or None if the job starts afresh.
    earlier: M | None


def inspect_output(
    location: Location, kind: str, overwrite: bool, inputs: Iterable[Location] = ()
) -> Output[Any]:
    for source in inputs:
        if location.holds(source) or source.holds(location):
            raise InputError(f"The output {location} overlaps the input {source}. Choose another.")
    root = location.get(METADATA)
    try:
        if manifest := find_manifest(location):
            refuse_outdated_root(location, manifest)
    except DamagedRootError:
        if not overwrite:
            raise
        if finished_parts(location):
            _refuse_other_kind(location, ENSEMBLE, kind, overwrite)
        return Output(location, root, None)
    if manifest is None:
        _refuse_other_files(location)
    elif manifest.cleared:
        return Output(location, root, None)
    else:
        _refuse_other_kind(location, manifest.kind, kind, overwrite)
    return Output(location, root, None if overwrite else manifest)


def refuse_other_options(
    location: Location,
    stored: Mapping[str, Any],
    asked: Mapping[str, Any],
    defaults: type[Options] = Options,
) -> None:
    """An option that is younger than the store counts there as its default, or else as None."""
    fields = {name: field for name, field in defaults.model_fields.items() if name not in stored}
    there = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
    there |= stored
    differences = [
        f"{name} is {there.get(name)!r} there and {value!r} here"
        for name, value in asked.items()
        if there.get(name) != value
    ]
    if differences:
        listed = "; ".join(differences)
        raise InputError(f"{location} was made with other options: {listed}. {START_AFRESH}")


def _refuse_other_files(location: Location) -> None:
    present = location.children("")
    is_file = isinstance(location, Folder) and location.path.is_file()
    if is_file or (present and WORK not in present):
        raise InputError(
            f"{location} exists and is not an hsim_dist store. Choose another output; "
            "overwrite replaces only stores."
        )


def _refuse_other_kind(location: Location, there: str, kind: str, overwrite: bool) -> None:
    if there == ENSEMBLE != kind:
        raise InputError(f"{location} holds trees, which a result never replaces. Choose another.")
    if there != kind and not overwrite:
        raise InputError(
            f"{location} holds another kind of store ({there}, not {kind}). {START_AFRESH}"
        )
