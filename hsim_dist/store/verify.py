"""Reading every checksum of a store, and marking what is damaged to be done again."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hsim_dist.errors import DamagedError
from hsim_dist.store.chunks import checksum_of, chunk_keys, fault_of
from hsim_dist.store.claim import claimed
from hsim_dist.store.location import Location
from hsim_dist.store.metadata import METADATA
from hsim_dist.store.parts import PARTS, Part
from hsim_dist.store.records import read_record, receipt_key, receipts_in
from hsim_dist.store.root import ENSEMBLE, Root, read_root
from hsim_dist.store.workspace import Workspace

T = TypeVar("T")


@dataclass
class Verdict:
    root: Root
    checked: int = 0
    # What is wrong with each damaged key.
    faults: dict[str, str] = field(default_factory=dict)
    tasks_to_redo: set[str] = field(default_factory=set)

    @property
    def beyond_repair(self) -> list[str]:
        """Damage to imported trees, which no job can make again."""
        built = {lot["part"]["name"] for lot in self.root.get("builds", [])}
        in_parts = [key for key in self.faults if key.startswith(f"{PARTS}/")]
        return [key for key in in_parts if key.split("/")[1] not in built]


def verify(location: Location) -> Verdict:
    verdict = Verdict(read_root(location))
    writers: dict[str, dict[str, int]] = {}
    for task, chunks in _in_parallel(
        lambda task: _listed_by(location, task), receipts_in(location)
    ):
        verdict.checked += 1
        if chunks is None:
            verdict.faults[receipt_key(task)] = "has a wrong checksum"
            verdict.tasks_to_redo.add(task)
        for key, checksum in (chunks or {}).items():
            writers.setdefault(key, {})[task] = checksum

    def fault_in(key: str) -> str | None:
        data = location.get(key)
        if data is None or fault_of(data):
            return fault_of(data)
        # While a result is being extended, a chunk may be newer than its receipt.
        is_foreign = key in writers and checksum_of(data) not in writers[key].values()
        return "is not what its task wrote" if is_foreign and verdict.root["complete"] else None

    for key, fault in _in_parallel(fault_in, {*writers, *_expected_chunks(location, verdict)}):
        verdict.checked += 1
        if fault:
            verdict.faults[key] = fault
            verdict.tasks_to_redo.update(writers.get(key, ()))
    return verdict


def repair(location: Location, verdict: Verdict) -> None:
    """Mark the store unfinished and drop the receipts of the tasks whose output is damaged."""
    with claimed(location) as claim:
        workspace = Workspace(claim)
        workspace.confirm_unchanged(verdict.root)
        if verdict.root["complete"]:
            counts = {"tasks": len(receipts_in(location)), "spare_receipts": 0}
            workspace.write_root({**verdict.root, "complete": False, **counts})
        for task in verdict.tasks_to_redo:
            location.delete(receipt_key(task))


def _listed_by(location: Location, task: str) -> dict[str, int] | None:
    with suppress(DamagedError):
        return dict(read_record(location, receipt_key(task))["chunks"])
    return None


def _expected_chunks(location: Location, verdict: Verdict) -> Iterator[str]:
    """The chunks that the root promises. Damaged array metadata goes into the verdict."""
    grids: dict[str, tuple[Any, Any]] = {}
    described: dict[str, Any] = {}
    if verdict.root["kind"] == ENSEMBLE:
        for part in (Part(**fields) for fields in verdict.root["parts"]):
            grids |= {a.name: (a.shape, a.chunks) for a in (*part.columns, part.index)}
    elif verdict.root["complete"]:
        document = json.loads(location.get(METADATA) or b"{}")
        if not document.get("consolidated_metadata"):
            verdict.faults[METADATA] = "has lost its consolidated metadata"
        described = (document.get("consolidated_metadata") or {"metadata": {}})["metadata"]
        grids = {name: _grid(array) for name, array in described.items()}
    for name, grid in grids.items():
        stored = None
        with suppress(ValueError, KeyError, TypeError):
            array = json.loads(location.get(f"{name}/{METADATA}") or b"")
            stored = _grid(array) if array == described.get(name, array) else None
        if stored != grid:
            verdict.faults[f"{name}/{METADATA}"] = "is missing or changed"
        yield from chunk_keys(name, *grid)


def _grid(array: dict[str, Any]) -> tuple[Any, Any]:
    return tuple(array["shape"]), tuple(array["chunk_grid"]["configuration"]["chunk_shape"])


def _in_parallel(function: Callable[[str], T], keys: Iterable[str]) -> Iterator[tuple[str, T]]:
    waiting = iter(sorted(keys))
    with ThreadPoolExecutor(8) as pool:
        while some := list(itertools.islice(waiting, 256)):
            yield from zip(some, pool.map(function, some), strict=True)
