"""How the clusters of many cuts overlap each other, a reference, and the links between rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.compiling import kernel

Labels = NDArray[np.uint16]

NOT_DRAWN = np.iinfo(np.uint16).max
# Sums of Jaccard indices are whole numbers of this unit, so the order of adding cannot change them.
JACCARD_SCALE = 2**42


class Tally(NamedTuple):
    """Sums over replicates, by level and cluster; `kept` is by level and leaf, `drawn` by leaf."""

    jaccard: Integers
    counted: Integers
    dissolved: Integers
    recovered: Integers
    kept: Indices
    drawn: Indices

    def of_levels(self, some: slice) -> "Tally":
        """A view that adds to this tally."""
        return Tally(
            self.jaccard[some],
            self.counted[some],
            self.dissolved[some],
            self.recovered[some],
            self.kept[some],
            self.drawn,
        )

    def mean_jaccard(self) -> Floats:
        """By level and cluster; NaN where no replicate drew any of its leaves."""
        with np.errstate(invalid="ignore"):
            return self.jaccard / JACCARD_SCALE / self.counted

    def leaf_stability(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.kept / self.drawn


def blank_tally(levels: Integers, leaves: int) -> Tally:
    jaccard, counted, dissolved, recovered = np.zeros((4, len(levels), levels[-1]), np.int64)
    kept, drawn = np.zeros((len(levels), leaves), np.uint32), np.zeros(leaves, np.uint32)
    return Tally(jaccard, counted, dissolved, recovered, kept, drawn)


@kernel
def cut_finest(linkage: Floats, rows: Integers, label: Labels, parent: Labels) -> None:
    """Cut a tree on `rows` into `len(parent)` clusters. Cluster c came from `parent[c]` at level
    c + 1, so the two arrays hold every coarser cut too."""
    n = len(rows)
    of_node = np.zeros(2 * n - 1, np.uint16)
    parent[0] = 0
    for step in range(n - 1):
        row = n - 2 - step
        left, right, own = int(linkage[row, 0]), int(linkage[row, 1]), of_node[n + row]
        of_node[left] = of_node[right] = own
        if step + 1 < len(parent):
            of_node[right], parent[step + 1] = step + 1, own
    label[:] = NOT_DRAWN
    for leaf in range(n):
        label[rows[leaf]] = of_node[leaf]


@kernel
def add_overlaps(
    order: Indices,
    membership: Labels,
    levels: Integers,
    label: Labels,
    parent: Labels,
    tally: Tally,
    pairs: Integers,
) -> None:
    """Add one replicate to all of the tally but `drawn`, and put each level's T, P, Q in `pairs`.

    Every reference cluster is a run in `order`. Of equally good matches, the one with the first
    leaf is the best.
    """
    leaves, finest = order[label[order] != NOT_DRAWN], len(parent)
    fine_size, fine_first = np.zeros(finest, np.int64), np.full(finest, len(order), np.int64)
    for leaf in leaves:
        fine_size[label[leaf]] += 1
        fine_first[label[leaf]] = min(fine_first[label[leaf]], leaf)
    coarse, cell = np.empty(finest, np.uint16), np.zeros(finest, np.int64)
    others = np.empty(len(leaves), np.uint16)
    pairs[:] = 0
    for level, k in enumerate(levels):
        size, first = fine_size.copy(), fine_first.copy()
        for fine in range(finest):
            coarse[fine] = fine if fine < k else coarse[parent[fine]]
            if fine >= k:
                size[coarse[fine]] += size[fine]
                first[coarse[fine]] = min(first[coarse[fine]], first[fine])
        for other in range(k):
            pairs[level, 2] += size[other] * (size[other] - 1) // 2
        start = 0
        for stop in range(1, len(leaves) + 1):
            cluster = membership[level, leaves[start]]
            others[stop - 1] = coarse[label[leaves[stop - 1]]]
            if stop < len(leaves) and membership[level, leaves[stop]] == cluster:
                continue
            best, shared, union, together = _best_match(others[start:stop], size, first, cell)
            for place in range(start, stop):
                tally.kept[level, leaves[place]] += others[place] == best
            tally.jaccard[level, cluster] += round(shared / union * JACCARD_SCALE)
            tally.counted[level, cluster] += 1
            tally.dissolved[level, cluster] += 2 * shared <= union
            tally.recovered[level, cluster] += 4 * shared > 3 * union
            pairs[level, 0] += together
            pairs[level, 1] += (stop - start) * (stop - start - 1) // 2
            start = stop


@kernel
def _best_match(
    others: Labels, size: Integers, first: Integers, cell: Integers
) -> tuple[int, int, int, int]:
    """Given the replicate's cluster of each leaf of one reference cluster: its best match, their
    intersection and union, and the pairs that stay together. `cell` is zeros, and is left so."""
    for other in others:
        cell[other] += 1
    best, shared, union, together = 0, 0, 1, 0
    for other in others:
        count = cell[other]
        if count:
            either = len(others) + size[other] - count
            lead = count * union - shared * either
            if lead > 0 or (lead == 0 and first[other] < first[best]):
                best = int(other)
                shared, union = count, either
            together += count * (count - 1) // 2
            cell[other] = 0
    return best, shared, union, together


_NOT_DRAWN = np.iinfo(np.uint16).max  # as in overlaps


@kernel
def count_ambiguous(
    labels: Labels, parents: Labels, levels: Integers, firsts: int, reach: int
) -> tuple[Integers, int]:
    """The pairs with a consensus in (0.1, 0.9] at each level, and the pairs ever drawn together.

    `labels` (leaf, replicate) and `parents` (replicate, cluster) are from `cut_finest`. Each of the
    first `firsts` leaves is paired with the `reach` leaves that follow it.
    """
    leaves, replicates = labels.shape
    # Zero once a pair is settled as apart: finer levels cannot bring it together again.
    drawn = np.zeros((firsts, reach), np.uint32)
    for a in range(firsts):
        for b in range(a + 1, min(a + 1 + reach, leaves)):
            x, y, times = labels[a], labels[b], np.uint32(0)
            for r in range(replicates):
                times = np.uint32(times + ((x[r] != _NOT_DRAWN) & (y[r] != _NOT_DRAWN)))
            drawn[a, b - a - 1] = times
    pairs = np.count_nonzero(drawn)

    ambiguous = np.zeros(len(levels), np.int64)
    coarse, cut = np.empty_like(parents), np.empty_like(labels)
    for level, k in enumerate(levels):
        for r in range(replicates):
            for fine in range(parents.shape[1]):
                coarse[r, fine] = fine if fine < k else coarse[r, parents[r, fine]]
        for a in range(leaves):
            for r in range(replicates):
                cut[a, r] = _NOT_DRAWN if labels[a, r] == _NOT_DRAWN else coarse[r, labels[a, r]]
        for a in range(firsts):
            # Two leaves that were both left out must not count as together.
            x = np.where(cut[a] == _NOT_DRAWN, np.uint16(_NOT_DRAWN - 1), cut[a])
            for offset in range(reach):
                times = drawn[a, offset]
                if times:
                    y, together = cut[a + 1 + offset], np.uint32(0)
                    for r in range(replicates):
                        together = np.uint32(together + (x[r] == y[r]))
                    if 10 * together <= times:
                        drawn[a, offset] = 0
                    else:
                        ambiguous[level] += 10 * together <= 9 * times
    return ambiguous, int(pairs)


# How often two leaves share a cluster, over many cuts.
#
# `cuts` has a row for each tree, with each leaf's cluster or `NOT_DRAWN`. The consensus of two
# leaves is the share of the trees that hold both which have them in one cluster, and NaN if none
# holds both.

# So many trees and leaves stay in the cache while one leaf after another is held against them.
_TREES, _LEAVES = 128, 1024
_ROWS = 128


def cuts_at(labels: Labels, parents: Labels, k: int) -> Labels:
    """The cuts into k clusters, given a row for each tree of what `cut_finest` fills in."""
    trees, finest = parents.shape
    coarse = np.empty((trees, finest), np.uint16)
    coarse[:, :k] = np.arange(k)
    for fine in range(k, finest):
        coarse[:, fine] = coarse[np.arange(trees), parents[:, fine]]
    return _relabel(np.ascontiguousarray(labels), coarse)


def consensus_among(cuts: Labels) -> Floats:
    """The consensus of every pair of leaves."""
    leaves = cuts.shape[1]
    matrix = np.empty((leaves, leaves))
    for first in range(0, leaves, _ROWS):
        rows = slice(first, first + _ROWS)
        block = consensus_between(cuts[:, rows], cuts[:, : rows.stop])
        matrix[rows, : rows.stop], matrix[: rows.stop, rows] = block, block.T
    return matrix


def consensus_between(a: Labels, b: Labels) -> Floats:
    """The consensus of each leaf of `a` with each of `b`, which are columns of the same cuts."""
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    if max(a.max(), b.max()) < NOT_DRAWN:
        return _count_equal(a, b) / len(a)
    # A leaf that is missing from `a` gets a label that nothing in `b` has.
    together = _count_equal(np.where(a == NOT_DRAWN, np.uint16(NOT_DRAWN - 1), a), b)
    held = _count_equal(np.uint16(2) * (a != NOT_DRAWN), np.uint16(1) + (b != NOT_DRAWN))
    with np.errstate(invalid="ignore"):
        return together / held


@kernel
def _relabel(labels: Labels, coarse: Labels) -> Labels:
    cuts = np.empty_like(labels)
    for tree in range(len(labels)):
        for leaf in range(labels.shape[1]):
            label = labels[tree, leaf]
            cuts[tree, leaf] = label if label == NOT_DRAWN else coarse[tree, label]
    return cuts


@kernel
def _count_equal(a: Labels, b: Labels) -> Indices:
    trees, leaves = b.shape
    counts, found = np.zeros((a.shape[1], leaves), np.uint32), np.zeros(_LEAVES, np.uint16)
    for first in range(0, leaves, _LEAVES):
        stop = min(first + _LEAVES, leaves)
        for first_tree in range(0, trees, _TREES):
            for leaf in range(a.shape[1]):
                for tree in range(first_tree, min(first_tree + _TREES, trees)):
                    own, others = a[tree, leaf], b[tree, first:stop]
                    for other in range(len(others)):
                        found[other] += others[other] == own
                total = counts[leaf, first:stop]
                for other in range(len(total)):
                    total[other] += found[other]
                    found[other] = 0
    return counts


@kernel
def first_of_equals(distances: Floats, n: int) -> Integers:
    """The rows that are at distance 0 from no earlier row."""
    is_first, at = np.ones(n, np.bool_), 0
    for a in range(n):
        for b in range(a + 1, n):
            if distances[at] <= 0:
                is_first[b] = False
            at += 1
    return np.flatnonzero(is_first)


@kernel
def nearest_rows(distances: Floats, n: int, count: int) -> tuple[Integers, Floats]:
    """Each row's `count` nearest rows and their distances, nearest first.

    Of equally near rows, those that follow it come first, so no row is everybody's favourite.
    """
    rows, lengths = np.zeros((n, count), np.int64), np.full((n, count), np.inf)
    for from_later in (False, True):
        at = 0
        for a in range(n):
            for b in range(a + 1, n):
                own, other = (b, a) if from_later else (a, b)
                length, place = distances[at], count - 1
                at += 1
                if length < lengths[own, place]:
                    while place and lengths[own, place - 1] > length:
                        lengths[own, place] = lengths[own, place - 1]
                        rows[own, place] = rows[own, place - 1]
                        place -= 1
                    lengths[own, place], rows[own, place] = length, other
    return rows, lengths


@kernel
def broken_links(
    neighbours: Integers, weights: Floats, cuts: Labels, smallest: int
) -> tuple[Floats, Floats, Integers]:
    """For each cut: the weight of the links that it breaks, the share of all pairs of rows that it
    parts, and how many of its clusters have `smallest` rows or more."""
    n, count = neighbours.shape
    broken, parted, main = np.zeros(len(cuts)), np.ones(len(cuts)), np.zeros(len(cuts), np.int64)
    for place, cut in enumerate(cuts):
        sizes = np.zeros(int(cut.max()) + 1, np.int64)
        together = 0
        for row in range(n):
            together += sizes[cut[row]]
            sizes[cut[row]] += 1
            main[place] += sizes[cut[row]] == smallest
            for rank in range(count):
                broken[place] += weights[row, rank] * (cut[neighbours[row, rank]] != cut[row])
        parted[place] -= 2 * together / (n * (n - 1))
    return broken, parted, main
