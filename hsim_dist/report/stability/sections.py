"""The page of a stability study."""

from collections.abc import Iterator

import xarray as xr

from hsim_dist.analysis.study import StudyView
from hsim_dist.report.clustering.leaves import leaves_section
from hsim_dist.report.clustering.members import members_section
from hsim_dist.report.clustering.splits import splits_section
from hsim_dist.report.consensus.heatmap import heatmap_section
from hsim_dist.report.consensus.tree import tree_section
from hsim_dist.report.section import Section
from hsim_dist.report.stability.clusters import cluster_stability
from hsim_dist.report.stability.dendrogram import dendrogram
from hsim_dist.report.stability.evidence import cut_scores, split_tests
from hsim_dist.report.stability.levels import pac_curve, stability_curve
from hsim_dist.report.stability.sentences import level_note


def sections(view: StudyView, summary: xr.Dataset) -> Iterator[Section]:
    if "cut_score" in view.result:
        tests = {"Splits": split_tests(view)} if "split_p" in view.result else {}
        yield Section(
            "Which cut is best",
            "A cut scores well when its clusters come back in the replicates (mean Jaccard), and "
            "when it parts fewer near neighbours than a cut of noise does (separation).",
            {"Scores": cut_scores(view), **tests},
        )
    yield Section(
        "Stability at each level",
        "Each replicate clusters a resample of the data, and its cut is scored against that of all "
        "the data. Noise can look stable too, so read the one against the other.",
        {"Stability": stability_curve(view)},
    )
    yield Section(
        "Which clusters are stable",
        "A cluster's Jaccard overlap with its best match in a replicate, averaged over the "
        "replicates. Above 0.75 it comes back well; at 0.5 or less it has dissolved.",
        {"Clusters": cluster_stability(view)},
    )
    yield from splits_section(view)
    if "linkage" in view.result:
        yield _reference_tree(view)
    if "clade_transfer" in view.result:
        yield tree_section(view)
    if "consensus_matrix" in view.result:
        yield heatmap_section(view)
    yield from leaves_section(view, level_note(view))
    yield from members_section(view)
    yield Section(
        "Ambiguous pairs",
        "A pair of leaves is ambiguous when it is together in more than 10% and at most 90% of the "
        "replicates that drew both. PAC tends to fall as k grows, even for noise.",
        {"PAC": pac_curve(view)},
    )


def _reference_tree(view: StudyView) -> Section:
    caption = "The tree of all the data, with a colour for each cluster."
    if not view.supports:
        return Section("The reference tree", caption, {"Tree": dendrogram(view, None)})
    return Section(
        "The reference tree",
        f"{caption} Point at a join for its support.",
        {name: dendrogram(view, name) for name in view.supports},
    )
