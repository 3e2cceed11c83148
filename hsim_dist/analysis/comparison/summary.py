"""A comparison's findings, as a Dataset. docs/report.md lists the variables."""

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.choices import (
    agreement_across,
    choices_of,
    judged_levels,
    sums_between,
)
from hsim_dist.analysis.comparison.runs import runs_summary
from hsim_dist.analysis.comparison.view import (
    ComparisonView,
    Excerpt,
    TreeMap,
    excerpt_of,
    tree_map_of,
)
from hsim_dist.analysis.view import Groups, Variables, closest_first, defined_mean
from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.linking import ARBITRARY
from hsim_dist.lazy import lazy
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.options import NameList
from hsim_dist.trees.tree import FILE

# The closest and the farthest pair are looked for in a matrix of up to this many cells.
_MOST_CELLS = 100 * 100
_MOST_GROUPS = 100


class Comparison(ComparisonView):
    """A comparison with its findings. `by` names the attributes that count as choices."""

    options = ("metric", "by")

    def __init__(
        self,
        result: xr.Dataset,
        k: int | None = None,
        metric: str | None = None,
        by: NameList | None = None,
    ) -> None:
        super().__init__(result, k, metric)
        self.by = by
        self._across: dict[int, Floats] = {}

    @lazy
    def choices(self) -> list[Groups]:
        return choices_of(self, self.by)

    def across(self, indices: Integers) -> Floats:
        """Give the agreement across each choice at these levels, and read no level twice."""
        if len(unread := np.setdiff1d(indices, [*self._across])):
            rows = agreement_across(self, self.choices, unread)
            self._across.update(zip(unread.tolist(), rows, strict=True))
        return np.array([self._across[index] for index in indices.tolist()])

    @lazy
    def excerpt(self) -> Excerpt:
        """The part of the judging metric's matrices from which the map is made."""
        return excerpt_of(self, self.metric, self.asked)

    @lazy
    def tree_map(self) -> TreeMap | None:
        return None if self.against else tree_map_of(self, self.excerpt)

    def summary(self, brief: bool = False) -> xr.Dataset:
        runs = runs_summary(self)
        variables = _agreement(self) | _whole_trees(self) | _extreme_pairs(self)
        variables |= (
            _typical_trees(self) | _choices(self, brief, "runs_agree" in runs) | self.at_height()
        )
        if self.metric in self.with_matrices and not brief:
            variables |= _between_groups(self) | _tree_map(self)
        summary = xr.Dataset(variables).merge(runs)
        if self.metric in self.per_level:
            summary = summary.merge(self.cuts.summary())
        return summary.assign_attrs(
            kind="comparison",
            metric=self.metric,
            normalize=bool(self.result.attrs["options"].get("normalize")),
            leaves=self.leaves,
            pairs=self.pair_count(self.metric),
            sampled=self.is_sampled,
            against=self.against,
            ordered=self.is_ordered(self.metric),
            **runs.attrs,
        )


def _statistics(view: ComparisonView, metric: str) -> dict[str, Floats]:
    mean, std, lowest, highest, pairs = view.statistics(metric)
    statistics = {
        "agreement": mean,
        "agreement_std": std,
        "agreement_min": lowest,
        "agreement_max": highest,
        "undefined_share": 1 - pairs / max(view.full_count, 1),
    }
    if view.is_sampled:
        errors = view.result[f"{metric}_summary"].sel(statistic="standard_error")
        statistics["agreement_error"] = errors.values
    return statistics


def _agreement(view: ComparisonView) -> Variables:
    statistics = _statistics(view, view.metric)
    if view.metric in view.whole_tree:
        return statistics
    proper = (view.levels > 1) & (view.levels < view.leaves)
    indices = {
        "best_k": view.peak(view.metric),
        "best_k_of_all": view.peak(view.metric, proper),
        "detail_k": view.focus,
    }
    return {
        "k": view.levels,
        "coarse": ("k", view.coarse_levels(view.metric)),
        **{name: ("k", values) for name, values in statistics.items()},
        **{name: view.levels[index] for name, index in indices.items() if index is not None},
    }


def _whole_trees(view: ComparisonView) -> Variables:
    by_metric = [_statistics(view, metric) for metric in view.whole_tree]
    if not by_metric:
        return {}
    return {"whole_tree_metric": view.whole_tree} | {
        f"whole_tree_{name}": ("whole_tree_metric", [statistics[name] for statistics in by_metric])
        for name in by_metric[0]
    }


