"""The rule behind `suggested_k`. docs/stability.md states it, with its measured rates."""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers

SMALLEST_CLUSTER = 5
_STABLE_JACCARD, _ABOUT_AS_STABLE = 0.8, 0.1
# Not the best null set: elongated noise now and then has a gap, and scores 1 as real clusters do.
_NOISE_QUANTILE = 0.9


class Verdict(NamedTuple):
    """All but the last are by level, and become variables of the result."""

    main_clusters: Integers
    weakest_jaccard: Floats
    adjusted_rand_needed: Floats
    stable: Flags
    suggested_k: int


def judge(
    levels: Integers, sizes: Floats, jaccard: Floats, tied: Flags, scores: Floats, null: Floats
) -> Verdict:
    """`scores` and `null` are the adjusted Rand indices of the table and of the null sets."""
    is_main = sizes >= SMALLEST_CLUSTER
    main = is_main.sum(axis=1)
    weakest = np.where(main > 0, np.where(is_main, jaccard, 1).min(axis=1), np.nan)
    needed = (1 + np.quantile(null.mean(axis=2), _NOISE_QUANTILE, axis=1)) / 2
    stable = (main >= 2) & ~tied & (weakest > _STABLE_JACCARD) & (scores.mean(axis=1) > needed)
    if not stable.any():
        return Verdict(main, weakest, needed, stable, 0)
    # A replicate that misses a far outlier must split a real cluster, which lowers the mean alone.
    mostly_exact = (scores == 1).mean(axis=1) > 0.5
    among_best = stable & (mostly_exact | (weakest >= weakest[stable].max() - _ABOUT_AS_STABLE))
    # The first of those with the most main clusters has the fewest outliers.
    return Verdict(main, weakest, needed, stable, int(levels[np.argmax(main * among_best)]))
