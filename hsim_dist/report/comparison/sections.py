"""The page of a comparison."""

from collections.abc import Iterator

from hsim_dist.report.attributes import grouping_attributes
from hsim_dist.report.comparison.agreement import agreement, typical_trees
from hsim_dist.report.comparison.heatmap import heatmap
from hsim_dist.report.comparison.sample import sample_of
from hsim_dist.report.comparison.tree_map import can_be_mapped, tree_map
from hsim_dist.report.comparison.view import OUTLIER_DEVIATIONS, Comparison
from hsim_dist.report.measures import MEASURES
from hsim_dist.report.section import Section


def sections(view: Comparison) -> Iterator[Section]:
    defined = [name for name in view.metrics if view.summary(name).pairs.any()]
    per_level = [name for name in defined if name in view.per_level]
    shares = max(len(per_level), 1)
    samples = {
        name: sample_of(view, name, shares=shares) for name in defined if name in view.with_matrices
    }
    if per_level:
        yield Section(
            "Agreement at each level",
            "Every tree is cut into k clusters, and every pair of cuts is scored. A strip under "
            "the curves, where there is one, marks the levels to read with care.",
            {MEASURES[name].title: agreement(view, name) for name in per_level},
        )
    if by_level := [name for name in per_level if name in samples]:
        yield Section(
            "Which trees agree",
            "The order of the trees and the colour scale are the same at every k. Point at a cell "
            "for its pair and its value.",
            {MEASURES[name].title: heatmap(view, samples[name]) for name in by_level},
        )
    if defined and not samples:
        yield Section(
            "Which trees agree",
            "This result was made with summary_only, so it has no matrices for a heatmap or a map.",
            {},
        )
    for lead in [sample for sample in list(samples.values())[:1] if can_be_mapped(view, sample)]:
        attributes: list[str | None] = [*grouping_attributes(view.result, "tree_a")[:4]]
        yield Section(
            "Map of the trees",
            "Two axes cannot hold every distance: the less of the spread they carry, the more the "
            "heatmap should be trusted over the map.",
            {f"By {name}": tree_map(view, lead, name) for name in attributes or [None]},
        )
    if defined and view.shape[0] >= (2 if view.against else 3):
        yield Section(
            "Typical trees and outliers",
            f"The closest comes first. An outlier lies more than {OUTLIER_DEVIATIONS} robust "
            "standard deviations from the median, on the side of disagreement.",
            {MEASURES[name].title: typical_trees(view, name) for name in defined},
        )
    if whole := [name for name in samples if name in view.whole_tree]:
        yield Section(
            "Whole trees",
            "One score for each pair, from all of their merges at once.",
            {MEASURES[name].title: heatmap(view, samples[name]) for name in whole},
        )
