"""Right answers by the slow route: replay the merges, call scikit-learn. No product code."""

import math
from collections import Counter
from fractions import Fraction
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from sklearn.metrics.cluster import contingency_matrix, pair_confusion_matrix


def cut(linkage, k):
    """Cluster of each leaf after the first n - k rows, numbered in order of first leaf."""
    n = len(linkage) + 1
    members = {leaf: [leaf] for leaf in range(n)}
    for row, (left, right, *_) in enumerate(linkage[: n - k]):
        members[n + row] = members.pop(int(left)) + members.pop(int(right))
    labels = np.empty(n, int)
    for number, leaves in enumerate(sorted(members.values(), key=min)):
        labels[leaves] = number
    return labels


def tied(linkage, k):
    heights, made = linkage[:, 2], len(linkage) + 1 - k
    return any(done >= later for done in heights[:made] for later in heights[made:])


def pair_counts(a, b):
    (_, only_b), (only_a, both) = pair_confusion_matrix(a, b) // 2
    return int(both), int(both + only_a), int(both + only_b)


def jaccard(a, b):
    t, p, q = pair_counts(a, b)
    return t / (p + q - t) if p + q else math.nan


def variation_of_information(a, b):
    information = metrics.mutual_info_score
    return information(a, a) + information(b, b) - 2 * information(a, b)


def purity(a, b):
    return contingency_matrix(a, b).max(axis=1).sum() / len(a)


def accuracy(a, b):
    table = contingency_matrix(a, b)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(a)


def fowlkes_mallows_z(a, b):
    """The 1983 formula in exact fractions, scaled from the index to twice T."""
    n, (t, p, q) = len(a), (2 * count for count in pair_counts(a, b))
    if not p or not q:
        return math.nan
    p3, q3 = (sum(x * (x - 1) * (x - 2) for x in Counter(c.tolist()).values()) for c in (a, b))
    s = n * (n - 1)
    variance = Fraction(2, s) - Fraction(p * q, s * s)
    if n > 2:
        variance += Fraction(4 * p3 * q3, s * (n - 2) * p * q)
    if n > 3:
        spread = (p - 2 - Fraction(4 * p3, p)) * (q - 2 - Fraction(4 * q3, q))
        variance += spread / (s * (n - 2) * (n - 3))
    return float(t - Fraction(p * q, s)) / math.sqrt(variance * p * q) if variance else math.nan


def ami(a, b):
    # scikit-learn divides rounding error by rounding error when both cuts are all singletons.
    return 1.0 if len(set(a)) == len(set(b)) == len(a) else metrics.adjusted_mutual_info_score(a, b)


SCORES = {
    "rand": metrics.rand_score,
    "adjusted_rand": metrics.adjusted_rand_score,
    "fowlkes_mallows": metrics.fowlkes_mallows_score,
    "fowlkes_mallows_z": fowlkes_mallows_z,
    "jaccard": jaccard,
    "mutual_info": metrics.mutual_info_score,
    "variation_of_information": variation_of_information,
    "nmi": metrics.normalized_mutual_info_score,
    "nmi_geometric": partial(metrics.normalized_mutual_info_score, average_method="geometric"),
    "nmi_min": partial(metrics.normalized_mutual_info_score, average_method="min"),
    "nmi_max": partial(metrics.normalized_mutual_info_score, average_method="max"),
    "purity": purity,
    "ami": ami,
    "accuracy": accuracy,
}


def score(metric, a, b, k):
    """For two objects with `linkage` and `leaves`: cut each, then score the shared leaves."""
    if k > min(len(tree.linkage) + 1 for tree in (a, b)):
        return math.nan
    return _on_shared_leaves(metric, (a, b), [cut(tree.linkage, k) for tree in (a, b)])


def cut_at_height(tree, height):
    return fcluster(np.array(tree.linkage), height, "distance")


def score_at_height(metric, a, b, height):
    return _on_shared_leaves(metric, (a, b), [cut_at_height(tree, height) for tree in (a, b)])


def _on_shared_leaves(metric, trees, cuts):
    cut_a, cut_b = (
        dict(zip(tree.leaves or range(len(labels)), labels, strict=True))
        for tree, labels in zip(trees, cuts, strict=True)
    )
    shared = [leaf for leaf in cut_a if leaf in cut_b]
    labels_a, labels_b = (np.array([c[leaf] for leaf in shared]) for c in (cut_a, cut_b))
    clusters = {len(set(labels_a)), len(set(labels_b))}
    became_one = clusters == {1} and any(len(set(c)) > 1 for c in cuts)
    became_singletons = clusters == {len(shared)} and any(len(set(c)) < len(c) for c in cuts)
    if len(shared) < 2 or became_one or became_singletons:
        return math.nan
    return SCORES[metric](labels_a, labels_b)


def curve(metric, a, b, levels):
    return np.array([score(metric, a, b, k) for k in levels], float)
