"""Scoring every pair: the stages, the task for one tile, and the tile's chunks of a matrix."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.engine.tasks import Stage, Task
from hsim_dist.errors import DamagedError
from hsim_dist.jobs.compare.bands import (
    KEPT_BANDS,
    Band,
    band_from,
    band_record,
    curves_of,
    kept_band,
)
from hsim_dist.jobs.compare.summaries import (
    COUNT,
    STATISTICS,
    TileSummary,
    joined,
    statistic_coordinate,
    statistics_of,
    sum_up_band,
    summary_variable,
)
from hsim_dist.jobs.compare.tiling import (
    Tiling,
    all_arrays,
    bands_kept,
    coordinates_of_trees,
    estimate,
    fact_arrays,
    matrix_array,
    shared_leaves_array,
    with_best_shape,
)
from hsim_dist.jobs.levels import Cuts, Source, source_of, warn_of_caveats
from hsim_dist.jobs.running import Gathered
from hsim_dist.kernels.forest import Pairs, renumbered, shared_leaves
from hsim_dist.kernels.matching.summaries import copy_to_chunks
from hsim_dist.metrics.whole_tree import pairs_of
from hsim_dist.store.chunks import Record, Variable
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import Workspace


class AllPairs:
    """The work on all pairs. Tiles keep their `earlier` shape, or are square if `tile` is given."""

    def __init__(
        self,
        tiling: Tiling,
        catalogs: Sequence[Catalog],
        levels: Integers | None,
        tile: int | None,
        earlier: ResultManifest | None,
    ) -> None:
        if earlier and "chunk_bytes" in earlier.layout:
            shape = earlier.layout["tile"], earlier.layout["tile_b"]
            tiling = replace(tiling, shape=shape, chunk_bytes=earlier.layout["chunk_bytes"])
        elif tile:
            tiling = replace(tiling, shape=(tile, tile))
        else:
            tiling = with_best_shape(tiling, levels)
        self._tiling, self._catalogs = tiling, catalogs
        rows, columns = tiling.shape
        self.layout = {"tile": rows, "tile_b": columns, "chunk_bytes": tiling.chunk_bytes}
        self.arrays, self.estimate = all_arrays(tiling), estimate(tiling, levels)
        # With many trees against a few, each band has one tile, and one task does all its work.
        is_thin = rows > columns and tiling.bands(1) == 1
        self._in_strips = is_thin and not catalogs[0].location.in_memory

    def coordinates(self) -> dict[str, Variable]:
        """Name the statistics and the trees."""
        return statistic_coordinate(STATISTICS) | coordinates_of_trees(self._tiling, self._catalogs)

    def stages(self) -> list[Stage]:
        """List the stages: prepare the bands, score the tiles and sum up."""
        preparing = [
            Stage("Preparing", "trees", partial(self._band_tasks, side), catalog.location.in_memory)
            for side, catalog in enumerate(self._catalogs)
        ]
        if self._in_strips:
            return [preparing[1], Stage("Comparing", "pairs", self._strip_tasks)]
        return [
            *preparing,
            Stage("Comparing", "pairs", self._tile_tasks),
            Stage("Summarising", "trees", self._gather_tasks),
        ]

    def gather(self, workspace: Workspace) -> Gathered:
        """Join the bands' moments into the summaries, and give the warnings."""
        tiling = self._tiling
        task = tiling.strip_task if self._in_strips else tiling.gather_task
        rows = [workspace.result_of(task(band)) for band in range(tiling.bands(0))]
        moments = {name: reduce(joined, (row[name] for row in rows)) for name in tiling.metrics}
        ordered_pairs = tiling.pairs * (1 if tiling.against else 2)
        undefined = [name for name in tiling.tree_metrics if moments[name][COUNT] < ordered_pairs]
        sides = [
            (catalog, np.arange(len(catalog)), self._band_receipts(side, workspace))
            for side, catalog in enumerate(self._catalogs)
        ]
        warn_of_caveats(tiling.metrics, sides, undefined)
        return {
            f"{name}_summary": summary_variable(tiling, name, statistics_of(moments[name]))
            for name in tiling.metrics
        }, {}

    def _band_receipts(self, side: int, workspace: Workspace) -> Iterator[Record]:
        tiling, is_strip = self._tiling, self._in_strips and side == 0
        for band in range(tiling.bands(side)):
            task = tiling.strip_task(band) if is_strip else tiling.band_task(side, band)
            receipt = workspace.result_of(task, with_arrays=False)
            yield {"trees": tiling.band_size(side, band), **receipt}

    def _band_tasks(self, side: int, receipts: set[str]) -> Iterator[Task]:
        tiling, prepared = self._tiling, [name for name in receipts if name.startswith("band-")]
        by_band = {name.rpartition("-")[0]: name for name in sorted(prepared)}
        for band in range(tiling.bands(side)):
            name = tiling.band_task(side, band)
            source = source_of(self._catalogs[side], tiling.band_trees(side, band))
            run = partial(_prepare_band, tiling, side, band, source)
            old = by_band.get(name.rpartition("-")[0], name)
            if old != name and tiling.height is None and not source.from_labels.any():
                run = partial(_extend_band, tiling, side, band, source, old)
            yield Task(name, len(source.trees), run)

    def _tile_tasks(self, receipts: set[str]) -> Iterator[Task]:
        tiling = self._tiling
        earlier: dict[tuple[int, int], _EarlierTile] = {}
        for name in receipts:
            if name.startswith("tile-"):
                row, column, rows, columns, _ = map(int, name.split("-")[1:])
                if name != tiling.tile_task(row, column):
                    known = earlier.get((row, column), _EarlierTile())
                    earlier[row, column] = max(known, _EarlierTile(rows, columns, name))
        for group, tiles in enumerate(tiling.tile_groups(bands_kept(tiling))):
            for tile in tiles:
                run = partial(score_tile, tiling, *tile, earlier.get(tile, _EarlierTile()))
                yield Task(tiling.tile_task(*tile), tiling.pairs_in(*tile), run, group)

    def _strip_tasks(self, _: set[str]) -> Iterator[Task]:
        tiling = self._tiling
        for band in range(tiling.bands(0)):
            source = source_of(self._catalogs[0], tiling.band_trees(0, band))
            run = partial(_score_strip, tiling, band, source)
            yield Task(tiling.strip_task(band), tiling.pairs_in(band, 0), run)

    def _gather_tasks(self, _: set[str]) -> Iterator[Task]:
        for band in range(self._tiling.bands(0)):
            run = partial(_gather_band, self._tiling, band)
            yield Task(self._tiling.gather_task(band), self._tiling.band_size(0, band), run)


