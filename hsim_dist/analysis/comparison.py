"""A comparison's findings, such as which choice matters. docs/report.md lists the variables."""

import numpy as np
import xarray as xr

from hsim_dist.analysis.matrices import (
    ComparisonView,
    Excerpt,
    TreeMap,
    affordable_levels,
    excerpt_of,
    sums_between,
    sums_by_sort,
    tree_map_of,
)
from hsim_dist.analysis.runs import runs_summary
from hsim_dist.analysis.view import (
    Groups,
    Variables,
    checked_attribute,
    closest_first,
    defined_mean,
    groups_of,
    log_spaced,
    names_in,
    own_attributes,
)
from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.linking import ARBITRARY
from hsim_dist.errors import InputError
from hsim_dist.lazy import lazy
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.options import NameList
from hsim_dist.trees.tree import FILE

# The closest and the farthest pair are looked for in a matrix of up to this many cells.
_MOST_CELLS = 100 * 100
_MOST_GROUPS = 100
_JUDGED_LEVELS, _DRAWN_LEVELS = 30, 100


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
        return _choices_of(self, self.by)

    def across(self, indices: Integers) -> Floats:
        """Give the agreement across each choice at these levels, and read no level twice."""
        if len(unread := np.setdiff1d(indices, [*self._across])):
            rows = _agreement_across(self, self.choices, unread)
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
    judged, focus = _judged_levels(view), np.array([view.focus or 0])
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


def _choices_of(view: ComparisonView, by: NameList | None = None) -> list[Groups]:
    """Group by the attributes in `by`, or else all that vary. The trees of `against` come last."""
    if by is None:
        if view.metric not in view.with_matrices:
            return []
        held = [name for name in own_attributes(view.result, "tree_a") if _is_shared(view, name)]
        varying = [groups for name in held if len((groups := _choice(view, name)).labels) > 1]
        return [choice for choice in varying if not _is_only_a_container(choice, varying)]
    if view.metric not in view.with_matrices:
        raise InputError("by needs the matrices, which summary_only and pairs leave out.")
    return [_choice(view, name) for name in names_in(by)]


def _agreement_across(view: ComparisonView, choices: list[Groups], indices: Integers) -> Floats:
    """Average, by level and choice, the pairs that differ in it and agree in the others."""
    if not choices:
        return np.empty((len(indices), 0))
    if len(choices) == 1 and len(choices[0].labels) == len(choices[0].numbers):
        # Every pair differs in it, as among bootstrap replicates, so no matrix need be read.
        return np.atleast_1d(view.statistics(view.metric).mean)[indices, None]
    second = view.shape[0] if view.against else 0

    def sorter(a: Integers, b: Integers) -> Integers:
        differs = np.array([choice.numbers[a] != choice.numbers[second + b] for choice in choices])
        sort = np.full(differs.shape[1:], -1)
        for at, is_the_only_one in enumerate(differs & (differs.sum(axis=0) == 1)):
            sort[is_the_only_one] = at
        return sort

    return sums_by_sort(view, view.metric, indices, sorter, len(choices)).means()


def _judged_levels(view: ComparisonView) -> Integers:
    """Pick the levels over which choices are ranked, by index.

    No one level will do: where the trees agree best, every choice can leave a score of 1.
    """
    if view.metric in view.whole_tree or view.asked is not None:
        return np.array([view.asked or 0])
    return log_spaced(view.ranked_levels, _JUDGED_LEVELS)


def drawn_levels(view: ComparisonView) -> Integers:
    """Pick the levels at which a figure shows the agreement across choices, by index."""
    if len(judged := _judged_levels(view)) == 1:
        return judged
    return np.union1d(judged, affordable_levels(view, view.metric, _DRAWN_LEVELS))


def _is_only_a_container(choice: Groups, varying: list[Groups]) -> bool:
    """Where each file was imported with its own attributes, the file changes with every one."""
    if choice.attribute != FILE or len(varying) == 1:
        return False
    combinations = np.unique([groups.numbers for groups in varying], axis=1)
    return bool(combinations.shape[1] == len(choice.labels))


def _is_shared(view: ComparisonView, name: str) -> bool:
    return not view.against or f"{name}_b" in view.result.coords


def _choice(view: ComparisonView, name: str) -> Groups:
    if not _is_shared(view, checked_attribute(view.result, "tree_a", name)):
        raise InputError(f"The trees of the second ensemble have no attribute {name!r}.")
    names = [name, f"{name}_b"] if view.against else [name]
    return groups_of(*(view.result[name] for name in names))
