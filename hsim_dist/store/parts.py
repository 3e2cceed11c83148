"""Writing a part of an ensemble, and reading trees from it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices
from hsim_dist.errors import DamagedError, JobError
from hsim_dist.kernels.linkage import SOUND, first_fault
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.metadata import METADATA, Draft, group_document
from hsim_dist.store.part_layout import PARTS, Entry, Part
from hsim_dist.store.root import find_manifest
from hsim_dist.store.workspace import Workspace


def columns_of(linkage: Floats, leaves: Indices) -> tuple[Indices, Floats, Indices]:
    merges, heights = np.zeros((len(leaves), 2), np.uint32), np.zeros(len(leaves))
    merges[:-1], heights[:-1] = linkage[:, :2], linkage[:, 2]
    return merges, heights, leaves


def digest_of(columns: Sequence[NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for column in columns:
        digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()[:32]


class RowWriter:
    """Writes trees one after another, from the start of a chunk on."""

    def __init__(self, workspace: Workspace, part: Part, first_chunk: int = 0) -> None:
        self._workspace, self._part = workspace, part
        self._blocks = [np.zeros(array.chunks, array.dtype) for array in part.columns]
        self.rows = first_chunk * part.chunk_rows

    def add(self, columns: Sequence[NDArray[Any]]) -> int:
        """Returns the row at which the tree starts."""
        start, size, chunk_rows = self.rows, len(columns[0]), self._part.chunk_rows
        while (taken := self.rows - start) < size:
            filled = self.rows % chunk_rows
            count = min(size - taken, chunk_rows - filled)
            for block, column in zip(self._blocks, columns, strict=True):
                block[filled : filled + count] = column[taken : taken + count]
            self.rows += count
            if filled + count == chunk_rows:
                self._write_chunks()
        return start

    def flush(self) -> None:
        if self.rows % self._part.chunk_rows:
            self._write_chunks()

    def _write_chunks(self) -> None:
        chunk = (self.rows - 1) // self._part.chunk_rows
        for array, block in zip(self._part.columns, self._blocks, strict=True):
            self._workspace.write(array, (chunk, 0)[: block.ndim], block)
            block[:] = 0


def finish_part(
    workspace: Workspace, part: Part, entries: Sequence[Entry], new_leaves: Sequence[str]
) -> Part:
    """Write the index and the metadata. The part counts only once the root lists it."""
    index = json.dumps({"trees": entries, "new_leaves": new_leaves}).encode()
    part = Part(part.name, part.chunk_rows, entries[-1].start + entries[-1].size, len(index))
    workspace.write(part.index, [0], np.frombuffer(index, np.uint8))
    draft = Draft()
    for array in part.arrays:
        array.confirm_whole(workspace.location)
        draft.declare(array)
    for key, data in draft.new_values():
        workspace.claim.put(key, data)
    workspace.claim.put(f"{PARTS}/{METADATA}", group_document({}))
    return part


class RowReader:
    """Reads trees from one ensemble, keeping the last chunk for its neighbours."""

    def __init__(self, location: Location, universe: int) -> None:
        self._location, self._universe = location, universe
        self._last: tuple[tuple[str, int], list[NDArray[Any]]] | None = None
        self._sound_leaves: Indices = np.zeros(0, np.uint32)

    def read(self, part: Part, entry: Entry) -> tuple[Floats, Indices]:
        """The read-only linkage and the leaves' numbers, both checked."""
        try:
            pieces = zip(*self._pieces(part, entry), strict=True)
        except DamagedError:
            now = find_manifest(self._location)
            if isinstance(now, EnsembleManifest) and part in now.parts:
                raise
            raise JobError(f"{self._location} was replaced since it was opened.") from None
        merges, heights, leaves = (p[0] if len(p) == 1 else np.concatenate(p) for p in pieces)
        linkage = np.empty((entry.size - 1, 4))
        linkage[:, 0], linkage[:, 1], linkage[:, 2] = merges[:-1, 0], merges[:-1, 1], heights[:-1]
        if first_fault(linkage, True)[0] != SOUND or not self._are_sound(leaves):
            raise DamagedError(f"{self._location} is damaged: tree {entry.name!r} is not a tree.")
        linkage.flags.writeable = False
        return linkage, leaves

    def _are_sound(self, leaves: Indices) -> bool:
        if not np.array_equal(leaves, self._sound_leaves):
            if leaves.max() >= self._universe or np.bincount(leaves).max() > 1:
                return False
            self._sound_leaves = leaves
        return True

    def _pieces(self, part: Part, entry: Entry) -> Iterator[list[NDArray[Any]]]:
        stop = entry.start + entry.size
        for chunk in range(entry.start // part.chunk_rows, -(-stop // part.chunk_rows)):
            last = self._last
            if last is None or last[0] != (part.name, chunk):
                read = [a.read(self._location, (chunk, 0)[: len(a.shape)]) for a in part.columns]
                last = self._last = (part.name, chunk), read
            offset = chunk * part.chunk_rows
            yield [block[max(entry.start - offset, 0) : stop - offset] for block in last[1]]
