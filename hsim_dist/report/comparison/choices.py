"""How far agreement falls when one choice is changed."""

import numpy as np

from hsim_dist.analysis.attributes import Groups
from hsim_dist.analysis.comparison.choices import agreement_across, choices_of, drawn_levels
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.reading import closest_first
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.options import NameList
from hsim_dist.report.curves import curve, value_axis, with_warnings
from hsim_dist.report.ranking import dot_plot
from hsim_dist.report.style import COLOURS, DASHES, Figure, direction, figure, labels
from hsim_dist.report.wording import listed, number, printable, thinning

_TITLE = "Agreement when one choice is changed"


def agreement_by_choice(view: ComparisonView, by: NameList | None = None) -> Figure:
    """A curve against k for each choice, or a dot where there is only one level."""
    if not (choices := choices_of(view, by)):
        raise InputError("This figure needs the matrices, and trees with an attribute that varies.")
    places = drawn_levels(view)
    across = agreement_across(view, view.metric, choices, places)
    names = [choice.attribute for choice in choices]
    notes = [
        "The mean over the pairs of trees that differ in that choice and in no other.",
        direction(METRICS[view.metric]),
    ]
    if lacking := [name for name, row in zip(names, across.T, strict=True) if np.isnan(row).all()]:
        notes.append(f"There is no such pair for {listed([printable(name) for name in lacking])}.")
    if len(places) == 1:
        return _dots(view, names, across[0], notes)
    return _curves(view, names, across, places, notes)


def _dots(view: ComparisonView, names: list[str], values: Floats, notes: list[str]) -> Figure:
    measure = METRICS[view.metric]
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
    view: ComparisonView, names: list[str], across: Floats, places: Integers, notes: list[str]
) -> Figure:
    traces = [
        curve(
            view.levels[places],
            across[:, at],
            f"changing the {name}",
            {"color": COLOURS[at % len(COLOURS)], "dash": DASHES[at % len(DASHES)], "width": 2.5},
        )
        for at, name in enumerate(labels(names))
        if not np.isnan(across[:, at]).all()
    ]
    axis = value_axis(METRICS[view.metric], [across])
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, places)
    notes = [*notes, thinning(len(places), len(view.levels), "levels")]
    return figure(traces, _TITLE, notes, showlegend=True, **layout)
