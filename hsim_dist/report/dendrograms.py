"""Dendrograms laid out for drawing, alone or face to face. Nothing here recurses."""

import numpy as np

from hsim_dist.analysis.two_trees import shared_leaves
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.report.style import INK, Figure, Spec, cluster_colour, faded, figure, plain, titled
from hsim_dist.report.wording import counted, printable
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
        """The tips from one end to the other."""
        found, waiting = [], [2 * self.tips - 2]
        while waiting:
            if (node := waiting.pop()) < self.tips:
                found.append(node)
            else:
                waiting += self.merges[node - self.tips][::-1]
        return np.array(found)

    def positions(self) -> Floats:
        """Of every node: tips at 0, 1, 2, and a merge midway between its children."""
        positions = self.order().argsort().astype(float).tolist()
        for left, right in self.merges:
            positions.append((positions[left] + positions[right]) / 2)
        return np.array(positions)

    def groups(self, of_tip: Integers) -> Integers:
        """Of every node: the group that all its tips are in, or -1."""
        groups = of_tip.tolist()
        for left, right in self.merges:
            groups.append(groups[left] if groups[left] == groups[right] else -1)
        return np.array(groups)

    def branches(self, chosen: Flags) -> tuple[Floats, Floats]:
        """Positions and heights of a broken line: the stem of each chosen node, and its bar."""
        x, y = self.positions(), self.heights
        points: list[tuple[float, float]] = []
        for node, (left, right) in enumerate(self.merges, self.tips):
            for child in (left, right):
                stem = [(x[child], y[child])] if chosen[child] else []
                bar = [(x[node], y[node])] if chosen[node] else []
                if stem or bar:
                    points += [*stem, (x[child], y[node]), *bar, (np.nan, np.nan)]
        across, up = np.reshape(points, (-1, 2)).T
        return across, up

    def tip_names(self) -> list[str]:
        """A leaf's name, or in brackets the number of leaves in a folded branch."""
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


MOST_LEAVES, FOLDED_TIPS = 80, 40

_WIDTHS, _TURNS = 8, 6
_BEND = np.linspace(0, 1, 13)


def tanglegram(a: Tree, b: Tree, k: int | None) -> Figure:
    clusters = np.zeros(leaf_count(a), np.int64) if k is None else a.cut(k)
    is_whole = max(leaf_count(a), leaf_count(b)) <= MOST_LEAVES
    tips = MOST_LEAVES if is_whole else min(max(FOLDED_TIPS, k or 0), MOST_LEAVES)
    left, right = Outline(a, tips), Outline(b, tips)
    shared = shared_leaves(a, b, left.tip_of_leaf, right.tip_of_leaf)
    _untangle(left, right, shared)
    # A folded branch that spans several clusters has no one colour.
    of_tip = clusters[left.first_leaves]
    of_tip[left.tip_of_leaf[clusters != of_tip[left.tip_of_leaf]]] = -1
    traces = [
        *_branches(left, left.groups(of_tip) if k else None, "x"),
        *_links(left, right, shared, of_tip),
        *_branches(right, None, "x3"),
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
        {
            "type": "scatter",
            "x": np.full(side.tips, at),
            "y": _rows(side)[: side.tips],
            "text": [f" {plain(name)} " for name in names[at]],
            "mode": "text",
            "textposition": "middle right" if at else "middle left",
            "textfont": {"size": 10},
            "xaxis": "x2",
            "cliponaxis": False,
            "hoverinfo": "skip",
        }
        for at, side in enumerate((left, right))
    ]
    height_a, height_b = (f"Height in {printable(str(tree.name), 26)}" for tree in (a, b))
    bare = {"showgrid": False}
    rows = max(left.tips, right.tips)
    return figure(
        traces + tags,
        f"Tanglegram of {printable(str(a.name), 30)} and {printable(str(b.name), 30)}",
        notes,
        xaxis=titled(height_a, domain=[0, 0.24], range=[_top(left), 0], **bare),
        xaxis2={"domain": [0.24 + room[0], 0.76 - room[1]], "range": [0, 1], "visible": False},
        xaxis3=titled(height_b, domain=[0.76, 1], range=[0, _top(right)], **bare),
        yaxis={"visible": False, "range": [1 + 0.8 / rows, -0.8 / rows]},
        showlegend=False,
        margin={"l": 30, "r": 30},
        height=max(13 * rows, 200) + 60,
        width=900,
    )


def _untangle(left: Outline, right: Outline, shared: Floats) -> None:
    for _ in range(_TURNS):
        for turned, held, weights in ((right, left, shared.T), (left, right, shared)):
            turned.turn_towards(weights.sum(axis=1), weights @ held.positions()[: held.tips])


def _rows(side: Outline) -> Floats:
    return side.positions() / (side.tips - 1)


def _top(side: Outline) -> float:
    return 1.03 * float(side.heights.max()) or 1


def _branches(side: Outline, groups: Integers | None, xaxis: str) -> list[Spec]:
    groups = np.full(len(side.heights), -1) if groups is None else groups
    traces = []
    for group in np.unique(groups):
        across, up = side.branches(groups == group)
        line = {"color": INK if group < 0 else cluster_colour(group), "width": 1.3}
        points = {"x": up, "y": across / (side.tips - 1), "xaxis": xaxis}
        traces.append({"type": "scatter", "mode": "lines", "line": line, "hoverinfo": "x"} | points)
    return traces


def _links(left: Outline, right: Outline, shared: Floats, of_tip: Integers) -> list[Spec]:
    """One trace for each colour and thickness."""
    tips_a, tips_b = np.nonzero(shared)
    counts = shared[tips_a, tips_b]
    widths = np.ceil(counts / max(counts.max(initial=0), _WIDTHS) * _WIDTHS)
    ease = np.append(_BEND**2 * (3 - 2 * _BEND), np.nan)
    starts, ends = _rows(left)[tips_a, None], _rows(right)[tips_b, None]
    paths, traces = starts + (ends - starts) * ease, []
    for group, width in sorted(set(zip(of_tip[tips_a].tolist(), widths.tolist(), strict=True))):
        chosen = (of_tip[tips_a] == group) & (widths == width)
        traces.append(
            {
                "type": "scatter",
                "x": np.tile(np.append(_BEND, np.nan), np.count_nonzero(chosen)),
                "y": paths[chosen].ravel(),
                "customdata": counts[chosen].repeat(len(ease)),
                "xaxis": "x2",
                "mode": "lines",
                "line": {"color": faded(cluster_colour(group), 0.55), "width": 1.1 * width},
                "hovertemplate": "leaves: %{customdata:,}<extra></extra>",
            }
        )
    return traces
