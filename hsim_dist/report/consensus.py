"""A consensus in plain sentences, and its page."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.consensus import (
    AS_CLEAR,
    MAIN,
    ROGUE_FACTOR,
    ROGUE_MOVES,
    UNSURE,
    WEAK,
    WELL_SUPPORTED,
    ConsensusView,
)
from hsim_dist.analysis.view import CURVE_LEVELS, Groups, closest_first, log_spaced
from hsim_dist.errors import InputError
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.report.clusters import (
    MOST_UNSURE_LEAVES,
    class_sentences,
    heatmap_section,
    leaves_section,
    members_section,
    splits_section,
)
from hsim_dist.report.curves import curve, dot_plot, level_axis, star
from hsim_dist.report.dendrograms import tree_section
from hsim_dist.report.runs import runs_sections, verdict_sentences
from hsim_dist.report.style import BLUE, VERMILION, Figure, Section, figure, titled
from hsim_dist.report.wording import (
    counted,
    level_span,
    listed,
    named,
    number,
    percent,
    printable,
    thinning,
)

TITLE = "The consensus of the trees"
_OLD_TRANSFER = (
    "An earlier release made this result, and its transfer support is too high for clades with "
    "over half of the leaves. Run the job again with overwrite to correct it."
)
_UNRESOLVED = (
    "This tree is not resolved enough to show whether there are rogues. To look for them, use a "
    "resolved tree: the summary_tree mcc, or a reference."
)

# Of more clusters than the first number, only the main ones are named.
_ALL_NAMED, _MOST_NAMED, _LEAVES_NAMED = 4, 6, 5


def scope(view: ConsensusView) -> str:
    leaves = view.result.sizes["leaf"]
    cut = "" if view.height is None else f" cut at the height {view.height:g},"
    return f"{counted(view.trees, 'tree')} on {leaves:,} leaves,{cut} {level_span(view.levels)}."


def sentences(summary: xr.Dataset) -> Iterator[str]:
    level = summary.sel(k=int(summary["detail_k"]))
    agreement = _at_height(level, summary) if "height" in summary else _agreement(level, summary)
    clusters = [*agreement, _clusters(level), _unsure_leaves(level), *class_sentences(summary)]
    clusters += _cautions(level)
    if _misses_the_trees(summary):
        clusters = clusters[:1]
    clades = ["The trees differ in their leaves, so clades and rogue leaves need a reference tree."]
    if not _has_clades_to_show(summary):
        clades = []
    elif "rogue" in summary:
        clades = [_clades(summary), *_rogues(summary)]
        clades += [_OLD_TRANSFER] if "transfer_overstated" in summary else []
    runs = list(verdict_sentences(summary)) if "asdsf" in summary else []
    first, last = (runs, []) if summary.attrs.get("runs_from_sampler") else ([], runs)
    if lack := _what_the_cuts_lack(summary):
        warning = f"Rely on the clades, not on the clusters that follow: cuts depend on {lack}."
        yield from [*first, *clades, warning, *clusters, *last]
    else:
        yield from [*first, *clusters, *clades, *last]


def _what_the_cuts_lack(summary: xr.Dataset) -> str:
    lacks = ["a root, which these trees are taken not to have"] if _is_unrooted(summary) else []
    if count := summary.attrs["trees_without_heights"]:
        lacks.append(f"heights, which were made up for {counted(count, 'tree')}")
    return ", and on ".join(lacks)


def _has_clades_to_show(summary: xr.Dataset) -> bool:
    """Say whether the clades add to the clusters. Those of partitions are just their clusters."""
    return bool(summary.attrs["reference"] or not summary.attrs["partitions"])


def _is_unrooted(summary: xr.Dataset) -> bool:
    return bool(summary.attrs["unrooted"] or summary.attrs.get("runs_root") == "absent")


def _clarity(level: xr.Dataset) -> str:
    if np.isnan(clarity := float(level["clarity"])):
        return "the trees cannot differ on any pair of leaves"
    sampled = "" if level.attrs["pac_exact"] else ", in a sample of the pairs"
    return (
        f"the clarity is {number(clarity)} on a scale from 0 to 1, and "
        f"{percent(float(level['pac']))} of the leaf pairs are ambiguous (PAC{sampled})"
    )


def _weakness(level: xr.Dataset) -> Iterator[str]:
    if level["clarity"] < WEAK:
        yield "That is a weak consensus: the trees differ much on which leaves belong together."


def _last_level(k: int, summary: xr.Dataset, might: str) -> Iterator[str]:
    if k == summary["k"].values[-1] < summary.sizes["leaf"] - 1:
        yield f"No level above k = {k} was tried, so {might}."


def _agreement(level: xr.Dataset, summary: xr.Dataset) -> Iterator[str]:
    k, clearest = int(level["k"]), summary.sel(k=int(summary["clearest_k"]))
    if summary.attrs["k_was_asked"] or summary.sizes["k"] == 1 or np.isnan(level["clarity"]):
        yield from [f"At k = {k}, {_clarity(level)}.", *_weakness(level)]
        return
    if summary["clarity"].min() == 1:
        yield f"The trees agree at every level. The clusters are given at k = {k}."
        return
    if clearest["k"] == k:
        yield f"The clearest consensus clusters are at k = {k}, where {_clarity(level)}."
    else:
        yield (
            f"The clusters are given at k = {k}, where {_clarity(level)}. The clarity is highest "
            f"at k = {int(clearest['k'])} ({number(float(clearest['clarity']))}), but "
            f"{_why_not(clearest, k)}."
        )
    yield from _weakness(level)
    if clearest["clarity"] < 1 - AS_CLEAR:
        yield from _last_level(max(k, int(clearest["k"])), summary, "a higher one may be clearer")


def _why_not(clearest: xr.Dataset, k: int) -> str:
    if clearest["largest_cluster"] >= LOPSIDED:
        return f"there one cluster has {percent(float(clearest['largest_cluster']))} of the leaves"
    if clearest["tied_at_cut"]:
        return "there ties decide the clusters"
    return f"k = {k} is nearly as clear and has no fewer main clusters"


def _misses_the_trees(summary: xr.Dataset) -> bool:
    """Say whether a height lies above every merge, or below them all."""
    if "height" not in summary:
        return False
    is_alike = summary.attrs["pac_exact"] and np.isnan(summary["clarity"])
    return bool(is_alike or summary["most_clusters"] == 1)


def _at_height(level: xr.Dataset, summary: xr.Dataset) -> Iterator[str]:
    fewest, most = int(summary["fewest_clusters"]), int(summary["most_clusters"])
    count = f"{fewest:,} to {most:,} clusters" if fewest < most else counted(most, "cluster")
    start = f"Cut at the height {float(summary['height']):g}, the trees have"
    if summary.attrs["partitions"] and summary["height"] == 0:
        start = "The partitions have"
    if _misses_the_trees(summary):
        how = "join" if most == 1 else "part"
        yield (
            f"{start} {count}. They {how} every pair of leaves, so the consensus clusters are "
            "arbitrary."
        )
        return
    yield f"{start} {count}: {_clarity(level)}."
    yield from _weakness(level)
    if summary.sizes["k"] > 1 and not summary.attrs["k_was_asked"]:
        k = int(level["k"])
        yield f"The consensus clusters that fit them best are at k = {k}."
        yield from _last_level(k, summary, "there may be more clusters")


def _clusters(level: xr.Dataset) -> str:
    sizes, consensus = level["cluster_size"].values, level["cluster_consensus"].values
    largest = closest_first(sizes, 1)
    main = np.clip(np.sum(sizes >= MAIN * sizes.sum()), 2, _MOST_NAMED)
    if len(sizes) > max(_ALL_NAMED, main + 1):
        largest = largest[:main]
    parts = []
    for at in np.sort(largest):
        if sizes[at] == 1:
            (leaf,) = level["leaf"].values[level["membership"].values == at]
            parts.append(f"cluster {at} ({printable(str(leaf))} alone)")
        elif np.isnan(consensus[at]):
            parts.append(f"cluster {at} ({sizes[at]:,} leaves, never two in one tree)")
        else:
            parts.append(f"cluster {at} ({sizes[at]:,} leaves, consensus {number(consensus[at])})")
    if others := len(sizes) - len(largest):
        leaves = counted(int(sizes.sum() - sizes[largest].sum()), "leaf", "leaves")
        parts.append(f"{counted(others, 'other cluster')} with {leaves} in all")
    are = "clusters are" if len(sizes) > 1 else "cluster is"
    return f"The consensus {are} {listed(parts, len(parts))}."


def _unsure_leaves(level: xr.Dataset) -> str:
    consensus, unsure = level["leaf_consensus"].values, int(level["unsure"].sum())
    order = closest_first(consensus, -1)
    order = order[consensus[order] < 1][: min(unsure, _LEAVES_NAMED) or _LEAVES_NAMED]
    names = [named(level["leaf"].values[at], consensus[at]) for at in order]
    if not names:
        return "No leaf is unsure: every tree keeps each of these clusters together."
    if not unsure:
        return (
            f"No leaf has a consensus below {UNSURE} with its cluster. The least sure "
            f"{'are' if len(names) > 1 else 'is'} {listed(names, _LEAVES_NAMED)}."
        )
    return (
        f"{counted(unsure, 'leaf is', 'leaves are')} unsure, with a consensus below {UNSURE}: "
        f"{listed(names, _LEAVES_NAMED, unsure)}."
    )


def _clades(summary: xr.Dataset) -> str:
    unrooted, reference = summary.attrs["unrooted"], summary.attrs["reference"]
    noun, clades = "split" if unrooted else "clade", int(summary["clade_frequency"].count())
    if reference:
        name = "" if reference == "reference" else f", {printable(reference)},"
        text = f"The reference tree{name} has {counted(clades, noun)} to test."
    elif mcc := printable(summary.attrs["mcc_tree"]):
        text = f"The maximum clade credibility tree, {mcc}, has {counted(clades, noun)}."
    elif not clades:
        return f"No {noun} is in more than half of the trees, so the majority-rule tree is a star."
    else:
        most = summary.sizes["clade"] - (2 if unrooted else 1)
        text = (
            f"The majority-rule tree has {counted(clades, noun)}, where a tree can have {most:,}."
        )
    exact, near = (
        int((summary[name] >= WELL_SUPPORTED).sum())
        for name in ("clade_frequency", "clade_transfer")
    )
    return (
        f"{text} Of those, {counted(exact, 'is', 'are')} in at least {WELL_SUPPORTED:.0%} of the "
        f"trees, and {counted(near, 'has', 'have')} a transfer support of "
        f"{WELL_SUPPORTED} or more."
    )


def _rogues(summary: xr.Dataset) -> Iterator[str]:
    moves, is_rogue = summary["leaf_transfers"].values, summary["rogue"].values
    total, rogues = np.nansum(moves), int(is_rogue.sum())
    order = closest_first(moves, 1)[: min(rogues, _LEAVES_NAMED) or 1]
    names = [named(summary["leaf"].values[at], moves[at]) for at in order]
    if not rogues:
        if not summary["shows_rogues"]:
            yield _UNRESOLVED
        elif total:
            leaf, most = printable(str(summary["leaf"].values[order[0]])), number(moves[order[0]])
            yield f"No leaf is a rogue. The one that moves most is {leaf}: {most} times in a tree."
        return
    yield (
        f"{counted(rogues, 'rogue leaf accounts', 'rogue leaves account')} for "
        f"{percent(moves[is_rogue].sum() / total)} of the moves between clades. With their mean "
        f"number of moves in a tree, they are {listed(names, _LEAVES_NAMED, rogues)}."
    )


def _cautions(level: xr.Dataset) -> Iterator[str]:
    k, largest = int(level["k"]), float(level["largest_cluster"])
    if k > 1 and largest >= LOPSIDED:
        yield (
            f"At k = {k}, one cluster has {percent(largest)} of the leaves: the trees agree on "
            "outliers more than on groups."
        )
    if level["tied_at_cut"]:
        yield f"At k = {k}, ties decide the clusters: others fit the consensus just as well."
    elif level["tied"]:
        yield f"At k = {k}, ties in the consensus decide the cluster of some leaves."
    if tied := int(level.get("tied_trees", 0)):
        yield (
            f"In {tied:,} of the {counted(int(level['trees']), 'tree')}, the heights do not settle "
            f"the cut at k = {k}, so the order of the merges made it."
        )


def sections(view: ConsensusView, summary: xr.Dataset) -> Iterator[Section]:
    yield from runs_sections(view.result, summary, {})
    parts = [_cluster_sections(view), _clade_sections(view, summary)]
    for part in reversed(parts) if _is_unrooted(summary) else parts:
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
    if "linkage" not in view.result or not _has_clades_to_show(summary):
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
