"""These names have moved."""

from hsim_dist.analysis.matrices import (
    MOST_LEVELS,
    MOST_TREES,
    OUTLIER_DEVIATIONS,
    RANKED_LEVELS,
    ComparisonView,
    Excerpt,
    TreeMap,
    affordable_levels,
    excerpt_of,
    matrix_order,
    tree_map_of,
)

__all__ = [
    "MOST_LEVELS",
    "MOST_TREES",
    "OUTLIER_DEVIATIONS",
    "RANKED_LEVELS",
    "ComparisonView",
    "Excerpt",
    "TreeMap",
    "affordable_levels",
    "excerpt_of",
    "matrix_order",
    "tree_map_of",
]
