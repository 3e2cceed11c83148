"""What the findings and the figures of a comparison read from it, each thing once."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.lazy import lazy
from hsim_dist.report.cut_warnings import CutWarnings, cut_warnings
from hsim_dist.report.measures import MEASURES, best_first
from hsim_dist.report.reading import closest_first, defined_mean, names_along, tree_blocks

# In robust standard deviations from the median (Iglewicz and Hoaglin's rule).
OUTLIER_DEVIATIONS = 3.5
# Trees are ranked on this many levels at most, or a large tree's fine cuts would drown the rest.
RANKED_LEVELS = 200


class Summary(NamedTuple):
    mean: Floats
    std: Floats
    min: Floats
    max: Floats
    pairs: Floats


class Comparison:
    def __init__(self, result: xr.Dataset) -> None:
        self.levels: Integers = result["k"].values
        inputs = result.attrs["inputs"]
        self.against: bool = result.attrs["options"]["against"]
        self.shape = inputs["trees"]["trees"], inputs.get("against", inputs["trees"])["trees"]
        if (result.sizes.get("tree_a"), result.sizes.get("tree_b", self.shape[1])) != self.shape:
            raise InputError(
                "Some trees were selected from this result, but its summaries are of them all. "
                "Give the whole result, or compare those trees alone."
            )
        # The matrices are read by place, with each tree against itself on the diagonal.
        rows, columns = result.indexes["tree_a"], result.indexes.get("tree_b")
        is_aligned = self.against or columns is None or rows.equals(columns)
        self.result = result if is_aligned else result.sel(tree_b=rows.values)
        self.leaves: int = inputs["trees"]["leaves"]
        self.metrics = best_first([name for name in MEASURES if f"{name}_summary" in result])
        self.per_level = [name for name in self.metrics if "k" in result[f"{name}_summary"].dims]
        self.whole_tree = [name for name in self.metrics if name not in self.per_level]
        self.with_matrices = [name for name in self.metrics if name in result]
        self.ordered_pairs = self.shape[0] * (self.shape[1] - (not self.against))
        self._tree_means: dict[str, Floats] = {}

    @lazy
    def names(self) -> list[str]:
        return names_along(self.result, "tree_a")

    @lazy
    def names_b(self) -> list[str]:
        return names_along(self.result, "tree_b") if self.against else self.names

    @lazy
    def warnings(self) -> CutWarnings:
        return cut_warnings(self.result)

    def summary(self, metric: str) -> Summary:
        rows = self.result[f"{metric}_summary"].sel(statistic=[*Summary._fields[:4], "count"])
        return Summary(*rows.values)

    def is_ordered(self, metric: str) -> bool:
        """Whether (a, b) and (b, a) are different pairs."""
        return self.against or metric == "purity"

    def pairs(self, metric: str) -> tuple[Integers, Integers]:
        wanted = np.ones(self.shape, bool) if self.against else ~np.eye(self.shape[0], dtype=bool)
        rows, columns = np.nonzero(wanted if self.is_ordered(metric) else np.triu(wanted))
        return rows, columns

    def coarse_levels(self, metric: str) -> Flags:
        """Where a peak is of use: any two trees agree on one giant cluster, or on single leaves."""
        found: Flags = ~np.isnan(self.summary(metric).mean)
        for wanted in (
            (self.levels > 1) & (self.levels < self.leaves),
            self.warnings.lopsided <= 0.5,
            self.levels <= max(np.sqrt(self.leaves), min(10, self.leaves / 2)),
        ):
            found = found & wanted if (found & wanted).any() else found
        return found

    def peak(self, metric: str) -> int | None:
        """The place of the coarse level at which the trees agree best."""
        means = np.where(self.coarse_levels(metric), self.summary(metric).mean, np.nan)
        order = closest_first(means, MEASURES[metric].sign)
        return int(order[0]) if len(order) else None

    def tree_means(self, metric: str, place: int | None = None) -> Floats:
        """Each tree against the others: at one level, or averaged over the coarsest."""
        variable = self.result[f"{metric}_tree_mean"]
        if metric in self.whole_tree or place is not None:
            return variable.isel(k=place, missing_dims="ignore").values
        if metric not in self._tree_means:
            blocks = tree_blocks(variable, RANKED_LEVELS)
            self._tree_means[metric] = np.concatenate([defined_mean(block) for block in blocks])
        return self._tree_means[metric]


def outliers(means: Floats, sign: int) -> Integers:
    """The trees that agree with the others far less than most do, the farthest first."""
    order = closest_first(means, sign)[::-1]
    if len(order) < 5:
        return order[:0]
    middle = np.median(means[order])
    shortfall = sign * (middle - means[order])
    # The floor keeps near-identical trees from making outliers of rounding.
    deviation = max(1.4826 * float(np.median(np.abs(shortfall))), 0.003 * abs(middle), 1e-9)
    return order[shortfall > OUTLIER_DEVIATIONS * deviation]
