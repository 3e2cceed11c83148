"""Consensus clusters (Monti and others 2003): average linkage on one minus the consensus."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.cuts import MATRIX_LEAVES, PairSums, pair_sums, pair_sums_of_cuts, total_of
from hsim_dist.kernels.consensus.cuts import (
    NOT_DRAWN,
    Labels,
    consensus_among,
    consensus_between,
    link_groups,
)
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.lazy import IMPORTING
from hsim_dist.trees.levels import tied_cuts
from hsim_dist.trees.tree import Tree, by_first_leaf

# Without a matrix, the linkage starts from this many groups of similar leaves. Their centres are
# chosen in rounds.
GROUPS, CENTRES_A_ROUND = 1024, 64
# Without a matrix, PAC and clarity are counted within shuffled batches of this many leaves.
_PAC_BATCH = 200
_CLUSTERS_AT_ONCE = 2048
# To find the ties that matter, n groups are linked again in up to 4,000 / n other orders.
_RELINKED_GROUPS, _MOST_ORDERS = 4000, 16


class Cuts(NamedTuple):
    """Each tree's cut, with a column for each leaf, and the trees' weights if they have any."""

    labels: Labels
    weights: Floats | None = None

    def of(self, leaves: Integers) -> "Cuts":
        return Cuts(self.labels.take(leaves, axis=1), self.weights)

    def tree_weights(self) -> Floats:
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    def kinds(self) -> tuple[Integers, Integers]:
        """Return the first leaf of each kind, and each leaf's kind. No tree parts one kind."""
        by_leaf = np.ascontiguousarray(self.labels.T).view(f"V{self.labels[:, 0].nbytes}")
        _, first, kind = np.unique(by_leaf.ravel(), return_index=True, return_inverse=True)
        return first, kind


class Clustering(NamedTuple):
    """The clusters at one level. Each field is the result's variable of that name."""

    membership: Integers
    consensus_order: Integers
    leaf_consensus: Floats
    cluster_consensus: Floats
    tied: bool
    tied_at_cut: bool


def clusters_from_matrix(
    cuts: Cuts, matrix: Floats, levels: Integers
) -> tuple[list[Clustering], PairSums]:
    """Cluster the leaves at each level. Two leaves that no tree holds together count as apart."""
    with IMPORTING:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import squareform

    pairs = squareform(matrix, checks=False)
    tree = Tree(linkage(np.subtract(1, np.fmax(pairs, 0, out=pairs), out=pairs), "average"))
    del pairs

    def sums_of(members: Integers) -> tuple[Any, Any]:
        return _sum_by_leaf(matrix[np.ix_(members, members)])

    others = _in_other_orders(matrix, *cuts.kinds())
    return _clusterings(tree, np.arange(len(matrix)), others, sums_of, levels), pair_sums(matrix)


