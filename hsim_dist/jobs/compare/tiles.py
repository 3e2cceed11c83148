"""The task that scores one tile of pairs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats
from hsim_dist.engine.tasks import Task
from hsim_dist.errors import DamagedError
from hsim_dist.jobs.compare import tiling as variables
from hsim_dist.jobs.compare.bands import Band, band_from, kept_band, prepare_band, sides_by_level
from hsim_dist.jobs.compare.summaries import TileSummary, sum_up_band
from hsim_dist.jobs.compare.tiling import Tiling, bands_kept
from hsim_dist.kernels.forest import Pairs, renumbered, shared_leaves
from hsim_dist.kernels.matching.summaries import place
from hsim_dist.metrics.counts import batches
from hsim_dist.metrics.definitions import LEVEL_METRICS, METRICS, TREE_METRICS
from hsim_dist.metrics.whole_tree import pairs_of
from hsim_dist.store.chunks import Record
from hsim_dist.store.ensemble import Selection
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


class Earlier(NamedTuple):
    """The same tile as it was done before trees were appended."""

    rows: int = 0
    columns: int = 0
    task: str = ""


def tile_tasks(tiling: Tiling, receipts: set[str]) -> Iterator[Task]:
    earlier: dict[tuple[int, int], Earlier] = {}
    for name in receipts:
        if name.startswith("tile-"):
            row, column, rows, columns, _ = map(int, name.split("-")[1:])
            if name != tiling.tile_task(row, column):
                known = earlier.get((row, column), Earlier())
                earlier[row, column] = max(known, Earlier(rows, columns, name))
    for group, tiles in enumerate(tiling.tile_groups(bands_kept(tiling))):
        for tile in tiles:
            run = partial(score_tile, tiling, *tile, earlier.get(tile, Earlier()))
            yield Task(tiling.tile_task(*tile), tiling.pairs_in(*tile), run, group)


def score_tile(tiling: Tiling, row: int, column: int, old: Earlier, workspace: Workspace) -> Record:
    a = kept_band(tiling.band_task(0, row), tiling, 0, workspace)
    b = a
    if not tiling.is_diagonal(row, column):
        b = kept_band(tiling.band_task(1, column), tiling, 1, workspace)
    return _score(tiling, (row, column), a, b, old, workspace)


def score_strip(tiling: Tiling, band: int, trees: Selection, workspace: Workspace) -> Record:
    """Prepare a band, score its only tile and sum it up, so that nothing in between is stored."""
    prepared = prepare_band(tiling, 0, band, trees, workspace)
    a = band_from(prepared, tiling, 0, workspace)
    b = kept_band(tiling.band_task(1, 0), tiling, 1, workspace)
    summaries = _score(tiling, (band, 0), a, b, Earlier(), workspace)
    spreads = sum_up_band(tiling, band, [((band, 0), summaries)], workspace)
    return {**spreads, "quirks": prepared.get("quirks")}


def curves_of(
    tiling: Tiling, a: Band, b: Band, pairs: Pairs
) -> Iterator[tuple[str, Pairs, Floats, Floats | None]]:
    """For each per-level metric and batch: its pairs, their curves, and those of their mirror
    images where there are any."""
    for batch in batches(*sides_by_level(a, b), pairs, tiling.only_leaf_pairs):
        for name in tiling.level_metrics:
            metric = LEVEL_METRICS[name]
            curves = metric.scores(batch)
            if tiling.against:
                yield name, batch.pairs, curves, None
            else:
                swapped = curves if metric.symmetric else metric.scores(batch, swapped=True)
                yield name, batch.pairs, curves, swapped


def _score(
    tiling: Tiling, tile: tuple[int, int], a: Band, b: Band, old: Earlier, workspace: Workspace
) -> Record:
    kept_whole = () if tiling.summary_only else tiling.metrics
    matrices = {name: TileMatrix(tiling, name, *tile) for name in kept_whole}
    summaries = {name: TileSummary(tiling, name, *tile) for name in tiling.metrics}
    old_summaries = _take_over(old, matrices, workspace)
    old = old if old_summaries else Earlier()
    wanted: Flags = np.ones(tiling.extent(*tile), bool)
    wanted[: old.rows, : old.columns] = False
    if diagonal := tiling.is_diagonal(*tile):
        wanted = np.triu(wanted)

    if tiling.level_metrics:
        for name, pairs, curves, swapped in curves_of(tiling, a, b, pairs_of(wanted)):
            summaries[name].add(pairs, curves, swapped)
            if name in matrices:
                matrices[name].add(pairs, curves, swapped)
    for name in tiling.tree_metrics:
        values = TREE_METRICS[name].formula.matrix(a.whole, b.whole, wanted)
        if name in matrices:
            both_halves = np.where(wanted, values, values.T) if diagonal else values
            matrices[name].add_matrix(both_halves, old.rows, old.columns)
        values[: old.rows, : old.columns] = np.nan
        if diagonal:
            values[np.tri(len(values), dtype=bool)] = np.nan
        summaries[name].add_matrix(values)

    for matrix in matrices.values():
        matrix.write(workspace)
    if tiling.with_shared_leaves:
        shared = shared_leaves(*renumbered(a.forest, b.forest))
        workspace.write(variables.shared_leaves(tiling), tile, shared)
        if tiling.is_mirrored(*tile):
            workspace.write(variables.shared_leaves(tiling), tile[::-1], shared.T)
    return {name: summary.record(old_summaries.get(name)) for name, summary in summaries.items()}


def _take_over(old: Earlier, matrices: dict[str, TileMatrix], workspace: Workspace) -> Record:
    """Fill in the old cells, and give their summaries. With none, they are computed again."""
    if old.task:
        with suppress(DamagedError):
            for matrix in matrices.values():
                matrix.keep_old_cells(workspace, old.rows, old.columns)
            return workspace.result_of(old.task)
    return {}
