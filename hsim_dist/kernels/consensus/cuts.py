"""The cuts of many trees, and how often two leaves share a cluster in them.

`cuts` has a row for each tree, with each leaf's cluster or `NOT_DRAWN`. The consensus of two leaves
is the share of the trees that put them in one cluster, among the trees that hold both. It is NaN if
no tree holds both. With `weights`, each tree counts as much as its weight.
"""

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel

Labels = NDArray[np.uint16]

NOT_DRAWN = np.iinfo(np.uint16).max

# This many trees and leaves stay in the cache while one leaf after another is held against them.
_TREES, _LEAVES = 128, 1024
_ROWS = 128


def cut_finest(linkage: Floats, rows: Integers, label: Labels, parent: Labels) -> None:
    """Cut a tree whose leaves are `rows` into `len(parent)` clusters, and fill in both arrays.

    Cluster c is split from `parent[c]` at level c + 1, so they hold every coarser cut too.
    """
    of_node = np.zeros(2 * len(rows) - 1, np.uint16)
    _label_nodes(linkage, of_node, parent)
    label[:] = NOT_DRAWN
    label[rows] = of_node[: len(rows)]


@in_place_kernel
def _label_nodes(linkage: Floats, of_node: Labels, parent: Labels) -> None:
    n = len(linkage) + 1
    parent[0] = 0
    for step in range(n - 1):
        row = n - 2 - step
        left, right, own = int(linkage[row, 0]), int(linkage[row, 1]), of_node[n + row]
        of_node[left] = of_node[right] = own
        if step + 1 < len(parent):
            of_node[right], parent[step + 1] = step + 1, own


def cuts_at(labels: Labels, parents: Labels, k: int) -> Labels:
    """Return the cuts into k clusters, given a row for each tree of what `cut_finest` fills in."""
    cuts = np.array(labels, order="C")
    if k < parents.shape[1]:
        _coarsen(cuts, np.array(parents, order="C"), k)
    return cuts


@in_place_kernel
def _coarsen(cuts: Labels, parents: Labels, k: int) -> None:
    """Overwrite each cluster's parent with its cluster at level k, and relabel the cuts by that."""
    for tree in range(len(cuts)):
        cut, coarse = cuts[tree], parents[tree]
        for fine in range(len(coarse)):
            coarse[fine] = fine if fine < k else coarse[coarse[fine]]
        for leaf in range(len(cut)):
            if cut[leaf] != NOT_DRAWN:
                cut[leaf] = coarse[cut[leaf]]


def consensus_among(cuts: Labels, weights: Floats | None = None) -> Floats:
    """Return the consensus of every pair of leaves."""
    leaves = cuts.shape[1]
    matrix = np.empty((leaves, leaves))
    for first in range(0, leaves, _ROWS):
        rows = slice(first, first + _ROWS)
        block = consensus_between(cuts[:, rows], cuts[:, : rows.stop], weights)
        matrix[rows, : rows.stop], matrix[: rows.stop, rows] = block, block.T
    return matrix


def consensus_between(a: Labels, b: Labels, weights: Floats | None = None) -> Floats:
    """Return the consensus of each leaf of `a` with each of `b`. Both are columns of some cuts."""
    if weights is None and max(a.max(), b.max()) < NOT_DRAWN:
        return _count_equal(a, b) / len(a)
    # A leaf that is missing from `a` gets a label that nothing in `b` has.
    together = _count_equal(np.where(a == NOT_DRAWN, np.uint16(NOT_DRAWN - 1), a), b, weights)
    held = _count_equal(np.uint16(2) * (a != NOT_DRAWN), np.uint16(1) + (b != NOT_DRAWN), weights)
    with np.errstate(invalid="ignore"):
        return together / held


def _count_equal(a: Labels, b: Labels, weights: Floats | None = None) -> Floats | Indices:
    """Count the trees that give a leaf of `a` and a leaf of `b` the same label."""
    if weights is not None:
        total = np.zeros((a.shape[1], b.shape[1]))
        for weight in np.unique(weights):
            total += weight * _count_equal(a[weights == weight], b[weights == weight])
        return total
    counts = np.zeros((a.shape[1], b.shape[1]), np.uint32)
    a, b = (np.require(cuts, requirements=["C", "W"]) for cuts in (a, b))
    _add_equal(a, b, counts, np.zeros(_LEAVES, np.uint16))
    return counts


@in_place_kernel
def _add_equal(a: Labels, b: Labels, counts: Indices, found: Labels) -> None:
    trees, leaves = b.shape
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


def link_groups(consensus: Floats, rows: Integers, sizes: Integers) -> Floats:
    """Link groups by average linkage on 1 - consensus, and return three columns.

    Group i has `sizes[i]` leaves and the row `rows[i]`. Of equally near pairs, the first is merged.
    """
    groups = len(rows)
    distances, linkage = np.empty((groups, groups)), np.empty((groups - 1, 3))
    _fill_distances(consensus, np.ascontiguousarray(rows), distances)
    _link_nearest(distances, sizes.astype(float), np.arange(groups), np.full(groups, -1), linkage)
    return linkage


@in_place_kernel
def _fill_distances(consensus: Floats, rows: Integers, distances: Floats) -> None:
    for a in range(len(rows)):
        for b in range(a + 1, len(rows)):
            together = consensus[rows[a], rows[b]]
            distances[a, b] = 1 - together if together > 0 else 1


@in_place_kernel
def _link_nearest(
    distances: Floats, sizes: Floats, node: Integers, nearest: Integers, linkage: Floats
) -> None:
    """Use the upper triangle alone. `nearest` is each row's nearest later row, or -1 if unknown."""
    groups = len(sizes)
    for step in range(groups - 1):
        a, least = 0, np.inf
        for row in range(groups - 1):
            if not sizes[row]:
                continue
            if nearest[row] < 0:
                nearest[row] = row + 1
                for other in range(row + 2, groups):
                    if distances[row, other] < distances[row, nearest[row]]:
                        nearest[row] = other
            if distances[row, nearest[row]] < least:
                a, least = row, distances[row, nearest[row]]
        b = nearest[a]
        linkage[step, 0], linkage[step, 1], linkage[step, 2] = node[a], node[b], least
        for row in range(groups):
            if sizes[row] and row != a and row != b:
                to_a, to_b = (min(row, a), max(row, a)), (min(row, b), max(row, b))
                total = sizes[a] * distances[to_a] + sizes[b] * distances[to_b]
                distances[to_a], distances[to_b] = total / (sizes[a] + sizes[b]), np.inf
                may_be_nearest = row < a and distances[to_a] <= distances[row, nearest[row]]
                if may_be_nearest or nearest[row] == b or nearest[row] == a:
                    nearest[row] = -1
        distances[a, b], nearest[a], node[a] = np.inf, -1, groups + step
        sizes[a], sizes[b] = sizes[a] + sizes[b], 0
