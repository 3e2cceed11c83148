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

# The links of each row, at two scales. The narrow one sees thin gaps and small clusters. The wide
# one is for long, thin tables, whose noise can be cut with hardly a leak at the narrow one.
SCALES = (10, 40)
# With many columns, all distances are much alike, so no link of a small group is too long. A small
# table therefore has a third scale: the narrow links, judged by how far their squares exceed the
# least one. Those are often unbroken by chance, so their leaks are raised a little.
_FEW_ROWS, _LONGEST_EXCESS, _CHANCE_LEAK = 40, 4, 0.05
LEAKS_OF_A_CUT = len(SCALES) + 1
# A cut's balance is the share of the pairs of rows that it parts: 0.5 for two halves, and 0.875 for
# eight equal clusters. Cuts are compared with those of noise that are at least as balanced.
BALANCES = np.array([0.05, 0.2, 0.4, 0.6, 0.7, 0.8, 0.87])
# No link is longer than this share of the scale, times the distance that takes in a smallest
# cluster's worth of rows. Otherwise a small group would be linked to others however far they are.
_LONGEST_LINK = 0.3
_FINEST_LEVEL, _TIE_BREAK = 24, 1e-4


class Links:
    """Those of a table's distinct rows. Repeats count once, as in ratings they are no clusters."""

    def __init__(self, distances: Floats, rows: int, smallest_cluster: int) -> None:
        self.rows: Integers = first_of_equals(distances, rows)
        self.distances = Distances(distances, rows, self.rows).gathered()
        self._smallest, n = smallest_cluster, len(self.rows)
        counts = [max(min(scale, n - 1), 1) for scale in SCALES]
        neighbours, lengths = nearest_rows(self.distances, n, counts[-1])
        reach = lengths[:, min(max(smallest_cluster - 1, 2), counts[0]) - 1, None]
        # A few rows that lie close by chance do not count as far from the rest.
        reach = np.maximum(reach, np.median(reach))
        self._by_scale: list[tuple[Integers, Floats]] = []
        for scale, count in zip(SCALES, counts, strict=True):
            is_near = lengths[:, :count] / (_LONGEST_LINK * scale) <= reach
            weights = np.arange(count, 0, -1, dtype=np.float64) * is_near
            self._by_scale.append((neighbours[:, :count].copy(), weights))
        if 1 < n < _FEW_ROWS:
            (narrow, weights), least = self._by_scale[0], lengths.min()
            excess, usual = (lengths[:, : counts[0]] / least) ** 2 - 1, (reach / least) ** 2 - 1
            self._by_scale.append((narrow, weights * (excess <= _LONGEST_EXCESS * usual)))

    @property
    def has_room_for_two_clusters(self) -> bool:
        return len(self.rows) >= max(2 * self._smallest, 4)

    def leaks(self, cuts: Labels) -> tuple[Floats, Floats]:
        """The leaks by scale and cut, and the balances. A cut labels every row of the table."""
        leaks, balances, _ = self._measure(cuts.take(self.rows, axis=1))
        return leaks, balances

    def least_leaks(self) -> Floats:
        """By scale and balance, the least leak of a cut that follows the links; 1 if there is none.

        The cuts are those of average linkage on the narrow links' weights.
        """
        if not self.has_room_for_two_clusters:
            return np.ones((LEAKS_OF_A_CUT, len(BALANCES)))
        leaks, balances, main_clusters = self._measure(self._cuts_along_links())
        counts = (main_clusters >= 2) & (balances >= BALANCES[:, None])
        least: Floats = np.where(counts, leaks[:, None], 1).min(axis=2)
        return least

    def _measure(self, cuts: Labels) -> tuple[Floats, Floats, Integers]:
        leaks = np.ones((LEAKS_OF_A_CUT, len(cuts)))
        for of_scale, (neighbours, weights) in zip(leaks, self._by_scale, strict=False):
            broken, balances, main = broken_links(neighbours, weights, cuts, self._smallest)
            np.divide(broken, balances * weights.sum(), out=of_scale, where=balances > 0)
        leaks[-1] += _CHANCE_LEAK
        return leaks, balances, main

    def _cuts_along_links(self) -> Labels:
        (neighbours, weights), n = self._by_scale[0], len(self.rows)
        own = np.arange(n)
        low = np.minimum(own[:, None], neighbours).ravel()
        high = np.maximum(own[:, None], neighbours).ravel()
        # The distances only break ties between the weights, which the rows' order would otherwise.
        apart = 2 * SCALES[0] + _TIE_BREAK * (self.distances / self.distances.max())
        np.subtract.at(apart, low * (2 * n - low - 3) // 2 + high - 1, weights.ravel())
        linkage = link_distances(Distances(apart, n, own), "average").linkage
        linkage.flags.writeable = False
        finest = min(_FINEST_LEVEL, n)
        label, parent = np.empty(n, np.uint16), np.empty(finest, np.uint16)
        cut_finest(linkage, own, label, parent)
        coarse = np.tile(np.arange(finest, dtype=np.uint16), (finest - 1, 1))
        for fine in range(2, finest):  # row r of `coarse` is level r + 2
            coarse[: fine - 1, fine] = coarse[: fine - 1, parent[fine]]
        return coarse.take(label, axis=1)
