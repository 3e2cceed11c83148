"""The nearest neighbours of a table's rows, found once for all the replicates that draw rows.

Rows that repeat one another are a single node, so that they never fill each other's lists.
"""

import hashlib
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.clustering.distances import (
    LIKE_EUCLIDEAN,
    as_points,
    checked_values,
    distances_between,
    from_squares,
)
from hsim_dist.clustering.table import Table, pairs_at
from hsim_dist.kernels.clustering.distances import group_means
from hsim_dist.kernels.clustering.graphs import first_drawn, offer_candidates
from hsim_dist.kernels.compiling import read_only

# Above this many points, each looks for its neighbours in the nearest cells only.
MOST_ROWS_EXACT, PROBED_CELLS = 200_000, 100
# A replicate that draws 63% of the rows finds its neighbours among three times as many.
SURPLUS = 3

_ROWS_PER_CELL, _SAMPLE_PER_CELL, _K_MEANS_STEPS = 1000, 40, 4
_ROWS_PER_PART, _MOST_PARTS, _ROWS_TO_SAMPLE = 8192, 64, 1000
# A product of this many values stays in the cache, and a block of this many takes 64 MB.
_PRODUCT, _BLOCK = 2**17, 2**23
# The weights of edges come from sums of distances, which must not overflow.
_LONGEST = 1e300
# This is more than float32 can lose by underflow, in a table that is scaled to 1.
_UNDERFLOW = 1e-30


class Neighbors(NamedTuple):
    """For each of some nodes: the nearest other nodes, nearest first, and how far they are."""

    nodes: Indices
    lengths: Floats


