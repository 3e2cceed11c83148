"""Correlation distances of many draws of a table's columns, in one call."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel


@kernel
def correlation_distances(values: Floats, draws: Integers) -> Floats:
    """Condensed distances between the rows, for each draw. A constant row gives NaN."""
    n, size = len(values), draws.shape[1]
    distances = np.empty((len(draws), n * (n - 1) // 2))
    # Spare zeros let the sums below run in whole groups of four.
    unit = np.zeros((size, n + 3))
    for number, draw in enumerate(draws):
        for row in range(n):
            # Measured from its first value, a constant row is exactly zero.
            origin, total, squares = values[row, draw[0]], 0.0, 0.0
            for column in draw:
                total += values[row, column] - origin
            for place in range(size):
                unit[place, row] = values[row, draw[place]] - origin - total / size
                squares += unit[place, row] ** 2
            scale = 1 / np.sqrt(squares) if squares < np.inf else np.nan
            for place in range(size):
                unit[place, row] *= scale
        pair = 0
        for row in range(n - 1):
            for other in range(row + 1, n, 4):
                a, b, c, d = 0.0, 0.0, 0.0, 0.0
                for place in range(size):
                    own = unit[place, row]
                    a += own * unit[place, other]
                    b += own * unit[place, other + 1]
                    c += own * unit[place, other + 2]
                    d += own * unit[place, other + 3]
                dots = (a, b, c, d)
                for offset in range(min(4, n - other)):
                    distances[number, pair] = 1 - dots[offset]
                    pair += 1
    return distances
