"""The classical linkage methods, from distances, from rows, or through weighted prototypes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.clustering.distances import LIKE_EUCLIDEAN, as_points, from_squares, imported
from hsim_dist.clustering.neighbors import Sketcher
from hsim_dist.kernels.clustering import linking
from hsim_dist.kernels.clustering.distances import distances_among, group_means
from hsim_dist.kernels.clustering.linking import TIE, improve_nearest, linkage_of
from hsim_dist.kernels.compiling import read_only

# As an attribute of a tree: another order of the table's rows may give another tree.
ARBITRARY = ("ties", "arbitrary")
GINI_THRESHOLD = 0.3

_MOST_NAMED, _FEW_MERGES = 5, 500
_CHAIN_RULES = {
    "ward": linking.WARD,
    "average": linking.AVERAGE,
    "complete": linking.COMPLETE,
    "weighted": linking.WEIGHTED,
}
# The product for this many askers and one slab stays in the cache.
_SLAB, _ASKERS_IN_A_PRODUCT = 1024, 256
# A search for fewer askers would leave BLAS waiting on memory.
_FEWEST_ASKERS, _ASKERS_AT_A_TIME = 64, 4096
# Prototypes start at random rows, and move twice to the means of this many rows for each.
_STEPS, _ROWS_PER_CENTRE = 2, 20
# This is more than float32 can lose by rounding, in a table that is scaled to 1.
_ROUNDING = 1e-6


class Merged(NamedTuple):
    linkage: Floats
    # Whether a merge had a rival that was as near; None where the method cannot tell.
    met_tie: bool | None


class Distances(NamedTuple):
    """The distances among `rows`, which ascend, within those of n rows.

    `values` are condensed, or a flattened square matrix, in which a row is quicker to read.
    """

    values: Floats
    n: int
    rows: Integers

    def gathered(self) -> Floats:
        """Give them condensed. The array may be shared, and must not be changed."""
        if len(self.values) == len(self.rows) * (len(self.rows) - 1) // 2:
            return self.values
        return distances_among(*self)

    def reversed(self) -> "Distances":
        """Give those of the same rows from last to first."""
        condensed = distances_among(self.values, self.n, self.rows[::-1].copy())
        return Distances(condensed, len(self.rows), np.arange(len(self.rows)))


def link_distances(distances: Distances, method: str, sizes: Integers | None = None) -> Merged:
    """Link by the distances. `sizes` are the leaves' weights in average and Genie linkage."""
    sizes = np.ones(len(distances.rows), np.int64) if sizes is None else sizes
    if method in _CHAIN_RULES:
        pairs, heights, met_tie = linking.chain_merges(*distances, sizes, _CHAIN_RULES[method])
        heights = np.sqrt(heights) if method == "ward" else heights
        return Merged(sorted_linkage(pairs, heights), met_tie)
    if method in ("single", "genie"):
        return _along_edges(*linking.spanning_tree(*distances), method, sizes)
    condensed = distances.gathered()
    is_shared = condensed is distances.values
    linkage = imported("fastcluster").linkage(condensed, method, preserve_input=is_shared)
    return Merged(linkage, _tie_doubt(linkage[:, 2]))


def link_rows(values: Floats, method: str, distance: str, sizes: Integers | None = None) -> Merged:
    """Link in memory that grows only with the table. `sizes` are weights for Ward and Genie."""
    if method == "ward" and sizes is None and (distinct := _repeats(values)):
        linkage, met_tie = link_rows(distinct.centres, method, distance, distinct.sizes)
        return Merged(expanded(linkage, distinct.of_row), met_tie)
    sizes = np.ones(len(values), np.int64) if sizes is None else sizes
    if method == "ward":
        pairs, squares, met_tie = _ward_merges(values, sizes)
        return Merged(sorted_linkage(pairs, np.sqrt(squares)), met_tie)
    if method in ("single", "genie") and distance in LIKE_EUCLIDEAN:
        edges, squares = linking.euclidean_spanning_tree(as_points(values, distance).T.copy())
        return _along_edges(edges, from_squares(squares, distance), method, sizes)
    linkage = imported("fastcluster").linkage_vector(values, method, distance)
    return Merged(linkage, False if method == "single" else _tie_doubt(linkage[:, 2]))


def sorted_linkage(pairs: Integers, heights: Floats) -> Floats:
    """Make a linkage of merges that come in any order, but each after those within it."""
    order = np.argsort(heights, kind="stable")
    return linkage_of(pairs[order], heights[order])


def clade_keys(linkage: Floats, reverse: bool = False) -> list[int]:
    """Give a key for each clade above height 0, in the order of the merges.

    With `reverse`, the linkage is that of the rows from last to first.
    """
    keys = np.random.default_rng(0).integers(2**62, size=len(linkage) + 1).tolist()
    keys = keys[::-1] if reverse else keys
    for left, right in linkage[:, :2].astype(np.int64).tolist():
        keys.append(keys[left] + keys[right])
    return [keys[len(linkage) + 1 + merge] for merge in np.flatnonzero(linkage[:, 2] > 0)]


def tie_notice(names: Sequence[str]) -> str:
    """Word the warning for these trees, which ties made arbitrary."""
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED:,} more"
    return (
        f"Ties in the distances made the tree arbitrary for {listed}: some merges had a rival that "
        "was just as near, so another order of the rows may give another tree, even at cuts that "
        "are not marked as tied. Single linkage does not depend on ties."
    )


