"""The tree of a consensus or a study as a cladogram, with each clade's support."""

import numpy as np

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.consensus import CLADE_SUPPORTS, WELL_SUPPORTED
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.options import unknown
from hsim_dist.report.strips import strip, strip_axis
from hsim_dist.report.style import (
    CLUSTER_COLOURS,
    INK,
    MUTED,
    Figure,
    Section,
    Spec,
    cluster_colour,
    figure,
    plain,
    titled,
)
from hsim_dist.report.wording import percent, printable


class Cladogram:
    """Nodes are the tips and then the clades that are drawn, each after all that it holds.

    A small tree has a tip for each leaf. In a larger one, the leaves of a clade that are in none of
    its drawn subclades make one tip.
    """

    def __init__(self, linkage: Floats, is_clade: Flags, most_tips: int) -> None:
        n = len(linkage) + 1
        by_size = np.flatnonzero(is_clade)[np.argsort(linkage[is_clade, 3], kind="stable")]
        # The linkage row of each clade that is drawn.
        self.rows: Integers = by_size[-most_tips:]
        holder = _nearest_drawn_ancestors(linkage, self.rows)
        _, self.first_leaves, self.tip_of_leaf = np.unique(
            holder[:n] if n > most_tips else np.arange(n), return_index=True, return_inverse=True
        )
        self.sizes, self.tips = np.bincount(self.tip_of_leaf), len(self.first_leaves)
        # Of every node but the root, which is the last.
        self.parents = self.tips + holder[np.concatenate([self.first_leaves, n + self.rows[:-1]])]
        self._leaves_under = np.concatenate([self.sizes, linkage[self.rows, 3]])

    def positions(self) -> tuple[Floats, Floats]:
        """Give each node's steps from the tips, and its position along them."""
        nodes = len(self.parents) + 1
        children: list[list[int]] = [[] for _ in range(nodes)]
        for node in np.argsort(self._leaves_under[:-1], kind="stable").tolist():
            children[self.parents[node]].append(node)
        steps, along, waiting, tips = np.zeros(nodes), np.zeros(nodes), [nodes - 1], 0
        while waiting:
            node = waiting.pop()
            waiting += children[node][::-1]
            if node < self.tips:
                along[node], tips = tips, tips + 1
        for node in range(self.tips, nodes):
            ends = along[children[node][0]], along[children[node][-1]]
            steps[node], along[node] = steps[children[node]].max() + 1, np.mean(ends)
        return steps, along


def _nearest_drawn_ancestors(linkage: Floats, rows: Integers) -> Integers:
    """For each node of the linkage, the index in `rows` of the smallest clade above it."""
    n, index = len(linkage) + 1, {row: at for at, row in enumerate(rows.tolist())}
    holder = [0] * (2 * n - 1)
    for row, (left, right) in reversed(list(enumerate(linkage[:, :2].astype(np.int64).tolist()))):
        holder[left] = holder[right] = index.get(row, holder[n + row])
    return np.array(holder)


MOST_TIPS = 40

_LABELS = {"clade_transfer": "transfer support", "clade_frequency": "frequency"}
_BARE = {"showgrid": False, "showline": False, "showticklabels": False, "ticks": ""}
_ROW_PIXELS = 21


def tree_section(view: ClusteringView) -> Section:
    return Section(
        "The supported tree",
        "A clade's frequency is the share of the trees that have exactly that clade, and one stray "
        "leaf spoils it. Its transfer support counts the leaves that would have to move, and is 1 "
        "where none would.",
        {
            _LABELS[name].capitalize(): supported_tree(view, name)
            for name in CLADE_SUPPORTS
            if name in view.result
        },
    )


def supported_tree(view: ClusteringView, support: str | None) -> Figure:
    tree, support = view.tree, _chosen(view, support)
    is_clade = ~view.result["clade_tied"].values
    drawn = Cladogram(tree.linkage, is_clade, MOST_TIPS)
    steps, along = drawn.positions()
    positions, leaves = along[: drawn.tips], tree.leaves or ()
    # The tree can have leaves that are in no cluster, and lack some that are.
    tip_named = dict(zip(leaves, drawn.tip_of_leaf.tolist(), strict=True))
    tip_of_leaf = np.array([tip_named.get(str(name), -1) for name in view.result["leaf"].values])

    def tip_names(letters: int) -> list[str]:
        names = (plain(printable(leaves[leaf], letters)) for leaf in drawn.first_leaves)
        return [
            f"{name} +{size - 1:,}" if size > 1 else name
            for name, size in zip(names, drawn.sizes, strict=True)
        ]

    traces = [
        _branches(drawn, steps, along),
        *_supports(view, drawn, steps, along, support),
        *_tips(view, tip_of_leaf, positions),
    ]
    names = {"tickvals": positions, "ticktext": tip_names(30), "tickfont": {"size": 11}}
    layout: Spec = {
        "xaxis": titled("Nested clades", range=[1.02 * steps[-1], -0.03 * steps[-1]], **_BARE),
        "yaxis": titled("Leaves", range=[drawn.tips - 0.4, -1.1], side="right", **_BARE | names),
    }
    layout["yaxis"]["showticklabels"] = True
    if view.classes:
        traces += strip(view.classes, tip_of_leaf, positions.tolist(), "y")
        layout["xaxis"]["domain"], layout["yaxis"]["anchor"] = (0, 0.93), "x2"
        layout["xaxis2"] = strip_axis(1, (0.935, 1))
    return figure(
        traces,
        f"The {_kind_of_tree(view)} tree, with {_LABELS[support]}",
        _notes(view, drawn, len(leaves), int(is_clade.sum())),
        {"yaxis": {"ticktext": tip_names(12), "title": {"text": ""}}},
        {"scatter": {"text": ""}} if steps[-1] > 9 else {},
        "Numbers are in percent.",
        legend={"x": 1, "xref": "container", "xanchor": "right"},
        margin={"l": 16, "b": 36},
        height=max(50 + _ROW_PIXELS * drawn.tips, 260),
        **layout,
    )


