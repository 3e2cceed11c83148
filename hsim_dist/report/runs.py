"""Whether a sampler's runs agree, in words and figures, for a consensus and for a comparison."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.matrices import ComparisonView, Excerpt, excerpt_of
from hsim_dist.analysis.runs import (
    ASDSF_LIMITS,
    DIFFERENCE_LIMITS,
    disputed_splits,
    farthest_runs,
    pair_histograms,
    run_frequencies,
    run_metric,
    runs_of,
    verdict_in,
)
from hsim_dist.analysis.view import Groups, View, evenly_spaced
from hsim_dist.errors import InputError
from hsim_dist.jobs.consensus.runs import ALL_BUT, FEWEST_TREES, LEAST_FREQUENCY, MOST_RUNS
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.matrices import thinned_trees
from hsim_dist.report.style import (
    BLUE,
    COLOURS,
    DASHES,
    INK,
    MUTED,
    VERMILION,
    Figure,
    Listing,
    Members,
    Section,
    Spec,
    faded,
    figure,
    labels,
    plain,
    titled,
)
from hsim_dist.report.wording import counted, listed, number, printable, thinning

_SPLITS_NAMED, _LEAVES_NAMED, _MOST_POINTS = 3, 8, 4000
# Black is kept for the pairs between runs.
_RUN_COLOURS = 6


def _noun(found: xr.Dataset) -> str:
    return "clade" if found.attrs["runs_root"] == "counted" else "split"


def verdict_sentences(summary: xr.Dataset) -> Iterator[str]:
    """Give the verdict with its evidence, or say why there is none."""
    count, noun, agree = summary.sizes["run_a"], _noun(summary), verdict_in(summary)
    asdsf, largest = float(summary["asdsf"]), float(summary["largest_split_difference"])
    runs = "two" if count == 2 else count
    evidence = (
        f"the average standard deviation of split frequencies (ASDSF) is {asdsf:.4f}, and the "
        f"frequency of a {noun} differs by {largest:.2f} at most"
    )
    if not summary.attrs["runs_from_sampler"]:
        yield (
            f"Nothing shows that a sampler wrote the {runs} files, so they get no verdict. If one "
            f"did, import them with the attribute sampler. Between them, {evidence}."
        )
        return
    if agree is None:
        yield f"The {runs} runs have too few trees for a verdict: {evidence}. Sample more trees."
    elif agree:
        yield f"The {runs} runs agree: {evidence}."
        if asdsf > ASDSF_LIMITS[0] or largest > DIFFERENCE_LIMITS[0]:
            yield "With so few trees, chance explains that much, and could hide a real difference."
    elif summary["runs_differ_by_chance"]:
        yield f"The {runs} runs do not agree yet: {evidence}."
        yield (
            f"With so few trees that may be chance, but runs agree only up to {ASDSF_LIMITS[1]} "
            f"and {DIFFERENCE_LIMITS[1]}. Sample more trees."
        )
    else:
        yield f"The {runs} runs do not agree: {evidence}."
        yield _disputed(summary)
        yield (
            f"Runs of this size agree up to an ASDSF of {float(summary['asdsf_allowed']):.4f}, if "
            f"no {noun} is disputed. Run the sampler for longer, or raise the burn-in."
        )
    if summary.attrs["runs_root"] == "ignored":
        yield (
            "The trees have a root, but this ignores it, so the runs may still differ in the root. "
            "A consensus without unrooted, or a comparison by robinson_foulds, judges the root too."
        )


def _disputed(summary: xr.Dataset) -> str:
    noun, count = _noun(summary), int(summary["disputed_splits"])
    is_disputed, texts = summary["disputed"].values, summary["split_leaves"].values
    parts = [
        f"{{{_some_leaves(texts[at])}}} has {_frequencies(summary, at)}"
        for at in np.flatnonzero(is_disputed | ~is_disputed.any())[:_SPLITS_NAMED].tolist()
    ]
    if not count:
        return f"No one {noun} is disputed, but many differ a little: {'; '.join(parts)}."
    most = ", and most on these" if count > len(parts) else ""
    return f"The runs disagree on {counted(count, noun)}{most}: {'; '.join(parts)}."


def _frequencies(summary: xr.Dataset, split: int) -> str:
    """Give a split's frequency in the two runs that differ most on it."""
    files, by_run = summary["run_a"].values, summary["split_frequency"].values[:, split]
    ends = sorted([by_run.argmin(), by_run.argmax()])
    return " and ".join(f"{by_run[run]:.2f} in {printable(files[run])}" for run in ends)


