"""The rule behind `suggested_k`. docs/stability.md states it, with its measured rates."""

from typing import NamedTuple

import numpy as np

from hsim_dist.kernels.compiling import Flags, Floats, Integers

SMALLEST_CLUSTER = 5
STABLE_JACCARD = 0.8
AS_GOOD = 0.05


class Verdict(NamedTuple):
    """By level: the clusters that are not outliers, the lowest Jaccard among them, and whether
    the level passes."""

    main_clusters: Integers
    weakest_jaccard: Floats
    stable: Flags
    suggested_k: int


def judge(
    levels: Integers, sizes: Floats, jaccard: Floats, tied: Flags, scores: Floats, null: Floats
) -> Verdict:
    """`scores` and `null` are the adjusted Rand indices of the table and of the null sets."""
    is_main = sizes >= SMALLEST_CLUSTER
    main = is_main.sum(axis=1)
    weakest = np.where(main > 0, np.where(is_main, jaccard, 1).min(axis=1), np.nan)
    mean = scores.mean(axis=1)
    beats_noise = mean > null.mean(axis=2).max(axis=1)
    stable = (main >= 2) & ~tied & (weakest > STABLE_JACCARD) & beats_noise
    if not stable.any():
        return Verdict(main, weakest, stable, 0)
    best = stable & (mean >= mean[stable].max() - AS_GOOD)
    return Verdict(main, weakest, stable, int(levels[np.argmax(main * best)]))
