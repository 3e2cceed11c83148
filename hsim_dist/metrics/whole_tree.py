"""Scores of whole trees, on the leaves that each two share. An undefined score is NaN."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.clades import all_pairs, joins, keys
from hsim_dist.kernels.clades.all_pairs import CladeIndex
from hsim_dist.kernels.clades.information import information_of_pairs
from hsim_dist.kernels.clades.keys import Branches, Keys
from hsim_dist.kernels.clades.single_pairs import Comparison, differences_of_pairs
from hsim_dist.kernels.forest import Forest, Pairs, by_step, unfolded
from hsim_dist.lazy import lazy
from hsim_dist.trees.block import TreeBlock


def values_by_step(block: TreeBlock, heights: bool, lengths: bool) -> dict[str, NDArray[Any]]:
    """Return what `WholeTrees` needs beside a forest: the added merges, and what is asked for."""
    steps = int(block.sizes.max()) - 1
    record = {"added": by_step(block.offsets, block.added, steps)}
    if heights:
        record["heights"] = by_step(block.offsets, block.heights, steps)
    if lengths:
        columns = block.offsets, block.merges, block.counts, block.branch_lengths()
        record["lengths"] = keys.lengths_by_branch(*columns)
    return record


@dataclass(eq=False)
class WholeTrees:
    """Trees with all their steps, which keep what depends on these trees alone.

    The arrays are those of `values_by_step`, with no columns where no metric needs them. Leaves are
    numbered below `universe`.
    """

    forest: Forest
    added: Flags
    heights: Floats
    lengths: Floats
    universe: int
    _indexes: dict[tuple[bool, bool], tuple[CladeIndex, Floats]] = field(default_factory=dict)

    @classmethod
    def from_record(cls, forest: Forest, record: Mapping[str, Any], universe: int) -> "WholeTrees":
        """Take the arrays from what `values_by_step` returned."""
        none = np.zeros((len(forest.sizes), 0))
        heights, lengths = record.get("heights", none), record.get("lengths", none)
        return cls(forest, record["added"], heights, lengths, universe)

    def some(self, trees: Integers) -> "WholeTrees":
        """Copy out some of the trees."""
        forest = Forest._make(rows[trees] for rows in self.forest)
        arrays = self.added[trees], self.heights[trees], self.lengths[trees]
        return WholeTrees(forest, *arrays, self.universe)

    @lazy
    def leaf_keys(self) -> Keys:
        return keys.leaf_keys(self.universe)

    @lazy
    def leaf_sets(self) -> Keys:
        """The key of each tree's leaves."""
        order, sizes = self.forest.order, self.forest.sizes
        if sizes.min() == self.universe:
            order = order[:1]
        sets = [
            np.bitwise_xor.reduce(self.leaf_keys[row[:n]])
            for row, n in zip(order, sizes, strict=False)
        ]
        return np.broadcast_to(np.array(sets), (len(sizes), 2))

    @lazy
    def clades(self) -> Branches:
        """The branches above the clades, each of length 1."""
        order, low, _, high, sizes = self.forest
        return Branches(order, sizes, low, high, (~self.added).astype(np.float64))

    @lazy
    def branches(self) -> Branches:
        """All the branches, tips too, with their lengths."""
        # The forest may be padded to the size of larger trees than these.
        order, low, middle, high, sizes = self.forest.with_steps(self.lengths.shape[1] // 2)
        ranges = np.hstack([low, middle]), np.hstack([middle, high])
        return Branches(order, sizes, *ranges, self.lengths)

    def index(self, comparison: Comparison) -> tuple[CladeIndex, Floats]:
        """Return the index of the clades or splits, and each tree's total of them or of lengths."""
        unrooted, weighted = kind = comparison.unrooted, comparison.weighted
        if kind not in self._indexes:
            if weighted:
                splits = keys.split_keys(self.branches, self.leaf_keys)
                index = all_pairs.index_of(splits, self.lengths)
                totals = np.abs(self.lengths).sum(axis=1)
            else:
                clades = keys.clade_keys(self.forest, self.added, self.leaf_keys, unrooted)
                index = all_pairs.index_of(clades)
                totals = np.sum(index.incidence.numbers != keys.NO_CLADE, axis=1, dtype=float)
            self._indexes[kind] = index, totals
        return self._indexes[kind]


class TreeFormula(Protocol):
    """One way to score two trees. `normalize` means nothing to those that have no total."""

    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs, normalize: bool) -> Floats:
        """Score the listed pairs, one at a time."""

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags, normalize: bool) -> Floats:
        """Score each tree of `a` with each of `b`. Only the `wanted` cells need be right."""

    def seconds(self, leaves: int, as_product: bool) -> float:
        """Estimate the time for one pair on one core, by which a job's tiles are sized."""


