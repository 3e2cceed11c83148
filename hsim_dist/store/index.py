"""Reading the indexes of an ensemble's parts, at a cost that does not grow with their number.

A job that appends every night leaves thousands of parts. So their indexes are also kept joined in
one file. That is only a cache: it is used where it is sound and fits the root, and else passed by.
"""

import json
from contextlib import suppress
from typing import NamedTuple

from hsim_dist.errors import DamagedError
from hsim_dist.store import legacy
from hsim_dist.store.chunks import (
    WORK,
    DamagedFileError,
    crc,
    encode_json,
    read_checked,
    with_checksum,
)
from hsim_dist.store.claim import Claim
from hsim_dist.store.location import METADATA, Location, in_parallel
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.parts import (
    CHANGED,
    PARTS,
    Index,
    Part,
    StoredPart,
    decode_index,
    encode_index,
    part_from,
)

JOINED_INDEX = f"{WORK}/index"
MOST_LOOSE_PARTS = 8


class PartTable(NamedTuple):
    """The facts of many parts, as a list for each, since making thousands of Parts takes long."""

    names: list[str]
    layouts: list[str]
    chunk_rows: list[int]
    rows: list[int]
    columns: list[str]
    trees: list[int]

    def add(self, part: Part, trees: int) -> None:
        """Add the next part."""
        facts = part.name, part.layout, part.chunk_rows, part.rows, " ".join(part.columns), trees
        for values, value in zip(self, facts, strict=True):
            values.append(value)  # type: ignore[attr-defined]

    def part(self, number: int) -> Part:
        """Make one of the parts."""
        facts = self.chunk_rows[number], self.rows[number], tuple(self.columns[number].split())
        return legacy.LAYOUTS[self.layouts[number]](self.names[number], *facts)


class JoinedIndex(NamedTuple):
    """The parts of an ensemble and all their trees. The first `cached` came from the one file."""

    parts: PartTable
    trees: Index
    cached: int = 0


def read_part(location: Location, name: str, checksum: int = 0) -> StoredPart:
    """Read a part's metadata and index, and hold them against the checksum if there is one."""
    key = f"{PARTS}/{name}/{METADATA}"
    document = location.get(key) or b""
    if checksum in (0, crc(document)):
        with suppress(ValueError, KeyError, TypeError, RuntimeError):
            return legacy.read_old_part(location, name, document) or part_from(
                name, json.loads(document), crc(document)
            )
    raise DamagedFileError(str(location), key, CHANGED)


def read_index(location: Location, manifest: EnsembleManifest) -> JoinedIndex:
    """Read the index of the parts that a root lists."""
    joined = _cached(location, manifest) or JoinedIndex(
        PartTable([], [], [], [], [], []), Index.empty()
    )
    for _, stored in in_parallel(
        lambda part: read_part(location, *part), manifest.listed(joined.cached)
    ):
        joined.parts.add(stored.part, len(stored.index.names))
        joined.trees.extend(stored.index)
    return joined


def cache_index(claim: Claim, manifest: EnsembleManifest, joined: JoinedIndex) -> None:
    """Keep the index of a root's parts in one file, if too many would be read one by one."""
    if len(manifest.parts) - joined.cached > MOST_LOOSE_PARTS:
        fields = {
            "of": _checksum(manifest, len(manifest.parts)),
            "parts": joined.parts,
            "trees": joined.trees,
        }
        claim.put(JOINED_INDEX, with_checksum(encode_index(fields)))


def _cached(location: Location, manifest: EnsembleManifest) -> JoinedIndex | None:
    if len(manifest.parts) > MOST_LOOSE_PARTS:
        with suppress(DamagedError):
            fields = decode_index(read_checked(location, JOINED_INDEX))
            parts = PartTable(*fields["parts"])
            if fields["of"] == _checksum(manifest, len(parts.names)):
                return JoinedIndex(parts, Index(*fields["trees"]), len(parts.names))
    return None


def _checksum(manifest: EnsembleManifest, parts: int) -> int:
    return crc(encode_json([manifest.parts[:parts], manifest.part_checksums[:parts]]))
