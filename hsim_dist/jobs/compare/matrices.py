"""One metric's values in one tile, held in the shape of the chunks that they become."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats
from hsim_dist.jobs.compare.layout import Layout
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.summaries import place
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.workspace import Workspace


class TileMatrix:
    def __init__(self, layout: Layout, metric: str, row: int, column: int) -> None:
        self._array, self._tile = layout.matrix(metric), (row, column)
        self._diagonal = layout.is_diagonal(row, column)
        self._mirrored = not layout.against and not self._diagonal
        length, side = layout.curve_length(metric), layout.side
        depth = self._array.chunks[0] if self._array.first_axis_last else 1
        is_full = layout.band_size(0, row) == layout.band_size(1, column) == side

        def blank() -> NDArray[Any]:
            chunks = np.empty((-(-length // depth), side, side, depth), layout.dtype)
            chunks[-1 if is_full else slice(None)] = np.nan
            return chunks

        self._chunks = blank()
        # A symmetric metric's mirror image is made from the tile as it is written.
        self._mirror = blank() if self._mirrored and METRICS[metric].compute_swapped else None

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
        place(curves, pairs.a, pairs.b, self._chunks)
        target = self._chunks if self._diagonal else self._mirror
        if target is not None and swapped is not None:
            place(swapped, pairs.b, pairs.a, target)

    def write(self, workspace: Workspace) -> None:
        shape = self._array.block_shape
        for number, chunk in enumerate(self._chunks):
            workspace.write(self._array, self._index(number, self._tile), chunk.reshape(shape))
            if self._mirrored:
                mirror = _transposed(chunk) if self._mirror is None else self._mirror[number]
                workspace.write(
                    self._array, self._index(number, self._tile[::-1]), mirror.reshape(shape)
                )

    def _index(self, number: int, tile: tuple[int, int]) -> tuple[int, ...]:
        return (number, *tile) if self._array.first_axis_last else tile


def _transposed(chunk: NDArray[Any]) -> NDArray[Any]:
    """Moves each pair's run of levels as one item, which is quicker than value by value."""
    runs = chunk.view(f"V{chunk[0, 0].nbytes}")[:, :, 0]
    return np.ascontiguousarray(runs.T).view(chunk.dtype)
