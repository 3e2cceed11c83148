"""A study's answer to how many clusters there are, and how sure that answer is."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.report.wording import counted, level_list, level_span, listed, number, printable

_MOST_OUTLIERS_NAMED = 5


def outcome(summary: xr.Dataset) -> Iterator[str]:
    levels, k = summary["k"].values, int(summary["detail_k"])
    suggested = int(summary["suggested_k"]) if "suggested_k" in summary else None
    if suggested is None:
        yield (
            "No number of clusters is suggested, as there is no noise control: data without "
            "clusters can look stable too."
        )
    elif suggested == 0:
        yield (
            f"No stable clusters were found at {level_span(levels)}: no level clearly beats "
            "the noise with two or more clusters of at least "
            f"{summary.attrs['smallest_cluster']} leaves, all of them stable."
        )
    elif suggested in levels:
        evidence = _evidence(summary, suggested)
        yield f"The suggested number of clusters is {suggested}: there, {evidence}."
        yield from _about_the_suggestion(summary, suggested)
    else:
        yield f"The suggested number of clusters, {suggested}, is not among these levels."
    if k != suggested:
        start = (
            "The most stable level"
            if suggested is None
            else "The level that does best against noise"
        )
        start = "The level asked for" if summary.attrs["k_was_asked"] else start
        yield f"{start} is k = {k}: there, {_evidence(summary, k)}."


def _evidence(summary: xr.Dataset, k: int) -> str:
    level = summary.sel(k=k)
    mean = number(float(level["agreement"]))
    text = f"the replicates' mean adjusted Rand index with the reference is {mean}"
    if "noise_agreement" in level:
        text += f", against {number(float(level['noise_agreement']))} for noise"
        text += f" ({number(float(level['adjusted_rand_needed']))} is needed to beat it clearly)"
    return text


def _about_the_suggestion(summary: xr.Dataset, k: int) -> Iterator[str]:
    levels = summary["k"].values
    if k == summary["detail_k"] and len(outliers := np.flatnonzero(summary["set_aside"].values)):
        names = [
            printable(str(name)) for name in summary["leaf"].values[outliers[:_MOST_OUTLIERS_NAMED]]
        ]
        yield (
            f"Of those, {int(summary['main_clusters'].sel(k=k))} are main clusters. Clusters of "
            f"under {summary.attrs['smallest_cluster']} leaves are set aside as outliers: "
            f"{counted(len(outliers), 'leaf', 'leaves')} in all "
            f"({listed(names, _MOST_OUTLIERS_NAMED, len(outliers))})."
        )
    if summary.attrs["mostly_repeats"]:
        yield "This may be a false alarm: most rows repeat another, and repeats are always stable."
    if len(others := levels[summary["stable"].values & (levels != k)]):
        yield f"The clusters are stable at {level_list(others)} too."
    if k == levels[-1]:
        yield "The suggested level is the finest that was studied: try finer ones too."
