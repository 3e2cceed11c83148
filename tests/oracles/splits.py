"""Distances between Newick trees, from DendroPy and from plain sums."""

import dendropy
import numpy as np
from dendropy.calculate import treecompare
from scipy.optimize import linear_sum_assignment
from scipy.stats import entropy


def on_shared_leaves(first, second, rooted):
    """Read two Newick texts with DendroPy and prune them; None if they share under two leaves."""
    taxa = dendropy.TaxonNamespace()
    trees = [
        dendropy.Tree.get(data=text, schema="newick", taxon_namespace=taxa, rooting="force-rooted")
        for text in (first, second)
    ]
    shared = set.intersection(*({leaf.taxon for leaf in tree.leaf_node_iter()} for tree in trees))
    if len(shared) < 2:
        return None
    for tree in trees:
        tree.retain_taxa(shared)
        tree.seed_node.edge.length = None  # Pruning can leave a branch above the root.
        tree.is_rooted = rooted
    return trees


def distances(first, second):
    """Return each metric's distance, and the two trees' total of what it measures."""
    rooted, trees = (on_shared_leaves(first, second, rooted) for rooted in (True, False))
    if not trees:
        return {}
    leaves = sorted(leaf.taxon.label for leaf in trees[0].leaf_node_iter())
    clades = [clades_of(tree, leaves) for tree in rooted]
    splits = [{tuple(c ^ c[0]) for c in some if c.sum() < len(leaves) - 1} for some in clades]
    lengths = [tree.length() for tree in rooted]
    weighted = (abs(lengths[0] - lengths[1]),) * 2  # DendroPy does not unroot two leaves.
    if len(leaves) > 2:
        measures = treecompare.weighted_robinson_foulds_distance, treecompare.euclidean_distance
        weighted = [measure(*trees) for measure in measures]
    return {
        "robinson_foulds": (treecompare.symmetric_difference(*rooted), sum(map(len, clades))),
        "robinson_foulds_unrooted": (
            treecompare.symmetric_difference(*trees),
            sum(map(len, splits)),
        ),
        "weighted_robinson_foulds": (weighted[0], sum(lengths)),
        "branch_score": (weighted[1], 1),
        "clustering_information": clustering_information(*splits),
    }


def clades_of(tree, leaves):
    """Flag the leaves under each node that is neither a leaf nor the root."""
    return [
        np.isin(leaves, [leaf.taxon.label for leaf in node.leaf_iter()])
        for node in tree.internal_nodes(exclude_seed_node=True)
    ]


def clustering_information(first, second):
    """Return Smith's (2020) distance and total entropy, with no shortcut for the shared splits."""
    if not (first or second):
        return 0, 0
    n = len(next(iter(first or second)))
    a, b = (np.array(list(splits), float).reshape(-1, n) for splits in (first, second))
    own_a, own_b = (entropy([x.sum(axis=1), n - x.sum(axis=1)], base=2) for x in (a, b))
    joint = entropy([x @ y.T for x in (a, 1 - a) for y in (b, 1 - b)], base=2)
    mutual = own_a[:, None] + own_b - joint
    total = own_a.sum() + own_b.sum()
    return total - 2 * mutual[linear_sum_assignment(mutual, maximize=True)].sum(), total
