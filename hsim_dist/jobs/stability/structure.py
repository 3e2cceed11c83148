"""Whether a table has any structure, and whether a split is real: do cuts leak less than in noise?

The table must beat each kind of noise, so a p-value is the larger of the two.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.jobs.stability.leaks import BALANCES, LEAKS_OF_A_CUT, SCALES, Links
from hsim_dist.jobs.stability.noise import AxisNoise, ColumnNoise
from hsim_dist.kernels.arguments import read_only
from hsim_dist.kernels.distances import distances_among
from hsim_dist.kernels.overlaps import Labels
from hsim_dist.trees.distances import distances_of
from hsim_dist.trees.resampling import Draw
from hsim_dist.trees.table import Table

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


def all_distances(table: Table, distance: str, who: str = "The table") -> Floats:
    if table.precomputed:
        return table.values
    return distances_of(table, Draw(np.arange(table.rows), None, 0), distance, who)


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
