"""A score in plain sentences."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.report.measures import MEASURES
from hsim_dist.report.reading import LOPSIDED, closest_first
from hsim_dist.report.score.view import Score
from hsim_dist.report.wording import counted, level_span, listed, number

_NEAR_CHANCE = 0.1


def scope(view: Score) -> str:
    return (
        f"{counted(len(view.names), 'tree')} against {view.result.attrs['classes']:,} known "
        f"classes, at {counted(len(view.levels), 'level')} ({level_span(view.levels)})"
    )


def sentences(view: Score) -> Iterator[str]:
    measure, (values, places, order) = MEASURES[view.judge], view.best
    if not len(order):
        yield f"The {measure.label} is undefined for every tree, at every level."
        return
    winner = order[0]
    cut = view.result.isel(tree=winner, k=places[winner])
    scores = [f"{MEASURES[name].label} {number(float(cut[name]))}" for name in view.metrics]
    yield (
        f"The labels are best recovered by {view.names[winner]}, cut at k = {int(cut['k']):,}: "
        f"{scores[0]}{f' (there, {listed(scores[1:], 4)})' * (len(scores) > 1)}."
    )
    if measure.corrects_for_chance and measure.at_most_one and values[winner] < _NEAR_CHANCE:
        yield "Even that is little better than chance, which scores 0."
    if cut.get("tied"):
        yield "That cut is tied: the order of the merges decides it, not their heights."
    if "largest_cluster" in cut and (share := float(cut["largest_cluster"])) >= LOPSIDED:
        yield f"One cluster of that cut holds {share:.0%} of the leaves."

    def at_its_best(tree: int) -> str:
        return f"{view.names[tree]} ({number(values[tree])} at k = {view.levels[places[tree]]:,})"

    if len(order) > 1:
        last = f" Last is {at_its_best(order[-1])}." * (len(order) > 3)
        verb = "comes" if len(order) == 2 else "come"
        yield f"Next {verb} {listed([at_its_best(tree) for tree in order[1:3]])}.{last}"
    yield from _at_the_number_of_classes(view, int(cut["k"]))
    if not measure.corrects_for_chance:
        yield (
            f"The best cut is judged by {measure.label}, which is not corrected for chance and "
            "drifts with k by itself; add adjusted_rand for a fairer choice."
        )
    if unlabelled := view.result.attrs["unlabelled_leaves"]:
        yield f"Left out for want of a label: {counted(unlabelled, 'leaf', 'leaves')}."


def _at_the_number_of_classes(view: Score, best_k: int) -> Iterator[str]:
    classes = view.result.attrs["classes"]
    if classes == best_k or classes not in view.levels:
        return
    values = view.result[view.judge].isel(k=np.searchsorted(view.levels, classes)).values
    for tree in closest_first(values, MEASURES[view.judge].sign)[:1]:
        yield (
            f"At k = {classes:,}, the number of classes, the best is {view.names[tree]} "
            f"({number(values[tree])})."
        )
