"""Sums over the columns for every pair of rows, with the same bits on every machine.

A BLAS product would be about twice as fast, but its order of summation depends on the processor,
and on tied data the last bit of a distance decides the tree. Here each pair's terms are added from
the first column to the last, as in SciPy, and the vector lanes run across pairs instead.
"""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel

# A panel of this many columns of this many rows stays in the first cache.
_COLUMNS, _ROWS = 8, 256
_TILE = 128


@kernel
def pair_sums(values: Floats, of_products: bool) -> Floats:
    """Condensed sums of the squared differences between two rows, or of their products."""
    n = len(values)
    sums = np.zeros(n * (n - 1) // 2)
    near, far = np.empty((_COLUMNS, _ROWS)), np.empty((_COLUMNS, _ROWS))
    for top in range(0, n, _ROWS):
        for left in range(top, n, _ROWS):
            right = min(left + _ROWS, n)
            for column in range(0, values.shape[1], _COLUMNS):
                _fill_panel(near, values, top, column)
                _fill_panel(far, values, left, column)
                for row in range(top, min(top + _ROWS, right - 1)):
                    start, first = row * (2 * n - row - 3) // 2 - 1, max(left, row + 1)
                    own = near[:, row - top]
                    a, b, c, d = own[0], own[1], own[2], own[3]
                    e, f, g, h = own[4], own[5], own[6], own[7]
                    # Unsigned indices spare the test for negative ones, which stops vectorizing.
                    for place in range(np.uint64(first - left), np.uint64(right - left)):
                        pair = np.uint64(start + left) + place
                        total = sums[pair] + _term(a, far[0, place], of_products)
                        total += _term(b, far[1, place], of_products)
                        total += _term(c, far[2, place], of_products)
                        total += _term(d, far[3, place], of_products)
                        total += _term(e, far[4, place], of_products)
                        total += _term(f, far[5, place], of_products)
                        total += _term(g, far[6, place], of_products)
                        sums[pair] = total + _term(h, far[7, place], of_products)
    return sums


@kernel
def _term(x: float, y: float, is_product: bool) -> float:
    return x * y if is_product else (x - y) * (x - y)


@kernel
def _fill_panel(panel: Floats, values: Floats, top: int, column: int) -> None:
    """Transposed, and with zeros past the last column."""
    rows = values[top : top + _ROWS, column : column + _COLUMNS]
    for row in range(len(rows)):
        for place in range(_COLUMNS):
            panel[place, row] = rows[row, place] if place < rows.shape[1] else 0.0


@kernel
def products_to_cosine_distances(lengths: Floats, products: Floats) -> None:
    """Turn the condensed products of rows of these lengths into 1 - cosine, in place."""
    pair = 0
    for row in range(len(lengths)):
        for other in range(row + 1, len(lengths)):
            cosine = products[pair] / (lengths[row] * lengths[other])
            products[pair] = 1 - (np.sign(cosine) if 1 < abs(cosine) < np.inf else cosine)
            pair += 1


@kernel
def distance_between(distances: Floats, n: int, a: int, b: int) -> float:
    """The distances of the n rows are condensed, or else a flattened square matrix."""
    low, high = min(a, b), max(a, b)
    is_square = len(distances) == n * n
    place = a * n + b if is_square else (low * (2 * n - low - 3) >> 1) - 1 + high
    return float(distances[np.uint64(place)])


@kernel
def fill_square(condensed: Floats, square: Floats) -> None:
    """SciPy's squareform, in tiles that stay in the cache."""
    n = len(square)
    for top in range(0, n, _TILE):
        for left in range(top, n, _TILE):
            for a in range(top, min(top + _TILE, n)):
                start, square[a, a] = a * (2 * n - a - 3) // 2 - 1, 0
                for b in range(max(left, a + 1), min(left + _TILE, n)):
                    square[a, np.uint64(b)] = condensed[np.uint64(start + b)]
            for b in range(left, min(left + _TILE, n)):
                for a in range(top, min(top + _TILE, b)):
                    square[b, np.uint64(a)] = square[np.uint64(a), b]


@kernel
def distances_among(distances: Floats, n: int, rows: Integers) -> Floats:
    """From the distances of n rows, the condensed ones of some, in any order."""
    among, pair = np.empty(len(rows) * (len(rows) - 1) // 2), 0
    for place, row in enumerate(rows):
        for other in rows[place + 1 :]:
            among[pair] = distance_between(distances, n, row, other)
            pair += 1
    return among
