"""Whether a table has any structure, and whether a split is real: do cuts leak less than noise?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.clustering.linking import Distances, link_distances
from hsim_dist.clustering.table import Table
from hsim_dist.jobs.stability.noise import AxisNoise, ColumnNoise, all_distances
from hsim_dist.kernels.clustering.distances import distances_among
from hsim_dist.kernels.compiling import read_only
from hsim_dist.kernels.consensus.cuts import Labels, cut_finest
from hsim_dist.kernels.stability.links import broken_links, first_of_equals, nearest_rows

# A cut's leak: the share of links between near rows that it breaks, over the share of all pairs of
# rows that it parts. It is 0 for a cut through empty space, and about 1 for a random one.
#
# Links are weighed by rank, so a leak hardly depends on how dense the rows are. That is why a long
# tail, which is stable under resampling, does not pass for a cluster.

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


# Whether a table has any structure, and whether a split is real: do cuts leak less than in noise?
#
# The table must beat each kind of noise, so a p-value is the larger of the two.

# The most rows that a test looks at.
TABLE_ROWS, SPLIT_ROWS = 1000, 300
SPLIT_CLOUDS = 12
# A cluster needs no more of the tested rows than this, which may be a small part of the table.
_ENOUGH_TESTED_ROWS = 5
# A few dozen clouds say nothing about rarer events.
SMALLEST_P = 0.001
# One cut often serves several balances, so the seven count as four tests at each scale.
_INDEPENDENT_LOOKS = 4 * len(SCALES)
# Between these p-values the luck of the clouds could decide, so this many times more are drawn.
_CLOSE_CALL, _MORE_CLOUDS = (0.005, 0.3), 4
# Leaks are compared as logarithms, and one below this is as good as none.
_NO_LEAK = 0.002
# No noise is quite like the data. This allows for 10% in the leak, or 20% with one kind alone.
_MISFIT_OF_TWO, _MISFIT_OF_ONE = 0.1, 0.2


class Structure(NamedTuple):
    p: float
    # For each cut: 1 less its leak over that of noise.
    separation: Floats


class _TestedRows:
    """Some rows of a table, in random order, so that a sorted table breaks ties as noise does."""

    def __init__(
        self, table: Table, rows: Integers, most: int, distance: str, random: np.random.Generator
    ) -> None:
        self.rows, self.distance = random.permutation(rows)[:most], distance
        if table.precomputed:
            distances = distances_among(read_only(table.values), table.rows, self.rows)
            self.table = Table(distances, len(self.rows))
        else:
            self.table = Table(table.values[self.rows], len(self.rows))
            if distance == "gower":
                _spread_categories(self.table.values, table.kinds, random)

    def links(self, smallest_cluster: int) -> Links:
        return Links(all_distances(self.table, self.distance), self.table.rows, smallest_cluster)

    def leaks_of_noise(
        self, links: Links, smallest_cluster: int, clouds: int, random: np.random.Generator
    ) -> Floats:
        """The least leaks, by kind of noise, cloud, scale and balance."""
        kinds: list[tuple[AxisNoise | ColumnNoise, str]]
        kinds = [(AxisNoise(links.distances, len(links.rows)), "euclidean")]
        if 0 < self.table.columns < self.table.rows:
            kinds.append((ColumnNoise(self.table, self.distance), self.distance))
        leaks = np.empty((len(kinds), clouds, LEAKS_OF_A_CUT, len(BALANCES)))
        for of_kind, (noise, distance) in zip(leaks, kinds, strict=True):
            for cloud in range(clouds):
                table = noise.draw(random)
                distances = all_distances(table, distance, "A cloud of noise")
                of_kind[cloud] = Links(distances, table.rows, smallest_cluster).least_leaks()
        return leaks


def structure_of(
    table: Table, distance: str, cuts: Labels, smallest_cluster: int, random: np.random.Generator
) -> Structure:
    """The p-value does not depend on `cuts`, so it holds however many of them are tried."""
    tested = _TestedRows(table, np.arange(table.rows), TABLE_ROWS, distance, random)
    smallest_cluster = min(smallest_cluster, _ENOUGH_TESTED_ROWS)
    links = tested.links(smallest_cluster)
    if not links.has_room_for_two_clusters:
        return Structure(1.0, np.zeros(len(cuts)))
    least, clouds = links.least_leaks(), cloud_count(table.rows)
    noise = tested.leaks_of_noise(links, smallest_cluster, clouds, random)
    if _CLOSE_CALL[0] < _INDEPENDENT_LOOKS * _chance(least, noise) < _CLOSE_CALL[1]:
        more = tested.leaks_of_noise(links, smallest_cluster, _MORE_CLOUDS * clouds, random)
        noise = np.concatenate([noise, more], axis=1)
    p = _INDEPENDENT_LOOKS * _chance(least, noise)
    (leaks, *_), balances = links.leaks(cuts[:, tested.rows])
    usual = np.interp(balances, BALANCES, noise[:, :, 0].mean(axis=1).min(axis=0))
    separation = np.where(balances > 0, 1 - leaks / np.maximum(usual, _NO_LEAK), 0)
    return Structure(min(max(p, SMALLEST_P), 1.0), separation)


def split_p(
    table: Table,
    distance: str,
    sides: tuple[Integers, Integers],
    smallest_cluster: int,
    random: np.random.Generator,
) -> float:
    """For the split of one cluster into two sides, against noise made from that cluster alone."""
    if min(map(len, sides)) < smallest_cluster:
        return 1.0
    tested = _TestedRows(table, np.concatenate(sides), SPLIT_ROWS, distance, random)
    smallest_cluster = min(smallest_cluster, _ENOUGH_TESTED_ROWS)
    links = tested.links(smallest_cluster)
    if not links.has_room_for_two_clusters:
        return 1.0
    is_first: Flags = np.isin(tested.rows, sides[0])
    leaks, (balance,) = links.leaks(is_first[None].astype(np.uint16))
    noise = tested.leaks_of_noise(links, smallest_cluster, SPLIT_CLOUDS, random)
    as_balanced = max(int(np.count_nonzero(balance >= BALANCES)) - 1, 0)
    return max(_chance(leaks, noise[..., [as_balanced]]), SMALLEST_P)


def cloud_count(rows: int) -> int:
    """Of each kind, for the test of a table. Large clouds cost more, and differ less."""
    return 30 if rows <= TABLE_ROWS // 2 else SPLIT_CLOUDS


def _spread_categories(values: Floats, kinds: Sequence[str], random: np.random.Generator) -> None:
    """Overwrite each column of categories with its rows' ranks, breaking ties at random.

    Under Gower's distance any one such column parts even noise without a leak, which would leave
    nothing for real clusters to beat. Spread out, categories touch unless other columns part them.
    """
    for column, kind in zip(values.T, kinds or ["number"] * values.shape[1], strict=True):
        present = random.permutation(np.flatnonzero(~np.isnan(column)))
        if kind != "number" or len(np.unique(column[present])) == 2:
            column[present[column[present].argsort(kind="stable")]] = np.sort(
                random.random(len(present))
            )


def _chance(leaks: Floats, noise: Floats) -> float:
    """That one more cloud leaks as little, from Student's t: at the balance and the scale where it
    is least likely, but in the kind of noise where it is most likely."""
    kinds, clouds = noise.shape[:2]
    logs, misfit = np.log(noise + _NO_LEAK), _MISFIT_OF_TWO if kinds == 2 else _MISFIT_OF_ONE
    spread = np.sqrt(logs.var(axis=1, ddof=1) * (1 + 1 / clouds) + misfit**2)
    chances = stdtr(clouds - 1, (np.log(leaks + _NO_LEAK) - logs.mean(axis=1)) / spread)
    return float(chances.min(axis=2).max(axis=0).min())
