"""Clusters known by their centroids and sizes, and a fast, exact search for the nearest.

Partners are kept in slabs along the table's widest column, and a slab that is too far away along it
is skipped. In the others, a float32 BLAS product rules out nearly all partners, with a margin for
its worst rounding. The few that are left are measured in float64 in a fixed order, so the answer is
the same with any BLAS.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.arguments import read_only
from hsim_dist.kernels.nearest import improve_nearest

# The product for this many askers and one slab stays in the cache.
_SLAB, _ASKERS_IN_A_PRODUCT = 1024, 256
_ASKERS_AT_A_TIME = 4096
_ROWS_TO_SAMPLE = 1000
# More than float32 can lose by rounding and by underflow, in a table that is scaled to 1.
_ROUNDING, _UNDERFLOW = 1e-6, 1e-30


class Partners(NamedTuple):
    """For each asker: the nearest, Ward's cost of joining it, and the next cost if that ties."""

    nearest: Integers
    costs: Floats
    runners_up: Floats


class Centroids:
    """A centroid is one of the cluster's own rows plus an offset, so that two close clusters lose
    no digits however far they lie from the origin. The nearest is sought among `partners`."""

    def __init__(self, rows: Floats, sizes: Integers, partners: Integers) -> None:
        self.sizes = sizes.astype(np.float64)
        self._anchors, self._offsets = read_only(rows), np.zeros(rows.shape)
        sample = rows[:: -(-len(rows) // _ROWS_TO_SAMPLE)]
        self._middle = np.median(sample, axis=0)
        extent = np.abs([rows.min(axis=0), rows.max(axis=0)] - self._middle).max()
        if not extent < 1e140:
            raise FloatingPointError("squared distances would overflow")
        self._unit = max(float(extent), 1e-140)
        self._axis = int(np.abs(sample - self._middle).mean(axis=0).argmax())
        self._place = np.zeros(len(rows), np.int64)
        self._arrange(partners, self._sketch(partners))

    def nearest(self, asking: Integers) -> Partners:
        found = Partners(np.zeros(len(asking), np.int64), *np.full((2, len(asking)), np.inf))
        for first in range(0, len(asking), _ASKERS_AT_A_TIME):
            some = slice(first, first + _ASKERS_AT_A_TIME)
            self._search(asking[some], Partners._make(column[some] for column in found))
        return found

    def merge(self, kept: Integers, gone: Integers) -> None:
        """Join pairs of the partners."""
        apart = self._anchors[gone] - self._anchors[kept]
        apart += self._offsets[gone] - self._offsets[kept]
        self.sizes[kept] += self.sizes[gone]
        self._offsets[kept] += apart * (self.sizes[gone] / self.sizes[kept])[:, None]
        self.sizes[gone] = 0
        self._sketches[self._place[kept]] = self._sketch(kept)
        is_live = self.sizes[self._partners] > 0
        if np.count_nonzero(is_live) < 0.85 * len(is_live):
            self._arrange(self._partners[is_live], self._sketches[is_live])

    def _arrange(self, partners: Integers, sketches: NDArray[np.float32]) -> None:
        order = np.argsort(sketches[:, self._axis])
        self._partners, self._sketches = partners[order], sketches[order]
        self._place[self._partners] = np.arange(len(partners))

    def _search(self, asking: Integers, found: Partners) -> None:
        """First in each asker's own slab, then in those that may hold something nearer."""
        askers, starts = self._sketch(asking), np.arange(0, len(self._partners), _SLAB)
        own, along = askers[:, self._axis].astype(np.float64), self._sketches[:, self._axis]
        lows, highs = np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)
        gaps = np.maximum(lows[:, None] - own, own - highs[:, None])
        is_own = gaps.argmin(axis=0) == np.arange(len(starts))[:, None]
        # |x - y|² is the product of (-2x, 1, |x|²) and (y, |y|², 1).
        askers[:, :-2] *= -2
        askers[:, -2:] = askers[:, [-1, -2]]
        self._search_slabs(asking, askers, is_own, found, use_hints=True)
        # Ward's cost is never below the squared distance.
        is_near = ((gaps - _ROUNDING).clip(0) * self._unit) ** 2 <= found.costs
        self._search_slabs(asking, askers, is_near & ~is_own, found, use_hints=False)

    def _search_slabs(
        self,
        asking: Integers,
        askers: NDArray[np.float32],
        is_wanted: Flags,
        found: Partners,
        use_hints: bool,
    ) -> None:
        """`is_wanted` has a row for each slab, and a column for each asker."""
        clusters = (self._anchors, self._offsets, self.sizes)
        for number in np.flatnonzero(is_wanted.any(axis=1)).tolist():
            slab = slice(number * _SLAB, (number + 1) * _SLAB)
            wanting, among = np.flatnonzero(is_wanted[number]), self._partners[slab]
            for first in range(0, len(wanting), _ASKERS_IN_A_PRODUCT):
                places = wanting[first : first + _ASKERS_IN_A_PRODUCT]
                bounds = askers[places] @ self._sketches[slab].T
                hints = bounds.argmin(axis=1) if use_hints else places[:0]
                improve_nearest(
                    bounds, self._unit**-2, hints, asking, places, among, *clusters, *found
                )

    def _sketch(self, clusters: Integers) -> NDArray[np.float32]:
        """(y, |y|², 1) in float32, with |y|² lowered by all that rounding could add to a bound."""
        centred = (self._anchors[clusters] - self._middle + self._offsets[clusters]) / self._unit
        margin = 4 * (centred.shape[1] + 8) * float(np.finfo(np.float32).eps)
        sketches = np.ones((len(clusters), centred.shape[1] + 2), np.float32)
        sketches[:, :-2] = centred
        sketches[:, -2] = np.einsum("ij,ij->i", centred, centred) * (1 - margin) - _UNDERFLOW
        return sketches
