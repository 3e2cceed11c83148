"""One metric's values in one tile, held in the shape of the chunks that they become."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats
from hsim_dist.jobs.compare import variables
from hsim_dist.jobs.compare.tiling import Tiling
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.summaries import place
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.workspace import Workspace


class TileMatrix:
    def __init__(self, tiling: Tiling, metric: str, row: int, column: int) -> None:
        self._array, self._tile = variables.matrix(tiling, metric), (row, column)
        self._diagonal = tiling.is_diagonal(row, column)
        self._mirrored = tiling.is_mirrored(row, column)
        length = tiling.curve_length(metric)
        depth = self._array.chunks[0] if self._array.first_axis_last else 1
        is_full = tiling.extent(row, column) == tiling.shape

        def blank() -> NDArray[Any]:
            chunks = np.empty((-(-length // depth), *tiling.shape, depth), self._array.dtype)
            if length % depth or not is_full:
                chunks[-1 if is_full else slice(None)] = self._array.fill
            return chunks

        self._chunks = blank()
        # A symmetric metric's mirror image is made from the tile as it is written.
        self._mirror = blank() if self._mirrored and not METRICS[metric].symmetric else None

    def keep_old_cells(self, workspace: Workspace, rows: int, columns: int) -> None:
        """An interrupted extension may have rewritten a chunk, but never these cells of it."""
        targets = [(self._chunks, self._tile, (slice(rows), slice(columns)))]
        if self._mirror is not None:
            targets.append((self._mirror, self._tile[::-1], (slice(columns), slice(rows))))
        for chunks, tile, cells in targets:
            for number, chunk in enumerate(chunks):
                old = self._array.read(workspace.location, self._index(number, tile))
                chunk[cells] = old.reshape(chunk.shape)[cells]

    def add(self, pairs: Pairs, curves: Floats, swapped: Floats | None) -> None:
        stored = self._stored(curves)
        place(stored, pairs.a, pairs.b, self._chunks)
        target = self._chunks if self._diagonal else self._mirror
        if target is not None and swapped is not None:
            place(stored if swapped is curves else self._stored(swapped), pairs.b, pairs.a, target)

    def add_matrix(self, values: Floats, old_rows: int, old_columns: int) -> None:
        """All the values of a whole-tree metric, but for the old cells."""
        cells, stored = self._chunks[0, : len(values), : values.shape[1], 0], self._stored(values)
        cells[old_rows:] = stored[old_rows:]
        cells[:old_rows, old_columns:] = stored[:old_rows, old_columns:]

    def write(self, workspace: Workspace) -> None:
        shape = self._array.block_shape
        for number, chunk in enumerate(self._chunks):
            workspace.write(self._array, self._index(number, self._tile), chunk.reshape(shape))
            if self._mirrored:
                mirror = _transposed(chunk) if self._mirror is None else self._mirror[number]
                workspace.write(
                    self._array, self._index(number, self._tile[::-1]), mirror.reshape(shape)
                )

    def _stored(self, values: Floats) -> NDArray[Any]:
        """Floats are cast as they are copied, which saves a pass."""
        return values if self._array.digits is None else self._array.stored(values)

    def _index(self, number: int, tile: tuple[int, int]) -> tuple[int, ...]:
        return (number, *tile) if self._array.first_axis_last else tile


def _transposed(chunk: NDArray[Any]) -> NDArray[Any]:
    """Moves each pair's run of levels as one item, which is quicker than value by value."""
    runs = chunk.view(f"V{chunk[0, 0].nbytes}")[:, :, 0]
    turned = np.empty(runs.shape[::-1], runs.dtype)
    for first in range(0, len(runs), 16):  # in strips that stay in the cache
        turned[:, first : first + 16] = runs[first : first + 16].T
    return turned.view(chunk.dtype)
