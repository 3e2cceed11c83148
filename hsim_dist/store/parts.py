"""Where a part of an ensemble keeps its trees: laid end to end, in arrays that never change.

A tree of n leaves takes n rows of `merges`, `heights`, `leaves` and `added`; all but `leaves` leave
its last row unused. The part's index is JSON that says where each tree starts. A part that was
appended is packed: it is one array, with the index as its attributes, and so takes only two files.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices
from hsim_dist.store.chunks import METADATA, Array, damage
from hsim_dist.store.location import Location
from hsim_dist.trees.tree import Attribute

PARTS = "parts"

_PACKED_WORDS = 6


class Entry(NamedTuple):
    """A tree's line in the index."""

    name: str
    attrs: dict[str, Attribute]
    start: int
    size: int
    digest: str


class Rows(NamedTuple):
    """One chunk of a part, however it is stored."""

    merges: Indices
    heights: Floats
    leaves: Indices
    added: Flags


@dataclass(frozen=True)
class Part:
    """As the root lists it."""

    name: str
    chunk_rows: int
    rows: int = 0
    index_bytes: int = 0
    # Built trees have no polytomies, and format 1 did not record them.
    records_polytomies: bool = False
    is_packed: bool = False
    # Of a packed part's metadata, which no chunk's checksum covers.
    index_checksum: int = 0

    @property
    def path(self) -> str:
        return f"{PARTS}/{self.name}"

    @property
    def columns(self) -> tuple[Array, ...]:
        path, shape, chunks = self.path, (self.rows,), (self.chunk_rows,)
        if self.is_packed:
            shape_2d, chunks_2d = (*shape, _PACKED_WORDS), (*chunks, _PACKED_WORDS)
            return (Array(path, ("row", "word"), shape_2d, chunks_2d, "uint32", True),)
        columns = (
            Array(f"{path}/merges", ("row", "side"), (*shape, 2), (*chunks, 2), "uint32"),
            Array(f"{path}/heights", ("row",), shape, chunks, "float64"),
            Array(f"{path}/leaves", ("row",), shape, chunks, "uint32"),
            Array(f"{path}/added", ("row",), shape, chunks, "bool"),
        )
        return columns if self.records_polytomies else columns[:3]

    @property
    def index(self) -> Array:
        shape = (self.index_bytes,)
        return Array(f"{self.path}/index", ("byte",), shape, shape, "uint8")

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.columns if self.is_packed else (*self.columns, self.index)

    def read_index(self, location: Location) -> tuple[list[list[Any]], list[str]]:
        """The fields of each tree's Entry, and the leaf names that it brought to the ensemble."""
        if not self.is_packed:
            index = json.loads(self.index.read(location, [0]).tobytes())
        elif self.has_sound_metadata(document := location.get(f"{self.path}/{METADATA}") or b""):
            index = json.loads(document)["attributes"]
        else:
            raise damage(location, f"{self.path}/{METADATA}", "is missing or changed")
        return index["trees"], index["new_leaves"]

    def has_sound_metadata(self, document: bytes) -> bool:
        return not self.is_packed or google_crc32c.value(document) == self.index_checksum

    def blocks_of(self, rows: Rows) -> list[NDArray[Any]]:
        """A chunk of each of `columns`."""
        if not self.is_packed:
            return list(rows[: len(self.columns)])
        halves = rows.heights.view(np.uint32).reshape(-1, 2)
        return [np.stack([*rows.merges.T, *halves.T, rows.leaves, rows.added])]

    def read_rows(self, location: Location, chunk: int) -> Rows:
        blocks = [array.read(location, (chunk, 0)[: len(array.shape)]) for array in self.columns]
        if self.is_packed:
            left, right, low, high, leaves, added = blocks[0]
            heights = np.column_stack([low, high]).view(np.float64).ravel()
            return Rows(np.column_stack([left, right]), heights, leaves, added != 0)
        if not self.records_polytomies:
            blocks.append(np.zeros(self.chunk_rows, bool))
        return Rows(*blocks)

    def leaf_numbers(self, location: Location) -> Iterator[tuple[Entry, Indices]]:
        chunks = range(-(-self.rows // self.chunk_rows))
        numbers = np.concatenate([self.read_rows(location, chunk).leaves for chunk in chunks])
        for entry in map(Entry._make, self.read_index(location)[0]):
            yield entry, numbers[entry.start : entry.start + entry.size]


def finished_parts(location: Location) -> list[str]:
    """The names of the parts that were written to their end, whether a root lists them or not."""
    return [
        name
        for name in location.children(PARTS)
        if "." not in name and _is_finished(location, name)
    ]


def _is_finished(location: Location, name: str) -> bool:
    if location.children(f"{PARTS}/{name}/index"):
        return True
    return b'"new_leaves"' in (location.get(f"{PARTS}/{name}/{METADATA}") or b"")


def stored_part(location: Location, name: str) -> Part:
    """A part as its own metadata describes it."""
    path = f"{PARTS}/{name}"
    children = location.children(path)
    is_packed = "index" not in children
    try:
        document = location.get(f"{path if is_packed else f'{path}/leaves'}/{METADATA}") or b""
        array = json.loads(document)
        size = array["chunk_grid"]["configuration"]["chunk_shape"][0], array["shape"][0]
        if is_packed:
            return Part(name, *size, 0, True, True, google_crc32c.value(document))
        index = json.loads(location.get(f"{path}/index/{METADATA}") or b"")
        return Part(name, *size, index["shape"][0], "added" in children)
    except (ValueError, KeyError, TypeError):
        raise damage(location, path, "has lost its metadata") from None


def leaves_in(location: Location, parts: list[Part]) -> int:
    """How many distinct leaves the trees of these parts have."""
    return 1 + max(int(numbers.max()) for p in parts for _, numbers in p.leaf_numbers(location))


def keeps_order(numbers: Indices, known_leaves: int) -> bool:
    """Whether a tree lists its leaves as the first tree does, and brings no others."""
    ascends = bool((numbers[1:] > numbers[:-1]).all())
    return known_leaves == 0 or (ascends and int(numbers[-1]) < known_leaves)
