"""Clusters known by their centroids and sizes, and a fast, exact search for the nearest.

A float32 BLAS product rules out nearly all partners, with a margin for its worst rounding. The few
that are left are measured in a fixed order in float64, so the answer is the same with any BLAS.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.arguments import read_only
from hsim_dist.kernels.nearest import improve_nearest

# The bounds of one block, a megabyte, stay in the cache.
_BLOCK_BOUNDS, _BLOCK_PARTNERS = 2**18, 2048
_SAMPLE_FOR_MIDDLE = 1000
# More than float32 can lose by underflow in a table that is scaled to 1.
_UNDERFLOW = 1e-30


class Partners(NamedTuple):
    """For each asker: the nearest, Ward's cost of joining it, and the next cost if that ties."""

    nearest: Integers
    costs: Floats
    runners_up: Floats


class Centroids:
    """A centroid is one of the cluster's own rows plus an offset, so that two close clusters lose
    no digits however far they lie from the origin."""

    def __init__(self, rows: Floats, sizes: Integers) -> None:
        self.sizes = sizes.astype(np.float64)
        self._anchors, self._offsets = read_only(rows), np.zeros(rows.shape)
        self._middle = np.median(rows[:: -(-len(rows) // _SAMPLE_FOR_MIDDLE)], axis=0)
        extent = np.abs([rows.min(axis=0), rows.max(axis=0)] - self._middle).max()
        if extent > 1e140:
            raise FloatingPointError("squared distances would overflow")
        self._unit = max(float(extent), 1e-140)
        self._partners = np.empty(0, np.int64)
        self._sketches = np.empty((0, rows.shape[1] + 2), np.float32)
        self._place = np.zeros(len(rows), np.int64)

    def search_among(self, partners: Integers) -> None:
        """From now on, look for the nearest among these."""
        # In a sorted table every next partner would be the best so far, and have to be measured.
        self._partners = np.random.default_rng(0).permutation(partners)
        self._sketches = self._sketch(self._partners)
        self._place[self._partners] = np.arange(len(partners))

    def nearest(self, asking: Integers) -> Partners:
        found = Partners(np.zeros(len(asking), np.int64), *np.full((2, len(asking)), np.inf))
        step = _BLOCK_BOUNDS // min(len(self._partners), _BLOCK_PARTNERS)
        clusters = (self._anchors, self._offsets, self.sizes)
        for first in range(0, len(asking), step):
            some = slice(first, first + step)
            # |x - y|² is the product of (-2x, 1, |x|²) and (y, |y|², 1).
            askers = self._sketch(asking[some])
            askers[:, :-2] *= -2
            askers[:, -2:] = askers[:, [-1, -2]]
            for start in range(0, len(self._partners), _BLOCK_PARTNERS):
                block = slice(start, start + _BLOCK_PARTNERS)
                bounds = askers @ self._sketches[block].T
                who = (asking[some], self._partners[block])
                best = (column[some] for column in found)
                improve_nearest(bounds, self._unit**-2, *who, *clusters, *best)
        return found

    def merge(self, kept: Integers, gone: Integers) -> None:
        """Join pairs of the partners."""
        apart = self._anchors[gone] - self._anchors[kept]
        apart += self._offsets[gone] - self._offsets[kept]
        self.sizes[kept] += self.sizes[gone]
        self._offsets[kept] += apart * (self.sizes[gone] / self.sizes[kept])[:, None]
        self.sizes[gone] = 0
        self._sketches[self._place[kept]] = self._sketch(kept)
        if np.count_nonzero(live := self.sizes[self._partners]) < 0.9 * len(live):
            self._partners, self._sketches = self._partners[live > 0], self._sketches[live > 0]
            self._place[self._partners] = np.arange(len(self._partners))

    def _sketch(self, clusters: Integers) -> NDArray[np.float32]:
        """(y, |y|², 1) in float32, with |y|² lowered by all that rounding could add to a bound."""
        centred = (self._anchors[clusters] - self._middle + self._offsets[clusters]) / self._unit
        margin = 4 * (centred.shape[1] + 8) * float(np.finfo(np.float32).eps)
        sketches = np.ones((len(clusters), centred.shape[1] + 2), np.float32)
        sketches[:, :-2] = centred
        sketches[:, -2] = np.einsum("ij,ij->i", centred, centred) * (1 - margin) - _UNDERFLOW
        return sketches
