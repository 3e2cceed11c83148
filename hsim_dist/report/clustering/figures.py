"""These have moved to clusters."""

from hsim_dist.report.clusters import (
    MOST_UNSURE_LEAVES,
    clusters_at,
    heatmap_section,
    leaves_section,
    marks,
    marks_layout,
    members_section,
    splits_section,
)

__all__ = [
    "MOST_UNSURE_LEAVES",
    "clusters_at",
    "heatmap_section",
    "leaves_section",
    "marks",
    "marks_layout",
    "members_section",
    "splits_section",
]