@dataclass(frozen=True)
class SplitDistance:
    """The sum of the differences between two trees' clades or splits.

    It is the Robinson-Foulds distance (1981) where only their presence counts, the weighted one
    (1979) for their lengths, and the branch score (Kuhner and Felsenstein 1994) for the root of the
    summed squares.
    """

    comparison: Comparison

    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs, normalize: bool) -> Floats:
        first, second = (t.branches if self.comparison.weighted else t.clades for t in (a, b))
        sums, totals = differences_of_pairs(first, second, pairs, a.leaf_keys, self.comparison)
        if self.comparison.squared:
            return np.sqrt(sums)
        return _share(sums, totals) if normalize else sums

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags, normalize: bool) -> Floats:
        sets_a, sets_b = _leaf_set_numbers(a, b)
        singly = wanted & (sets_a[:, None] != sets_b) if sets_a.any() or sets_b.any() else None
        if singly is not None and np.array_equal(singly, wanted):
            return _one_by_one(self, a, b, wanted, normalize)
        (first, totals_a), (second, totals_b) = (t.index(self.comparison) for t in (a, b))
        if self.comparison.weighted:
            values, unsafe = all_pairs.differences_of_all_pairs(
                first, second, wanted, self.comparison.squared
            )
            if a is b:  # A tree is at 0 from itself, unless its lengths are NaN.
                np.fill_diagonal(values, 0 * totals_a)
                np.fill_diagonal(unsafe, False)
            singly = unsafe if singly is None else singly | unsafe
        else:
            values = all_pairs.unshared_of_all_pairs(first, second, (totals_a, totals_b))
        if self.comparison.squared:
            np.sqrt(np.abs(values, out=values), out=values)
        elif normalize:
            values = _share(values, totals_a[:, None] + totals_b)
        if singly is not None and singly.any():
            values[singly] = self.of_pairs(a, b, pairs_of(singly), normalize)
        return values

    def seconds(self, leaves: int, as_product: bool) -> float:
        if self.comparison.weighted:
            return 2e-8 + 2e-10 * leaves if as_product else 50e-9 * leaves
        return 2e-8 + 5e-11 * leaves if as_product else 25e-9 * leaves


class ClusteringInformation:
    """The variation of information between two trees' best matched splits (Smith 2020)."""

    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs, normalize: bool) -> Floats:
        distances, totals = information_of_pairs(a.clades, b.clades, pairs, a.leaf_keys)
        return _share(distances, totals) if normalize else distances

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags, normalize: bool) -> Floats:
        return _one_by_one(self, a, b, wanted, normalize)

    def seconds(self, leaves: int, as_product: bool) -> float:
        return 1e-6 + 5e-9 * leaves**2 + 1.5e-11 * leaves**3


@dataclass(frozen=True)
class JoinCorrelation:
    """A correlation, over the pairs of leaves, of where they join in the two trees.

    It is Pearson's of the heights (Sokal and Rohlf 1962), or Spearman's of the rows (Baker 1974).
    """

    by_rank: bool

    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs, normalize: bool) -> Floats:
        forests, heights = (a.forest, b.forest), (a.heights, b.heights)
        values = joins.correlations_of_pairs(forests, heights, pairs, a.universe, self.by_rank)
        return _within_one(values, np.minimum(a.forest.sizes[pairs.a], b.forest.sizes[pairs.b]))

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags, normalize: bool) -> Floats:
        sets_a, sets_b = _leaf_set_numbers(a, b)
        commonest = np.bincount(sets_a).argmax()
        alike = (sets_a == commonest)[:, None] & (sets_b == commonest)
        rows, columns = np.flatnonzero(sets_a == commonest), np.flatnonzero(sets_b == commonest)
        leaves = int(a.forest.sizes[rows[0]])
        product_seconds = _product_seconds(leaves, len(rows), len(columns)) / (2 if a is b else 1)
        if product_seconds >= np.count_nonzero(alike & wanted) * self.seconds(leaves, False):
            return _one_by_one(self, a, b, wanted, normalize)
        values = _one_by_one(self, a, b, wanted & ~alike, normalize)
        values[alike] = _within_one(self._product(a, rows, b, columns), leaves).ravel()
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


def dendrogram_purities(block: TreeBlock, classes: Integers) -> Floats:
    """Score each tree against the class of each leaf number, which is -1 for a leaf without one."""
    steps = int(block.sizes.max()) - 1
    forest = unfolded(block.offsets, block.merges, block.counts, block.leaves, steps)
    added = by_step(block.offsets, block.added, steps)
    return np.array(
        [joins.dendrogram_purity(forest.tree(t), row, classes) for t, row in enumerate(added)]
    )


def pairs_of(wanted: Flags) -> Pairs:
    """List the flagged cells of a matrix, row by row."""
    return Pairs(*np.divmod(np.flatnonzero(wanted), wanted.shape[1]))


def _one_by_one(
    formula: TreeFormula, a: WholeTrees, b: WholeTrees, wanted: Flags, normalize: bool
) -> Floats:
    values = np.full(wanted.shape, np.nan)
    if wanted.any():
        values[wanted] = formula.of_pairs(a, b, pairs_of(wanted), normalize)
    return values


def _share(distances: Floats, totals: Floats) -> Floats:
    """Divide, with NaN where the trees have nothing to compare. Rounding cannot take it past 1."""
    with np.errstate(invalid="ignore"):
        return np.minimum(distances / totals, 1)


def _product_seconds(leaves: int, rows: int, columns: int) -> float:
    return leaves**2 / 2 * (45e-12 * rows * columns + 1.5e-9 * (rows + columns))


def _leaf_set_numbers(a: WholeTrees, b: WholeTrees) -> tuple[Integers, Integers]:
    """Give trees with the same leaves the same number."""
    numbers, _ = keys.number_keys(np.concatenate([a.leaf_sets, b.leaf_sets]))
    return numbers[: len(a.leaf_sets)], numbers[len(a.leaf_sets) :]


def _within_one(values: Floats, leaves: Integers | int) -> Floats:
    """Give equal trees exactly 1, which the sums miss by their rounding."""
    values[values > 1 - 1e-13 - 2e-16 * leaves] = 1
    return np.maximum(values, -1, out=values)
