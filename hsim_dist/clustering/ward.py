"""Ward linkage of large tables: exactly in linear memory, or through weighted prototypes.

Both search for the nearest of many points. A BLAS product in single precision rules out nearly all
of them, with a margin for its worst rounding. The few that are left are measured in double
precision in a fixed order, so the answer is the same with any BLAS.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.clustering.distances import add_by_group
from hsim_dist.kernels.clustering.linking import TIE, improve_nearest, linkage_of
from hsim_dist.kernels.compiling import read_only

# The product for this many askers and one slab stays in the cache.
_SLAB, _ASKERS_IN_A_PRODUCT = 1024, 256
_ASKERS_AT_A_TIME = 4096
_ROWS_TO_SAMPLE = 1000
# A search for fewer askers would leave BLAS waiting on memory.
_FEWEST_ASKERS = 64
# Prototypes start at random rows, and move twice to the means of this many rows for each.
_STEPS, _ROWS_PER_CENTRE = 2, 20
# These are more than float32 can lose by rounding and by underflow, in a table that is scaled to 1.
_ROUNDING, _UNDERFLOW = 1e-6, 1e-30


class Partners(NamedTuple):
    """For each asker: the nearest, Ward's cost of joining it, and the next cost if that ties."""

    nearest: Integers
    costs: Floats
    runners_up: Floats


