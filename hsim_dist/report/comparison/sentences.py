"""A comparison in plain sentences."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.view import closest_first, measure_of
from hsim_dist.clustering.linking import tie_notice
from hsim_dist.report import runs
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
)

_MOST_CHOICES = 6


def choice_sentences(summary: xr.Dataset) -> Iterator[str]:
    if not summary.sizes.get("choice"):
        return
    measure, values = measure_of(summary), summary["choice_mean"].values
    names = [printable(name.removeprefix("attr_")) for name in summary["choice"].values]
    if len(order := closest_first(values, measure.sign)[::-1][:_MOST_CHOICES]):
        first, *others = order
        where = f"{_judged_levels(summary)}changing".capitalize()
        # A distance is no agreement: it rises as the trees part.
        what = f"the mean {measure.label}" if measure.is_distance else "agreement"
        changes = [
            f"{where} the {names[first]} alone leaves {what} at {number(values[first])}",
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


def _judged_levels(summary: xr.Dataset) -> str:
    if "judged" not in summary:
        return ""
    levels = summary["k"].values[summary["judged"].values]
    return f"{'over' if len(levels) > 1 else 'at'} {level_span(levels)}, "


def _main_choice(names: list[str], values: list[str]) -> str:
    """Choices whose values read the same are not ranked."""
    leading = [
        f"the {name}" for name, value in zip(names, values, strict=True) if value == values[0]
    ]
    if len(leading) == len(names):
        return "No choice matters more than another. " if len(names) > 1 else ""
    if len(leading) == 1:
        return f"The choice that matters most is {leading[0]}. "
    return f"The choices that matter most are {listed(leading, _MOST_CHOICES)}. "


TITLE = "How the trees agree"

_MOST_OUTLIERS_NAMED = 3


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
        yield from choice_sentences(summary)
        if extremes := _extreme_pairs(summary):
            yield f"At k = {int(summary['detail_k']):,}, {extremes}."
        yield from _other_levels(summary)
    if "whole_tree_metric" in summary.dims:
        yield from (_whole_trees(summary, name) for name in summary["whole_tree_metric"].values)
    if not has_levels:
        yield from choice_sentences(summary)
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


def _agreement(summary: xr.Dataset) -> Iterator[str]:
    metric, k = summary.attrs["metric"], int(summary["detail_k"])
    coarse = summary["k"].values[summary["coarse"].values]
    best = int(summary.get("best_k", k))
    if best != k or len(coarse) <= 1:
        yield f"At k = {k:,}, {_value(summary.sel(k=k), metric)}."
    if len(coarse) > 1:
        is_all = len(coarse) == summary.sizes["k"]
        start = "The" if is_all else f"Among the cuts at {level_list(coarse)}, the"
        yield f"{start} trees agree best at k = {best:,}: {_value(summary.sel(k=best), metric)}."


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
    """`one` is the summary at one level, or of one whole-tree metric."""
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
    yield (
        f"The {best} is {printable(first)}: its mean {measure.label} with the {others}"
        f"{_ranked_levels(summary)} is {number(highest)}. The {worst} is {named(last, lowest)}."
    )
    if len(far := np.flatnonzero(summary["outlier"].values)):
        means = summary["tree_mean"].values
        far = far[closest_first(means[far], -measure.sign)]
        names = [named(summary["tree"].values[at], means[at]) for at in far[:_MOST_OUTLIERS_NAMED]]
        yield (
            f"{counted(len(far), 'tree is an outlier', 'trees are outliers')}, far from the median "
            f"of {number(float(summary['median_tree_mean']))}: {listed(names, among=len(far))}."
        )


def _ranked_levels(summary: xr.Dataset) -> str:
    if "ranked" not in summary or summary.sizes["k"] == 1:
        return ""
    levels = summary["k"].values[summary["ranked"].values]
    return f", {'over' if len(levels) > 1 else 'at'} {level_span(levels)},"


def _where(summary: xr.Dataset, metric: str) -> str:
    if measure_of(summary, metric).whole_tree:
        return "Over whole trees"
    return f"At height {float(summary['height']):g}"


def _whole_trees(summary: xr.Dataset, metric: str) -> str:
    one = summary.sel(whole_tree_metric=metric)
    if (undefined := float(one["whole_tree_undefined_share"])) == 1:
        return f"The {measure_of(summary, metric).label} is undefined for every pair."
    text = f"{_where(summary, metric)}, {_value(one, metric, 'whole_tree_')}"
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
