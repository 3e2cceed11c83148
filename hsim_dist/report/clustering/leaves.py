"""The leaves that belong to their cluster least firmly."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.analysis.attributes import Groups
from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.report.clustering.marks import SCORE_LABELS
from hsim_dist.report.ranking import dot_plot
from hsim_dist.report.section import Section
from hsim_dist.report.style import CLUSTER_COLOURS, Figure, titled
from hsim_dist.report.wording import number, printable

MOST_LEAVES = 20


def leaves_section(view: ClusteringView, note: str = "") -> Iterator[Section]:
    if (view.leaves(view.leaf_score, view.focus) < 1).any():
        yield Section(
            "The least stable leaves",
            "A leaf that often ends up elsewhere may lie between clusters, or belong to none.",
            {"Leaves": least_stable_leaves(view, note)},
        )


def least_stable_leaves(view: ClusteringView, note: str = "") -> Figure:
    k, scores = int(view.levels[view.focus]), view.leaves(view.leaf_score, view.focus)
    shown = view.least_firm(view.focus)[:MOST_LEAVES]
    shown = shown[: np.count_nonzero(scores < 1) or None]
    clusters, names = view.membership(view.focus)[shown], view.names(shown)
    remarks = [f" {number(score)}" for score in scores[shown]]
    # The dendrogram's colours, while no two clusters share one.
    groups = Groups("Cluster", [str(cluster) for cluster in range(k)], clusters)
    if k > CLUSTER_COLOURS:
        groups = Groups("", ["leaves"], np.zeros_like(clusters))
        remarks = [f"{text}, in {cluster}" for text, cluster in zip(remarks, clusters, strict=True)]
    notes = [note]
    if len(shown) < len(scores):
        notes.append(f"The lowest {len(shown)} of {len(scores):,} leaves.")
    if view.classes:
        known = [view.classes.labels[at] for at in view.classes.numbers[shown]]
        names = [
            f"{name} ({printable(label, 14)})" for name, label in zip(names, known, strict=True)
        ]
        notes.append("Known classes are in brackets.")
    return dot_plot(
        names,
        scores[shown],
        remarks,
        groups,
        f"The least stable leaves at k = {k}",
        notes,
        (titled(SCORE_LABELS[view.leaf_score], range=[-0.02, 1.02]), "Leaf"),
    )
