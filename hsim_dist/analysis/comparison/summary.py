"""A comparison's findings, as a Dataset. docs/report.md lists the variables."""

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.choices import agreement_across, choices_of, sums_between
from hsim_dist.analysis.comparison.runs import runs_summary
from hsim_dist.analysis.comparison.view import ComparisonView, excerpt_of, tree_map_of
from hsim_dist.analysis.view import Groups, Variables, closest_first
from hsim_dist.arrays import Floats
from hsim_dist.clustering.linking import ARBITRARY
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.options import NameList
from hsim_dist.trees.tree import FILE

# The closest and the farthest pair are looked for in a matrix of up to this many cells.
_MOST_CELLS = 100 * 100
_MOST_GROUPS = 100


def comparison_summary(
    view: ComparisonView, by: NameList | None = None, brief: bool = False
) -> xr.Dataset:
    """`brief` leaves out what no sentence states, and so reads the matrices at one level only."""
    choices, runs = choices_of(view, by), runs_summary(view)
    variables = _agreement(view) | _whole_trees(view) | _extreme_pairs(view) | _typical_trees(view)
    # That files differ is said as a verdict on runs, if at all.
    if brief and [choice.attribute for choice in choices] == [FILE]:
        choices = []
    if view.metric in view.with_matrices:
        variables |= _choices(view, choices, brief)
        if not brief:
            variables |= _between_groups(view, choices, by is not None) | _tree_map(view)
    summary = xr.Dataset(variables).merge(runs)
    if view.metric in view.per_level:
        summary = summary.merge(view.cuts.summary())
    return summary.assign_attrs(
        kind="comparison",
        metric=view.metric,
        leaves=view.leaves,
        pairs=view.pair_count(view.metric),
        sampled=view.is_sampled,
        against=view.against,
        ordered=view.is_ordered(view.metric),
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


def _choices(view: ComparisonView, choices: list[Groups], brief: bool) -> Variables:
    names = np.array([choice.attribute for choice in choices], object)
    variables: Variables = {"choice": names}
    if view.metric in view.per_level and not brief:
        across = agreement_across(view, view.metric, choices, np.arange(len(view.levels)))
        variables["agreement_across"] = ("k", "choice"), across
        in_detail = across[view.focus or 0]
    else:
        (in_detail,) = agreement_across(view, view.metric, choices, np.array([view.focus or 0]))
        if view.metric in view.whole_tree:
            variables["agreement_across"] = "choice", in_detail
    variables["choice_agreement"] = "choice", in_detail
    if len(order := closest_first(in_detail, METRICS[view.metric].sign)):
        variables["main_choice"] = names[order[-1]]
    return variables


def _between_groups(view: ComparisonView, choices: list[Groups], is_asked: bool) -> Variables:
    """Value by value of the first attribute that the user named."""
    if not (is_asked and choices and _has_matrix_in_detail(view)) or view.against:
        return {}
    groups = choices[0]
    if len(groups.labels) > _MOST_GROUPS:
        return {}
    means = sums_between(view, view.metric, view.focus or 0, groups).means()
    return {
        "value_a": groups.labels,
        "value_b": groups.labels,
        "agreement_between": (("value_a", "value_b"), means),
    }


def _tree_map(view: ComparisonView) -> Variables:
    if view.against or not (found := tree_map_of(view, excerpt_of(view, view.metric, view.asked))):
        return {}
    positions = np.full((view.shape[0], 2), np.nan)
    positions[found.trees] = found.points
    return {
        "axis": [1, 2],
        "map_position": (("tree", "axis"), positions),
        "map_spread": ("axis", found.spread),
    }
