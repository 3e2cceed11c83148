"""Scores of whole trees, on the leaves that each two share. An undefined score is NaN."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.clades import joins, robinson_foulds
from hsim_dist.kernels.clades.keys import Keys, clade_keys, leaf_keys, leaf_set_keys, number_keys
from hsim_dist.kernels.clades.robinson_foulds import unshared_of_pairs
from hsim_dist.kernels.forest import Forest, Pairs
from hsim_dist.lazy import lazy


class WholeTrees:
    """Trees with all their steps, and what depends on these trees alone worked out once.

    `heights` and `added` have a value for each step. Leaves are numbered below `universe`.
    """

    def __init__(self, forest: Forest, heights: Floats, added: Flags, universe: int) -> None:
        self.forest, self.heights, self.added, self.universe = forest, heights, added, universe
        self._indexes: dict[bool, robinson_foulds.CladeIndex] = {}

    @lazy
    def leaf_keys(self) -> Keys:
        return leaf_keys(self.universe)

    @lazy
    def leaf_sets(self) -> Keys:
        return leaf_set_keys(self.forest, self.leaf_keys)

    def clade_index(self, unrooted: bool) -> robinson_foulds.CladeIndex:
        if unrooted not in self._indexes:
            keys = clade_keys(self.forest, self.added, self.leaf_keys, unrooted)
            self._indexes[unrooted] = robinson_foulds.index_of(keys)
        return self._indexes[unrooted]


class TreeFormula(Protocol):
    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs) -> Floats: ...

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags) -> Floats:
        """Each tree of `a` with each of `b`, as a matrix product where they have the same leaves.

        Only the cells that are `wanted` need be right.
        """

    def seconds(self, leaves: int, as_product: bool) -> float:
        """Rough time for one pair on one core."""


@dataclass(frozen=True)
class RobinsonFoulds:
    """The number of clades, or splits, found in just one tree (Robinson and Foulds 1981)."""

    unrooted: bool

    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs) -> Floats:
        forests, added = (a.forest, b.forest), (a.added, b.added)
        return unshared_of_pairs(forests, added, pairs, a.leaf_keys, self.unrooted)

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags) -> Floats:
        sets_a, sets_b = _leaf_set_numbers(a, b)
        values = robinson_foulds.unshared_of_all_pairs(
            *(t.clade_index(self.unrooted) for t in (a, b))
        )
        if sets_a.any() or sets_b.any():
            differ = wanted & (sets_a[:, None] != sets_b)
            values[differ] = self.of_pairs(a, b, pairs_of(differ))
        return values

    def seconds(self, leaves: int, as_product: bool) -> float:
        return 2e-8 + 5e-11 * leaves if as_product else 25e-9 * leaves


@dataclass(frozen=True)
class JoinCorrelation:
    """Over the leaf pairs: Pearson's correlation of the height at which they join (Sokal and Rohlf
    1962), or Spearman's of the row at which they do (Baker 1974)."""

    by_rank: bool

    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs) -> Floats:
        forests, heights = (a.forest, b.forest), (a.heights, b.heights)
        values = joins.correlations_of_pairs(forests, heights, pairs, a.universe, self.by_rank)
        return _within_one(values, np.minimum(a.forest.sizes[pairs.a], b.forest.sizes[pairs.b]))

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags) -> Floats:
        sets_a, sets_b = _leaf_set_numbers(a, b)
        commonest = np.bincount(sets_a).argmax()
        alike = (sets_a == commonest)[:, None] & (sets_b == commonest)
        rows, columns = np.flatnonzero(sets_a == commonest), np.flatnonzero(sets_b == commonest)
        leaves, values = int(a.forest.sizes[rows[0]]), np.full(wanted.shape, np.nan)
        product_seconds = _product_seconds(leaves, len(rows), len(columns)) / (2 if a is b else 1)
        if product_seconds < np.count_nonzero(alike & wanted) * self.seconds(leaves, False):
            values[alike] = _within_one(self._product(a, rows, b, columns), leaves).ravel()
            wanted = wanted & ~alike
        if wanted.any():
            values[wanted] = self.of_pairs(a, b, pairs_of(wanted))
        return values

    def seconds(self, leaves: int, as_product: bool) -> float:
        alone = 1e-6 + 8e-9 * leaves * math.log2(max(leaves, 2))
        in_product = 1e-8 + _product_seconds(leaves, 256, 256) / 256**2
        return min(alone, in_product) if as_product else alone

    def _product(self, a: WholeTrees, rows: Integers, b: WholeTrees, columns: Integers) -> Floats:
        leaves = np.sort(a.forest.order[rows[0], : a.forest.sizes[rows[0]]])
        number = np.zeros(a.universe, np.uint32)
        number[leaves] = np.arange(len(leaves))
        first = second = joins.join_table(a.forest, a.heights, rows, number, self.by_rank)
        if a is not b:
            second = joins.join_table(b.forest, b.heights, columns, number, self.by_rank)
        return joins.correlations_of_all_pairs(first, second)


def pairs_of(wanted: Flags) -> Pairs:
    return Pairs(*np.divmod(np.flatnonzero(wanted), wanted.shape[1]))


def _product_seconds(leaves: int, rows: int, columns: int) -> float:
    return leaves**2 / 2 * (45e-12 * rows * columns + 1.5e-9 * (rows + columns))


def _leaf_set_numbers(a: WholeTrees, b: WholeTrees) -> tuple[Integers, Integers]:
    """Trees with the same leaves get the same number."""
    numbers, _ = number_keys(np.concatenate([a.leaf_sets, b.leaf_sets]))
    return numbers[: len(a.leaf_sets)], numbers[len(a.leaf_sets) :]


def _within_one(values: Floats, leaves: Integers | int) -> Floats:
    """Equal trees score exactly 1, which the sums miss by their rounding."""
    values[values > 1 - 1e-13 - 2e-16 * leaves] = 1
    return np.maximum(values, -1, out=values)
