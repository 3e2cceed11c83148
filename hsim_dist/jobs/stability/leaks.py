"""A cut's leak: the share of links between near rows that it breaks, over the share of all pairs of
rows that it parts. It is 0 for a cut through empty space, and about 1 for a random one.

Links are weighed by rank, so a leak hardly depends on how dense the rows are. That is why a long
tail, which is stable under resampling, does not pass for a cluster.
"""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.neighbours import broken_links, first_of_equals, nearest_rows
from hsim_dist.kernels.overlaps import Labels, cut_finest
from hsim_dist.trees.linking import Distances, link_distances

NEIGHBOURS = 10
# A cut's balance is the share of the pairs of rows that it parts: 0.5 for two halves, and 0.875 for
# eight equal clusters. Cuts are compared with those of noise that are at least as balanced.
BALANCES = np.array([0.05, 0.2, 0.4, 0.6, 0.7, 0.8, 0.87])
# A link may be this many times as long as the row needs to reach a smallest cluster's worth of
# rows. Otherwise a small group would be linked to others however far away they are.
_LONGEST_LINK = 3
_FINEST_LEVEL = 24


class Links:
    """Those of a table's distinct rows. Repeats count once, as in ratings they are no clusters."""

    def __init__(self, distances: Floats, rows: int, smallest_cluster: int) -> None:
        self.rows: Integers = first_of_equals(distances, rows)
        self.distances = Distances(distances, rows, self.rows).gathered()
        self._smallest, count = smallest_cluster, min(NEIGHBOURS, len(self.rows) - 1)
        self._neighbours, lengths = nearest_rows(self.distances, len(self.rows), max(count, 1))
        reach = lengths[:, min(max(smallest_cluster - 1, 2), count) - 1, None]
        self._weights = (count - np.arange(max(count, 1.0))) * (lengths / _LONGEST_LINK <= reach)

    @property
    def has_room_for_two_clusters(self) -> bool:
        return len(self.rows) >= max(2 * self._smallest, 4)

    def leaks(self, cuts: Labels) -> tuple[Floats, Floats]:
        """The leak and the balance of each cut, given as a cluster for every row of the table."""
        leaks, balances, _ = self._measure(cuts.take(self.rows, axis=1))
        return leaks, balances

    def least_leaks(self) -> Floats:
        """For each of the `BALANCES`, the least leak of a cut that follows the links; 1 if none.

        The cuts are those of average linkage on the links' weights.
        """
        if not self.has_room_for_two_clusters:
            return np.ones(len(BALANCES))
        leaks, balances, main_clusters = self._measure(self._cuts_along_links())
        counts = (main_clusters >= 2) & (balances >= BALANCES[:, None])
        least: Floats = np.where(counts, leaks, 1).min(axis=1)
        return least

    def _measure(self, cuts: Labels) -> tuple[Floats, Floats, Integers]:
        broken, balances, main = broken_links(self._neighbours, self._weights, cuts, self._smallest)
        by_chance = balances * self._weights.sum()
        leaks = np.divide(broken, by_chance, out=np.ones(len(cuts)), where=by_chance > 0)
        return leaks, balances, main

    def _cuts_along_links(self) -> Labels:
        n, own = len(self.rows), np.arange(len(self.rows))
        low = np.minimum(own[:, None], self._neighbours).ravel()
        high = np.maximum(own[:, None], self._neighbours).ravel()
        apart = np.full(n * (n - 1) // 2, 2.0 * NEIGHBOURS + 1)
        np.subtract.at(apart, low * (2 * n - low - 3) // 2 + high - 1, self._weights.ravel())
        linkage = link_distances(Distances(apart, n, own), "average").linkage
        linkage.flags.writeable = False
        finest = min(_FINEST_LEVEL, n)
        label, parent = np.empty(n, np.uint16), np.empty(finest, np.uint16)
        cut_finest(linkage, own, label, parent)
        coarse = np.tile(np.arange(finest, dtype=np.uint16), (finest - 1, 1))
        for fine in range(2, finest):  # row r of `coarse` is level r + 2
            coarse[: fine - 1, fine] = coarse[: fine - 1, parent[fine]]
        return coarse.take(label, axis=1)
