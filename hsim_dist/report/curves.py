"""Figures that several pages draw: curves against k, and rankings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.analysis.view import CURVE_LEVELS, CutShares, Groups, log_spaced, names_in
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.metrics.definitions import METRICS, Scale, checked_metrics
from hsim_dist.metrics.pair import similarity_metrics
from hsim_dist.options import Levels, NameList
from hsim_dist.report.style import (
    COLOURS,
    DASHES,
    INK,
    MUTED,
    ORANGE,
    SYMBOLS,
    Figure,
    Spec,
    dashed_across,
    faded,
    figure,
    labels,
    points,
    scatter,
    titled,
)
from hsim_dist.report.wording import printable, thinning
from hsim_dist.trees.levels import NO_INNER_LEVEL, largest_cluster_share, resolve_levels, tied_cuts
from hsim_dist.trees.tree import Tree, leaf_count

_LONG_RANGE = 40
_FEW_LEVELS = 25
_PURPLE = "#762a83"
_MOST_ROWS = 30


def level_axis(levels: Integers) -> Spec:
    first, last = int(levels[0]), int(levels[-1])
    if last - first < _LONG_RANGE or last < 10 * first:
        margin = max(0.02 * (last - first), 0.4)
        steps = {"dtick": 1} if last - first < _FEW_LEVELS else {}
        return titled("Number of clusters, k", range=[first - margin, last + margin], **steps)
    digits = (1, 2, 3, 5) if last < 500 else (1, 2, 5) if last < 20_000 else (1, 3)
    ticks = sorted({first} | {digit * 10**power for power in range(8) for digit in digits})
    return titled(
        "Number of clusters, k (log scale)",
        type="log",
        range=[np.log10(first) - 0.03, np.log10(last) + 0.03],
        tickvals=[tick for tick in ticks if first <= tick <= last],
        tickformat=",d",
    )


def value_range(measure: Scale, values: Iterable[NDArray[Any]]) -> tuple[float, float]:
    """Span the values from 0 or below, and up to 1 for a metric that ends there."""
    defined = np.concatenate([[0.0], *(array[np.isfinite(array)] for array in values)])
    return float(defined.min()), 1.0 if measure.at_most_one else float(defined.max()) or 1.0


def value_axis(measure: Scale, values: Iterable[NDArray[Any]]) -> Spec:
    low, high = value_range(measure, values)
    margin = 0.04 * (high - low)
    return titled(measure.title, range=[low - margin, high + margin])


def curve(levels: Integers, values: Floats, name: str, line: Spec, **trace: Any) -> Spec:
    """Draw values against k, under a name that is already safe."""
    # A point with no defined neighbour needs a marker to show.
    defined = np.pad(~np.isnan(values), 1)
    alone = defined[1:-1] & ~defined[:-2] & ~defined[2:]
    marked = alone | (len(levels) <= _FEW_LEVELS and line["width"] >= 2)
    hover = "%{fullData.name}<br>k = %{x:,}: %{y:.3f}"
    drawn = scatter(levels, values, hover, name=name, mode="lines", line=line)
    if marked.any():
        marker = {"size": 6 * marked.astype(np.int8), "color": line["color"], "opacity": 1}
        drawn |= {"mode": "lines+markers", "marker": marker | {"line": {"width": 0}}}
    return drawn | trace


def nth_line(at: int, width: float) -> Spec:
    """Give one of a few curves its own colour and dashes."""
    return {"color": COLOURS[at % len(COLOURS)], "dash": DASHES[at % len(DASHES)], "width": width}


def faint_curves(levels: Integers, rows: Floats, names: Sequence[str], label: str) -> list[Spec]:
    """Draw many curves under one label. Each gives its own name to the pointer."""
    line = {"color": faded(MUTED, 0.3), "width": 0.8}
    hover = "%{meta[0]}<br>k = %{x:,}: %{y:.3f}<extra></extra>"
    shared = {"legendgroup": label, "legendrank": 1001, "hovertemplate": hover}
    return [
        curve(levels, rows[at], label, line, meta=[name], showlegend=at == 0, **shared)
        for at, name in enumerate(names)
    ]


def band(
    levels: Integers, low: Floats, high: Floats, name: str, colour: str, opacity: float
) -> Spec:
    """Fill each run of defined levels apart, so that no fill bridges a gap."""
    indices = np.flatnonzero(~np.isnan(low) & ~np.isnan(high))
    x: list[Any] = []
    y: list[Any] = []
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
        across = levels[run].astype(float)
        if len(run) == 1:
            run, across = run.repeat(2), across + np.array([-0.1, 0.1])
        x += [across, across[::-1], [np.nan]]
        y += [high[run], low[run][::-1], [np.nan]]
    look: Spec = {"line": {"width": 0}, "fill": "toself", "fillcolor": faded(colour, opacity)}
    return scatter(np.concatenate(x), np.concatenate(y), name=name, mode="lines", **look)


def star(k: int, value: float, name: str) -> Spec:
    marker = {"symbol": "star", "size": 15, "color": ORANGE, "line": {"color": INK, "width": 1}}
    return points([k], [value], name, marker, "%{fullData.name}<br>%{y:.3f}", cliponaxis=False)


def with_warnings(
    traces: list[Spec], axis: Spec, cuts: CutShares, levels: Integers, indices: Integers
) -> tuple[list[Spec], Spec]:
    """Give the traces and a layout, with a strip below them if any cut is tied or lopsided."""
    across = level_axis(levels)
    kinds = [
        (cuts.lopsided, f"a cluster has ≥ {LOPSIDED:.0%} of the leaves", MUTED, "solid"),
        (cuts.tied, "the cut is tied", _PURPLE, "dot"),
    ]
    strip = [
        _share_of_trees(levels[indices], shares[indices], *look)
        for shares, *look in kinds
        if shares[indices].any()
    ]
    if not strip:
        return traces, {"xaxis": across, "yaxis": axis, "height": 400}
    share_axis = titled("Trees", range=[0, 1.05], tickvals=[0, 0.5, 1], tickformat=".0%")
    if cuts.trees == 1:
        share_axis |= titled("", tickvals=[0, 1], ticktext=["no", "yes"])
    return traces + strip, {
        "xaxis": across | {"anchor": "y2"},
        "yaxis": axis | {"domain": [0.22, 1]},
        "yaxis2": share_axis | {"domain": [0, 0.15], "fixedrange": True},
        "height": 490,
    }


def _share_of_trees(levels: Integers, shares: Floats, name: str, colour: str, dash: str) -> Spec:
    line = {"color": colour, "width": 1.5, "dash": dash, "shape": "hvh"}
    hover = "At k = %{x:,}, in %{y:.1%} of the trees,<br>%{fullData.name}<extra></extra>"
    area = {"fill": "tozeroy", "fillcolor": faded(colour, 0.18), "hovertemplate": hover}
    return curve(levels, shares, name, line, yaxis="y2", legendrank=1002, **area)


def similarity_curves(a: Tree, b: Tree, metrics: NameList, asked: Levels) -> Figure:
    metrics = checked_metrics(names_in(metrics), 0)
    if whole := [name for name in metrics if METRICS[name].whole_tree]:
        raise InputError(f"{whole[0]} is one number for two whole trees, so it has no curve.")
    held = resolve_levels(asked, min(leaf_count(a), leaf_count(b)))
    if not len(held):
        raise InputError(NO_INNER_LEVEL)
    levels = held[log_spaced(held, CURVE_LEVELS)]
    scores = similarity_metrics(a, b, levels=levels).get_index(metrics)
    traces = [
        curve(levels, scores[name][::-1], METRICS[name].label, nth_line(at, 2.2))
        for at, name in enumerate(metrics)
    ]
    widest = min((METRICS[name] for name in scores), key=lambda measure: measure.at_most_one)
    axis = value_axis(widest, scores.values()) | (titled("Score") if len(scores) > 1 else {})
    tied = [tied_cuts(tree.linkage[:, 2], levels) for tree in (a, b)]
    lopsided = [largest_cluster_share(splits_of(t.linkage), levels) >= LOPSIDED for t in (a, b)]
    cuts = CutShares(np.mean(tied, axis=0), np.mean(lopsided, axis=0), 2)
    traces, layout = with_warnings(traces, axis, cuts, levels, np.arange(len(levels)))
    title = f"Similarity of {printable(str(a.name), 30)} and {printable(str(b.name), 30)}"
    return figure(traces, title, [thinning(len(levels), len(held), "levels")], **layout)


def both_ends(order: Integers) -> Integers:
    half = _MOST_ROWS // 2
    return order if len(order) <= _MOST_ROWS else np.concatenate([order[:half], order[-half:]])


def dot_plot(
    names: Sequence[str],
    values: Floats,
    remarks: Sequence[str],
    groups: Groups,
    title: str,
    notes: Sequence[str],
    axes: tuple[Spec, str],
    split: bool = False,
) -> Figure:
    """Rank some values from the top. `split` draws a rule halfway, where rows were left out."""
    rows, safe_remarks = np.array(labels(names), object), np.array(remarks, object)
    # A remark can reach past the end of the axis. Plotly would lay the legend over that margin.
    room = 12 + 6 * max(map(len, remarks), default=0)
    attribute, group_names = printable(groups.attribute, 22), labels(groups.labels, 22)
    legend_room = 50 + 8 * max(map(len, [attribute, *group_names])) if attribute else 0
    traces = [
        points(
            values[members],
            rows[members].tolist(),
            label,
            {"size": 11, "color": COLOURS[group], "symbol": SYMBOLS[group]},
            "%{y}<br>%{x:.3f}",
            text=safe_remarks[members].tolist(),
            textposition="middle right",
            textfont={"size": 11, "color": MUTED},
            cliponaxis=False,
        )
        for group, label in enumerate(group_names)
        if (members := groups.numbers == group).any()
    ]
    short = {"tickvals": rows.tolist(), "ticktext": labels(names, 22), "tickmode": "array"}
    ranked = {"type": "category", "categoryarray": rows.tolist(), "range": [len(rows) - 0.4, -0.6]}
    return figure(
        traces,
        title,
        notes,
        narrow={"yaxis": short, "margin": {"r": room}},
        xaxis=axes[0],
        yaxis=titled(axes[1], dtick=1, **ranked),
        shapes=[dashed_across(len(rows) / 2 - 0.5)] if split else [],
        showlegend=bool(attribute),
        legend=titled(attribute, xref="container", x=1, xanchor="right"),
        margin={"r": room + legend_room},
        height=max(70 + 22 * len(rows), 200),
    )
