"""Distances over clades or splits, for all the pairs of two sets of trees with the same leaves.

They are products of two tables of trees by clades. Most clades are in few trees and a few are in
most, so the first kind is taken from lists of trees, and the second from dense tables.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.clades.keys import NO_CLADE, Keys, KeyTable, find_keys, tabulate_keys
from hsim_dist.kernels.clades.lanes import LANES, filled_from, load, plus_gaps, store
from hsim_dist.kernels.compiling import in_place_kernel
from hsim_dist.kernels.vectors import aligned, operation, prefetch

# A clade is common once this share of the pairs have it in both trees. A bit costs less than a
# length does, so it pays sooner.
_WORTH_A_BIT, _WORTH_A_TABLE = 1 / 256, 1 / 24
# Common splits are compared this many at a time, so that they stay in the cache.
_PORTION = 256
# A sum that is this small beside what was taken from it has lost too many digits.
_CANCELLED = 1e-4


class Incidence(NamedTuple):
    """Which trees have which clades, both ways round.

    `numbers` has the clade of each tree and branch. Clade c is in the trees
    `holders[starts[c] : starts[c + 1]]`, and the same places of `lengths` have its lengths there.
    """

    numbers: Integers
    starts: Integers
    holders: Indices
    lengths: Floats


class CladeIndex(NamedTuple):
    table: KeyTable
    incidence: Incidence


def index_of(keys: Keys, lengths: Floats | None = None) -> CladeIndex:
    """Index the keys of each tree's branches, and their lengths if these are given."""
    numbers, _, table = tabulate_keys(keys)
    starts, holders = np.zeros(len(table.keys) + 2, np.int64), np.empty(numbers.size, np.uint32)
    lengths = np.empty((0, 0)) if lengths is None else lengths
    incidence = Incidence(numbers, starts, holders, np.empty(lengths.size))
    _list_holders(incidence, lengths)
    return CladeIndex(table, incidence._replace(starts=starts[:-1]))


@in_place_kernel
def _list_holders(incidence: Incidence, by_branch: Floats) -> None:
    # The trees are counted two places on, so that filling the lists moves each start into place.
    numbers, starts, holders, lengths = incidence
    for tree in range(len(numbers)):
        for clade in numbers[tree]:
            starts[clade + 2] += clade != NO_CLADE
    for clade in range(2, len(starts)):
        starts[clade] += starts[clade - 1]
    for tree in range(len(numbers)):
        for branch in range(numbers.shape[1]):
            clade = numbers[tree, branch]
            if clade != NO_CLADE:
                holders[starts[clade + 1]] = tree
                if len(lengths):
                    lengths[starts[clade + 1]] = by_branch[tree, branch]
                starts[clade + 1] += 1


def _rare_and_common(
    first: CladeIndex, second: CladeIndex, share: float
) -> tuple[Indices, Integers, Integers]:
    """Return where `second` lists each rare clade of `first`, and both sides' common clades."""
    a, b = first.incidence, second.incidence
    in_b = find_keys(second.table, first.table.keys)
    of_a = np.flatnonzero(in_b != NO_CLADE)
    of_b = in_b[of_a]
    spans = np.zeros((len(in_b) + 1, 2), np.uint32)  # The last row is that of NO_CLADE.
    spans[of_a, 0], spans[of_a, 1] = starts, stops = b.starts[of_b], b.starts[of_b + 1]
    pairs = (a.starts[of_a + 1] - a.starts[of_a]) * (stops - starts)
    common = pairs > share * len(a.numbers) * len(b.numbers)
    spans[of_a[common]] = 0
    return spans, of_a[common], of_b[common]


def unshared_of_all_pairs(
    first: CladeIndex, second: CladeIndex, counts: tuple[Floats, Floats]
) -> Floats:
    """Count the clades that are in just one tree of each pair, given each tree's number of them."""
    a, b = first.incidence, second.incidence
    spans, of_a, of_b = _rare_and_common(first, second, _WORTH_A_BIT)
    unshared = np.empty((len(a.numbers), len(b.numbers)))
    work = np.empty((a.numbers.shape[1], 2), np.uint32), np.zeros(len(b.numbers), np.int64)
    _count_unshared((a, b), counts, spans, (_bit_sets(a, of_a), _bit_sets(b, of_b)), work, unshared)
    return unshared


