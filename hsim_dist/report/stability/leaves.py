"""The leaves that stay in their cluster least often."""

import numpy as np

from hsim_dist.report.attributes import Groups
from hsim_dist.report.ranking import dot_plot
from hsim_dist.report.reading import closest_first
from hsim_dist.report.stability.view import Study
from hsim_dist.report.style import CLUSTER_COLOURS, Figure, titled
from hsim_dist.report.wording import number

MOST_LEAVES = 20


def least_stable_leaves(view: Study, place: int) -> Figure:
    k, stability = int(view.levels[place]), view.leaves("leaf_stability", place)
    shown = closest_first(stability, -1)[:MOST_LEAVES]
    shown = shown[: np.count_nonzero(stability < 1) or None]
    clusters = view.leaves("membership", place)[shown].astype(np.int64)
    # The dendrogram's colours, while no two clusters share one.
    is_coloured = k <= CLUSTER_COLOURS
    groups = Groups("Cluster", [str(cluster) for cluster in range(k)], clusters)
    return dot_plot(
        [str(name) for name in view.result["leaf"].values[shown].tolist()],
        stability[shown],
        [
            f" {number(value)}" + f", cluster {cluster}" * (not is_coloured)
            for value, cluster in zip(stability[shown], clusters, strict=True)
        ],
        groups if is_coloured else Groups("", ["leaves"], np.zeros_like(clusters)),
        f"The least stable leaves at k = {k}",
        [
            view.level_note(place),
            f"The lowest {len(shown)} of {len(stability):,} leaves."
            * (len(shown) < len(stability)),
        ],
        (
            titled("Share of replicates in which it stays in its cluster", range=[-0.02, 1.02]),
            "Leaf",
        ),
    )
