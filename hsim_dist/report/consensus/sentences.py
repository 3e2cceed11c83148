"""A consensus in plain sentences."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.consensus import MAIN, UNSURE, WELL_SUPPORTED, ConsensusView
from hsim_dist.analysis.view import closest_first
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.report.clustering.sentences import class_sentences
from hsim_dist.report.wording import counted, level_span, listed, named, number, percent, printable

TITLE = "The consensus of the trees"

# Of more clusters than the first number, only the main ones are named.
_ALL_NAMED, _MOST_NAMED, _LEAVES_NAMED = 4, 6, 5


def scope(view: ConsensusView) -> str:
    leaves = view.result.sizes["leaf"]
    return f"{counted(view.trees, 'tree')} on {leaves:,} leaves, {level_span(view.levels)}."


def sentences(summary: xr.Dataset) -> Iterator[str]:
    level = summary.sel(k=int(summary["detail_k"]))
    clusters = [_agreement(summary, level), _clusters(level), _unsure_leaves(level)]
    clusters += class_sentences(summary)
    clades = ["The trees differ in their leaves, so clades and rogue leaves need a reference tree."]
    if "rogue" in summary:
        clades = [_clades(summary), *_rogues(summary)]
    if lack := _what_the_cuts_lack(summary):
        warning = f"Rely on the clades, not on the clusters that follow: cuts depend on {lack}."
        yield from [*clades, warning, *clusters]
    else:
        yield from [*clusters, *clades]
    yield from _cautions(level)


def _what_the_cuts_lack(summary: xr.Dataset) -> str:
    lacks = ["a root, which these trees are taken not to have"] if summary.attrs["unrooted"] else []
    if count := summary.attrs["trees_without_heights"]:
        lacks.append(f"heights, which were made up for {counted(count, 'tree')}")
    return ", and on ".join(lacks)


def _agreement(summary: xr.Dataset, level: xr.Dataset) -> str:
    k, clarity, pac = int(level["k"]), float(level["clarity"]), float(level["pac"])
    if np.isnan(clarity):
        return f"At k = {k}, the trees cannot differ on any pair of leaves."
    sampled = "" if summary.attrs["pac_exact"] else ", in a sample of the pairs"
    figures = (
        f"the clarity is {number(clarity)} on a scale from 0 to 1, and {percent(pac)} of the leaf "
        f"pairs are ambiguous (PAC{sampled})"
    )
    if summary.attrs["k_was_asked"] or summary.sizes["k"] == 1:
        return f"At k = {k}, {figures}."
    if summary["clarity"].min() == 1:
        return f"The trees agree at every level. The clusters are given at k = {k}."
    return f"The clearest consensus clusters are at k = {k}, where {figures}."


def _clusters(level: xr.Dataset) -> str:
    sizes, consensus = level["cluster_size"].values, level["cluster_consensus"].values
    largest = closest_first(sizes, 1)
    if len(sizes) > _ALL_NAMED:
        largest = largest[: np.clip(np.sum(sizes >= MAIN * sizes.sum()), 2, _MOST_NAMED)]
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
        parts.append(f"{counted(others, 'smaller cluster')} with {leaves} in all")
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
    noun, clades = "split" if unrooted else "clade", int(summary["clade_transfer"].count())
    if reference:
        name = "" if reference == "reference" else f", {printable(reference)},"
        text = f"The reference tree{name} has {counted(clades, noun)} to test."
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
    if not (total := np.nansum(moves)):
        return
    rogues = int(is_rogue.sum())
    order = closest_first(moves, 1)[: min(rogues, _LEAVES_NAMED) or 1]
    names = [named(summary["leaf"].values[at], moves[at]) for at in order]
    if not rogues:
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
    if level["tied"]:
        yield f"At k = {k}, another cut of the consensus matrix is just as good (tied)."
    if tied := int(level["tied_trees"]):
        yield (
            f"In {tied:,} of the {counted(int(level['trees']), 'tree')}, the heights do not settle "
            f"the cut at k = {k}, so the order of the merges made it."
        )
