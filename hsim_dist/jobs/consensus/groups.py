"""Average linkage on the consensus of more leaves than a matrix of all pairs could hold.

Leaves that the trees treat alike form a group, and the linkage starts from the groups. That is
exact where trees have the same leaves and tell no more kinds of leaf apart than there are groups.
"""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.overlaps import Labels
from hsim_dist.kernels.together import consensus_between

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
