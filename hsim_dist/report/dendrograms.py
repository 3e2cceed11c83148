"""Trees laid out for drawing: two face to face, or one with its supports. Nothing recurses."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.consensus import CLADE_SUPPORTS, WELL_SUPPORTED
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.options import unknown
from hsim_dist.report.style import (
    BARE,
    CLUSTER_COLOURS,
    INK,
    MUTED,
    Figure,
    Section,
    Spec,
    cluster_colour,
    faded,
    figure,
    legend_group,
    path,
    plain,
    points,
    scatter,
    strip,
    strips_beside,
    titled,
)
from hsim_dist.report.wording import counted, percent, printable
from hsim_dist.trees.leaves import leaf_numbers_of_pair
from hsim_dist.trees.tree import Tree, leaf_count


class Outline:
    """The last merges of a tree. Its tips are the clusters of one cut, numbered as `Tree.cut` does.

    Nodes are numbered as in a linkage of the tips: tips first, then one node for each merge.
    """

    def __init__(self, tree: Tree, most_tips: int) -> None:
        n = leaf_count(tree)
        self.tips = min(n, most_tips)
        self.first_row = n - self.tips
        self.tip_of_leaf = tree.cut(self.tips)
        self.sizes = np.bincount(self.tip_of_leaf)
        self.first_leaves = np.unique(self.tip_of_leaf, return_index=True)[1]
        self.heights = np.concatenate([np.zeros(self.tips), tree.linkage[self.first_row :, 2]])
        children = tree.linkage[:, :2].astype(np.int64)

        def renumbered(node: int) -> int:
            if node >= n + self.first_row:
                return node - n - self.first_row + self.tips
            while node >= n:
                node = children[node - n, 0]
            return int(self.tip_of_leaf[node])

        self.merges = [[renumbered(a), renumbered(b)] for a, b in children[self.first_row :]]
        self._leaf_names = tree.leaves

    def order(self) -> Integers:
        """List the tips from one end to the other."""
        found, waiting = [], [2 * self.tips - 2]
        while waiting:
            if (node := waiting.pop()) < self.tips:
                found.append(node)
            else:
                waiting += self.merges[node - self.tips][::-1]
        return np.array(found)

    def positions(self) -> Floats:
        """Place every node: tips at 0, 1, 2, and a merge midway between its children."""
        positions = self.order().argsort().astype(float).tolist()
        for left, right in self.merges:
            positions.append((positions[left] + positions[right]) / 2)
        return np.array(positions)

    def groups(self, of_tip: Integers) -> Integers:
        """Give every node the group that all its tips are in, or -1."""
        groups = of_tip.tolist()
        for left, right in self.merges:
            groups.append(groups[left] if groups[left] == groups[right] else -1)
        return np.array(groups)

    def branches(self, chosen: Flags) -> tuple[Floats, Floats]:
        """Trace the stem and the bar of each chosen node, as positions and heights."""
        x, y = self.positions(), self.heights
        corners: list[tuple[float, float]] = []
        for node, (left, right) in enumerate(self.merges, self.tips):
            for child in (left, right):
                stem = [(x[child], y[child])] if chosen[child] else []
                bar = [(x[node], y[node])] if chosen[node] else []
                if stem or bar:
                    corners += [*stem, (x[child], y[node]), *bar, (np.nan, np.nan)]
        across, up = np.reshape(corners, (-1, 2)).T
        return across, up

    def tip_names(self) -> list[str]:
        """Name each tip by its leaf, or by the number of its leaves in brackets."""
        return [
            f"({size:,})" if size > 1 else self._leaf_names[leaf] if self._leaf_names else str(leaf)
            for size, leaf in zip(self.sizes, self.first_leaves, strict=True)
        ]

    def turn_towards(self, weights: Floats, moments: Floats) -> None:
        """Swap branches so that the one whose tips pull to a lower mean position comes first."""
        weight, moment = weights.tolist(), moments.tolist()
        for pair in self.merges:
            left, right = pair
            if moment[left] * weight[right] > moment[right] * weight[left]:
                pair.reverse()
            weight.append(weight[left] + weight[right])
            moment.append(moment[left] + moment[right])


_MOST_LEAVES, _FOLDED_TIPS = 80, 40

_WIDTHS, _TURNS = 8, 6
_BEND = np.linspace(0, 1, 13)


def tanglegram(a: Tree, b: Tree, k: int | None) -> Figure:
    clusters = np.zeros(leaf_count(a), np.int64) if k is None else a.cut(k)
    is_whole = max(leaf_count(a), leaf_count(b)) <= _MOST_LEAVES
    tips = _MOST_LEAVES if is_whole else min(max(_FOLDED_TIPS, k or 0), _MOST_LEAVES)
    left, right = Outline(a, tips), Outline(b, tips)
    shared = _shared_leaves(a, b, left.tip_of_leaf, right.tip_of_leaf)
    for turned, held, weights in [(right, left, shared.T), (left, right, shared)] * _TURNS:
        turned.turn_towards(weights.sum(axis=1), weights @ held.positions()[: held.tips])
    # A folded branch that spans several clusters has no one colour.
    of_tip = clusters[left.first_leaves]
    of_tip[left.tip_of_leaf[clusters != of_tip[left.tip_of_leaf]]] = -1
    traces = [
        *_branches(left, of_tip if k else np.full(left.tips, -1), "x"),
        *_links(left, right, shared, of_tip),
        *_branches(right, np.full(right.tips, -1), "x3"),
    ]
    unshared = leaf_count(a) + leaf_count(b) - 2 * int(shared.sum())
    notes = []
    if not is_whole:
        notes.append(
            f"Truncated to {tips} branches a side; brackets give their sizes, and a thicker line "
            "stands for more leaves."
        )
    if k:
        notes.append(f"Colours are the left tree's {k} clusters.")
    if unshared:
        notes.append(f"In one tree only, and not joined: {counted(unshared, 'leaf', 'leaves')}.")
    names = [[printable(name, 18) for name in side.tip_names()] for side in (left, right)]
    room = [0.012 + 0.0078 * max(map(len, side)) for side in names]
    tags = [
        scatter(
            np.full(side.tips, at),
            _rows(side)[: side.tips],
            text=[f" {plain(name)} " for name in names[at]],
            mode="text",
            textposition="middle right" if at else "middle left",
            textfont={"size": 10},
            xaxis="x2",
            cliponaxis=False,
        )
        for at, side in enumerate((left, right))
    ]
    height_a, height_b = (f"Height in {printable(str(tree.name), 26)}" for tree in (a, b))
    top_a, top_b = (1.03 * float(side.heights.max()) or 1 for side in (left, right))
    rows = max(left.tips, right.tips)
    return figure(
        traces + tags,
        f"Tanglegram of {printable(str(a.name), 30)} and {printable(str(b.name), 30)}",
        notes,
        xaxis=titled(height_a, domain=[0, 0.24], range=[top_a, 0], showgrid=False),
        xaxis2={"domain": [0.24 + room[0], 0.76 - room[1]], "range": [0, 1], "visible": False},
        xaxis3=titled(height_b, domain=[0.76, 1], range=[0, top_b], showgrid=False),
        yaxis={"visible": False, "range": [1 + 0.8 / rows, -0.8 / rows]},
        showlegend=False,
        margin={"l": 30, "r": 30},
        height=max(13 * rows, 200) + 60,
        width=900,
    )


def _rows(side: Outline) -> Floats:
    return side.positions() / (side.tips - 1)


def _branches(side: Outline, of_tip: Integers, xaxis: str) -> Iterator[Spec]:
    groups = side.groups(of_tip)
    for group in np.unique(groups):
        across, up = side.branches(groups == group)
        colour = INK if group < 0 else cluster_colour(group)
        yield path(up, across / (side.tips - 1), colour, 1.3, xaxis=xaxis, hoverinfo="x")


def _links(left: Outline, right: Outline, shared: Floats, of_tip: Integers) -> Iterator[Spec]:
    """Join the tips that share leaves, with one trace for each colour and thickness."""
    tips_a, tips_b = np.nonzero(shared)
    counts = shared[tips_a, tips_b]
    widths = np.ceil(counts / max(counts.max(initial=0), _WIDTHS) * _WIDTHS)
    ease = np.append(_BEND**2 * (3 - 2 * _BEND), np.nan)
    starts, ends = _rows(left)[tips_a, None], _rows(right)[tips_b, None]
    bends = starts + (ends - starts) * ease
    for group, width in sorted(set(zip(of_tip[tips_a].tolist(), widths.tolist(), strict=True))):
        chosen = (of_tip[tips_a] == group) & (widths == width)
        yield path(
            np.tile(np.append(_BEND, np.nan), np.count_nonzero(chosen)),
            bends[chosen].ravel(),
            faded(cluster_colour(group), 0.55),
            1.1 * width,
            "leaves: %{customdata:,}",
            customdata=counts[chosen].repeat(len(ease)),
            xaxis="x2",
        )


def _shared_leaves(a: Tree, b: Tree, groups_a: Integers, groups_b: Integers) -> Floats:
    """Count the leaves that each group of the one tree has in common with each of the other."""
    shape = groups_a.max() + 1, groups_b.max() + 1
    if numbers := leaf_numbers_of_pair(a, b):
        _, in_a, in_b = np.intersect1d(*numbers, assume_unique=True, return_indices=True)
        groups_a, groups_b = groups_a[in_a], groups_b[in_b]
    counts = np.bincount(groups_a * shape[1] + groups_b, minlength=shape[0] * shape[1])
    return counts.reshape(shape).astype(float)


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
    """Give each node of the linkage the index in `rows` of the smallest clade above it."""
    n, index = len(linkage) + 1, {row: at for at, row in enumerate(rows.tolist())}
    holder = [0] * (2 * n - 1)
    for row, (left, right) in reversed(list(enumerate(linkage[:, :2].astype(np.int64).tolist()))):
        holder[left] = holder[right] = index.get(row, holder[n + row])
    return np.array(holder)


_MOST_TIPS = 40

_LABELS = {"clade_transfer": "transfer support", "clade_frequency": "frequency"}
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
    drawn = Cladogram(tree.linkage, is_clade, _MOST_TIPS)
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
        _elbows(drawn, steps, along),
        *_supports(view, drawn, steps, along, support),
        *_tips(view, tip_of_leaf, positions),
    ]
    names = {"tickvals": positions, "ticktext": tip_names(30), "tickfont": {"size": 11}}
    layout: Spec = {
        "xaxis": titled("Nested clades", range=[1.02 * steps[-1], -0.03 * steps[-1]], **BARE),
        "yaxis": titled("Leaves", range=[drawn.tips - 0.4, -1.1], side="right", **BARE | names),
    }
    layout["yaxis"]["showticklabels"] = True
    if view.classes:
        traces += strip(view.classes, tip_of_leaf, positions.tolist(), "y")
        strips_beside(layout, 1, (0.935, 1), (0, 0.93))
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


def _elbows(drawn: Cladogram, steps: Floats, along: Floats) -> Spec:
    """Lead from each node back to its parent's step, and along to the parent."""
    gaps, parents = np.full(len(drawn.parents), np.nan), drawn.parents
    x = np.column_stack([steps[:-1], steps[parents], steps[parents], gaps])
    y = np.column_stack([along[:-1], along[:-1], along[parents], gaps])
    return path(x.ravel(), y.ravel(), MUTED, 1.2)


