"""The scores of one pair of trees, computed without a job."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.kernels.forest import Forest, Pairs, forest_of, renumbered
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.lazy import lazy
from hsim_dist.metrics.caveats import check_trees, traits_of, warn_of_traits, with_origins
from hsim_dist.metrics.counts import Batch, Side, batches
from hsim_dist.metrics.definitions import (
    LEVEL_METRICS,
    TREE_METRICS,
    checked_metrics,
    tree_metric_named,
    whole_tree_record,
)
from hsim_dist.metrics.whole_tree import WholeTrees
from hsim_dist.options import Levels, unknown
from hsim_dist.trees.block import TreeBlock, block_of_trees
from hsim_dist.trees.leaves import leaf_numbers_of_pair
from hsim_dist.trees.levels import resolve_levels, tied_cuts
from hsim_dist.trees.tree import FILE, RANKS, Attribute, Tree, as_tree, has_lost_lengths, leaf_count

Values = TypeVar("Values", Floats, Integers)


# These are the names that the similarity_indices package uses.
_ALIASES = {
    "r": "rand",
    "ar": "adjusted_rand",
    "adjustedrand": "adjusted_rand",
    "b": "fowlkes_mallows",
    "fm": "fowlkes_mallows",
    "fowlkesmallows": "fowlkes_mallows",
}


def similarity_metrics(
    A: Any, B: Any, *, levels: Levels = "all", normalize: bool = False
) -> "SimilarityMetrics":
    """Compare two trees at every number of clusters, or as wholes.

    Parameters
    ----------
    A, B
        Trees or linkages. Leaves are matched by name, or by position when neither has names.
    levels
        "all" (k from 2 to n - 1), "2-50", "2,3,5-8", "log:100", or integers.
    normalize
        Divide the Robinson-Foulds distances and `clustering_information` by the two trees' total of
        clades, splits, lengths or entropies.

    Returns
    -------
    An object with a method for each metric. Curves run in merge order, largest k first, and line up
    with its arrays `k`, `T`, `P` and `Q`.
    """
    return SimilarityMetrics(A, B, levels, normalize)


class SimilarityMetrics:
    """The scores of one pair of trees; see `similarity_metrics`."""

    def __init__(self, a: Any, b: Any, levels: Levels = "all", normalize: bool = False) -> None:
        self._normalize = normalize
        self._trees = as_tree(a, "A"), as_tree(b, "B")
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
        """Return the scores of one metric or of several, under the names that were asked for.

        It also takes the short names of the similarity_indices package, such as "ar" and "fm".
        """
        scores = {}
        for asked in [index] if isinstance(index, str) else index:
            name = _ALIASES.get(str(asked).lower(), str(asked).lower())
            if name not in (known := [*LEVEL_METRICS, *TREE_METRICS]):
                raise InputError(unknown("index", str(asked), [*known, *_ALIASES]))
            scores[asked] = getattr(self, name)()
        return scores

    def rand(self) -> Floats:
        """Return the share of leaf pairs on which the cuts agree."""
        return self._curve("rand")

    def adjusted_rand(self) -> Floats:
        """Return the Rand index rescaled so that chance is 0 and equal cuts are 1."""
        return self._curve("adjusted_rand")

    def fowlkes_mallows(self) -> Floats:
        """Return T / sqrt(P Q), also known as Bk."""
        return self._curve("fowlkes_mallows")

    def fowlkes_mallows_z(self) -> Floats:
        """Return the z-score of Fowlkes-Mallows against random labels."""
        return self._curve("fowlkes_mallows_z")

    def jaccard(self) -> Floats:
        """Return T / (P + Q - T)."""
        return self._curve("jaccard")

    def mutual_info(self) -> Floats:
        """Return the mutual information in nats."""
        return self._curve("mutual_info")

    def variation_of_information(self) -> Floats:
        """Return a distance in nats: 0 for equal cuts."""
        return self._curve("variation_of_information")

    def nmi(self) -> Floats:
        """Return the mutual information over the arithmetic mean of the two entropies."""
        return self._curve("nmi")

    def nmi_geometric(self) -> Floats:
        """Return the mutual information over the geometric mean of the two entropies."""
        return self._curve("nmi_geometric")

    def nmi_min(self) -> Floats:
        """Return the mutual information over the smaller entropy."""
        return self._curve("nmi_min")

    def nmi_max(self) -> Floats:
        """Return the mutual information over the larger entropy."""
        return self._curve("nmi_max")

    def purity(self) -> Floats:
        """Return the purity of the first tree's clusters, with the second's as the classes."""
        return self._curve("purity")

    def ami(self) -> Floats:
        """Return the mutual information adjusted for chance."""
        return self._curve("ami")

    def accuracy(self) -> Floats:
        """Return the share of leaves on the best one-to-one matching of clusters."""
        return self._curve("accuracy")

    def cophenetic(self) -> float:
        """Return the Pearson correlation, over leaf pairs, of the height at which they join."""
        return self._whole_tree("cophenetic")

    def bakers_gamma(self) -> float:
        """Return the Spearman correlation, over leaf pairs, of the row at which they join."""
        return self._whole_tree("bakers_gamma")

    def robinson_foulds(self) -> float:
        """Return the number of clades found in just one of the trees."""
        return self._whole_tree("robinson_foulds")

    def robinson_foulds_unrooted(self) -> float:
        """Return the number of splits found in just one of the trees, whatever their roots."""
        return self._whole_tree("robinson_foulds_unrooted")

    def weighted_robinson_foulds(self) -> float:
        """Return the sum of the differences between the lengths of all splits, tips too."""
        return self._whole_tree("weighted_robinson_foulds")

    def branch_score(self) -> float:
        """Return the Euclidean distance between the lengths of all splits, tips too."""
        return self._whole_tree("branch_score")

    def clustering_information(self) -> float:
        """Return the information, in bits, that the best matching of the splits leaves unshared."""
        return self._whole_tree("clustering_information")

    @lazy
    def _catalog(self) -> "_Catalog":
        return _Catalog(list(zip(self._trees, self._numbers, strict=True)))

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
        checked_metrics([name], int(self._catalog.sizes.max()))
        check_trees([name], self._catalog)

    def _warn(self, name: str, is_undefined: bool) -> None:
        trees = self._catalog
        traits = with_origins(traits_of(trees.block(), [name]), trees.attrs, np.zeros(2, bool))
        warn_of_traits([name], trees.names, traits, [name] if is_undefined else [])

    def _curve(self, name: str) -> Floats:
        self._check(name)
        if FILE in self._catalog.attrs:  # Only trees from files have traits that bear on levels.
            self._warn(name, is_undefined=False)
        scores = LEVEL_METRICS[name].scores(self._by_level)
        for tree in self._trees:
            if RANKS in tree.attrs and (tied := tied_cuts(tree.linkage[:, 2], self._levels)).any():
                scores[:, tied] = np.nan
                warn(
                    f"Tree {tree.name!r} was made from labels, and can be cut only into their "
                    "groups. Its scores at other levels would be arbitrary, and are NaN."
                )
        return _in_merge_order(scores)

    def _whole_tree(self, name: str) -> float:
        self._check(name)
        *forests, universe = self._forests(int(self._catalog.sizes.max()) - 1)
        record = whole_tree_record(self._catalog.block(), [name])
        a, b = (
            WholeTrees.from_record(
                forest, {key: rows[side : side + 1] for key, rows in record.items()}, universe
            )
            for side, forest in enumerate(forests)
        )
        value = float(tree_metric_named(name, self._normalize).of_pairs(a, b, _the_pair())[0])
        self._warn(name, bool(np.isnan(value)))
        return value


class _Catalog:
    """Trees in memory, with their leaves' numbers, in the form that `caveats` reads."""

    def __init__(self, trees: Sequence[tuple[Tree, Indices]]) -> None:
        self._trees = trees
        self.names = [str(tree.name) for tree, _ in trees]
        self.sizes: Integers = np.array([len(leaves) for _, leaves in trees])
        self.lost_lengths: Flags = np.array([has_lost_lengths(tree) for tree, _ in trees])
        self.attrs: dict[str, list[Attribute | None]] = {
            key: [tree.attrs.get(key) for tree, _ in trees] for own, _ in trees for key in own.attrs
        }

    def pick(self, positions: Integers) -> "_Catalog":
        return _Catalog([self._trees[position] for position in positions])

    def block(self) -> TreeBlock:
        return block_of_trees(self._trees)


def _the_pair() -> Pairs:
    return Pairs(np.zeros(1, np.int64), np.zeros(1, np.int64))


def _in_merge_order(rows: Values) -> Values:
    return rows[0, ::-1].copy()
