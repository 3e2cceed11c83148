"""Sentences on why trees differ: the analyst's choices, and a sampler's runs."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.runs import TOLERANCE
from hsim_dist.analysis.reading import closest_first
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.wording import listed, number, printable

_MOST_CHOICES = 6


def choice_sentences(summary: xr.Dataset) -> Iterator[str]:
    if not summary.sizes.get("choice"):
        return
    measure, values = METRICS[summary.attrs["metric"]], summary["choice_agreement"].values
    names = [printable(name) for name in summary["choice"].values]
    if len(order := closest_first(values, measure.sign)[::-1][:_MOST_CHOICES]):
        first, *others = order
        where = (
            f"At k = {int(summary['detail_k']):,}, changing"
            if "detail_k" in summary
            else "Changing"
        )
        # A distance is no agreement: it rises as the trees part.
        what = f"the mean {measure.label}" if measure.is_distance else "agreement"
        changes = [
            f"{where} the {names[first]} alone leaves {what} at {number(values[first])}",
            *(f"changing the {names[at]} alone at {number(values[at])}" for at in others),
        ]
        if others:
            changes[-1] = f"and {changes[-1]}"
        unit = "" if measure.is_distance else f" (mean {measure.label})"
        verdict = _main_choice([names[at] for at in order], [number(values[at]) for at in order])
        yield f"{verdict}{', '.join(changes)}{unit}."
    if len(names) > 1 and (lacking := [names[at] for at in np.flatnonzero(np.isnan(values))]):
        which = "that" if len(lacking) == 1 else "one of those"
        yield (
            f"The effect of {listed(lacking, _MOST_CHOICES)} cannot be told apart from the rest: "
            f"no pair of trees with a score differs in {which} alone."
        )


def _main_choice(names: list[str], values: list[str]) -> str:
    """Choices whose values read the same are not ranked."""
    leading = [
        f"the {name}" for name, value in zip(names, values, strict=True) if value == values[0]
    ]
    if len(leading) == len(names):
        return "No choice matters more than another. " if len(names) > 1 else ""
    if len(leading) == 1:
        return f"The choice that matters most is {leading[0]}. "
    return f"The choices that matter most are {listed(leading, _MOST_CHOICES)}. "


def run_sentences(summary: xr.Dataset) -> Iterator[str]:
    if "runs_agree" not in summary:
        return
    metric, runs = summary.attrs["run_metric"], summary.sizes["run_a"]
    a, b = map(printable, summary["farthest_runs"].values)
    between, within = (number(float(summary[f"{name}_runs"])) for name in ("between", "within"))
    level = f" at k = {int(summary['detail_k']):,}" if summary.attrs["runs_at_a_level"] else ""
    pair = f"{a} and {b}" if runs == 2 else f"{a} and {b}, which differ most,"
    verdict = "agree" if summary["runs_agree"] else "do not agree"
    yield (
        f"The {'two' if runs == 2 else runs} runs {verdict}: "
        f"the mean {METRICS[metric].label}{level} between the trees of {pair} is {between}, "
        f"against {within} within a run."
    )
    yield " ".join(_run_evidence(summary))


def unjudged_runs(summary: xr.Dataset) -> Iterator[str]:
    if "run_size" in summary and "runs_agree" not in summary:
        yield (
            f"The trees come from {summary.sizes['run_a']} files. To learn whether those agree as "
            "a sampler's runs should, compare them by robinson_foulds, or by "
            "robinson_foulds_unrooted if they have no root, and without summary_only."
        )


def _run_evidence(summary: xr.Dataset) -> Iterator[str]:
    ratio, allowed = float(summary["run_ratio"]), float(summary["run_ratio_allowed"])
    if np.isfinite(ratio):
        yield (
            f"Trees of different runs are {ratio:.2f} times as far apart as trees of one run, "
            f"where up to {allowed:.2f} is allowed."
        )
    if "run_excess" in summary:
        parts = "splits" if summary.attrs["run_metric"].endswith("unrooted") else "clades"
        yield (
            f"The runs differ as if {number(max(float(summary['run_excess']), 0))} {parts} were in "
            "every tree of one and in none of the other, where up to "
            f"{number(float(summary['run_excess_allowed']))} is allowed."
        )
    if not summary["runs_agree"]:
        yield "If one sampler made these files, run it for longer, or raise burn_in."
    elif allowed > 1 + TOLERANCE:
        yield "With so few trees, only a large difference could have shown."
    else:
        yield "Smaller differences in some clades may remain."
