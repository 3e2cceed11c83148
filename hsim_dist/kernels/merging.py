"""From merges that name a leaf on each side to a linkage."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel

# Distances whose ratio is below this are equal but for rounding.
TIE = 1 + 1e-11


@kernel
def root_of(parents: Integers, node: int) -> int:
    """The find of union-find, with path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def linkage_of(pairs: Integers, heights: Floats) -> Floats:
    """The merges, in the order given, in SciPy's form."""
    n = len(pairs) + 1
    linkage, parents = np.empty((n - 1, 4)), np.arange(2 * n - 1)
    counts = np.ones(2 * n - 1)
    for row in range(n - 1):
        a, b = root_of(parents, pairs[row, 0]), root_of(parents, pairs[row, 1])
        parents[a] = parents[b] = n + row
        counts[n + row] = counts[a] + counts[b]
        linkage[row, 0], linkage[row, 1] = min(a, b), max(a, b)
        linkage[row, 2], linkage[row, 3] = heights[row], counts[n + row]
    return linkage
