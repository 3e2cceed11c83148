"""A consensus by its definitions, with sets. A tree is a pair: its leaves, and its clades."""

from collections import Counter, defaultdict

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform


def clades_by_row(linkage, leaves):
    nodes = [frozenset([leaf]) for leaf in leaves[: len(linkage) + 1]]
    for left, right in np.asarray(linkage)[:, :2].astype(int):
        nodes.append(nodes[left] | nodes[right])
    return nodes[len(linkage) + 1 :]


def as_sets(linkage, leaves, added=None):
    clades = clades_by_row(linkage, leaves)
    kept = [clade for row, clade in enumerate(clades) if added is None or not added[row]]
    return clades[-1], set(kept)


def split_of(clade, leaves):
    return frozenset([clade, leaves - clade])


def majority(trees, unrooted):
    """The clades in more than half of the trees, or the splits."""
    counts = Counter()
    for leaves, clades in trees:
        if unrooted:
            clades = {split_of(c, leaves) for c in clades if 1 < len(c) < len(leaves) - 1}
        counts.update(clades)
    return {clade for clade, count in counts.items() if 2 * count > len(trees)}


def nearest(clade, reference_leaves, tree, unrooted):
    """The most that δ can be, δ, and each least set of leaves that must move; None if untested."""
    shared = reference_leaves & tree[0]
    own = clade & shared
    p = min(len(own), len(shared - own)) if unrooted else len(own)
    if p < 2:
        return None
    nodes = [node & shared for node in tree[1]] + [frozenset([leaf]) for leaf in shared]
    moves = [side ^ node for side in ([own, shared - own] if unrooted else [own]) for node in nodes]
    least = min(map(len, moves))
    return min(p - 1, len(shared) - p), least, {moved for moved in moves if len(moved) == least}


def support(clade, reference_leaves, trees, unrooted):
    """The clade's frequency and its transfer support."""
    found = [nearest(clade, reference_leaves, tree, unrooted) for tree in trees]
    found = [each for each in found if each]
    if not found:
        return np.nan, np.nan
    frequency = np.mean([least == 0 for _, least, _ in found])
    if clade == reference_leaves:
        return frequency, 1.0
    return frequency, np.mean([1 - least / most for most, least, _ in found if most] or np.nan)


def cut(linkage, leaves, k, height=None):
    """The cluster of each leaf after the first n - k merges, or at a height if one is given."""
    if height is not None:
        return dict(zip(leaves, hierarchy.fcluster(linkage, height, "distance"), strict=True))
    clades = clades_by_row(linkage, leaves)[: len(linkage) + 1 - k]
    cluster = {leaf: frozenset([leaf]) for leaf in leaves}
    for clade in clades:
        cluster.update(dict.fromkeys(clade, clade))
    return cluster


def consensus_matrix(cuts, leaves):
    matrix = np.full((len(leaves), len(leaves)), np.nan)
    for i, a in enumerate(leaves):
        for j, b in enumerate(leaves):
            together = [each[a] == each[b] for each in cuts if a in each and b in each]
            if together:
                matrix[i, j] = sum(together) / len(together)
    return matrix


def average_linkage(matrix):
    """A pair that was never seen counts as apart."""
    return hierarchy.linkage(squareform(1 - np.nan_to_num(matrix), checks=False), "average")


def is_same_cut(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def membership(matrix, k):
    """The clusters are numbered by their first leaves."""
    cluster, numbers = cut(average_linkage(matrix), range(len(matrix)), k), {}
    return np.array([numbers.setdefault(cluster[i], len(numbers)) for i in range(len(matrix))])


def consensus_within(matrix, clusters):
    """The consensus of each leaf, and of each cluster."""
    by_leaf, by_cluster = defaultdict(list), defaultdict(list)
    for (i, j), value in np.ndenumerate(matrix):
        if i != j and clusters[i] == clusters[j] and not np.isnan(value):
            by_leaf[i].append(value)
            by_cluster[clusters[i]].append(value)
    return (
        [np.mean(by_leaf[leaf] or np.nan) for leaf in range(len(matrix))],
        [np.mean(by_cluster[cluster] or np.nan) for cluster in range(max(clusters) + 1)],
    )


def known_pairs(matrix):
    return [value for (i, j), value in np.ndenumerate(matrix) if i < j and not np.isnan(value)]


def pac(matrix):
    return np.mean([0.1 < value <= 0.9 for value in known_pairs(matrix)])


def clarity(matrix):
    """The variance of the pairs' consensus, as a share of the most that its mean allows."""
    pairs = known_pairs(matrix)
    mean = np.mean(pairs)
    return np.var(pairs) / (mean * (1 - mean)) if 0 < mean < 1 else np.nan
