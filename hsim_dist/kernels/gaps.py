"""Distances between rows with gaps. Each pair is measured on the columns that both rows have.

A gap is NaN. The results are in the order of SciPy's pdist, and NaN where they are undefined.
"""

import math

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.compiling import kernel

CANBERRA, CHEBYSHEV, BRAYCURTIS, HAMMING, JACCARD, COSINE, CORRELATION = range(7)


@kernel
def scaled_sums(by_column: Floats, squared: bool, distances: Floats) -> None:
    """The sum of absolute or squared differences, scaled up to all columns as in R's dist.

    `by_column` is the table transposed, so that one row is held against many at once.
    """
    columns, rows = by_column.shape
    totals, counts = np.empty(rows), np.empty(rows)
    pair = 0
    for first in range(rows - 1):
        later = rows - 1 - first
        totals[:], counts[:] = 0, 0
        for column in range(columns):
            x, others = by_column[column, first], by_column[column, first + 1 :]
            for at in range(later):
                difference = abs(x - others[at])
                term = difference * difference if squared else difference
                totals[at] += term if term >= 0 else 0.0  # NaN fails the test
                counts[at] += 1.0 if term >= 0 else 0.0
        for at in range(later):
            distances[pair + at] = totals[at] / (counts[at] / columns)
        pair += later


@kernel
def distances_on_shared_columns(values: Floats, formula: int, distances: Floats) -> None:
    rows, columns = values.shape
    a, b = np.empty(columns), np.empty(columns)
    pair = 0
    for first in range(rows):
        for second in range(first + 1, rows):
            shared = _gather_shared(values[first], values[second], a, b)
            distances[pair] = _distance(formula, a, b, shared) if shared else np.nan
            pair += 1


@kernel
def _gather_shared(first: Floats, second: Floats, a: Floats, b: Floats) -> int:
    """Copy the columns that both rows have to the start of `a` and `b`, and count them."""
    shared = 0
    for column in range(len(first)):
        a[shared], b[shared] = first[column], second[column]
        shared += not (np.isnan(first[column]) | np.isnan(second[column]))
    return shared


@kernel
def _distance(formula: int, a: Floats, b: Floats, shared: int) -> float:
    """Of the first `shared` values. Canberra's sum is scaled up to all columns, as in R."""
    total, weight = 0.0, shared / len(a)
    if formula == CANBERRA:
        for at in range(shared):
            if a[at] != b[at]:
                total += abs(a[at] - b[at]) / (abs(a[at]) + abs(b[at]))
    elif formula == CHEBYSHEV:
        weight = 1.0
        for at in range(shared):
            total = max(total, abs(a[at] - b[at]))
    elif formula == BRAYCURTIS:
        weight = 0.0
        for at in range(shared):
            total += abs(a[at] - b[at])
            weight += abs(a[at] + b[at])
    elif formula == HAMMING:
        weight = shared
        for at in range(shared):
            total += a[at] != b[at]
    elif formula == JACCARD:
        weight = 0.0
        for at in range(shared):
            total += (a[at] != 0) != (b[at] != 0)
            weight += (a[at] != 0) | (b[at] != 0)
        weight = max(weight, 1.0)
    else:
        if formula == CORRELATION:
            _centre(a, shared)
            _centre(b, shared)
        return _cosine_distance(a, b, shared)
    return total / weight


@kernel
def _centre(values: Floats, count: int) -> None:
    # Measured from the first value, a constant row comes out as exactly zero.
    origin, total = values[0], 0.0
    for at in range(count):
        total += values[at] - origin
    mean = total / count
    for at in range(count):
        values[at] = (values[at] - origin) - mean


@kernel
def _cosine_distance(a: Floats, b: Floats, count: int) -> float:
    ab = aa = bb = 0.0
    for at in range(count):
        ab += a[at] * b[at]
        aa += a[at] * a[at]
        bb += b[at] * b[at]
    if not 0 < aa * bb < np.inf:
        return np.nan
    return min(max(1 - ab / math.sqrt(aa * bb), 0.0), 2.0)


@kernel
def spearman_on_shared_columns(values: Floats, orders: Integers, distances: Floats) -> None:
    """`orders` sorts each row, gaps last. Each pair ranks its shared columns anew, as R's cor."""
    rows, columns = values.shape
    a, b = np.empty(columns), np.empty(columns)
    pair = 0
    for first in range(rows):
        for second in range(first + 1, rows):
            shared = _gather_shared(values[first], values[second], a, b)
            _centred_ranks(values[first], orders[first], values[second], shared, a)
            _centred_ranks(values[second], orders[second], values[first], shared, b)
            distances[pair] = _cosine_distance(a, b, columns)
            pair += 1


@kernel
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


@kernel
def gower(by_column: Floats, ranges: Floats, is_logical: Flags, distances: Floats) -> None:
    """The mean over columns of min(difference / range, 1). `by_column` is the table transposed.

    A logical column counts only where one of the two is true, that is, above zero.
    """
    columns, rows = by_column.shape
    totals, counts = np.empty(rows), np.empty(rows)
    pair = 0
    for first in range(rows - 1):
        later = rows - 1 - first
        totals[:], counts[:] = 0, 0
        for column in range(columns):
            x, others = by_column[column, first], by_column[column, first + 1 :]
            if np.isnan(x):
                continue
            span = ranges[column]
            floor = 0.0 if is_logical[column] and x <= 0 else -np.inf
            for at in range(later):
                difference = abs(x - others[at]) / span
                is_counted = others[at] > floor  # NaN fails the test
                totals[at] += (difference if difference < 1 else 1.0) if is_counted else 0.0
                counts[at] += 1.0 if is_counted else 0.0
        for at in range(later):
            distances[pair + at] = totals[at] / counts[at]
        pair += later
