"""Reading a comparison's matrices: its best level, typical trees, sums by group, and excerpts."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.view import (
    Groups,
    View,
    chosen_metric,
    chunk_length,
    closest_first,
    defined_mean,
    evenly_spaced,
    log_spaced,
    tree_blocks,
)
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.jobs.consensus.runs import Runs, runs_in
from hsim_dist.lazy import lazy
from hsim_dist.metrics.definitions import METRICS, Scale

# In robust standard deviations from the median (Iglewicz and Hoaglin's rule).
OUTLIER_DEVIATIONS = 3.5
# Trees are ranked on this many levels at most, or a large tree's fine cuts would drown the rest.
RANKED_LEVELS = 200


class Statistics(NamedTuple):
    """Of one metric, over the pairs of trees."""

    mean: Floats
    std: Floats
    min: Floats
    max: Floats
    pairs: Floats


class ComparisonView(View):
    """`metric` is the one that judges: the user's, or else the best judge that the result has."""

    def __init__(self, result: xr.Dataset, k: int | None = None, metric: str | None = None) -> None:
        inputs = result.attrs["inputs"]
        self.against: bool = result.attrs["options"]["against"]
        self.shape = inputs["trees"]["trees"], inputs.get("against", inputs["trees"])["trees"]
        # A sample of the pairs has no variable over the trees.
        self.is_sampled = "sampled_pairs" in result.attrs
        super().__init__(result if self.is_sampled else _aligned(result, self.shape, self.against))
        self.leaves: int = inputs["trees"]["leaves"]
        self.metrics = [name for name in METRICS if f"{name}_summary" in result]
        self.per_level = [name for name in self.metrics if "k" in result[f"{name}_summary"].dims]
        # At a height, every metric gives one number for a pair, as those of whole trees do.
        self.whole_tree = [name for name in self.metrics if name not in self.per_level]
        self.with_matrices = [name for name in self.metrics if name in result]
        # What a metric's count comes to where no score is undefined.
        self.full_count: int = result.attrs.get(
            "sampled_pairs", self.shape[0] * (self.shape[1] - (not self.against))
        )
        self.metric = chosen_metric(metric, self.metrics)
        if k is not None and self.height is None and self.metric in self.whole_tree:
            raise InputError(
                f"{self.metric} compares whole trees, so it has no level. Leave k out."
            )
        self.asked = self.index_of(k)
        self._tree_means: dict[str, Floats] = {}

    @lazy
    def focus(self) -> int | None:
        """The index of the level to look at in detail. None if the metric has no such level."""
        if self.metric in self.whole_tree:
            return None
        return self.peak(self.metric) if self.asked is None else self.asked

    def names(self, trees: Integers, dimension: str = "tree_a") -> list[str]:
        dimension = dimension if self.against else "tree_a"
        return [str(name) for name in self.result[dimension].values[trees].tolist()]

    def statistics(self, metric: str) -> Statistics:
        rows = self.result[f"{metric}_summary"].sel(statistic=[*Statistics._fields[:4], "count"])
        return Statistics(*rows.values)

    def is_ordered(self, metric: str) -> bool:
        """Whether (a, b) and (b, a) are different pairs."""
        return self.against or not METRICS[metric].symmetric

    def pair_count(self, metric: str) -> int:
        is_counted_once = self.is_sampled or self.is_ordered(metric)
        return self.full_count if is_counted_once else self.full_count // 2

    def pairs(self, metric: str) -> tuple[Integers, Integers]:
        wanted = np.ones(self.shape, bool) if self.against else ~np.eye(self.shape[0], dtype=bool)
        rows, columns = np.nonzero(wanted if self.is_ordered(metric) else np.triu(wanted))
        return rows, columns

    def closest_pairs(self, indices: Integers) -> tuple[Integers, Integers, Floats]:
        """Rows, columns and scores by level, with the closest pair on average over these first."""
        rows, columns = self.pairs(self.metric)
        values = self.result[self.metric].isel(k=indices).values[:, rows, columns]
        order = np.argsort(-METRICS[self.metric].sign * defined_mean(values), kind="stable")
        return rows[order], columns[order], values[:, order].T

    def coarse_levels(self, metric: str) -> Flags:
        """Where a peak is of use: any two trees agree on one giant cluster, or on single leaves."""
        found: Flags = ~np.isnan(self.statistics(metric).mean)
        for wanted in (
            (self.levels > 1) & (self.levels < self.leaves),
            self.cuts.lopsided <= 0.5,
            self.levels <= max(np.sqrt(self.leaves), min(10, self.leaves / 2)),
        ):
            found = found & wanted if (found & wanted).any() else found
        return found

    def peak(self, metric: str, among: Flags | None = None) -> int | None:
        """The index of the level at which the trees agree best: by default, of the coarse ones."""
        among = self.coarse_levels(metric) if among is None else among
        means = np.where(among, self.statistics(metric).mean, np.nan)
        order = closest_first(means, METRICS[metric].sign)
        return int(order[0]) if len(order) else None

    def tree_means(self, metric: str) -> Floats:
        """Each tree against the others: at the level asked for, or averaged over the coarsest."""
        if metric not in self._tree_means:
            if self.is_sampled:
                raise InputError("A sample of the pairs gives no tree a mean. Leave pairs out.")
            variable = self.result[f"{metric}_tree_mean"]
            if metric in self.whole_tree or self.asked is not None:
                means = variable.isel(k=self.asked, missing_dims="ignore").values
            else:
                blocks = tree_blocks(variable, RANKED_LEVELS)
                means = np.concatenate([defined_mean(block) for block in blocks])
            self._tree_means[metric] = means
        return self._tree_means[metric]

    @property
    def ranked_levels(self) -> Integers:
        """Those that `tree_means` averages over."""
        return self.levels[:RANKED_LEVELS] if self.asked is None else self.levels[[self.asked]]

    def ranking(self, metric: str) -> Integers:
        """The trees that have a mean, the most typical first."""
        return closest_first(self.tree_means(metric), METRICS[metric].sign)

    def outliers(self, metric: str) -> Integers:
        """The trees that agree with the others far less than most do, the farthest first."""
        means, order = self.tree_means(metric), self.ranking(metric)[::-1]
        if len(order) < 5:
            return order[:0]
        middle = np.median(means[order])
        shortfall = METRICS[metric].sign * (middle - means[order])
        # The floor keeps near-identical trees from making outliers of rounding.
        deviation = max(1.4826 * float(np.median(np.abs(shortfall))), 0.003 * abs(middle), 1e-9)
        found = order[shortfall > OUTLIER_DEVIATIONS * deviation]
        return _outliers_among_runs(found, -METRICS[metric].sign * means, runs_in(self.result))


