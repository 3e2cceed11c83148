"""Each cluster's members, as text that can be read and copied."""

from collections.abc import Iterator

import numpy as np

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.report.clustering.marks import SCORE_LABELS
from hsim_dist.report.clustering.sentences import class_list
from hsim_dist.report.section import Listing, Members, Section
from hsim_dist.report.wording import counted, number, printable

# For the level in detail, and for all the other levels together.
MOST_NAMES, _MOST_OTHER_NAMES = 200_000, 50_000
_MOST_OTHER_CLUSTERS, _MOST_OPEN_NAMES = 30, 1000


def members_section(view: ClusteringView) -> Iterator[Section]:
    leaves = view.result.sizes["leaf"]
    others = np.flatnonzero(view.levels <= _MOST_OTHER_CLUSTERS)[: _MOST_OTHER_NAMES // leaves]
    levels = {int(view.levels[at]): _members(view, at) for at in np.union1d(others, [view.focus])}
    caption = (
        "The leaves of each cluster, in the order of the data. Copy gives one name on each line."
    )
    if leaves > MOST_NAMES:
        caption += " Large clusters are cut short here; hsim export writes every leaf's cluster."
    listing = Listing(levels, int(view.levels[view.focus]), leaves <= _MOST_OPEN_NAMES)
    yield Section("Members of each cluster", caption, {}, listing)


def _members(view: ClusteringView, place: int) -> list[Members]:
    membership, sizes = view.membership(place), view.sizes(place)
    scores, label = view.clusters(view.cluster_score, place), SCORE_LABELS[view.cluster_score]
    counts = view.class_counts(membership, len(sizes)) if view.classes else None
    most = MOST_NAMES // len(sizes) if len(membership) > MOST_NAMES else None
    found = []
    for at, leaves in enumerate(np.split(membership.argsort(kind="stable"), sizes.cumsum()[:-1])):
        remarks = [counted(len(leaves), "leaf", "leaves")]
        if most is not None and len(leaves) > most:
            remarks[0] += f", of which the first {most:,} are listed"
        if not np.isnan(scores[at]):
            remarks.append(f"{label}: {number(scores[at])}")
        if view.classes and counts is not None and len(leaves):
            remarks.append(f"Known classes: {class_list(counts[at], view.classes.labels)}")
        names = [printable(name, len(name)) for name in view.names(leaves[:most])]
        found.append(Members(f"Cluster {at}", ". ".join(remarks) + ".", names))
    return found
