"""Where a job's tasks put their chunks and receipts: a store, or a dictionary of arrays."""

import threading
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.errors import HsimError, InputError, JobError
from hsim_dist.options import Options
from hsim_dist.store.chunks import WORK, Array, Record, checksum_of, encode_record, read_record
from hsim_dist.store.claim import Claim
from hsim_dist.store.location import Location, Unstored
from hsim_dist.store.manifest import FORMAT_VERSION
from hsim_dist.store.receipts import (
    Checksums,
    Receipt,
    chunks_by_task,
    honoured_receipts,
    read_receipt,
    receipt_key,
)

SHARED = f"{WORK}/shared"
START_AFRESH = "Choose another output, or replace this one with `overwrite=True`."

# This keeps the latest run's shared record, so that a worker reads it once.
_shared: dict[str, Record] = {}
_reading_shared = threading.Lock()


class Workspace(ABC):
    """All that a task may do with its job's output. It can be pickled and used by many threads."""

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
    """A store that the run has claimed."""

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
        receipt = Receipt(own._written, result, self._lineage, FORMAT_VERSION)
        self.claim.put(receipt_key(task), encode_record(receipt._asdict()))
        self._chunks[task] = own._written

    def result_of(self, task: str, with_arrays: bool = True) -> Record:
        return read_receipt(self.location, task, with_arrays).result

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
        self._chunks = honoured_receipts(self.location, tasks, self._lineage)
        return set(self._chunks)

    def chunks_of(self, tasks: Collection[str]) -> Checksums:
        """Give the checksums of all that these tasks wrote, and confirm that each is done."""
        elsewhere = set(tasks) - self._chunks.keys()
        for task, chunks in chunks_by_task(self.location, elsewhere, self._lineage):
            if chunks is None:
                raise JobError(
                    f"The task {task} ended, but its receipt is not in {self.location}. "
                    "Run the same command again."
                )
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
    """A dictionary of arrays, for tasks that run in this process. It pickles as a reference."""

    _alive: "weakref.WeakValueDictionary[str, MemoryWorkspace]" = weakref.WeakValueDictionary()

    def __init__(self, arrays: Iterable[Array]) -> None:
        self.location, self.token = Unstored(), uuid.uuid4().hex
        self._values = {
            array.name: np.empty(_as_blocks(array, array.shape), array.dtype) for array in arrays
        }
        self._written: set[str] = set()
        self._results: dict[str, Record] = {}
        self._shared: Record = {}
        self._alive[self.token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _memory_workspace, (self.token,)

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


def _memory_workspace(token: str) -> MemoryWorkspace:
    return MemoryWorkspace._alive[token]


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
