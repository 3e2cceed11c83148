"""Bands of trees, which are prepared once for a job and kept by a worker between tasks."""

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import warn
from hsim_dist.jobs.compare import tiling as variables
from hsim_dist.jobs.compare.tiling import Tiling, bands_kept
from hsim_dist.jobs.cuts import write_cut_facts
from hsim_dist.kernels.forest import (
    Forest,
    by_step,
    clusters_after,
    order_from_labels,
    renumbered,
    unfolded,
)
from hsim_dist.lazy import lazy
from hsim_dist.metrics.caveats import quirks_of
from hsim_dist.metrics.counts import Side
from hsim_dist.metrics.definitions import tree_metrics_among
from hsim_dist.metrics.whole_tree import WholeTrees
from hsim_dist.store.chunks import Record
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.block import TreeBlock

T = TypeVar("T")


class _Slot(Generic[T]):
    def __init__(self) -> None:
        self.loading = threading.Lock()
        self.value: T | None = None


class BandCache(Generic[T]):
    """Holds the most recently used values of one run. Threads that want the same one share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._run = ""
        self._slots: dict[str, _Slot[T]] = {}

    def get(self, run: str, name: str, capacity: int, load: Callable[[], T]) -> T:
        with self._lock:
            if run != self._run:
                self._run, self._slots = run, {}
            slot = self._slots[name] = self._slots.pop(name, _Slot())
            while len(self._slots) > capacity:
                del self._slots[next(iter(self._slots))]
        with slot.loading:
            if slot.value is None:
                slot.value = load()
            return slot.value

    def clear(self) -> None:
        with self._lock:
            self._slots = {}


class Band:
    """Prepared trees, on the job's numbering of the leaves. Tasks share it, and never change it."""

    def __init__(
        self, forest: Forest, heights: Floats, added: Flags, levels: Integers, universe: int
    ) -> None:
        self.forest, self._heights, self._added = forest, heights, added
        self.levels, self.universe = levels, universe

    @lazy
    def by_level(self) -> Side:
        return Side(self.forest.with_steps(int(self.levels[-1]) - 1), self.levels, self.universe)

    @lazy
    def whole(self) -> WholeTrees:
        return WholeTrees(self.forest, self._heights, self._added, self.universe)

    def some(self, trees: Integers) -> "Band":
        forest = Forest._make(rows[trees] for rows in self.forest)
        return Band(forest, self._heights[trees], self._added[trees], self.levels, self.universe)


KEPT_BANDS: BandCache[Band] = BandCache()


def leaf_numbering(catalogs: Sequence[Catalog]) -> tuple[list[Indices], int]:
    """For each side, a common number for each leaf of its ensemble; and how many there are."""
    own = np.arange(catalogs[0].universe, dtype=np.uint32)
    if len(catalogs) == 1:
        return [own], len(own)
    index = catalogs[0].leaf_index()
    others = index.add_index(catalogs[1].leaf_index(), "The ensemble given as against")
    if np.count_nonzero(others < len(own)) < 2:
        warn("The two ensembles share fewer than two leaf names, so every score is NaN.")
    return [own, others], len(index)


def along_first_tree(numbers: list[Indices], universe: int, catalog: Catalog) -> list[Indices]:
    """Neighbours in the first tree get neighbouring numbers, and so lie close in memory."""
    first = _forest(catalog.select(0, 1).block(), 0).order[0]
    others = np.setdiff1d(np.arange(universe), first, assume_unique=True)
    new_number = np.empty(universe, np.uint32)
    new_number[np.r_[first, others]] = np.arange(universe)
    return [new_number[side] for side in numbers]


def prepare_band(
    tiling: Tiling, side: int, band: int, trees: Selection, workspace: Workspace
) -> Record:
    block, levels = trees.block(), workspace.shared["levels"]
    write_cut_facts(workspace, variables.cut_facts(tiling, side), band, block, levels)
    return band_record(tiling, block, trees.universe)


def band_record(tiling: Tiling, trees: TreeBlock, universe: int) -> Record:
    """On the ensemble's own numbering of its leaves, which an append never changes."""
    forest = _forest(trees, tiling.steps)
    if metrics := [metric for _, metric in tree_metrics_among(tiling.metrics)]:
        with_heights = any(metric.needs_heights for metric in metrics)
        return {
            "forest": list(forest),
            "heights": by_step(trees.offsets, trees.heights, tiling.steps if with_heights else 0),
            "added": by_step(trees.offsets, trees.added, tiling.steps),
            "quirks": quirks_of(trees).tolist(),
        }
    if tiling.deepest_level > 255 or universe > 2 * tiling.leaves:
        return {"forest": list(forest)}
    # The order within the deepest clusters does not matter, so a byte says enough of a leaf.
    clusters = clusters_after(forest, tiling.steps, universe)
    labels = clusters.label.astype(np.uint8)
    return {"forest": [None, *forest[1:]], "labels": labels, "starts": clusters.start}


def band_from(record: Record, tiling: Tiling, side: int, workspace: Workspace) -> Band:
    numbers: Indices = workspace.shared["numbers"][side if tiling.against else 0]
    order, low, middle, high, sizes = record["forest"]
    if order is None:
        order = order_from_labels(record["labels"], record["starts"], numbers, int(sizes.max()))
    else:
        order = numbers[order]
    heights = record.get("heights", np.zeros((len(sizes), 0)))
    added = record.get("added", np.zeros(heights.shape, bool))  # format 1 has none
    forest = Forest(order, low, middle, high, sizes)
    return Band(forest, heights, added, workspace.shared["levels"], tiling.universe)


def kept_band(task: str, tiling: Tiling, side: int, workspace: Workspace) -> Band:
    """The band that this task prepared, read from its receipt unless the worker still has it."""

    def load() -> Band:
        return band_from(workspace.result_of(task), tiling, side, workspace)

    return KEPT_BANDS.get(workspace.claim.token, task, bands_kept(tiling), load)


def sides_by_level(a: Band, b: Band) -> tuple[Side, Side]:
    if min(a.forest.sizes.min(), b.forest.sizes.min()) == a.universe:
        return a.by_level, b.by_level
    # The kernels keep a label for every leaf number, so those that no tree here uses must go.
    first, second, universe = renumbered(a.by_level.forest, b.by_level.forest)
    return Side(first, a.levels, universe), Side(second, a.levels, universe)


def _forest(trees: TreeBlock, steps: int) -> Forest:
    return unfolded(trees.offsets, trees.merges, trees.counts, trees.leaves, steps)
