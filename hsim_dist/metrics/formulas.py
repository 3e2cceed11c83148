"""Scores from sums. Each formula is written for one level; `applied` runs it over a batch.

The pair-counting formulas get N, T, P and Q as floats, which hold them exactly. The information
formulas get the leaves and the sums of x log x: over the whole, the cells, and the clusters of each
side. Where a formula would be 0 / 0, the value is scikit-learn's.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.events import XLOGX_SCALE
from hsim_dist.kernels.vectors import exact_float
from hsim_dist.metrics.counts import Sums

Formula = Callable[[int, int, int, int, int], float]


@inner_kernel
def rand(n: int, whole: float, t: float, p: float, q: float) -> float:
    """Rand (1971)."""
    return (whole - p - q + 2 * t) / whole


@inner_kernel
def adjusted_rand(n: int, whole: float, t: float, p: float, q: float) -> float:
    """Hubert and Arabie (1985), arranged so that nothing large cancels or overflows."""
    excess = t * (whole - p - q + t) - (p - t) * (q - t)
    scale = p * (whole - q) + q * (whole - p)
    return 2 * excess / scale if p + q != 2 * t else 1.0


@inner_kernel
def fowlkes_mallows(n: int, whole: float, t: float, p: float, q: float) -> float:
    """Fowlkes and Mallows (1983)."""
    return t / math.sqrt(p * q) if t else 0.0


@inner_kernel
def jaccard(n: int, whole: float, t: float, p: float, q: float) -> float:
    return t / (p + q - t)


@inner_kernel
def mutual_info(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return max((whole - a) - (b - cells), 0) / (n * XLOGX_SCALE)


@inner_kernel
def variation_of_information(n: int, whole: int, cells: int, a: int, b: int) -> float:
    """Meila (2007)."""
    return ((a - cells) + (b - cells)) / (n * XLOGX_SCALE)


@inner_kernel
def _information_over(mean_entropy: float, whole: int, cells: int, a: int, b: int) -> float:
    shared = (whole - a) - (b - cells)
    return 1.0 if cells == whole else shared / mean_entropy if shared > 0 else 0.0


@inner_kernel
def nmi(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return _information_over((float(whole - a) + float(whole - b)) / 2, whole, cells, a, b)


@inner_kernel
def nmi_geometric(n: int, whole: int, cells: int, a: int, b: int) -> float:
    mean = math.sqrt(float(whole - a) * float(whole - b))
    return _information_over(mean, whole, cells, a, b)


@inner_kernel
def nmi_min(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return _information_over(float(whole - max(a, b)), whole, cells, a, b)


@inner_kernel
def nmi_max(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return _information_over(float(whole - min(a, b)), whole, cells, a, b)


def applied(formula: Formula, sums: Sums, wholes: Integers, *, of_leaf_pairs: bool) -> Floats:
    """The formula over every pair and level, given each pair's `whole`."""
    scores = np.empty(sums.cells.shape)
    _over_batch(formula, of_leaf_pairs)(sums, wholes, scores)
    return scores


@cache
def _over_batch(formula: Formula, of_leaf_pairs: bool) -> Callable[[Sums, Integers, Floats], None]:
    def over_batch(sums: Sums, wholes: Integers, scores: Floats) -> None:
        leaves, cells, a, b, rows = sums
        for pair in range(np.uint64(len(scores))):
            n, whole, i, j = leaves[pair], wholes[pair], rows.a[pair], rows.b[pair]
            for level in range(np.uint64(scores.shape[1])):
                t, p, q = cells[pair, level], a[i, level], b[j, level]
                scores[pair, level] = (
                    formula(n, exact_float(whole), exact_float(t), exact_float(p), exact_float(q))
                    if of_leaf_pairs
                    else formula(n, whole, t, p, q)
                )

    over_batch.__qualname__ = f"{formula.__name__}_over_batch"  # a cache file of its own
    return in_place_kernel(over_batch)