def _bit_sets(trees: Incidence, clades: Integers) -> Keys:
    """Return a word for each tree, for every 64 of these clades."""
    words = np.zeros((-(-len(clades) // 64), len(trees.numbers)), np.uint64)
    _set_bits(trees.starts, trees.holders, clades, words)
    return words


@in_place_kernel
def _set_bits(starts: Integers, holders: Indices, clades: Integers, words: Keys) -> None:
    for bit in range(len(clades)):
        for at in range(starts[clades[bit]], starts[clades[bit] + 1]):
            words[bit // 64, holders[at]] |= np.uint64(1) << np.uint64(bit % 64)


@operation(types.int64)
def _count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@in_place_kernel
def _count_unshared(
    trees: tuple[Incidence, Incidence],
    counts: tuple[Floats, Floats],
    spans: Indices,
    bits: tuple[Keys, Keys],
    work: tuple[Indices, Integers],
    unshared: Floats,
) -> None:
    (a, b), (rare, shared) = trees, work
    for row in range(len(unshared)):
        for word in range(len(bits[0])):
            own, others = bits[0][word, row], bits[1][word]
            if own:
                for column in range(len(others)):
                    shared[column] += _count_bits(own & others[column])
        count = 0
        for clade in a.numbers[row]:  # This loop has no branch, so its reads overlap.
            rare[count, 0], rare[count, 1] = start, stop = spans[clade, 0], spans[clade, 1]
            prefetch(b.holders, np.uint64(start))
            count += start < stop
        for clade in range(count):
            for at in range(rare[clade, 0], rare[clade, 1]):
                shared[b.holders[np.uint64(at)]] += 1
        target, clades = unshared[row], counts[0][row]
        for column in range(len(target)):
            target[column] = clades + counts[1][column] - np.int32(2 * shared[column])
            shared[column] = 0


def differences_of_all_pairs(
    first: CladeIndex, second: CladeIndex, wanted: Flags, squared: bool
) -> tuple[Floats, Flags]:
    """Sum the absolute or squared differences of the lengths, and flag the sums that are unsafe.

    Common splits are compared directly. Rare ones are counted as if no two trees shared any, and
    the shared ones are then taken off, which cancels where two trees are nearly equal.
    """
    a, b = first.incidence, second.incidence
    spans, of_a, of_b = _rare_and_common(first, second, _WORTH_A_TABLE)
    rows, columns = len(a.numbers), len(b.numbers)
    sums = aligned((rows + -rows % LANES, columns + -columns % LANES), np.float64)
    sums.fill(0)
    upper_only = not np.tril(wanted, -1).any()
    for start in range(0, len(of_a), _PORTION):
        some = slice(start, start + _PORTION)
        _add_common(_table(a, of_a[some]), _table(b, of_b[some]), squared, upper_only, sums)

    _take_off_shared(a, b, spans, squared, sums)
    rare = np.add.outer(_rare_totals(a, of_a, squared), _rare_totals(b, of_b, squared))
    result = sums[:rows, :columns] + rare
    rare *= _CANCELLED
    return result, (result < rare) & wanted


def _rare_totals(trees: Incidence, common: Integers, squared: bool) -> Floats:
    is_rare, totals = np.ones(len(trees.starts) - 1, bool), np.zeros(len(trees.numbers))
    is_rare[common] = False
    _sum_lengths(trees, is_rare, squared, totals)
    return totals


@in_place_kernel
def _sum_lengths(trees: Incidence, chosen: Flags, squared: bool, totals: Floats) -> None:
    for clade in range(len(chosen)):
        if chosen[clade]:
            for at in range(trees.starts[clade], trees.starts[clade + 1]):
                length = trees.lengths[np.uint64(at)]
                totals[trees.holders[np.uint64(at)]] += length * length if squared else abs(length)


def _table(trees: Incidence, clades: Integers) -> Floats:
    """Return the lengths of some splits, by group of `LANES` trees, split, and tree."""
    table = aligned((-(-len(trees.numbers) // LANES), len(clades), LANES), np.float64)
    table.fill(0)
    _fill_table(trees, clades, table)
    return table


@in_place_kernel
def _fill_table(trees: Incidence, clades: Integers, table: Floats) -> None:
    lanes = np.uint32(LANES)
    for split in range(np.uint64(len(clades))):
        for at in range(trees.starts[clades[split]], trees.starts[clades[split] + 1]):
            tree = trees.holders[np.uint64(at)]
            table[tree // lanes, split, tree % lanes] = trees.lengths[np.uint64(at)]


@in_place_kernel
def _add_common(a: Floats, b: Floats, squared: bool, upper_only: bool, sums: Floats) -> None:
    """Compare four trees with a group at a time, so that their sums stay in registers."""
    width = sums.shape[1]
    for row in range(0, len(sums), 4):
        own, lane = a[row // LANES], row % LANES
        for group in range(row // LANES if upper_only else 0, len(b)):
            others, cell = b[group], row * width + group * LANES
            first, second = load(sums, cell), load(sums, cell + width)
            third, fourth = load(sums, cell + 2 * width), load(sums, cell + 3 * width)
            for at in range(0, own.size, LANES):
                lengths = load(others, at)
                first = plus_gaps(first, filled_from(own, at + lane), lengths, squared)
                second = plus_gaps(second, filled_from(own, at + lane + 1), lengths, squared)
                third = plus_gaps(third, filled_from(own, at + lane + 2), lengths, squared)
                fourth = plus_gaps(fourth, filled_from(own, at + lane + 3), lengths, squared)
            store(sums, cell, first)
            store(sums, cell + width, second)
            store(sums, cell + 2 * width, third)
            store(sums, cell + 3 * width, fourth)


@in_place_kernel
def _take_off_shared(
    a: Incidence, b: Incidence, spans: Indices, squared: bool, sums: Floats
) -> None:
    for clade in range(len(spans) - 1):
        start, stop = np.uint64(spans[clade, 0]), np.uint64(spans[clade, 1])
        if start == stop:
            continue
        for in_a in range(np.uint64(a.starts[clade]), np.uint64(a.starts[clade + 1])):
            own, row = a.lengths[in_a], sums[a.holders[in_a]]
            for in_b in range(start, stop):
                other = b.lengths[in_b]
                saved = 2 * own * other if squared else abs(own) + abs(other) - abs(own - other)
                row[b.holders[in_b]] -= saved
