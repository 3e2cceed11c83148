"""The stages that score every pair, and the summaries that their receipts give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import Stage, Task
from hsim_dist.jobs.compare.bands import prepare_band
from hsim_dist.jobs.compare.summaries import (
    COUNT,
    STATISTICS,
    gather_band,
    joined,
    statistic_coordinate,
    statistics_of,
    summary_variable,
    warn_of_quirks,
)
from hsim_dist.jobs.compare.tiles import score_strip, tile_tasks
from hsim_dist.jobs.compare.tiling import (
    Tiling,
    all_arrays,
    coordinates_of_trees,
    estimate,
    with_best_shape,
)
from hsim_dist.jobs.running import Gathered
from hsim_dist.store.chunks import Variable
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import Workspace

_CHUNK_BYTES_OF_FORMAT_1 = 2**20


class AllPairs:
    """The tiles keep the shape of an `earlier` run, or else are square if `tile` is given."""

    def __init__(
        self,
        tiling: Tiling,
        catalogs: Sequence[Catalog],
        levels: Integers,
        tile: int | None,
        earlier: ResultManifest | None,
    ) -> None:
        if earlier:
            kept = earlier.layout
            shape = kept["tile"], kept.get("tile_b", kept["tile"])
            chunk_bytes = kept.get("chunk_bytes", _CHUNK_BYTES_OF_FORMAT_1)
            tiling = replace(tiling, shape=shape, chunk_bytes=chunk_bytes)
        else:
            tiling = (
                replace(tiling, shape=(tile, tile)) if tile else with_best_shape(tiling, levels)
            )
        self._tiling, self._catalogs = tiling, catalogs
        rows, columns = tiling.shape
        self.layout = {"tile": rows, "tile_b": columns, "chunk_bytes": tiling.chunk_bytes}
        self.arrays, self.estimate = all_arrays(tiling), estimate(tiling, levels)
        # Many trees against a few: each band has one tile, and one task does all that it needs.
        is_thin = rows > columns and tiling.bands(1) == 1
        self._in_strips = is_thin and not catalogs[0].location.in_memory

    def coordinates(self) -> dict[str, Variable]:
        return statistic_coordinate(STATISTICS) | coordinates_of_trees(self._catalogs)

    def stages(self) -> list[Stage]:
        preparing = [
            Stage("Preparing", "trees", partial(self._band_tasks, side), catalog.location.in_memory)
            for side, catalog in enumerate(self._catalogs)
        ]
        if self._in_strips:
            return [preparing[1], Stage("Comparing", "pairs", self._strip_tasks)]
        return [
            *preparing,
            Stage("Comparing", "pairs", partial(tile_tasks, self._tiling)),
            Stage("Summarising", "trees", self._gather_tasks),
        ]

    def gather(self, workspace: Workspace) -> Gathered:
        tiling = self._tiling
        task = tiling.strip_task if self._in_strips else tiling.gather_task
        rows = [workspace.result_of(task(band)) for band in range(tiling.bands(0))]
        spreads = {name: reduce(joined, (row[name] for row in rows)) for name in tiling.metrics}
        ordered_pairs = tiling.pairs * (1 if tiling.against else 2)
        undefined = [name for name in tiling.tree_metrics if spreads[name][COUNT] < ordered_pairs]
        self.warn_of_quirks(workspace.location, undefined)
        statistics = {name: statistics_of(spread) for name, spread in spreads.items()}
        return {f"{name}_summary": summary_variable(name, s) for name, s in statistics.items()}, {}

    def warn_of_quirks(self, location: Location, undefined: Sequence[str] = ()) -> None:
        tiling = self._tiling
        tasks = [
            tiling.strip_task(band)
            if self._in_strips and side == 0
            else tiling.band_task(side, band)
            for side in tiling.sides
            for band in range(tiling.bands(side))
        ]
        trees = [(catalog, np.arange(len(catalog))) for catalog in self._catalogs]
        warn_of_quirks(tiling.metrics, location, tasks, trees, undefined)

    def _band_tasks(self, side: int, _: set[str]) -> Iterator[Task]:
        for band in range(self._tiling.bands(side)):
            run = partial(prepare_band, self._tiling, side, band, self._trees(side, band))
            yield Task(self._tiling.band_task(side, band), self._tiling.band_size(side, band), run)

    def _strip_tasks(self, _: set[str]) -> Iterator[Task]:
        for band in range(self._tiling.bands(0)):
            run = partial(score_strip, self._tiling, band, self._trees(0, band))
            yield Task(self._tiling.strip_task(band), self._tiling.pairs_in(band, 0), run)

    def _gather_tasks(self, _: set[str]) -> Iterator[Task]:
        for band in range(self._tiling.bands(0)):
            run = partial(gather_band, self._tiling, band)
            yield Task(self._tiling.gather_task(band), self._tiling.band_size(0, band), run)

    def _trees(self, side: int, band: int) -> Selection:
        trees = self._tiling.band_trees(side, band)
        return self._catalogs[side].select(trees.start, trees.stop)
