"""The clusters of a study or a consensus: their members, their splits and their matrix."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.clustering import ClusteringView, Flows
from hsim_dist.analysis.consensus import consensus_of, consensus_order
from hsim_dist.analysis.study import DISSOLVED, RECOVERED
from hsim_dist.analysis.view import Groups, closest_first, evenly_spaced, log_spaced
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.jobs.cuts import MATRIX_LEAVES
from hsim_dist.report.curves import dot_plot, level_axis
from hsim_dist.report.style import (
    BARE,
    BLUE,
    CLUSTER_COLOURS,
    GREY,
    MUTED,
    ORANGE,
    UNDEFINED,
    VERMILION,
    Figure,
    Listing,
    Members,
    Section,
    Spec,
    category_axis,
    cells,
    colour_axis,
    faded,
    figure,
    labels,
    path,
    points,
    strip,
    strips_beside,
    titled,
)
from hsim_dist.report.wording import counted, listed, number, printable, thinning

_SCORE_LABELS = {
    "cluster_jaccard": "Jaccard stability",
    "cluster_consensus": "Consensus",
    "leaf_stability": "Share of replicates in its cluster",
    "leaf_consensus": "Consensus with its cluster",
}


class MarkedClusters(NamedTuple):
    """The clusters of several levels, end to end."""

    k: Integers
    number: Integers
    size: Integers
    score: Floats


def clusters_at(view: ClusteringView, indices: Integers) -> MarkedClusters:
    levels = view.levels[indices]
    return MarkedClusters(
        np.repeat(levels, levels),
        np.concatenate([np.arange(k) for k in levels]),
        np.concatenate([view.sizes(index) for index in indices]),
        np.concatenate([view.clusters(view.cluster_score, index) for index in indices]),
    )


def marks(clusters: MarkedClusters, x: Floats | Integers, y: Floats, largest: int) -> list[Spec]:
    score = clusters.score
    in_doubt = (score > DISSOLVED) & (score <= RECOVERED)
    kinds = (
        (f"above {RECOVERED}", score > RECOVERED, BLUE, "circle"),
        (f"{DISSOLVED} to {RECOVERED}", in_doubt, ORANGE, "diamond"),
        (f"{DISSOLVED} or less", score <= DISSOLVED, VERMILION, "square"),
        ("undefined", np.isnan(score) & ~np.isnan(y), GREY, "circle"),
    )
    sizes = 5 + (largest - 5) * np.sqrt(clusters.size / clusters.size.max())
    return [
        points(
            x[chosen],
            y[chosen],
            name,
            {"size": sizes[chosen], "color": colour, "symbol": symbol, "opacity": 0.9},
            "k = %{customdata[0]}, cluster %{customdata[1]}<br>"
            "leaves: %{customdata[2]:,}<br>score: %{customdata[3]:.3f}",
            text=[f"{size:,}" for size in clusters.size[chosen]],
            customdata=np.column_stack(clusters)[chosen],
        )
        for name, chosen, colour, symbol in kinds
        if chosen.any()
    ]


def marks_layout(view: ClusteringView, levels: Integers, *shapes: Spec) -> Spec:
    """Lay out a roomy axis of k, the legend, and a band behind the level in detail."""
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
        "legend": titled(_SCORE_LABELS[view.cluster_score], itemsizing="constant"),
        "showlegend": True,
    }


MOST_UNSURE_LEAVES = 20


def _other_levels(view: ClusteringView, function: str) -> str:
    if len(view.levels) < 2:
        return ""
    return (
        " This figure stays at one level. For another, write the report again with the option k, "
        f"or call hs.plot.{function}(result, k=...)."
    )


def leaves_section(view: ClusteringView, note: str = "") -> Iterator[Section]:
    if (view.leaves(view.leaf_score, view.focus) < 1).any():
        yield Section(
            "The least stable leaves",
            "A leaf that often ends up elsewhere may lie between clusters, or belong to none."
            + _other_levels(view, "leaf_stability"),
            {"Leaves": least_stable_leaves(view, note)},
        )


def least_stable_leaves(view: ClusteringView, note: str = "") -> Figure:
    k, scores = int(view.levels[view.focus]), view.leaves(view.leaf_score, view.focus)
    shown = view.least_firm(view.focus)[:MOST_UNSURE_LEAVES]
    shown = shown[: np.count_nonzero(scores < 1) or None]
    clusters, names = view.membership(view.focus)[shown], view.names(shown)
    remarks = [f" {number(score)}" for score in scores[shown]]
    # The dendrogram's colours, while no two clusters share one.
    groups = Groups("Cluster", [str(cluster) for cluster in range(k)], clusters)
    if k > CLUSTER_COLOURS:
        groups = Groups("", ["leaves"], np.zeros_like(clusters))
        remarks = [
            f"{text}, in cluster {cluster}" for text, cluster in zip(remarks, clusters, strict=True)
        ]
    notes = [note]
    if len(shown) < len(scores):
        notes.append(f"The lowest {len(shown)} of {len(scores):,} leaves.")
    if view.classes:
        known = [view.classes.labels[at] for at in view.classes.numbers[shown]]
        names = [
            f"{name} ({printable(label, 14)})" for name, label in zip(names, known, strict=True)
        ]
        notes.append("Known classes are in brackets.")
    return dot_plot(
        names,
        scores[shown],
        remarks,
        groups,
        f"The least stable leaves at k = {k}",
        notes,
        (titled(_SCORE_LABELS[view.leaf_score], range=[-0.02, 1.02]), "Leaf"),
    )


# For the level in detail, and for all the other levels together.
_MOST_NAMES, _MOST_OTHER_NAMES = 200_000, 50_000
_MOST_OTHER_CLUSTERS, _MOST_OPEN_NAMES = 30, 1000


def members_section(view: ClusteringView) -> Iterator[Section]:
    leaves = view.result.sizes["leaf"]
    others = np.flatnonzero(view.levels <= _MOST_OTHER_CLUSTERS)[: _MOST_OTHER_NAMES // leaves]
    levels = {int(view.levels[at]): _members(view, at) for at in np.union1d(others, [view.focus])}
    caption = (
        "The leaves of each cluster, in the order of the data. Copy gives one name on each line."
    )
    if leaves > _MOST_NAMES:
        caption += " Large clusters are cut short here; hsim export writes every leaf's cluster."
    listing = Listing(levels, int(view.levels[view.focus]), leaves <= _MOST_OPEN_NAMES)
    yield Section("Members of each cluster", caption, {}, listing)


def _members(view: ClusteringView, index: int) -> list[Members]:
    membership, sizes = view.membership(index), view.sizes(index)
    scores, label = view.clusters(view.cluster_score, index), _SCORE_LABELS[view.cluster_score]
    counts = view.class_counts(membership, len(sizes)) if view.classes else None
    most = _MOST_NAMES // len(sizes) if len(membership) > _MOST_NAMES else None
    found = []
    for at, leaves in enumerate(np.split(membership.argsort(kind="stable"), sizes.cumsum()[:-1])):
        remarks = [counted(len(leaves), "leaf", "leaves")]
        if most is not None and len(leaves) > most:
            remarks[0] += f", of which the first {most:,} are listed"
        if not np.isnan(scores[at]):
            remarks.append(f"{label}: {number(scores[at])}")
        if view.classes and counts is not None and len(leaves):
            remarks.append(f"Known classes: {_class_list(counts[at], view.classes.labels)}")
        names = [printable(name, len(name)) for name in view.names(leaves[:most])]
        found.append(Members(f"Cluster {at}", ". ".join(remarks) + ".", names))
    return found


_MOST_CLUSTERS, _MOST_LEVELS = 60, 20

_MOST_NUMBERED = 14
# A line has one of this many weights, and is left out below this share of the cluster it reaches.
_WEIGHTS, _LEAST_SHARE = 4, 0.02


def splits_section(view: ClusteringView) -> Iterator[Section]:
    if (view.levels <= _MOST_CLUSTERS).sum() > 1:
        yield Section(
            "How clusters split",
            "Follow a cluster to the right to see whether it lasts, or breaks into unstable parts.",
            {"Splits": cluster_splits(view)},
        )


def cluster_splits(view: ClusteringView) -> Figure:
    coarse = view.levels[view.levels <= _MOST_CLUSTERS]
    if not len(coarse):
        raise InputError(f"Splits are drawn for levels up to k = {_MOST_CLUSTERS}; there are none.")
    indices = log_spaced(coarse, _MOST_LEVELS, [view.focus] if view.focus < len(coarse) else [])
    clusters, levels = clusters_at(view, indices), view.levels[indices]
    flows = [view.flows(before, after) for before, after in pairwise(indices)]
    rows, is_numbered = _rows(levels, flows), levels[-1] <= _MOST_NUMBERED
    dots = marks(clusters, clusters.k, np.concatenate(rows), largest=24 if is_numbered else 16)
    if is_numbered:
        numbers = {"mode": "markers+text", "textposition": "top center", "textfont": {"size": 10}}
        dots = [dot | numbers for dot in dots]
    notes = ["Numbers are leaves." if is_numbered else "A larger mark is a larger cluster."]
    if any(len(flow.targets) > len(np.unique(flow.targets)) for flow in flows):
        notes.append(
            "A heavier line brings a larger share of the leaves of the cluster it reaches."
        )
    reach = (levels[-1] - 1) / 2
    return figure(
        [*_links(levels, flows, rows), *dots],
        "How the clusters split as k grows",
        [*notes, thinning(len(indices), len(view.levels), "levels")],
        yaxis=titled("Clusters", range=[reach + 0.6, -reach - 0.8], **BARE),
        height=int(np.clip(42 * levels[-1] + 60, 280, 640)),
        **marks_layout(view, levels),
    )


def _rows(levels: Integers, flows: list[Flows]) -> list[Floats]:
    """Order each level's clusters by where their leaves come from, so that few lines cross."""
    rows = [np.arange(levels[0]) - (levels[0] - 1) / 2]
    for k, (sources, targets, leaves) in zip(levels[1:], flows, strict=True):
        pull = np.bincount(targets, leaves * rows[-1][sources], k)
        origins = pull / np.maximum(np.bincount(targets, leaves, k), 1)
        rows.append(origins.argsort(kind="stable").argsort() - (k - 1) / 2)
    return rows


