"""A comparison in plain sentences."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.report.comparison.view import RANKED_LEVELS, Comparison, outliers
from hsim_dist.report.measures import MEASURES
from hsim_dist.report.reading import closest_first
from hsim_dist.report.wording import counted, level_list, level_span, listed, number

_MOST_CELLS = 100 * 100


def scope(view: Comparison) -> str:
    trees = f"{counted(view.shape[0], 'tree')} on {view.leaves:,} leaves"
    against = f", against {counted(view.shape[1], 'other tree')}" * view.against
    levels = f", at {counted(len(view.levels), 'level')} ({level_span(view.levels)})"
    return trees + against + levels * bool(view.per_level)


def sentences(view: Comparison) -> Iterator[str]:
    if not view.ordered_pairs:
        yield "There is one tree, so there is no pair to compare."
        return
    for metric in view.per_level[:1]:
        yield from _agreement(view, metric)
    for metric in view.whole_tree:
        yield _whole_trees(view, metric)
    for metric in view.metrics[:1]:
        yield from _typical_trees(view, metric)
    if view.per_level:
        yield from view.warnings.sentences(view.levels)
        yield from _undefined(view, view.per_level[0])


def _agreement(view: Comparison, metric: str) -> Iterator[str]:
    measure, summary, peak = MEASURES[metric], view.summary(metric), view.peak(metric)
    if peak is None:
        return
    k, coarse = view.levels[peak], view.levels[view.coarse_levels(metric)]
    value = _value(view, metric, summary.mean[peak], summary.min[peak], summary.max[peak])
    if len(coarse) == 1:
        yield f"At k = {k:,}, {value}."
    else:
        among = f"Among the cuts at {level_list(coarse)}, the"
        start = among if len(coarse) < len(view.levels) else "The"
        yield f"{start} trees agree best at k = {k:,}: {value}."
    if extremes := _extreme_pairs(view, metric, peak):
        yield f"At k = {k:,}, {extremes}."
    proper = (view.levels > 1) & (view.levels < view.leaves)
    for best in closest_first(np.where(proper, summary.mean, np.nan), measure.sign)[:1]:
        if number(summary.mean[best]) != number(summary.mean[peak]):
            yield (
                f"Over all levels, agreement is best at k = {view.levels[best]:,} "
                f"({number(summary.mean[best])}){_why_it_means_little(view, int(best))}."
            )
    if not measure.corrects_for_chance and len(view.levels) > 1:
        yield (
            f"The {measure.label} is not corrected for chance, so it drifts with k by itself; "
            "adjusted_rand is the fairer way to choose a level."
        )


def _why_it_means_little(view: Comparison, place: int) -> str:
    if view.warnings.lopsided[place] > 0.5:
        return ", but there most trees keep nearly all the leaves in one cluster"
    # Clusters of two or more leaves number n - k at most.
    if view.levels[place] > 2 * view.leaves / 3:
        return ", but there most clusters are single leaves"
    return ""


def _value(view: Comparison, metric: str, mean: float, lowest: float, highest: float) -> str:
    label = MEASURES[metric].label
    if view.ordered_pairs == (1 if view.is_ordered(metric) else 2):
        return f"the {label} is {number(mean)}"
    spread = f" (pairs range from {number(lowest)} to {number(highest)})"
    return f"the mean {label} is {number(mean)}" + spread * (number(lowest) != number(highest))


def _extreme_pairs(view: Comparison, metric: str, place: int | None) -> str:
    if metric not in view.with_matrices or view.shape[0] * view.shape[1] > _MOST_CELLS:
        return ""
    rows, columns = view.pairs(metric)
    values = view.result[metric].isel(k=place, missing_dims="ignore").values[rows, columns]
    order = closest_first(values, MEASURES[metric].sign)
    if len(order) < 3 or values[order[0]] == values[order[-1]]:
        return ""
    joint = "against" if view.is_ordered(metric) else "and"

    def pair(at: int) -> str:
        equals = np.count_nonzero(values == values[at]) - 1
        also = f", as for {counted(int(equals), 'other pair')}" if equals else ""
        names = f"{view.names[rows[at]]} {joint} {view.names_b[columns[at]]}"
        return f"{names} ({number(values[at])}{also})"

    return f"the closest pair is {pair(order[0])}, and the farthest is {pair(order[-1])}"


def _typical_trees(view: Comparison, metric: str) -> Iterator[str]:
    measure, means = MEASURES[metric], view.tree_means(metric)
    order = closest_first(means, measure.sign)
    if len(order) < (2 if view.against else 3) or means[order[0]] == means[order[-1]]:
        return
    first, last = order[0], order[-1]
    over = f", over {level_span(view.levels[:RANKED_LEVELS])}," * (
        metric in view.per_level and len(view.levels) > 1
    )
    best, worst = (
        ("tree closest to the second ensemble", "farthest")
        if view.against
        else ("most typical tree", "least typical")
    )
    yield (
        f"The {best} is {view.names[first]}: its mean {measure.label} with the "
        f"{'trees there' if view.against else 'others'}{over} is {number(means[first])}. "
        f"The {worst} is {view.names[last]} ({number(means[last])})."
    )
    if len(far := outliers(means, measure.sign)):
        yield (
            f"{counted(len(far), 'tree is an outlier', 'trees are outliers')}, far from the median "
            f"of {number(float(np.nanmedian(means)))}: "
            f"{listed([f'{view.names[tree]} ({number(means[tree])})' for tree in far])}."
        )


def _whole_trees(view: Comparison, metric: str) -> str:
    mean, _, lowest, highest, pairs = map(float, view.summary(metric))
    if not pairs:
        return f"The {MEASURES[metric].label} is undefined for every pair."
    extremes = "" if view.per_level else _extreme_pairs(view, metric, None)
    undefined = f" It is undefined for {_share(1 - pairs / view.ordered_pairs)} of the pairs."
    return (
        f"Over whole trees, {_value(view, metric, mean, lowest, highest)}"
        f"{'; ' * bool(extremes)}{extremes}.{undefined * (pairs < view.ordered_pairs)}"
    )


def _undefined(view: Comparison, metric: str) -> Iterator[str]:
    missing = 1 - view.summary(metric).pairs / view.ordered_pairs
    start = f"The {MEASURES[metric].label} is undefined for"
    if (missing == 1).any():
        yield f"{start} every pair at {level_list(view.levels[missing == 1])}."
    if (some := (missing > 0) & (missing < 1)).any():
        yield (
            f"{start} up to {_share(missing[some].max())} of the pairs at "
            f"{level_list(view.levels[some])}; the means leave those out."
        )


def _share(share: float) -> str:
    return f"{np.clip(share, 0.01, 0.99):.0%}"