def part_count(rows: int) -> int:
    """Give the number of parts in which the search of a table can be shared out."""
    return min(max(rows // _ROWS_PER_PART, 1), _MOST_PARTS)


class Search:
    """Finds neighbours among the distinct rows of a table. Threads may share it.

    `rows` has the table's first row for each node, and `node_of` the node of each row. With
    `kept`, that many neighbours of every node are found once, and draws read theirs among them.
    """

    def __init__(self, table: Table, distance: str, who: str, kept: int = 0) -> None:
        self.table, self.distance, self._who = table, distance, who
        checked_values(table, table.whole, distance, who)
        has_points = distance in LIKE_EUCLIDEAN and not table.has_gaps
        points = as_points(table.values, distance) if has_points else None
        self.rows, self.node_of = _distinct_rows(table, distance, points)
        has_repeats = len(self.rows) < table.rows
        self.points = points[self.rows] if points is not None and has_repeats else points
        self._count = min(kept, len(self.rows) - 1)
        self._kept: Neighbors | None = None
        self._cells: _Cells | None = None
        self._lock = threading.RLock()

    def part(self, number: int) -> Neighbors:
        """Find the neighbours to keep for one of the parts of the nodes."""
        nodes = np.arange(len(self.rows))
        some = np.array_split(nodes, part_count(self.table.rows))[number]
        return self.nearest(some, np.ones(len(nodes), bool), self._count)

    def keep(self, read_part: Callable[[int], Mapping[str, Any]]) -> Neighbors:
        """Gather the parts, unless that is done already."""
        with self._lock:
            if self._kept is None:
                kept, filled = _blank(len(self.rows), self._count), 0
                for part in map(read_part, range(part_count(self.table.rows))):
                    some = slice(filled, filled := filled + len(part["nodes"]))
                    kept.nodes[some], kept.lengths[some] = part["nodes"], part["lengths"]
                self._kept = kept
            return self._kept

    def nodes_of(self, rows: Integers) -> tuple[Integers, Integers]:
        """Give the nodes of these rows, ascending, and the place of each row's node among them."""
        if len(self.rows) == self.table.rows:
            return rows, np.arange(len(rows))
        return np.unique(self.node_of[rows], return_inverse=True)

    def among(self, nodes: Integers, count: int) -> Neighbors:
        """Give the neighbours of these ascending nodes among themselves, by their places."""
        place_of = np.full(len(self.rows), -1, np.int32)
        place_of[nodes] = np.arange(len(nodes))
        count = min(count, len(nodes) - 1)
        found = Neighbors(np.empty((len(nodes), count), np.uint32), np.empty((len(nodes), count)))
        lacking = np.arange(len(nodes))
        if self._count:
            kept = self.keep(lambda number: self.part(number)._asdict())
            first_drawn(*kept, nodes, place_of, *found)
            lacking = np.flatnonzero(found.lengths[:, -1] < 0)
        if len(lacking):
            again = self.nearest(nodes[lacking], place_of >= 0, count)
            found.nodes[lacking], found.lengths[lacking] = place_of[again.nodes], again.lengths
        return found

    def nearest(self, queries: Integers, is_candidate: Flags, count: int) -> Neighbors:
        """Search for the neighbours of some nodes, among candidates that include them."""
        found = _blank(len(queries), count)
        if not count or not len(queries):
            return found
        if self.points is None:
            search, step = self._measure_all, max(_BLOCK // 4 // int(is_candidate.sum()), 256)
        else:
            with self._lock:
                self._cells = self._cells or _Cells(self.points)
            search, step = self._cells.search, self._cells.step
        for first in range(0, len(queries), step):
            some = slice(first, first + step)
            search(queries[some], is_candidate, Neighbors(found.nodes[some], found.lengths[some]))
        if self.points is not None:
            from_squares(found.lengths, self.distance)
        return found

    def _measure_all(self, queries: Integers, is_candidate: Flags, found: Neighbors) -> None:
        count, candidates = found.nodes.shape[1], np.flatnonzero(is_candidate)
        rows = self.rows[queries], self.rows[candidates]
        lengths = distances_between(self.table, *rows, self.distance, self._who)
        if not lengths.max() < _LONGEST:
            raise FloatingPointError
        lengths[queries[:, None] == candidates] = np.inf
        query, near = np.nonzero(lengths <= np.partition(lengths, count - 1)[:, count - 1, None])
        # The sort is stable, so the lower number comes first among equals.
        order = np.lexsort([lengths[query, near], query])
        best = order[np.searchsorted(query, np.arange(len(queries)))[:, None] + np.arange(count)]
        found.nodes[:], found.lengths[:] = candidates[near[best]], lengths[query[best], near[best]]


class Sketcher:
    """Makes sketches of points, whose products are safely below their squared distances.

    A sketch is (y, |y|², 1) in single precision, for the point y in a table that is scaled to 1.
    A BLAS product of sketches rules out nearly all points in a search. The few that are left are
    measured in double precision in a fixed order, so the answer is the same with any BLAS.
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


class _Cells:
    """Points in the cells of a rough k-means, for a search that skips the cells that are too far.

    The cells never show in the answer of an exact search.
    """

    def __init__(self, points: Floats) -> None:
        self._points, self._sketcher = read_only(points), Sketcher(points)
        self._centres = self._k_means(max(len(points) // _ROWS_PER_CELL, 1))
        self._apart = [np.linalg.norm(self._centres - each, axis=1) for each in self._centres]
        self._sketches = np.empty((len(points), points.shape[1] + 2), np.float32)
        self._cell_of = cell_of = np.empty(len(points), np.int64)
        self.step = max(_BLOCK // max(len(self._centres), points.shape[1]), 1)
        for first in range(0, len(points), self.step):
            some = slice(first, first + self.step)
            scaled = self._sketcher.scaled(points[some])
            self._sketches[some] = self._sketcher.sketch(scaled)
            cell_of[some] = _remoteness(scaled, self._centres).argmin(axis=0)
        ends = np.bincount(cell_of, minlength=len(self._centres)).cumsum()
        self._members = np.split(np.argsort(cell_of, kind="stable"), ends[:-1])

    def search(self, queries: Integers, is_candidate: Flags, found: Neighbors) -> None:
        """Look in each query's own cell, and then in those that may hold something nearer.

        That fills in the neighbours of up to `step` queries, with their squared distances.
        """
        own, unit, count = self._cell_of[queries], self._sketcher.unit, found.nodes.shape[1]
        askers, points = self._sketcher.as_askers(self._sketches[queries]), self._points

        def offer(cell: int, places: Integers) -> None:
            members = self._members[cell][is_candidate[self._members[cell]]]
            sketches = self._sketches[members].T.copy()
            step = max(_PRODUCT // (len(members) + 1), 64)
            for first in range(0, len(places), step):
                some = places[first : first + step]
                bounds, limits = askers[some] @ sketches, np.full(len(some), np.inf)
                if own[some[0]] == cell and len(members) > count:
                    limits = self._sketcher.slack(askers[some, -1] + sketches[-2].max())
                    limits += np.partition(bounds, count)[:, count]
                offer_candidates(bounds, unit**-2, limits, some, queries, members, points, *found)

        for cell in np.unique(own).tolist():
            offer(cell, np.flatnonzero(own == cell))

        # A point of another cell lies beyond the plane that is midway between the two centres.
        gaps = _remoteness(self._sketcher.scaled(points[queries]), self._centres)
        gaps -= gaps[own, np.arange(len(own))] + 1e-14 * (points.shape[1] + 8) ** 2
        if len(points) > MOST_ROWS_EXACT:
            is_far = gaps > np.partition(gaps, PROBED_CELLS, axis=0)[PROBED_CELLS]
            gaps[is_far & (found.lengths[:, -1] < np.inf)] = np.inf
        for cell, (to_plane, apart) in enumerate(zip(gaps, self._apart, strict=True)):
            reach = np.sqrt(found.lengths[:, -1]) * (2.000001 / unit)
            places = np.flatnonzero((to_plane <= reach * (apart[own] + 1e-30)) & (own != cell))
            if len(places):
                offer(cell, places)

    def _k_means(self, count: int) -> Floats:
        shuffled = np.random.default_rng(0).permutation(len(self._points))
        sample = self._sketcher.scaled(self._points[shuffled[: count * _SAMPLE_PER_CELL]])
        centres = sample[:count]
        for _ in range(_K_MEANS_STEPS):
            blocks = np.array_split(sample, len(sample) * count // _BLOCK + 1)
            cells = np.concatenate([_remoteness(block, centres).argmin(axis=0) for block in blocks])
            means = group_means(sample, cells, count)
            centres = np.where(np.isnan(means), centres, means)
        return centres


def _remoteness(points: Floats, centres: Floats) -> Floats:
    """Give the squared distances by centre and point, less the point's own squared length."""
    squares: Floats = (-2 * centres) @ points.T
    squares += np.einsum("ij,ij->i", centres, centres)[:, None]
    return squares


def _blank(nodes: int, count: int) -> Neighbors:
    return Neighbors(np.zeros((nodes, count), np.uint32), np.full((nodes, count), np.inf))


def _distinct_rows(table: Table, distance: str, points: Floats | None) -> tuple[Integers, Integers]:
    """Give the first of each set of equal rows, and the number of each row's set."""
    every = np.arange(table.rows)
    if table.precomputed:
        # A distance of 0 makes no repeat by itself, as with an overlap or a rounded distance.
        first, first_with = every.copy(), dict[bytes, int]()
        for row in np.unique(pairs_at(np.flatnonzero(table.values == 0), table.rows)).tolist():
            lengths = distances_between(table, every[row : row + 1], every, distance, "")
            first[row] = first_with.setdefault(hashlib.sha256((lengths + 0.0).data).digest(), row)
    else:
        values = table.values if points is None else points
        if distance != "jaccard" and len(np.unique(values.sum(axis=1))) == table.rows:
            return every, every
        # Adding zero turns -0 into 0.
        values = np.ascontiguousarray(values != 0 if distance == "jaccard" else values + 0.0)
        whole_rows = values.view(f"V{values[0].nbytes}").ravel()
        _, firsts, sets = np.unique(whole_rows, return_index=True, return_inverse=True)
        first = firsts[sets]
    return np.unique(first, return_inverse=True)