class _EarlierTile(NamedTuple):
    """The same tile as it was done before trees were appended."""

    rows: int = 0
    columns: int = 0
    task: str = ""


def _prepare_band(
    tiling: Tiling, side: int, band: int, source: Source, workspace: Workspace
) -> Record:
    cuts = Cuts(source, workspace.shared["levels"], tiling.height)
    cuts.write_facts(workspace, fact_arrays(tiling, side), band)
    return band_record(tiling, cuts, source.trees.universe)


def _extend_band(
    tiling: Tiling, side: int, band: int, source: Source, task: str, workspace: Workspace
) -> Record:
    """Add appended trees to what an earlier task prepared, or else prepare the whole band."""
    with suppress(DamagedError):
        old, arrays = workspace.result_of(task), fact_arrays(tiling, side)
        known = len(old["forest"][-1])
        is_alike = {"quirks", "labels"} <= old.keys() and known < len(source.trees)
        if is_alike and old["labels"].shape[1] == source.trees.universe:
            new_trees = Source(source.trees.take(slice(known, None)), source.from_labels[known:])
            cuts = Cuts(new_trees, workspace.shared["levels"], None)
            new = band_record(tiling, cuts, source.trees.universe)
            for array, facts in zip(arrays, cuts.facts, strict=True):
                kept = workspace.read(array, (0, band))[:known]
                workspace.write(array, (0, band), np.concatenate([kept, facts]))
            forest = map(np.concatenate, zip(old["forest"][1:], new["forest"][1:], strict=True))
            rows = {key: np.concatenate([old[key], new[key]]) for key in ("labels", "starts")}
            return rows | {"forest": [None, *forest], "quirks": old["quirks"] + new["quirks"]}
    return _prepare_band(tiling, side, band, source, workspace)


