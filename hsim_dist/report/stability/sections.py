"""The page of a stability study."""

from collections.abc import Iterator

from hsim_dist.report.section import Section
from hsim_dist.report.stability.clusters import MOST_CLUSTERS, cluster_splits, cluster_stability
from hsim_dist.report.stability.dendrogram import dendrogram
from hsim_dist.report.stability.leaves import least_stable_leaves
from hsim_dist.report.stability.levels import pac_curve, stability_curve
from hsim_dist.report.stability.view import Study


def sections(view: Study) -> Iterator[Section]:
    yield Section(
        "Stability at each level",
        "Each replicate clusters a resample of the data, and its cut is scored against the "
        "reference tree's. A level counts only where the data do clearly better than noise.",
        {"Stability": stability_curve(view)},
    )
    yield Section(
        "Which clusters are stable",
        "A cluster's Jaccard overlap with its best match in a replicate, averaged over the "
        "replicates. Above 0.75 it holds together; at 0.5 or less it has dissolved.",
        {"Clusters": cluster_stability(view)},
    )
    if (view.levels <= MOST_CLUSTERS).sum() > 1:
        yield Section(
            "How clusters split",
            "Follow a cluster to the right to see whether it lasts, or breaks into unstable parts.",
            {"Splits": cluster_splits(view)},
        )
    supports: list[str | None] = [*view.supports]
    yield Section(
        "The reference tree",
        "The tree of all the data, with a colour for each cluster."
        + " Point at a join for its support." * bool(supports),
        {str(name): dendrogram(view, view.focus, name) for name in supports or [None]},
    )
    if (view.leaves("leaf_stability", view.focus) < 1).any():
        yield Section(
            "The least stable leaves",
            "A leaf that often ends up elsewhere may lie between clusters, or belong to none.",
            {"Leaves": least_stable_leaves(view, view.focus)},
        )
    yield Section(
        "Ambiguous pairs",
        "A pair of leaves is ambiguous when it is together in more than 10% and at most 90% of the "
        "replicates that drew both. PAC tends to fall as k grows, even for noise.",
        {"PAC": pac_curve(view)},
    )
