"""Scores of two whole trees, as `on_shared_leaves` returns them. An undefined score is NaN."""

import math

import numpy as np

from hsim_dist.arrays import Flags, Floats
from hsim_dist.kernels.clades import NO_STEP, shared_clades, twin_steps
from hsim_dist.kernels.joins import pair_ranks, standardize, sum_of_products
from hsim_dist.kernels.splits import Splits

_WITHIN_ROUNDING_OF_ONE = 1 - 1e-9


def cophenetic(a: Splits, b: Splits, heights_a: Floats, heights_b: Floats) -> float:
    """Pearson correlation over leaf pairs of the height at which they join (Sokal and Rohlf 1962).

    Heights are given by step, the root's first.
    """
    return _correlation(a, b, heights_a, heights_b)


def bakers_gamma(a: Splits, b: Splits) -> float:
    """Spearman correlation over leaf pairs of the row at which they join (Baker 1974)."""
    ranks_a, ranks_b = (pair_ranks(tree.low, tree.middle, tree.high) for tree in (a, b))
    return _correlation(a, b, ranks_a, ranks_b)


def robinson_foulds(a: Splits, b: Splits) -> float:
    """The number of clades found in just one of the trees (Robinson and Foulds 1981)."""
    # Both trees are binary, so each has as many clades of its own as the other.
    return 2.0 * int(np.count_nonzero(_parts_leaves(a) & ~shared_clades(a, b)))


def cophenetic_seconds(leaves: int) -> float:
    """Rough time for one pair on one core, and that of `bakers_gamma` too."""
    return 1e-5 + 8e-9 * leaves * math.log2(max(leaves, 2))


def robinson_foulds_seconds(leaves: int) -> float:
    """Rough time for one pair on one core."""
    return 1e-5 + 7e-9 * leaves


def _correlation(a: Splits, b: Splits, values_a: Floats, values_b: Floats) -> float:
    scores_a, scores_b = np.array(values_a, np.float64), np.array(values_b, np.float64)
    if not (
        len(a.order) >= 3
        and standardize(a.low, a.middle, a.high, scores_a)
        and standardize(b.low, b.middle, b.high, scores_b)
    ):
        return math.nan
    correlation = sum_of_products(a, b, scores_a, scores_b)
    if correlation > _WITHIN_ROUNDING_OF_ONE and _same_tree(a, b, values_a, values_b):
        return 1.0
    return min(max(correlation, -1.0), 1.0)


def _same_tree(a: Splits, b: Splits, values_a: Floats, values_b: Floats) -> bool:
    steps = _parts_leaves(a)
    twins = twin_steps(a, b)[steps]
    return bool((twins != NO_STEP).all()) and np.array_equal(values_a[steps], values_b[twins])


def _parts_leaves(tree: Splits) -> Flags:
    """The steps with shared leaves on both sides: one for each distinct clade."""
    return (tree.low < tree.middle) & (tree.middle < tree.high)