def _some_leaves(text: str) -> str:
    names = [printable(name) for name in text.split(", ")]
    return ", ".join(names) if len(names) <= _LEAVES_NAMED else listed(names, _LEAVES_NAMED - 2)


def runs_sections(
    result: xr.Dataset, summary: xr.Dataset, more: dict[str, Figure]
) -> Iterator[Section]:
    """Show a sampler's runs: their frequencies where the result has them, and `more` figures."""
    if not summary.attrs.get("runs_from_sampler"):
        return
    figures = {"Frequencies": _frequency_figure(result)} if "asdsf" in summary else {}
    if figures or more:
        caption = "Each file is one run. Runs that have converged draw the same trees as often."
        yield Section("Whether the runs agree", caption, figures | more)
    if summary.get("disputed_splits", 0):
        yield _disputed_section(summary)


def _disputed_section(summary: xr.Dataset) -> Section:
    noun, splits = _noun(summary), []
    for rank, at in enumerate(np.flatnonzero(summary["disputed"].values).tolist(), 1):
        text = summary["split_leaves"].values[at]
        rest = "It has all the leaves but these. " if text.startswith(ALL_BUT) else ""
        names = [printable(name, len(name)) for name in text.removeprefix(ALL_BUT).split(", ")]
        remark = f"{rest}Its frequency is {_frequencies(summary, at)}."
        splits.append(Members(f"{noun.capitalize()} {rank}", remark, names))
    caption = f"These are the leaves of each {noun}{' on its smaller side' * (noun == 'split')}. "
    caption += thinning(len(splits), int(summary["disputed_splits"]), f"{noun}s")
    return Section(f"The disputed {noun}s", caption, {}, Listing({0: splits}, 0, len(splits) < 5))


def _frequency_figure(result: xr.Dataset) -> Figure:
    frequency, noun, files = run_frequencies(result), _noun(result), result["run_file"].values
    a, b = farthest_runs(frequency)
    is_disputed = disputed_splits(frequency, result["run_size"].values)
    # The splits are stored in the order of their differences, the largest first.
    shown = np.arange(frequency.shape[1]) < _MOST_POINTS
    texts = np.array([plain(_some_leaves(text)) for text in result["run_split_leaves"].values])
    diagonal = {"type": "line", "x0": 0, "y0": 0, "x1": 1, "y1": 1, "layer": "below"}
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": frequency[a, chosen],
            "y": frequency[b, chosen],
            "text": texts[chosen],
            "name": name,
            "marker": {"size": 8, "color": colour, "symbol": symbol, "opacity": 0.75},
            "hovertemplate": "%{x:.2f} and %{y:.2f}<br>%{text}<extra></extra>",
        }
        for name, chosen, colour, symbol in (
            ("not disputed", shown & ~is_disputed, BLUE, "circle"),
            ("disputed", shown & is_disputed, VERMILION, "diamond"),
        )
        if chosen.any()
    ]
    x, y = (titled(f"In {printable(files[run], 40)}", range=[-0.03, 1.03]) for run in (a, b))
    return figure(
        traces,
        f"The frequency of each {noun} in two runs",
        [
            f"A point is a {noun} that reaches {LEAST_FREQUENCY} in some run. Where runs agree, "
            "the points lie near the line.",
            f"These two of the {len(files)} runs differ most." if len(files) > 2 else "",
            thinning(int(shown.sum()), len(shown), f"{noun}s"),
        ],
        xaxis=x,
        yaxis=y,
        shapes=[diagonal | {"line": {"color": MUTED, "width": 1}}],
        showlegend=True,
        height=440,
        width=580,
    )


def sentences(summary: xr.Dataset) -> Iterator[str]:
    """Give the verdict on a sampler's runs, which comes before all other findings."""
    if not summary.attrs.get("runs_from_sampler"):
        return
    if "asdsf" in summary:
        yield from verdict_sentences(summary)
    elif verdict_in(summary) is False:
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
    if "runs_agree" in summary and "asdsf" not in summary and verdict_in(summary) is None:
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
        return _frequency_figure(view.result)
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
        look = {"type": "scatter", "mode": "lines", "name": name, "line": line, "opacity": 0.75}
        traces.append({"x": shown + 1, "y": means[trees[shown]], **look})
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
