"""The page of a comparison, with its figures of agreement and of choices."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.choices import drawn_levels
from hsim_dist.analysis.comparison.summary import Comparison
from hsim_dist.analysis.comparison.view import (
    OUTLIER_DEVIATIONS,
    ComparisonView,
    excerpt_of,
)
from hsim_dist.analysis.view import CURVE_LEVELS, Groups, closest_first, log_spaced
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.report import runs
from hsim_dist.report.comparison.heatmap import heatmap, tree_map
from hsim_dist.report.curves import (
    band,
    both_ends,
    curve,
    dot_plot,
    star,
    value_axis,
    with_warnings,
)
from hsim_dist.report.strips import grouping_attributes, groups_by
from hsim_dist.report.style import (
    BLUE,
    COLOURS,
    DASHES,
    MUTED,
    Figure,
    Section,
    Spec,
    direction,
    faded,
    figure,
    labels,
    titled,
)
from hsim_dist.report.wording import counted, level_span, listed, number, printable, thinning

MOST_PAIRS = 66
_MOST_NAMED_PAIRS = 6


def agreement(view: ComparisonView, metric: str) -> Figure:
    measure, peak = view.measure(metric), view.peak(metric)
    indices = log_spaced(view.levels, CURVE_LEVELS, [] if peak is None else [peak])
    levels = view.levels[indices]
    mean, std, lowest, highest, _ = (row[indices] for row in view.statistics(metric))
    pairs = view.pair_count(metric)
    has_curves = pairs <= MOST_PAIRS and metric in view.with_matrices
    traces = _pair_curves(view, metric, indices) if has_curves else []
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
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, indices)
    notes = [
        f"{counted(pairs, 'sampled pair' if view.is_sampled else 'pair')} of trees.",
        direction(measure),
        thinning(len(indices), len(view.levels), "levels"),
    ]
    title = "Agreement between the trees at each number of clusters"
    return figure(traces, title, notes, showlegend=True, **layout)


def _pair_curves(view: ComparisonView, metric: str, indices: Integers) -> list[Spec]:
    values = view.result[metric].isel(k=indices).values
    rows, columns = view.pairs(metric)
    are_named = len(rows) <= _MOST_NAMED_PAIRS
    names_a, names_b = (
        labels(view.names(np.arange(trees), dimension))
        for trees, dimension in zip(view.shape, ("tree_a", "tree_b"), strict=True)
    )
    traces = []
    for at, (row, column) in enumerate(zip(rows, columns, strict=True)):
        name = f"{names_a[row]} vs {names_b[column]}"
        points = view.levels[indices], values[:, row, column]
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
    measure, means = view.measure(metric), view.tree_means(metric)
    order = view.ranking(metric)
    shown, far = both_ends(order), set(view.outliers(metric).tolist())
    groups = groups_by(view.result, "tree_a")
    levels = view.ranked_levels
    how = "Averaged over" if len(levels) > 1 else "At"
    undefined = len(means) - len(order)
    others = "the second ensemble" if view.against else "the other trees"
    notes = [
        f"{how} {level_span(levels)}." if metric in view.per_level else "",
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


_TITLE = "Agreement when one choice is changed"


def agreement_by_choice(view: Comparison) -> Figure:
    """A curve against k for each choice, or a dot where there is only one level."""
    if not view.choices:
        raise InputError("This figure needs the matrices, and trees with an attribute that varies.")
    indices = drawn_levels(view)
    across = view.across(indices)
    names = [choice.attribute.removeprefix("attr_") for choice in view.choices]
    notes = [
        "The mean over the pairs of trees that differ in that choice and in no other.",
        direction(view.measure(view.metric)),
    ]
    if lacking := [name for name, row in zip(names, across.T, strict=True) if np.isnan(row).all()]:
        notes.append(f"There is no such pair for {listed([printable(name) for name in lacking])}.")
    if len(indices) == 1:
        return _dots(view, names, across[0], notes)
    return _curves(view, names, across, indices, notes)


def _dots(view: ComparisonView, names: list[str], values: Floats, notes: list[str]) -> Figure:
    measure = view.measure(view.metric)
    order = closest_first(values, measure.sign)[::-1]
    return dot_plot(
        [names[at] for at in order],
        values[order],
        [f" {number(value)}" for value in values[order]],
        Groups("", ["choices"], np.zeros_like(order)),
        _TITLE if view.focus is None else f"{_TITLE}, at k = {view.levels[view.focus]:,}",
        notes,
        (value_axis(measure, [values]), "Choice"),
    )


def _curves(
    view: ComparisonView, names: list[str], across: Floats, indices: Integers, notes: list[str]
) -> Figure:
    traces = [
        curve(
            view.levels[indices],
            across[:, at],
            f"changing the {name}",
            {"color": COLOURS[at % len(COLOURS)], "dash": DASHES[at % len(DASHES)], "width": 2.5},
        )
        for at, name in enumerate(labels(names))
        if not np.isnan(across[:, at]).all()
    ]
    axis = value_axis(view.measure(view.metric), [across])
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, indices)
    notes = [*notes, thinning(len(indices), len(view.levels), "levels")]
    return figure(traces, _TITLE, notes, showlegend=True, **layout)


def sections(view: Comparison, summary: xr.Dataset) -> Iterator[Section]:
    defined = [name for name in view.metrics if view.statistics(name).pairs.any()]
    per_level = [name for name in defined if name in view.per_level]
    shares = max(len(per_level), 1)
    excerpts = {
        name: excerpt_of(view, name, shares=shares)
        for name in defined
        if name in view.with_matrices
    }
    yield from runs.sections(view, summary, excerpts)
    if "main_choice" in summary and summary.sizes["choice"] > 1:
        yield Section(
            "Which choice matters",
            "Trees that were made alike but for one choice are compared. The less they agree, the "
            "more that choice matters.",
            {"Choices": agreement_by_choice(view)},
        )
    if per_level:
        yield Section(
            "Agreement at each level",
            "Every tree is cut into k clusters, and every pair of cuts is scored. A strip under "
            "the curves, where there is one, marks the levels to read with care.",
            {view.measure(name).title: agreement(view, name) for name in per_level},
        )
    if by_level := [name for name in per_level if name in excerpts]:
        yield Section(
            "Which trees agree",
            "The order of the trees and the colour scale are the same at every k. Point at a cell "
            "for its pair and its value.",
            {view.measure(name).title: heatmap(view, excerpts[name]) for name in by_level},
        )
    if defined and not excerpts:
        option = "pairs" if view.is_sampled else "summary_only"
        yield Section(
            "Which trees agree",
            f"This result was made with {option}, so it has no matrices for a heatmap or a map.",
            {},
        )
    if view.metric in excerpts:
        yield from _map(view)
    if defined and not view.is_sampled and view.shape[0] >= (2 if view.against else 3):
        yield Section(
            "Typical trees and outliers",
            f"The closest comes first. An outlier lies more than {OUTLIER_DEVIATIONS} robust "
            "standard deviations from the median, on the side of disagreement.",
            {view.measure(name).title: typical_trees(view, name) for name in defined},
        )
    if whole := [name for name in excerpts if name in view.whole_tree]:
        yield Section(
            "Whole trees" if view.height is None else "Which trees agree",
            "Each pair has one score. Point at a cell for its pair and its value.",
            {view.measure(name).title: heatmap(view, excerpts[name]) for name in whole},
        )


def _map(view: Comparison) -> Iterator[Section]:
    if view.tree_map:
        attributes = grouping_attributes(view.result, "tree_a")[:4] or [""]
        yield Section(
            "Map of the trees",
            "Two axes cannot hold every distance: the less of the spread they carry, the more the "
            "heatmap should be trusted over the map. Point at a tree for its name.",
            {f"By {printable(name)}": tree_map(view, name) for name in attributes},
        )
