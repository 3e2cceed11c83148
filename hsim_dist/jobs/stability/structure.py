"""Whether a table has any structure, and whether a split is real: do cuts leak less than noise?

A cut's leak is the share of the links between near rows that it breaks, over the share of all pairs
of rows that it parts. It is 0 for a cut through empty space, and about 1 for a random one. Links
are weighed by rank, so a leak hardly depends on how dense the rows are. That is why a long tail,
which is stable under resampling, does not pass for a cluster.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import stdtr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.linking import Distances, link_distances
from hsim_dist.clustering.table import Table
from hsim_dist.jobs.stability.noise import (
    AxisNoise,
    ColumnNoise,
    all_distances,
    principal_components,
)
from hsim_dist.jobs.stability.rule import FEW_ROWS
from hsim_dist.kernels.clustering.distances import distances_among
from hsim_dist.kernels.compiling import read_only
from hsim_dist.kernels.consensus.cuts import Labels, cut_finest
from hsim_dist.kernels.stability.links import broken_links, first_of_equals, nearest_rows

# Each row has this many links, at two scales. The narrow one sees thin gaps and small clusters. The
# wide one is for long, thin tables, whose noise can be cut with hardly a leak at the narrow one.
_SCALES = (10, 40)
# With many columns, all distances are much alike, so no link of a small group is too long. A small
# table therefore has a third scale: the narrow links, judged by how far their squares exceed the
# least one. Those are often unbroken by chance, so their leaks are raised a little.
_LONGEST_EXCESS, _CHANCE_LEAK = 4, 0.05
_LEAKS_OF_A_CUT = len(_SCALES) + 1
# A cut's balance is the share of the pairs of rows that it parts: 0.5 for two halves, and 0.875 for
# eight equal clusters. Cuts are compared with those of noise that are at least as balanced.
_BALANCES = np.array([0.05, 0.2, 0.4, 0.6, 0.7, 0.8, 0.87])
# No link is longer than this share of the scale, times the distance that takes in a smallest
# cluster's worth of rows. Otherwise a small group would be linked to others however far they are.
_LONGEST_LINK = 0.3
_FINEST_LEVEL, _TIE_BREAK = 24, 1e-4

# These are the most rows that a test looks at.
TABLE_ROWS, SPLIT_ROWS, SEPARATION_ROWS = 1000, 300, 5000
SPLIT_CLOUDS = 12
# A cluster needs no more of the tested rows than this, which may be a small part of the table.
_ENOUGH_TESTED_ROWS = 5
# A few dozen clouds say nothing about rarer events.
_SMALLEST_P = 0.001
# One cut often serves several balances and both scales, so the fourteen count as this many tests.
# It is set so that under 1% of the benchmark's tables of noise pass.
_INDEPENDENT_LOOKS = 5
# Between these p-values the luck of the clouds could decide, so this many times more are drawn.
_CLOSE_CALL, _MORE_CLOUDS = (0.005, 0.3), 4
# Leaks are compared as logarithms, and one below this is as good as none.
_NO_LEAK = 0.002
# No noise is quite like the data. This allows for 10% in the leak, or 20% with one kind alone.
_MISFIT_OF_TWO, _MISFIT_OF_ONE = 0.1, 0.2
# A gap shows only where there are several rows for each dimension.
_MOST_COMPONENTS, _ROWS_A_COMPONENT = 10, 8
_EVEN_LINES = 999
_CLOUD = "A cloud of noise"

_Noise = AxisNoise | ColumnNoise


class Links:
    """The links of a table's distinct rows. Repeats count once: in ratings they are no groups."""

    def __init__(
        self, table: Table, distance: str, smallest_cluster: int, who: str = "The table"
    ) -> None:
        self.table, self.distance = table, distance
        distances, rows = all_distances(table, distance, who), table.rows
        self.rows: Integers = first_of_equals(distances, rows)
        self.distances = Distances(distances, rows, self.rows).gathered()
        self.smallest, n = smallest_cluster, len(self.rows)
        counts = [max(min(scale, n - 1), 1) for scale in _SCALES]
        neighbours, lengths = nearest_rows(self.distances, n, counts[-1])
        reach = lengths[:, min(max(smallest_cluster - 1, 2), counts[0]) - 1, None]
        # A few rows that lie close by chance do not count as far from the rest.
        reach = np.maximum(reach, np.median(reach))
        self._by_scale: list[tuple[Integers, Floats]] = []
        for scale, count in zip(_SCALES, counts, strict=True):
            is_near = lengths[:, :count] / (_LONGEST_LINK * scale) <= reach
            weights = np.arange(count, 0, -1, dtype=np.float64) * is_near
            self._by_scale.append((neighbours[:, :count].copy(), weights))
        if 1 < n < FEW_ROWS:
            (narrow, weights), least = self._by_scale[0], lengths.min()
            excess, usual = (lengths[:, : counts[0]] / least) ** 2 - 1, (reach / least) ** 2 - 1
            self._by_scale.append((narrow, weights * (excess <= _LONGEST_EXCESS * usual)))

    @property
    def has_room_for_two_clusters(self) -> bool:
        return len(self.rows) >= max(2 * self.smallest, 4)

    def noise(self, has_columns: bool) -> list[_Noise]:
        """List the kinds of noise that the table has to beat."""
        axes = AxisNoise(self.distances, len(self.rows))
        return [axes, ColumnNoise(self.table, self.distance)] if has_columns else [axes]

    def leaks(self, cuts: Labels) -> tuple[Floats, Floats]:
        """Return the leaks by scale and cut, and the balances. A cut labels every row."""
        leaks, balances, _ = self._measure(cuts.take(self.rows, axis=1))
        return leaks, balances

    def least_leaks(self) -> Floats:
        """Return the least leak of a cut by scale and balance, or 1 where no cut is so balanced.

        The cuts are those of average linkage on the narrow links' weights.
        """
        if not self.has_room_for_two_clusters:
            return np.ones((_LEAKS_OF_A_CUT, len(_BALANCES)))
        leaks, balances, main_clusters = self._measure(self._cuts_along_links())
        counts = (main_clusters >= 2) & (balances >= _BALANCES[:, None])
        least: Floats = np.where(counts, leaks[:, None], 1).min(axis=2)
        return least

    def _measure(self, cuts: Labels) -> tuple[Floats, Floats, Integers]:
        leaks = np.ones((_LEAKS_OF_A_CUT, len(cuts)))
        for of_scale, (neighbours, weights) in zip(leaks, self._by_scale, strict=False):
            broken, balances, main = broken_links(neighbours, weights, cuts, self.smallest)
            np.divide(broken, balances * weights.sum(), out=of_scale, where=balances > 0)
        leaks[-1] += _CHANCE_LEAK
        return leaks, balances, main

    def _cuts_along_links(self) -> Labels:
        (neighbours, weights), n = self._by_scale[0], len(self.rows)
        own = np.arange(n)
        low = np.minimum(own[:, None], neighbours).ravel()
        high = np.maximum(own[:, None], neighbours).ravel()
        # The distances only break ties between the weights, which the rows' order would otherwise.
        apart = 2 * _SCALES[0] + _TIE_BREAK * (self.distances / self.distances.max())
        np.subtract.at(apart, low * (2 * n - low - 3) // 2 + high - 1, weights.ravel())
        linkage = link_distances(Distances(apart, n, own), "average").linkage
        linkage.flags.writeable = False
        finest = min(_FINEST_LEVEL, n)
        label, parent = np.empty(n, np.uint16), np.empty(finest, np.uint16)
        cut_finest(linkage, own, label, parent)
        coarse = np.tile(np.arange(finest, dtype=np.uint16), (finest - 1, 1))
        for fine in range(2, finest):  # Row r of `coarse` is level r + 2.
            coarse[: fine - 1, fine] = coarse[: fine - 1, parent[fine]]
        return coarse.take(label, axis=1)


class Structure(NamedTuple):
    p: float
    # For each cut, this is 1 less its leak over that of noise.
    separation: Floats


def structure_of(
    table: Table, distance: str, cuts: Labels, smallest_cluster: int, random: Generator
) -> Structure:
    """Test a table. The p-value does not depend on `cuts`, so it holds however many are tried."""
    every = np.arange(table.rows)
    rows, links = _sample(table, every, TABLE_ROWS, distance, smallest_cluster, random)
    if not links.has_room_for_two_clusters:
        return Structure(1.0, np.zeros(len(cuts)))
    is_wide = table.columns >= len(rows)
    # A distance such as correlation can bend one cloud into two. Only noise that is measured in the
    # same way shows that, so then a wide table has it too, although it is slow to make.
    has_columns = not (table.precomputed or (is_wide and distance == "euclidean"))
    p, noise = _test(links, has_columns, random)
    if table.rows > TABLE_ROWS:
        separation = _separation_in_many_rows(table, cuts, links, random)
    else:
        separation = _separation(links, cuts.take(rows, axis=1), noise)
    if is_wide or p > _CLOSE_CALL[0]:
        cuts = cuts.take(rows[links.rows], axis=1)
        if along_axes := _test_components(cuts, links, p, random):
            return Structure(min(p, along_axes.p), np.maximum(separation, along_axes.separation))
    return Structure(p, separation)


def split_p(
    table: Table, distance: str, sides: Sequence[Integers], smallest_cluster: int, random: Generator
) -> float:
    """Test the split of a cluster into two sides, against noise made from that cluster alone."""
    if min(map(len, sides)) < smallest_cluster:
        return 1.0
    both = np.concatenate(sides)
    rows, links = _sample(table, both, SPLIT_ROWS, distance, smallest_cluster, random)
    if not links.has_room_for_two_clusters:
        return 1.0
    is_first = np.isin(rows, sides[0])
    leaks, (balance,) = links.leaks(is_first[None].astype(np.uint16))
    kinds = links.noise(has_columns=0 < table.columns < len(rows))
    noise = _leaks_of_noise(kinds, links.smallest, SPLIT_CLOUDS, random)
    as_balanced = max(int(np.count_nonzero(balance >= _BALANCES)) - 1, 0)
    return max(_chance(leaks, noise[..., [as_balanced]]), _SMALLEST_P)


def cloud_count(rows: int) -> int:
    """Return how many clouds of each kind test a table. Large ones cost more, and differ less."""
    return 30 if rows <= TABLE_ROWS // 2 else SPLIT_CLOUDS


def _test(links: Links, has_columns: bool, random: Generator) -> tuple[float, Floats]:
    """Return the p-value of the cuts that leak least, and the leaks of the noise behind it."""
    least, clouds = links.least_leaks(), cloud_count(len(links.rows))
    kinds = links.noise(has_columns)
    noise = _leaks_of_noise(kinds, links.smallest, clouds, random)
    if _CLOSE_CALL[0] < _INDEPENDENT_LOOKS * _chance(least, noise) < _CLOSE_CALL[1]:
        more = _leaks_of_noise(kinds, links.smallest, _MORE_CLOUDS * clouds, random)
        noise = np.concatenate([noise, more], axis=1)
    return min(max(_INDEPENDENT_LOOKS * _chance(least, noise), _SMALLEST_P), 1.0), noise


def _test_components(
    cuts: Labels, links: Links, to_beat: float, random: Generator
) -> Structure | None:
    """Test the first principal components alone, as many short axes blur a gap in the long ones.

    Return None if the table has few axes. `cuts` label the distinct rows.
    """
    table, distance, n, smallest = links.table, links.distance, len(links.rows), links.smallest
    count = min(max(n // _ROWS_A_COMPONENT, 2), _MOST_COMPONENTS)
    if 0 < table.columns <= 2 * count:
        return None
    if (components := principal_components(links.distances)).shape[1] <= 2 * count:
        return None
    links, line = _links_of_points(components[:, :count], smallest), components[:, 0]
    p, noise = _test(links, True, random)
    line_p = _two_means_p(line, random.random((_EVEN_LINES, n)), smallest)
    if min(p, line_p) < min(to_beat, _CLOSE_CALL[1]) and not table.precomputed:
        # Skewed columns, or the distance, may give noise such components too.
        columns, clouds = ColumnNoise(table, distance), cloud_count(n)
        if n < FEW_ROWS:
            clouds *= _MORE_CLOUDS
        apart = (all_distances(columns.draw(random), distance, _CLOUD) for _ in range(clouds))
        tops = [principal_components(distances)[:, :count] for distances in apart]
        leaks = np.array([[_links_of_points(top, smallest).least_leaks() for top in tops]])
        p = max(p, _INDEPENDENT_LOOKS * _chance(links.least_leaks(), leaks, _MISFIT_OF_TWO))
        line_p = max(line_p, _two_means_p(line, np.array([top[:, 0] for top in tops]), smallest))
    return Structure(min(p, line_p), _separation(links, cuts, noise))


def _separation(links: Links, cuts: Labels, noise: Floats) -> Floats:
    (leaks, *_), balances = links.leaks(cuts)
    usual = np.interp(balances, _BALANCES, noise[:, :, 0].mean(axis=1).min(axis=0))
    return np.where(balances > 0, 1 - leaks / np.maximum(usual, _NO_LEAK), 0)


def _separation_in_many_rows(table: Table, cuts: Labels, few: Links, random: Generator) -> Floats:
    """Measure separation on more rows than the test has, among which small clusters seem to leak.

    Clouds of so many rows hardly differ, so one of each kind is enough.
    """
    every = np.arange(table.rows)
    rows, links = _sample(table, every, SEPARATION_ROWS, few.distance, few.smallest, random)
    kinds: list[_Noise] = [AxisNoise(few.distances, max(len(links.rows), len(few.rows)))]
    if 0 < table.columns < TABLE_ROWS:
        kinds.append(ColumnNoise(links.table, links.distance))
    noise = _leaks_of_noise(kinds, few.smallest, 1, random)
    return _separation(links, cuts.take(rows, axis=1), noise)


def _sample(
    table: Table, rows: Integers, most: int, distance: str, smallest: int, random: Generator
) -> tuple[Integers, Links]:
    """Link some rows in random order, so that a sorted table breaks ties as noise does."""
    rows = random.permutation(rows)[:most]
    if table.precomputed:
        values = distances_among(read_only(table.values), table.rows, rows)
    else:
        values = table.values[rows]
        if distance == "gower":
            _spread_categories(values, table.kinds, random)
    return rows, Links(Table(values, len(rows)), distance, min(smallest, _ENOUGH_TESTED_ROWS))


def _spread_categories(values: Floats, kinds: Sequence[str], random: Generator) -> None:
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


def _links_of_points(points: Floats, smallest: int) -> Links:
    return Links(Table(np.ascontiguousarray(points), len(points)), "euclidean", smallest)


def _leaks_of_noise(kinds: list[_Noise], smallest: int, clouds: int, random: Generator) -> Floats:
    """Return the least leaks by kind of noise, cloud, scale and balance."""

    def of_a_cloud(kind: _Noise) -> Floats:
        return Links(kind.draw(random), kind.distance, smallest, _CLOUD).least_leaks()

    return np.array([[of_a_cloud(kind) for _ in range(clouds)] for kind in kinds])


def _chance(leaks: Floats, noise: Floats, misfit: float | None = None) -> float:
    """Return the chance that one more cloud leaks as little, from Student's t.

    It is taken at the balance and the scale where it is least, but in the kind of noise where it is
    greatest, since the table has to beat them all.
    """
    kinds, clouds = noise.shape[:2]
    logs = np.log(noise + _NO_LEAK)
    misfit = misfit or (_MISFIT_OF_TWO if kinds > 1 else _MISFIT_OF_ONE)
    deviation = np.sqrt(logs.var(axis=1, ddof=1) * (1 + 1 / clouds) + misfit**2)
    chances = stdtr(clouds - 1, (np.log(leaks + _NO_LEAK) - logs.mean(axis=1)) / deviation)
    return float(chances.min(axis=2).max(axis=0).min())


def _two_means_p(values: Floats, lines: Floats, smallest: int) -> float:
    """Return the chance that a line of noise splits in two as well as the values do.

    This is only for a few rows, whose links are too few to count. Others get 1.
    """
    if len(values) >= FEW_ROWS:
        return 1.0
    own = _explained_by_two_means(values[None], smallest)
    as_well = np.count_nonzero(_explained_by_two_means(lines, smallest) >= own)
    return (1 + as_well) / (1 + len(lines))


def _explained_by_two_means(lines: Floats, smallest: int) -> Floats:
    """Return the share of each line's variance that lies between the sides of its best split."""
    centred, n = np.sort(lines - lines.mean(axis=1, keepdims=True)), lines.shape[1]
    sizes = np.arange(smallest, n - smallest + 1)
    between = centred.cumsum(axis=1)[:, sizes - 1] ** 2 * n / (sizes * (n - sizes))
    shares: Floats = between.max(axis=1) / (centred**2).sum(axis=1)
    return shares
