"""A band of trees is prepared once for the whole job; its receipt holds what the tiles need."""

import numpy as np

from hsim_dist.arrays import Indices, Integers
from hsim_dist.jobs.compare.layout import Layout
from hsim_dist.jobs.cut_facts import splits_and_heights, write_cut_facts
from hsim_dist.kernels.forest import Forest, forest_of, renumbered
from hsim_dist.lazy import lazy
from hsim_dist.metrics.caveats import quirks_of
from hsim_dist.metrics.counts import Side
from hsim_dist.store.ensemble import Selection
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace


def prepare_band(
    layout: Layout, side: int, band: int, trees: Selection, workspace: Workspace
) -> Record:
    read = splits_and_heights(trees)
    write_cut_facts(workspace, layout.cut_facts(side), band, read, workspace.shared["levels"])
    forest = forest_of([splits for splits, _ in read], layout.steps)
    heights = np.zeros((len(read), layout.steps * layout.has_whole_tree_metric))
    quirks = []
    if layout.has_whole_tree_metric:
        quirks = [int(quirks_of(by_row)) for _, by_row in read]
        for by_step, (_, by_row) in zip(heights, read, strict=True):
            by_step[: len(by_row)] = by_row[::-1]
    return {"forest": list(forest), "heights": heights, "quirks": quirks}


class BandPair:
    """The trees along the two edges of a tile, on one numbering of their leaves."""

    def __init__(self, layout: Layout, row: int, column: int, workspace: Workspace) -> None:
        self._levels: Integers = workspace.shared["levels"]
        first = second = workspace.result_of(layout.band_task(0, row))
        if not layout.is_diagonal(row, column):
            second = workspace.result_of(layout.band_task(1, column))
        a, b = Forest(*first["forest"]), Forest(*second["forest"])
        if layout.against:
            numbers_in_a: Indices = workspace.shared["numbers_in_a"]
            b = b._replace(order=numbers_in_a[b.order])
        *self._forests, self._universe = renumbered(a, b)
        self._heights = first["heights"], second["heights"]

    @lazy
    def by_level(self) -> tuple[Side, Side]:
        return self._sides(int(self._levels[-1]) - 1)

    @lazy
    def whole(self) -> tuple[Side, Side]:
        return self._sides(max(forest.steps for forest in self._forests))

    def _sides(self, steps: int) -> tuple[Side, Side]:
        a, b = (
            Side(forest.with_steps(steps), heights, self._levels, self._universe)
            for forest, heights in zip(self._forests, self._heights, strict=True)
        )
        return a, b

    def shared_leaves(self) -> Integers:
        width = -(-self._universe // 64) * 64
        a, b = (np.packbits(f.presence(width), axis=1).view(np.uint64) for f in self._forests)
        return np.array([np.bitwise_count(words & b).sum(axis=1) for words in a], np.int64)
