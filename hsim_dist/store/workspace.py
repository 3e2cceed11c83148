"""Where a job's tasks put their chunks and receipts: a store, or a dictionary of arrays.

A receipt says that a task is done. A chunk's own checksum cannot tell it from an older or a
misplaced one, such as a backup holds when it was taken while the store grew. So receipts list the
checksums of their chunks, and the seal of a complete result lists them all.
"""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.errors import GO_ON, DamagedError, HsimError, InputError, JobError
from hsim_dist.options import Options
from hsim_dist.store.chunks import (
    CHECKSUM_BYTES,
    WORK,
    Array,
    Checksums,
    Record,
    checksum_of,
    encode_record,
    read_record,
)
from hsim_dist.store.claim import Claim
from hsim_dist.store.location import Location, Unstored, in_parallel
from hsim_dist.store.manifest import FORMAT_VERSION

RECEIPTS = f"{WORK}/receipts"
SEAL = f"{WORK}/seal"
SHARED = f"{WORK}/shared"
START_AFRESH = "Choose another output, or replace this one with `overwrite=True`."

# This keeps the latest run's shared record, so that a worker reads it once.
_shared: dict[str, Record] = {}
_reading_shared = threading.Lock()


def receipt_key(task: str) -> str:
    """Name the file of a task's receipt."""
    return f"{RECEIPTS}/{task}"


def receipts_in(location: Location) -> set[str]:
    """List the tasks that have a receipt."""
    return set(location.children(RECEIPTS))


def _read_receipt(location: Location, task: str, with_arrays: bool) -> Record:
    receipt = read_record(location, receipt_key(task), with_arrays)
    if (version := receipt.get("version", 0)) > FORMAT_VERSION:
        raise InputError(
            f"{location} holds work of format version {version}, and this hsim_dist reads up to "
            f"{FORMAT_VERSION}. Upgrade hsim_dist."
        )
    return receipt


def chunks_by_task(
    location: Location, tasks: Iterable[str], lineage: str | None = None
) -> Iterator[tuple[str, Checksums | None]]:
    """Give each task's chunks, or None where its receipt is damaged or of another lineage."""

    def listed_by(task: str) -> Checksums | None:
        with suppress(DamagedError):
            receipt = _read_receipt(location, task, with_arrays=False)
            if lineage in (None, receipt.get("lineage", "")):
                return dict(receipt["chunks"])
        return None

    return in_parallel(listed_by, sorted(tasks))


class Workspace(ABC):
    """All that a task may do with its job's output. Many threads can use it at once."""

    location: Location
    # The token is new for each run, so it can key what a worker keeps between tasks.
    token: str

    @abstractmethod
    def run(self, task: str, work: Callable[["Workspace"], Record]) -> None:
        """Do a task, and keep what it returns in its receipt."""

    @abstractmethod
    def result_of(self, task: str, with_arrays: bool = True) -> Record:
        """Give what a finished task returned. Without `with_arrays`, its arrays are of no use."""

    @abstractmethod
    def write(self, array: Array, index: Sequence[int], block: NDArray[Any]) -> None:
        """Write one whole chunk. A task may run twice, and must then write the same values."""

    @abstractmethod
    def read(self, array: Array, index: Sequence[int]) -> NDArray[Any]:
        """Read one whole chunk."""

    @abstractmethod
    def share(self, record: Record) -> None:
        """Leave what every task needs here, so that it does not travel with each."""

    @property
    @abstractmethod
    def shared(self) -> Record:
        """The record that the driver shared. Tasks must not change its arrays."""

    def is_reachable(self) -> bool:
        """Tell whether this process can write here."""
        return True


