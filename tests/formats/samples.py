from pathlib import Path

import numpy as np

from hsim_dist.trees.levels import tied_cuts

DATA = Path(__file__).parents[1] / "data"
FIXTURES = DATA / "formats"
WINE = Path(__file__).parents[2] / "configs" / "data" / "wine.csv"

# Average linkage of the points 0, 1, 10, 12 and 30: the tree in every R and MATLAB fixture.
AVERAGE = np.array([[0, 1, 1, 2], [2, 3, 2, 2], [5, 6, 10.5, 4], [4, 7, 24.25, 5]])


def chain(n):
    rows = np.arange(n - 1)
    return np.column_stack([rows + 1, np.r_[0, n + rows[:-1]], rows + 1, rows + 2]).astype(float)


def clusters(tree, k):
    cut = tree.cut(k)
    return {"".join(sorted(np.array(tree.leaves)[cut == label])) for label in range(k)}


def tied_levels(tree):
    levels = np.arange(2, len(tree.linkage) + 1)
    return levels[tied_cuts(tree.linkage[:, 2], levels)].tolist()
