"""Whether a sampler's runs agree: distances within and between them, and each run's course."""

import numpy as np

from hsim_dist.analysis.comparison.runs import pair_histograms
from hsim_dist.analysis.comparison.view import ComparisonView, Excerpt
from hsim_dist.analysis.view import Groups, evenly_spaced
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.comparison.heatmap import thinned_trees
from hsim_dist.report.style import COLOURS, DASHES, INK, Figure, Spec, faded, figure, labels, titled
from hsim_dist.report.wording import thinning

_MOST_POINTS = 4000
# Black is kept for the pairs between runs.
_RUN_COLOURS = 6


def run_distances(view: ComparisonView, excerpt: Excerpt, runs: Groups) -> Figure:
    """`excerpt` has one layer."""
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


def run_courses(view: ComparisonView, metric: str, runs: Groups) -> Figure:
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
    dash = DASHES[run // _RUN_COLOURS]
    return {"color": COLOURS[run % _RUN_COLOURS], "dash": dash, "width": width}
