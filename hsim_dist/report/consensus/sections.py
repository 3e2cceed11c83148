"""The page of a consensus."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.attributes import Groups
from hsim_dist.analysis.consensus import ROGUE_FACTOR, ConsensusView
from hsim_dist.analysis.reading import CURVE_LEVELS, closest_first, spread_in_log
from hsim_dist.errors import InputError
from hsim_dist.report.clustering.leaves import MOST_LEAVES, leaves_section
from hsim_dist.report.clustering.members import members_section
from hsim_dist.report.clustering.splits import splits_section
from hsim_dist.report.consensus.heatmap import heatmap_section
from hsim_dist.report.consensus.tree import tree_section
from hsim_dist.report.curves import curve, level_axis, star
from hsim_dist.report.ranking import dot_plot
from hsim_dist.report.section import Section
from hsim_dist.report.style import BLUE, MUTED, Figure, figure, titled
from hsim_dist.report.wording import number, thinning


def sections(view: ConsensusView, summary: xr.Dataset) -> Iterator[Section]:
    yield heatmap_section(view)
    if len(view.levels) > 1:
        yield Section(
            "Consensus at each level",
            "A pair of leaves is ambiguous when it is together in more than 10% and at most 90% of "
            "the trees. Their share (PAC) falls as k grows, so levels are ranked by PAC relative "
            "to chance. Trees can agree on data without clusters: a stability study tests that.",
            {"PAC": ambiguity_curves(view)},
        )
    yield from splits_section(view)
    yield from leaves_section(view)
    yield from members_section(view)
    if "linkage" in view.result:
        yield tree_section(view)
        if summary["leaf_transfers"].max() > 0:
            yield Section(
                "Rogue leaves",
                "Where a tree lacks a clade, some leaves must move to make it. A rogue moves over "
                f"{ROGUE_FACTOR} times as often as the mean leaf, and spoils many clades.",
                {"Rogues": rogue_leaves(view)},
            )


def ambiguity_curves(view: ConsensusView) -> Figure:
    places = spread_in_log(view.levels, CURVE_LEVELS, [view.default_focus])
    levels, pac, relative = view.levels[places], view.result["pac"].values, view.relative_pac
    k, top = int(view.levels[view.default_focus]), np.nan_to_num([pac, relative]).max() or 1
    return figure(
        [
            curve(levels, pac[places], "PAC", {"color": MUTED, "width": 2, "dash": "dash"}),
            curve(levels, relative[places], "relative to chance", {"color": BLUE, "width": 3}),
            star(k, relative[view.default_focus], f"clearest, k = {k}"),
        ],
        "Proportion of ambiguous clustering (PAC)",
        [
            "Lower is clearer. Lopsided and tied cuts are passed over.",
            "" if view.result.attrs["pac_exact"] else "From a sample of the leaf pairs.",
            thinning(len(places), len(view.levels), "levels"),
        ],
        xaxis=level_axis(view.levels),
        yaxis=titled("Ambiguous leaf pairs", range=[-0.04 * top, 1.1 * top]),
        height=300,
    )


def rogue_leaves(view: ConsensusView) -> Figure:
    if "leaf_transfers" not in view.result:
        raise InputError("The trees differ in their leaves, so rogues need a reference tree.")
    moves = view.result["leaf_transfers"].values
    shown = closest_first(moves, 1)[: np.count_nonzero(moves > 0) or None][:MOST_LEAVES]
    top = np.nan_to_num(moves).max() or 1
    return dot_plot(
        view.names(shown),
        moves[shown],
        [f" {number(value)}" for value in moves[shown]],
        Groups("Leaf", ["other", "rogue"], view.is_rogue[shown].astype(np.int64)),
        "The leaves that move most",
        [f"The top {len(shown)} of {len(moves):,} leaves. Mean: {number(np.nanmean(moves))}."],
        (titled("Moves for each tree", range=[0, 1.04 * top]), "Leaf"),
    )
