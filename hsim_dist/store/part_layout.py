"""Where a part of an ensemble keeps its trees: laid end to end, in arrays that never change.

A tree of n leaves takes n rows of `merges`, `heights` and `leaves`; the first two leave its last
row unused. The part's `index` is JSON that says where each tree starts.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Indices
from hsim_dist.store.chunks import Array, damage
from hsim_dist.store.location import Location
from hsim_dist.store.metadata import METADATA
from hsim_dist.trees.tree import Attribute

PARTS = "parts"


class Entry(NamedTuple):
    """A tree's line in the index."""

    name: str
    attrs: dict[str, Attribute]
    start: int
    size: int
    digest: str


@dataclass(frozen=True)
class Part:
    """As the root lists it."""

    name: str
    chunk_rows: int
    rows: int = 0
    index_bytes: int = 0

    @property
    def columns(self) -> tuple[Array, Array, Array]:
        path, shape, chunks = f"{PARTS}/{self.name}", (self.rows,), (self.chunk_rows,)
        return (
            Array(f"{path}/merges", ("row", "side"), (*shape, 2), (*chunks, 2), "uint32"),
            Array(f"{path}/heights", ("row",), shape, chunks, "float64"),
            Array(f"{path}/leaves", ("row",), shape, chunks, "uint32"),
        )

    @property
    def index(self) -> Array:
        shape = (self.index_bytes,)
        return Array(f"{PARTS}/{self.name}/index", ("byte",), shape, shape, "uint8")

    def read_index(self, location: Location) -> tuple[list[Entry], list[str]]:
        """Its trees, and the leaf names that it brought to the ensemble."""
        index = json.loads(self.index.read(location, [0]).tobytes())
        return [Entry(*fields) for fields in index["trees"]], index["new_leaves"]

    @property
    def arrays(self) -> tuple[Array, ...]:
        return *self.columns, self.index

    def leaf_numbers(self, location: Location) -> Iterator[tuple[Entry, Indices]]:
        chunks = range(-(-self.rows // self.chunk_rows))
        numbers = np.concatenate([self.columns[2].read(location, [chunk]) for chunk in chunks])
        for entry in self.read_index(location)[0]:
            yield entry, numbers[entry.start : entry.start + entry.size]


def finished_parts(location: Location) -> list[str]:
    """The names of the parts that were written to their end, whether a root lists them or not."""
    names = [name for name in location.children(PARTS) if "." not in name]
    return [name for name in names if location.get(f"{PARTS}/{name}/index/{METADATA}") is not None]


def stored_part(location: Location, name: str) -> Part:
    """A part as its own metadata describes it."""
    try:
        leaves, index = (
            json.loads(location.get(f"{PARTS}/{name}/{array}/{METADATA}") or b"")
            for array in ("leaves", "index")
        )
        chunk_rows = leaves["chunk_grid"]["configuration"]["chunk_shape"][0]
        return Part(name, chunk_rows, leaves["shape"][0], index["shape"][0])
    except (ValueError, KeyError, TypeError):
        raise damage(location, f"{PARTS}/{name}", "has lost its metadata") from None


def leaves_in(location: Location, parts: Iterable[Part]) -> int:
    """How many distinct leaves the trees of these parts have."""
    return 1 + max(int(numbers.max()) for p in parts for _, numbers in p.leaf_numbers(location))


def keeps_order(numbers: Indices, known_leaves: int) -> bool:
    """Whether a tree lists its leaves as the first tree does, and brings no others."""
    ascends = bool((numbers[1:] > numbers[:-1]).all())
    return known_leaves == 0 or (ascends and int(numbers[-1]) < known_leaves)
