"""All the trees at once: as a matrix with a slider over k, and as points on a plane."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsim_dist.analysis.comparison import Comparison
from hsim_dist.analysis.matrices import ComparisonView, Excerpt, TreeMap, matrix_order
from hsim_dist.analysis.view import Groups, names_in
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.options import NameList
from hsim_dist.report.curves import value_range
from hsim_dist.report.style import (
    COLOURS,
    GRID,
    INK,
    MUTED,
    PALETTES,
    SHADES,
    SYMBOLS,
    UNDEFINED,
    Figure,
    Spec,
    category_axis,
    cells,
    colour_axis,
    figure,
    grouping_attributes,
    groups_by,
    labels,
    plain,
    points,
    strip,
    strips_beside,
    titled,
)
from hsim_dist.report.wording import counted, level_span, listed, printable, thinning

_MOST_NUMBERED, _MOST_NAMED = 14, 45
_STRIP_SHARE, _LEGEND_PIXELS, _SLIDER_PIXELS = 0.035, 130, 84


def heatmap(view: ComparisonView, excerpt: Excerpt, by: NameList | None = None) -> Figure:
    """Draw the matrix. The attributes in `by`, or else those with few values, get a strip each."""
    measure, (rows, columns) = view.measure(excerpt.metric), matrix_order(view, excerpt)
    trees, values = excerpt.rows[rows], excerpt.values[:, rows][:, :, columns].astype(np.float32)
    names_a = labels(view.names(trees), 28)
    names_b = labels(view.names(excerpt.columns[columns], "tree_b"), 28)
    by = grouping_attributes(view.result, "tree_a")[: len(PALETTES)] if by is None else names_in(by)
    row_of_tree, strips = np.full(view.shape[0], -1), []
    row_of_tree[trees] = np.arange(len(trees))
    for at, name in enumerate(by):
        strips += strip(groups_by(view.result, "tree_a", name), row_of_tree, names_a, "y", at, at)
    first = 0
    if excerpt.levels is not None and view.focus is not None:
        first = int(np.abs(excerpt.levels - view.levels[view.focus]).argmin())
    numbers = _numbers(excerpt.values) if max(values.shape[1:]) <= _MOST_NUMBERED else {}
    hover = "%{y}<br>vs %{x}<br>%{z:.3f}"
    layers = [
        cells(layer, names_a, names_b, hover) | numbers | {"visible": at == first}
        for at, layer in enumerate(values)
    ]
    # Black numbers can be read only on the paler shades.
    colours = (SHADES[:5] if numbers else SHADES)[:: measure.sign]
    layout: Spec = _frame(view, names_a, names_b, len(by)) | {
        "coloraxis": colour_axis(measure.title, *value_range(measure, [values]), colours),
        "plot_bgcolor": UNDEFINED if np.isnan(values).any() else "white",
    }
    is_whole = view.height is None or measure.whole_tree
    where = "between whole trees" if is_whole else f"at height {view.height:g}"
    titles = [f"{measure.title} {where}"]
    if excerpt.levels is not None:
        titles = [f"{measure.title} at k = {k:,}" for k in excerpt.levels]
        layout = _with_slider(layout, excerpt.levels, titles, first, len(strips))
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


def _with_slider(
    layout: Spec, levels: Integers, titles: Sequence[str], first: int, fixed_traces: int
) -> Spec:
    """Add a slider over the levels below the layout's bottom margin.

    The figure has one trace for each level, and then `fixed_traces` that are always shown.
    """
    if len(levels) < 2:
        return layout
    steps = [
        {
            "label": f"{k:,}",
            "value": str(k),
            "method": "update",
            "args": [
                {"visible": [other == at for other in range(len(levels))] + [True] * fixed_traces},
                {"title.text": plain(titles[at])},
            ],
        }
        for at, k in enumerate(levels)
    ]
    slider = {
        "steps": steps,
        "active": first,
        "currentvalue": {"prefix": "Number of clusters, k = "},
        "pad": {"t": layout["margin"]["b"] + 10},
        "bgcolor": GRID,
        "bordercolor": MUTED,
        "tickcolor": MUTED,
        "minorticklen": 0,
        "ticklen": 4,
    }
    return layout | {
        "sliders": [slider],
        "margin": layout["margin"] | {"b": layout["margin"]["b"] + _SLIDER_PIXELS},
        "height": layout["height"] + _SLIDER_PIXELS,
        "meta": {"slider_height": _SLIDER_PIXELS},
    }


def _frame(view: ComparisonView, rows: list[str], columns: list[str], strips: int) -> Spec:
    """Lay out the axes and the sizes, so that cells come out about square."""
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
        "xaxis": _tree_axis(across, columns) | {"tickangle": -45},
        "yaxis": _tree_axis("Tree", rows) | {"range": [len(rows) - 0.5, -0.5]},
        "margin": {"b": below},
        "height": height + below,
        "width": max(int(width * (1 + share)) + left + 170, 600),
    }
    if strips:
        strips_beside(layout, strips, (0, share), (1.1 * share, 1))
        layout["legend"] = {"xref": "container", "x": 1, "xanchor": "right", "itemclick": False}
        layout["width"] += _LEGEND_PIXELS
    return layout


def _tree_axis(title: str, names: list[str]) -> Spec:
    axis = category_axis(names) | {"tickcolor": "white"}
    if len(names) > _MOST_NAMED:
        return titled(f"{title} ({len(names)} shown)", showticklabels=False, ticks="", **axis)
    return titled(title, dtick=1, tickfont={"size": 12 if len(names) <= 25 else 10}, **axis)


def _on_narrow_screens(view: ComparisonView, trees: Integers, rows: list[str]) -> Spec:
    """Take the names from the columns, and leave the rows short ones."""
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
    """A line of text, in pixels from the middle of the plot."""

    left: float
    right: float
    y: float

    def meets(self, other: "_Box") -> bool:
        return self.left < other.right and other.left < self.right and abs(self.y - other.y) < _LINE


def _name_tags(
    coordinates: Floats, pixels: Floats, named: Integers, names: Sequence[str], side: int
) -> list[Spec]:
    """Name points in a square plot of `side` pixels, where they lie at `pixels` from its middle.

    A name takes the nearest free spot beside its point, and is left out if there is none.
    """
    taken, tags = [_Box(x - _DOT, x + _DOT, y) for x, y in pixels], []
    # In a crowd, only a line tells which point a name belongs to.
    rises = _RISES if len(named) == len(coordinates) else _RISES[5:]
    for at in named:
        (x, y), width = pixels[at], _width(names[at])
        inwards = 1 if x <= 0 else -1
        for rise, way in ((rise, way) for rise in rises for way in (-inwards, inwards)):
            left, right = sorted((x + _GAP * way, x + (_GAP + width) * way))
            box = _Box(left, right, y + rise)
            is_inside = max(-left, right, abs(box.y) + _LINE / 2) < side / 2
            if is_inside and not any(map(box.meets, taken)):
                taken.append(box)
                tags.append(_tag(coordinates[at], names[at], way, rise))
                break
    return tags


def _width(name: str) -> float:
    """Estimate a name's pixels generously, as the font is the browser's."""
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
    trees, coordinates = found.trees, found.points
    groups, names = groups_by(view.result, "tree_a", attribute), view.names(trees)
    typical = np.flatnonzero(np.isin(trees, view.ranking(excerpt.metric)[:1]))
    far = np.flatnonzero(np.isin(trees, view.outliers(excerpt.metric)[:3]))
    named = np.arange(len(trees)) if len(trees) <= _MOST_NAMED_POINTS else np.union1d(typical, far)
    traces = _dots(coordinates, labels(names), groups._replace(numbers=groups.numbers[trees]))
    ring = {"symbol": "circle-open", "size": 22, "color": INK, "line": {"width": 1.5}}
    traces += [points([x], [y], "most typical tree", ring) for x, y in coordinates[typical]]
    span = 1.3 * max(np.ptp(coordinates, axis=0).max(), 1e-6)
    middle = (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2
    ranges = (middle[:, None] + [-span / 2, span / 2]).tolist()
    across, up = (
        f"Axis {at + 1} ({part:.0%} of the spread)" for at, part in enumerate(found.spread)
    )

    def sized(side: int, below: int) -> Spec:
        pixels, short = (
            (coordinates - middle) * side / span,
            [printable(name, 30) for name in names],
        )
        tags = _name_tags(coordinates, pixels, named, short, side)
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


def _dots(coordinates: Floats, names: list[str], groups: Groups) -> list[Spec]:
    size, opacity = (13, 0.9) if len(names) <= _MOST_NAMED_POINTS else (8, 0.75)
    marker = {"size": size, "opacity": opacity, "line": {"color": "white", "width": 0.8}}
    return [
        points(
            coordinates[members, 0],
            coordinates[members, 1],
            label,
            marker | {"color": COLOURS[group], "symbol": SYMBOLS[group]},
            "%{text}",
            text=[names[at] for at in members],
            showlegend=bool(groups.attribute),
        )
        for group, label in enumerate(labels(groups.labels, 20))
        if len(members := np.flatnonzero(groups.numbers == group))
    ]


def _map_notes(view: ComparisonView, excerpt: Excerpt, found: TreeMap) -> list[str]:
    method, levels = (
        f"Classical scaling of the {view.measure(excerpt.metric).label}",
        excerpt.levels,
    )
    if levels is not None and len(levels) == 1:
        method += f" at {level_span(levels)}"
    elif levels is not None:
        thinned = ", thinned to favour coarse cuts" if len(levels) < len(view.levels) else ""
        method += f", averaged over {len(levels)} levels ({level_span(levels)}{thinned})"
    notes = [f"{method}.", thinned_trees(view, excerpt)]
    if left_out := len(excerpt.rows) - len(found.trees):
        notes.append(f"Left out as undefined: {counted(left_out, 'tree')}.")
    if found.has_gaps:
        notes.append("Undefined pairs are given the mean distance.")
    return notes
