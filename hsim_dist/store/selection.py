"""Reading some of an ensemble's trees, as checked arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.errors import DamagedError, JobError
from hsim_dist.kernels.linkage import first_unsound_tree
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.part_layout import Part, Rows
from hsim_dist.store.root import find_manifest
from hsim_dist.trees.block import TreeBlock, blank_block

_BLOCK_ROWS = 2**19


class ChunkReader:
    """Reads from one ensemble, and keeps the last chunk for the trees beside it."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._last: tuple[str, int, Rows] | None = None

    def read(self, part: Part, chunk: int) -> Rows:
        last = self._last
        if last is None or last[:2] != (part.name, chunk):
            try:
                last = self._last = part.name, chunk, part.read_rows(self._location, chunk)
            except DamagedError:
                now = find_manifest(self._location)
                if isinstance(now, EnsembleManifest) and part in now.parts:
                    raise
                raise JobError(f"{self._location} was replaced since it was opened.") from None
        return last[2]


@dataclass(frozen=True, eq=False)
class Selection:
    """Some trees of an ensemble: small enough to travel with a task, and enough to read them."""

    location: Location
    universe: int
    parts: dict[int, Part]
    # For each tree: its key in `parts`, its first row there, and its number of leaves.
    part_numbers: Integers
    starts: Integers
    sizes: Integers
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.sizes)

    def block(self, reader: ChunkReader | None = None) -> TreeBlock:
        """All the trees, with their leaves' numbers in the ensemble."""
        return self._block(slice(None), reader or ChunkReader(self.location))

    def blocks(self) -> Iterator[TreeBlock]:
        """The trees in order, a few megabytes at a time."""
        reader = ChunkReader(self.location)
        firsts = np.flatnonzero(np.diff(self.sizes.cumsum() // _BLOCK_ROWS, prepend=-1))
        for first, stop in pairwise([*firsts.tolist(), len(self)]):
            yield self._block(slice(first, stop), reader)

    def read(self) -> Iterator[tuple[Floats, Indices]]:
        """Each tree's linkage, and its leaves' numbers in the ensemble."""
        for block in self.blocks():
            for tree in range(len(block.offsets) - 1):
                yield block.linkage(tree), block.leaves_of(tree)

    def _block(self, trees: slice, reader: ChunkReader) -> TreeBlock:
        block = blank_block(np.concatenate([[0], self.sizes[trees].cumsum()]))
        runs = _runs(self.part_numbers[trees], self.starts[trees], block)
        for number, start, stop, offset in runs:
            part = self.parts[number]
            for chunk in range(start // part.chunk_rows, -(-stop // part.chunk_rows)):
                base = chunk * part.chunk_rows
                low, high = max(start, base), min(stop, base + part.chunk_rows)
                target = slice(offset + low - start, offset + high - start)
                rows, source = reader.read(part, chunk), slice(low - base, high - base)
                block.merges[target], block.heights[target] = (
                    rows.merges[source],
                    rows.heights[source],
                )
                block.leaves[target], block.added[target] = rows.leaves[source], rows.added[source]
        block.merges[block.offsets[1:] - 1] = 0
        checked = block.offsets, block.merges, block.heights, block.added, block.leaves
        if (fault := first_unsound_tree(*checked, self.universe, block.counts)) >= 0:
            name = self.names[trees][fault]
            raise DamagedError(f"{self.location} is damaged: tree {name!r} is not a tree.")
        return block


def _runs(parts: Integers, starts: Integers, block: TreeBlock) -> list[list[int]]:
    """The part, first row, last row + 1 and row in the block of each run of neighbouring trees.

    They come in the order of storage, so that each chunk is read once.
    """
    stops = starts + block.sizes
    is_first = np.ones(len(starts), bool)
    is_first[1:] = (parts[1:] != parts[:-1]) | (starts[1:] != stops[:-1])
    is_last = np.roll(is_first, -1)
    fields = parts[is_first], starts[is_first], stops[is_last], block.offsets[:-1][is_first]
    return sorted(np.column_stack(fields).tolist())