class StoreWorkspace(Workspace):
    """A store that the run has claimed. It can be pickled for workers in other processes."""

    def __init__(self, claim: Claim, lineage: str = "") -> None:
        self.claim, self.location, self.token = claim, claim.location, claim.token
        self._lineage = lineage
        self._written: Checksums = {}
        # These are the chunks of the tasks that this process knows to be done.
        self._chunks: dict[str, Checksums] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreWorkspace, (self.claim, self._lineage)

    def run(self, task: str, work: Callable[[Workspace], Record]) -> None:
        own = StoreWorkspace(self.claim)
        result = work(own)
        stamp = {"lineage": self._lineage, "version": FORMAT_VERSION}
        receipt = {"chunks": own._written, "result": result, **stamp}
        self.claim.put(receipt_key(task), encode_record(receipt))
        self._chunks[task] = own._written

    def result_of(self, task: str, with_arrays: bool = True) -> Record:
        return dict(_read_receipt(self.location, task, with_arrays)["result"])

    def write(self, array: Array, index: Sequence[int], block: NDArray[Any]) -> None:
        key, data = array.key(index), array.encode(block)
        self.claim.put(key, data)
        self._written[key] = checksum_of(data)

    def read(self, array: Array, index: Sequence[int]) -> NDArray[Any]:
        return array.read(self.location, index)

    def share(self, record: Record) -> None:
        self.claim.put(SHARED, encode_record(record))

    @property
    def shared(self) -> Record:
        with _reading_shared:
            if (record := _shared.get(self.token)) is None:
                record = read_record(self.location, SHARED)
                _shared.clear()
                _shared[self.token] = record
        return record

    def is_reachable(self) -> bool:
        with suppress(HsimError, OSError):
            self.claim.confirm()
            return True
        return False

    def honour(self, tasks: Iterable[str]) -> set[str]:
        """Find those of earlier runs' tasks whose receipts and chunks are still sound."""

        def stored_checksum(key: str) -> int | None:
            tail = self.location.tail(key, CHECKSUM_BYTES)
            return None if tail is None else checksum_of(tail)

        listed = dict(chunks_by_task(self.location, tasks, self._lineage))
        keys = {key for chunks in listed.values() for key in chunks or ()}
        found = dict(in_parallel(stored_checksum, keys))
        for task, chunks in listed.items():
            if chunks is not None and chunks.items() <= found.items():
                self._chunks[task] = chunks
        return set(self._chunks)

    def chunks_of(self, tasks: Sequence[str]) -> Checksums:
        """Give the checksums of all that these tasks wrote, and confirm that each is done."""
        elsewhere = set(tasks) - self._chunks.keys()
        for task, chunks in chunks_by_task(self.location, elsewhere, self._lineage):
            if chunks is None:
                raise JobError(f"The receipt of {task} has not reached {self.location}. {GO_ON}")
            self._chunks[task] = chunks
        return {key: checksum for task in tasks for key, checksum in self._chunks[task].items()}

    def tidy(self, spare_receipts: Iterable[str]) -> None:
        """Delete the shared record, and the receipts of tasks that the job no longer has."""
        _shared.pop(self.token, None)
        with suppress(JobError):  # They do no harm where they cannot be deleted.
            self.claim.confirm()
            for key in (*map(receipt_key, spare_receipts), SHARED):
                self.location.delete(key)


class MemoryWorkspace(Workspace):
    """A dictionary of arrays, for tasks that run in this process."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        self.location, self.token = Unstored(), uuid.uuid4().hex
        self._values = {
            array.name: np.empty(_as_blocks(array, array.shape), array.dtype) for array in arrays
        }
        self._written: set[str] = set()
        self._results: dict[str, Record] = {}
        self._shared: Record = {}

    def run(self, task: str, work: Callable[[Workspace], Record]) -> None:
        self._results[task] = _plain(work(self), copy=True)

    def result_of(self, task: str, with_arrays: bool = True) -> Record:
        return dict(_plain(self._results[task], copy=with_arrays))

    def write(self, array: Array, index: Sequence[int], block: NDArray[Any]) -> None:
        cells = self._cells(array, index)
        if any(given < wanted for given, wanted in zip(block.shape, cells.shape, strict=True)):
            block = array.padded(block)
        cells[...] = block[tuple(map(slice, cells.shape))]
        self._written.add(array.key(index))

    def read(self, array: Array, index: Sequence[int]) -> NDArray[Any]:
        return array.padded(self._cells(array, index).copy())

    def share(self, record: Record) -> None:
        self._shared = _plain(record, copy=False)

    @property
    def shared(self) -> Record:
        return self._shared

    def values_of(self, array: Array) -> NDArray[Any]:
        """Give the whole of an array, once the tasks have written all its chunks."""
        if unwritten := set(array.chunk_keys()) - self._written:
            raise JobError(f"No task wrote {min(unwritten)}.")
        values = array.unscaled(self._values[array.name])
        return np.moveaxis(values, -1, 0) if array.first_axis_last else values

    def _cells(self, array: Array, index: Sequence[int]) -> NDArray[Any]:
        spans = zip(index, array.chunks, strict=True)
        cells = tuple(slice(number * size, (number + 1) * size) for number, size in spans)
        return self._values[array.name][(*_as_blocks(array, cells), ...)]


def _as_blocks(array: Array, by_axis: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*by_axis[1:], by_axis[0]) if array.first_axis_last else by_axis


def _plain(value: Any, copy: bool) -> Any:
    """Give a record as a store would give it back, so that tasks cannot tell the two apart."""
    if isinstance(value, np.ndarray):
        return np.array(value, order="C") if copy else np.require(value, None, ["C", "W"])
    if isinstance(value, dict):
        return {key: _plain(item, copy) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) in (str, int, float) else _plain(item, copy) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def refuse_other_options(
    location: Location,
    stored: Mapping[str, Any],
    asked: Mapping[str, Any],
    defaults: type[Options] = Options,
) -> None:
    """Refuse options that differ from a store's.

    An option that is younger than the store counts there as its default, or else as None.
    """
    fields = {name: field for name, field in defaults.model_fields.items() if name not in stored}
    there = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
    there |= stored
    differences = [
        f"{name} is {there.get(name)!r} there and {value!r} here"
        for name, value in asked.items()
        if there.get(name) != value and (name in stored or value is not None)
    ]
    if differences:
        listed = "; ".join(differences)
        raise InputError(f"{location} was made with other options: {listed}. {START_AFRESH}")
