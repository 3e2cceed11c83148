"""A stability study in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from hsim_dist.analysis.study import DISSOLVED, RECOVERED, STRONG_SUPPORT, StudyView
from hsim_dist.analysis.view import closest_first
from hsim_dist.jobs.stability.rule import CLEAR_SEPARATION, FEW_ROWS, SIGNIFICANT
from hsim_dist.report.clusters import class_sentences
from hsim_dist.report.wording import (
    counted,
    cut_warnings,
    level_list,
    level_span,
    listed,
    named,
    number,
    p_value,
    percent,
    printable,
)

TITLE = "How stable the clusters are"
SUPPORT_LABELS = {
    "au": "approximately unbiased p-value (AU)",
    "clade_frequency": "share of replicates with the clade",
    "bp": "bootstrap probability (BP)",
    "si": "selective inference p-value (SI)",
}

_MOST_OUTLIERS_NAMED, _MOST_CLUSTERS_NAMED, _MOST_SETTINGS_NAMED = 5, 30, 30
_TRY_AUTO = 'method="auto"'


def _outcome(summary: xr.Dataset) -> Iterator[str]:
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
    elif suggested == 0 and not _has_few_rows(summary):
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
    if _has_few_rows(summary):
        rows, smallest = summary.sizes["leaf"], summary.attrs["smallest_cluster"]
        if rows < 2 * smallest:
            return (
                f"{start}: {rows:,} rows are too few to prove anything, as they cannot make two "
                f"clusters of {smallest:,} (smallest_cluster)."
            )
        return (
            f"{start} ({_structure(summary)}). {rows} rows are too few to prove any but the "
            "clearest groups, so this is no evidence that there are none."
        )
    if summary["structure_p"] > SIGNIFICANT:
        return f"{start}: the data cannot be told from one cloud of noise ({_structure(summary)})."
    return (
        f"{start}. The data do have structure ({_structure(summary)}), but none of the cuts "
        "that were tried follows it."
    )


def _has_few_rows(summary: xr.Dataset) -> bool:
    """Tell whether the test for structure may have failed for want of rows."""
    enough = max(FEW_ROWS, 2 * summary.attrs["smallest_cluster"])
    return bool(summary.get("structure_p", 0) > SIGNIFICANT) and summary.sizes["leaf"] < enough


def _advice(summary: xr.Dataset) -> str:
    if summary.get("structure_p", 0) > SIGNIFICANT:
        return (
            f"For the best cuts of other methods, try {_TRY_AUTO}. They would be unproven too, as "
            "the test for structure does not depend on the method."
        )
    others = "finer levels" if summary["k"].values[0] <= 2 else "the levels from 2 on"
    if parameter := summary.attrs.get("parameter"):
        others = f"other values of {printable(parameter)}"
    return f"Try {others}, or in a new store {_TRY_AUTO}, which chooses among five methods."


def _suggestion(summary: xr.Dataset, k: int) -> Iterator[str]:
    yield f"The suggested number of clusters is {k}: there, {_evidence(summary, k)}."
    if parameter := summary.attrs.get("parameter"):
        value = setting_text(summary["setting"].sel(k=k).item())
        yield f"Use {printable(parameter)} = {value}, which gives these {k} clusters."
    yield from _weakness(summary, k)
    if "structure_p" in summary:
        yield (
            f"The data have structure ({_structure(summary)}): the leaves fall into groups more "
            "cleanly than they do in one cloud of noise."
        )
    yield from _outliers(summary, k)
    yield from _other_answers(summary, k)
    levels = summary["k"].values
    if k == levels[-1] or k == levels[0] > 2:
        end, beyond = ("finest", "finer") if k == levels[-1] else ("coarsest", "coarser")
        # Values beyond a sweep's last level may well have been tried, and given no other level.
        advice = f"try {beyond} ones too"
        if parameter:
            advice = f"other settings, or wider levels, may give {beyond} ones"
        yield f"The suggested level is the {end} that was studied: {advice}."


def _weakness(summary: xr.Dataset, k: int) -> Iterator[str]:
    if "separation" not in summary:
        return
    jaccard, separation = (float(summary[name].sel(k=k)) for name in ("mean_jaccard", "separation"))
    reasons = []
    if jaccard <= RECOVERED:
        reasons.append(f"come back poorly (mean Jaccard {number(jaccard)})")
    if separation < CLEAR_SEPARATION:
        reasons.append(f"touch (separation {number(separation)})")
    if reasons:
        yield f"This finding is weak: the clusters of this cut {' and '.join(reasons)}."
    if separation < CLEAR_SEPARATION and not {"candidate_k", "setting"} & set(summary.variables):
        yield f"If the clusters may not be round, try {_TRY_AUTO}."


def setting_text(value: object) -> str:
    """Write a sweep's value so that typing it gives the same value."""
    return printable(repr(value).removesuffix(".0") if isinstance(value, float) else str(value))


