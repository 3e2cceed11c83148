"""The reference tree, with a cut and the support for its clades."""

import numpy as np

from hsim_dist.report.outline import Outline
from hsim_dist.report.stability.view import SUPPORTS, Study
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

_MOST_IN_LEGEND, _MOST_SUPPORTS = 12, 25


def dendrogram(view: Study, place: int, support: str | None) -> Figure:
    k, outline = int(view.levels[place]), Outline(view.tree, MOST_TIPS)
    is_cut_shown = k <= outline.tips
    of_tip = view.leaves("membership", place)[outline.first_leaves].astype(np.int64)
    groups = outline.groups(of_tip if is_cut_shown else np.full(outline.tips, -1))
    sizes, jaccard = (view.clusters(name, place) for name in ("cluster_size", "cluster_jaccard"))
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
                "showlegend": k <= _MOST_IN_LEGEND,
                "hovertemplate": "cluster %{fullData.name}<extra></extra>",
            }
        traces.append(trace)
    traces += [_support(view, outline, support)] if support else []
    names, leaves_in_all = outline.tip_names(), len(outline.tip_of_leaf)
    notes = [
        view.level_note(place),
        f"Truncated to the top {outline.tips} branches of {leaves_in_all:,} leaves; brackets give "
        "their sizes." * (outline.tips < leaves_in_all),
        "The cut lies below them." * (not is_cut_shown),
        f"Numbers are the {SUPPORTS[support]}, in percent." if support else "",
        "The cut is tied, so no height marks it." * bool(view.warnings.tied[place]),
    ]
    has_line = 1 < k < outline.tips and not view.warnings.tied[place]
    return figure(
        traces,
        f"The reference tree, cut at k = {k}",
        notes,
        xaxis=titled(
            "Leaves",
            tickvals=np.arange(outline.tips),
            ticktext=[plain(printable(names[tip], 30)) for tip in outline.order()],
            tickangle=-90,
            tickfont={"size": 10 if outline.tips > 40 else 12},
            range=[-1, outline.tips],
            showgrid=False,
            showline=False,
            ticklen=1,
            tickcolor="white",
        ),
        yaxis=titled("Height", range=[0, 1.07 * (outline.heights.max() or 1)], showgrid=False),
        shapes=[dashed_across(float(outline.heights[-k:][:2].mean()))] * has_line,
        legend=titled("Cluster: size, Jaccard"),
        height=480,
    )


def _support(view: Study, outline: Outline, name: str) -> Spec:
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
        "text": [f"{100 * value:.0f}" * (at in shown) for at, value in enumerate(values)],
        "name": name,
        "mode": "markers+text",
        "marker": {"size": 3, "color": INK},
        "textposition": "top right",
        "textfont": {"size": 10},
        "showlegend": False,
        "hovertemplate": "%{fullData.name}: %{customdata:.3f}<br>height: %{y:.4g}<extra></extra>",
    }
