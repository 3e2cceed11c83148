"""The consensus matrix of one level, with each cluster's leaves side by side."""

from itertools import pairwise

import numpy as np

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.consensus import consensus_of, consensus_order
from hsim_dist.analysis.reading import spread_evenly
from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError
from hsim_dist.jobs.consensus_matrix import MATRIX_LEAVES
from hsim_dist.report.section import Section
from hsim_dist.report.strips import strip, strip_axis
from hsim_dist.report.style import VERMILION, Figure, Spec, figure, labels, shades, titled
from hsim_dist.report.wording import thinning

MOST_LEAVES = 300

_MOST_NAMED, _LEAST_SHARE_NAMED = 45, 0.04
_NO_MATRIX = (
    f"This result has no consensus matrix, which is kept for up to {MATRIX_LEAVES:,} leaves."
)


def heatmap_section(view: ClusteringView) -> Section:
    heading = "The consensus matrix"
    if "consensus_matrix" not in view.result:
        return Section(heading, _NO_MATRIX, {})
    caption = (
        "Each cell is the share of the trees that put two leaves in one cluster. A firm cluster is "
        "a dark block, and a leaf in doubt a pale stripe through it."
    )
    return Section(heading, caption, {"Matrix": consensus_heatmap(view)})


def consensus_heatmap(view: ClusteringView) -> Figure:
    if "consensus_matrix" not in view.result:
        raise InputError(_NO_MATRIX)
    order = consensus_order(view)
    leaves = order[spread_evenly(len(order), MOST_LEAVES)]
    names, matrix = labels(view.names(leaves), 22), consensus_of(view, leaves)
    clusters, are_named = view.membership(view.focus)[leaves], len(leaves) <= _MOST_NAMED
    borders = np.flatnonzero(np.diff(clusters, prepend=-1, append=-1))
    cells: Spec = {"type": "heatmap", "z": matrix, "x": names, "y": names, "coloraxis": "coloraxis"}
    cells |= {"hoverongaps": False, "hovertemplate": "%{y}<br>and %{x}<br>%{z:.2f}<extra></extra>"}
    traces, layout = [cells], _frame(names, clusters, borders, are_named)
    notes = ["Darker is more often together. Frames mark the clusters."]
    if np.isnan(matrix).any():
        notes.append("Grey pairs were never in one tree.")
    if view.classes:
        row_of_leaf = np.full(len(order), -1)
        row_of_leaf[leaves] = np.arange(len(leaves))
        traces += strip(view.classes, row_of_leaf, names, "y")
        layout["xaxis"]["domain"], layout["yaxis"]["anchor"] = (0.045, 1), "x2"
        layout["xaxis2"], layout["width"] = strip_axis(1, (0, 0.04)), layout["width"] + 150
        layout["legend"] = {"x": 1.19, "itemclick": False, "itemdoubleclick": False}
    return figure(
        traces,
        f"Consensus matrix at k = {view.levels[view.focus]:,}",
        [*notes, thinning(len(leaves), len(order), "leaves")],
        {
            "yaxis": {"tickfont": {"size": 9}} if are_named else {},
            "height": 52 + (max(11 * len(leaves), 240) if are_named else 270),
        },
        **layout,
    )


def _frame(names: list[str], clusters: Integers, borders: Integers, are_named: bool) -> Spec:
    """`borders` has the place at which each cluster starts, and then the end."""
    axis = {"type": "category", "categoryarray": names, "showgrid": False, "showline": False}
    largest = np.flatnonzero(np.diff(borders) >= _LEAST_SHARE_NAMED * len(names))
    by_cluster = {
        "tickvals": (borders[largest] + borders[largest + 1] - 1) / 2,
        "ticktext": [str(cluster) for cluster in clusters[borders[largest]]],
        "tickangle": 0,
    }
    rows = titled("Leaf", dtick=1, tickfont={"size": 11}) if are_named else titled("Cluster")
    rows |= {} if are_named else by_cluster
    edges = (borders - 0.5).tolist()
    line = {"color": VERMILION, "width": 1.5}
    return {
        "xaxis": titled("Cluster", range=[edges[0], edges[-1]], **axis, **by_cluster),
        "yaxis": rows | axis | {"range": [edges[-1], edges[0]]},
        "shapes": [
            {"type": "rect", "x0": start, "x1": stop, "y0": start, "y1": stop, "line": line}
            for start, stop in pairwise(edges)
        ],
        "coloraxis": {
            "cmin": 0,
            "cmax": 1,
            "colorscale": shades(),
            "colorbar": {
                "title": {"text": "Consensus", "side": "right", "font": {"size": 13}},
                "thickness": 14,
                "outlinewidth": 0,
            },
        },
        "plot_bgcolor": "#d5d8dc",
        "height": 580,
        "width": 690 + (7 * max(map(len, names)) if are_named else 0),
    }
