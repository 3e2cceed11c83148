"""Two dendrograms face to face, with a line between the two places of each leaf."""

import numpy as np

from hsim_dist.analysis.two_trees import shared_leaves
from hsim_dist.arrays import Floats, Integers
from hsim_dist.report.outline import Outline
from hsim_dist.report.style import INK, Figure, Spec, cluster_colour, faded, figure, plain, titled
from hsim_dist.report.wording import counted, printable
from hsim_dist.trees.tree import Tree, leaf_count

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
