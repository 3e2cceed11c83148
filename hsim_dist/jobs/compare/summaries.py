"""A comparison's summaries and warnings, summed a tile at a time."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.compare import tiling as variables
from hsim_dist.jobs.compare.bands import KEPT_BANDS
from hsim_dist.jobs.compare.tiling import Tiling
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.matching import summaries as sums
from hsim_dist.metrics.caveats import Quirk, warn_of_caveats, with_origins
from hsim_dist.metrics.definitions import METRICS, tree_metrics_among
from hsim_dist.store.chunks import Record, Variable
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location
from hsim_dist.store.receipts import read_receipt
from hsim_dist.store.workspace import Workspace

STATISTICS = ("mean", "std", "min", "max", "count")

# A spread's rows. SQUARES is about the mean.
COUNT, MEAN, SQUARES, LOWEST, HIGHEST = range(5)


def spread_of_moments(moments: Floats, count: Integers, copies: int = 1) -> Floats:
    """From what `add_moments` summed. Each score stands for `copies`, which `count` includes."""
    origin, total, squares, lowest, highest = moments
    offset = copies * total / np.maximum(count, 1)
    mean = np.where(count > 0, origin + offset, 0)
    about_mean = np.maximum(copies * squares - count * offset**2, 0)
    return np.array([count, mean, about_mean, lowest, highest])


def joined(a: Floats, b: Floats) -> Floats:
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


def statistics_of(spread: Floats) -> Floats:
    """A row for each of STATISTICS."""
    count, mean, squares, lowest, highest = spread
    std = np.sqrt(squares / np.maximum(count, 1))
    return np.vstack([np.where(count > 0, [mean, std, lowest, highest], np.nan), count])


def statistic_coordinate(names: Sequence[str]) -> dict[str, Variable]:
    return {"statistic": (("statistic",), np.array(names, object))}


def summary_variable(metric: str, statistics: Floats) -> Variable:
    attrs = {"long_name": f"{METRICS[metric].label} over the pairs of trees"}
    if METRICS[metric].whole_tree:
        return ("statistic",), statistics[:, 0], attrs
    return ("statistic", "k"), statistics, attrs


class TreeSums:
    """For each tree along one edge of a tile: the sum of its curves, how many, and their NaN."""

    def __init__(self, trees: int, length: int) -> None:
        self.total, self.curves = np.zeros((trees, length)), np.zeros(trees, np.int64)
        self.missing = np.zeros((trees, length), np.uint32)

    def add(self, curves: Floats, trees: Integers) -> None:
        sums.add_by_tree(curves, trees, self.total, self.curves, self.missing)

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

    def __init__(self, tiling: Tiling, metric: str, row: int, column: int) -> None:
        (rows, columns), length = tiling.extent(row, column), tiling.curve_length(metric)
        self._edges = TreeSums(rows, length), TreeSums(columns, length)
        self._moments = sums.blank_moments(length)
        self._diagonal, self._against = tiling.is_diagonal(row, column), tiling.against
        # Each value of a symmetric metric stands for its mirror image too.
        self._copies = 2 if METRICS[metric].symmetric and not tiling.against else 1

    def add(self, pairs: Pairs, curves: Floats, swapped: Floats | None) -> None:
        """`swapped` is for the mirror image, if any; for a symmetric metric it is `curves`."""
        rows, columns = pairs
        if self._diagonal:
            rows, columns = (np.where(pairs.a == pairs.b, -1, trees) for trees in pairs)
        sums.add_moments(curves, rows, self._moments)
        self._edges[0].add(curves, rows)
        if swapped is not None:
            self._edges[1].add(swapped, columns)
            if swapped is not curves:
                sums.add_moments(swapped, columns, self._moments)

    def add_matrix(self, values: Floats) -> None:
        """All the values of a whole-tree metric, with NaN in the cells that are not to count."""
        totals, counts, self._moments = sums.matrix_sums(values)
        for side in range(1 if self._against else 2):
            self._edges[side].total[:, 0], self._edges[side].curves[:] = totals[side], counts[side]

    def record(self, earlier: Record | None) -> Record:
        """With that of the tile's older pairs, if it has any."""
        count = np.add(*(edge.defined().sum(axis=0) for edge in self._edges))
        spread = spread_of_moments(self._moments, count, self._copies)
        if earlier:
            spread = joined(earlier["spread"], spread)
            for edge, record in zip(self._edges, earlier["edges"], strict=True):
                edge.add_record(record)
        return {"spread": spread, "edges": [edge.record() for edge in self._edges]}


def gather_band(tiling: Tiling, band: int, workspace: Workspace) -> Record:
    KEPT_BANDS.clear()  # every tile is done
    others = range(tiling.bands(1))
    tiles = [(band, other) if tiling.against or band < other else (other, band) for other in others]
    records = ((tile, workspace.result_of(tiling.tile_task(*tile))) for tile in tiles)
    return sum_up_band(tiling, band, records, workspace)


def sum_up_band(
    tiling: Tiling, band: int, tiles: Iterable[tuple[tuple[int, int], Record]], workspace: Workspace
) -> Record:
    """Write the band's `tree_mean`, and give the spread of the tiles in its row."""
    trees = tiling.band_size(0, band)
    edges = {name: TreeSums(trees, tiling.curve_length(name)) for name in tiling.metrics}
    spreads: dict[str, Floats] = {}
    for (row, column), records in tiles:
        for name, record in records.items():
            if row == band:
                edges[name].add_record(record["edges"][0])
                spread = record["spread"]
                spreads[name] = joined(spreads[name], spread) if name in spreads else spread
            if column == band and not tiling.against:
                edges[name].add_record(record["edges"][1])
    for name, edge in edges.items():
        with np.errstate(invalid="ignore"):
            means = edge.total / edge.defined()
        if METRICS[name].whole_tree:
            workspace.write(variables.tree_mean(tiling, name), [band], means[:, 0])
        else:
            workspace.write(variables.tree_mean(tiling, name), [0, band], means)
    return dict(spreads)


def warn_of_quirks(
    metrics: Iterable[str],
    location: Location,
    tasks: Iterable[str],
    trees: Sequence[tuple[Catalog, Integers]],
    undefined: Collection[str],
) -> None:
    """The `tasks` read the trees at these positions of these ensembles, in this order."""
    if not (tree_metrics := tree_metrics_among(metrics)):
        return
    found = np.concatenate([_found_by(location, task) for task in tasks])
    names: list[str] = []
    for catalog, positions in trees:
        own = slice(len(names), len(names) + len(positions))
        of_all = np.zeros(len(catalog), np.int64)
        of_all[positions] = found[own]
        found[own] = with_origins(of_all, catalog.attrs, catalog.lacks_polytomies)[positions]
        names += [catalog.names[position] for position in positions.tolist()]
    for name, metric in tree_metrics:
        warn_of_caveats(name, metric, names, found, name in undefined)


def _found_by(location: Location, task: str) -> Integers:
    receipt = read_receipt(location, task, with_arrays=False)
    quirks = np.array(receipt.result["quirks"], np.int64)
    if receipt.version == 1:  # which tells only that some heights are tied
        quirks[quirks & Quirk.TIES != 0] |= Quirk.TIED_CLADE
    return quirks
