"""The page of a score."""

from collections.abc import Iterator

import xarray as xr

from hsim_dist.analysis.score import ScoreView
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.score.figures import best_cuts, score_curves
from hsim_dist.report.section import Section


def sections(view: ScoreView, summary: xr.Dataset) -> Iterator[Section]:
    if "best_tree" not in summary:
        return
    yield Section(
        "Scores at each level",
        "Every tree is cut into k clusters, and the cut is scored against the labels. Click a name "
        "to hide its curve, or double-click to see it alone.",
        {METRICS[name].title: score_curves(view, name) for name in view.metrics},
    )
    if view.result.sizes["tree"] > 1:
        yield Section(
            "Best cuts",
            "Each level here was chosen with the labels in hand, so these scores flatter what the "
            "same method would do on new data.",
            {"Best cuts": best_cuts(view)},
        )
