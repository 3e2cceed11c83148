"""The task that scores one tile of pairs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats
from hsim_dist.engine.tasks import Task
from hsim_dist.errors import DamagedError
from hsim_dist.jobs.compare import variables
from hsim_dist.jobs.compare.bands import (
    Band,
    band_from,
    kept_band,
    prepare_band,
    sides_by_level,
)
from hsim_dist.jobs.compare.matrices import TileMatrix
from hsim_dist.jobs.compare.needs import bands_kept
from hsim_dist.jobs.compare.summaries import TileSummary, sum_up_band
from hsim_dist.jobs.compare.tiling import Tiling
from hsim_dist.kernels.forest import Pairs, renumbered, shared_leaves
from hsim_dist.metrics.batching import batches
from hsim_dist.metrics.definitions import LEVEL_METRICS, TREE_METRICS
from hsim_dist.metrics.whole_tree import pairs_of
from hsim_dist.store.ensemble import Selection
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace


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
