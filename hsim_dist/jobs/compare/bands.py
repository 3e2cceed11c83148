"""Bands of trees, which are prepared once for a job and kept by a worker between tasks."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import warn
from hsim_dist.jobs.compare.tiling import Tiling, bands_kept
from hsim_dist.jobs.levels import Cuts
from hsim_dist.kernels.forest import Forest, Pairs, last_clusters, order_from_labels
from hsim_dist.lazy import lazy
from hsim_dist.metrics.blocks import forest_down_to, sides_of
from hsim_dist.metrics.counts import Side, batches, have_same_leaves
from hsim_dist.metrics.definitions import LEVEL_METRICS, whole_tree_record
from hsim_dist.metrics.whole_tree import WholeTrees
from hsim_dist.store.chunks import Record
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.workspace import Workspace

# One byte can name this many clusters, and the absence of a leaf.
_CLUSTERS_IN_A_BYTE = 255


@dataclass
class Band:
    """Prepared trees, on the job's numbering of the leaves. Tasks share it, and never change it.

    `forest` has at least the steps to the deepest level, or just those above the height.
    `arbitrary` flags, by tree and level, the cuts that get no score.
    """

    forest: Forest
    levels: Integers | None
    universe: int
    arbitrary: Flags | None
    _whole: WholeTrees | None

    @lazy
    def by_level(self) -> Side:
        """The trees as the per-level metrics take them."""
        steps = self.forest.steps if self.levels is None else int(self.levels[-1]) - 1
        return Side(self.forest.with_steps(steps), self.levels, self.universe)

    @property
    def whole(self) -> WholeTrees:
        """The trees as the whole-tree metrics take them, in a job that has such metrics."""
        assert self._whole is not None
        return self._whole

    def some(self, trees: Integers) -> "Band":
        """Copy out some of the trees."""
        whole = None if self._whole is None else self._whole.some(trees)
        is_shared = whole and self.forest is self.whole.forest
        forest = whole.forest if whole and is_shared else self.forest.some(trees)
        arbitrary = None if self.arbitrary is None else self.arbitrary[trees]
        return Band(forest, self.levels, self.universe, arbitrary, whole)


@dataclass
class _Slot:
    band: Band | None = None
    loading: threading.Lock = field(default_factory=threading.Lock)


# The bands that this process used last, by run and task, with the most recent at the end.
KEPT_BANDS: dict[tuple[str, str], _Slot] = {}
_keeping = threading.Lock()


def leaf_numbering(catalogs: Sequence[Catalog]) -> tuple[list[Indices], int]:
    """Give each side a common number for each leaf of its ensemble, and count those numbers."""
    own = np.arange(catalogs[0].universe, dtype=np.uint32)
    if len(catalogs) == 1:
        return [own], len(own)
    index = catalogs[0].leaf_index()
    others = index.add_index(catalogs[1].leaf_index(), "The ensemble given as against")
    if np.count_nonzero(others < len(own)) < 2:
        warn("The two ensembles share fewer than two leaf names, so every score is NaN.")
    return [own, others], len(index)


def along_first_tree(numbers: list[Indices], universe: int, catalog: Catalog) -> list[Indices]:
    """Renumber the leaves, so that neighbours in the first tree lie close in memory."""
    first = forest_down_to(catalog.select(0, 1).block(), 1).order[0]
    is_other = np.ones(universe, bool)
    is_other[first] = False
    new_number = np.empty(universe, np.uint32)
    new_number[first], new_number[is_other] = np.split(np.arange(universe), [len(first)])
    return [new_number[side] for side in numbers]


def band_record(tiling: Tiling, cuts: Cuts, universe: int) -> Record:
    """Prepare trees for a receipt, on the ensemble's own leaf numbers, which no append changes."""
    record = {"arbitrary": cuts.arbitrary, **cuts.caveats(tiling.metrics)}
    if tiling.tree_metrics:
        record["forest"] = list(forest_down_to(cuts.block, tiling.leaves))
        if tiling.level_metrics and tiling.height is not None:
            record["above_height"] = list(cuts.forest())
        return record | whole_tree_record(cuts.block, tiling.metrics)
    forest = cuts.forest()
    if forest.steps >= _CLUSTERS_IN_A_BYTE or universe > 2 * tiling.leaves:
        return record | {"forest": list(forest)}
    # The order within the deepest clusters does not matter, so a byte says enough of a leaf.
    clusters = last_clusters(forest, universe)
    labels = clusters.label.astype(np.uint8)
    return record | {"forest": [None, *forest[1:]], "labels": labels, "starts": clusters.start}


def band_from(record: Record, tiling: Tiling, side: int, workspace: Workspace) -> Band:
    """Make a band from what `band_record` gave."""
    numbers: Indices = workspace.shared["numbers"][side if tiling.against else 0]

    def forest_under(key: str) -> Forest:
        order, low, middle, high, sizes = record[key]
        if order is None:
            order = order_from_labels(record["labels"], record["starts"], numbers, int(sizes.max()))
        else:
            order = numbers[order]
        return Forest(order, low, middle, high, sizes)

    forest = forest_under("forest")
    whole = WholeTrees.from_record(forest, record, tiling.universe) if tiling.tree_metrics else None
    if "above_height" in record:
        forest = forest_under("above_height")
    return Band(forest, workspace.shared["levels"], tiling.universe, record.get("arbitrary"), whole)


def kept_band(task: str, tiling: Tiling, side: int, workspace: Workspace) -> Band:
    """Give the band that a task prepared, from its receipt unless the worker still has it."""
    key = workspace.token, task
    with _keeping:
        slot = KEPT_BANDS[key] = KEPT_BANDS.pop(key, _Slot())
        for old in list(KEPT_BANDS)[: -bands_kept(tiling)]:
            KEPT_BANDS.pop(old, None)
    with slot.loading:  # Threads that want the same band share it.
        if slot.band is None:
            slot.band = band_from(workspace.result_of(task), tiling, side, workspace)
        return slot.band


def curves_of(
    tiling: Tiling, a: Band, b: Band, pairs: Pairs
) -> Iterator[tuple[str, Pairs, Floats, Floats | None]]:
    """Score some pairs by each per-level metric, a batch at a time.

    It yields the metric, the batch's pairs, their curves, and those of their mirror images if any.
    """
    sides = a.by_level, b.by_level
    # The kernels need equal steps, and keep a label for each leaf number, used here or not.
    if sides[0].forest.steps != sides[1].forest.steps or not have_same_leaves(*sides):
        sides = sides_of(sides[0].forest, sides[1].forest, a.levels)
    for batch in batches(*sides, pairs, tiling.only_leaf_pairs):
        for name in tiling.level_metrics:
            metric = LEVEL_METRICS[name]
            curves = swapped = metric.scores(batch)
            if not (tiling.against or metric.symmetric):
                swapped = metric.scores(batch, swapped=True)
            for band, trees in zip((a, b), batch.pairs, strict=True):
                if band.arbitrary is not None:
                    curves[band.arbitrary[trees]] = swapped[band.arbitrary[trees]] = np.nan
            yield name, batch.pairs, curves, None if tiling.against else swapped
