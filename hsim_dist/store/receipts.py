"""Receipts, which say that a task is done, and the seal that lists a complete result's chunks."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import google_crc32c
import msgpack

from hsim_dist.errors import DamagedError, InputError
from hsim_dist.store.chunks import (
    CHECKSUM_BYTES,
    RECEIPTS,
    WORK,
    Record,
    checksum_of,
    damage,
    decode_record,
    encode_record,
    fault_of,
    read_record,
    receipts_in,
)
from hsim_dist.store.legacy import is_outgrown_in_format_1
from hsim_dist.store.location import Location, in_parallel
from hsim_dist.store.manifest import FORMAT_VERSION, ResultManifest

# The checksum of the chunk under each key.
Checksums = dict[str, int]

_HEAD_BYTES = 2**14


class Receipt(NamedTuple):
    chunks: Checksums
    result: Record
    lineage: str
    # The format of the release that ran the task. One store can hold receipts of several.
    version: int = FORMAT_VERSION

    def encode(self) -> bytes:
        return encode_record(self._asdict())


def receipt_key(task: str) -> str:
    return f"{RECEIPTS}/{task}"


def read_receipt(location: Location, task: str, with_arrays: bool = True) -> Receipt:
    record = read_record(location, receipt_key(task), with_arrays)
    if (version := record.get("version", 1)) > FORMAT_VERSION:
        raise InputError(
            f"{location} holds work of format version {version}, and this hsim_dist reads up to "
            f"{FORMAT_VERSION}. Upgrade hsim_dist."
        )
    return Receipt(record["chunks"], record["result"], record.get("lineage", ""), version)


def chunks_by_task(
    location: Location, tasks: Iterable[str], lineage: str | None = None
) -> Iterator[tuple[str, Checksums | None]]:
    """None for a receipt that is damaged, or is not of the lineage, if one is given."""

    def listed_by(task: str) -> Checksums | None:
        with suppress(DamagedError):
            receipt = read_receipt(location, task, with_arrays=False)
            if lineage in (None, receipt.lineage):
                return receipt.chunks
        return None

    return in_parallel(listed_by, tasks)


def chunks_just_written(
    location: Location, tasks: Iterable[str]
) -> Iterator[tuple[str, Checksums | None]]:
    """For the tasks of this run; None where there is no receipt.

    The list comes first in a receipt, and what follows can be megabytes. It goes unchecked, since
    damage to it can only make a sound chunk look damaged.
    """

    def listed_by(task: str) -> Checksums | None:
        if (head := location.head(receipt_key(task), _HEAD_BYTES)) is None:
            return None
        with suppress(msgpack.OutOfData):
            fields = msgpack.Unpacker(io.BytesIO(head))
            fields.read_map_header()
            fields.skip()
            return dict(fields.unpack())
        return read_receipt(location, task, with_arrays=False).chunks

    return in_parallel(listed_by, tasks)


def honoured_receipts(
    location: Location, tasks: Iterable[str], lineage: str | None
) -> dict[str, Checksums]:
    """Those whose chunks are still the ones that they name.

    A store that was copied while it was written has receipts that are newer than their chunks.
    """
    listed = {
        task: chunks
        for task, chunks in chunks_by_task(location, tasks, lineage)
        if chunks is not None
    }
    keys = {key for chunks in listed.values() for key in chunks}
    found = dict(in_parallel(lambda key: _stored_checksum(location, key), keys))
    return {task: chunks for task, chunks in listed.items() if _are_among(chunks, found)}


def _stored_checksum(location: Location, key: str) -> int | None:
    tail = location.tail(key, CHECKSUM_BYTES)
    return None if tail is None else checksum_of(tail)


def _are_among(chunks: Checksums, found: Mapping[str, int | None]) -> bool:
    return all(found[key] == checksum for key, checksum in chunks.items())


# The seal of a complete result: the checksum of every chunk, bound to the manifest by its own.
#
# A chunk's own checksum cannot tell it from an older or a misplaced one, such as a backup holds
# when it was taken while the result grew.

SEAL = f"{WORK}/seal"
FOREIGN = "is not what its task wrote"

_MATCHES_NOTHING = -1


def read_seal(location: Location, manifest: ResultManifest) -> Checksums:
    """Empty for a result that was handed on without its bookkeeping."""
    if manifest.seal is None:
        return _from_receipts(location, manifest)
    data = location.get(SEAL)
    if data is None and WORK not in location.children(""):
        return {}
    if data is None or fault_of(data) or checksum_of(data) != manifest.seal:
        raise damage(location, SEAL, fault_of(data) or FOREIGN)
    return decode_record(data[:-CHECKSUM_BYTES])


def refuse_outdated_chunks(location: Location, seal: Checksums) -> None:
    """Those that are known without reading them. The coordinates may be as old, and not load."""
    for key, checksum in seal.items():
        if checksum == _MATCHES_NOTHING:
            raise damage(location, key, FOREIGN)


def fault_under_seal(data: bytes | None, key: str, seal: Checksums) -> str | None:
    if data is None or fault_of(data):
        return fault_of(data)
    return FOREIGN if key in seal and checksum_of(data) != seal[key] else None


def checksum_of_metadata(array: dict[str, Any]) -> int:
    """Of what decides an array's values, which its attributes do not. Those are the user's too."""
    deciding = [array.get(key) for key in ("shape", "data_type", "chunk_grid", "codecs")]
    scaling = [array.get("attributes", {}).get(key) for key in ("scale_factor", "add_offset")]
    return int(google_crc32c.value(json.dumps([deciding, scaling], sort_keys=True).encode()))


def _from_receipts(location: Location, manifest: ResultManifest) -> Checksums:
    """Format 1 has no seal."""
    seal: Checksums = {}
    outgrown: Checksums = {}
    for task, chunks in chunks_by_task(location, receipts_in(location)):
        if is_outgrown_in_format_1(task, manifest):
            outgrown |= dict.fromkeys(chunks or (), _MATCHES_NOTHING)
        else:
            seal |= chunks or {}
    return outgrown | seal
