"""A stability study in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from hsim_dist.analysis.reading import closest_first
from hsim_dist.analysis.study import DISSOLVED, RECOVERED, STRONG_SUPPORT, StudyView
from hsim_dist.report.clustering.sentences import class_sentences
from hsim_dist.report.cut_warnings import cut_warnings
from hsim_dist.report.stability.outcome import outcome
from hsim_dist.report.wording import counted, level_span, listed, named, number, percent, printable

TITLE = "How stable the clusters are"
SUPPORT_LABELS = {
    "au": "approximately unbiased p-value (AU)",
    "clade_frequency": "share of replicates with the clade",
    "bp": "bootstrap probability (BP)",
    "si": "selective inference p-value (SI)",
}


def scope(view: StudyView) -> str:
    options, leaves = view.result.attrs["options"], view.result.sizes["leaf"]
    method = printable(view.result.attrs.get("suggested_method", options["method"]))
    if options["method"] == "auto":
        method = f"auto: {method}"
    how = ", ".join(filter(None, [method, options.get("distance")]))
    text = f"{leaves:,} leaves ({how}), {level_span(view.levels)}. {resampling(options)}"
    if prototypes := options.get("prototypes"):
        text += (
            f" Each tree links {prototypes:,} prototypes in place of the rows, and the error that "
            "this brings shows as instability."
        )
    if "linkage" not in view.result:
        text += " The clusterer gives no tree, so each level was fitted on its own."
    return text


def resampling(options: Mapping[str, Any]) -> str:
    rows, columns = ("columns", "rows") if options.get("transpose") else ("rows", "columns")
    match options["resample"]:
        case "bootstrap":
            how = f"a bootstrap sample of the {rows}, drawn with replacement, less the repeats"
        case "subsample":
            how = (
                f"a subsample of {options['fraction']:.0%} of the {rows}, drawn without replacement"
            )
        case _:
            how = (
                f"all the {rows}, on a resample of the {columns} (features) drawn with replacement"
            )
    return f"Each of the {counted(options['replicates'], 'replicate')} clusters {how}."


def level_note(view: StudyView) -> str:
    """Why a figure shows the level that it does."""
    k = view.levels[view.focus]
    if k == view.suggested_k:
        return f"k = {k} is the suggested cut."
    if view.asked is not None:
        return ""
    why = "is the most stable" if view.noise is None else "is the best, though unproven"
    return f"No cut is suggested; k = {k} is shown because it {why}."


def sentences(summary: xr.Dataset) -> Iterator[str]:
    yield from outcome(summary)
    k = int(summary["detail_k"])
    level = summary.sel(k=k)
    # One giant cluster and some strays always look stable, and saying so would mislead.
    if k == summary.get("suggested_k") or not level["lopsided_share"]:
        yield _clusters(level)
        yield _leaves(level)
        if not np.isnan(pac := float(level["pac"])):
            sampled = "" if summary.attrs["pac_exact"] else ", from a sample of pairs"
            yield f"There, {percent(pac)} of the leaf pairs are ambiguous (PAC{sampled})."
    yield from class_sentences(summary)
    yield from clade_support(summary)
    yield from cut_warnings(summary)


def clade_support(summary: xr.Dataset) -> Iterator[str]:
    if "clade_support" in summary:
        tied = int(summary["clade_tied"].sum())
        # The root is in every tree.
        clades = summary.sizes["clade"] - 1 - tied
        left_out = f", leaving out {tied:,} that only a tie made" if tied else ""
        yield (
            f"The {SUPPORT_LABELS[summary.attrs['support']]} is at least {STRONG_SUPPORT} for "
            f"{int(summary['clade_is_strong'].sum()):,} of the {clades:,} clades{left_out}."
        )


def _clusters(level: xr.Dataset) -> str:
    jaccard, sizes = level["cluster_jaccard"].values, level["cluster_size"].values
    k, order = len(jaccard), closest_first(jaccard, -1)
    if level.get("suggested_k") == 0:
        # To say that they hold together would gainsay the outcome.
        low, high = number(jaccard[order[0]]), number(jaccard[order[-1]])
        span = f"runs from {low} to {high}" if low != high else f"is {low}"
        return (
            f"At k = {k}, the Jaccard stability of the parts {span}. That is no proof of clusters: "
            "data without any can be cut into parts that come back as often."
        )
    stable, dissolved = int(np.sum(jaccard > RECOVERED)), int(np.sum(jaccard <= DISSOLVED))
    hold = f"{stable} of the clusters {'holds' if stable == 1 else 'hold'}"
    hold = {0: "no cluster holds", k: "every cluster holds"}.get(stable, hold)
    text = f"At k = {k}, {hold} together (Jaccard above {RECOVERED})"
    if dissolved:
        text += f", and {counted(dissolved, 'dissolves', 'dissolve')} ({DISSOLVED} or less)"
    for at in order[:1]:
        leaves = counted(int(sizes[at]), "leaf", "leaves")
        text += f". The weakest is cluster {at} ({leaves}, {number(jaccard[at])})"
    return f"{text}."


def _leaves(level: xr.Dataset) -> str:
    stability, k = level["leaf_stability"].values, int(level["k"])
    order = closest_first(stability, -1)
    if not len(order := order[stability[order] < 1][:3]):
        return f"At k = {k}, every leaf that was drawn stays in its cluster in every replicate."
    least = listed([named(level["leaf"].values[at], stability[at]) for at in order])
    text = f"At k = {k}, the least stable {'leaves are' if len(order) > 1 else 'leaf is'} {least}"
    if loose := int(level["loose"].sum()):
        stay = counted(loose, "leaf stays in its", "leaves stay in their")
        text += f"; {stay} cluster in under half of the replicates"
    return f"{text}."
