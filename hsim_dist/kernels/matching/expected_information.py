"""What chance puts in a matching matrix whose row and column totals are fixed."""

import math

import numpy as np
from scipy.special import xlogy

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.matching.events import Events

# A census has a row for each distinct cluster size over 1, ascending: the size, how many clusters
# have it, and its row at the last level that was asked for.
_SIZE, _CLUSTERS, _LAST_ROW = range(3)
_NEW = -1

_NEGLIGIBLE = 1e-17


def expected_xlogx(a: Events, b: Events, rows: Pairs, levels: Integers) -> Floats:
    """The mean of Σ m log m over the cells when leaves are shuffled (Vinh and others 2010).

    `a` and `b` are logs of trees' own clusters, and `rows` pairs them. Levels ascend.
    """
    sizes = np.arange(a.leaves.max() + 1)
    xlogx, steps = xlogy(sizes, sizes), a.ends.shape[1] - 1
    most_sizes = math.isqrt(2 * len(sizes)) + 2  # distinct sizes add up to the leaves at most
    censuses, terms = np.empty((2, most_sizes, 3), np.int64), np.empty((2, most_sizes, most_sizes))
    parts = tuple(part.reshape(len(log.leaves), steps) for log in (a, b) for part in log[:2])
    expected = np.empty((len(rows.a), len(levels)))
    _expect(parts, rows, a.leaves, levels, xlogx, censuses, terms, expected)
    return expected


@in_place_kernel
def _expect(
    parts: tuple[Indices, ...],
    rows: Pairs,
    leaves: Integers,
    levels: Integers,
    xlogx: Floats,
    censuses: Integers,
    both_terms: Floats,
    expected: Floats,
) -> None:
    """A cell's term depends on two sizes alone, and is carried over while both are still present.

    Each level is summed afresh, small sizes first, so the other levels leave no trace in it.
    """
    (went_a, stayed_a, went_b, stayed_b), census_a, census_b = parts, censuses[0], censuses[1]
    for pair in range(len(expected)):
        a, b, n = rows.a[pair], rows.b[pair], leaves[rows.a[pair]]
        for census in (census_a, census_b):
            census[0, _SIZE], census[0, _CLUSTERS], census[0, _LAST_ROW] = n, 1, _NEW
        sizes_a = sizes_b = np.int64(1)
        for index in range(len(levels)):
            first, end = levels[index - 1] - 1 if index else 0, levels[index] - 1
            sizes_a = _take_steps(census_a, sizes_a, went_a[a], stayed_a[a], first, end)
            sizes_b = _take_steps(census_b, sizes_b, went_b[b], stayed_b[b], first, end)
            terms, last_terms = both_terms[index % 2], both_terms[1 - index % 2]
            total = 0.0
            for i in range(sizes_a):
                last_i, row_total = census_a[i, _LAST_ROW], 0.0
                for j in range(sizes_b):
                    last_j = census_b[j, _LAST_ROW]
                    if last_i == _NEW or last_j == _NEW:
                        term = _expected_in_cell(census_a[i, _SIZE], census_b[j, _SIZE], n, xlogx)
                    else:
                        term = last_terms[np.uint64(last_i), np.uint64(last_j)]
                    terms[i, j] = term
                    row_total += census_b[j, _CLUSTERS] * term
                total += census_a[i, _CLUSTERS] * row_total
                census_a[i, _LAST_ROW] = i
            for j in range(sizes_b):
                census_b[j, _LAST_ROW] = j
            expected[pair, index] = total


@inner_kernel
def _take_steps(
    census: Integers,
    sizes: np.int64,
    went: Indices,
    stayed: Indices,
    first: int,
    end: int,
) -> np.int64:
    """Bring a census of so many sizes through the steps first:end, and return how many it has."""
    for step in range(first, end):
        one, other = np.int64(went[step]), np.int64(stayed[step])
        if one == 0 or other == 0:
            continue
        for size, change in ((one + other, -1), (one, 1), (other, 1)):
            if size == 1:
                continue
            row = 0
            while row < sizes and census[row, _SIZE] < size:
                row += 1
            if row == sizes or census[row, _SIZE] != size:
                for later in range(sizes, row, -1):
                    for column in range(3):
                        census[later, column] = census[later - 1, column]
                census[row, _SIZE], census[row, _CLUSTERS], census[row, _LAST_ROW] = size, 0, _NEW
                sizes += 1
            census[row, _CLUSTERS] += change
            if census[row, _CLUSTERS] == 0:
                sizes -= 1
                for later in range(row, sizes):
                    for column in range(3):
                        census[later, column] = census[later + 1, column]
    return sizes


@inner_kernel
def _expected_in_cell(a: int, b: int, n: int, xlogx: Floats) -> float:
    """The mean of m log m, for the hypergeometric overlap m of clusters of a and b leaves.

    Odds are built outwards from the mode by their ratios and normalized at the end, and only
    departures from the mode's value are summed: log-factorials would lose half the digits.
    """
    mode, neither = (a + 1) * (b + 1) // (n + 2), n - a - b
    at_mode = xlogx[mode]
    all_odds, departure = 1.0, 0.0

    odds, smallest = 1.0, _NEGLIGIBLE
    for m in range(mode + 1, (a if a < b else b) + 1):
        odds *= ((a - m + 1) * (b - m + 1)) / (m * (neither + m))
        if m <= 2:
            smallest = _NEGLIGIBLE * odds  # 2 is the first overlap that counts, however rare
        elif odds < smallest:
            break
        all_odds += odds
        departure += odds * (xlogx[np.uint64(m)] - at_mode)

    odds = 1.0
    for m in range(mode - 1, (-neither if neither < 0 else 0) - 1, -1):
        odds *= ((m + 1) * (neither + m + 1)) / ((a - m) * (b - m))
        if odds < _NEGLIGIBLE:
            break
        all_odds += odds
        departure += odds * (xlogx[np.uint64(m)] - at_mode)
    return float(at_mode + departure / all_odds)