def _links(levels: Integers, flows: list[Flows], rows: list[Floats]) -> Iterator[Spec]:
    """Join each cluster to those that its leaves come from, with one trace for each weight."""
    ends: dict[int, list[tuple[float, float]]] = {}
    for at, (sources, targets, leaves) in enumerate(flows):
        shares = leaves / np.bincount(targets, leaves)[targets]
        for start, end, share in zip(rows[at][sources], rows[at + 1][targets], shares, strict=True):
            if share >= _LEAST_SHARE:
                link = (levels[at], start), (levels[at + 1], end), (np.nan, np.nan)
                ends.setdefault(int(np.ceil(share * _WEIGHTS)), []).extend(link)
    for weight, corners in sorted(ends.items()):
        x, y = np.transpose(corners)
        yield path(x, y, faded(MUTED, 0.15 + 0.12 * weight), 0.3 + 0.5 * weight)


_MOST_MATRIX_LEAVES = 300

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
    ) + _other_levels(view, "consensus_heatmap")
    return Section(heading, caption, {"Matrix": consensus_heatmap(view)})


def consensus_heatmap(view: ClusteringView) -> Figure:
    if "consensus_matrix" not in view.result:
        raise InputError(_NO_MATRIX)
    order = consensus_order(view)
    leaves = order[evenly_spaced(len(order), _MOST_MATRIX_LEAVES)]
    names, matrix = labels(view.names(leaves), 22), consensus_of(view, leaves)
    clusters, are_named = view.membership(view.focus)[leaves], len(leaves) <= _MOST_NAMED
    traces = [cells(matrix, names, names, "%{y}<br>and %{x}<br>%{z:.2f}")]
    layout = _frame(names, clusters, are_named)
    notes = ["Darker is more often together. Frames mark the clusters."]
    if np.isnan(matrix).any():
        notes.append("Grey pairs were never in one tree.")
    if view.classes:
        row_of_leaf = np.full(len(order), -1)
        row_of_leaf[leaves] = np.arange(len(leaves))
        traces += strip(view.classes, row_of_leaf, names, "y")
        strips_beside(layout, 1, (0, 0.04), (0.045, 1))
        layout["width"] += 150
        layout["legend"] = {"x": 1.19, "itemclick": False, "itemdoubleclick": False}
    height = "" if view.height is None else f"at height {view.height:g}, with the clusters "
    return figure(
        traces,
        f"Consensus matrix {height}at k = {view.levels[view.focus]:,}",
        [*notes, thinning(len(leaves), len(order), "leaves")],
        {
            "yaxis": {"tickfont": {"size": 9}} if are_named else {},
            "height": 52 + (max(11 * len(leaves), 240) if are_named else 270),
        },
        **layout,
    )