def level_name(k: int, settings: xr.DataArray | None, parameter: str | None) -> str:
    if settings is None or parameter is None:
        return f"k = {k}"
    return f"k = {k} at {printable(parameter)} {setting_text(settings.sel(k=k).item())}"


def _level(summary: xr.Dataset, k: int) -> str:
    return level_name(k, summary.get("setting"), summary.attrs.get("parameter"))


def _structure(summary: xr.Dataset) -> str:
    return p_value(float(summary["structure_p"]), "structure_p")


def _why_in_detail(summary: xr.Dataset, k: int) -> str:
    if summary.attrs["k_was_asked"]:
        return f"The level asked for is {_level(summary, k)}"
    if k == summary.get("best_k"):
        return f"The best cut is {_level(summary, k)}, but it is unproven"
    if "noise_agreement" in summary:
        return f"The level that does best against noise is {_level(summary, k)}"
    return f"The most stable level is {_level(summary, k)}"


def _evidence(summary: xr.Dataset, k: int) -> str:
    level = summary.sel(k=k)
    mean = number(float(level["agreement"]))
    text = f"the replicates' mean adjusted Rand index with the reference is {mean}"
    if "setting" in level and level.get("noise_agreement") == 0:
        return f"{text}, and noise has no clusters that come back at this setting"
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
        rivals = [f"{_level(summary, level)} ({number(score)})" for level, score in close.items()]
        yield (
            f"The choice of k is not sure: it scores {number(scores[k])}, and "
            f"{'the runner-up is' if len(close) == 1 else 'the runners-up are'} {listed(rivals)}."
        )
    elif len(levels) > 1:
        main = summary["main_clusters"].to_series()
        others = "with more or fewer main clusters " if (main == main[k]).sum() > 1 else ""
        but = ", apart from the nested ones" if summary["nested"].any() else ""
        yield (
            f"None of the other levels {others}comes close to this cut's score of "
            f"{number(scores[k])}{but}."
        )
    if scores[peak := int(scores.idxmax())] > scores[k]:
        yield (
            f"The score is highest at {_level(summary, peak)}, but by under 2% and with no more "
            "main clusters, so the simpler cut is taken."
        )
    if len(nested := summary["main_clusters"].values[summary["nested"].values]) > 1:
        further = "".join(f", and those into {count}" for count in nested[2:])
        yield f"The answer is nested: {nested[0]} groups divide into {nested[1]} in all{further}."


def _methods(summary: xr.Dataset) -> str:
    def best(candidate: str) -> str:
        one = summary.sel(candidate=candidate)
        if not (k := int(one["candidate_k"])):
            return f"{candidate} has no usable cut"
        return f"{candidate} scores {number(float(one['candidate_best_score']))} at k = {k}"

    chosen = summary.attrs["suggested_method"]
    others = [best(name) for name in summary["candidate"].values if name != chosen]
    text = f"The method chosen is {chosen}: {best(chosen)}; {'; '.join(others)}."
    peaks = summary["candidate_score"].max("k")
    if peaks.max() > peaks.sel(candidate=chosen):
        text += " Of the methods within 2% of the highest score, the first is taken."
    return text


