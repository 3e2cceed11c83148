"""Agreement against k, and each tree's agreement with the others."""

import numpy as np

from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.reading import CURVE_LEVELS, spread_in_log
from hsim_dist.arrays import Integers
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.attributes import groups_by
from hsim_dist.report.curves import band, curve, star, value_axis, with_warnings
from hsim_dist.report.ranking import both_ends, dot_plot
from hsim_dist.report.style import (
    BLUE,
    COLOURS,
    DASHES,
    MUTED,
    Figure,
    Spec,
    direction,
    faded,
    figure,
    labels,
    titled,
)
from hsim_dist.report.wording import counted, level_span, number, thinning

MOST_PAIRS = 66
_MOST_NAMED_PAIRS = 6


def agreement(view: ComparisonView, metric: str) -> Figure:
    measure, peak = METRICS[metric], view.peak(metric)
    places = spread_in_log(view.levels, CURVE_LEVELS, [] if peak is None else [peak])
    levels = view.levels[places]
    mean, std, lowest, highest, _ = (row[places] for row in view.statistics(metric))
    pairs = view.pair_count(metric)
    has_curves = pairs <= MOST_PAIRS and metric in view.with_matrices
    traces = _pair_curves(view, metric, places) if has_curves else []
    if pairs > _MOST_NAMED_PAIRS or (pairs > 1 and not has_curves):
        near = np.maximum(mean - std, lowest), np.minimum(mean + std, highest)
        traces = [
            band(levels, lowest, highest, "lowest to highest", BLUE, 0.08),
            band(levels, *near, "mean ± 1 SD", BLUE, 0.22),
            *traces,
        ]
    if pairs > 1 or not has_curves:
        traces.append(curve(levels, mean, "mean", {"color": BLUE, "width": 3}))
    if peak is not None and metric == view.per_level[0] and len(levels) > 1:
        k = int(view.levels[peak])
        kind = "best cut" if view.coarse_levels(metric).all() else "best coarse cut"
        traces.append(star(k, view.statistics(metric).mean[peak], f"{kind}, k = {k:,}"))
    axis = value_axis(measure, [lowest, highest])
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, places)
    notes = [
        f"{counted(pairs, 'sampled pair' if view.is_sampled else 'pair')} of trees.",
        direction(measure),
        thinning(len(places), len(view.levels), "levels"),
    ]
    title = "Agreement between the trees at each number of clusters"
    return figure(traces, title, notes, showlegend=True, **layout)


def _pair_curves(view: ComparisonView, metric: str, places: Integers) -> list[Spec]:
    values = view.result[metric].isel(k=places).values
    rows, columns = view.pairs(metric)
    are_named = len(rows) <= _MOST_NAMED_PAIRS
    names_a, names_b = (
        labels(view.names(np.arange(trees), dimension))
        for trees, dimension in zip(view.shape, ("tree_a", "tree_b"), strict=True)
    )
    traces = []
    for at, (row, column) in enumerate(zip(rows, columns, strict=True)):
        name = f"{names_a[row]} vs {names_b[column]}"
        points = view.levels[places], values[:, row, column]
        if len(rows) == 1:
            traces.append(curve(*points, name, {"color": BLUE, "width": 2.5}))
        elif are_named:
            line = {"color": COLOURS[at + 1], "width": 1.5, "dash": DASHES[at // 3]}
            traces.append(curve(*points, name, line))
        else:
            traces.append(
                curve(
                    *points,
                    "each pair",
                    {"color": faded(MUTED, 0.3), "width": 0.8},
                    meta=[name],
                    legendgroup="pairs",
                    showlegend=at == 0,
                    hovertemplate="%{meta[0]}<br>k = %{x:,}: %{y:.3f}<extra></extra>",
                )
            )
    return traces


def typical_trees(view: ComparisonView, metric: str) -> Figure:
    measure, means = METRICS[metric], view.tree_means(metric)
    order = view.ranking(metric)
    shown, far = both_ends(order), set(view.outliers(metric).tolist())
    groups = groups_by(view.result, "tree_a")
    levels = view.ranked_levels
    where = f"{'Averaged over' if len(levels) > 1 else 'At'} {level_span(levels)}."
    undefined = len(means) - len(order)
    others = "the second ensemble" if view.against else "the other trees"
    notes = [
        where if metric in view.per_level else "",
        direction(measure),
        thinning(len(shown), len(order), "trees: the first and the last in this order"),
        f"Undefined for {counted(undefined, 'tree')}." if undefined else "",
    ]
    return dot_plot(
        view.names(shown),
        means[shown],
        [f" {number(means[tree])}{', outlier' if tree in far else ''}" for tree in shown],
        groups._replace(numbers=groups.numbers[shown]),
        f"Each tree's agreement with {others}",
        notes,
        (titled(f"Mean {measure.label}"), "Tree"),
        split=len(shown) < len(order),
    )
