"""A comparison's best level, and its typical and outlying trees."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.reading import chosen_metric, closest_first, defined_mean, tree_blocks
from hsim_dist.analysis.view import View
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.lazy import lazy
from hsim_dist.metrics.definitions import METRICS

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

    def __init__(self, result: xr.Dataset, metric: str | None = None, k: int | None = None) -> None:
        inputs = result.attrs["inputs"]
        self.against: bool = result.attrs["options"]["against"]
        self.shape = inputs["trees"]["trees"], inputs.get("against", inputs["trees"])["trees"]
        # A sample of the pairs has no variable over the trees.
        self.is_sampled = "sampled_pairs" in result.attrs
        super().__init__(result if self.is_sampled else _aligned(result, self.shape, self.against))
        self.leaves: int = inputs["trees"]["leaves"]
        self.metrics = [name for name in METRICS if f"{name}_summary" in result]
        self.per_level = [name for name in self.metrics if "k" in result[f"{name}_summary"].dims]
        self.whole_tree = [name for name in self.metrics if name not in self.per_level]
        self.with_matrices = [name for name in self.metrics if name in result]
        # What a metric's count comes to where no score is undefined.
        self.full_count: int = result.attrs.get(
            "sampled_pairs", self.shape[0] * (self.shape[1] - (not self.against))
        )
        self.metric = chosen_metric(metric, self.metrics)
        if k is not None and self.metric in self.whole_tree:
            raise InputError(
                f"{self.metric} compares whole trees, so it has no level. Leave k out."
            )
        self.asked = self.place_of(k)
        self._tree_means: dict[str, Floats] = {}

    @lazy
    def focus(self) -> int | None:
        """The place of the level to look at in detail. None if the metric has no such level."""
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

    def closest_pairs(self, places: Integers) -> tuple[Integers, Integers, Floats]:
        """Rows, columns and scores by level, with the closest pair on average over these first."""
        rows, columns = self.pairs(self.metric)
        values = self.result[self.metric].isel(k=places).values[:, rows, columns]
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
        """The place of the level at which the trees agree best: by default, of the coarse ones."""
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
        return order[shortfall > OUTLIER_DEVIATIONS * deviation]


def _aligned(result: xr.Dataset, shape: tuple[int, int], against: bool) -> xr.Dataset:
    """The matrices are read by place, with each tree against itself on the diagonal."""
    if (result.sizes.get("tree_a"), result.sizes.get("tree_b", shape[1])) != shape:
        raise InputError(
            "Some trees were selected from this result, but its summaries are of them all. "
            "Give the whole result, or compare those trees alone."
        )
    rows, columns = result.indexes["tree_a"], result.indexes.get("tree_b")
    is_aligned = against or columns is None or rows.equals(columns)
    return result if is_aligned else result.sel(tree_b=rows.values)
