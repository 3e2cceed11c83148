"""The trees as points on a plane."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.report.attributes import groups_by
from hsim_dist.report.comparison.arrangement import classical_scaling, squared_distances
from hsim_dist.report.comparison.sample import Sample
from hsim_dist.report.comparison.view import Comparison, outliers
from hsim_dist.report.measures import MEASURES
from hsim_dist.report.reading import closest_first
from hsim_dist.report.style import (
    COLOURS,
    INK,
    MUTED,
    SYMBOLS,
    Figure,
    Spec,
    figure,
    labels,
    titled,
)
from hsim_dist.report.wording import counted, level_span

_MOST_NAMED = 20
_RISES = sorted(range(-140, 141, 14), key=abs)


def can_be_mapped(view: Comparison, sample: Sample) -> bool:
    return not view.against and len(_placed(sample)[0]) >= 3


def tree_map(view: Comparison, sample: Sample, attribute: str | None = None) -> Figure:
    if not can_be_mapped(view, sample):
        raise InputError("A map needs at least three trees that were compared with each other.")
    measure, (trees, squared) = MEASURES[sample.metric], _placed(sample)
    points, shares = classical_scaling(squared)
    groups = groups_by(view.result, "tree_a", attribute)
    names = labels([view.names[tree] for tree in trees])
    are_few = len(trees) <= _MOST_NAMED
    traces = [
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
        for group, label in enumerate(labels(groups.labels))
        if len(members := np.flatnonzero(groups.of_tree[trees] == group))
    ]
    means = view.tree_means(sample.metric, sample.place)
    typical = np.flatnonzero(np.isin(trees, closest_first(means, measure.sign)[:1]))
    far = np.flatnonzero(np.isin(trees, outliers(means, measure.sign)[:3]))
    named = np.arange(len(trees)) if are_few else np.union1d(typical, far)
    traces += [_ring(points[typical])] * len(typical)
    left_out = len(sample.rows) - len(trees)
    notes = [
        f"Classical scaling of the {measure.label}{_levels_text(sample)}.",
        sample.thinned_trees,
        f"Left out as undefined: {counted(left_out, 'tree')}." * bool(left_out),
        "Undefined pairs are given the mean distance." * bool(np.isnan(squared).any()),
    ]
    # A pixel is as long on both axes; the plot is about 1.5 times as wide as it is high.
    height = max(np.ptp(points[:, 1]) * 1.25, np.ptp(points[:, 0]), 1e-6)
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    spans = middle[:, None] + np.outer([1.5, 1], [-height / 2, height / 2])
    across, up = (f"Axis {at + 1} ({share:.0%} of the spread)" for at, share in enumerate(shares))
    return figure(
        traces,
        "Map of the trees: near means alike",
        notes,
        xaxis=titled(across, range=spans[0].tolist()),
        yaxis=titled(up, range=spans[1].tolist(), scaleanchor="x"),
        annotations=_name_tags(points, named, names, 440 / height),
        legend=titled(groups.attribute),
        showlegend=True,
        height=500,
    )


def _placed(sample: Sample) -> tuple[Integers, Floats]:
    squared = squared_distances(sample.values, MEASURES[sample.metric])
    kept = np.flatnonzero(np.count_nonzero(~np.isnan(squared), axis=1) > 1)
    return sample.rows[kept], squared[np.ix_(kept, kept)]


def _levels_text(sample: Sample) -> str:
    if sample.levels is None:
        return ""
    if len(sample.levels) == 1:
        return f" at {level_span(sample.levels)}"
    thinned = ", thinned to favour coarse cuts" * bool(sample.thinned_levels)
    return f", averaged over {len(sample.levels)} levels ({level_span(sample.levels)}{thinned})"


def _ring(point: Floats) -> Spec:
    return {
        "type": "scatter",
        "x": point[:, 0],
        "y": point[:, 1],
        "name": "most typical tree",
        "mode": "markers",
        "marker": {"symbol": "circle-open", "size": 22, "color": INK, "line": {"width": 1.5}},
        "hoverinfo": "skip",
    }


def _name_tags(points: Floats, named: Integers, names: list[str], scale: float) -> list[Spec]:
    """Each name goes to the nearest spot beside its point that covers no other name or point."""
    pixels = points * scale
    taken = [(x - 7, x + 7, y) for x, y in pixels]
    # In a crowd, only a line tells which point a name belongs to.
    rises = _RISES if len(named) == len(points) else _RISES[3:]
    tags = []
    for at in named:
        (x, y), width = pixels[at], 6 * len(names[at])
        inwards = 1 if x <= pixels[:, 0].mean() else -1
        for rise, side in ((r, s) for r in rises for s in (inwards, -inwards)):
            left, right = sorted((x + 14 * side, x + (14 + width) * side))
            if not any(a < right and left < b and abs(y + rise - c) < 13 for a, b, c in taken):
                break
        taken.append((left, right, y + rise))
        tags.append(
            {
                "x": points[at, 0],
                "y": points[at, 1],
                "text": names[at],
                "font": {"size": 11, "color": MUTED},
                "bgcolor": "rgba(255,255,255,0.7)",
                "xanchor": "left" if side > 0 else "right",
                "ax": 13 * side,
                "ay": -rise,
                "arrowcolor": MUTED if rise else "rgba(0,0,0,0)",
                "arrowwidth": 0.6,
                "arrowhead": 0,
                "standoff": 6,
            }
        )
    return tags
