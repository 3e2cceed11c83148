"""What chance puts in a matching matrix whose row and column totals are fixed."""

import math
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.matching.events import Events, float_xlogx

# Pairs of larger clusters are too seldom met again to be worth a table.
MOST_SIZES_KEPT = 3072
_NEGLIGIBLE = 1e-17


class _Census(NamedTuple):
    """One cut's distinct cluster sizes over 1, each in a slot that it keeps while it is present.

    `state` has the number of slots in use so far, and of those that are `free` again.
    """

    size: Indices
    clusters: Floats
    is_new: Flags
    free: Integers
    slot_of_size: Indices
    state: Integers


def blank_table(leaves: int) -> Floats:
    """Make a table of expectations by two cluster sizes, in which 0 stands for not yet known."""
    return np.zeros((min(leaves + 1, MOST_SIZES_KEPT),) * 2)


def expected_xlogx(a: Events, b: Events, rows: Pairs, levels: Integers, table: Floats) -> Floats:
    """Give the mean of Σ m log m over the cells when leaves are shuffled (Vinh and others 2010).

    `a` and `b` are logs of trees' own clusters, and `rows` pairs them. Levels ascend. `table` is
    read and filled, so it must be for the number of leaves that every pair has, or else be empty.
    """
    leaves, steps = int(a.leaves.max()), a.ends.shape[1] - 1
    slots = math.isqrt(2 * leaves) + 2  # Distinct sizes add up to the leaves at most.

    def census() -> _Census:
        size, slot_of_size = np.zeros(slots, np.uint32), np.zeros(leaves + 1, np.uint32)
        free, state = np.zeros((2, slots), np.int64)
        return _Census(size, np.zeros(slots), np.zeros(slots, bool), free, slot_of_size, state)

    parts = tuple(part.reshape(len(log.leaves), steps) for log in (a, b) for part in log[:2])
    terms, expected = np.zeros((slots + 1, slots + 8)), np.empty((len(rows.a), len(levels)))
    known = table, float_xlogx(np.arange(leaves + 1))
    _expect(parts, rows, a.leaves, levels, known, (census(), census()), terms, expected)
    return expected


@in_place_kernel
def _expect(
    parts: tuple[Indices, ...],
    rows: Pairs,
    leaves: Integers,
    levels: Integers,
    known: tuple[Floats, Floats],
    censuses: tuple[_Census, _Census],
    terms: Floats,
    expected: Floats,
) -> None:
    """Keep a term for each two slots while both sizes are present, and sum each level afresh.

    The slots follow from the steps alone, so the other levels and pairs leave no trace in a sum.
    """
    (went_a, stayed_a, went_b, stayed_b), (a, b), totals = parts, censuses, terms[-1]
    for pair in range(len(expected)):
        tree_a, tree_b, n = rows.a[pair], rows.b[pair], leaves[rows.a[pair]]
        _start(a, n)
        _start(b, n)
        for index in range(len(levels)):
            steps = slice(levels[index - 1] - 1 if index else 0, levels[index] - 1)
            _take_steps(a, went_a[tree_a, steps], stayed_a[tree_a, steps])
            _take_steps(b, went_b[tree_b, steps], stayed_b[tree_b, steps])
            slots_a, slots_b = np.uint64(a.state[0]), np.uint64(b.state[0])
            for i in range(slots_a):
                if a.is_new[i] and a.clusters[i]:
                    for j in range(slots_b):
                        if b.clusters[j] and not b.is_new[j]:
                            terms[j, i] = _term(a.size[i], b.size[j], n, known)
                a.is_new[i], totals[i] = False, 0
            for j in range(slots_b):
                if b.clusters[j]:
                    row, clusters = terms[j], b.clusters[j]
                    for i in range(slots_a if b.is_new[j] else np.uint64(0)):
                        if a.clusters[i]:
                            row[i] = _term(a.size[i], b.size[j], n, known)
                    for i in range(slots_a):
                        totals[i] += clusters * row[i]
                b.is_new[j] = False
            total = 0.0
            for i in range(slots_a):
                total += a.clusters[i] * totals[i]
            expected[pair, index] = total


@inner_kernel
def _start(census: _Census, leaves: int) -> None:
    for slot in range(census.state[0]):
        census.clusters[slot] = 0
    census.state[0] = census.state[1] = 0
    _change(census, np.uint32(leaves), 1)


@inner_kernel
def _take_steps(census: _Census, went: Indices, stayed: Indices) -> None:
    for step in range(len(went)):
        if went[step] and stayed[step]:
            _change(census, np.uint32(went[step] + stayed[step]), -1)
            _change(census, went[step], 1)
            _change(census, stayed[step], 1)


@inner_kernel
def _change(census: _Census, size: np.uint32, by: int) -> None:
    """Count one cluster of this size in or out."""
    if size < 2:
        return
    slot, state = np.int64(census.slot_of_size[size]), census.state
    if census.size[slot] != size or not census.clusters[slot]:
        if state[1]:
            state[1] -= 1
            slot = census.free[state[1]]
        else:
            slot = state[0]
            state[0] += 1
        census.size[slot], census.slot_of_size[size], census.is_new[slot] = size, slot, True
    census.clusters[slot] += by
    if not census.clusters[slot]:
        census.free[state[1]] = slot
        state[1] += 1


@inner_kernel
def _term(a: np.uint32, b: np.uint32, n: int, known: tuple[Floats, Floats]) -> float:
    """Look up a cell's expectation, or work it out. Threads that race write the same value."""
    table, xlogx = known
    is_kept = (a < len(table)) & (b < len(table))
    if is_kept and table[a, b]:
        return float(table[a, b])
    term = _expected_in_cell(np.int64(a), np.int64(b), n, xlogx)
    if is_kept:
        table[a, b] = term
    return term


@inner_kernel
def _expected_in_cell(a: np.int64, b: np.int64, n: int, xlogx: Floats) -> float:
    """Give the mean of m log m, for the hypergeometric overlap m of clusters of a and b leaves.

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
            smallest = _NEGLIGIBLE * odds  # An overlap of 2 counts, however rare.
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
