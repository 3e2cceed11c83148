"""A study's curves against k: stability beside noise, and PAC."""

import warnings

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.report.curves import band, curve, level_axis, star, value_axis, with_warnings
from hsim_dist.report.measures import MEASURES
from hsim_dist.report.reading import CURVE_LEVELS, defined_mean, spread_in_log
from hsim_dist.report.stability.view import Study
from hsim_dist.report.style import BLUE, INK, VERMILION, Figure, Spec, figure, titled
from hsim_dist.report.wording import counted, thinning


def stability_curve(view: Study) -> Figure:
    places = spread_in_log(view.levels, CURVE_LEVELS, [view.focus])
    levels, spreads = view.levels[places], [_quantiles(view.replicates[places], 0.1, 0.9)]
    traces = [
        curve(levels, view.means[places], "data: mean", {"color": BLUE, "width": 3}),
        band(levels, spreads[0][0], spreads[0][1], "middle 80% of replicates", BLUE, 0.16),
    ]
    notes = [f"{counted(view.replicates.shape[1], 'replicate')}."]
    if view.noise is not None:
        spreads.append(_quantiles(view.noise[places], 0, 1))
        line = {"color": VERMILION, "width": 2.5, "dash": "dash"}
        traces += [
            curve(levels, defined_mean(view.noise[places], 1), "noise: mean", line),
            band(levels, spreads[1][0], spreads[1][1], "range of the sets' means", VERMILION, 0.14),
            curve(
                levels,
                view.needed[places],
                "needed to beat noise",
                {"color": INK, "width": 1.2, "dash": "dot"},
            ),
        ]
        sets = counted(view.noise.shape[1], "data set")
        notes.append(f"Noise: {sets} of the same covariance, with no clusters.")
    axis = value_axis(MEASURES["adjusted_rand"], spreads)
    traces += _suggestion(view, view.means)
    traces, layout = with_warnings(traces, axis, view.warnings, view.levels, places)
    title = "Stability at each number of clusters"
    return figure(traces, title, [*notes, _thinned(view, places)], **layout)


def pac_curve(view: Study) -> Figure:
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
            "From a sample of the leaf pairs." * (not view.result.attrs["pac_exact"]),
            _thinned(view, places),
        ],
        xaxis=level_axis(view.levels),
        yaxis=titled("Ambiguous leaf pairs", range=[-0.04 * top, 1.1 * top], tickformat=".1~%"),
        height=280,
    )


def _quantiles(values: Floats, low: float, high: float) -> Floats:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a level of all NaN
        return np.nanquantile(values, [low, high], axis=1)


def _suggestion(view: Study, values: Floats) -> list[Spec]:
    k = int(view.levels[view.focus])
    return [star(k, values[view.focus], f"suggested, k = {k}")] * view.is_suggested


def _thinned(view: Study, places: Integers) -> str:
    return thinning(len(places), len(view.levels), "levels")
