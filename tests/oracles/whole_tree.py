"""Slow, plain answers for the whole-tree and per-cut measures. Imports nothing from the product."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

SHAPES = ("random", "chain", "balanced")
HEIGHTS = ("rising", "tied", "inverted")


class Named(NamedTuple):
    """A linkage, and the number by which each of its leaves is known to other trees."""

    linkage: np.ndarray
    leaves: np.ndarray


def make_linkage(n, rng, shape="random", heights="rising"):
    linkage = np.empty((n - 1, 4))
    nodes, size = rng.permutation(n).tolist(), [1] * n
    for row in range(n - 1):
        if shape == "balanced":
            pair = nodes[2 * row : 2 * row + 2]
        elif shape == "chain":
            pair = [nodes.pop(), nodes.pop()]
        else:
            pair = [nodes.pop(rng.integers(len(nodes))) for _ in range(2)]
        size.append(size[pair[0]] + size[pair[1]])
        nodes.append(n + row)
        linkage[row] = *pair, 0, size[-1]
    linkage[:, 2] = {
        "rising": np.sort(rng.random(n - 1)),
        "tied": np.sort(rng.integers(3, size=n - 1)),
        "inverted": rng.random(n - 1),
    }[heights]
    return linkage


@st.composite
def pairs_of_trees(draw, most_leaves=30):
    """Unrelated or nearly equal trees, on the same leaves or on sets that share at least two."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shared = draw(st.integers(2, most_leaves))
    own_a, own_b = draw(st.just((0, 0)) | st.tuples(*[st.integers(0, most_leaves)] * 2))

    def tree(leaves):
        shape, heights = draw(st.sampled_from(SHAPES)), draw(st.sampled_from(HEIGHTS))
        return Named(make_linkage(len(leaves), rng, shape, heights), rng.permutation(leaves))

    a = tree(np.arange(shared + own_a))
    if draw(st.integers(0, 3)):
        return a, tree(np.r_[:shared, shared + own_a : shared + own_a + own_b])
    leaves = np.where(a.leaves < shared, a.leaves, a.leaves + own_a)
    swapped = rng.choice(len(leaves), 2, replace=False)
    leaves[swapped] = leaves[swapped[::-1]]
    return a, Named(a.linkage, leaves)


def merges(tree, other):
    """For each row, the two sets that it joins of the leaves that `other` has too."""
    shared = set(other.leaves.tolist())
    members = [frozenset({leaf} & shared) for leaf in tree.leaves.tolist()]
    for left, right in tree.linkage[:, :2].astype(int):
        members.append(members[left] | members[right])
        yield members[left], members[right]


def joining_rows(tree, other):
    row_of = {
        (min(x, y), max(x, y)): row
        for row, (left, right) in enumerate(merges(tree, other))
        for x in left
        for y in right
    }
    return np.array([row_of[pair] for pair in sorted(row_of)])


def exact_pearson(x, y):
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return math.nan
    x, y = ([Fraction(value) for value in values.tolist()] for values in (x, y))

    def covariance(u, v):
        return len(u) * sum(p * q for p, q in zip(u, v, strict=True)) - sum(u) * sum(v)

    both, spread = covariance(x, y), covariance(x, x) * covariance(y, y)
    return math.sqrt(both**2 / spread) * (1 if both > 0 else -1) if spread else math.nan


def cophenetic(a, b):
    return exact_pearson(a.linkage[joining_rows(a, b), 2], b.linkage[joining_rows(b, a), 2])


def bakers_gamma(a, b):
    return exact_pearson(rankdata(joining_rows(a, b)), rankdata(joining_rows(b, a)))


def clades(tree, other):
    return {left | right for left, right in merges(tree, other) if left and right}


def robinson_foulds(a, b):
    return len(clades(a, b) ^ clades(b, a))


def cut(tree, other, k):
    """The cluster after n - k rows of each shared leaf, in order of the leaves' numbers."""
    n = len(tree.leaves)
    top = np.arange(2 * n - 1)
    for row in reversed(range(n - k)):
        top[tree.linkage[row, :2].astype(int)] = top[n + row]
    _, places, _ = np.intersect1d(tree.leaves, other.leaves, return_indices=True)
    return np.unique(top[places], return_inverse=True)[1]


def table(labels_a, labels_b):
    counts = np.zeros((labels_a.max() + 1, labels_b.max() + 1), int)
    np.add.at(counts, (labels_a, labels_b), 1)
    return counts


def best_matching(labels_a, labels_b):
    counts = table(labels_a, labels_b)
    return counts[linear_sum_assignment(counts, maximize=True)].sum()


def expected_joint_xlogx(sizes_a, sizes_b):
    """From exact binomial coefficients, with no tail dropped."""
    n, total = sum(sizes_a), Decimal(0)
    with localcontext(prec=30):
        for a in set(sizes_a):
            for b in set(sizes_b):
                cells = sizes_a.count(a) * sizes_b.count(b)
                for m in range(max(2, a + b - n), min(a, b) + 1):
                    ways = cells * math.comb(a, m) * math.comb(n - a, b - m)
                    total += Decimal(ways) / math.comb(n, b) * m * Decimal(m).ln()
    return float(total)
