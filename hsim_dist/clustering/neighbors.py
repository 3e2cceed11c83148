"""The nearest neighbours of a table's rows, found once for all the replicates that draw rows.

Rows that repeat one another are a single node, so that they never fill each other's lists.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.clustering.distances import (
    LIKE_EUCLIDEAN,
    as_points,
    distances_between,
    from_squares,
    refuse_undefined_rows,
)
from hsim_dist.clustering.table import Table, pairs_at
from hsim_dist.clustering.ward import Sketcher, group_means
from hsim_dist.kernels.clustering.graphs import first_drawn, offer_candidates
from hsim_dist.kernels.compiling import read_only

# Above this many points, each looks for its neighbours in the nearest cells only.
MOST_ROWS_EXACT, PROBED_CELLS = 200_000, 100
# A replicate that draws 63% of the rows finds its neighbours among three times as many.
SURPLUS = 3

_ROWS_PER_CELL, _SAMPLE_PER_CELL, _K_MEANS_STEPS = 1000, 40, 4
_ROWS_PER_PART, _MOST_PARTS = 8192, 64
# A product of this many values stays in the cache, and a block of this many takes 64 MB.
_PRODUCT, _BLOCK = 2**17, 2**23
# The weights of edges come from sums of distances, which must not overflow.
_LONGEST = 1e300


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
        refuse_undefined_rows(table, table.whole, table.values, distance, who)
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
            self._measure_all(queries, np.flatnonzero(is_candidate), found)
            return found
        with self._lock:
            self._cells = self._cells or _Cells(self.points)
        self._cells.search(queries, is_candidate, found)
        from_squares(found.lengths, self.distance)
        return found

    def _measure_all(self, queries: Integers, candidates: Integers, found: Neighbors) -> None:
        count, step = found.nodes.shape[1], max(_BLOCK // 4 // len(candidates), 256)
        for first in range(0, len(queries), step):
            some = queries[first : first + step]
            rows = self.rows[some], self.rows[candidates]
            lengths = distances_between(self.table, *rows, self.distance, self._who)
            if not lengths.max() < _LONGEST:
                raise FloatingPointError
            lengths[np.arange(len(some)), np.searchsorted(candidates, some)] = np.inf
            farthest = np.partition(lengths, count - 1)[:, count - 1, None]
            query, near = np.nonzero(lengths <= farthest)
            # The sort is stable, so the lower number comes first among equals.
            order = np.lexsort([lengths[query, near], query])
            best = order[np.searchsorted(query, np.arange(len(some)))[:, None] + np.arange(count)]
            found.nodes[first : first + step] = candidates[near[best]]
            found.lengths[first : first + step] = lengths[query[best], near[best]]


class _Cells:
    """Points in the cells of a rough k-means, for a search that skips the cells that are too far.

    In the other cells, a product in single precision rules out nearly all points, and the rest are
    measured in double precision. So neither the cells nor the BLAS library show in an exact search.
    """

    def __init__(self, points: Floats) -> None:
        self._points, self._sketcher = read_only(points), Sketcher(points)
        self._centres = self._k_means(max(len(points) // _ROWS_PER_CELL, 1))
        self._apart = [np.linalg.norm(self._centres - each, axis=1) for each in self._centres]
        self._sketches = np.empty((len(points), points.shape[1] + 2), np.float32)
        cell_of = np.empty(len(points), np.int64)
        self._step = max(_BLOCK // max(len(self._centres), points.shape[1]), 1)
        for first in range(0, len(points), self._step):
            some = slice(first, first + self._step)
            scaled = self._sketcher.scaled(points[some])
            self._sketches[some] = self._sketcher.sketch(scaled)
            cell_of[some] = _remoteness(scaled, self._centres).argmin(axis=0)
        ends = np.bincount(cell_of, minlength=len(self._centres)).cumsum()
        self._members = np.split(np.argsort(cell_of, kind="stable"), ends[:-1])
        self._cell_of = cell_of

    def search(self, queries: Integers, is_candidate: Flags, found: Neighbors) -> None:
        """Fill in the queries' neighbours, with their squared distances."""
        for first in range(0, len(queries), self._step):
            some = slice(first, first + self._step)
            lists = Neighbors(found.nodes[some], found.lengths[some])
            self._search_block(queries[some], is_candidate, lists)

    def _search_block(self, queries: Integers, is_candidate: Flags, found: Neighbors) -> None:
        """Look in each query's own cell, and then in those that may hold something nearer."""
        own, unit = self._cell_of[queries], self._sketcher.unit
        askers = self._sketcher.as_askers(self._sketches[queries])
        for cell in np.unique(own).tolist():
            self._offer(cell, np.flatnonzero(own == cell), queries, askers, is_candidate, found)

        # A point of another cell lies beyond the plane that is midway between the two centres.
        gaps = _remoteness(self._sketcher.scaled(self._points[queries]), self._centres)
        gaps -= gaps[own, np.arange(len(own))] + 1e-14 * (self._points.shape[1] + 8) ** 2
        if len(self._points) > MOST_ROWS_EXACT:
            is_far = gaps > np.partition(gaps, PROBED_CELLS, axis=0)[PROBED_CELLS]
            gaps[is_far & (found.lengths[:, -1] < np.inf)] = np.inf
        for cell, (to_plane, apart) in enumerate(zip(gaps, self._apart, strict=True)):
            reach = np.sqrt(found.lengths[:, -1]) * (2.000001 / unit)
            places = np.flatnonzero((to_plane <= reach * (apart[own] + 1e-30)) & (own != cell))
            if len(places):
                self._offer(cell, places, queries, askers, is_candidate, found)

    def _offer(
        self,
        cell: int,
        places: Integers,
        queries: Integers,
        askers: NDArray[np.float32],
        is_candidate: Flags,
        found: Neighbors,
    ) -> None:
        members = self._members[cell][is_candidate[self._members[cell]]]
        sketches, count = self._sketches[members].T.copy(), found.nodes.shape[1]
        scale, step = self._sketcher.unit**-2, max(_PRODUCT // (len(members) + 1), 64)
        for first in range(0, len(places), step):
            some = places[first : first + step]
            bounds, ceilings = askers[some] @ sketches, np.full(len(some), np.inf)
            if self._cell_of[queries[some[0]]] == cell and len(members) > count:
                ceilings = self._sketcher.slack(askers[some, -1] + sketches[-2].max())
                ceilings += np.partition(bounds, count)[:, count]
            offer_candidates(bounds, scale, ceilings, some, queries, members, self._points, *found)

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
        first = every.copy()
        earlier, later = pairs_at(np.flatnonzero(table.values == 0), table.rows)
        np.minimum.at(first, later, earlier)
        while (first[first] != first).any():
            first = first[first]
    else:
        values = table.values if points is None else points
        if distance != "jaccard" and len(np.unique(values.sum(axis=1))) == table.rows:
            return every, every
        # Adding zero turns -0 into 0.
        values = np.ascontiguousarray(values != 0 if distance == "jaccard" else values + 0.0)
        whole_rows = values.view(f"V{values[0].nbytes}").ravel()
        _, firsts, sets = np.unique(whole_rows, return_index=True, return_inverse=True)
        first = firsts[sets]
    rows, node_of = np.unique(first, return_inverse=True)
    return rows, node_of
