"""The evidence for the suggested cut: the scores of levels and methods, and the splits' tests."""

import numpy as np

from hsim_dist.analysis.reading import CURVE_LEVELS, spread_in_log
from hsim_dist.analysis.study import StudyView
from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError
from hsim_dist.jobs.stability.rule import SIGNIFICANT
from hsim_dist.report.curves import curve, level_axis, star
from hsim_dist.report.style import (
    BLUE,
    COLOURS,
    DASHES,
    Figure,
    Spec,
    dashed_across,
    figure,
    titled,
)
from hsim_dist.report.wording import thinning


def cut_scores(view: StudyView) -> Figure:
    """Under auto a curve for each method; otherwise the score and what it is made of."""
    if "cut_score" not in view.result:
        raise InputError(
            "This study has no scores for its cuts: it has no noise control, or is of release 0.1."
        )
    places, k = _places(view), view.result.attrs["best_k"]
    if "candidate_score" in view.result:
        scores = view.result["candidate_score"].isel(k=places)
        curves = {name: scores.sel(candidate=name).values for name in scores["candidate"].values}
        main, title = view.result.attrs["suggested_method"], "The score of each method's cuts"
    else:
        parts = {"score": "cut_score", "mean Jaccard": "mean_jaccard", "separation": "separation"}
        curves = {label: view.result[name].values[places] for label, name in parts.items()}
        main, title = "score", "The score of each cut"
    traces = [
        curve(
            view.levels[places],
            values,
            name,
            {"color": COLOURS[at], "dash": DASHES[at], "width": 3 if name == main else 2},
        )
        for at, (name, values) in enumerate(curves.items())
    ]
    if k in view.levels:
        name = f"{'suggested' if view.is_suggested else 'best but unproven'}, k = {k}"
        traces.append(star(k, float(view.result["cut_score"].sel(k=k)), name))
    return figure(
        traces,
        title,
        ["The highest score wins.", thinning(len(places), len(view.levels), "levels")],
        xaxis=level_axis(view.levels),
        yaxis=titled(
            "Score", range=[-0.04, 1.06 * np.nanmax([1, *map(np.nanmax, curves.values())])]
        ),
        height=340,
    )


def split_tests(view: StudyView) -> Figure:
    if "split_p" not in view.result:
        raise InputError("This study has no split_p: that takes a tree and a noise control.")
    places = _places(view)
    dots: Spec = {
        "type": "scatter",
        "x": view.levels[places],
        "y": view.result["split_p"].values[places],
        "name": "split_p",
        "mode": "markers",
        "marker": {"size": 10, "color": BLUE},
        "hovertemplate": "k = %{x:,}: p = %{y:.3g}<extra></extra>",
    }
    return figure(
        [dots],
        "The test of the split that makes each level",
        [
            f"The line is at {SIGNIFICANT}. No allowance is made for the number of splits.",
            thinning(len(places), len(view.levels), "levels"),
        ],
        xaxis=level_axis(view.levels),
        yaxis=titled("p-value (log scale)", type="log", range=[-3.2, 0.2], dtick=1),
        shapes=[dashed_across(SIGNIFICANT)],
        height=280,
    )


def _places(view: StudyView) -> Integers:
    return spread_in_log(view.levels, CURVE_LEVELS, [view.default_focus])
