"""How often two leaves share a cluster, over many cuts.

`cuts` has a row for each tree, with each leaf's cluster or `NOT_DRAWN`. The consensus of two leaves
is the share of the trees that hold both which have them in one cluster, and NaN if none holds both.
"""

import numpy as np

from hsim_dist.arrays import Floats, Indices
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.overlaps import NOT_DRAWN, Labels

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
