"""Parts of any figure that is drawn against k."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.analysis.cut_shares import CutShares
from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.cut_facts import LOPSIDED
from hsim_dist.metrics.metric import Scale
from hsim_dist.report.style import INK, MUTED, ORANGE, Spec, faded, titled

_LONG_RANGE = 40
_FEW_LEVELS = 25
_PURPLE = "#762a83"


def level_axis(levels: Integers) -> Spec:
    first, last = int(levels[0]), int(levels[-1])
    if last - first < _LONG_RANGE or last < 10 * first:
        margin = max(0.02 * (last - first), 0.4)
        steps = {"dtick": 1} if last - first < _FEW_LEVELS else {}
        return titled("Number of clusters, k", range=[first - margin, last + margin], **steps)
    digits = (1, 2, 3, 5) if last < 500 else (1, 2, 5) if last < 20_000 else (1, 3)
    ticks = sorted({first} | {digit * 10**power for power in range(8) for digit in digits})
    return titled(
        "Number of clusters, k (log scale)",
        type="log",
        range=[np.log10(first) - 0.03, np.log10(last) + 0.03],
        tickvals=[tick for tick in ticks if first <= tick <= last],
        tickformat=",d",
    )


def value_range(measure: Scale, values: Iterable[NDArray[Any]]) -> tuple[float, float]:
    """From 0 or below, and up to 1 for a metric that ends there."""
    defined = np.concatenate([[0.0], *(array[np.isfinite(array)] for array in values)])
    return float(defined.min()), 1.0 if measure.at_most_one else float(defined.max()) or 1.0


def value_axis(measure: Scale, values: Iterable[NDArray[Any]]) -> Spec:
    low, high = value_range(measure, values)
    margin = 0.04 * (high - low)
    return titled(measure.title, range=[low - margin, high + margin])


def curve(levels: Integers, values: Floats, name: str, line: Spec, **trace: Any) -> Spec:
    """`name` is already safe. A point with no defined neighbour needs a marker to show."""
    defined = np.pad(~np.isnan(values), 1)
    alone = defined[1:-1] & ~defined[:-2] & ~defined[2:]
    marked = alone | (len(levels) <= _FEW_LEVELS and line["width"] >= 2)
    marker = {"size": 6 * marked.astype(np.int8), "color": line["color"], "opacity": 1}
    return {
        "type": "scatter",
        "x": levels,
        "y": values,
        "name": name,
        "mode": "lines+markers" if marked.any() else "lines",
        "line": line,
        **({"marker": marker | {"line": {"width": 0}}} if marked.any() else {}),
        "hovertemplate": "%{fullData.name}<br>k = %{x:,}: %{y:.3f}<extra></extra>",
        **trace,
    }


def band(
    levels: Integers, low: Floats, high: Floats, name: str, colour: str, opacity: float
) -> Spec:
    """One outline for each run of defined levels, so that no fill bridges a gap."""
    places = np.flatnonzero(~np.isnan(low) & ~np.isnan(high))
    x: list[Any] = []
    y: list[Any] = []
    for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1):
        across = levels[run].astype(float)
        if len(run) == 1:
            run, across = run.repeat(2), across + np.array([-0.1, 0.1])
        x += [across, across[::-1], [np.nan]]
        y += [high[run], low[run][::-1], [np.nan]]
    return {
        "type": "scatter",
        "x": np.concatenate(x),
        "y": np.concatenate(y),
        "name": name,
        "mode": "lines",
        "line": {"width": 0},
        "fill": "toself",
        "fillcolor": faded(colour, opacity),
        "hoverinfo": "skip",
    }


def star(k: int, value: float, name: str) -> Spec:
    outline = {"color": INK, "width": 1}
    return {
        "type": "scatter",
        "x": [k],
        "y": [value],
        "name": name,
        "mode": "markers",
        "marker": {"symbol": "star", "size": 15, "color": ORANGE, "line": outline},
        "cliponaxis": False,
        "hovertemplate": "%{fullData.name}<br>%{y:.3f}<extra></extra>",
    }


def with_warnings(
    traces: list[Spec], axis: Spec, cuts: CutShares, levels: Integers, places: Integers
) -> tuple[list[Spec], Spec]:
    """Traces and layout, with a strip under the curves if any cut is tied or lopsided."""
    across = level_axis(levels)
    kinds = [
        (cuts.lopsided, f"a cluster has ≥ {LOPSIDED:.0%} of the leaves", MUTED, "solid"),
        (cuts.tied, "the cut is tied", _PURPLE, "dot"),
    ]
    strip = [
        _share_of_trees(levels[places], shares[places], *look)
        for shares, *look in kinds
        if shares[places].any()
    ]
    if not strip:
        return traces, {"xaxis": across, "yaxis": axis, "height": 400}
    share_axis = titled("Trees", range=[0, 1.05], tickvals=[0, 0.5, 1], tickformat=".0%")
    if cuts.trees == 1:
        share_axis |= titled("", tickvals=[0, 1], ticktext=["no", "yes"])
    return traces + strip, {
        "xaxis": across | {"anchor": "y2"},
        "yaxis": axis | {"domain": [0.22, 1]},
        "yaxis2": share_axis | {"domain": [0, 0.15], "fixedrange": True},
        "height": 490,
    }


def _share_of_trees(levels: Integers, shares: Floats, name: str, colour: str, dash: str) -> Spec:
    line = {"color": colour, "width": 1.5, "dash": dash, "shape": "hvh"}
    return curve(
        levels,
        shares,
        name,
        line,
        yaxis="y2",
        legendrank=1002,
        fill="tozeroy",
        fillcolor=faded(colour, 0.18),
        hovertemplate="At k = %{x:,}, in %{y:.1%} of the trees,<br>%{fullData.name}<extra></extra>",
    )