def _along_edges(edges: Integers, lengths: Floats, method: str, sizes: Integers) -> Merged:
    """Link along a minimum spanning tree, whose edges come in Prim's order."""
    if method == "single":
        # Joining each leaf to the one before it differs only in the order of tied merges, and is
        # what SciPy and fastcluster do.
        edges[1:, 0] = edges[:-1, 1]
        return Merged(sorted_linkage(edges, lengths), False)
    linkage = linkage_of(*linking.genie_merges(edges, lengths, sizes, GINI_THRESHOLD))
    return Merged(linkage, _tie_doubt(lengths))


def _tie_doubt(heights: Floats) -> bool | None:
    """Give None where ties may have mattered. In a large table, they also leave equal heights."""
    if len(heights) < _FEW_MERGES:
        return None
    positive = np.sort(heights[heights > 0])
    return None if (positive[1:] <= positive[:-1] * TIE).any() else False


class _Partners(NamedTuple):
    """For each asker: the nearest, Ward's cost of joining it, and the next cost if that ties."""

    nearest: Integers
    costs: Floats
    runners_up: Floats


class _Centroids:
    """Clusters known by their centroids and sizes, with a search for the nearest of `partners`.

    A centroid is one of the cluster's own rows plus an offset, so that two close clusters lose no
    digits however far they lie from the origin. The partners are kept in slabs along the table's
    widest column, and a slab that is too far away along it is skipped.
    """

    def __init__(self, rows: Floats, sizes: Integers, partners: Integers) -> None:
        self.sizes = sizes.astype(np.float64)
        self._anchors, self._offsets = read_only(rows), np.zeros(rows.shape)
        self._sketcher = sketcher = Sketcher(rows)
        self._axis = int(np.abs(sketcher.sample - sketcher.middle).mean(axis=0).argmax())
        self._place = np.zeros(len(rows), np.int64)
        self._arrange(partners, self._sketch(partners))

    def nearest(self, asking: Integers) -> _Partners:
        found = _Partners(np.zeros(len(asking), np.int64), *np.full((2, len(asking)), np.inf))
        for first in range(0, len(asking), _ASKERS_AT_A_TIME):
            some = slice(first, first + _ASKERS_AT_A_TIME)
            self._search(asking[some], _Partners._make(column[some] for column in found))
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

    def _search(self, asking: Integers, found: _Partners) -> None:
        """Look in each asker's own slab, and then in those that may hold something nearer."""
        askers, starts = self._sketch(asking), np.arange(0, len(self._partners), _SLAB)
        own, along = askers[:, self._axis].astype(np.float64), self._sketches[:, self._axis]
        lows, highs = np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)
        gaps = np.maximum(lows[:, None] - own, own - highs[:, None])
        askers, clusters = Sketcher.as_askers(askers), (self._anchors, self._offsets, self.sizes)
        unit = self._sketcher.unit

        def look_in(is_wanted: Flags, use_hints: bool) -> None:
            for number in np.flatnonzero(is_wanted.any(axis=1)).tolist():
                slab = slice(number * _SLAB, (number + 1) * _SLAB)
                wanting, among = np.flatnonzero(is_wanted[number]), self._partners[slab]
                for first in range(0, len(wanting), _ASKERS_IN_A_PRODUCT):
                    some = wanting[first : first + _ASKERS_IN_A_PRODUCT]
                    bounds = askers[some] @ self._sketches[slab].T
                    hints = bounds.argmin(axis=1) if use_hints else some[:0]
                    improve_nearest(bounds, unit**-2, hints, asking, some, among, *clusters, *found)

        is_own = gaps.argmin(axis=0) == np.arange(len(starts))[:, None]
        look_in(is_own, use_hints=True)
        # Ward's cost is never below the squared distance.
        is_near = ((gaps - _ROUNDING).clip(0) * unit) ** 2 <= found.costs
        look_in(is_near & ~is_own, use_hints=False)

    def _sketch(self, clusters: Integers) -> NDArray[np.float32]:
        centred = self._anchors[clusters] - self._sketcher.middle + self._offsets[clusters]
        return self._sketcher.sketch(centred / self._sketcher.unit)


def _ward_merges(rows: Floats, sizes: Integers) -> tuple[Integers, Floats, bool]:
    """Give a leaf from each side of every merge, the squared heights, and whether one had a rival.

    Each round merges all reciprocal nearest neighbours. A merged cluster is never nearer to a third
    than the nearer of its halves was, so a cluster keeps its neighbour until that one merges.
    """
    n = len(rows)
    live = np.arange(n)
    clusters = _Centroids(rows, sizes, live)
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


def _repeats(points: Floats) -> Prototypes | None:
    """Give the distinct rows as prototypes where most rows repeat, which would slow the search."""
    most = len(points) // 2
    if len(np.unique(points[:, 0])) > most:
        return None
    centres, of_row, sizes = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    return Prototypes(centres, sizes, of_row.ravel()) if 1 < len(centres) <= most else None


def _around(points: Floats, centres: Floats) -> Prototypes:
    """Give each point to the nearest centre."""
    count, total = len(centres), len(centres) + len(points)
    space = _Centroids(
        np.concatenate([centres, points]), np.ones(total, np.int64), np.arange(count)
    )
    nearest = space.nearest(np.arange(count, total)).nearest
    # Rows that coincide must share a centre, even where several centres coincide with them.
    alike = np.unique(centres, axis=0, return_inverse=True)[1].ravel()
    _, of_row, sizes = np.unique(alike[nearest], return_inverse=True, return_counts=True)
    return Prototypes(group_means(points, of_row, len(sizes)), sizes, of_row)