def clusters_from_cuts(cuts: Cuts, levels: Integers) -> tuple[list[Clustering], PairSums]:
    """Cluster the leaves with no array of all pairs, by linking groups of similar leaves."""
    group = group_leaves(cuts, int(levels[-1]))
    consensus, rows = _consensus_of_groups(cuts, group), np.arange(group.max() + 1)
    tree = Tree(link_groups(consensus, rows, np.bincount(group)))
    lacks_leaves = cuts.labels.max() == NOT_DRAWN

    def sums_of(members: Integers) -> tuple[Any, Any]:
        if lacks_leaves and len(members) <= MATRIX_LEAVES:
            return _sum_by_leaf(consensus_among(*cuts.of(members)))
        return _pool_by_leaf(cuts.of(members))

    found = _clusterings(tree, group, _in_other_orders(consensus, rows, group), sums_of, levels)
    shuffled = np.random.default_rng(0).permutation(len(group))
    batches = map(cuts.of, np.array_split(shuffled, -(-len(group) // _PAC_BATCH)))
    return found, total_of(pair_sums_of_cuts(some, _PAC_BATCH, by) for some, by in batches)


def group_leaves(cuts: Cuts, k: int) -> Integers:
    """Put each leaf in the group of the centre with which it has the highest consensus.

    Half of the centres are the leaves that are served worst, which brings in small, distinct
    clusters. The other half are drawn, so that stray leaves do not take every centre.
    """
    (first, kind), groups = cuts.kinds(), max(GROUPS, 2 * k)
    if len(first) <= groups:
        if len(first) < k:
            # Cuts at a height can tell too few kinds apart. Enough leaves for a tie start alone.
            alone = np.setdiff1d(np.arange(len(kind)), first)[: k + 1 - len(first)]
            kind[alone] = len(first) + np.arange(len(alone))
        return kind
    kinds, sizes, random = cuts.of(first).labels, np.bincount(kind), np.random.default_rng(0)
    centre, closeness = np.zeros(len(first), np.int64), np.zeros(len(first))
    half = CENTRES_A_ROUND // 2
    for _ in range(groups // CENTRES_A_ROUND):
        free = random.permutation(np.flatnonzero(np.isfinite(closeness)))
        worst, rest = np.split(free[closeness[free].argsort(kind="stable")], [half])
        need = sizes[rest] * (1.001 - closeness[rest])
        new = np.r_[worst, random.choice(rest, half, replace=False, p=need / need.sum())]
        with_new = consensus_between(kinds[:, new], kinds, cuts.weights)
        for one, consensus in zip(new, with_new, strict=True):
            consensus[one] = np.inf
            is_closer = consensus > closeness
            centre[is_closer], closeness[is_closer] = one, consensus[is_closer]
    return np.unique(centre, return_inverse=True)[1][kind]


def _consensus_of_groups(cuts: Cuts, group: Integers) -> Floats:
    """Of the pairs of two groups' leaves that the trees hold, find the share in one cluster."""
    k = int(cuts.labels.max(initial=0, where=cuts.labels != NOT_DRAWN)) + 1
    groups, step = int(group.max()) + 1, max(_CLUSTERS_AT_ONCE // k, 1)
    together, held = np.zeros((2, groups, groups))
    # Both factors of each product take the root of a tree's weight.
    roots = np.sqrt(cuts.tree_weights())[:, None]
    for first in range(0, len(cuts.labels), step):
        trees = slice(first, first + step)
        cells = (group * (k + 1) + np.minimum(cut, k) for cut in cuts.labels[trees])
        tables = roots[trees] * [np.bincount(cell, minlength=groups * (k + 1)) for cell in cells]
        counts = tables.reshape(-1, groups, k + 1)[:, :, :k].transpose(1, 0, 2)
        by_cluster, by_tree = counts.reshape(groups, -1), counts.sum(axis=2)
        together += by_cluster @ by_cluster.T
        held += by_tree @ by_tree.T
    shares: Floats = np.divide(together, held, out=together, where=held > 0)
    return shares


def _in_other_orders(
    consensus: Floats, rows: Integers, group: Integers
) -> Iterator[tuple[Tree, Integers]]:
    """Link the groups again in other orders, each of which breaks ties in its own way.

    Yields each tree, with the tip that holds each leaf. The first order is the backward one.
    """
    sizes, random = np.bincount(group), np.random.default_rng(0)
    order = np.unique(group, return_index=True)[1].argsort()[::-1]
    for _ in range(np.clip(_RELINKED_GROUPS // len(rows), 1, _MOST_ORDERS) if len(rows) > 1 else 0):
        yield Tree(link_groups(consensus, rows[order], sizes[order])), order.argsort()[group]
        order = random.permutation(len(rows))


def _clusterings(
    tree: Tree,
    tip: Integers,
    others: Iterator[tuple[Tree, Integers]],
    sums_of: Callable[[Integers], tuple[Any, Any]],
    levels: Integers,
) -> list[Clustering]:
    """Cut a tree at each level. `sums_of` does for a cluster's leaves what `_sum_by_leaf` does."""
    order = splits_of(tree.linkage).order.argsort()[tip].argsort(kind="stable").argsort()
    memberships = [by_first_leaf(tree.cut(k)[tip]) for k in levels]
    # Means that are equal on paper can differ in their last digits.
    at_cut = tied_cuts(tree.linkage[:, 2].round(12), levels)
    # A tie far below the cut can change it too, and then shows in another order.
    tied = at_cut.copy()
    while not tied.all() and (linked := next(others, None)):
        other, other_tip = linked
        for at in np.flatnonzero(~tied & (levels <= len(other.linkage))):
            tied[at] = (by_first_leaf(other.cut(levels[at])[other_tip]) != memberships[at]).any()
    found = []
    for membership, is_tied, is_tied_at_cut in zip(memberships, tied, at_cut, strict=True):
        (sums, counts), by_cluster = np.zeros((2, len(tip))), membership.argsort(kind="stable")
        for members in np.split(by_cluster, np.bincount(membership).cumsum()[:-1]):
            sums[members], counts[members] = sums_of(members)
        with np.errstate(invalid="ignore"):
            means = sums / counts, np.bincount(membership, sums) / np.bincount(membership, counts)
        found.append(Clustering(membership, order, *means, bool(is_tied), bool(is_tied_at_cut)))
    return found


def _sum_by_leaf(matrix: Floats) -> tuple[Floats, Integers]:
    """For each leaf, sum its consensus with the others, and count those with which it has one."""
    is_known = ~np.isnan(matrix)
    np.fill_diagonal(is_known, False)
    return matrix.sum(axis=1, where=is_known), is_known.sum(axis=1)


def _pool_by_leaf(cuts: Cuts) -> tuple[Floats, Floats]:
    """For each leaf, count over all trees the others in its cluster, and the others in the tree.

    Where no tree lacks a leaf, their ratio is the leaf's mean consensus. Elsewhere it is that mean
    with each pair weighted by the trees that hold it.
    """
    together, held = np.zeros((2, cuts.labels.shape[1]))
    for cut, weight in zip(cuts.labels, cuts.tree_weights(), strict=True):
        is_held = cut != NOT_DRAWN
        labels = cut[is_held]
        together[is_held] += (weight * (np.bincount(labels) - 1))[labels]
        held[is_held] += weight * (len(labels) - 1)
    return together, held
