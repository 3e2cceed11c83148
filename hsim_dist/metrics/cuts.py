"""What `ami` and `accuracy` cost, which do work of their own at every level asked for."""

import numpy as np

from hsim_dist.arrays import Integers


def expected_joint_seconds(leaves: int, levels: Integers) -> float:
    """Rough time for one pair of Ward-like trees on one core, at all these levels together."""
    k = np.asarray(levels, np.float64)
    sizes = np.minimum(k, 2 * leaves / k)  # distinct cluster sizes on each side
    new_sizes = np.minimum(sizes, 4 * np.diff(k, prepend=0) * sizes / k)
    overlaps = 10 + 15 * np.sqrt(leaves) / k  # those of one cell that are not negligible
    per_level = 4e-8 + 1e-9 * sizes**2 + 2e-9 * sizes * new_sizes * overlaps
    return float(1e-5 + 7e-9 * leaves + 4e-8 * k.max(initial=0) + per_level.sum())


def best_matching_seconds(leaves: int, levels: Integers) -> float:
    """Rough time for one pair of Ward-like trees on one core, at all these levels together."""
    k = np.asarray(levels, np.float64)
    searches = np.minimum(4 * np.diff(k, prepend=0), k)
    return float(5e-8 * leaves + 1e-6 * searches.sum())
