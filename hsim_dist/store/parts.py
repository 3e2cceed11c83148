"""A part of an ensemble: some trees laid end to end in one array, which never changes.

A tree of n leaves takes n rows. A row holds its columns side by side as 32-bit words, and the
array's attributes hold the index, which says where each tree starts.
"""

import base64
import hashlib
import json
import math
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

from hsim_dist.arrays import Indices
from hsim_dist.store.chunks import Array, crc, encode_json, grid_of
from hsim_dist.store.location import METADATA, Location
from hsim_dist.trees.block import COLUMNS, Column
from hsim_dist.trees.tree import Attribute, Columns

PARTS = "parts"
# A tree's digest has this many digits for its merges, heights and leaves, then more for the rest.
SHAPE_DIGITS = 32

_COLUMNS = {column.name: column for column in COLUMNS}
_REQUIRED = tuple(column.name for column in COLUMNS if not column.is_optional)
_SHAPE_COLUMNS = (*_REQUIRED, "added")


class Index(NamedTuple):
    """The trees of one or more parts, and the names of the leaves that they brought."""

    names: list[str]
    attrs: list[dict[str, Attribute]]
    starts: list[int]
    sizes: list[int]
    digests: list[str]
    new_leaves: list[str]

    @classmethod
    def empty(cls) -> Self:
        """Make an index of no trees."""
        return cls([], [], [], [], [], [])

    def add(
        self, name: str, attrs: dict[str, Attribute], start: int, size: int, digest: str
    ) -> None:
        """Add a tree, whose rows begin at `start`."""
        for values, value in zip(self, (name, attrs, start, size, digest), strict=False):
            values.append(value)  # type: ignore[attr-defined]

    def extend(self, other: "Index") -> None:
        """Add the trees and the leaves of the next part."""
        for values, more in zip(self, other, strict=True):
            values.extend(more)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Part:
    """Where a part's rows are, and which columns they have."""

    layout: ClassVar[str] = "words"

    name: str
    chunk_rows: int
    rows: int = 0
    columns: tuple[str, ...] = _REQUIRED

    @property
    def path(self) -> str:
        """The part's folder within the store."""
        return f"{PARTS}/{self.name}"

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The arrays that hold the rows."""
        words = sum(_words_in(_COLUMNS[name]) for name in self.columns)
        grid = (words, self.rows), (words, self.chunk_rows)
        return (Array(self.path, ("word", "row"), *grid, "uint32"),)

    def chunk_index(self, array: Array, chunk: int) -> list[int]:
        """Give the index of a chunk in one of the arrays."""
        return [chunk * (dimension == "row") for dimension in array.dimensions]

    def blank_chunk(self) -> Columns:
        """Make the columns of a chunk that holds no tree."""
        return {name: _COLUMNS[name].blank(self.chunk_rows) for name in self.columns}

    def blocks_of(self, chunk: Columns) -> list[NDArray[Any]]:
        """Convert a chunk's columns to a block for each of the arrays."""
        words = (word for name in self.columns for word in _as_words(chunk[name]).T)
        return [np.stack(list(words))]

    def read_chunk(self, location: Location, chunk: int) -> Columns:
        """Read the columns of one chunk."""
        (array,), columns = self.arrays, {}
        words = array.read(location, self.chunk_index(array, chunk))
        for column in map(_COLUMNS.__getitem__, self.columns):
            own, words = words[: _words_in(column)], words[_words_in(column) :]
            rows = own[0] if len(own) == 1 else np.stack(list(own), axis=1)
            is_small = np.dtype(column.dtype).itemsize < 4
            values = rows.astype(column.dtype) if is_small else rows.view(column.dtype)
            columns[column.name] = values.reshape(-1, *column.shape)
        return columns

    def closing_files(self, index: Index, follows: str | None) -> tuple[dict[str, bytes], int]:
        """Give the files that finish the part, and the checksum by which the root lists it.

        A part names the one that it `follows`, so that a lost root can be made again.
        """
        text = base64.b64encode(encode_index(index._asdict())).decode()
        attrs = {"columns": self.columns, "follows": follows, "index": text}
        document = encode_json(replace(self.arrays[0], attrs=attrs).metadata())
        return {f"{self.path}/{METADATA}": document}, crc(document)

    def leaves_by_tree(self, location: Location, index: Index) -> Iterator[Indices]:
        """Read the numbers of each tree's leaves."""
        chunks = range(-(-self.rows // self.chunk_rows))
        numbers = np.concatenate([self.read_chunk(location, chunk)["leaves"] for chunk in chunks])
        for start, size in zip(index.starts, index.sizes, strict=True):
            yield numbers[start : start + size]


@dataclass(frozen=True)
class StoredPart:
    """A finished part, as its own metadata describe it."""

    part: Part
    index: Index
    checksum: int
    follows: str | None = None


def part_from(name: str, metadata: Mapping[str, Any], checksum: int) -> StoredPart:
    """Read the metadata of a part."""
    (_, rows), (_, chunk_rows) = grid_of(metadata)
    attrs = metadata["attributes"]
    index = Index(**decode_index(base64.b64decode(attrs["index"])))
    part = Part(name, chunk_rows, rows, tuple(attrs["columns"]))
    return StoredPart(part, index, checksum, attrs["follows"])


def _words_in(column: Column) -> int:
    return math.prod(column.shape) * max(np.dtype(column.dtype).itemsize // 4, 1)


def _as_words(values: NDArray[Any]) -> Indices:
    rows = values.reshape(len(values), -1)
    return rows.astype(np.uint32) if rows.itemsize < 4 else rows.view(np.uint32)


def encode_index(fields: Mapping[str, Any]) -> bytes:
    """Compress an index as JSON, which holds integers of any size."""
    return bytes(Zstd(1).encode(json.dumps(fields).encode()))


def decode_index(data: bytes | memoryview) -> dict[str, Any]:
    """Undo `encode_index`."""
    return dict(json.loads(Zstd().decode(data)))


def new_part_name() -> str:
    """Make a name that no other part has. Names sort by the time at which they were made."""
    return f"{time.time_ns() // 1000:013x}{uuid.uuid4().hex[:6]}"


def part_names(location: Location) -> list[str]:
    """List the parts that are there, whether they are finished and listed or not."""
    return [name for name in location.children(PARTS) if "." not in name]


def digest_of(columns: Columns) -> str:
    """Compute the digest of a tree's rows."""
    shape, rest = hashlib.sha256(), hashlib.sha256()
    for name, values in columns.items():
        (shape if name in _SHAPE_COLUMNS else rest).update(values.data)
    has_more = any(name not in _SHAPE_COLUMNS for name in columns)
    return shape.hexdigest()[:SHAPE_DIGITS] + rest.hexdigest()[: 16 * has_more]


def keeps_order(numbers: Indices, known_leaves: int) -> bool:
    """Tell whether a tree lists its leaves as the first tree does, and brings no others."""
    ascends = bool((numbers[1:] > numbers[:-1]).all())
    return known_leaves == 0 or (ascends and int(numbers[-1]) < known_leaves)
