"""The tree-by-tree matrix, with the trees' attributes beside it and a slider over k."""

import numpy as np

from hsim_dist.analysis.comparison.arrangement import matrix_order
from hsim_dist.analysis.comparison.excerpt import Excerpt
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.reading import names_in
from hsim_dist.arrays import Floats, Integers
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.options import NameList
from hsim_dist.report.attributes import grouping_attributes, groups_by
from hsim_dist.report.curves import value_range
from hsim_dist.report.slider import with_slider
from hsim_dist.report.strips import PALETTES, strip, strip_axis
from hsim_dist.report.style import Figure, Spec, figure, labels, plain, shades, titled
from hsim_dist.report.wording import listed, printable, thinning

_MOST_NUMBERED, _MOST_NAMED = 14, 45
_STRIP_SHARE, _LEGEND_PIXELS = 0.035, 130


def heatmap(view: ComparisonView, excerpt: Excerpt, by: NameList | None = None) -> Figure:
    """`by` names the attributes that get a bar of colour: by default, those with few values."""
    measure, (rows, columns) = METRICS[excerpt.metric], matrix_order(view, excerpt)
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
    layout = _frame(view, names_a, names_b, len(by)) | {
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
    titles = [f"{measure.title} between whole trees"]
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
    if not METRICS[excerpt.metric].symmetric:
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
