"""The page of a comparison."""

from collections.abc import Iterator

import xarray as xr

from hsim_dist.analysis.comparison.arrangement import tree_map_of
from hsim_dist.analysis.comparison.excerpt import Excerpt, excerpt_of
from hsim_dist.analysis.comparison.runs import runs_of
from hsim_dist.analysis.comparison.view import OUTLIER_DEVIATIONS, ComparisonView
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.attributes import grouping_attributes
from hsim_dist.report.comparison.agreement import agreement, typical_trees
from hsim_dist.report.comparison.choices import agreement_by_choice
from hsim_dist.report.comparison.heatmap import heatmap
from hsim_dist.report.comparison.runs import run_courses, run_distances
from hsim_dist.report.comparison.tree_map import tree_map
from hsim_dist.report.section import Section
from hsim_dist.report.wording import printable


def sections(view: ComparisonView, summary: xr.Dataset) -> Iterator[Section]:
    defined = [name for name in view.metrics if view.statistics(name).pairs.any()]
    per_level = [name for name in defined if name in view.per_level]
    shares = max(len(per_level), 1)
    excerpts = {
        name: excerpt_of(view, name, shares=shares)
        for name in defined
        if name in view.with_matrices
    }
    yield from _runs(view, summary, excerpts)
    if "main_choice" in summary and summary.sizes["choice"] > 1:
        yield Section(
            "Which choice matters",
            "Trees that were made alike but for one choice are compared. The less they agree, the "
            "more that choice matters.",
            {"Choices": agreement_by_choice(view)},
        )
    if per_level:
        yield Section(
            "Agreement at each level",
            "Every tree is cut into k clusters, and every pair of cuts is scored. A strip under "
            "the curves, where there is one, marks the levels to read with care.",
            {METRICS[name].title: agreement(view, name) for name in per_level},
        )
    if by_level := [name for name in per_level if name in excerpts]:
        yield Section(
            "Which trees agree",
            "The order of the trees and the colour scale are the same at every k. Point at a cell "
            "for its pair and its value.",
            {METRICS[name].title: heatmap(view, excerpts[name]) for name in by_level},
        )
    if defined and not excerpts:
        option = "pairs" if view.is_sampled else "summary_only"
        yield Section(
            "Which trees agree",
            f"This result was made with {option}, so it has no matrices for a heatmap or a map.",
            {},
        )
    if view.metric in excerpts:
        # The map is the one that summarize gives, whose excerpt shares its room with no other.
        is_whole = shares == 1 and view.asked is None
        yield from _map(view, excerpts[view.metric] if is_whole else None)
    if defined and not view.is_sampled and view.shape[0] >= (2 if view.against else 3):
        yield Section(
            "Typical trees and outliers",
            f"The closest comes first. An outlier lies more than {OUTLIER_DEVIATIONS} robust "
            "standard deviations from the median, on the side of disagreement.",
            {METRICS[name].title: typical_trees(view, name) for name in defined},
        )
    if whole := [name for name in excerpts if name in view.whole_tree]:
        yield Section(
            "Whole trees",
            "One score for each pair, from all of their merges at once.",
            {METRICS[name].title: heatmap(view, excerpts[name]) for name in whole},
        )


def _runs(
    view: ComparisonView, summary: xr.Dataset, excerpts: dict[str, Excerpt]
) -> Iterator[Section]:
    if "runs_agree" not in summary or (runs := runs_of(view)) is None:
        return
    metric = summary.attrs["run_metric"]
    excerpt = (
        excerpts[metric] if metric in view.whole_tree else excerpt_of(view, metric, view.focus)
    )
    yield Section(
        "Whether the runs agree",
        "Each file is taken as one run. Runs that have drawn the same trees are no further from "
        "each other than each is from itself.",
        {
            "Within and between": run_distances(view, excerpt, runs),
            "Along each run": run_courses(view, metric, runs),
        },
    )


def _map(view: ComparisonView, excerpt: Excerpt | None) -> Iterator[Section]:
    if view.against:
        return
    excerpt = excerpt or excerpt_of(view, view.metric, view.asked)
    if found := tree_map_of(view, excerpt):
        attributes = grouping_attributes(view.result, "tree_a")[:4] or [""]
        yield Section(
            "Map of the trees",
            "Two axes cannot hold every distance: the less of the spread they carry, the more the "
            "heatmap should be trusted over the map. Point at a tree for its name.",
            {f"By {printable(name)}": tree_map(view, excerpt, found, name) for name in attributes},
        )
