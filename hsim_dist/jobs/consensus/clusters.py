"""The consensus clusters of one level (Monti and others 2003), from each tree's cut."""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.importing import IMPORTING
from hsim_dist.jobs.cuts import MATRIX_LEAVES
from hsim_dist.kernels.consensus.cuts import (
    NOT_DRAWN,
    Labels,
    consensus_among,
    consensus_between,
)
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.levels import tied_cuts
from hsim_dist.trees.tree import Tree

# Average linkage on the consensus of more leaves than a matrix of all pairs could hold.
#
# Leaves that the trees treat alike form a group, and the linkage starts from the groups. That is
# exact where trees have the same leaves and tell no more kinds of leaf apart than there are groups.

GROUPS = 1024
# The centres that one round adds: half are the worst served leaves, and half are drawn.
ROUND = 64
_COLUMNS = 2048


def group_leaves(cuts: Labels, k: int) -> Integers:
    """Each leaf's group: that of the centre with which it has the highest consensus.

    The worst served leaves bring in small, distinct clusters. The drawn ones keep stray leaves from
    taking every centre away from the large clusters.
    """
    by_leaf = np.ascontiguousarray(cuts.T).view(f"V{cuts.itemsize * len(cuts)}").ravel()
    _, first, kind, leaves = np.unique(
        by_leaf, return_index=True, return_inverse=True, return_counts=True
    )
    groups = max(GROUPS, 2 * k)
    if len(first) <= groups:
        return kind
    kinds, random = cuts.take(first, axis=1), np.random.default_rng(0)
    centre, closeness = np.zeros(len(first), np.int64), np.zeros(len(first))
    for _ in range(groups // ROUND):
        free = random.permutation(np.flatnonzero(np.isfinite(closeness)))
        worst, rest = np.split(free[closeness[free].argsort(kind="stable")], [ROUND // 2])
        need = leaves[rest] * (1.001 - closeness[rest])
        new = np.r_[worst, random.choice(rest, ROUND // 2, replace=False, p=need / need.sum())]
        for one, consensus in zip(new, consensus_between(kinds[:, new], kinds), strict=True):
            consensus[one] = np.inf
            is_closer = consensus > closeness
            centre[is_closer], closeness[is_closer] = one, consensus[is_closer]
    return np.unique(centre, return_inverse=True)[1][kind]


def link_groups(cuts: Labels, group: Integers, k: int) -> Floats:
    """Average linkage on 1 - consensus, with each group as heavy as its leaves. Three columns."""
    distances, weight = 1 - _consensus_of_groups(cuts, group, k), np.bincount(group)
    np.fill_diagonal(distances, np.inf)
    groups = len(weight)
    node, linkage = np.arange(groups), np.empty((groups - 1, 3))
    for row in range(groups - 1):
        a, b = divmod(int(distances.argmin()), groups)
        linkage[row] = node[a], node[b], distances[a, b]
        merged = np.average(distances[[a, b]], axis=0, weights=weight[[a, b]])
        distances[a], distances[:, a], distances[b], distances[:, b] = (
            merged,
            merged,
            np.inf,
            np.inf,
        )
        node[a], weight[a] = groups + row, weight[a] + weight[b]
    return linkage


def _consensus_of_groups(cuts: Labels, group: Integers, k: int) -> Floats:
    """Of the pairs of their leaves that a tree holds, the share in one cluster, over all trees.

    The products are of whole numbers, so they are exact in any order.
    """
    groups, step = int(group.max()) + 1, max(_COLUMNS // k, 1)
    together, held = np.zeros((2, groups, groups))
    for first in range(0, len(cuts), step):
        cells = (group * (k + 1) + np.minimum(cut, k) for cut in cuts[first : first + step])
        tables = [np.bincount(cell, minlength=groups * (k + 1)) for cell in cells]
        counts = np.array(tables, float).reshape(-1, groups, k + 1)[:, :, :k].transpose(1, 0, 2)
        by_cluster, by_tree = counts.reshape(groups, -1), counts.sum(axis=2)
        together += by_cluster @ by_cluster.T
        held += by_tree @ by_tree.T
    shares: Floats = together / np.maximum(held, 1)
    return shares


# Without a matrix, PAC and clarity are counted within shuffled lots of this many leaves.
_LOT = 200


class Clustering(NamedTuple):
    """Each field is the result's variable of that name, at one level."""

    membership: Integers
    consensus_order: Integers
    leaf_consensus: Floats
    cluster_consensus: Floats
    pac: float
    clarity: float
    tied: bool


def clusters_from_matrix(matrix: Floats, k: int) -> Clustering:
    """Average linkage on 1 - matrix. Two leaves that no tree holds together count as apart."""
    with IMPORTING:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import squareform

    distances = 1 - np.nan_to_num(squareform(matrix, checks=False), copy=False)
    membership, order, tied = _cut(Tree(linkage(distances, "average")), np.arange(len(matrix)), k)
    sums, counts = np.zeros((2, len(matrix)))
    for members in _members(membership, k):
        sums[members], counts[members] = _sum_by_leaf(matrix[np.ix_(members, members)])
    overall = _pac_and_clarity(_pair_sums(matrix))
    return Clustering(membership, order, *_means(membership, sums, counts), *overall, tied)


def clusters_from_cuts(cuts: Labels, k: int) -> Clustering:
    """The same with no array of all pairs: average linkage starts from groups of like leaves."""
    group = group_leaves(cuts, k)
    membership, order, tied = _cut(Tree(link_groups(cuts, group, k)), group, k)
    leaves, lacks_leaves = cuts.shape[1], cuts.max() == NOT_DRAWN
    sums, counts = np.zeros((2, leaves))
    for members in _members(membership, k):
        if lacks_leaves and len(members) <= MATRIX_LEAVES:
            sums[members], counts[members] = _sum_by_leaf(consensus_among(cuts.take(members, 1)))
        else:
            sums[members], counts[members] = _pool_by_leaf(cuts.take(members, 1))
    lots = np.array_split(np.random.default_rng(0).permutation(leaves), -(-leaves // _LOT))
    by_lot = [_pair_sums(consensus_among(cuts.take(lot, 1))) for lot in lots]
    overall = _pac_and_clarity(np.sum(by_lot, axis=0))
    return Clustering(membership, order, *_means(membership, sums, counts), *overall, tied)


def _cut(tree: Tree, group: Integers, k: int) -> tuple[Integers, Integers, bool]:
    """Given each leaf's place among the tree's leaves: its cluster, its place in the dendrogram,
    and whether equal heights made the cut arbitrary."""
    _, first, cluster = np.unique(tree.cut(k)[group], return_index=True, return_inverse=True)
    place = splits_of(tree.linkage).order.argsort()[group]
    # Means that are equal on paper can differ in their last digits.
    (tied,) = tied_cuts(tree.linkage[:, 2].round(12), np.array([k]))
    return first.argsort().argsort()[cluster], place.argsort(kind="stable").argsort(), bool(tied)


def _members(membership: Integers, k: int) -> list[Integers]:
    return np.split(membership.argsort(kind="stable"), np.bincount(membership).cumsum()[: k - 1])


def _sum_by_leaf(matrix: Floats) -> tuple[Floats, Integers]:
    """For each leaf, the sum of its consensus with the others, and how many of those it has."""
    is_known = ~np.isnan(matrix)
    np.fill_diagonal(is_known, False)
    return matrix.sum(axis=1, where=is_known), is_known.sum(axis=1)


def _pool_by_leaf(cuts: Labels) -> tuple[Integers, Integers]:
    """For each leaf, over all trees: the others that share its cluster, and those that are there.

    Where no tree lacks a leaf, their ratio is the leaf's mean consensus. Elsewhere it is that mean
    with each pair weighted by the trees that hold it.
    """
    together, held = np.zeros((2, cuts.shape[1]), np.int64)
    for cut in cuts:
        is_held = cut != NOT_DRAWN
        labels = cut[is_held]
        together[is_held] += np.bincount(labels)[labels] - 1
        held[is_held] += len(labels) - 1
    return together, held


def _means(membership: Integers, sums: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """By leaf and by cluster; NaN where there is no pair."""
    with np.errstate(invalid="ignore"):
        return sums / counts, np.bincount(membership, sums) / np.bincount(membership, counts)


def _pair_sums(matrix: Floats) -> Floats:
    """Over the ordered pairs that have a consensus c: the sums of 1, c, c(1 - c) and ambiguity."""
    sums = np.array([-len(matrix), -len(matrix), 0.0, 0.0])  # the diagonal is all ones
    for rows in np.array_split(matrix, -(-len(matrix) // _LOT)):
        c = rows[~np.isnan(rows)]
        sums += len(c), c.sum(), (c * (1 - c)).sum(), np.count_nonzero((c > 0.1) & (c <= 0.9))
    return sums


def _pac_and_clarity(sums: Floats) -> tuple[float, float]:
    pairs, together, spread, ambiguous = sums
    with np.errstate(invalid="ignore"):
        return ambiguous / pairs, 1 - spread / (together * (1 - together / pairs))
