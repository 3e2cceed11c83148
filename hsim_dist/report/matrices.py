"""All the trees at once: as a matrix with a slider over k, and as points on a plane."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsim_dist.analysis.comparison.summary import Comparison
from hsim_dist.analysis.comparison.view import ComparisonView, Excerpt, TreeMap, matrix_order
from hsim_dist.analysis.view import Groups, names_in
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.options import NameList
from hsim_dist.report.curves import value_range
from hsim_dist.report.style import (
    COLOURS,
    INK,
    MUTED,
    PALETTES,
    SYMBOLS,
    Figure,
    Spec,
    figure,
    grouping_attributes,
    groups_by,
    labels,
    plain,
    shades,
    strip,
    strip_axis,
    titled,
    with_slider,
)
from hsim_dist.report.wording import counted, level_span, listed, printable, thinning

_MOST_NUMBERED, _MOST_NAMED = 14, 45
_STRIP_SHARE, _LEGEND_PIXELS = 0.035, 130


def heatmap(view: ComparisonView, excerpt: Excerpt, by: NameList | None = None) -> Figure:
    """`by` names the attributes that get a bar of colour: by default, those with few values."""
    measure, (rows, columns) = view.measure(excerpt.metric), matrix_order(view, excerpt)
    trees, values = excerpt.rows[rows], excerpt.values[:, rows][:, :, columns].astype(np.float32)
    names_a = labels(view.names(trees), 28)
    names_b = labels(view.names(excerpt.columns[columns], "tree_b"), 28)
    by = grouping_attributes(view.result, "tree_a")[: len(PALETTES)] if by is None else names_in(by)
    strips, first = _strips(view, by, trees, names_a), _first_shown(view, excerpt)
    is_numbered = max(values.shape[1:]) <= _MOST_NUMBERED
    layers = [
        {
            "type": "heatmap",
            "z": layer,
            "x": names_b,
            "y": names_a,
            "visible": at == first,
            "coloraxis": "coloraxis",
            "hoverongaps": False,
            "hovertemplate": "%{y}<br>vs %{x}<br>%{z:.3f}<extra></extra>",
            **(_numbers(excerpt.values) if is_numbered else {}),
        }
        for at, layer in enumerate(values)
    ]
    low, high = value_range(measure, [values])
    layout: Spec = _frame(view, names_a, names_b, len(by)) | {
        "coloraxis": {
            "cmin": low,
            "cmax": high,
            "colorscale": shades(reverse=measure.is_distance, under_text=is_numbered),
            "colorbar": {
                "title": {"text": plain(measure.title), "side": "right", "font": {"size": 13}},
                "thickness": 14,
                "outlinewidth": 0,
            },
        },
        "plot_bgcolor": "#d5d8dc" if np.isnan(values).any() else "white",
    }
    where = (
        "between whole trees"
        if view.height is None or measure.whole_tree
        else f"at height {view.height:g}"
    )
    titles = [f"{measure.title} {where}"]
    if excerpt.levels is not None:
        titles = [f"{measure.title} at k = {k:,}" for k in excerpt.levels]
        layout = with_slider(layout, excerpt.levels, titles, first, len(strips))
    return figure(
        layers + strips,
        titles[first],
        _notes(view, excerpt, by),
        _on_narrow_screens(view, trees, names_a),
        {"heatmap": {"texttemplate": ""}} if len(columns) > 4 else {},
        **layout,
    )


def thinned_trees(view: ComparisonView, excerpt: Excerpt) -> str:
    if not view.against:
        return thinning(len(excerpt.rows), view.shape[0], "trees")
    rows = thinning(len(excerpt.rows), view.shape[0], "rows")
    return f"{rows} {thinning(len(excerpt.columns), view.shape[1], 'columns')}".strip()


def _notes(view: ComparisonView, excerpt: Excerpt, by: list[str]) -> list[str]:
    notes = ["Darker is closer; like trees sit together."]
    if by:
        notes.append(f"Beside the rows: {listed([printable(name) for name in by], len(by))}.")
    if not view.measure(excerpt.metric).symmetric:
        notes.append("Rows are scored against columns as the classes.")
    if np.isnan(excerpt.values).any():
        notes.append("Grey is undefined.")
    notes.append(thinned_trees(view, excerpt))
    if excerpt.levels is not None and (view.asked is None or len(excerpt.levels) > 1):
        notes.append(thinning(len(excerpt.levels), len(view.levels), "levels"))
    return notes


def _numbers(values: Floats) -> Spec:
    largest = np.abs(np.nan_to_num(values)).max()
    is_count = largest > 1 and not np.nan_to_num(values % 1).any()
    digits = ",.0f" if is_count else ".3~r" if largest >= 10 else ".2f"
    font = {"size": 11, "color": "black"}
    return {"texttemplate": f"%{{z:{digits}}}", "textfont": font, "xgap": 1, "ygap": 1}


def _strips(view: ComparisonView, by: list[str], trees: Integers, rows: list[str]) -> list[Spec]:
    row_of_tree = np.full(view.shape[0], -1)
    row_of_tree[trees] = np.arange(len(trees))
    return [
        bar
        for number, name in enumerate(by)
        for bar in strip(
            groups_by(view.result, "tree_a", name), row_of_tree, rows, "y", number, number
        )
    ]


def _first_shown(view: ComparisonView, excerpt: Excerpt) -> int:
    if excerpt.levels is None or view.focus is None:
        return 0
    return int(np.abs(excerpt.levels - view.levels[view.focus]).argmin())


def _frame(view: ComparisonView, rows: list[str], columns: list[str], strips: int) -> Spec:
    """The axes and the sizes. Cells come out about square."""
    height, width = (
        int(np.clip(44 * len(names), 240, 440 if len(names) <= _MOST_NUMBERED else 560))
        for names in (rows, columns)
    )
    left, slanted = (
        min(7 * max(map(len, names)), 190) if len(names) <= _MOST_NAMED else 0
        for names in (rows, columns)
    )
    below, share = 44 + int(0.68 * slanted), min(_STRIP_SHARE * strips, 0.5)
    across = "Tree of the second ensemble" if view.against else "Tree"
    layout: Spec = {
        "xaxis": _tree_axis(across, columns) | {"tickangle": -45, "domain": [1.1 * share, 1]},
        "yaxis": _tree_axis("Tree", rows) | {"range": [len(rows) - 0.5, -0.5]},
        "margin": {"b": below},
        "height": height + below,
        "width": max(int(width * (1 + share)) + left + 170, 600),
    }
    if not strips:
        return layout
    return layout | {
        "xaxis2": strip_axis(strips, (0, share)),
        "yaxis": layout["yaxis"] | {"anchor": "x2"},
        "legend": {"xref": "container", "x": 1, "xanchor": "right", "itemclick": False},
        "width": layout["width"] + _LEGEND_PIXELS,
    }


def _tree_axis(title: str, names: list[str]) -> Spec:
    axis: Spec = {"type": "category", "categoryarray": names, "showgrid": False, "showline": False}
    axis["tickcolor"] = "white"
    if len(names) > _MOST_NAMED:
        return titled(f"{title} ({len(names)} shown)", showticklabels=False, ticks="", **axis)
    return titled(title, dtick=1, tickfont={"size": 12 if len(names) <= 25 else 10}, **axis)


def _on_narrow_screens(view: ComparisonView, trees: Integers, rows: list[str]) -> Spec:
    """The columns lose their names, and the rows keep short ones."""
    are_named = len(rows) <= _MOST_NAMED
    short = {"tickmode": "array", "tickvals": rows, "ticktext": labels(view.names(trees), 22)}
    across = "Tree of the second ensemble" if view.against else "Tree, in the rows' order"
    return {
        "xaxis": titled(across, showticklabels=False),
        "yaxis": short | {"tickfont": {"size": 10}} if are_named else {},
        "margin": {"b": 36},
        "height": 36 + (max(13 * len(rows), 200) if are_named else 280),
    }


_FONT_SIZE, _LINE, _GAP, _DOT = 11, 17, 13, 7
_RISES = sorted(range(-8 * _LINE, 8 * _LINE + 1, _LINE // 2), key=abs)


class _Box(NamedTuple):
    """In pixels from the middle of the plot."""

    left: float
    right: float
    y: float

    def meets(self, other: "_Box") -> bool:
        return self.left < other.right and other.left < self.right and abs(self.y - other.y) < _LINE


def name_tags(
    points: Floats, pixels: Floats, named: Integers, names: Sequence[str], side: int
) -> list[Spec]:
    """Annotations for a square plot of `side` pixels, with the points at `pixels` from its middle.

    A name takes the nearest free spot beside its point, and is left out if there is none.
    """
    taken, tags = [_Box(x - _DOT, x + _DOT, y) for x, y in pixels], []
    # In a crowd, only a line tells which point a name belongs to.
    rises = _RISES if len(named) == len(points) else _RISES[5:]
    for at in named:
        (x, y), width = pixels[at], _width(names[at])
        inwards = 1 if x <= 0 else -1
        for rise, way in ((rise, way) for rise in rises for way in (-inwards, inwards)):
            left, right = sorted((x + _GAP * way, x + (_GAP + width) * way))
            box = _Box(left, right, y + rise)
            is_inside = max(-left, right, abs(box.y) + _LINE / 2) < side / 2
            if is_inside and not any(map(box.meets, taken)):
                taken.append(box)
                tags.append(_tag(points[at], names[at], way, rise))
                break
    return tags


def _width(name: str) -> float:
    """On the generous side, as the font is the browser's."""
    ems = sum(
        0.56 if letter.isascii() and letter not in "mw@%" and not letter.isupper() else 1
        for letter in name
    )
    return _FONT_SIZE * ems + 8


