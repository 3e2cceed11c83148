"""The seal of a complete result: the checksum of every chunk, bound to the manifest by its own.

A chunk's own checksum cannot tell it from an older or a misplaced one, such as a backup holds when
it was taken while the result grew.
"""

import json
from typing import Any

import google_crc32c

from hsim_dist.store.chunks import CHECKSUM_BYTES, checksum_of, damage, fault_of
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.receipts import Checksums, chunks_by_task
from hsim_dist.store.records import WORK, decode_record, receipts_in
from hsim_dist.store.upgrade import is_outgrown_in_format_1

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
