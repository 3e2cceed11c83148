"""The findings and the figures of a comparison."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison import Comparison, drawn_levels
from hsim_dist.analysis.matrices import OUTLIER_DEVIATIONS, ComparisonView, excerpt_of
from hsim_dist.analysis.view import CURVE_LEVELS, Groups, closest_first, log_spaced, measure_of
from hsim_dist.arrays import Integers
from hsim_dist.clustering.linking import tie_notice
from hsim_dist.errors import InputError
from hsim_dist.report import runs
from hsim_dist.report.curves import (
    band,
    both_ends,
    curve,
    dot_plot,
    faint_curves,
    nth_line,
    star,
    value_axis,
    with_warnings,
)
from hsim_dist.report.matrices import heatmap, tree_map
from hsim_dist.report.style import (
    BLUE,
    Figure,
    Section,
    Spec,
    direction,
    figure,
    grouping_attributes,
    groups_by,
    labels,
    titled,
)
from hsim_dist.report.wording import (
    counted,
    cut_warnings,
    height_sentences,
    level_list,
    level_span,
    listed,
    named,
    number,
    percent,
    printable,
    thinning,
)

TITLE = "How the trees agree"

_MOST_CHOICES, _MOST_OUTLIERS_NAMED = 6, 3
_WEAK = 0.5
_MOST_PAIRS, _MOST_NAMED_PAIRS = 66, 6


def scope(view: ComparisonView) -> str:
    parts = [f"{counted(view.shape[0], 'tree')} on {view.leaves:,} leaves"]
    if view.against:
        parts.append(f"against {counted(view.shape[1], 'other tree')}")
    if view.per_level:
        parts.append(f"at {counted(len(view.levels), 'level')} ({level_span(view.levels)})")
    if view.height is not None:
        parts.append(f"cut at height {view.height:g}")
    if view.is_sampled:
        parts.append(f"from a sample of {counted(view.full_count, 'pair')}")
    return ", ".join(parts)


def sentences(summary: xr.Dataset) -> Iterator[str]:
    if not summary.attrs["pairs"]:
        yield "There is one tree, so there is no pair to compare."
        return
    has_levels = "k" in summary.dims
    yield from runs.sentences(summary)
    if "detail_k" in summary:
        yield from _agreement(summary)
        yield from _choices(summary)
        if extremes := _extreme_pairs(summary):
            yield f"At k = {int(summary['detail_k']):,}, {extremes}."
        yield from _other_levels(summary)
    if "whole_tree_metric" in summary.dims:
        yield from (_whole_trees(summary, name) for name in summary["whole_tree_metric"].values)
    if not has_levels:
        yield from _choices(summary)
    yield from _typical_trees(summary)
    yield from runs.unjudged(summary)
    yield from height_sentences(summary)
    if has_levels:
        yield from cut_warnings(summary)
        yield from _undefined(summary)
    if "arbitrary" in summary and len(names := summary["tree"].values[summary["arbitrary"]]):
        yield tie_notice([printable(name) for name in names])
    if summary.attrs["sampled"]:
        yield (
            f"These figures come from a random sample of {counted(summary.attrs['pairs'], 'pair')}"
            ", which names no typical tree or outlier, and cannot judge choices."
        )


def _choices(summary: xr.Dataset) -> Iterator[str]:
    if not summary.sizes.get("choice"):
        return
    measure, values = measure_of(summary), summary["choice_mean"].values
    names = [printable(name.removeprefix("attr_")) for name in summary["choice"].values]
    if len(order := closest_first(values, measure.sign)[::-1][:_MOST_CHOICES]):
        first, *others = order
        where = f"{_over(summary, 'judged')}, changing" if "judged" in summary else "changing"
        start = where.capitalize()
        # A distance is no agreement: it rises as the trees part.
        what = f"the mean {measure.label}" if measure.is_distance else "agreement"
        changes = [
            f"{start} the {names[first]} alone leaves {what} at {number(values[first])}",
            *(f"changing the {names[at]} alone at {number(values[at])}" for at in others),
        ]
        if others:
            changes[-1] = f"and {changes[-1]}"
        unit = "" if measure.is_distance else f" (mean {measure.label})"
        verdict = _main_choice([names[at] for at in order], [number(values[at]) for at in order])
        yield f"{verdict}{', '.join(changes)}{unit}."
    if len(names) > 1 and (lacking := [names[at] for at in np.flatnonzero(np.isnan(values))]):
        which = "that" if len(lacking) == 1 else "one of those"
        yield (
            f"The effect of {listed(lacking, _MOST_CHOICES)} cannot be told apart from the rest: "
            f"no pair of trees with a score differs in {which} alone."
        )


def _main_choice(names: list[str], values: list[str]) -> str:
    """Name the first choice, and with it those whose values read the same."""
    leading = [
        f"the {name}" for name, value in zip(names, values, strict=True) if value == values[0]
    ]
    if len(leading) == len(names):
        return "No choice matters more than another. " if len(names) > 1 else ""
    if len(leading) == 1:
        return f"The choice that matters most is {leading[0]}. "
    return f"The choices that matter most are {listed(leading, _MOST_CHOICES)}. "


def _agreement(summary: xr.Dataset) -> Iterator[str]:
    metric, k = summary.attrs["metric"], int(summary["detail_k"])
    coarse = summary["k"].values[summary["coarse"].values]
    best = int(summary.get("best_k", k))
    if best != k or len(coarse) <= 1:
        yield f"At k = {k:,}, {_value(summary.sel(k=k), metric)}."
    if len(coarse) > 1:
        is_all = len(coarse) == summary.sizes["k"]
        start = "The" if is_all else f"Among the cuts at {level_list(coarse)}, the"
        text = f"{start} trees agree best at k = {best:,}: {_value(summary.sel(k=best), metric)}."
        measure, mean = measure_of(summary), summary["agreement"].sel(k=best)
        if measure.corrects_for_chance and measure.at_most_one and mean < _WEAK:
            text += " Even that agreement is weak, and nearer to chance than to 1."
        yield text


def _other_levels(summary: xr.Dataset) -> Iterator[str]:
    measure = measure_of(summary)
    if "best_k_of_all" in summary:
        coarse, best = (summary.sel(k=int(summary[name])) for name in ("best_k", "best_k_of_all"))
        if (mean := number(float(best["agreement"]))) != number(float(coarse["agreement"])):
            yield (
                f"Over all levels, agreement is best at k = {int(best['k']):,} "
                f"({mean}){_why_it_means_little(best)}."
            )
    if not measure.corrects_for_chance and summary.sizes["k"] > 1:
        yield (
            f"The {measure.label} is not corrected for chance, so it drifts with k by itself; "
            "adjusted_rand is the fairer way to choose a level."
        )


def _why_it_means_little(level: xr.Dataset) -> str:
    if level["lopsided_share"] > 0.5:
        return ", but there most trees keep nearly all the leaves in one cluster"
    # Clusters of two or more leaves number n - k at most.
    if level["k"] > 2 * level.attrs["leaves"] / 3:
        return ", but there most clusters are single leaves"
    return ""


def _value(one: xr.Dataset, metric: str, prefix: str = "") -> str:
    """State the agreement, from the summary at one level or of one whole-tree metric."""
    label = measure_of(one, metric).label
    mean, lowest, highest = (
        number(float(one[f"{prefix}agreement{ending}"])) for ending in ("", "_min", "_max")
    )
    if one.attrs["pairs"] == 1:
        return f"the {label} is {mean}"
    spread = f" (pairs range from {lowest} to {highest})" if lowest != highest else ""
    if one.attrs["sampled"]:
        error = float(one[f"{prefix}agreement_error"])
        spread = f" (standard error {error:.2g}; sampled pairs range from {lowest} to {highest})"
    return f"the mean {label} is {mean}{spread}"


def _extreme_pairs(summary: xr.Dataset) -> str:
    if "extreme_pair" not in summary:
        return ""
    joint = " against " if summary.attrs["ordered"] else " and "

    def pair(extreme: str) -> str:
        one = summary.sel(extreme=extreme)
        ties = int(one["extreme_ties"])
        also = f", as for {counted(ties, 'other pair')}" if ties else ""
        names = joint.join(map(printable, one["extreme_pair"].values))
        return f"{names} ({number(float(one['extreme_score']))}{also})"

    return f"the closest pair is {pair('closest')}, and the farthest is {pair('farthest')}"


def _typical_trees(summary: xr.Dataset) -> Iterator[str]:
    measure, against = measure_of(summary), summary.attrs["against"]
    if "medoid" not in summary or summary["tree_mean"].count() < (2 if against else 3):
        return
    first, last = (summary[name].item() for name in ("medoid", "least_typical"))
    highest, lowest = (float(summary[f"{name}_mean"]) for name in ("medoid", "least_typical"))
    if highest == lowest:
        return
    best, worst, others = (
        ("tree closest to the second ensemble", "farthest", "trees there")
        if against
        else ("most typical tree", "least typical", "others")
    )
    has_levels = "ranked" in summary and summary.sizes["k"] > 1
    where = f", {_over(summary, 'ranked')}," if has_levels else ""
    yield (
        f"The {best} is {printable(first)}: its mean {measure.label} with the {others}"
        f"{where} is {number(highest)}. The {worst} is {named(last, lowest)}."
    )
    if len(far := np.flatnonzero(summary["outlier"].values)):
        means = summary["tree_mean"].values
        far = far[closest_first(means[far], -measure.sign)]
        names = [named(summary["tree"].values[at], means[at]) for at in far[:_MOST_OUTLIERS_NAMED]]
        yield (
            f"{counted(len(far), 'tree is an outlier', 'trees are outliers')}, far from the median "
            f"of {number(float(summary['median_tree_mean']))}: {listed(names, among=len(far))}."
        )
        if summary.attrs.get("runs_from_sampler"):
            yield "An outlier at the start of a run means that the burn-in was too short."


def _over(summary: xr.Dataset, flags: str) -> str:
    """Name the levels that a variable flags, as in "over k = 2 to 9"."""
    levels = summary["k"].values[summary[flags].values]
    return f"{'over' if len(levels) > 1 else 'at'} {level_span(levels)}"


def _whole_trees(summary: xr.Dataset, metric: str) -> str:
    one, measure = summary.sel(whole_tree_metric=metric), measure_of(summary, metric)
    if (undefined := float(one["whole_tree_undefined_share"])) == 1:
        return f"The {measure.label} is undefined for every pair."
    where = "Over whole trees" if measure.whole_tree else f"At height {float(summary['height']):g}"
    text = f"{where}, {_value(one, metric, 'whole_tree_')}"
    if metric == summary.attrs["metric"] and (extremes := _extreme_pairs(summary)):
        text += f"; {extremes}"
    if undefined:
        text += f". It is undefined for {percent(undefined)} of the pairs"
    return f"{text}."


def _undefined(summary: xr.Dataset) -> Iterator[str]:
    missing, levels = summary["undefined_share"].values, summary["k"].values
    start = f"The {measure_of(summary).label} is undefined for"
    if (missing == 1).any():
        yield f"{start} every pair at {level_list(levels[missing == 1])}."
    if (some := (missing > 0) & (missing < 1)).any():
        yield (
            f"{start} up to {percent(missing[some].max())} of the pairs at "
            f"{level_list(levels[some])}; the means leave those out."
        )


def agreement(view: ComparisonView, metric: str) -> Figure:
    measure, peak = view.measure(metric), view.peak(metric)
    indices = log_spaced(view.levels, CURVE_LEVELS, [] if peak is None else [peak])
    levels = view.levels[indices]
    mean, std, lowest, highest, _ = (row[indices] for row in view.statistics(metric))
    pairs = view.pair_count(metric)
    has_curves = pairs <= _MOST_PAIRS and metric in view.with_matrices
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
    levels, (rows, columns) = view.levels[indices], view.pairs(metric)
    values = view.result[metric].isel(k=indices).values[:, rows, columns].T
    names_a, names_b = (
        labels(view.names(np.arange(trees), dimension))
        for trees, dimension in zip(view.shape, ("tree_a", "tree_b"), strict=True)
    )
    names = [f"{names_a[a]} vs {names_b[b]}" for a, b in zip(rows, columns, strict=True)]
    if len(names) > _MOST_NAMED_PAIRS:
        return faint_curves(levels, values, names, "each pair")
    if len(names) == 1:
        return [curve(levels, values[0], names[0], {"color": BLUE, "width": 2.5})]
    # The first colour is the mean's.
    return [curve(levels, values[at], name, nth_line(at + 1, 1.5)) for at, name in enumerate(names)]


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


def agreement_by_choice(view: Comparison) -> Figure:
    """Draw a curve against k for each choice, or a dot where there is only one level."""
    if not view.choices:
        raise InputError("This figure needs the matrices, and trees with an attribute that varies.")
    measure, indices = view.measure(view.metric), drawn_levels(view)
    across = view.across(indices).T
    names = [choice.attribute.removeprefix("attr_") for choice in view.choices]
    title, axis = "Agreement when one choice is changed", value_axis(measure, [across])
    notes = [
        "The mean over the pairs of trees that differ in that choice and in no other.",
        direction(measure),
    ]
    is_lacking = [np.isnan(row).all() for row in across]
    if lacking := [printable(names[at]) for at in np.flatnonzero(is_lacking)]:
        notes.append(f"There is no such pair for {listed(lacking)}.")
    if len(indices) == 1:
        order = closest_first(across[:, 0], measure.sign)[::-1]
        return dot_plot(
            [names[at] for at in order],
            across[order, 0],
            [f" {number(value)}" for value in across[order, 0]],
            Groups("", ["choices"], np.zeros_like(order)),
            title if view.focus is None else f"{title}, at k = {view.levels[view.focus]:,}",
            notes,
            (axis, "Choice"),
        )
    traces = [
        curve(view.levels[indices], across[at], f"changing the {name}", nth_line(at, 2.5))
        for at, name in enumerate(labels(names))
        if not is_lacking[at]
    ]
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, indices)
    notes.append(thinning(len(indices), len(view.levels), "levels"))
    return figure(traces, title, notes, showlegend=True, **layout)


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
    if view.metric in excerpts and view.tree_map:
        attributes = grouping_attributes(view.result, "tree_a")[:4] or [""]
        yield Section(
            "Map of the trees",
            "Two axes cannot hold every distance: the less of the spread they carry, the more the "
            "heatmap should be trusted over the map. Point at a tree for its name.",
            {f"By {printable(name)}": tree_map(view, name) for name in attributes},
        )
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
