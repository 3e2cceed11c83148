"""Summaries, summed a tile at a time and gathered a band at a time."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.compare.layout import Layout
from hsim_dist.kernels import summaries as sums
from hsim_dist.kernels.forest import Pairs
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.metadata import Variable
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace

STATISTICS = ("mean", "std", "min", "max", "count")

# A "spread" has these rows by level. SQUARES is about the mean.
COUNT, MEAN, SQUARES, LOWEST, HIGHEST = range(5)


class TreeSums:
    """For each tree along one edge of a tile: the sum of its curves, how many, and their NaN."""

    def __init__(self, trees: int, length: int) -> None:
        self.total, self.curves = np.zeros((trees, length)), np.zeros(trees, np.int64)
        self.missing = np.zeros((trees, length), np.uint32)

    def add(self, curves: Floats, trees: Integers) -> None:
        sums.add_by_tree(curves, trees, self.total, self.missing)
        self.curves += np.bincount(trees[trees >= 0], minlength=len(self.curves))

    def add_record(self, record: Record) -> None:
        """The record may be of the first trees only."""
        known = slice(len(record["curves"]))
        self.total[known] += record["total"]
        self.curves[known] += record["curves"]
        if record["missing"] is not None:
            self.missing[known] += record["missing"]

    def record(self) -> Record:
        missing = self.missing if self.missing.any() else None
        return {"total": self.total, "curves": self.curves, "missing": missing}

    def defined(self) -> Integers:
        return self.curves[:, None] - self.missing


class TileSummary:
    """One metric over the ordered pairs that a tile and its mirror image hold."""

    def __init__(self, rows: int, columns: int, length: int, diagonal: bool) -> None:
        self._edges = TreeSums(rows, length), TreeSums(columns, length)
        self._moments = sums.blank_moments(length)
        self._diagonal, self._copies = diagonal, 1

    def add(self, pairs: Pairs, curves: Floats, swapped: Floats | None) -> None:
        """`swapped` is for the mirror image, if any; for a symmetric metric it is `curves`."""
        itself = (pairs.a == pairs.b) & self._diagonal
        rows, columns = np.where(itself, -1, pairs.a), np.where(itself, -1, pairs.b)
        sums.add_moments(curves, rows, self._moments)
        self._edges[0].add(curves, rows)
        if swapped is curves:
            self._copies = 2
        elif swapped is not None:
            sums.add_moments(swapped, columns, self._moments)
        if swapped is not None:
            self._edges[1].add(swapped, columns)

    def record(self, earlier: Record | None) -> Record:
        """With that of the tile's older pairs, if it has any."""
        count = sum(
            edge.curves.sum() - edge.missing.sum(axis=0, dtype=np.int64) for edge in self._edges
        )
        origin, total, squares, lowest, highest = self._moments
        offset = self._copies * total / np.maximum(count, 1)
        mean = np.where(count > 0, origin + offset, 0)
        about_mean = np.maximum(self._copies * squares - count * offset**2, 0)
        spread = np.array([count, mean, about_mean, lowest, highest])
        if earlier:
            spread = _joined(earlier["spread"], spread)
            for edge, record in zip(self._edges, earlier["edges"], strict=True):
                edge.add_record(record)
        return {"spread": spread, "edges": [edge.record() for edge in self._edges]}


def gather_band(layout: Layout, band: int, workspace: Workspace) -> Record:
    """Write the band's `tree_mean`, and give the spread of the tiles in its row."""
    trees = layout.band_size(0, band)
    edges = {name: TreeSums(trees, layout.curve_length(name)) for name in layout.metrics}
    spreads: dict[str, Floats] = {}
    for other in range(layout.bands(1)):
        row, column = (band, other) if layout.against else sorted((band, other))
        for name, record in workspace.result_of(layout.tile_task(row, column)).items():
            if row == band:
                edges[name].add_record(record["edges"][0])
                spread = record["spread"]
                spreads[name] = _joined(spreads[name], spread) if name in spreads else spread
            if column == band and not layout.against:
                edges[name].add_record(record["edges"][1])
    for name, edge in edges.items():
        with np.errstate(invalid="ignore"):
            means = edge.total / edge.defined()
        if METRICS[name].whole_tree:
            workspace.write(layout.tree_mean(name), [band], means[:, 0])
        else:
            workspace.write(layout.tree_mean(name), [0, band], means)
    return dict(spreads)


def summary_variable(metric: str, spreads: Iterable[Floats]) -> Variable:
    count, mean, squares, lowest, highest = reduce(_joined, spreads)
    std = np.sqrt(squares / np.maximum(count, 1))
    values = np.vstack([np.where(count > 0, [mean, std, lowest, highest], np.nan), count])
    return (
        (("statistic",), values[:, 0])
        if METRICS[metric].whole_tree
        else (("statistic", "k"), values)
    )


def _joined(a: Floats, b: Floats) -> Floats:
    """Chan, Golub and LeVeque's pairwise update."""
    count, gap = a[COUNT] + b[COUNT], b[MEAN] - a[MEAN]
    share = b[COUNT] / np.maximum(count, 1)
    return np.array(
        [
            count,
            a[MEAN] + gap * share,
            a[SQUARES] + b[SQUARES] + gap**2 * a[COUNT] * share,
            np.minimum(a[LOWEST], b[LOWEST]),
            np.maximum(a[HIGHEST], b[HIGHEST]),
        ]
    )