def _tag(point: Floats, name: str, way: int, rise: int) -> Spec:
    return {
        "x": float(point[0]),
        "y": float(point[1]),
        "text": plain(name),
        "font": {"size": _FONT_SIZE, "color": MUTED},
        "bgcolor": "rgba(255,255,255,0.7)",
        "xanchor": "left" if way > 0 else "right",
        "ax": _GAP * way,
        "ay": -rise,
        "arrowcolor": MUTED,
        "arrowwidth": 0.6,
        "arrowhead": 0,
        "standoff": 6,
    }


_MOST_NAMED_POINTS = 20
# The plot's height. It is at least as wide, so this sets the scale by which names are placed.
_SIDE, _NARROW_SIDE = 460, 280
# The room that the axis takes below it.
_BELOW, _NARROW_BELOW = 56, 43


def tree_map(view: Comparison, attribute: str | None = None) -> Figure:
    if (found := view.tree_map) is None:
        raise InputError("A map needs at least three trees that were compared with each other.")
    excerpt = view.excerpt
    trees, points = found.trees, found.points
    groups, names = groups_by(view.result, "tree_a", attribute), view.names(trees)
    typical = np.flatnonzero(np.isin(trees, view.ranking(excerpt.metric)[:1]))
    far = np.flatnonzero(np.isin(trees, view.outliers(excerpt.metric)[:3]))
    named = np.arange(len(trees)) if len(trees) <= _MOST_NAMED_POINTS else np.union1d(typical, far)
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
        _map_notes(view, excerpt, found),
        sized(_NARROW_SIDE, _NARROW_BELOW),
        xaxis=titled(across, range=ranges[0]),
        yaxis=titled(up, range=ranges[1], scaleanchor="x"),
        legend=titled(printable(groups.attribute, 20)),
        showlegend=True,
        **sized(_SIDE, _BELOW),
    )


def _dots(points: Floats, names: list[str], groups: Groups) -> list[Spec]:
    are_few = len(points) <= _MOST_NAMED_POINTS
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


def _map_notes(view: ComparisonView, excerpt: Excerpt, found: TreeMap) -> list[str]:
    label = view.measure(excerpt.metric).label
    notes = [
        f"Classical scaling of the {label}{_levels_text(view, excerpt)}.",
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
