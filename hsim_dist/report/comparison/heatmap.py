"""The tree-by-tree matrix, with a slider over k."""

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.report.comparison.arrangement import (
    order_by_distance,
    order_by_profile,
    squared_distances,
)
from hsim_dist.report.comparison.sample import Sample
from hsim_dist.report.comparison.view import Comparison
from hsim_dist.report.curves import value_range
from hsim_dist.report.measures import MEASURES
from hsim_dist.report.reading import defined_mean
from hsim_dist.report.style import GRID, MUTED, Figure, Spec, figure, labels, plain, shades, titled

_MOST_NUMBERED, _MOST_NAMED = 14, 45
_SLIDER_HEIGHT = 84


def heatmap(view: Comparison, sample: Sample) -> Figure:
    measure = MEASURES[sample.metric]
    rows, columns = _orders(view, sample)
    names_a = labels([view.names[tree] for tree in sample.rows[rows]], 28)
    names_b = labels([view.names_b[tree] for tree in sample.columns[columns]], 28)
    values = sample.values[:, rows][:, :, columns].astype(np.float32)
    longest, first = max(len(rows), len(columns)), _first_shown(view, sample)
    digits = ",.0f" if sample.metric == "robinson_foulds" else ".2f"
    digits = ".3~r" if sample.metric == "fowlkes_mallows_z" else digits
    numbers = {"texttemplate": f"%{{z:{digits}}}", "textfont": {"size": 11}, "xgap": 1, "ygap": 1}
    traces = [
        {
            "type": "heatmap",
            "z": layer,
            "x": names_b,
            "y": names_a,
            "visible": at == first,
            "coloraxis": "coloraxis",
            "hoverongaps": False,
            "hovertemplate": "%{y}<br>vs %{x}<br>%{z:.3f}<extra></extra>",
            **(numbers if longest <= _MOST_NUMBERED else {}),
        }
        for at, layer in enumerate(values)
    ]
    titles = [f"{measure.title} between whole trees"]
    if sample.levels is not None:
        titles = [f"{measure.title} at k = {k:,}" for k in sample.levels]
    low, high = value_range(measure, [values])
    notes = [
        "Darker is closer; like trees sit together.",
        "Rows are scored against columns as the classes." * (sample.metric == "purity"),
        "Grey is undefined." * bool(np.isnan(values).any()),
        sample.thinned_trees,
        sample.thinned_levels,
    ]
    size, below = _size(names_a, names_b, _SLIDER_HEIGHT * (len(values) > 1))
    return figure(
        traces,
        titles[first],
        notes,
        xaxis=_tree_axis("Tree of the second ensemble" if view.against else "Tree", names_b)
        | {"tickangle": -45},
        yaxis=_tree_axis("Tree", names_a)
        | {"autorange": "reversed"}
        | ({"scaleanchor": "x"} if len(rows) == len(columns) else {}),
        coloraxis={
            "cmin": low,
            "cmax": high,
            "colorscale": shades(reverse=measure.is_distance),
            "colorbar": {
                "title": {"text": plain(measure.title), "side": "right", "font": {"size": 13}},
                "thickness": 14,
                "outlinewidth": 0,
            },
        },
        plot_bgcolor="#d5d8dc" if np.isnan(values).any() else "white",
        sliders=[_slider(sample.levels, titles, first, below + 10)]
        if sample.levels is not None and len(values) > 1
        else [],
        **size,
    )


def _size(rows: list[str], columns: list[str], slider_height: int) -> tuple[Spec, int]:
    """The layout's measures, and the pixels between the matrix and the slider."""
    height, width = (
        int(np.clip(44 * len(names), 240, 440 if len(names) <= _MOST_NUMBERED else 560))
        for names in (rows, columns)
    )
    left, slanted = (
        min(7 * max(map(len, names)), 190) * (len(names) <= _MOST_NAMED)
        for names in (rows, columns)
    )
    below = 44 + int(0.68 * slanted)
    return {
        "margin": {"b": below + slider_height},
        "height": height + below + slider_height,
        "width": max(width + left + 170, 600),
        # The page's save button takes the slider's room away again.
        "meta": {"slider_height": slider_height},
    }, below


def _orders(view: Comparison, sample: Sample) -> tuple[Integers, Integers]:
    """One order for all levels, so that a cell stays put as the slider moves."""
    if view.against:
        mean = defined_mean(sample.values)
        return order_by_profile(mean), order_by_profile(mean.T)
    order = order_by_distance(squared_distances(sample.values, MEASURES[sample.metric]))
    return order, order


def _first_shown(view: Comparison, sample: Sample) -> int:
    if sample.levels is None or (peak := view.peak(view.per_level[0])) is None:
        return 0
    return int(np.abs(sample.levels - view.levels[peak]).argmin())


def _tree_axis(title: str, names: list[str]) -> Spec:
    axis = {"type": "category", "constrain": "domain", "showgrid": False, "showline": False}
    axis["tickcolor"] = "white"
    if len(names) > _MOST_NAMED:
        return titled(f"{title} ({len(names)} shown)", showticklabels=False, ticks="", **axis)
    return titled(title, dtick=1, tickfont={"size": 12 if len(names) <= 25 else 10}, **axis)


def _slider(levels: Integers, titles: list[str], first: int, pixels_down: int) -> Spec:
    steps = [
        {
            "label": f"{k:,}",
            "method": "update",
            "args": [
                {"visible": [other == at for other in range(len(titles))]},
                {"title.text": plain(titles[at])},
            ],
        }
        for at, k in enumerate(levels)
    ]
    return {
        "steps": steps,
        "active": first,
        "currentvalue": {"prefix": "Number of clusters, k = "},
        "pad": {"t": pixels_down},
        "bgcolor": GRID,
        "bordercolor": MUTED,
        "tickcolor": MUTED,
        "minorticklen": 0,
        "ticklen": 4,
    }