def _supports(
    view: ClusteringView, drawn: Cladogram, steps: Floats, along: Floats, name: str
) -> list[Spec]:
    """Mark every clade but the root."""
    rows, nodes = drawn.rows[:-1], slice(drawn.tips, -1)
    values, sizes = view.support(name)[rows], view.tree.linkage[rows, 3]
    kinds = (
        (f"{WELL_SUPPORTED:.0%} or more", values >= WELL_SUPPORTED, INK),
        (f"under {WELL_SUPPORTED:.0%}", values < WELL_SUPPORTED, "white"),
    )
    return [
        points(
            steps[nodes][chosen],
            along[nodes][chosen],
            plain(label),
            {"size": 7, "color": fill, "line": {"color": INK, "width": 1.2}},
            "%{customdata[1]:,} leaves<br>%{customdata[0]:.3f}",
            customdata=np.column_stack([values, sizes])[chosen],
            text=[percent(value).removesuffix("%") for value in values[chosen]],
            textposition="top left",
            textfont={"size": 10},
            **legend_group("support", _LABELS[name].capitalize()),
        )
        for label, chosen, fill in kinds
        if chosen.any()
    ]


def _tips(view: ClusteringView, tip_of_leaf: Integers, positions: Floats) -> list[Spec]:
    """Colour each tip by the cluster that has all of its leaves, or else grey."""
    k, is_drawn = int(view.levels[view.focus]), tip_of_leaf >= 0
    if k > CLUSTER_COLOURS:
        return []
    holds = np.zeros((len(positions), k), bool)
    holds[tip_of_leaf[is_drawn], view.membership(view.focus)[is_drawn]] = True
    cluster = np.where(holds.sum(axis=1) == 1, holds.argmax(axis=1), -1)
    return [
        points(
            np.zeros(np.count_nonzero(cluster == at)),
            positions[cluster == at],
            "several" if at < 0 else str(at),
            {"size": 10, "symbol": "square", "color": cluster_colour(at)},
            "cluster: %{fullData.name}",
            **legend_group("clusters", f"Cluster at k = {k}"),
        )
        for at in (*range(k), -1)
        if (cluster == at).any()
    ]
