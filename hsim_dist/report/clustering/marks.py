"""Clusters as marks, with a size for their leaves and a colour for their firmness."""

from typing import NamedTuple

import numpy as np

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.study import DISSOLVED, RECOVERED
from hsim_dist.arrays import Floats, Integers
from hsim_dist.report.curves import level_axis
from hsim_dist.report.style import BLUE, GREY, MUTED, ORANGE, VERMILION, Spec, faded, titled

# By the variable's name.
SCORE_LABELS = {
    "cluster_jaccard": "Jaccard stability",
    "cluster_consensus": "Consensus",
    "leaf_stability": "Share of replicates in its cluster",
    "leaf_consensus": "Consensus with its cluster",
}


class MarkedClusters(NamedTuple):
    """Those of several levels, end to end."""

    k: Integers
    number: Integers
    size: Integers
    score: Floats


def clusters_at(view: ClusteringView, places: Integers) -> MarkedClusters:
    levels = view.levels[places]
    return MarkedClusters(
        np.repeat(levels, levels),
        np.concatenate([np.arange(k) for k in levels]),
        np.concatenate([view.sizes(place) for place in places]),
        np.concatenate([view.clusters(view.cluster_score, place) for place in places]),
    )


def marks(clusters: MarkedClusters, x: Floats | Integers, y: Floats, largest: int) -> list[Spec]:
    score = clusters.score
    kinds = (
        (f"above {RECOVERED}", score > RECOVERED, BLUE, "circle"),
        (
            f"{DISSOLVED} to {RECOVERED}",
            (score > DISSOLVED) & (score <= RECOVERED),
            ORANGE,
            "diamond",
        ),
        (f"{DISSOLVED} or less", score <= DISSOLVED, VERMILION, "square"),
        ("undefined", np.isnan(score) & ~np.isnan(y), GREY, "circle"),
    )
    sizes = 5 + (largest - 5) * np.sqrt(clusters.size / clusters.size.max())
    return [
        {
            "type": "scatter",
            "x": x[chosen],
            "y": y[chosen],
            "text": [f"{size:,}" for size in clusters.size[chosen]],
            "customdata": np.column_stack(clusters)[chosen],
            "name": name,
            "mode": "markers",
            "marker": {"size": sizes[chosen], "color": colour, "symbol": symbol, "opacity": 0.9},
            "hovertemplate": "k = %{customdata[0]}, cluster %{customdata[1]}<br>"
            "leaves: %{customdata[2]:,}<br>score: %{customdata[3]:.3f}<extra></extra>",
        }
        for name, chosen, colour, symbol in kinds
        if chosen.any()
    ]


def marks_layout(view: ClusteringView, levels: Integers, *shapes: Spec) -> Spec:
    """A roomy axis of k, the legend, and a band behind the level that is shown in detail."""
    axis, k = level_axis(levels), int(view.levels[view.focus])
    low, high = axis["range"]
    margin = 0.02 * (high - low)
    band = {"type": "rect", "x0": k - 0.4, "x1": k + 0.4, "yref": "paper", "y0": 0, "y1": 1}
    band |= {"fillcolor": faded(MUTED, 0.12), "line": {"width": 0}, "layer": "below"}
    why = "suggested" if k == view.result.attrs.get("suggested_k") else "shown in detail"
    band |= {"showlegend": True, "name": f"{why}, k = {k}"}
    return {
        "xaxis": axis | {"range": [low - margin, high + margin], "showgrid": False},
        "shapes": [*shapes, band] if k in levels else list(shapes),
        "legend": titled(SCORE_LABELS[view.cluster_score], itemsizing="constant"),
        "showlegend": True,
    }