def _frame(names: list[str], clusters: Integers, are_named: bool) -> Spec:
    """Lay out the matrix with a frame round each cluster, and name the larger ones."""
    axis, borders = category_axis(names), np.flatnonzero(np.diff(clusters, prepend=-1, append=-1))
    largest = np.flatnonzero(np.diff(borders) >= _LEAST_SHARE_NAMED * len(names))
    by_cluster = {
        # Plotly would take a whole number for the leaf of that name.
        "tickvals": (borders[largest] + borders[largest + 1] - 1) / 2 + 0.001,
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
        "coloraxis": colour_axis("Consensus", 0, 1),
        "plot_bgcolor": UNDEFINED,
        "height": 580,
        "width": 690 + (7 * max(map(len, names)) if are_named else 0),
    }


_CLUSTERS_NAMED, _CLASSES_NAMED = 6, 4


def class_sentences(summary: xr.Dataset) -> Iterator[str]:
    if "class_count" in summary:
        counts, labels = summary["class_count"].values, summary["known_class"].values.tolist()
        largest = np.sort(closest_first(summary["cluster_size"].values, 1)[:_CLUSTERS_NAMED])
        parts = [
            f"cluster {at} has {_class_list(counts[at], labels)}"
            for at in largest
            if counts[at].any()
        ]
        yield f"By known class, at k = {int(summary['detail_k'])}, {'; '.join(parts)}."
        agreement = number(float(summary["class_agreement"]))
        yield f"The adjusted Rand index of these clusters with the known classes is {agreement}."


def _class_list(counts: Integers, labels: list[str]) -> str:
    order = closest_first(counts.astype(float), 1)[: np.count_nonzero(counts)]
    names = [f"class {label}" if label[:1] in "-0123456789" else label for label in labels]
    parts = [f"{counts[at]:,} of {printable(names[at], 30)}" for at in order[:_CLASSES_NAMED]]
    if len(order) > _CLASSES_NAMED:
        parts.append(f"{counts[order[_CLASSES_NAMED:]].sum():,} of other classes")
    return listed(parts, len(parts))
