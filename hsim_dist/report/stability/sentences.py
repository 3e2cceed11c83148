"""A stability study in plain sentences."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.report.reading import closest_first, defined_mean
from hsim_dist.report.stability.view import DISSOLVED, RECOVERED, SUPPORTS, Study
from hsim_dist.report.wording import counted, level_list, level_span, listed, number, printable

_STRONG_SUPPORT = 0.95


def scope(view: Study) -> str:
    options, sizes = view.result.attrs["options"], view.result.sizes
    how = ", ".join(str(options[name]) for name in ("method", "distance") if options.get(name))
    replicates = counted(sizes["replicate"], f"{options['resample']} replicate")
    return f"{sizes['leaf']:,} leaves ({how}), {replicates}, {level_span(view.levels)}"


def sentences(view: Study) -> Iterator[str]:
    place = view.focus
    k, mean = int(view.levels[place]), view.means[place]
    evidence = f"the replicates' mean adjusted Rand index with the reference is {number(mean)}"
    if view.noise is not None:
        evidence += f", against {number(defined_mean(view.noise, 1)[place])} for noise"
        evidence += f" ({number(view.needed[place])} is needed to beat it clearly)"
    if view.is_suggested:
        yield f"The suggested number of clusters is {k}: there, {evidence}."
        yield from _about_the_suggestion(view, k)
    elif view.suggested_k == 0:
        yield (
            f"No stable clusters were found at {level_span(view.levels)}: no level clearly beats "
            "the noise with two or more clusters of at least "
            f"{view.result.attrs['smallest_cluster']} leaves, all of them stable."
        )
        yield f"The level that does best against noise is k = {k}: there, {evidence}."
    elif view.suggested_k is None:
        yield (
            "No number of clusters is suggested, as there is no noise control: data without "
            "clusters can look stable too."
        )
        yield f"The most stable level is k = {k}: there, {evidence}."
    else:
        yield f"The suggested number of clusters, {view.suggested_k}, is not among these levels."
    # One giant cluster and some strays always look stable, and saying so would mislead.
    if view.is_suggested or not view.warnings.lopsided[place]:
        yield _clusters(view, place)
        yield from _leaves(view, place)
        yield from _ambiguity(view, place)
    for name in view.supports[:1]:
        yield clade_support(view, name)
    yield from view.warnings.sentences(view.levels)


def clade_support(view: Study, name: str) -> str:
    support = view.support(name)[:-1]  # the root is in every tree
    tied = int(view.result["clade_tied"].values.sum())
    return (
        f"The {SUPPORTS[name]} is at least {_STRONG_SUPPORT} for "
        f"{np.count_nonzero(support >= _STRONG_SUPPORT):,} of the {len(support) - tied:,} clades"
        + f", leaving out {tied:,} that only a tie made" * bool(tied)
        + "."
    )


def _about_the_suggestion(view: Study, k: int) -> Iterator[str]:
    sizes, smallest = (
        view.clusters("cluster_size", view.focus),
        view.result.attrs["smallest_cluster"],
    )
    if len(tiny := sizes[sizes < smallest]):
        yield (
            f"Of those, {k - len(tiny)} are main clusters. Clusters of under {smallest} leaves are "
            f"set aside as outliers: {counted(int(tiny.sum()), 'leaf', 'leaves')} in all."
        )
    if view.result.attrs["mostly_repeats"]:
        yield "This may be a false alarm: most rows repeat another, and repeats are always stable."
    if len(others := view.levels[view.result["stable"].values & (view.levels != k)]):
        yield f"The clusters are stable at {level_list(others)} too."
    if k == view.levels[-1]:
        yield "The suggested level is the finest that was studied: try finer ones too."


def _clusters(view: Study, place: int) -> str:
    jaccard, sizes = (view.clusters(name, place) for name in ("cluster_jaccard", "cluster_size"))
    stable, dissolved = int(np.sum(jaccard > RECOVERED)), int(np.sum(jaccard <= DISSOLVED))
    weakest = [
        f" The weakest is cluster {at} ({counted(int(sizes[at]), 'leaf', 'leaves')}, "
        f"{number(jaccard[at])})."
        for at in closest_first(jaccard, -1)[:1]
    ]
    hold = f"{stable} of the clusters {'holds' if stable == 1 else 'hold'}"
    hold = {0: "no cluster holds", len(jaccard): "every cluster holds"}.get(stable, hold)
    dissolve = f", and {counted(dissolved, 'dissolves', 'dissolve')} ({DISSOLVED} or less)"
    return (
        f"At k = {len(jaccard)}, {hold} together (Jaccard above {RECOVERED})"
        f"{dissolve * bool(dissolved)}.{''.join(weakest)}"
    )


def _ambiguity(view: Study, place: int) -> Iterator[str]:
    if not np.isnan(pac := float(view.result["pac"][place])):
        sampled = "" if view.result.attrs["pac_exact"] else ", from a sample of pairs"
        yield f"There, {pac:.0%} of the leaf pairs are ambiguous (PAC{sampled})."


def _leaves(view: Study, place: int) -> Iterator[str]:
    stability, k = view.leaves("leaf_stability", place), view.levels[place]
    order = closest_first(stability, -1)
    if not len(order := order[stability[order] < 1][:3]):
        yield f"At k = {k}, every leaf that was drawn stays in its cluster in every replicate."
        return
    names = view.result["leaf"].values[order].tolist()
    least = [
        f"{printable(str(name))} ({number(value)})"
        for name, value in zip(names, stability[order], strict=True)
    ]
    loose = counted(int(np.sum(stability < 0.5)), "leaf stays in its", "leaves stay in their")
    yield (
        f"At k = {k}, the least stable {'leaves are' if len(order) > 1 else 'leaf is'} "
        f"{listed(least)}"
        + f"; {loose} cluster in under half of the replicates" * bool(stability[order[0]] < 0.5)
        + "."
    )
