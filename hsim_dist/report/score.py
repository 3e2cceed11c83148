"""The findings and the figures of a score."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.score import ScoreView
from hsim_dist.analysis.view import CURVE_LEVELS, closest_first, evenly_spaced, log_spaced
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.curves import (
    both_ends,
    curve,
    dot_plot,
    faint_curves,
    star,
    value_axis,
    with_warnings,
)
from hsim_dist.report.style import (
    COLOURS,
    DASHES,
    Figure,
    Section,
    Spec,
    direction,
    figure,
    groups_by,
    labels,
    upright,
)
from hsim_dist.report.wording import (
    counted,
    height_sentences,
    level_span,
    listed,
    named,
    number,
    percent,
    printable,
    thinning,
)

TITLE = "How the trees recover the labels"

_NEAR_CHANCE = 0.1


def scope(view: ScoreView) -> str:
    trees, classes = counted(view.result.sizes["tree"], "tree"), view.result.attrs["classes"]
    parts = [f"{trees} against {classes:,} known classes"]
    if view.per_level:
        parts.append(f"at {counted(len(view.levels), 'level')} ({level_span(view.levels)})")
    if view.height is not None:
        parts.append(f"cut at height {view.height:g}")
    return ", ".join(parts)


def sentences(summary: xr.Dataset) -> Iterator[str]:
    measure, classes = METRICS[summary.attrs["metric"]], summary.attrs["classes"]
    if "best_tree" not in summary:
        yield f"The {measure.label} is undefined for every tree."
        return
    yield from _best_cut(summary)
    yield from _next_best(summary)
    yield from height_sentences(summary)
    if "tree_at_classes" in summary and classes != summary["best_k"]:
        best = named(summary["tree_at_classes"].item(), float(summary["score_at_classes"]))
        yield f"At k = {classes:,}, the number of classes, the best is {best}."
    if not measure.corrects_for_chance and not measure.whole_tree:
        yield (
            f"The best cut is judged by {measure.label}, which is not corrected for chance and "
            "drifts with k by itself; add adjusted_rand for a fairer choice."
        )
    if unlabelled := summary.attrs["unlabelled_leaves"]:
        yield f"Left out for want of a label: {counted(unlabelled, 'leaf', 'leaves')}."


def _best_cut(summary: xr.Dataset) -> Iterator[str]:
    measure, values = METRICS[summary.attrs["metric"]], summary["best_score"].values
    first, *others = (
        f"{METRICS[name].label} {number(value)}"
        for name, value in zip(summary["scored_by"].values, values, strict=True)
    )
    also = f" (there, {listed(others, 4)})" if others else ""
    where = f", cut at k = {int(summary['best_k']):,}" if "best_k" in summary else ""
    if "best_setting" in summary:
        where += f" (the setting {summary['best_setting'].item()})"
    tree = printable(summary["best_tree"].item())
    yield f"The labels are best recovered by {tree}{where}: {first}{also}."
    if measure.corrects_for_chance and measure.at_most_one and values[0] < _NEAR_CHANCE:
        yield "Even that is little better than chance, which scores 0."
    if summary.get("best_tied"):
        yield "That cut is tied: the order of the merges decides it, not their heights."
    if (share := float(summary.get("best_largest_cluster", 0))) >= LOPSIDED:
        yield f"One cluster of that cut holds {percent(share)} of the leaves."


def _next_best(summary: xr.Dataset) -> Iterator[str]:
    def at_its_best(tree: int) -> str:
        one = summary.isel(tree=tree)
        name, score = printable(str(one["tree"].item())), number(float(one["tree_score"]))
        where = f" at k = {int(one['tree_k']):,}" if "tree_k" in one else ""
        return f"{name} ({score}{where})"

    if len(order := closest_first(summary["tree_rank"].values, -1)) > 1:
        last = f" Last is {at_its_best(order[-1])}." if len(order) > 3 else ""
        verb = "comes" if len(order) == 2 else "come"
        yield f"Next {verb} {listed([at_its_best(tree) for tree in order[1:3]])}.{last}"


_MOST_NAMED, _NAMED_AMONG_MANY, _MOST_UNNAMED = 14, 6, 50


def score_curves(view: ScoreView, metric: str) -> Figure:
    measure, best = METRICS[metric], view.best
    many = len(best.order) > _MOST_NAMED
    named, rest = np.split(best.order, [_NAMED_AMONG_MANY if many else _MOST_NAMED])
    trees = np.concatenate([named, rest[evenly_spaced(len(rest), _MOST_UNNAMED)]])
    indices = log_spaced(view.levels, CURVE_LEVELS // (1 + many), best.indices[named])
    levels, names = view.levels[indices], labels(view.names(trees))
    values = view.result[metric].isel(k=indices, tree=trees).values.T
    traces = faint_curves(levels, values[len(named) :], names[len(named) :], "other trees")
    traces += [curve(levels, values[at], names[at], _line(at)) for at in range(len(named))]
    for winner in named[:1]:
        k = int(view.levels[best.indices[winner]])
        traces.append(star(k, float(values[0, levels == k][0]), f"best cut, k = {k:,}"))
    axis = value_axis(measure, [values])
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, indices)
    classes = view.result.attrs["classes"]
    is_in_range = levels[0] <= classes <= levels[-1]
    notes = [
        f"Listed best first, by {METRICS[view.metric].label}.",
        f"The upright line marks the {classes:,} classes." if is_in_range else "",
        direction(measure),
        thinning(len(trees), len(best.values), "trees"),
        thinning(len(indices), len(view.levels), "levels"),
    ]
    shapes = [upright(classes)] if is_in_range else []
    title = "How well each tree recovers the labels"
    return figure(traces, title, notes, shapes=shapes, showlegend=True, **layout)


def _line(rank: int) -> Spec:
    """Give each tree a colour of its own, and dashes once the colours run out."""
    dash, colour = divmod(rank, len(COLOURS) - 1)
    return {"color": COLOURS[colour], "dash": DASHES[dash], "width": 2}


def best_cuts(view: ScoreView) -> Figure:
    measure, (values, _, order) = METRICS[view.metric], view.best
    shown, groups, levels = both_ends(order), groups_by(view.result, "tree"), view.best_k
    cuts = ["" if levels is None else f" at k = {levels[tree]:,}" for tree in shown]
    return dot_plot(
        view.names(shown),
        values[shown],
        [f" {number(values[tree])}{where}" for tree, where in zip(shown, cuts, strict=True)],
        groups._replace(numbers=groups.numbers[shown]),
        "Each tree at its best cut" if view.metric in view.per_level else "Each tree's score",
        [direction(measure), thinning(len(shown), len(order), "trees: the best and the worst")],
        (value_axis(measure, [values]), "Tree"),
        split=len(shown) < len(order),
    )


def sections(view: ScoreView, summary: xr.Dataset) -> Iterator[Section]:
    if "best_tree" not in summary:
        return
    if view.metric not in view.per_level:
        caption = "Each tree has one score against the labels. The best comes first."
        yield Section("Scores", caption, {"Scores": best_cuts(view)})
        return
    yield Section(
        "Scores at each level",
        "Every tree is cut into k clusters, and the cut is scored against the labels. Click a name "
        "to hide its curve, or double-click to see it alone.",
        {METRICS[name].title: score_curves(view, name) for name in view.per_level},
    )
    if view.result.sizes["tree"] > 1:
        yield Section(
            "Best cuts",
            "Each level here was chosen with the labels in hand, so these scores flatter what the "
            "same method would do on new data.",
            {"Best cuts": best_cuts(view)},
        )