def score_tile(
    tiling: Tiling, row: int, column: int, old: _EarlierTile, workspace: Workspace
) -> Record:
    """Score the pairs of two bands, write their chunks, and give their summaries."""
    a = b = kept_band(tiling.band_task(0, row), tiling, 0, workspace)
    if not tiling.is_diagonal(row, column):
        b = kept_band(tiling.band_task(1, column), tiling, 1, workspace)
    return _score(tiling, (row, column), a, b, old, workspace)


def _score_strip(tiling: Tiling, band: int, source: Source, workspace: Workspace) -> Record:
    """Prepare a band, score its only tile and sum it up, so that nothing in between is stored."""
    prepared = _prepare_band(tiling, 0, band, source, workspace)
    a = band_from(prepared, tiling, 0, workspace)
    b = kept_band(tiling.band_task(1, 0), tiling, 1, workspace)
    summaries = _score(tiling, (band, 0), a, b, _EarlierTile(), workspace)
    caveats = {key: prepared.get(key) for key in ("quirks", "first_arbitrary")}
    return sum_up_band(tiling, band, [((band, 0), summaries)], workspace) | caveats


def _gather_band(tiling: Tiling, band: int, workspace: Workspace) -> Record:
    KEPT_BANDS.clear()  # Every tile is done.
    others = range(tiling.bands(1))
    tiles = [(band, other) if tiling.against or band < other else (other, band) for other in others]
    records = ((tile, workspace.result_of(tiling.tile_task(*tile))) for tile in tiles)
    return sum_up_band(tiling, band, records, workspace)


def _score(
    tiling: Tiling, tile: tuple[int, int], a: Band, b: Band, old: _EarlierTile, workspace: Workspace
) -> Record:
    kept_whole = () if tiling.summary_only else tiling.metrics
    matrices = {name: _TileMatrix(tiling, name, *tile) for name in kept_whole}
    summaries = {name: TileSummary(tiling, name, *tile) for name in tiling.metrics}
    old_summaries = _take_over(old, matrices, workspace)
    old = old if old_summaries else _EarlierTile()
    wanted: Flags = np.ones(tiling.extent(*tile), bool)
    wanted[: old.rows, : old.columns] = False
    if diagonal := tiling.is_diagonal(*tile):
        wanted = np.triu(wanted)

    if tiling.level_metrics:
        for name, pairs, curves, swapped in curves_of(tiling, a, b, pairs_of(wanted)):
            summaries[name].add(pairs, curves, swapped)
            if name in matrices:
                matrices[name].add(pairs, curves, swapped)
    for name, metric in tiling.tree_metrics.items():
        values = metric.matrix(a.whole, b.whole, wanted)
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
        workspace.write(shared_leaves_array(tiling), tile, shared)
        if tiling.is_mirrored(*tile):
            workspace.write(shared_leaves_array(tiling), tile[::-1], shared.T)
    return {name: summary.record(old_summaries.get(name)) for name, summary in summaries.items()}


def _take_over(
    old: _EarlierTile, matrices: dict[str, "_TileMatrix"], workspace: Workspace
) -> Record:
    """Fill in the old cells and give their summaries, or give none if they must be done again."""
    if old.task:
        with suppress(DamagedError):
            for matrix in matrices.values():
                matrix.keep_old_cells(workspace, old.rows, old.columns)
            return workspace.result_of(old.task)
    return {}