class Sketcher:
    """Makes sketches of points, whose products are safely below their squared distances.

    A sketch is (y, |y|², 1) in single precision, for the point y in a table that is scaled to 1.
    """

    def __init__(self, points: Floats) -> None:
        self.sample = points[:: -(-len(points) // _ROWS_TO_SAMPLE)]
        self.middle = np.median(self.sample, axis=0)
        extent = np.abs([points.min(axis=0), points.max(axis=0)] - self.middle).max()
        if not extent < 1e140:
            raise FloatingPointError("squared distances would overflow")
        self.unit = max(float(extent), 1e-140)
        self._margin = 4 * (points.shape[1] + 8) * float(np.finfo(np.float32).eps)

    def scaled(self, points: Floats) -> Floats:
        scaled: Floats = (points - self.middle) / self.unit
        return scaled

    def sketch(self, scaled: Floats) -> NDArray[np.float32]:
        """Sketch scaled points, with |y|² lowered by all that rounding could add to a product."""
        sketches = np.ones((len(scaled), scaled.shape[1] + 2), np.float32)
        sketches[:, :-2] = scaled
        sketches[:, -2] = np.einsum("ij,ij->i", scaled, scaled) * (1 - self._margin) - _UNDERFLOW
        return sketches

    def slack(self, squares: NDArray[np.float32]) -> Floats:
        """Give the most by which a product falls short, from the sum of the two sketches' |y|²."""
        factor = 2 * self._margin / (1 - self._margin) if self._margin < 0.5 else 1e30
        return factor * (np.abs(squares, dtype=np.float64) + 4 * _UNDERFLOW) + 4 * _UNDERFLOW

    @staticmethod
    def as_askers(sketches: NDArray[np.float32]) -> NDArray[np.float32]:
        """Turn sketches into (-2x, 1, |x|²), whose product with that of y is |x - y|²."""
        return np.column_stack([-2 * sketches[:, :-2], sketches[:, -1], sketches[:, -2]])


class Centroids:
    """Clusters known by their centroids and sizes, with a search for the nearest of `partners`.

    A centroid is one of the cluster's own rows plus an offset, so that two close clusters lose no
    digits however far they lie from the origin. The partners are kept in slabs along the table's
    widest column, and a slab that is too far away along it is skipped.
    """

    def __init__(self, rows: Floats, sizes: Integers, partners: Integers) -> None:
        self.sizes = sizes.astype(np.float64)
        self._anchors, self._offsets = read_only(rows), np.zeros(rows.shape)
        self._sketcher = sketcher = Sketcher(rows)
        self._unit = sketcher.unit
        self._axis = int(np.abs(sketcher.sample - sketcher.middle).mean(axis=0).argmax())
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
        """Look in each asker's own slab, and then in those that may hold something nearer."""
        askers, starts = self._sketch(asking), np.arange(0, len(self._partners), _SLAB)
        own, along = askers[:, self._axis].astype(np.float64), self._sketches[:, self._axis]
        lows, highs = np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)
        gaps = np.maximum(lows[:, None] - own, own - highs[:, None])
        is_own = gaps.argmin(axis=0) == np.arange(len(starts))[:, None]
        askers = Sketcher.as_askers(askers)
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
        centred = self._anchors[clusters] - self._sketcher.middle + self._offsets[clusters]
        return self._sketcher.sketch(centred / self._unit)


def ward_merges(rows: Floats, sizes: Integers) -> tuple[Integers, Floats, bool]:
    """Give a leaf from each side of every merge, the squared heights, and whether one had a rival.

    Each round merges all reciprocal nearest neighbours. A merged cluster is never nearer to a third
    than the nearer of its halves was, so a cluster keeps its neighbour until that one merges.
    """
    n = len(rows)
    live = np.arange(n)
    clusters = Centroids(rows, sizes, live)
    nearest, costs, runners_up = np.zeros(n, np.int64), np.zeros(n), np.zeros(n)
    known, asking = np.zeros(n, bool), live
    pairs, heights, met_tie = [], [], False
    while len(live) > 1:
        nearest[asking], costs[asking], runners_up[asking] = clusters.nearest(asking)
        known[asking] = True
        ready = live[known[live]]
        partner = nearest[ready]
        kept = ready[known[partner] & (nearest[partner] == ready) & (ready < partner)]
        gone = nearest[kept]
        rival = np.minimum(runners_up[kept], runners_up[gone])
        met_tie |= bool(((rival <= costs[kept] * TIE) & (costs[kept] > 0)).any())
        pairs.append(np.column_stack([kept, gone]))
        heights.append(costs[kept])
        clusters.merge(kept, gone)

        merged = np.zeros(n, bool)
        merged[kept] = merged[gone] = True
        known[ready[merged[partner]]] = False
        live = live[clusters.sizes[live] > 0]
        asking = _next_askers(live, known, nearest, costs)
        if not len(asking) and not len(kept):
            asking = live  # rounding left old neighbours pointing in a circle
    return np.concatenate(pairs), np.concatenate(heights), met_tie


def _next_askers(live: Integers, known: Flags, nearest: Integers, costs: Floats) -> Integers:
    """Choose those that another cluster waits for, and the few with the lowest former costs.

    In many dimensions most clusters can share one neighbour. To search again for all of them
    whenever it merges would take cubic time.
    """
    unknown = live[~known[live]]
    wanted = np.zeros(len(known), bool)
    wanted[nearest[live[known[live]]]] = True
    count = max(_FEWEST_ASKERS, len(unknown) // 64)
    if len(unknown) <= count:
        return unknown
    cheap = unknown[costs[unknown] <= np.partition(costs[unknown], count)[count]]
    wanted[cheap[: 2 * count]] = True
    return unknown[wanted[unknown]]


class Prototypes(NamedTuple):
    """`centres` are the means of the rows that each has. None is empty."""

    centres: Floats
    sizes: Integers
    of_row: Integers


def expanded(linkage: Floats, group_of: Integers) -> Floats:
    """Turn a linkage of groups of rows into one of the rows. A group's rows join at height 0."""
    rows, sizes = np.argsort(group_of, kind="stable"), np.bincount(group_of)
    firsts = np.cumsum(sizes) - sizes
    within = np.delete(np.column_stack([np.roll(rows, 1), rows]), firsts, axis=0)
    pairs = np.concatenate([within, rows[firsts][leaf_pairs(linkage)]])
    return linkage_of(pairs, np.concatenate([np.zeros(len(within)), linkage[:, 2]]))


def leaf_pairs(linkage: Floats) -> Integers:
    """Give a leaf from each side of every merge."""
    n, sides = len(linkage) + 1, linkage[:, :2].astype(np.int64)
    below = np.concatenate([np.arange(n), sides[:, 0]])
    while below.max() >= n:
        below = below[below]
    return below[sides]


def prototypes_of(points: Floats, count: int, seed: int) -> Prototypes:
    """Choose at most `count` prototypes, by a few steps of k-means."""
    shuffled = np.random.default_rng(seed).permutation(len(points))
    centres, some = points[shuffled[:count]], points[shuffled[: count * _ROWS_PER_CENTRE]]
    for _ in range(_STEPS):
        centres = _around(some, centres).centres
    return _around(points, centres)


def distinct_rows(points: Floats) -> Prototypes | None:
    """Give the distinct rows as prototypes where most rows repeat, which would slow the search."""
    most = len(points) // 2
    if len(np.unique(points[:, 0])) > most:
        return None
    centres, of_row, sizes = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    return Prototypes(centres, sizes, of_row.ravel()) if 1 < len(centres) <= most else None


def _around(points: Floats, centres: Floats) -> Prototypes:
    """Give each point to the nearest centre."""
    count, total = len(centres), len(centres) + len(points)
    space = Centroids(np.concatenate([centres, points]), np.ones(total, np.int64), np.arange(count))
    nearest = space.nearest(np.arange(count, total)).nearest
    # Rows that coincide must share a centre, even where several centres coincide with them.
    alike = np.unique(centres, axis=0, return_inverse=True)[1].ravel()
    _, of_row, sizes = np.unique(alike[nearest], return_inverse=True, return_counts=True)
    return Prototypes(group_means(points, of_row, len(sizes)), sizes, of_row)


def group_means(
    points: Floats, groups: Integers, count: int, rows: Integers | None = None
) -> Floats:
    """Average the points, or these rows of them, by group. An empty group gets NaN."""
    sums = np.zeros((count, points.shape[1]))
    add_by_group(read_only(points), np.arange(len(points)) if rows is None else rows, groups, sums)
    with np.errstate(invalid="ignore"):
        return sums / np.bincount(groups, minlength=count)[:, None]