def _splits(summary: xr.Dataset, suggested: int) -> Iterator[str]:
    """Tell only of the levels up to the answer, since some of the finer splits pass by chance."""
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
            f"on its own (split_p above {SIGNIFICANT}), so that border is the least sure. The "
            "suggestion rests on the whole cut, and stands."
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
    if summary.attrs.get("overstates_transfer"):
        yield (
            "An earlier release made this study, and its transfer support is too high for clades "
            "of more than half the leaves. Adding replicates corrects it."
        )
    if is_older:
        yield (
            "This outcome follows the rule of release 0.1, which made the study. Adding replicates "
            "applies today's rule."
        )


def scope(view: StudyView) -> str:
    options, leaves = view.result.attrs["options"], view.result.sizes["leaf"]
    method = printable(view.result.attrs.get("suggested_method", options["method"]))
    if options["method"] == "auto":
        method = f"auto: {method}"
    how = ", ".join(filter(None, [method, options.get("distance")]))
    text = f"{leaves:,} leaves ({how}), {level_span(view.levels)}. {_resampling(options)}"
    if prototypes := options.get("prototypes"):
        text += (
            f" Each tree links {prototypes:,} prototypes in place of the rows, and the error that "
            "this brings shows as instability."
        )
    if view.parameter:
        settings = view.result["setting"].values.tolist()
        pairs = [
            f"{setting_text(value)} gives {k}"
            for k, value in zip(view.levels, settings, strict=True)
        ]
        text += (
            f" Each level is the number of clusters at one value of {printable(view.parameter)}: "
            f"{listed(pairs, _MOST_SETTINGS_NAMED)}."
        )
        if len(options["sweep"][view.parameter]) > len(settings):
            text += " The other values gave one of these numbers again, or one outside the levels."
    elif "linkage" not in view.result:
        text += " The clusterer gives no tree, so each level was fitted on its own."
    if view.parameter and options["method"] != "leiden":
        text += " If the clusterer calls some leaves noise (-1), they count as one of the clusters."
        if options["resample"] != "features":
            text += " A replicate has fewer rows, so a setting that counts rows is stricter there."
    return text


def _resampling(options: Mapping[str, Any]) -> str:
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
    """Say why a figure shows the level that it does."""
    k = view.levels[view.focus]
    name = level_name(k, view.result.get("setting"), view.parameter)
    if k == view.suggested_k:
        return f"{name} is the suggested cut."
    if view.asked is not None:
        return ""
    why = "is the most stable" if view.noise is None else "is the best, though unproven"
    return f"No cut is suggested; {name} is shown because it {why}."


def sentences(summary: xr.Dataset) -> Iterator[str]:
    yield from _outcome(summary)
    k = int(summary["detail_k"])
    level = summary.sel(k=k)
    # One giant cluster and some strays always look stable, and saying so would mislead.
    if k == summary.get("suggested_k") or not level["lopsided_share"]:
        yield _clusters(level)
        yield _leaves(level)
        if not np.isnan(pac := float(level["pac"])):
            sampled = "" if summary.attrs["pac_exact"] else ", from a sample of pairs"
            yield f"At k = {k}, {percent(pac)} of the leaf pairs are ambiguous (PAC{sampled})."
    yield from class_sentences(summary)
    yield from _clade_support(summary)
    yield from cut_warnings(summary)


def _clade_support(summary: xr.Dataset) -> Iterator[str]:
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
    if 0 < stable < k:
        names = list(map(str, np.flatnonzero(jaccard > RECOVERED)))
        are = "clusters are" if stable > 1 else "cluster is"
        text += f". The stable {are} {listed(names, _MOST_CLUSTERS_NAMED)}"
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
