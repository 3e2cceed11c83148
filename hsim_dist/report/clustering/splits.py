"""How clusters split from one k to the next, after Zappia and Oshlack's (2018) clustering trees."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hsim_dist.analysis.clustering import ClusteringView, Flows
from hsim_dist.analysis.reading import spread_in_log
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.report.clustering.marks import clusters_at, marks, marks_layout
from hsim_dist.report.section import Section
from hsim_dist.report.style import MUTED, Figure, Spec, faded, figure, titled
from hsim_dist.report.wording import thinning

MOST_CLUSTERS, MOST_LEVELS = 60, 20

_MOST_NUMBERED = 14
# A line has one of this many weights, and is left out below this share of the cluster it reaches.
_WEIGHTS, _LEAST_SHARE = 4, 0.02


def splits_section(view: ClusteringView) -> Iterator[Section]:
    if (view.levels <= MOST_CLUSTERS).sum() > 1:
        yield Section(
            "How clusters split",
            "Follow a cluster to the right to see whether it lasts, or breaks into unstable parts.",
            {"Splits": cluster_splits(view)},
        )


def cluster_splits(view: ClusteringView) -> Figure:
    coarse = view.levels[view.levels <= MOST_CLUSTERS]
    if not len(coarse):
        raise InputError(f"Splits are drawn for levels up to k = {MOST_CLUSTERS}; there are none.")
    places = spread_in_log(coarse, MOST_LEVELS, [view.focus] if view.focus < len(coarse) else [])
    clusters, levels = clusters_at(view, places), view.levels[places]
    flows = [view.flows(before, after) for before, after in pairwise(places)]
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
        [*notes, thinning(len(places), len(view.levels), "levels")],
        yaxis=titled(
            "Clusters",
            range=[reach + 0.6, -reach - 0.8],
            showticklabels=False,
            ticks="",
            showgrid=False,
            showline=False,
        ),
        height=int(np.clip(42 * levels[-1] + 60, 280, 640)),
        **marks_layout(view, levels),
    )


def _rows(levels: Integers, flows: list[Flows]) -> list[Floats]:
    """Each level's clusters go in the order of where their leaves come from, so few lines cross."""
    rows = [np.arange(levels[0]) - (levels[0] - 1) / 2]
    for k, (sources, targets, leaves) in zip(levels[1:], flows, strict=True):
        pull = np.bincount(targets, leaves * rows[-1][sources], k)
        origins = pull / np.maximum(np.bincount(targets, leaves, k), 1)
        rows.append(origins.argsort(kind="stable").argsort() - (k - 1) / 2)
    return rows


def _links(levels: Integers, flows: list[Flows], rows: list[Floats]) -> Iterator[Spec]:
    """One trace for each weight."""
    ends: dict[int, list[tuple[float, float]]] = {}
    for at, (sources, targets, leaves) in enumerate(flows):
        shares = leaves / np.bincount(targets, leaves)[targets]
        for source, target, share in zip(sources, targets, shares, strict=True):
            if share >= _LEAST_SHARE:
                ends.setdefault(int(np.ceil(share * _WEIGHTS)), []).extend(
                    [
                        (levels[at], rows[at][source]),
                        (levels[at + 1], rows[at + 1][target]),
                        (np.nan, np.nan),
                    ]
                )
    for weight, points in sorted(ends.items()):
        x, y = np.transpose(points)
        line = {"color": faded(MUTED, 0.15 + 0.12 * weight), "width": 0.3 + 0.5 * weight}
        yield {
            "type": "scatter",
            "x": x,
            "y": y,
            "mode": "lines",
            "line": line,
            "showlegend": False,
            "hoverinfo": "skip",
        }
