"""Distances between the rows of a table, with the same bits on every machine.

A BLAS product would be about twice as fast, but its order of summation depends on the processor,
and on tied data the last bit of a distance decides the tree. Here each pair's terms are added from
the first column to the last, as in SciPy, and the vector lanes run across pairs instead.

Results are in the order of SciPy's pdist, and NaN where they are undefined. A gap in a row is NaN,
and a pair is then measured on the columns that both rows have.
"""

import math
from typing import Any

import numpy as np
from numba import float64, types
from numba.extending import intrinsic

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel, kernel, read_only

SQUARES, CITYBLOCK, CANBERRA, CHEBYSHEV, BRAYCURTIS, HAMMING, JACCARD, GOWER, LOGICAL = range(9)

# A panel of this many columns of this many rows stays in the first cache.
_COLUMNS, _ROWS = 8, 256
_TILE = 128


def pair_sums(values: Floats, of_products: bool) -> Floats:
    """Sum the squared differences between each two rows, or their products."""
    sums = np.zeros(len(values) * (len(values) - 1) // 2)
    _add_pair_terms(read_only(values), of_products, sums)
    return sums


@intrinsic  # type: ignore[untyped-decorator]
def _room_for_a_panel(typing_context: Any) -> Any:
    """Reserve a panel on the stack, where the compiler knows that nothing overlaps it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.alloca(context.get_data_type(float64), _COLUMNS * _ROWS)

    return types.CPointer(float64)(), generate


@in_place_kernel
def _add_pair_terms(values: Floats, of_products: bool, sums: Floats) -> None:
    n, near, far = len(values), _room_for_a_panel(), _room_for_a_panel()
    for top in range(0, n, _ROWS):
        for left in range(top, n, _ROWS):
            right = min(left + _ROWS, n)
            for column in range(0, values.shape[1], _COLUMNS):
                _fill_panel(near, values, top, column)
                _fill_panel(far, values, left, column)
                for row in range(top, min(top + _ROWS, right - 1)):
                    start, first = row * (2 * n - row - 3) // 2 - 1, max(left, row + 1)
                    own, step = row - top, _ROWS
                    a, b = near[own], near[own + step]
                    c, d = near[own + 2 * step], near[own + 3 * step]
                    e, f = near[own + 4 * step], near[own + 5 * step]
                    g, h = near[own + 6 * step], near[own + 7 * step]
                    for at in range(first - left, right - left):
                        # An unsigned index spares the test for a negative one.
                        pair = np.uint64(start + left + at)
                        total = sums[pair] + _term(a, far[at], of_products)
                        total += _term(b, far[at + step], of_products)
                        total += _term(c, far[at + 2 * step], of_products)
                        total += _term(d, far[at + 3 * step], of_products)
                        total += _term(e, far[at + 4 * step], of_products)
                        total += _term(f, far[at + 5 * step], of_products)
                        total += _term(g, far[at + 6 * step], of_products)
                        sums[pair] = total + _term(h, far[at + 7 * step], of_products)


@inner_kernel
def _term(x: float, y: float, is_product: bool) -> float:
    return x * y if is_product else (x - y) * (x - y)


@inner_kernel
def _fill_panel(panel: Any, values: Floats, top: int, column: int) -> None:
    """Copy a block of the table, transposed and with zeros past the last column."""
    for row in range(top, min(top + _ROWS, len(values))):
        for at in range(column, column + _COLUMNS):
            value = values[row, at] if at < values.shape[1] else 0.0
            panel[(at - column) * _ROWS + row - top] = value


@in_place_kernel
def products_to_cosine_distances(lengths: Floats, products: Floats) -> None:
    """Turn the condensed products of rows of these lengths into 1 - cosine, in place."""
    pair = 0
    for row in range(len(lengths)):
        for other in range(row + 1, len(lengths)):
            cosine = products[pair] / (lengths[row] * lengths[other])
            products[pair] = 1 - (np.sign(cosine) if 1 < abs(cosine) < np.inf else cosine)
            pair += 1


@inner_kernel
def distance_between(distances: Floats, n: int, a: int, b: int) -> float:
    """Read one of the distances of n rows, which are condensed or a flattened square matrix."""
    low, high = min(a, b), max(a, b)
    is_square = len(distances) == n * n
    place = a * n + b if is_square else (low * (2 * n - low - 3) >> 1) - 1 + high
    return float(distances[np.uint64(place)])


@in_place_kernel
def fill_square(condensed: Floats, square: Floats) -> None:
    """Unfold condensed distances into a square matrix, in tiles that stay in the cache."""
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


def distances_among(distances: Floats, n: int, rows: Integers) -> Floats:
    """From the distances of n rows, gather the condensed ones of some, in any order."""
    among = np.empty(len(rows) * (len(rows) - 1) // 2)
    _gather(read_only(distances), n, rows, among)
    return among


@in_place_kernel
def _gather(distances: Floats, n: int, rows: Integers, among: Floats) -> None:
    pair = 0
    for first in range(len(rows)):
        for second in range(first + 1, len(rows)):
            among[pair] = distance_between(distances, n, rows[first], rows[np.uint64(second)])
            pair += 1


def group_means(
    points: Floats, groups: Integers, count: int, rows: Integers | None = None
) -> Floats:
    """Average the points, or these rows of them, by group. An empty group gets NaN."""
    sums = np.zeros((count, points.shape[1]))
    _add_by_group(read_only(points), np.arange(len(points)) if rows is None else rows, groups, sums)
    with np.errstate(invalid="ignore"):
        return sums / np.bincount(groups, minlength=count)[:, None]


@in_place_kernel
def _add_by_group(points: Floats, rows: Integers, groups: Integers, sums: Floats) -> None:
    for at in range(len(rows)):
        row, group = np.uint64(rows[at]), np.uint64(groups[at])
        for column in range(points.shape[1]):
            sums[group, column] += points[row, column]


@kernel
def correlation_distances(values: Floats, draws: Integers) -> Floats:
    """Measure the rows on each draw of the columns. A constant row gives NaN."""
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


@kernel
def weighted_means(
    by_column: Floats, formulas: Integers, spans: Floats, scale: int, distances: Floats
) -> None:
    """Divide each pair's sum of terms by the sum of their weights, and multiply it by `scale`.

    `by_column` is the table transposed, so that one row is held against many at once.
    """
    columns, rows = by_column.shape
    totals, weights = np.empty(rows), np.empty(rows)
    pair = 0
    for first in range(rows - 1):
        later = rows - 1 - first
        totals[:], weights[:] = 0, 0
        for column in range(columns):
            x, others = by_column[column, first], by_column[column, first + 1 :]
            formula, span = formulas[column], spans[column]
            if np.isnan(x):
                continue
            # In loops of their own, the commonest formulas vectorize. A gap fails their tests.
            if formula <= CITYBLOCK:
                for at in range(later):
                    apart = abs(x - others[at])
                    term = apart * apart if formula == SQUARES else apart
                    totals[at] += term if term >= 0 else 0.0
                    weights[at] += 1.0 if term >= 0 else 0.0
            elif formula >= GOWER:
                floor = 0.0 if formula == LOGICAL and x <= 0 else -np.inf  # one must be true
                for at in range(later):
                    term = abs(x - others[at]) / span
                    totals[at] += (term if term < 1 else 1.0) if others[at] > floor else 0.0
                    weights[at] += 1.0 if others[at] > floor else 0.0
            else:
                for at in range(later):
                    y = others[at]
                    if not np.isnan(y):
                        totals[at], weights[at] = _added(formula, x, y, totals[at], weights[at])
        for at in range(later):
            distances[pair + at] = totals[at] / (weights[at] / scale)
        pair += later


@inner_kernel
def _added(formula: int, x: float, y: float, total: float, weight: float) -> tuple[float, float]:
    apart = abs(x - y)
    if formula == CHEBYSHEV:
        return max(total, apart), 1.0
    if formula == CANBERRA:
        return total + (apart / (abs(x) + abs(y)) if apart else 0.0), weight + 1
    if formula == BRAYCURTIS:
        return total + apart, weight + abs(x + y)
    if formula == HAMMING:
        return total + (x != y), weight + 1
    # Jaccard's least weight puts two rows of zeros at distance 0.
    return total + ((x != 0) != (y != 0)), weight + (1.0 if (x != 0) | (y != 0) else 1e-300)


@kernel
def angles_on_shared_columns(
    values: Floats, centred: bool, orders: Integers, distances: Floats
) -> None:
    """Give 1 - cosine of the values, or of their ranks if `orders` sorts each row, gaps last.

    Each pair centres or ranks its shared columns anew, as R's cor does.
    """
    rows, columns = values.shape
    a, b = np.empty(columns), np.empty(columns)
    pair = 0
    for first in range(rows):
        for second in range(first + 1, rows):
            x, y, shared = values[first], values[second], 0
            for column in range(columns):
                a[shared], b[shared] = x[column], y[column]
                shared += not (np.isnan(x[column]) | np.isnan(y[column]))
            if centred:
                _centre(a, shared)
                _centre(b, shared)
            elif orders.size:
                _centred_ranks(x, orders[first], y, shared, a)
                _centred_ranks(y, orders[second], x, shared, b)
            distances[pair] = _cosine_distance(a, b, columns if orders.size else shared)
            pair += 1


@inner_kernel
def _centre(values: Floats, count: int) -> None:
    # Measured from the first value, a constant row comes out as exactly zero.
    origin, total = values[0], 0.0
    for at in range(count):
        total += values[at] - origin
    mean = total / count
    for at in range(count):
        values[at] = (values[at] - origin) - mean


@inner_kernel
def _cosine_distance(a: Floats, b: Floats, count: int) -> float:
    ab = aa = bb = 0.0
    for at in range(count):
        ab += a[at] * b[at]
        aa += a[at] * a[at]
        bb += b[at] * b[at]
    if not 0 < aa * bb < np.inf:
        return np.nan
    return min(max(1 - ab / math.sqrt(aa * bb), 0.0), 2.0)


@inner_kernel
def _centred_ranks(row: Floats, order: Integers, other: Floats, shared: int, ranks: Floats) -> None:
    """Equal values share their mean rank. A column that either row lacks gets 0."""
    ranks[:] = 0
    start = below = 0
    while below < shared:
        stop, equal = start, 0
        while stop < len(row) and row[order[stop]] == row[order[start]]:
            equal += not np.isnan(other[order[stop]])
            stop += 1
        for at in range(start, stop):
            if not np.isnan(other[order[at]]):
                ranks[order[at]] = below + (equal - shared) / 2
        start, below = stop, below + equal
