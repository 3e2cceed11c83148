"""The page of a consensus."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.consensus import ROGUE_FACTOR, ROGUE_MOVES, ConsensusView
from hsim_dist.analysis.view import CURVE_LEVELS, Groups, closest_first, log_spaced
from hsim_dist.errors import InputError
from hsim_dist.report.clustering.figures import (
    MOST_UNSURE_LEAVES,
    heatmap_section,
    leaves_section,
    members_section,
    splits_section,
)
from hsim_dist.report.clustering.tree import tree_section
from hsim_dist.report.consensus.sentences import has_clades_to_show, is_unrooted
from hsim_dist.report.curves import curve, dot_plot, level_axis, star
from hsim_dist.report.runs import runs_sections
from hsim_dist.report.style import BLUE, VERMILION, Figure, Section, figure, titled
from hsim_dist.report.wording import number, thinning


def sections(view: ConsensusView, summary: xr.Dataset) -> Iterator[Section]:
    yield from runs_sections(view.result, summary, {})
    parts = [_cluster_sections(view), _clade_sections(view, summary)]
    for part in reversed(parts) if is_unrooted(summary) else parts:
        yield from part


def _cluster_sections(view: ConsensusView) -> Iterator[Section]:
    yield heatmap_section(view)
    if view.height is not None:
        view = view.without_tied_levels()
    elif len(view.levels) > 1:
        yield Section(
            "Consensus at each level",
            "Clarity is 1 where all trees agree on which leaves are together, and near 0 where "
            "many agree only by chance. A pair is ambiguous when it is together in over 10% and at "
            "most 90% of the trees. Trees can agree even on data without clusters: a stability "
            "study tests for those.",
            {"Levels": consensus_curves(view)},
        )
    yield from splits_section(view)
    yield from leaves_section(view)
    yield from members_section(view)


def _clade_sections(view: ConsensusView, summary: xr.Dataset) -> Iterator[Section]:
    if "linkage" not in view.result or not has_clades_to_show(summary):
        return
    yield tree_section(view)
    if summary["leaf_transfers"].max() > 0 and (summary["shows_rogues"] or summary["rogue"].any()):
        yield Section(
            "Rogue leaves",
            "Where a tree lacks a clade, some leaves must move to make it. A rogue moves over "
            f"{ROGUE_FACTOR} times as often as the mean leaf, and at least {ROGUE_MOVES} times "
            "in a tree on average.",
            {"Rogues": rogue_leaves(view)},
        )


def consensus_curves(view: ConsensusView) -> Figure:
    if view.height is not None:
        raise InputError("A consensus at a height has one pac and one clarity, and so no curves.")
    best, pac, clarity = (
        view.default_focus,
        view.result["pac"].values,
        view.result["clarity"].values,
    )
    indices = log_spaced(view.levels, CURVE_LEVELS, [best, view.clearest])
    levels, k = view.levels[indices], int(view.levels[best])
    why = "clearest clusters" if best == view.clearest else "chosen level"
    dashed = {"color": VERMILION, "width": 2, "dash": "dash"}
    return figure(
        [
            curve(levels, clarity[indices], "clarity", {"color": BLUE, "width": 3}),
            curve(levels, pac[indices], "ambiguous pairs (PAC)", dashed),
            star(k, clarity[best], f"{why}, k = {k}"),
        ],
        "Consensus at each number of clusters",
        [
            "Higher clarity and lower PAC are better.",
            "" if view.result.attrs["pac_exact"] else "From a sample of the leaf pairs.",
            thinning(len(indices), len(view.levels), "levels"),
        ],
        xaxis=level_axis(view.levels),
        yaxis=titled("Clarity, or share of pairs", range=[-0.04, 1.06]),
        height=300,
    )


def rogue_leaves(view: ConsensusView) -> Figure:
    if "leaf_transfers" not in view.result:
        raise InputError("The trees differ in their leaves, so rogues need a reference tree.")
    moves = view.result["leaf_transfers"].values
    shown = closest_first(moves, 1)[: np.count_nonzero(moves > 0) or None][:MOST_UNSURE_LEAVES]
    top = np.nan_to_num(moves).max() or 1
    return dot_plot(
        view.names(shown),
        moves[shown],
        [f" {number(value)}" for value in moves[shown]],
        Groups("Leaf", ["other leaves", "rogues"], view.is_rogue[shown].astype(np.int64)),
        "The leaves that move most",
        [
            f"The top {len(shown)} of {len(moves):,} leaves. Mean: {number(np.nanmean(moves))}.",
            "" if view.shows_rogues else "The tree is not resolved enough to show every rogue.",
        ],
        (titled("Moves for each tree", range=[0, 1.04 * top]), "Leaf"),
    )
