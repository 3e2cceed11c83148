"""A comparison's summaries, which are summed a tile at a time and then joined."""

from collections.abc import Iterable, Sequence

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.compare.tiling import Tiling, tree_mean_array
from hsim_dist.jobs.levels import write_by_tree
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.matching.summaries import add_by_tree, add_to_sums, blank_sums, matrix_sums
from hsim_dist.store.chunks import Record, Variable
from hsim_dist.store.workspace import Workspace

STATISTICS = ("mean", "std", "min", "max", "count")

# The rows of some scores' moments, which have a column for each level. SQUARES is about the mean.
COUNT, MEAN, SQUARES, LOWEST, HIGHEST = range(5)
# The key of a tile's moments in its receipt.
_MOMENTS = "spread"


def moments_from(sums: Floats, count: Integers, copies: int = 1) -> Floats:
    """Turn running sums into moments. Each score stands for `copies`, which `count` includes."""
    origin, total, squares, lowest, highest = sums
    offset = copies * total / np.maximum(count, 1)
    mean = np.where(count > 0, origin + offset, 0)
    about_mean = np.maximum(copies * squares - count * offset**2, 0)
    return np.array([count, mean, about_mean, lowest, highest])


def joined(a: Floats, b: Floats) -> Floats:
    """Join the moments of two sets of scores, by Chan, Golub and LeVeque's pairwise update."""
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


def statistics_of(moments: Floats) -> Floats:
    """Give a row for each of STATISTICS."""
    count, mean, squares, lowest, highest = moments
    std = np.sqrt(squares / np.maximum(count, 1))
    return np.vstack([np.where(count > 0, [mean, std, lowest, highest], np.nan), count])


def statistic_coordinate(names: Sequence[str]) -> dict[str, Variable]:
    """Name the statistics."""
    return {"statistic": (("statistic",), np.array(names, object))}


def summary_variable(tiling: Tiling, metric: str, statistics: Floats) -> Variable:
    """Give a metric's statistics their dimensions and their description."""
    attrs = {"long_name": f"{tiling.metric(metric).label} over the pairs of trees"}
    if tiling.levels_of(metric) is None:
        return ("statistic",), statistics[:, 0], attrs
    return ("statistic", "k"), statistics, attrs


class _TreeSums:
    """For each tree along one edge of a tile: the sum of its curves, how many, and their NaN."""

    def __init__(self, trees: int, length: int) -> None:
        self.total, self.curves = np.zeros((trees, length)), np.zeros(trees, np.int64)
        self.missing = np.zeros((trees, length), np.uint32)

    def add(self, curves: Floats, trees: Integers) -> None:
        add_by_tree(curves, trees, self.total, self.curves, self.missing)

    def add_record(self, record: Record) -> None:
        """Add the sums of a receipt, which may be of the first trees only."""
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

    def __init__(self, tiling: Tiling, metric: str, row: int, column: int) -> None:
        (rows, columns), length = tiling.extent(row, column), tiling.curve_length(metric)
        self._edges = _TreeSums(rows, length), _TreeSums(columns, length)
        self._sums = blank_sums(length)
        self._diagonal, self._against = tiling.is_diagonal(row, column), tiling.against
        # Each value of a symmetric metric stands for its mirror image too.
        self._copies = 2 if tiling.metric(metric).symmetric and not tiling.against else 1

    def add(self, pairs: Pairs, curves: Floats, swapped: Floats | None) -> None:
        """Add some curves, and their mirror images, which for a symmetric metric are the same."""
        rows, columns = pairs
        if self._diagonal:
            rows, columns = (np.where(pairs.a == pairs.b, -1, trees) for trees in pairs)
        add_to_sums(curves, rows, self._sums)
        self._edges[0].add(curves, rows)
        if swapped is not None:
            self._edges[1].add(swapped, columns)
            if swapped is not curves:
                add_to_sums(swapped, columns, self._sums)

    def add_matrix(self, values: Floats) -> None:
        """Add all the values of a whole-tree metric, with NaN in the cells that do not count."""
        totals, counts, self._sums = matrix_sums(values)
        for side in range(1 if self._against else 2):
            self._edges[side].total[:, 0], self._edges[side].curves[:] = totals[side], counts[side]

    def record(self, earlier: Record | None) -> Record:
        """Give the entry for the tile's receipt, joined with that of its older pairs if any."""
        count = np.add(*(edge.defined().sum(axis=0) for edge in self._edges))
        moments = moments_from(self._sums, count, self._copies)
        if earlier:
            moments = joined(earlier[_MOMENTS], moments)
            for edge, record in zip(self._edges, earlier["edges"], strict=True):
                edge.add_record(record)
        return {_MOMENTS: moments, "edges": [edge.record() for edge in self._edges]}


def sum_up_band(
    tiling: Tiling, band: int, tiles: Iterable[tuple[tuple[int, int], Record]], workspace: Workspace
) -> Record:
    """Write a band's tree means from its tiles' receipts, and give the moments of its row."""
    trees = tiling.band_size(0, band)
    edges = {name: _TreeSums(trees, tiling.curve_length(name)) for name in tiling.metrics}
    moments: Record = {}
    for (row, column), records in tiles:
        for name, record in records.items():
            if row == band:
                edges[name].add_record(record["edges"][0])
                more = record[_MOMENTS]
                moments[name] = joined(moments[name], more) if name in moments else more
            if column == band and not tiling.against:
                edges[name].add_record(record["edges"][1])
    for name, edge in edges.items():
        with np.errstate(invalid="ignore"):
            means = edge.total / edge.defined()
        write_by_tree(workspace, tree_mean_array(tiling, name), band, means)
    return moments
