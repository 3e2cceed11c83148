"""From the counts of a batch of pairs to their scores at each level.

A formula is written for one level, and compiled into a loop over a batch. The pair-counting
formulas get N, T, P and Q as floats, which hold them exactly. The information formulas get the
leaves and the sums of x log x: over the whole, the cells, and the clusters of each side. Where a
formula would be 0 / 0, the value is scikit-learn's.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.matching.assignment import best_matchings
from hsim_dist.kernels.matching.events import XLOGX_SCALE, cubed, pairs_among, term_of, xlogx
from hsim_dist.kernels.vectors import exact_float
from hsim_dist.metrics.counts import Batch, Sums

# The sum of cubed cluster sizes has to fit int64.
MAX_LEAVES_FOR_Z = 2_000_000

Formula = Callable[[int, int, int, int, int], float]


@inner_kernel
def rand(n: int, whole: float, t: float, p: float, q: float) -> float:
    """Give the index of Rand (1971)."""
    return (whole - p - q + 2 * t) / whole


@inner_kernel
def adjusted_rand(n: int, whole: float, t: float, p: float, q: float) -> float:
    """Give the index of Hubert and Arabie (1985), in a form in which nothing large cancels."""
    excess = t * (whole - p - q + t) - (p - t) * (q - t)
    scale = p * (whole - q) + q * (whole - p)
    return 2 * excess / scale if p + q != 2 * t else 1.0


@inner_kernel
def fowlkes_mallows(n: int, whole: float, t: float, p: float, q: float) -> float:
    """Give the index of Fowlkes and Mallows (1983)."""
    return t / math.sqrt(p * q) if t else 0.0


@inner_kernel
def jaccard(n: int, whole: float, t: float, p: float, q: float) -> float:
    return t / (p + q - t)


@inner_kernel
def mutual_info(n: int, whole: int, cells: int, a: int, b: int) -> float:
    return max((whole - a) - (b - cells), 0) / (n * XLOGX_SCALE)


@inner_kernel
def variation_of_information(n: int, whole: int, cells: int, a: int, b: int) -> float:
    """Give the distance of Meila (2007)."""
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


def from_leaf_pairs(formula: Formula, batch: Batch) -> Floats:
    """Apply a pair-counting formula to every pair and level."""
    sums = batch.leaf_pairs
    scores = np.empty(sums.cells.shape)
    _over_batch(formula, True)(sums, pairs_among(sums.leaves), scores)
    return scores


def from_xlogx(formula: Formula, batch: Batch) -> Floats:
    """Apply an information formula to every pair and level."""
    sums = batch.xlogx
    scores = np.empty(sums.cells.shape)
    _over_batch(formula, False)(sums, term_of(xlogx, sums.leaves), scores)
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

    over_batch.__qualname__ = f"{formula.__name__}_over_batch"  # Each needs its own cache file.
    return in_place_kernel(over_batch)


def fowlkes_mallows_z(batch: Batch) -> Floats:
    """Give Fowlkes and Mallows' (1983) z, with the variance as a sum of two positive terms.

    Their own form is a difference of numbers near 1 that is about 1 / n squared, and loses most of
    its digits for large n.
    """
    sums = batch.leaf_pairs
    cubes_a, cubes_b, rows = batch.cluster_sums(cubed)
    n, t, p, q = sums.leaves[:, None], sums.cells, sums.a[rows.a], sums.b[rows.b]
    whole = pairs_among(n)
    with np.errstate(divide="ignore", invalid="ignore"):
        main_a, rest_a = _sums_of_squares(n, p, cubes_a[rows.a])
        main_b, rest_b = _sums_of_squares(n, q, cubes_b[rows.b])
        variance = main_a * main_b / (n - 1) + rest_a * rest_b / np.maximum(whole - n, 1)
        excess = (1.0 * t * (whole - p - q + t) - 1.0 * (p - t) * (q - t)) / whole
        return np.where(variance > 0, excess / np.sqrt(variance), np.nan)


def _sums_of_squares(n: Integers, together: Integers, cubes: Integers) -> tuple[Floats, Floats]:
    """Divide the variance of "these two are together" into that of single leaves and the rest."""
    whole, partners = pairs_among(n), 2 * together
    mean_partners, remainder = np.divmod(partners, n)
    squared_partners = cubes - 2 * partners - n
    main = (squared_partners - partners * mean_partners - partners * (remainder / n)) / (n - 2)
    rest = 1.0 * together * (whole - together) / whole - main
    all_but_one = (together == whole - n + 1) & (cubes == (n - 1) ** 3 + 1)
    return main, np.where(all_but_one, 0, rest)


def ami(batch: Batch) -> Floats:
    """Adjust the mutual information for chance (Vinh, Epps and Bailey 2010)."""
    sums = batch.xlogx
    a, b = sums.a[sums.rows.a], sums.b[sums.rows.b]
    shortfall = ((a - sums.cells) + (b - sums.cells)) / (2 * XLOGX_SCALE)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = 1 - shortfall / ((1.0 * a + b) / (2 * XLOGX_SCALE) - batch.expected_xlogx())
    return np.where(shortfall == 0, 1.0, scores)


def purity(side: int, batch: Batch) -> Floats:
    """Give the purity of one side's clusters, with the other's as the classes."""
    return _share_of_leaves(batch.largest_cells(side), batch)


def _share_of_leaves(counts: NDArray[np.integer], batch: Batch) -> Floats:
    shares = counts.astype(np.float64)
    shares /= np.maximum(batch.leaves, 1.0)[:, None]
    return shares


def accuracy(batch: Batch) -> Floats:
    """Give the share of the leaves on the best one-to-one matching of the clusters."""
    a, b = batch.sides
    matched = best_matchings(a.forest.order, a.bounds, b.clusters, batch.pairs, batch.levels)
    return _share_of_leaves(matched, batch)


def blank_undefined(batch: Batch, values: Floats) -> None:
    """Put NaN past a tree's last level, and where too little is left on the shared leaves.

    Two cuts that became one cluster each, or singletons, by dropping leaves would score a false 1.
    """
    (a, b), (i, j) = batch.sides, batch.pairs
    if batch.same_leaves and 2 <= a.universe >= batch.levels.max(initial=0):
        return
    sizes = np.array([a.forest.sizes[i], b.forest.sizes[j]])
    limits = np.array([sizes.min(axis=0), np.ones(len(i), np.int64), sizes.max(axis=0)])
    if a.is_flat:
        k = batch.levels[0]
        clusters = np.array([a.forest.cluster_counts()[i], b.forest.cluster_counts()[j]])
        limits[0] = k
        limits[1] = np.where((clusters == 1).all(axis=0), k, 0)
        limits[2] = np.where((clusters == sizes).all(axis=0), k, k + 1)
    _blank_undefined(batch.leaf_pairs, limits, batch.levels, values)


@in_place_kernel
def _blank_undefined(sums: Sums, limits: Integers, levels: Integers, values: Floats) -> None:
    """Blank the values by three `limits` for each pair.

    They are its last level, the last at which both whole trees are one cluster, and the first at
    which both are singletons.
    """
    for pair in range(len(values)):
        n, row = sums.leaves[pair], values[pair]
        last, last_whole = limits[0, pair] if n >= 2 else 0, limits[1, pair]
        first_apart, both_whole = limits[2, pair], n * (n - 1)
        a, b = sums.a[sums.rows.a[pair]], sums.b[sums.rows.b[pair]]
        for index in range(len(levels)):
            k, together = levels[index], a[index] + b[index]
            became_whole = (together == both_whole) & (k > last_whole)
            came_apart = (together == 0) & (k < first_apart)
            row[index] = np.nan if (k > last) | became_whole | came_apart else row[index]