def _chosen(view: ClusteringView, asked: str | None) -> str:
    held = [name for name in CLADE_SUPPORTS if name in view.result]
    if not held:
        raise InputError("This result has neither clade_transfer nor clade_frequency.")
    if asked is not None and asked not in held:
        raise InputError(unknown("support to show here called", asked, held))
    return asked or held[0]


def _kind_of_tree(view: ClusteringView) -> str:
    options = view.result.attrs["options"]
    if options.get("summary_tree") == "mcc":
        return "maximum clade credibility"
    return "majority-rule" if options.get("reference", "") is None else "reference"


def _notes(view: ClusteringView, drawn: Cladogram, leaves: int, clades: int) -> list[str]:
    notes = ["Branch lengths are not drawn."]
    if view.result.attrs["options"].get("unrooted"):
        notes.append("The tree is unrooted.")
    if len(drawn.rows) < clades:
        notes.append(f"The largest {len(drawn.rows) - 1} of {clades - 1:,} clades are drawn.")
    if drawn.tips < leaves:
        notes.append("A name with +5 stands for that leaf and 5 more, which need not be a clade.")
    return notes


def _branches(drawn: Cladogram, steps: Floats, along: Floats) -> Spec:
    """From each node back to its parent's step, and along to the parent."""
    gaps, parents = np.full(len(drawn.parents), np.nan), drawn.parents
    return {
        "type": "scatter",
        "x": np.column_stack([steps[:-1], steps[parents], steps[parents], gaps]).ravel(),
        "y": np.column_stack([along[:-1], along[:-1], along[parents], gaps]).ravel(),
        "mode": "lines",
        "line": {"color": MUTED, "width": 1.2},
        "showlegend": False,
        "hoverinfo": "skip",
    }


def _supports(
    view: ClusteringView, drawn: Cladogram, steps: Floats, along: Floats, name: str
) -> list[Spec]:
    """A mark on every clade but the root."""
    rows, nodes = drawn.rows[:-1], slice(drawn.tips, -1)
    values, sizes = view.support(name)[rows], view.tree.linkage[rows, 3]
    kinds = (
        (f"{WELL_SUPPORTED:.0%} or more", values >= WELL_SUPPORTED, INK),
        (f"under {WELL_SUPPORTED:.0%}", values < WELL_SUPPORTED, "white"),
    )
    return [
        {
            "type": "scatter",
            "x": steps[nodes][chosen],
            "y": along[nodes][chosen],
            "customdata": np.column_stack([values, sizes])[chosen],
            "text": [percent(value).removesuffix("%") for value in values[chosen]],
            "name": plain(label),
            "mode": "markers+text",
            "marker": {"size": 7, "color": fill, "line": {"color": INK, "width": 1.2}},
            "textposition": "top left",
            "textfont": {"size": 10},
            "legendgroup": "support",
            "legendgrouptitle": {"text": _LABELS[name].capitalize(), "font": {"weight": 600}},
            "hovertemplate": "%{customdata[1]:,} leaves<br>%{customdata[0]:.3f}<extra></extra>",
        }
        for label, chosen, fill in kinds
        if chosen.any()
    ]


def _tips(view: ClusteringView, tip_of_leaf: Integers, positions: Floats) -> list[Spec]:
    """A square in the colour of the cluster that has all of a tip's leaves, or else grey."""
    k, is_drawn = int(view.levels[view.focus]), tip_of_leaf >= 0
    if k > CLUSTER_COLOURS:
        return []
    holds = np.zeros((len(positions), k), bool)
    holds[tip_of_leaf[is_drawn], view.membership(view.focus)[is_drawn]] = True
    cluster = np.where(holds.sum(axis=1) == 1, holds.argmax(axis=1), -1)
    return [
        {
            "type": "scatter",
            "x": np.zeros(np.count_nonzero(cluster == at)),
            "y": positions[cluster == at],
            "name": "several" if at < 0 else str(at),
            "mode": "markers",
            "marker": {"size": 10, "symbol": "square", "color": cluster_colour(at)},
            "legendgroup": "clusters",
            "legendgrouptitle": {"text": f"Cluster at k = {k}", "font": {"weight": 600}},
            "hovertemplate": "cluster: %{fullData.name}<extra></extra>",
        }
        for at in (*range(k), -1)
        if (cluster == at).any()
    ]
