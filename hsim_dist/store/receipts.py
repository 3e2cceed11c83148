"""Receipts, which say that a task is done, and the seal that lists a complete result's chunks.

A chunk's own checksum cannot tell it from an older or a misplaced one, such as a backup holds when
it was taken while the store grew. So receipts and the seal list the checksums of their chunks.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hsim_dist.errors import DamagedError, InputError
from hsim_dist.store.chunks import (
    CHECKSUM_BYTES,
    WORK,
    Record,
    checksum_of,
    crc,
    fault_of,
    read_record,
)
from hsim_dist.store.location import Location, in_parallel
from hsim_dist.store.manifest import FORMAT_VERSION

RECEIPTS = f"{WORK}/receipts"
SEAL = f"{WORK}/seal"
FOREIGN = "is not what its task wrote"

# This holds the checksum of the chunk under each key.
Checksums = dict[str, int]


class Receipt(NamedTuple):
    """What a task wrote and found, for which job, and in which format."""

    chunks: Checksums
    result: Record
    lineage: str = ""
    version: int = 0


def receipt_key(task: str) -> str:
    """Name the file of a task's receipt."""
    return f"{RECEIPTS}/{task}"


def receipts_in(location: Location) -> set[str]:
    """List the tasks that have a receipt."""
    return set(location.children(RECEIPTS))


def read_receipt(location: Location, task: str, with_arrays: bool = True) -> Receipt:
    """Read and check a task's receipt."""
    record = read_record(location, receipt_key(task), with_arrays)
    if (version := record.get("version", 0)) > FORMAT_VERSION:
        raise InputError(
            f"{location} holds work of format version {version}, and this hsim_dist reads up to "
            f"{FORMAT_VERSION}. Upgrade hsim_dist."
        )
    return Receipt(**record)


def chunks_by_task(
    location: Location, tasks: Iterable[str], lineage: str | None = None
) -> Iterator[tuple[str, Checksums | None]]:
    """Give each task's chunks, or None where its receipt is damaged or of another lineage."""

    def listed_by(task: str) -> Checksums | None:
        with suppress(DamagedError):
            receipt = read_receipt(location, task, with_arrays=False)
            if lineage in (None, receipt.lineage):
                return receipt.chunks
        return None

    return in_parallel(listed_by, sorted(tasks))


def honoured_receipts(
    location: Location, tasks: Iterable[str], lineage: str
) -> dict[str, Checksums]:
    """Give the chunks of those tasks whose chunks are still the ones that they wrote."""

    def stored_checksum(key: str) -> int | None:
        tail = location.tail(key, CHECKSUM_BYTES)
        return None if tail is None else checksum_of(tail)

    listed = {
        t: chunks for t, chunks in chunks_by_task(location, tasks, lineage) if chunks is not None
    }
    found = dict(in_parallel(stored_checksum, {key for keys in listed.values() for key in keys}))
    return {task: chunks for task, chunks in listed.items() if chunks.items() <= found.items()}


def fault_under_seal(data: bytes | None, key: str, seal: Checksums) -> str | None:
    """Say what is wrong with a chunk of a complete result, if anything is."""
    if data is None or fault_of(data):
        return fault_of(data)
    return FOREIGN if key in seal and checksum_of(data) != seal[key] else None


def checksum_of_metadata(array: dict[str, Any]) -> int:
    """Compute the checksum of what decides an array's values. Users may edit the rest."""
    deciding = [array.get(key) for key in ("shape", "data_type", "chunk_grid", "codecs")]
    scaling = [array.get("attributes", {}).get(key) for key in ("scale_factor", "add_offset")]
    return crc(json.dumps([deciding, scaling], sort_keys=True).encode())