class _TileMatrix:
    """One metric's chunks for a tile and its mirror image, with the levels innermost."""

    def __init__(self, tiling: Tiling, metric: str, row: int, column: int) -> None:
        self._array, self._tile = matrix_array(tiling, metric), (row, column)
        self._diagonal = tiling.is_diagonal(row, column)
        self._mirrored = tiling.is_mirrored(row, column)
        length = tiling.curve_length(metric)
        depth = self._array.chunks[0] if self._array.first_axis_last else 1
        # A symmetric metric's mirror image is made from the tile as it is written.
        has_mirror = self._mirrored and not tiling.metric(metric).symmetric
        extent = tiling.extent(row, column)

        def blank(extent: tuple[int, int]) -> NDArray[Any]:
            chunks = np.empty((math.ceil(length / depth), *extent, depth), self._array.dtype)
            chunks[-1, :, :, length % depth or depth :] = self._array.fill
            return chunks

        self._chunks, self._mirror = blank(extent), blank(extent[::-1]) if has_mirror else None

    def keep_old_cells(self, workspace: Workspace, rows: int, columns: int) -> None:
        """Copy the cells of an earlier run, which an interrupted extension cannot have changed."""
        targets = [(self._chunks, self._tile, (slice(rows), slice(columns)))]
        if self._mirror is not None:
            targets.append((self._mirror, self._tile[::-1], (slice(columns), slice(rows))))
        for chunks, tile, cells in targets:
            for number, chunk in enumerate(chunks):
                old = workspace.read(self._array, self._index(number, tile))
                chunk[cells] = np.atleast_3d(old)[cells]

    def add(self, pairs: Pairs, curves: Floats, swapped: Floats | None) -> None:
        stored = self._stored(curves)
        copy_to_chunks(stored, pairs.a, pairs.b, self._chunks)
        target = self._chunks if self._diagonal else self._mirror
        if target is not None and swapped is not None:
            mirrored = stored if swapped is curves else self._stored(swapped)
            copy_to_chunks(mirrored, pairs.b, pairs.a, target)

    def add_matrix(self, values: Floats, old_rows: int, old_columns: int) -> None:
        """Take all the values of a whole-tree metric, but for the old cells."""
        cells, stored = self._chunks[0, :, :, 0], self._stored(values)
        cells[old_rows:] = stored[old_rows:]
        cells[:old_rows, old_columns:] = stored[:old_rows, old_columns:]

    def write(self, workspace: Workspace) -> None:
        for number, chunk in enumerate(self._chunks):
            blocks = {self._tile: chunk}
            if self._mirrored:
                mirror = _transposed(chunk) if self._mirror is None else self._mirror[number]
                blocks[self._tile[::-1]] = mirror
            for tile, block in blocks.items():
                values = block if self._array.first_axis_last else block[:, :, 0]
                workspace.write(self._array, self._index(number, tile), values)

    def _stored(self, values: Floats) -> NDArray[Any]:
        """Round the values if that is asked for. Floats are cast as they are copied."""
        return values if self._array.digits is None else self._array.stored(values)

    def _index(self, number: int, tile: tuple[int, int]) -> tuple[int, ...]:
        return (number, *tile) if self._array.first_axis_last else tile


def _transposed(chunk: NDArray[Any]) -> NDArray[Any]:
    """Swap the trees' axes, moving each pair's run of levels as one item."""
    runs = chunk.view(f"V{chunk[0, 0].nbytes}")[:, :, 0]
    turned = np.empty(runs.shape[::-1], runs.dtype)
    for first in range(0, len(runs), 16):  # Strips stay in the cache.
        turned[:, first : first + 16] = runs[first : first + 16].T
    return turned[:, :, None].view(chunk.dtype)