def _has_matrix_in_detail(view: ComparisonView) -> bool:
    has_level = view.metric in view.whole_tree or view.focus is not None
    return has_level and view.metric in view.with_matrices


def _extreme_pairs(view: ComparisonView) -> Variables:
    if not _has_matrix_in_detail(view) or view.shape[0] * view.shape[1] > _MOST_CELLS:
        return {}
    rows, columns = view.pairs(view.metric)
    matrix = view.result[view.metric].isel(k=view.focus, missing_dims="ignore").values
    values = matrix[rows, columns]
    order = closest_first(values, METRICS[view.metric].sign)
    if len(order) < 3 or values[order[0]] == values[order[-1]]:
        return {}
    ends = order[[0, -1]]
    names = view.names(rows[ends]), view.names(columns[ends], "tree_b")
    return {
        "extreme": ["closest", "farthest"],
        "extreme_pair": (("extreme", "side"), np.array(names, object).T),
        "extreme_score": ("extreme", values[ends]),
        "extreme_ties": ("extreme", (values == values[ends, None]).sum(axis=1) - 1),
    }


def _typical_trees(view: ComparisonView) -> Variables:
    if view.is_sampled:
        return {}
    means, order = view.tree_means(view.metric), view.ranking(view.metric)
    is_outlier = np.zeros(len(means), bool)
    is_outlier[view.outliers(view.metric)] = True
    variables: Variables = {
        "tree": view.result["tree_a"].values,
        "tree_mean": ("tree", means),
        "outlier": ("tree", is_outlier),
    }
    if (ties := view.result.coords.get(ARBITRARY[0])) is not None:
        variables["arbitrary"] = "tree", ties.values == ARBITRARY[1]
    if view.metric in view.per_level:
        variables["ranked"] = "k", np.isin(view.levels, view.ranked_levels)
    if len(order):
        medoid, least_typical = view.names(order[[0, -1]])
        variables |= {
            "medoid": medoid,
            "medoid_mean": means[order[0]],
            "least_typical": least_typical,
            "least_typical_mean": means[order[-1]],
            "median_tree_mean": np.median(means[order]),
        }
    return variables


def _choices(view: Comparison, brief: bool, has_runs: bool) -> Variables:
    names = np.array([choice.attribute for choice in view.choices], object)
    # A sampler's files get a verdict on runs, and a file for each tree or side is no choice.
    is_moot = names.tolist() == [FILE] and (
        has_runs or view.against or len(view.choices[0].labels) == view.shape[0]
    )
    if view.metric not in view.with_matrices or (brief and is_moot):
        return {}
    judged, focus = judged_levels(view), np.array([view.focus or 0])
    variables: Variables = {"choice": names}
    if view.metric in view.whole_tree:
        variables["agreement_across"] = "choice", view.across(focus)[0]
    else:
        every = np.arange(len(view.levels))
        variables["judged"] = "k", np.isin(every, judged)
        if not brief:
            variables["agreement_across"] = ("k", "choice"), view.across(every)
    across = view.across(np.concatenate([focus, judged]))
    means = defined_mean(across[1:])
    variables |= {"choice_agreement": ("choice", across[0]), "choice_mean": ("choice", means)}
    if len(order := closest_first(means, METRICS[view.metric].sign)):
        variables["main_choice"] = names[order[-1]]
    return variables


def _between_groups(view: Comparison) -> Variables:
    """Give the mean score between each two values of the first attribute that the user named."""
    if view.by is None or view.against or not (view.choices and _has_matrix_in_detail(view)):
        return {}
    groups = view.choices[0]
    if len(groups.labels) > _MOST_GROUPS:
        return {}
    means = sums_between(view, view.metric, view.focus or 0, groups).means()
    return {
        "value_a": groups.labels,
        "value_b": groups.labels,
        "agreement_between": (("value_a", "value_b"), means),
    }


def _tree_map(view: Comparison) -> Variables:
    if not (found := view.tree_map):
        return {}
    positions = np.full((view.shape[0], 2), np.nan)
    positions[found.trees] = found.points
    return {
        "axis": [1, 2],
        "map_position": (("tree", "axis"), positions),
        "map_spread": ("axis", found.spread),
    }
