"""Linkage methods straight from their definitions."""

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform


def genie_partitions(values, threshold):
    """The clusters at each k, numbered by first row (Gagolewski, Bartoszuk and Cena 2016)."""
    tree = minimum_spanning_tree(squareform(pdist(values))).tocoo()
    edges = [(a, b) for _, a, b in sorted(zip(tree.data, tree.row, tree.col, strict=True))]
    labels, partitions = np.arange(len(values)), {}
    while edges:
        sizes = dict(zip(*np.unique(labels, return_counts=True), strict=True))
        spread = sum(abs(a - b) for a, b in combinations(sizes.values(), 2))
        allowed = edges
        if spread / ((len(sizes) - 1) * len(values)) > threshold:
            smallest = min(sizes.values())
            allowed = [edge for edge in edges if smallest in [sizes[labels[end]] for end in edge]]
        low, high = sorted(labels[list(allowed[0])])
        edges.remove(allowed[0])
        labels[labels == high] = low
        partitions[len(edges) + 1] = np.unique(labels, return_inverse=True)[1]
    return partitions


def is_greedy_ward(values, linkage):
    """Whether each merge is one of the cheapest that are left, and has its cost as its height."""
    clusters = {leaf: [leaf] for leaf in range(len(values))}
    for node, (left, right, height, _) in enumerate(linkage, len(values)):
        sizes = np.array([len(rows) for rows in clusters.values()])
        means = np.array([values[rows].mean(axis=0) for rows in clusters.values()])
        weights = 2 * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        costs = squareform(pdist(means)) * np.sqrt(weights) + np.diag(np.full(len(sizes), np.inf))
        own = costs[list(clusters).index(left), list(clusters).index(right)]
        if not np.allclose([own, costs.min()], height, rtol=1e-9, atol=1e-12):
            return False
        clusters[node] = clusters.pop(left) + clusters.pop(right)
    return True


def neighbor_graph(square, neighbors):
    """The weighted graph of the manual, as a dense matrix, from a square of distances."""
    n, directed = len(square), np.zeros(square.shape)
    for row in range(n):
        others = sorted(set(range(n)) - {row}, key=lambda other: (square[row, other], other))
        excess = square[row, others[:neighbors]] - square[row, others[0]]
        directed[row, others[:neighbors]] = (1 + excess / (excess.mean() or 1) / 4) ** -8
    return directed + directed.T - directed * directed.T