def _outliers_among_runs(outliers: Integers, shortfall: Floats, runs: Runs) -> Integers:
    """Of a sampler's trees, keep only the outliers that a longer burn-in would have left out.

    A run draws rare trees too, as it should. Those of its burn-in come first, and fall further
    short of the typical tree than any of its later half.
    """
    if not runs.from_sampler:
        return outliers
    is_kept = runs.of_tree < 0
    for run in range(len(runs.files)):
        trees = np.flatnonzero(runs.of_tree == run)
        worst_later = np.fmax.reduce(shortfall[trees[len(trees) // 2 :]])
        is_kept[trees] = np.logical_and.accumulate(shortfall[trees] > worst_later)
    return outliers[is_kept[outliers]]


def _aligned(result: xr.Dataset, shape: tuple[int, int], against: bool) -> xr.Dataset:
    """The matrices are read by index, with each tree against itself on the diagonal."""
    if (result.sizes.get("tree_a"), result.sizes.get("tree_b", shape[1])) != shape:
        raise InputError(
            "Some trees were selected from this result, but its summaries are of them all. "
            "Give the whole result, or compare those trees alone."
        )
    rows, columns = result.indexes["tree_a"], result.indexes.get("tree_b")
    is_aligned = against or columns is None or rows.equals(columns)
    return result if is_aligned else result.sel(tree_b=rows.values)


# From a column of row numbers and a row of column numbers, to each pair's sort, or -1 for none.
Sorter = Callable[[Integers, Integers], Integers]

_BLOCK_VALUES, _BLOCK_SIDE = 4_000_000, 1000


class PairSums(NamedTuple):
    """The totals and the counts of the scores that are defined."""

    totals: Floats
    counts: Floats

    def means(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.totals / self.counts


def sums_by_sort(
    view: ComparisonView, metric: str, indices: Integers, sorter: Sorter, sorts: int
) -> PairSums:
    """Sum the pairs of different trees by level and sort. A whole-tree metric has one row."""
    variable = view.result[metric]
    totals, counts = np.zeros((2, len(indices), sorts))
    for rows, columns in _tiles(view, variable):
        a, b = np.ogrid[rows, columns]
        sort = sorter(a, b)
        wanted = sort >= 0
        if not view.against:
            wanted &= (a != b) if view.is_ordered(metric) else (a < b)
        if not len(cells := np.flatnonzero(wanted)):
            continue
        # With the cells in the order of their sorts, each sort is one run to sum.
        cells = cells[sort.ravel()[cells].argsort(kind="stable")]
        present, starts = np.unique(sort.ravel()[cells], return_index=True)
        depth = _whole_chunks(variable, "k", _BLOCK_VALUES // wanted.size)
        for first in range(0, len(indices), depth):
            run = slice(first, first + depth)
            block = {"k": indices[run], "tree_a": rows, "tree_b": columns}
            values = variable.variable.isel(block, missing_dims="ignore").values
            values = values.reshape(-1, wanted.size)[:, cells]
            defined = ~np.isnan(values)
            totals[run, present] += np.add.reduceat(np.where(defined, values, 0), starts, 1, float)
            counts[run, present] += np.add.reduceat(defined, starts, 1, float)
    return PairSums(totals, counts)


def sums_between(view: ComparisonView, metric: str, index: int, groups: Groups) -> PairSums:
    """Sum the ordered pairs of one ensemble group by group. The group -1 is left out."""
    count, of_tree = len(groups.labels), groups.numbers

    def sorter(a: Integers, b: Integers) -> Integers:
        return np.where((of_tree[a] < 0) | (of_tree[b] < 0), -1, count * of_tree[a] + of_tree[b])

    sums = sums_by_sort(view, metric, np.array([index]), sorter, count**2)
    totals, counts = (row.reshape(count, count) for row in sums)
    return (
        PairSums(totals, counts)
        if view.is_ordered(metric)
        else PairSums(totals + totals.T, counts + counts.T)
    )


def _tiles(view: ComparisonView, variable: xr.DataArray) -> Iterator[tuple[slice, slice]]:
    """Cover the matrix, but for the tiles below the diagonal where it is symmetric."""
    side = min(_BLOCK_SIDE, math.isqrt(_BLOCK_VALUES // (chunk_length(variable, "k") or 1)))
    bands = []
    for dimension, trees in zip(("tree_a", "tree_b"), view.shape, strict=True):
        step = _whole_chunks(variable, dimension, side)
        bands.append([slice(first, min(first + step, trees)) for first in range(0, trees, step)])
    for rows, columns in product(*bands):
        if view.is_ordered(str(variable.name)) or rows.start < columns.stop:
            yield rows, columns


def _whole_chunks(variable: xr.DataArray, dimension: str, about: int) -> int:
    chunk = chunk_length(variable, dimension) or 1
    return chunk * max(about // chunk, 1)


MOST_TREES, MOST_LEVELS = 200, 50

# For a whole page: a cell takes 5.3 bytes there, and a chunk is decoded whole to get one cell.
_CELLS, _DECODED_BYTES = 1_000_000, 2 * 10**9
# Trees are thinned until this many levels fit, and this many chunks along k can be read.
_FEWEST_LEVELS, _RUNS = 8, 5


class Excerpt(NamedTuple):
    metric: str
    # None for a whole-tree metric, whose values have one layer.
    levels: Integers | None
    rows: Integers
    columns: Integers
    values: Floats


def excerpt_of(
    view: ComparisonView, metric: str, index: int | None = None, shares: int = 1
) -> Excerpt:
    """At one level, or at many. `shares` is the number of excerpts that have to fit on the page."""
    if metric not in view.with_matrices:
        raise InputError("This figure needs the matrices, which summary_only and pairs leave out.")
    variable = view.result[metric]
    most = min(MOST_TREES, int(np.sqrt(_CELLS / shares / _FEWEST_LEVELS)))
    rows = columns = _some_trees(variable, "tree_a", most, _notable_trees(view, most), shares)
    if view.against:
        columns = _some_trees(variable, "tree_b", most, rows[:0], shares)
    trees = {"tree_a": rows, "tree_b": columns}
    if metric in view.whole_tree:
        return Excerpt(metric, None, rows, columns, variable.isel(trees).values[None])
    if index is None:
        layers = min(MOST_LEVELS, _CELLS // shares // (len(rows) * len(columns)))
        indices = _some_levels(view, metric, trees, layers, _DECODED_BYTES // shares)
    else:
        indices = np.array([index])
    values = variable.isel({"k": indices, **trees}).values
    return Excerpt(metric, view.levels[indices], rows, columns, values)


def affordable_levels(view: ComparisonView, metric: str, most: int) -> Integers:
    """The indices of about `most` levels at which the whole matrix can be read in a few seconds."""
    trees = {"tree_a": np.arange(view.shape[0]), "tree_b": np.arange(view.shape[1])}
    return _some_levels(view, metric, trees, most, _DECODED_BYTES)


def _notable_trees(view: ComparisonView, most: int) -> Integers:
    if view.shape[0] <= most:
        return np.empty(0, np.int64)
    order = view.ranking(view.metric)
    return np.unique(np.concatenate([order[:1], order[-1:], view.outliers(view.metric)[:3]]))


def _some_trees(
    variable: xr.DataArray, dimension: str, most: int, keep: Integers, shares: int
) -> Integers:
    count = variable.sizes[dimension]
    if count <= most:
        return np.arange(count)
    band = chunk_length(variable, dimension) or count
    affordable = int(np.sqrt(_DECODED_BYTES / shares / _RUNS / _chunk_bytes(variable)))
    bands = evenly_spaced(-(-count // band), max(affordable, 4, -(-most // band) + 1))
    pool = np.setdiff1d(np.flatnonzero(np.isin(np.arange(count) // band, bands)), keep)
    # A fixed stride could fall in step with the order of methods, and miss some altogether.
    drawn = np.random.default_rng(0).choice(pool, min(most - len(keep), len(pool)), replace=False)
    return np.union1d(drawn, keep)


def _some_levels(
    view: ComparisonView, metric: str, trees: dict[str, Integers], most: int, decoded_bytes: int
) -> Integers:
    variable, keep = view.result[metric], [] if view.focus is None else [view.focus]
    indices = log_spaced(view.levels, most, keep)
    depth, run_bytes = chunk_length(variable, "k") or 1, _chunk_bytes(variable)
    for dimension, chosen in trees.items():
        run_bytes *= len(np.unique(chosen // (chunk_length(variable, dimension) or 1)))
    runs = np.unique(indices // depth)
    runs = runs[evenly_spaced(len(runs), decoded_bytes // run_bytes)]
    return indices[np.isin(indices // depth, [*runs, *(index // depth for index in keep or [0])])]


def _chunk_bytes(variable: xr.DataArray) -> int:
    lengths = [chunk_length(variable, str(dimension)) or 1 for dimension in variable.dims]
    return math.prod(lengths) * variable.dtype.itemsize


class TreeMap(NamedTuple):
    trees: Integers
    points: Floats
    # The share of the spread that each axis carries.
    spread: Floats
    has_gaps: bool


def tree_map_of(view: ComparisonView, excerpt: Excerpt) -> TreeMap | None:
    """None unless three of the trees were compared with each other."""
    if view.against:
        return None
    squared = _squared_distances(excerpt.values, view.measure(excerpt.metric))
    kept = np.flatnonzero(np.count_nonzero(~np.isnan(squared), axis=1) > 1)
    if len(kept) < 3:
        return None
    squared = squared[np.ix_(kept, kept)]
    return TreeMap(excerpt.rows[kept], *_classical_scaling(squared), bool(np.isnan(squared).any()))


def matrix_order(view: ComparisonView, excerpt: Excerpt) -> tuple[Integers, Integers]:
    """Of the rows and of the columns. One order serves all levels, so that a cell stays put."""
    if view.against:
        # These rows were not compared with each other, so their scores stand for them.
        mean = np.nan_to_num(defined_mean(excerpt.values))
        return _seriation(mean), _seriation(mean.T)
    squared = _squared_distances(excerpt.values, view.measure(excerpt.metric))
    filled = np.nan_to_num(squared, nan=np.nanmax(squared))
    order = _seriation(np.sqrt(filled[np.triu_indices(len(filled), 1)]))
    return order, order


def _squared_distances(values: Floats, measure: Scale) -> Floats:
    """From square matrices by level. A similarity is read as an inner product."""
    values = values.astype(np.float64)
    if not measure.is_distance:
        own = np.diagonal(values, axis1=1, axis2=2)
        own = np.ones_like(own) if measure.at_most_one else own
        values = own[:, :, None] + own[:, None, :] - 2 * values
    mean = defined_mean(values)
    squared: Floats = np.maximum((mean + mean.T) / 2, 0)
    np.fill_diagonal(squared, 0)
    return squared


def _seriation(values: Floats) -> Integers:
    """Order rows, or the items of condensed distances, so that like ones lie together."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    if not len(condensed := pdist(values) if values.ndim == 2 else values):
        return np.zeros(1, np.int64)
    order: Integers = leaves_list(linkage(condensed, "average", optimal_ordering=True))
    return order


def _classical_scaling(squared: Floats) -> tuple[Floats, Floats]:
    """Two coordinates for each tree, and the share of the spread along each."""
    others = squared[~np.eye(len(squared), dtype=bool)]
    filled = np.nan_to_num(squared, nan=float(np.nan_to_num(defined_mean(others))))
    centred = filled - filled.mean(axis=0) - filled.mean(axis=1)[:, None] + filled.mean()
    spread, directions = np.linalg.eigh(-centred / 2)
    spread, directions = np.maximum(spread[::-1], 0), directions[:, ::-1][:, :2]
    # An eigenvector's sign is arbitrary; fixing it gives the same map on every machine.
    directions = directions * np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    return directions * np.sqrt(spread[:2]), spread[:2] / (spread.sum() or 1)
