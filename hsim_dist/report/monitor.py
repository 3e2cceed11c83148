"""The findings and the figures of a monitor."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.monitor import MonitorView
from hsim_dist.analysis.view import Groups, defined_mean, log_spaced
from hsim_dist.arrays import Floats
from hsim_dist.metrics.movement import FEWEST_BASELINE
from hsim_dist.report.curves import dot_plot
from hsim_dist.report.style import (
    BLUE,
    COLOURS,
    VERMILION,
    Figure,
    Listing,
    Members,
    Section,
    Spec,
    figure,
    labels,
    shades,
    titled,
)
from hsim_dist.report.wording import counted, level_list, level_span, listed, number, printable

TITLE = "Whether the hierarchy has changed"

_MOST_NAMED, _MOST_MOVERS_NAMED, _MOST_MOVERS_DRAWN = 8, 100, 40
_MOST_TREES, _MOST_LEVELS, _MOST_CHANGES, _MOST_LISTED = 400, 30, 6, 20_000


def scope(view: MonitorView) -> str:
    where = f"height {view.height:g}" if view.height is not None else level_span(view.levels)
    trees = counted(len(view.trees), "tree")
    return f"{trees}, each held against the {view.baseline:,} before it, at {where}"


def sentences(summary: xr.Dataset) -> Iterator[str]:
    newest, changes = printable(summary["newest"].item()), int(summary["changes"])
    if summary["newest_changed"]:
        yield f"The newest tree, {newest}, has changed: {_movement(summary)}."
        yield f"The leaves that moved, the farthest first, are {_movers(summary)}."
    elif summary["newest_judged"]:
        yield f"The newest tree, {newest}, has not changed."
    else:
        yield (
            f"The newest tree, {newest}, cannot be judged: that takes a baseline of "
            f"{FEWEST_BASELINE} earlier trees that have leaves in common with it, and that are "
            "more alike than chance."
        )
    if changes and not summary["newest_changed"]:
        latest, since = printable(summary["latest_change"].item()), int(summary["trees_since"])
        when = f"{latest}, {counted(since, 'tree')} before"
        yield f"The latest change was in {when}: {_movement(summary)}."
        # Several trees can arrive in one run, so a recent change may be news.
        if since < summary.attrs["baseline"]:
            yield f"The leaves that moved then, the farthest first, are {_movers(summary)}."
    if changes > 1:
        names = [printable(name) for name in summary["change"].values[::-1][:_MOST_NAMED]]
        yield (
            f"Of the {int(summary['trees']):,} trees, {changes:,} changed. The newest first, they "
            f"are {listed(names, _MOST_NAMED, changes)}."
        )
    for name in ("entered", "left"):
        if count := int(summary[name]):
            names = [printable(leaf) for leaf in summary[f"{name}_leaf"].values[:_MOST_NAMED]]
            yield (
                f"With the newest tree, {counted(count, 'leaf', 'leaves')} {name}: "
                f"{listed(names, _MOST_NAMED, count)}."
            )


def _movement(summary: xr.Dataset) -> str:
    text = f"{counted(int(summary['moved']), 'leaf', 'leaves')} moved"
    where = "Agreement with the baseline"
    if "detail_k" in summary:
        if len(levels := summary["k"].values[summary["level_changed"].values]):
            text += f", and the clusters differ at {level_list(levels)}"
        summary = summary.sel(k=int(summary["detail_k"]))
        where = f"At k = {int(summary['k']):,}, agreement with the baseline"
    if np.isnan(summary["agreement"] + summary["usual_agreement"]):
        return text
    now, usual = (number(float(summary[name])) for name in ("agreement", "usual_agreement"))
    return f"{text}. {where} is {now}, where it had been {usual} (adjusted Rand index)"


def _movers(summary: xr.Dataset) -> str:
    names = [printable(name) for name in summary["mover"].values[:_MOST_MOVERS_NAMED]]
    return listed(names, _MOST_MOVERS_NAMED, int(summary["moved"]))


def sections(view: MonitorView, summary: xr.Dataset) -> Iterator[Section]:
    if len(view.trees) < 2:
        return
    first = max(len(view.trees) - _MOST_TREES, 0)
    agreement = view.agreement(first, len(view.trees))
    figures = {"Timeline": _timeline(view, first, agreement)}
    if len(view.levels) > 1:
        figures["By level"] = _by_level(view, first, agreement)
    yield Section(
        "The timeline",
        "Cuts jump even when nothing has changed, so a low agreement alone is no change. A tree "
        "has changed when many more of its leaves moved than from one baseline tree to the next.",
        figures | {"Leaves that moved, came and went": _counts(view, first)},
    )
    if not len(changes := view.changes[::-1][:_MOST_CHANGES].tolist()):
        return
    yield Section(
        "The leaves that moved",
        "A leaf has moved when its close companions in the changed tree were far from it in the "
        "baseline, or the other way round.",
        {printable(view.trees[tree]): _mover_figure(view, tree) for tree in changes},
    )
    yield Section(
        "Names of the leaves that moved",
        f"The farthest comes first. Up to {_MOST_CHANGES} of the latest changes are listed, "
        f"with up to {_MOST_LISTED:,} leaves each.",
        {},
        Listing({0: [_mover_list(view, tree) for tree in changes]}, 0, True),
    )


def _mover_list(view: MonitorView, tree: int) -> Members:
    names, _ = view.movers(tree)
    return Members(
        printable(view.trees[tree]),
        f"{counted(len(names), 'leaf', 'leaves')}.",
        [printable(name, len(name)) for name in names[:_MOST_LISTED]],
    )


def _over_time(
    view: MonitorView, first: int, traces: list[Spec], title: str, yaxis: Spec
) -> Figure:
    """Draw traces along the newest trees, whose names they are given as x."""
    names = np.array(labels(view.trees[first:], 24), object)
    traces = [trace | {"x": names[trace.get("x", slice(None))].tolist()} for trace in traces]
    axis = titled("Tree", type="category", categoryarray=names.tolist(), nticks=16, showgrid=False)
    note = f"The newest {len(names):,} of {len(view.trees):,} trees." if first else ""
    return figure(traces, title, [note], xaxis=axis, yaxis=yaxis)


def _flags(view: MonitorView, first: int, heights: Floats) -> Spec:
    changes = view.changes[view.changes >= first] - first
    return {
        "type": "scatter",
        "x": changes,
        "y": heights[changes],
        "name": "changed",
        "mode": "markers",
        "marker": {"symbol": "diamond", "size": 12, "color": VERMILION},
        "cliponaxis": False,
        "hovertemplate": "%{x} changed<extra></extra>",
    }


def _timeline(view: MonitorView, first: int, agreement: Floats) -> Figure:
    levels = view.levels if view.asked is None else view.levels[[view.asked]]
    means = defined_mean(agreement) if view.asked is None else agreement[view.asked]
    line = {
        "type": "scatter",
        "y": means,
        "name": level_span(levels) if len(levels) else f"at height {view.height:g}",
        "mode": "lines+markers",
        "line": {"color": BLUE, "width": 2},
        "marker": {"size": 5},
        "hovertemplate": "%{x}<br>%{y:.3f}<extra></extra>",
    }
    axis = titled("Mean adjusted Rand index", range=[np.nanmin([*means, 0]) - 0.04, 1.04])
    traces = [line, _flags(view, first, means)]
    return _over_time(view, first, traces, "Each tree's agreement with its baseline", yaxis=axis)


def _by_level(view: MonitorView, first: int, agreement: Floats) -> Figure:
    indices = log_spaced(view.levels, _MOST_LEVELS)
    cells = {
        "type": "heatmap",
        "y": np.arange(len(indices)),
        "z": agreement[indices],
        "zmin": 0,
        "zmax": 1,
        "colorscale": shades(),
        "colorbar": {"title": {"text": "Adjusted Rand index", "side": "right"}, "thickness": 14},
        "hoverongaps": False,
        "hovertemplate": "%{x}<br>%{z:.3f}<extra></extra>",
    }
    flags = _flags(view, first, np.full(agreement.shape[1], len(indices))) | {"showlegend": False}
    axis = titled("Number of clusters, k", tickvals=cells["y"], ticktext=view.levels[indices])
    title = "Agreement at each level; a diamond marks a change"
    return _over_time(view, first, [cells, flags], title, yaxis=axis | {"showgrid": False})


def _counts(view: MonitorView, first: int) -> Figure:
    bars = [
        {
            "type": "bar",
            "y": view.result[name].values[first:],
            "name": name,
            "marker": {"color": colour},
        }
        for name, colour in (("moved", VERMILION), ("entered", BLUE), ("left", COLOURS[2]))
    ]
    return _over_time(view, first, bars, "Leaves that moved, came and went", yaxis=titled("Leaves"))


def _mover_figure(view: MonitorView, tree: int) -> Figure:
    names, changes = view.movers(tree)
    shown = changes[:_MOST_MOVERS_DRAWN]
    return dot_plot(
        names[: len(shown)],
        shown,
        [f" {number(change)}" for change in shown],
        Groups("", ["leaves"], np.zeros(len(shown), np.int64)),
        f"The leaves that moved in {printable(view.trees[tree])}",
        [f"The farthest {len(shown)} of {len(names):,}." if len(shown) < len(names) else ""],
        (titled("How far the leaf moved", range=[-0.02, 1.02]), "Leaf"),
    )
