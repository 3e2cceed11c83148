"""The reference tree, with a cut and the support for its clades."""

import numpy as np

from hsim_dist.analysis.study import StudyView
from hsim_dist.report.outline import Outline
from hsim_dist.report.stability.sentences import SUPPORT_LABELS, level_note
from hsim_dist.report.strips import strip, strip_axis
from hsim_dist.report.style import (
    INK,
    Figure,
    Spec,
    cluster_colour,
    dashed_across,
    figure,
    plain,
    titled,
)
from hsim_dist.report.wording import counted, number, printable

MOST_TIPS = 60

_MOST_IN_LEGEND, _MOST_SUPPORTS, _MOST_TIPS_WHEN_NARROW = 12, 25, 20


def dendrogram(view: StudyView, support: str | None) -> Figure:
    k, outline = int(view.levels[view.focus]), Outline(view.tree, MOST_TIPS)
    traces = _branches(view, outline)
    traces += [_support(view, outline, support)] if support else []
    names, order = outline.tip_names(), outline.order()
    has_line = 1 < k < outline.tips and not view.cuts.tied[view.focus]
    layout: Spec = {
        "xaxis": titled(
            "Leaves",
            tickvals=np.arange(outline.tips),
            ticktext=[plain(printable(names[tip], 30)) for tip in order],
            tickangle=-90,
            tickfont={"size": 9 if outline.tips > 40 else 12},
            range=[-1, outline.tips],
            showgrid=False,
            showline=False,
            ticklen=1,
            tickcolor="white",
        ),
        "yaxis": titled("Height", range=[0, 1.07 * (outline.heights.max() or 1)], showgrid=False),
    }
    if view.classes:
        traces += strip(
            view.classes, order.argsort()[outline.tip_of_leaf], range(outline.tips), "x"
        )
        layout["xaxis"]["anchor"], layout["yaxis"]["domain"] = "y2", (0.07, 1)
        layout["yaxis2"] = strip_axis(1, (0, 0.065))
    is_crowded = outline.tips > _MOST_TIPS_WHEN_NARROW
    return figure(
        traces,
        f"The reference tree, cut at k = {k}",
        _notes(view, outline, support),
        {"xaxis": {"showticklabels": not is_crowded}, "height": 400},
        {"scatter": {"text": ""}} if is_crowded else {},
        shapes=[dashed_across(float(outline.heights[-k:][:2].mean()))] if has_line else [],
        height=480,
        **layout,
    )


def _branches(view: StudyView, outline: Outline) -> list[Spec]:
    place, k = view.focus, view.levels[view.focus]
    of_tip = view.membership(place)[outline.first_leaves]
    groups = outline.groups(of_tip if k <= outline.tips else np.full(outline.tips, -1))
    sizes, jaccard = view.sizes(place), view.clusters("cluster_jaccard", place)
    traces = []
    for group in np.unique(groups):
        x, y = outline.branches(groups == group)
        trace = {"type": "scatter", "x": x, "y": y, "mode": "lines", "showlegend": False}
        trace |= {"line": {"color": INK, "width": 1.4}, "hoverinfo": "y"}
        if group >= 0:
            leaves = counted(int(sizes[group]), "leaf", "leaves")
            trace |= {
                "name": f"{group}: {leaves}, {number(jaccard[group])}",
                "line": {"color": cluster_colour(group), "width": 1.6},
                "showlegend": bool(k <= _MOST_IN_LEGEND),
                "legendgroup": "clusters",
                "legendgrouptitle": {"text": "Cluster: size, Jaccard", "font": {"weight": 600}},
                "hovertemplate": "cluster %{fullData.name}<extra></extra>",
            }
        traces.append(trace)
    return traces


def _notes(view: StudyView, outline: Outline, support: str | None) -> list[str]:
    notes, leaves = [level_note(view)], len(outline.tip_of_leaf)
    if outline.tips < leaves:
        notes.append(
            f"Truncated to the top {outline.tips} branches of {leaves:,} leaves; brackets give "
            "their sizes."
        )
    if view.levels[view.focus] > outline.tips:
        notes.append("The cut lies below them.")
    if support:
        notes.append(f"Numbers are the {SUPPORT_LABELS[support]}, in percent.")
    if view.cuts.tied[view.focus]:
        notes.append("The cut is tied, so no height marks it.")
    return notes


def _support(view: StudyView, outline: Outline, name: str) -> Spec:
    """For every clade drawn but the root; written out where it covers no higher number."""
    values = view.support(name)[outline.first_row : -1]
    x, y = outline.positions()[outline.tips : -1], outline.heights[outline.tips : -1]
    near_x, near_y = 0.028 * outline.tips, 0.035 * outline.heights.max()
    written: list[int] = []
    for at in np.flatnonzero(~np.isnan(values))[::-1]:
        if not ((abs(x[written] - x[at]) < near_x) & (abs(y[written] - y[at]) < near_y)).any():
            written.append(at)
    shown = set(written[:_MOST_SUPPORTS])
    return {
        "type": "scatter",
        "x": x,
        "y": y,
        "customdata": values,
        "text": [f"{100 * value:.0f}" if at in shown else "" for at, value in enumerate(values)],
        "name": name,
        "mode": "markers+text",
        "marker": {"size": 3, "color": INK},
        "textposition": "top right",
        "textfont": {"size": 10},
        "showlegend": False,
        "hovertemplate": "%{fullData.name}: %{customdata:.3f}<br>height: %{y:.4g}<extra></extra>",
    }
