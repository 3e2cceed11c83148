"""A score in plain sentences."""

from collections.abc import Iterator

import xarray as xr

from hsim_dist.analysis.score import ScoreView
from hsim_dist.analysis.view import closest_first
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.wording import counted, level_span, listed, named, number, printable

TITLE = "How the trees recover the labels"

_NEAR_CHANCE = 0.1


def scope(view: ScoreView) -> str:
    return (
        f"{counted(view.result.sizes['tree'], 'tree')} against {view.result.attrs['classes']:,} "
        f"known classes, at {counted(len(view.levels), 'level')} ({level_span(view.levels)})"
    )


def sentences(summary: xr.Dataset) -> Iterator[str]:
    measure, classes = METRICS[summary.attrs["metric"]], summary.attrs["classes"]
    if "best_tree" not in summary:
        yield f"The {measure.label} is undefined for every tree, at every level."
        return
    yield from _best_cut(summary)
    yield from _next_best(summary)
    if "tree_at_classes" in summary and classes != summary["best_k"]:
        best = named(summary["tree_at_classes"].item(), float(summary["score_at_classes"]))
        yield f"At k = {classes:,}, the number of classes, the best is {best}."
    if not measure.corrects_for_chance:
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
    yield (
        f"The labels are best recovered by {printable(summary['best_tree'].item())}, cut at "
        f"k = {int(summary['best_k']):,}: {first}{also}."
    )
    if measure.corrects_for_chance and measure.at_most_one and values[0] < _NEAR_CHANCE:
        yield "Even that is little better than chance, which scores 0."
    if summary.get("best_tied"):
        yield "That cut is tied: the order of the merges decides it, not their heights."
    if (share := float(summary.get("best_largest_cluster", 0))) >= LOPSIDED:
        yield f"One cluster of that cut holds {share:.0%} of the leaves."


def _next_best(summary: xr.Dataset) -> Iterator[str]:
    def at_its_best(tree: int) -> str:
        one = summary.isel(tree=tree)
        name, score = printable(str(one["tree"].item())), number(float(one["tree_score"]))
        return f"{name} ({score} at k = {int(one['tree_k']):,})"

    if len(order := closest_first(summary["tree_rank"].values, -1)) > 1:
        last = f" Last is {at_its_best(order[-1])}." if len(order) > 3 else ""
        verb = "comes" if len(order) == 2 else "come"
        yield f"Next {verb} {listed([at_its_best(tree) for tree in order[1:3]])}.{last}"
