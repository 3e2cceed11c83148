"""The trees as points on a plane."""

import numpy as np

from hsim_dist.analysis.attributes import Groups
from hsim_dist.analysis.comparison.arrangement import TreeMap
from hsim_dist.analysis.comparison.excerpt import Excerpt
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.arrays import Floats
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.attributes import groups_by
from hsim_dist.report.comparison.heatmap import thinned_trees
from hsim_dist.report.comparison.name_tags import name_tags
from hsim_dist.report.style import COLOURS, INK, SYMBOLS, Figure, Spec, figure, labels, titled
from hsim_dist.report.wording import counted, level_span, printable

_MOST_NAMED = 20
# The plot's height. It is at least as wide, so this sets the scale by which names are placed.
_SIDE, _NARROW_SIDE = 460, 280
# The room that the axis takes below it.
_BELOW, _NARROW_BELOW = 56, 43


def tree_map(
    view: ComparisonView, excerpt: Excerpt, found: TreeMap, attribute: str | None = None
) -> Figure:
    trees, points = found.trees, found.points
    groups, names = groups_by(view.result, "tree_a", attribute), view.names(trees)
    typical = np.flatnonzero(np.isin(trees, view.ranking(excerpt.metric)[:1]))
    far = np.flatnonzero(np.isin(trees, view.outliers(excerpt.metric)[:3]))
    named = np.arange(len(trees)) if len(trees) <= _MOST_NAMED else np.union1d(typical, far)
    traces = _dots(points, labels(names), groups._replace(numbers=groups.numbers[trees]))
    traces += [_ring(points[at]) for at in typical]
    span = 1.3 * max(np.ptp(points, axis=0).max(), 1e-6)
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    ranges = (middle[:, None] + [-span / 2, span / 2]).tolist()
    across, up = (
        f"Axis {at + 1} ({part:.0%} of the spread)" for at, part in enumerate(found.spread)
    )

    def sized(side: int, below: int) -> Spec:
        pixels, short = (points - middle) * side / span, [printable(name, 30) for name in names]
        tags = name_tags(points, pixels, named, short, side)
        return {"annotations": tags, "height": side + below, "margin": {"b": below}}

    return figure(
        traces,
        "Map of the trees: near means alike",
        _notes(view, excerpt, found),
        sized(_NARROW_SIDE, _NARROW_BELOW),
        xaxis=titled(across, range=ranges[0]),
        yaxis=titled(up, range=ranges[1], scaleanchor="x"),
        legend=titled(printable(groups.attribute, 20)),
        showlegend=True,
        **sized(_SIDE, _BELOW),
    )


def _dots(points: Floats, names: list[str], groups: Groups) -> list[Spec]:
    are_few = len(points) <= _MOST_NAMED
    return [
        {
            "type": "scatter",
            "x": points[members, 0],
            "y": points[members, 1],
            "text": [names[at] for at in members],
            "name": label,
            "mode": "markers",
            "marker": {
                "size": 13 if are_few else 8,
                "color": COLOURS[group],
                "symbol": SYMBOLS[group],
                "opacity": 0.9 if are_few else 0.75,
                "line": {"color": "white", "width": 0.8},
            },
            "showlegend": bool(groups.attribute),
            "hovertemplate": "%{text}<extra></extra>",
        }
        for group, label in enumerate(labels(groups.labels, 20))
        if len(members := np.flatnonzero(groups.numbers == group))
    ]


def _ring(point: Floats) -> Spec:
    return {
        "type": "scatter",
        "x": point[:1],
        "y": point[1:],
        "name": "most typical tree",
        "mode": "markers",
        "marker": {"symbol": "circle-open", "size": 22, "color": INK, "line": {"width": 1.5}},
        "hoverinfo": "skip",
    }


def _notes(view: ComparisonView, excerpt: Excerpt, found: TreeMap) -> list[str]:
    notes = [
        f"Classical scaling of the {METRICS[excerpt.metric].label}{_levels_text(view, excerpt)}.",
        thinned_trees(view, excerpt),
    ]
    if left_out := len(excerpt.rows) - len(found.trees):
        notes.append(f"Left out as undefined: {counted(left_out, 'tree')}.")
    if found.has_gaps:
        notes.append("Undefined pairs are given the mean distance.")
    return notes


def _levels_text(view: ComparisonView, excerpt: Excerpt) -> str:
    if (levels := excerpt.levels) is None:
        return ""
    if len(levels) == 1:
        return f" at {level_span(levels)}"
    thinned = ", thinned to favour coarse cuts" if len(levels) < len(view.levels) else ""
    return f", averaged over {len(levels)} levels ({level_span(levels)}{thinned})"
