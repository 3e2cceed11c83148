"""One pair of trees, in this process."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.kernels.forest import Forest, Pairs, forest_of, renumbered
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.lazy import lazy
from hsim_dist.metrics.caveats import (
    quirks_of,
    refuse_missing_heights,
    warn_of_arbitrary_roots,
    warn_of_caveats,
    with_origins,
)
from hsim_dist.metrics.counts import Batch, Side, batches
from hsim_dist.metrics.definitions import LEVEL_METRICS, METRICS, TREE_METRICS, checked_metrics
from hsim_dist.metrics.whole_tree import WholeTrees
from hsim_dist.options import Levels, unknown
from hsim_dist.trees.block import block_of
from hsim_dist.trees.leaves import leaf_numbers_of_pair
from hsim_dist.trees.levels import resolve_levels
from hsim_dist.trees.tree import (
    NO_HEIGHTS,
    UNROOTED,
    Tree,
    added_merges,
    as_tree,
    is_marked,
    leaf_count,
)

Values = TypeVar("Values", Floats, Integers)


# What the similarity_indices package calls these metrics.
_ALIASES = {
    "r": "rand",
    "ar": "adjusted_rand",
    "adjustedrand": "adjusted_rand",
    "b": "fowlkes_mallows",
    "fm": "fowlkes_mallows",
    "fowlkesmallows": "fowlkes_mallows",
}


def similarity_metrics(A: Any, B: Any, *, levels: Levels = "all") -> "SimilarityMetrics":
    """Compare two trees at every number of clusters.

    Parameters
    ----------
    A, B
        Trees or linkages. Leaves are matched by name, or by position when neither has names.
    levels
        "all" (k from 2 to n - 1), "2-50", "2,3,5-8", "log:100", or integers.

    Returns
    -------
    An object with a method for each metric. Curves run in merge order, largest k first, and line up
    with its arrays `k`, `T`, `P` and `Q`.
    """
    return SimilarityMetrics(A, B, levels)


class SimilarityMetrics:
    """The scores of one pair of trees; see `similarity_metrics`."""

    def __init__(self, a: Any, b: Any, levels: Levels = "all") -> None:
        self._trees = as_tree(a, "A"), as_tree(b, "B")
        self._names = [str(tree.name) for tree in self._trees]
        self._levels = resolve_levels(levels, min(map(leaf_count, self._trees)))
        in_order = np.arange(leaf_count(self._trees[0]), dtype=np.uint32)
        self._numbers = leaf_numbers_of_pair(*self._trees) or (in_order, in_order)
        if self._numbers[0] is not in_order and self.n < 2:
            warn("The trees share fewer than two leaf names, so every score is NaN.")

    @property
    def n(self) -> int:
        """The number of leaves that are compared: those that both trees have."""
        return int(np.count_nonzero(np.isin(*self._numbers, kind="table")))

    @property
    def k(self) -> Integers:
        """The number of clusters at each level."""
        return self._levels[::-1].copy()

    @property
    def T(self) -> Integers:
        """Leaf pairs that are together in both trees."""
        return _in_merge_order(self._by_level.leaf_pairs.cells)

    @property
    def P(self) -> Integers:
        """Leaf pairs that are together in the first tree."""
        return _in_merge_order(self._by_level.leaf_pairs.a)

    @property
    def Q(self) -> Integers:
        """Leaf pairs that are together in the second tree."""
        return _in_merge_order(self._by_level.leaf_pairs.b)

    def get_index(self, index: str | Iterable[str]) -> dict[str, Any]:
        """The scores of one metric or of several, under the names that were asked for.

        It also takes the short names of the similarity_indices package, such as "ar" and "fm".
        """
        scores = {}
        for asked in [index] if isinstance(index, str) else index:
            name = _ALIASES.get(str(asked).lower(), str(asked).lower())
            if name not in METRICS:
                raise InputError(unknown("index", str(asked), [*METRICS, *_ALIASES]))
            scores[asked] = getattr(self, name)()
        return scores

    def rand(self) -> Floats:
        """The share of leaf pairs on which the cuts agree."""
        return self._curve("rand")

    def adjusted_rand(self) -> Floats:
        """The Rand index rescaled so that chance is 0 and equal cuts are 1."""
        return self._curve("adjusted_rand")

    def fowlkes_mallows(self) -> Floats:
        """T / sqrt(P Q), also known as Bk."""
        return self._curve("fowlkes_mallows")

    def fowlkes_mallows_z(self) -> Floats:
        """Standard deviations between Fowlkes-Mallows and its mean under random labels."""
        return self._curve("fowlkes_mallows_z")

    def jaccard(self) -> Floats:
        """T / (P + Q - T)."""
        return self._curve("jaccard")

    def mutual_info(self) -> Floats:
        """Mutual information in nats."""
        return self._curve("mutual_info")

    def variation_of_information(self) -> Floats:
        """A distance in nats: 0 for equal cuts."""
        return self._curve("variation_of_information")

    def nmi(self) -> Floats:
        """Mutual information over the arithmetic mean of the two entropies."""
        return self._curve("nmi")

    def nmi_geometric(self) -> Floats:
        """Mutual information over the geometric mean of the two entropies."""
        return self._curve("nmi_geometric")

    def nmi_min(self) -> Floats:
        """Mutual information over the smaller entropy."""
        return self._curve("nmi_min")

    def nmi_max(self) -> Floats:
        """Mutual information over the larger entropy."""
        return self._curve("nmi_max")

    def purity(self) -> Floats:
        """Purity of the first tree's clusters, with the second's as the classes."""
        return self._curve("purity")

    def ami(self) -> Floats:
        """Mutual information adjusted for chance."""
        return self._curve("ami")

    def accuracy(self) -> Floats:
        """The share of leaves on the best one-to-one matching of clusters."""
        return self._curve("accuracy")

    def cophenetic(self) -> float:
        """Pearson correlation, over leaf pairs, of the height at which they join."""
        return self._whole_tree("cophenetic")

    def bakers_gamma(self) -> float:
        """Spearman correlation, over leaf pairs, of the linkage row at which they join."""
        return self._whole_tree("bakers_gamma")

    def robinson_foulds(self) -> float:
        """The number of clades found in just one of the trees."""
        return self._whole_tree("robinson_foulds")

    def robinson_foulds_unrooted(self) -> float:
        """The number of splits found in just one of the trees, whatever their roots."""
        return self._whole_tree("robinson_foulds_unrooted")

    @lazy
    def _by_level(self) -> Batch:
        *forests, universe = self._forests(int(self._levels.max(initial=1)) - 1)
        a, b = (Side(forest, self._levels, universe) for forest in forests)
        return next(batches(a, b, _the_pair()))

    def _forests(self, steps: int) -> tuple[Forest, Forest, int]:
        def forest(tree: Tree, numbers: Indices) -> Forest:
            splits = splits_of(tree.linkage)
            return forest_of([splits._replace(order=numbers[splits.order])], steps)

        return renumbered(*map(forest, self._trees, self._numbers))

    def _check(self, name: str) -> None:
        def marked(mark: tuple[str, str]) -> Flags:
            return np.array([is_marked(tree.attrs, mark) for tree in self._trees])

        checked_metrics([name], max(map(leaf_count, self._trees)))
        refuse_missing_heights([name], self._names, marked(NO_HEIGHTS))
        warn_of_arbitrary_roots([name], self._names, marked(UNROOTED))

    def _curve(self, name: str) -> Floats:
        self._check(name)
        return _in_merge_order(LEVEL_METRICS[name].scores(self._by_level))

    def _whole_tree(self, name: str) -> float:
        self._check(name)
        metric = TREE_METRICS[name]
        block = block_of(
            (tree.linkage, numbers, added_merges(tree))
            for tree, numbers in zip(self._trees, self._numbers, strict=True)
        )
        keys = {key for tree in self._trees for key in tree.attrs}
        attrs = {key: [tree.attrs.get(key) for tree in self._trees] for key in keys}
        quirks = with_origins(quirks_of(block), attrs, lacks_polytomies=np.zeros(2, bool))
        *forests, universe = self._forests(max(map(leaf_count, self._trees)) - 1)
        a, b = (
            WholeTrees(forest, _by_step(tree.linkage[:, 2]), _by_step(added_merges(tree)), universe)
            for forest, tree in zip(forests, self._trees, strict=True)
        )
        value = float(metric.formula.of_pairs(a, b, _the_pair())[0])
        warn_of_caveats(name, metric, self._names, quirks, np.isnan(value))
        return value


def _the_pair() -> Pairs:
    return Pairs(np.zeros(1, np.int64), np.zeros(1, np.int64))


def _by_step(by_row: NDArray[Any]) -> NDArray[Any]:
    return by_row[None, ::-1].copy()


def _in_merge_order(rows: Values) -> Values:
    return rows[0, ::-1].copy()
