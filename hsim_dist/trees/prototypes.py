"""Prototypes: a few weighted centres that stand in for the rows of a large table."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.merging import linkage_of
from hsim_dist.trees.centroids import Centroids

# The centres start at random rows, and move twice to the means of this many rows for each.
_STEPS, _ROWS_PER_CENTRE = 2, 20


class Prototypes(NamedTuple):
    """`centres` are the means of the rows that each has. None is empty."""

    centres: Floats
    sizes: Integers
    of_row: Integers

    def expanded(self, linkage: Floats) -> Floats:
        """From a linkage of the centres, that of the rows. A centre's rows join at height 0."""
        rows = np.argsort(self.of_row, kind="stable")
        firsts = np.cumsum(self.sizes) - self.sizes
        within = np.delete(np.column_stack([np.roll(rows, 1), rows]), firsts, axis=0)
        row_under = rows[firsts].tolist()
        sides = linkage[:, :2].astype(np.int64)
        for left in sides[:, 0].tolist():
            row_under.append(row_under[left])
        pairs = np.concatenate([within, np.array(row_under)[sides]])
        return linkage_of(pairs, np.concatenate([np.zeros(len(within)), linkage[:, 2]]))


def prototypes_of(points: Floats, count: int, seed: int) -> Prototypes:
    """At most `count`, by a few steps of k-means."""
    shuffled = np.random.default_rng(seed).permutation(len(points))
    centres, some = points[shuffled[:count]], points[shuffled[: count * _ROWS_PER_CENTRE]]
    for _ in range(_STEPS):
        centres = _around(some, centres).centres
    return _around(points, centres)


def distinct_rows(points: Floats) -> Prototypes | None:
    """Prototypes that lose nothing, where many rows repeat. Else each repeat would be measured
    against all its twins."""
    most = len(points) // 2
    if len(np.unique(points[:, 0])) > most:
        return None
    centres, of_row, sizes = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    return Prototypes(centres, sizes, of_row.ravel()) if 1 < len(centres) <= most else None


def _around(points: Floats, centres: Floats) -> Prototypes:
    """Each point goes to the nearest centre."""
    count, total = len(centres), len(centres) + len(points)
    space = Centroids(np.concatenate([centres, points]), np.ones(total, np.int64), np.arange(count))
    nearest = space.nearest(np.arange(count, total)).nearest
    # Rows that coincide must share a centre, even where several centres coincide with them.
    twin = np.unique(centres, axis=0, return_inverse=True)[1].ravel()
    _, of_row, sizes = np.unique(twin[nearest], return_inverse=True, return_counts=True)
    members = sparse.csc_array((np.ones(len(points)), of_row, np.arange(len(points) + 1)))
    return Prototypes(members @ points / sizes[:, None], sizes, of_row)
