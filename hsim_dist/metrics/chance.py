"""Scores that are set against random labels with the same cluster sizes."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.events import XLOGX_SCALE, cubed, pairs_among
from hsim_dist.metrics.counts import Batch

# The sum of cubed cluster sizes has to fit int64.
MAX_LEAVES_FOR_Z = 2_000_000


def fowlkes_mallows_z(batch: Batch) -> Floats:
    """Fowlkes and Mallows' (1983) z, with their variance written as a sum of two positive terms.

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
    """The spread of "these two leaves are together": that due to single leaves, and the rest."""
    whole, partners = pairs_among(n), 2 * together
    mean_partners, remainder = np.divmod(partners, n)
    squared_partners = cubes - 2 * partners - n
    main = (squared_partners - partners * mean_partners - partners * (remainder / n)) / (n - 2)
    rest = 1.0 * together * (whole - together) / whole - main
    all_but_one = (together == whole - n + 1) & (cubes == (n - 1) ** 3 + 1)
    return main, np.where(all_but_one, 0, rest)


def adjusted_mutual_info(batch: Batch, expected: Floats) -> Floats:
    """Vinh, Epps and Bailey (2010), from the expected sum of x log x over the cells."""
    sums = batch.xlogx
    a, b = sums.a[sums.rows.a], sums.b[sums.rows.b]
    shortfall = ((a - sums.cells) + (b - sums.cells)) / (2 * XLOGX_SCALE)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = 1 - shortfall / ((1.0 * a + b) / (2 * XLOGX_SCALE) - expected)
    return np.where(shortfall == 0, 1.0, scores)
