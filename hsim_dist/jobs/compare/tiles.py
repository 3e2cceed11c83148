"""The task that scores one tile of pairs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from hsim_dist.engine.tasks import Task
from hsim_dist.errors import DamagedError
from hsim_dist.jobs.compare.bands import BandPair
from hsim_dist.jobs.compare.layout import SHARED_LEAVES, Layout
from hsim_dist.jobs.compare.matrices import TileMatrix
from hsim_dist.jobs.compare.summaries import TileSummary
from hsim_dist.kernels.forest import Pairs
from hsim_dist.metrics.batching import batches
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace


class Earlier(NamedTuple):
    """The same tile as it was done before trees were appended."""

    rows: int = 0
    columns: int = 0
    task: str = ""


def tile_tasks(layout: Layout, receipts: set[str]) -> Iterator[Task]:
    earlier: dict[tuple[int, int], Earlier] = {}
    for name in receipts:
        if name.startswith("tile-"):
            row, column, rows, columns, _ = map(int, name.split("-")[1:])
            if name != layout.tile_task(row, column):
                known = earlier.get((row, column), Earlier())
                earlier[row, column] = max(known, Earlier(rows, columns, name))
    for row, column in layout.tiles():
        old, diagonal = earlier.get((row, column), Earlier()), layout.is_diagonal(row, column)
        pairs = layout.pairs_in(layout.band_size(0, row), layout.band_size(1, column), diagonal)
        yield Task(
            layout.tile_task(row, column), pairs, partial(score_tile, layout, row, column, old)
        )


def score_tile(layout: Layout, row: int, column: int, old: Earlier, workspace: Workspace) -> Record:
    extent, diagonal = (
        (layout.band_size(0, row), layout.band_size(1, column)),
        layout.is_diagonal(row, column),
    )
    kept_whole = () if layout.summary_only else layout.metrics
    matrices = {name: TileMatrix(layout, name, row, column) for name in kept_whole}
    summaries = {
        name: TileSummary(*extent, layout.curve_length(name), diagonal) for name in layout.metrics
    }
    wanted, old_summaries = np.ones(extent, bool), {}
    if old.task:
        with suppress(DamagedError):  # then the old pairs are computed again
            for matrix in matrices.values():
                matrix.keep_old_cells(workspace, old.rows, old.columns)
            old_summaries = workspace.result_of(old.task)
            wanted[: old.rows, : old.columns] = False
    pairs = Pairs(*np.nonzero(np.triu(wanted) if diagonal else wanted))

    trees = BandPair(layout, row, column, workspace)
    for whole_tree in {METRICS[name].whole_tree for name in layout.metrics}:
        names = [name for name in layout.metrics if METRICS[name].whole_tree == whole_tree]
        only_leaf_pairs = all(METRICS[name].only_leaf_pairs for name in names)
        for batch in batches(
            *(trees.whole if whole_tree else trees.by_level), pairs, only_leaf_pairs
        ):
            for name in names:
                curves = METRICS[name].scores(batch)
                swapped = None if layout.against else curves
                if METRICS[name].compute_swapped and not layout.against:
                    swapped = METRICS[name].scores(batch, swapped=True)
                summaries[name].add(batch.pairs, curves, swapped)
                if name in matrices:
                    matrices[name].add(batch.pairs, curves, swapped)

    for matrix in matrices.values():
        matrix.write(workspace)
    if layout.with_shared_leaves:
        shared = trees.shared_leaves()
        workspace.write(layout.matrix(SHARED_LEAVES), (row, column), shared)
        if not layout.against and not diagonal:
            workspace.write(layout.matrix(SHARED_LEAVES), (column, row), shared.T)
    return {name: summary.record(old_summaries.get(name)) for name, summary in summaries.items()}
