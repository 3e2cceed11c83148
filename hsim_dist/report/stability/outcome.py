"""A study's answer to how many clusters there are, and how sure that answer is."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.jobs.stability.rule import CLEAR_SEPARATION, SIGNIFICANT
from hsim_dist.report.wording import (
    counted,
    level_list,
    level_span,
    listed,
    number,
    p_value,
    printable,
)

_MOST_OUTLIERS_NAMED = 5
_TRY_AUTO = 'method="auto" (--method auto)'


def outcome(summary: xr.Dataset) -> Iterator[str]:
    suggested = int(summary["suggested_k"]) if "suggested_k" in summary else None
    if suggested is None:
        yield (
            "No number of clusters is suggested, as there is no noise control: data without "
            "clusters can look stable too."
        )
    elif suggested == 0:
        yield _nothing_found(summary)
    elif suggested in summary["k"].values:
        yield from _suggestion(summary, suggested)
    else:
        yield f"The suggested number of clusters, {suggested}, is not among these levels."
    if (k := int(summary["detail_k"])) != suggested:
        yield f"{_why_in_detail(summary, k)}: there, {_evidence(summary, k)}."
    if "candidate_k" in summary:
        yield _methods(summary)
    elif suggested == 0:
        yield _advice(summary)
    if "split_p" in summary and suggested:
        yield from _splits(summary, suggested)
    yield from _caveats(summary)


def _nothing_found(summary: xr.Dataset) -> str:
    levels = level_span(summary["k"].values)
    if "structure_p" not in summary:
        return (
            f"No stable clusters were found at {levels}: no level clearly beats the noise with two "
            f"or more clusters of at least {summary.attrs['smallest_cluster']} leaves, all of them "
            "stable."
        )
    start = f"No clusters were proven at {levels}"
    if summary["structure_p"] > SIGNIFICANT:
        return f"{start}: the data cannot be told from one cloud of noise ({_structure(summary)})."
    return (
        f"{start}. The data do have structure ({_structure(summary)}), but none of the cuts "
        "that were tried follows it."
    )


def _advice(summary: xr.Dataset) -> str:
    if summary.get("structure_p", 0) > SIGNIFICANT:
        return (
            f"For the best cuts of other methods, try {_TRY_AUTO}. They would be unproven too, as "
            "the test for structure does not depend on the method."
        )
    levels = "finer levels" if summary["k"].values[0] <= 2 else "the levels from 2 on"
    return (
        f"In a new store, try {_TRY_AUTO}, which chooses among Ward, average, single and Genie, or "
        f"try {levels}."
    )


def _suggestion(summary: xr.Dataset, k: int) -> Iterator[str]:
    yield f"The suggested number of clusters is {k}: there, {_evidence(summary, k)}."
    if "structure_p" in summary:
        yield (
            f"The data have structure ({_structure(summary)}): the leaves fall into groups more "
            "cleanly than they do in one cloud of noise."
        )
    yield from _outliers(summary, k)
    yield from _other_answers(summary, k)
    if k == summary["k"].values[-1]:
        yield "The suggested level is the finest that was studied: try finer ones too."
    elif k == summary["k"].values[0] > 2:
        yield "The suggested level is the coarsest that was studied: try coarser ones too."
    if "separation" in summary and "candidate_k" not in summary:
        separation = float(summary["separation"].sel(k=k))
        if separation < CLEAR_SEPARATION:
            yield (
                f"The clusters of this cut touch (separation {number(separation)}). If they may "
                f"not be round, try {_TRY_AUTO}."
            )


def _structure(summary: xr.Dataset) -> str:
    return p_value(float(summary["structure_p"]), "structure_p")


def _why_in_detail(summary: xr.Dataset, k: int) -> str:
    if summary.attrs["k_was_asked"]:
        return f"The level asked for is k = {k}"
    if k == summary.get("best_k"):
        return f"The best cut is k = {k}, but it is unproven"
    if "noise_agreement" in summary:
        return f"The level that does best against noise is k = {k}"
    return f"The most stable level is k = {k}"


def _evidence(summary: xr.Dataset, k: int) -> str:
    level = summary.sel(k=k)
    mean = number(float(level["agreement"]))
    text = f"the replicates' mean adjusted Rand index with the reference is {mean}"
    if "noise_agreement" in level:
        text += f", against {number(float(level['noise_agreement']))} for noise"
        if "structure_p" not in level:
            text += (
                f" ({number(float(level['adjusted_rand_needed']))} is needed to beat it clearly)"
            )
    return text


def _outliers(summary: xr.Dataset, k: int) -> Iterator[str]:
    if k == summary["detail_k"] and len(leaves := summary["leaf"].values[summary["set_aside"]]):
        names = [printable(str(name)) for name in leaves[:_MOST_OUTLIERS_NAMED]]
        yield (
            f"Of the {k} clusters, {int(summary['main_clusters'].sel(k=k))} are main clusters. "
            f"Those of under {summary.attrs['smallest_cluster']} leaves are set aside as outliers: "
            f"{counted(len(leaves), 'leaf', 'leaves')} in all "
            f"({listed(names, _MOST_OUTLIERS_NAMED, len(leaves))})."
        )


def _other_answers(summary: xr.Dataset, k: int) -> Iterator[str]:
    levels = summary["k"].values
    if "structure_p" not in summary:
        if len(others := levels[summary["stable"].values & (levels != k)]):
            yield f"The clusters are stable at {level_list(others)} too."
        return
    scores = summary["cut_score"].to_series()
    if len(close := scores[summary["runner_up"].values].sort_values(ascending=False)):
        rivals = [f"k = {level} ({number(score)})" for level, score in close.items()]
        yield (
            f"The choice of k is not sure: it scores {number(scores[k])}, and "
            f"{'the runner-up is' if len(close) == 1 else 'the runners-up are'} {listed(rivals)}."
        )
    elif len(levels) > 1:
        yield f"None of the other levels comes close to this cut's score of {number(scores[k])}."
    if len(nested := summary["main_clusters"].values[summary["nested"].values]) > 1:
        within = "".join(f", and within them {count}" for count in nested[1:])
        yield f"The answer is nested: there are {nested[0]} groups{within}."


def _methods(summary: xr.Dataset) -> str:
    def best(candidate: str) -> str:
        one = summary.sel(candidate=candidate)
        if not (k := int(one["candidate_k"])):
            return f"{candidate} has no usable cut"
        return f"{candidate} scores {number(float(one['candidate_best_score']))} at k = {k}"

    chosen = summary.attrs["suggested_method"]
    others = [best(name) for name in summary["candidate"].values if name != chosen]
    return f"The method chosen is {chosen}: {best(chosen)}; {'; '.join(others)}."


def _splits(summary: xr.Dataset, suggested: int) -> Iterator[str]:
    """Only of the levels that the answer names: of the many finer splits, some pass by chance."""
    levels, p = summary["k"].values, summary["split_p"].values
    is_named = levels <= levels[summary["nested"].values].max(initial=suggested)
    adds_cluster = np.diff(summary["main_clusters"].values, prepend=1) > 0
    passed, failed = is_named & (p <= SIGNIFICANT), is_named & adds_cluster & (p > SIGNIFICANT)
    if passed.any():
        yield (
            f"Each split was tested on its own. Those that make {level_list(levels[passed])} part "
            f"the leaves more cleanly than noise does (split_p of {SIGNIFICANT} or less)."
        )
    if failed.any():
        yield (
            f"At {level_list(levels[failed])}, the split that makes the level does not beat noise "
            f"on its own (split_p above {SIGNIFICANT}), so its two sides may be one cluster."
        )


def _caveats(summary: xr.Dataset) -> Iterator[str]:
    is_older = "suggested_k" in summary and "structure_p" not in summary
    if summary.attrs.get("mostly_repeats"):
        if is_older and summary["suggested_k"]:
            yield "This may be a false alarm: most rows repeat another, and repeats are stable."
        elif not is_older:
            yield "Most rows repeat another. Repeats count once, so structure may be missed."
    if summary.attrs.get("arbitrary_tree"):
        yield (
            "Ties in the distances made the tree arbitrary: another order of the rows may give "
            "other clusters."
        )
    if is_older:
        yield (
            "This outcome follows the rule of release 0.1, which made the study. Adding replicates "
            "applies today's rule."
        )
