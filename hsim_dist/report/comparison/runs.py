"""The runs of a comparison: the verdict, the distances between them, and their course."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.runs import pair_histograms, run_metric, runs_of
from hsim_dist.analysis.comparison.view import ComparisonView, Excerpt, excerpt_of
from hsim_dist.analysis.view import Groups, View, evenly_spaced
from hsim_dist.errors import InputError
from hsim_dist.jobs.consensus.runs import FEWEST_TREES, MOST_RUNS
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.comparison.heatmap import thinned_trees
from hsim_dist.report.runs import frequency_figure, runs_sections, verdict_sentences
from hsim_dist.report.style import (
    COLOURS,
    DASHES,
    INK,
    Figure,
    Section,
    Spec,
    faded,
    figure,
    labels,
    titled,
)
from hsim_dist.report.wording import number, printable, thinning

_MOST_POINTS = 4000
# Black is kept for the pairs between runs.
_RUN_COLOURS = 6


def sentences(summary: xr.Dataset) -> Iterator[str]:
    """Give the verdict on a sampler's runs, which comes before all other findings."""
    if not summary.attrs.get("runs_from_sampler"):
        return
    if "asdsf" in summary:
        yield from verdict_sentences(summary)
    elif "runs_agree" in summary:
        yield "The runs do not agree."
    if "between_runs" in summary:
        a, b = map(printable, summary["farthest_runs"].values)
        between, within = (number(float(summary[f"{at}_runs"])) for at in ("between", "within"))
        level = f" at k = {int(summary['detail_k']):,}" if summary.attrs["runs_at_a_level"] else ""
        yield (
            f"The mean {METRICS[summary.attrs['run_metric']].label}{level} between the trees of "
            f"{a} and {b} is {between}, against {within} within a run."
        )


def unjudged(summary: xr.Dataset) -> Iterator[str]:
    """Say how to get a verdict on runs that have none."""
    if summary.attrs.get("runs_from_sampler") and not {"asdsf", "runs_agree"} & set(summary):
        yield (
            f"The trees come from {summary.sizes['run_a']} runs, but this result has no split "
            "frequencies to judge them by. Those need runs on the same leaves, and a new result."
        )


def sections(
    view: ComparisonView, summary: xr.Dataset, excerpts: dict[str, Excerpt]
) -> Iterator[Section]:
    if not summary.attrs.get("runs_from_sampler"):
        return
    figures = {}
    if "between_runs" in summary and (runs := runs_of(view)):
        metric = summary.attrs["run_metric"]
        has_levels = metric in view.per_level
        excerpt = excerpt_of(view, metric, view.focus) if has_levels else excerpts[metric]
        figures["Within and between"] = _distances(view, excerpt, runs)
        figures["Along each run"] = _courses(view, metric, runs)
    yield from runs_sections(view.result, summary, figures)


def runs_figure(view: View, metric: str | None) -> Figure:
    """Draw a comparison's distances within and between its runs, or a consensus's frequencies."""
    if isinstance(view, ComparisonView) and (runs := runs_of(view)):
        excerpt = excerpt_of(view, metric or run_metric(view) or view.metric, view.focus)
        return _distances(view, excerpt, runs)
    if "run_frequency" in view.result:
        return frequency_figure(view.result)
    raise InputError(
        f"This figure needs trees that were imported from 2 to {MOST_RUNS} files, with at least "
        f"{FEWEST_TREES} in each, and a consensus of them or a comparison of them with each other."
    )


def _distances(view: ComparisonView, excerpt: Excerpt, runs: Groups) -> Figure:
    """Draw the distances within and between the runs. `excerpt` has one layer."""
    middles, shares = pair_histograms(excerpt, runs)
    looks = [
        *(
            {"name": f"within {name}", "line": _line(at, 2)}
            for at, name in enumerate(labels(runs.labels, 24))
        ),
        {
            "name": "between the runs",
            "line": {"color": INK, "width": 2.5},
            "fill": "tozeroy",
            "fillcolor": faded(INK, 0.08),
        },
    ]
    traces = [
        {"type": "scatter", "mode": "lines", "x": middles, "y": row, **look}
        for row, look in zip(shares, looks, strict=True)
        if row.any()
    ]
    level = "" if excerpt.levels is None else f" at k = {excerpt.levels[0]:,}"
    return figure(
        traces,
        "Pairs of trees within a run, and between runs",
        ["Where the runs agree, the curves lie on each other.", thinned_trees(view, excerpt)],
        xaxis=titled(METRICS[excerpt.metric].title + level),
        yaxis=titled("Share of the pairs", tickformat=".0%", rangemode="tozero"),
        height=340,
    )


def _courses(view: ComparisonView, metric: str, runs: Groups) -> Figure:
    means, traces, drawn = view.tree_means(metric), [], 0
    for at, name in enumerate(labels(runs.labels, 24)):
        trees = np.flatnonzero(runs.numbers == at)
        shown = evenly_spaced(len(trees), _MOST_POINTS // len(runs.labels))
        drawn += len(shown)
        line = _line(at, 1) | {"dash": "solid"}
        points = {"x": shown + 1, "y": means[trees[shown]]}
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": name,
                "line": line,
                "opacity": 0.75,
                **points,
            }
        )
    return figure(
        traces,
        "Each tree against all the others, in the order of its file",
        [
            "A run that drifts at its start needs a longer burn-in.",
            thinning(drawn, int(np.sum(runs.numbers >= 0)), "trees"),
        ],
        xaxis=titled("Place among the trees kept from the file"),
        yaxis=titled(f"Mean {METRICS[metric].label}"),
        height=380,
    )


def _line(run: int, width: float) -> Spec:
    dash = DASHES[run // _RUN_COLOURS % len(DASHES)]
    return {"color": COLOURS[run % _RUN_COLOURS], "dash": dash, "width": width}
