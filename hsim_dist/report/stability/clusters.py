"""Each cluster's stability, and how clusters split from one k to the next."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.report.curves import level_axis
from hsim_dist.report.outline import Outline
from hsim_dist.report.reading import spread_in_log
from hsim_dist.report.stability.view import DISSOLVED, RECOVERED, Study
from hsim_dist.report.style import (
    BLUE,
    MUTED,
    ORANGE,
    VERMILION,
    Figure,
    Spec,
    dashed_across,
    faded,
    figure,
    titled,
)
from hsim_dist.report.wording import thinning

MOST_CLUSTERS = 60

_MOST_LEVELS, _MOST_POINTS, _MOST_NUMBERED = 20, 5000, 14
_VERDICTS = (
    (f"above {RECOVERED}", BLUE, "circle"),
    (f"{DISSOLVED} to {RECOVERED}", ORANGE, "diamond"),
    (f"{DISSOLVED} or less", VERMILION, "square"),
)


class _Clusters(NamedTuple):
    """Those of several levels, end to end."""

    k: Integers
    number: Integers
    size: Floats
    jaccard: Floats


def cluster_stability(view: Study) -> Figure:
    places = spread_in_log(view.levels, _MOST_LEVELS, [view.focus])
    places = places[: max(np.count_nonzero(view.levels[places].cumsum() <= _MOST_POINTS), 1)]
    clusters, levels = _clusters(view, places), view.levels[places]
    # Side by side within a level, so that equal values do not hide each other.
    offsets = 0.5 * ((clusters.number + 0.5) / clusters.k - 0.5)
    return figure(
        _markers(clusters, clusters.k + offsets, clusters.jaccard, largest=18),
        "Stability of each cluster",
        ["A larger mark is a larger cluster.", thinning(len(places), len(view.levels), "levels")],
        xaxis=_roomy_axis(levels) | {"showgrid": False},
        yaxis=titled("Mean Jaccard overlap", range=[0, 1.06], dtick=0.25),
        shapes=[dashed_across(DISSOLVED), dashed_across(RECOVERED), *_highlight(view, levels)],
        legend=titled("Jaccard stability", itemsizing="constant"),
        showlegend=True,
    )


def cluster_splits(view: Study) -> Figure:
    coarse = view.levels[view.levels <= MOST_CLUSTERS]
    if not len(coarse):
        raise InputError(f"Splits are drawn for levels up to k = {MOST_CLUSTERS}; there are none.")
    places = spread_in_log(coarse, _MOST_LEVELS, [view.focus] * (view.focus < len(coarse)))
    clusters, levels = _clusters(view, places), view.levels[places]
    outline = Outline(view.tree, max(int(levels[-1]), 2))
    # Each level's cluster for each of the finest clusters, in the dendrogram's order.
    leaves = outline.first_leaves[outline.order()]
    members = view.result["membership"].isel(k=places, leaf=leaves).values.astype(np.int64)
    rows = [np.bincount(level, np.arange(len(level))) / np.bincount(level) for level in members]
    x: list[float] = []
    y: list[float] = []
    for before, after in pairwise(range(len(levels))):
        for parent, child in sorted(set(zip(members[before], members[after], strict=True))):
            x += [levels[before], levels[after], np.nan]
            y += [rows[before][parent], rows[after][child], np.nan]
    line = {"color": faded(MUTED, 0.6), "width": 1.2}
    links = {"type": "scatter", "x": x, "y": y, "mode": "lines", "line": line}
    is_numbered = levels[-1] <= _MOST_NUMBERED
    marks = _markers(clusters, clusters.k, np.concatenate(rows), largest=24 if is_numbered else 16)
    for mark in marks if is_numbered else []:
        mark |= {"mode": "markers+text", "textposition": "top center", "textfont": {"size": 10}}
    return figure(
        [links | {"showlegend": False, "hoverinfo": "skip"}, *marks],
        "How the clusters split as k grows",
        [
            "Numbers are leaves." if is_numbered else "A larger mark is a larger cluster.",
            thinning(len(places), len(view.levels), "levels"),
        ],
        xaxis=_roomy_axis(levels) | {"showgrid": False},
        yaxis=titled(
            "Clusters, in the dendrogram's order",
            range=[outline.tips - 0.4, -0.8],
            showticklabels=False,
            ticks="",
            showgrid=False,
            showline=False,
        ),
        shapes=_highlight(view, levels),
        legend=titled("Jaccard stability", itemsizing="constant"),
        height=int(np.clip(38 * levels[-1] + 60, 280, 640)),
    )


def _clusters(view: Study, places: Integers) -> _Clusters:
    levels = view.levels[places]
    rows, numbers = np.nonzero(np.arange(levels[-1]) < levels[:, None])
    part = view.result[["cluster_size", "cluster_jaccard"]].isel(k=places)
    size, jaccard = (part[name].values[rows, numbers] for name in part.data_vars)
    return _Clusters(levels[rows], numbers, size, jaccard)


def _markers(clusters: _Clusters, x: Floats | Integers, y: Floats, largest: int) -> list[Spec]:
    jaccard = clusters.jaccard
    kinds = (
        jaccard > RECOVERED,
        (jaccard > DISSOLVED) & (jaccard <= RECOVERED),
        jaccard <= DISSOLVED,
    )
    sizes = 5 + (largest - 5) * np.sqrt(clusters.size / clusters.size.max())
    return [
        {
            "type": "scatter",
            "x": x[chosen],
            "y": y[chosen],
            "text": [f"{size:,.0f}" for size in clusters.size[chosen]],
            "customdata": np.column_stack(clusters)[chosen],
            "name": name,
            "mode": "markers",
            "marker": {"size": sizes[chosen], "color": colour, "symbol": symbol, "opacity": 0.9},
            "hovertemplate": "k = %{customdata[0]}, cluster %{customdata[1]}<br>"
            "leaves: %{customdata[2]:,}<br>Jaccard: %{customdata[3]:.3f}<extra></extra>",
        }
        for chosen, (name, colour, symbol) in zip(kinds, _VERDICTS, strict=True)
        if chosen.any()
    ]


def _roomy_axis(levels: Integers) -> Spec:
    axis = level_axis(levels)
    low, high = axis["range"]
    margin = 0.02 * (high - low)
    return axis | {"range": [low - margin, high + margin]}


def _highlight(view: Study, levels: Integers) -> list[Spec]:
    k = int(view.levels[view.focus])
    column = {"type": "rect", "x0": k - 0.4, "x1": k + 0.4, "yref": "paper", "y0": 0, "y1": 1}
    look = {"fillcolor": faded(MUTED, 0.12), "line": {"width": 0}, "layer": "below"}
    legend = {"showlegend": True, "name": f"suggested, k = {k}"}
    return [column | look | legend] * (view.is_suggested and k in levels)
