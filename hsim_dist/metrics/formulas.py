"""Scores from sums. Each formula is written for one level; `compiled` runs it over a batch.

The pair-counting formulas get N, T, P and Q. The information formulas get the leaves and the sums
of x log x: over the whole, the cells, and the clusters of each side. Where a formula would be
0 / 0, the value is scikit-learn's.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import register_jitable

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.events import XLOGX_SCALE
from hsim_dist.metrics.counts import Sums

Formula = Callable[[int, int, int, int, int], float]
_scalar: Callable[[Formula], Formula] = register_jitable(error_model="numpy")


@_scalar
def rand(n: int, whole: int, t: int, p: int, q: int) -> float:
    """Rand (1971)."""
    return (whole - p - q + 2 * t) / whole


@_scalar
def adjusted_rand(n: int, whole: int, t: int, p: int, q: int) -> float:
    """Hubert and Arabie (1985), arranged so that nothing large cancels or overflows."""
    excess = float(t) * float(whole - p - q + t) - float(p - t) * float(q - t)
    scale = float(p) * float(whole - q) + float(q) * float(whole - p)
    return 2 * excess / scale if p + q != 2 * t else 1.0


@_scalar
def fowlkes_mallows(n: int, whole: int, t: int, p: int, q: int) -> float:
    """Fowlkes and Mallows (1983)."""
    return t / math.sqrt(float(p) * float(q)) if t else 0.0


@_scalar
def jaccard(n: int, whole: int, t: int, p: int, q: int) -> float:
    return t / (p + q - t)


@_scalar
def mutual_info(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return max((whole - a) - (b - cells), 0) / (n * XLOGX_SCALE)


@_scalar
def variation_of_information(n: int, whole: int, cells: int, a: int, b: int) -> float:
    """Meila (2007)."""
    return ((a - cells) + (b - cells)) / (n * XLOGX_SCALE)


@register_jitable(error_model="numpy")  # type: ignore[untyped-decorator]
def _information_over(mean_entropy: float, whole: int, cells: int, a: int, b: int) -> float:
    shared = (whole - a) - (b - cells)
    return 1.0 if cells == whole else shared / mean_entropy if shared > 0 else 0.0


@_scalar
def nmi(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return float(_information_over((float(whole - a) + float(whole - b)) / 2, whole, cells, a, b))


@_scalar
def nmi_geometric(n: int, whole: int, cells: int, a: int, b: int) -> float:
    mean = math.sqrt(float(whole - a) * float(whole - b))
    return float(_information_over(mean, whole, cells, a, b))


@_scalar
def nmi_min(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return float(_information_over(float(whole - max(a, b)), whole, cells, a, b))


@_scalar
def nmi_max(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return float(_information_over(float(whole - min(a, b)), whole, cells, a, b))


@cache
def compiled(formula: Formula) -> Callable[[Sums, Integers], Floats]:
    """The formula over every pair and level, given each pair's `whole`."""

    def over_batch(sums: Sums, wholes: Integers) -> Floats:
        scores = np.empty(sums.cells.shape)
        for pair in range(len(scores)):
            n, whole, cells, row = sums.leaves[pair], wholes[pair], sums.cells[pair], scores[pair]
            a, b = sums.a[sums.rows.a[pair]], sums.b[sums.rows.b[pair]]
            for level in range(len(row)):
                row[level] = formula(n, whole, cells[level], a[level], b[level])
        return scores

    over_batch.__qualname__ = f"{formula.__name__}_over_batch"  # a cache file of its own
    return kernel(over_batch)
