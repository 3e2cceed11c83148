"""Writing a part of an ensemble."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices
from hsim_dist.store.metadata import METADATA, Draft, group_document
from hsim_dist.store.part_layout import PARTS, Entry, Part, Rows
from hsim_dist.store.workspace import Workspace


def columns_of(linkage: Floats, leaves: Indices, added: Flags | None = None) -> list[NDArray[Any]]:
    """A tree's rows. A binary tree has no column `added`, and so the digest of format 1."""
    merges, heights = np.zeros((len(leaves), 2), np.uint32), np.zeros(len(leaves))
    merges[:-1], heights[:-1] = linkage[:, :2], linkage[:, 2]
    if added is None or not np.count_nonzero(added):
        return [merges, heights, leaves]
    return [merges, heights, leaves, np.append(added, False)]


def digest_of(columns: Sequence[NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for column in columns:
        digest.update(column.tobytes())
    return digest.hexdigest()[:32]


class RowWriter:
    """Writes trees one after another, from the start of a chunk on."""

    def __init__(self, workspace: Workspace, part: Part, first_chunk: int = 0) -> None:
        self._workspace, self._part = workspace, part
        self._chunk = self._blank_chunk()
        self.rows = first_chunk * part.chunk_rows

    def add(self, columns: Sequence[NDArray[Any]]) -> int:
        """Returns the row at which the tree starts."""
        start, size, chunk_rows = self.rows, len(columns[0]), self._part.chunk_rows
        while (taken := self.rows - start) < size:
            filled = self.rows % chunk_rows
            count = min(size - taken, chunk_rows - filled)
            blocks: Sequence[NDArray[Any]] = self._chunk
            for block, column in zip(blocks, columns, strict=False):
                block[filled : filled + count] = column[taken : taken + count]
            self.rows += count
            if filled + count == chunk_rows:
                self._write_chunk()
        return start

    def flush(self) -> None:
        if self.rows % self._part.chunk_rows:
            self._write_chunk()

    def _blank_chunk(self) -> Rows:
        rows = self._part.chunk_rows
        merges, leaves = np.zeros((rows, 2), np.uint32), np.zeros(rows, np.uint32)
        return Rows(merges, np.zeros(rows), leaves, np.zeros(rows, bool))

    def _write_chunk(self) -> None:
        chunk = (self.rows - 1) // self._part.chunk_rows
        for array, block in zip(self._part.columns, self._part.blocks_of(self._chunk), strict=True):
            self._workspace.write(array, (chunk, 0)[: block.ndim], block)
        self._chunk = self._blank_chunk()


def finish_part(
    workspace: Workspace, part: Part, entries: Sequence[Entry], new_leaves: Sequence[str]
) -> Part:
    """Write the index and the metadata. The part counts only once the root lists it."""
    index = {"trees": entries, "new_leaves": new_leaves}
    part = replace(part, rows=entries[-1].start + entries[-1].size)
    if not part.is_packed:
        text = json.dumps(index).encode()
        part = replace(part, index_bytes=len(text))
        workspace.write(part.index, [0], np.frombuffer(text, np.uint8))
    draft = Draft()
    for array in part.arrays:
        array.confirm_whole(workspace.location)
        draft.declare(array)
    documents = dict(draft.new_values())
    if part.is_packed:
        # zarr would put each field of the index on a line of its own.
        key = f"{part.path}/{METADATA}"
        documents[key] = json.dumps(json.loads(documents[key]) | {"attributes": index}).encode()
        part = replace(part, index_checksum=google_crc32c.value(documents[key]))
    # The index's metadata says that the part is finished, so it goes last.
    for key in sorted(documents, key=lambda key: key.startswith(part.index.name)):
        workspace.claim.put(key, documents[key])
    workspace.claim.put(f"{PARTS}/{METADATA}", group_document({}))
    return part
