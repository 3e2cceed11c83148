"""A study's curves against k: stability beside noise, and PAC."""

import numpy as np

from hsim_dist.analysis.reading import CURVE_LEVELS, defined_mean, spread_in_log
from hsim_dist.analysis.study import StudyView, quantiles
from hsim_dist.arrays import Floats, Integers
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.curves import band, curve, level_axis, star, value_axis, with_warnings
from hsim_dist.report.style import BLUE, INK, VERMILION, Figure, Spec, figure, titled
from hsim_dist.report.wording import counted, thinning


def stability_curve(view: StudyView) -> Figure:
    places = spread_in_log(view.levels, CURVE_LEVELS, [view.focus])
    levels, spreads = view.levels[places], [quantiles(view.replicates[places], 0.1, 0.9)]
    traces = [
        curve(levels, view.means[places], "data: mean", {"color": BLUE, "width": 3}),
        band(levels, spreads[0][0], spreads[0][1], "middle 80% of replicates", BLUE, 0.16),
    ]
    notes = [f"{counted(view.replicates.shape[1], 'replicate')}."]
    if view.noise is not None:
        spreads.append(quantiles(view.noise[places], 0, 1))
        line = {"color": VERMILION, "width": 2.5, "dash": "dash"}
        traces += [
            curve(levels, defined_mean(view.noise[places], 1), "noise: mean", line),
            band(levels, spreads[1][0], spreads[1][1], "range of the sets' means", VERMILION, 0.14),
        ]
        # Only the rule of release 0.1 asks for this much.
        if "structure_p" not in view.result.attrs:
            needed = view.result["adjusted_rand_needed"].values[places]
            line = {"color": INK, "width": 1.2, "dash": "dot"}
            traces.append(curve(levels, needed, "needed to beat noise", line))
        notes.append(f"Noise: {counted(view.noise.shape[1], 'data set')} with no clusters.")
    axis = value_axis(METRICS["adjusted_rand"], spreads)
    traces += _suggestion(view, view.means)
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, places)
    title = "Stability at each number of clusters"
    return figure(traces, title, [*notes, _thinned(view, places)], **layout)


def pac_curve(view: StudyView) -> Figure:
    places, pac = spread_in_log(view.levels, CURVE_LEVELS, [view.focus]), view.result["pac"].values
    top = float(np.nan_to_num(pac).max()) or 1
    return figure(
        [
            curve(view.levels[places], pac[places], "PAC", {"color": BLUE, "width": 3}),
            *_suggestion(view, pac),
        ],
        "Proportion of ambiguous clustering (PAC)",
        [
            "Lower is more stable.",
            "" if view.result.attrs["pac_exact"] else "From a sample of the leaf pairs.",
            _thinned(view, places),
        ],
        xaxis=level_axis(view.levels),
        yaxis=titled("Ambiguous leaf pairs", range=[-0.04 * top, 1.1 * top], tickformat=".1~%"),
        height=280,
    )


def _suggestion(view: StudyView, values: Floats) -> list[Spec]:
    if not view.is_suggested:
        return []
    k = int(view.levels[view.default_focus])
    return [star(k, values[view.default_focus], f"suggested, k = {k}")]


def _thinned(view: StudyView, places: Integers) -> str:
    return thinning(len(places), len(view.levels), "levels")
