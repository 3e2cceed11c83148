"""Every metric: how it is computed from a batch's counts, and what it costs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.events import xlogx_table
from hsim_dist.kernels.splits import Splits
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.metrics import chance, cuts, formulas, whole_tree
from hsim_dist.metrics.counts import Batch, Sums
from hsim_dist.options import unknown


@dataclass(frozen=True)
class Metric:
    """`compute` gives a row for each pair: a value for each level, or one for the whole tree."""

    compute: Callable[[Batch], Floats]
    # With the trees swapped, for a metric that is not symmetric.
    compute_swapped: Callable[[Batch], Floats] | None = None
    # Seconds for a pair beyond the counting, by leaves and levels; None for incremental metrics.
    seconds: Callable[[int, Integers], float] | None = None
    only_leaf_pairs: bool = False
    whole_tree: bool = False
    needs_heights: bool = False
    depends_on_tie_order: bool = False
    max_leaves: int = MAX_LEAVES

    def scores(self, batch: Batch, swapped: bool = False) -> Floats:
        values = (self.compute_swapped or self.compute if swapped else self.compute)(batch)
        if not self.whole_tree and not _always_defined(batch):
            sizes_a, sizes_b = (batch.sides[s].forest.sizes[batch.pairs[s]] for s in (0, 1))
            _blank_undefined(batch.leaf_pairs, sizes_a, sizes_b, batch.levels, values)
        return values


def _from_leaf_pairs(formula: formulas.Formula, batch: Batch) -> Floats:
    sums = batch.leaf_pairs
    return formulas.compiled(formula)(sums, sums.leaves * (sums.leaves - 1) // 2)


def _counting_pairs(formula: formulas.Formula) -> Metric:
    return Metric(partial(_from_leaf_pairs, formula), only_leaf_pairs=True)


def _from_xlogx(formula: formulas.Formula, batch: Batch) -> Floats:
    sums = batch.xlogx
    return formulas.compiled(formula)(sums, xlogx_table(int(sums.leaves.max()))[sums.leaves])


def _purity(side: int, batch: Batch) -> Floats:
    return batch.largest_cells(side) / np.maximum(batch.leaves, 1)[:, None]


def _pair_by_pair(
    measure: Callable[[Splits, Splits, Integers], Floats | Integers], batch: Batch
) -> Floats:
    values = np.full((len(batch.pairs.a), len(batch.levels)), np.nan)
    for pair, a, b in batch.each_pair():
        reached = batch.levels[batch.levels <= min(len(a.low), len(b.low)) + 1]
        if len(reached):
            values[pair, : len(reached)] = measure(a, b, reached)
    return values


def _ami(batch: Batch) -> Floats:
    return chance.adjusted_mutual_info(batch, _pair_by_pair(cuts.expected_joint_xlogx, batch))


def _accuracy(batch: Batch) -> Floats:
    return _pair_by_pair(cuts.best_matching, batch) / np.maximum(batch.leaves, 1)[:, None]


def _of_whole_trees(measure: Callable[[Splits, Splits], float], batch: Batch) -> Floats:
    values = np.full((len(batch.pairs.a), 1), np.nan)
    for pair, a, b in batch.each_pair():
        values[pair] = measure(a, b)
    return values


def _cophenetic(batch: Batch) -> Floats:
    values = np.full((len(batch.pairs.a), 1), np.nan)
    for pair, a, b in batch.each_pair():
        heights_a = batch.sides[0].heights[batch.pairs.a[pair], : len(a.low)]
        heights_b = batch.sides[1].heights[batch.pairs.b[pair], : len(b.low)]
        values[pair] = whole_tree.cophenetic(a, b, heights_a, heights_b)
    return values


METRICS = {
    "rand": _counting_pairs(formulas.rand),
    "adjusted_rand": _counting_pairs(formulas.adjusted_rand),
    "fowlkes_mallows": _counting_pairs(formulas.fowlkes_mallows),
    "fowlkes_mallows_z": Metric(
        chance.fowlkes_mallows_z, only_leaf_pairs=True, max_leaves=chance.MAX_LEAVES_FOR_Z
    ),
    "jaccard": _counting_pairs(formulas.jaccard),
    "mutual_info": Metric(partial(_from_xlogx, formulas.mutual_info)),
    "variation_of_information": Metric(partial(_from_xlogx, formulas.variation_of_information)),
    "nmi": Metric(partial(_from_xlogx, formulas.nmi)),
    "nmi_geometric": Metric(partial(_from_xlogx, formulas.nmi_geometric)),
    "nmi_min": Metric(partial(_from_xlogx, formulas.nmi_min)),
    "nmi_max": Metric(partial(_from_xlogx, formulas.nmi_max)),
    "purity": Metric(partial(_purity, 0), compute_swapped=partial(_purity, 1)),
    "ami": Metric(_ami, seconds=cuts.expected_joint_seconds),
    "accuracy": Metric(_accuracy, seconds=cuts.best_matching_seconds),
    "cophenetic": Metric(
        _cophenetic,
        seconds=lambda leaves, _: whole_tree.cophenetic_seconds(leaves),
        whole_tree=True,
        needs_heights=True,
    ),
    "bakers_gamma": Metric(
        partial(_of_whole_trees, whole_tree.bakers_gamma),
        seconds=lambda leaves, _: whole_tree.cophenetic_seconds(leaves),
        whole_tree=True,
        depends_on_tie_order=True,
    ),
    "robinson_foulds": Metric(
        partial(_of_whole_trees, whole_tree.robinson_foulds),
        seconds=lambda leaves, _: whole_tree.robinson_foulds_seconds(leaves),
        whole_tree=True,
        depends_on_tie_order=True,
    ),
}


def checked_metrics(names: Iterable[str], leaves: int, per_level: bool = False) -> list[str]:
    """The distinct names, once each is known to exist and to cope with trees of this size."""
    distinct = list(dict.fromkeys(names))
    if not distinct:
        raise InputError(f"metrics is empty. Choose from: {', '.join(METRICS)}.")
    for name in distinct:
        if name not in METRICS:
            raise InputError(unknown("metric", name, METRICS))
        if per_level and METRICS[name].whole_tree:
            raise InputError(f"{name} compares two trees; score takes the per-level metrics.")
        if leaves > METRICS[name].max_leaves:
            limit = METRICS[name].max_leaves
            raise InputError(f"{name} takes trees of up to {limit:,} leaves, not {leaves:,}.")
    return distinct


def _always_defined(batch: Batch) -> bool:
    return batch.same_leaves and 2 <= batch.sides[0].universe >= batch.levels.max(initial=0)


@kernel
def _blank_undefined(
    sums: Sums, sizes_a: Integers, sizes_b: Integers, levels: Integers, values: Floats
) -> None:
    """NaN past a tree's last level, and where dropping unshared leaves left nothing to compare."""
    for pair in range(len(values)):
        n, row = sums.leaves[pair], values[pair]
        last = min(sizes_a[pair], sizes_b[pair]) if n >= 2 else 0
        all_singletons, both_whole = max(sizes_a[pair], sizes_b[pair]), n * (n - 1)
        a, b = sums.a[sums.rows.a[pair]], sums.b[sums.rows.b[pair]]
        for index in range(len(levels)):
            k, together = levels[index], a[index] + b[index]
            trivial = ((together == both_whole) & (k > 1)) | (
                (together == 0) & (k < all_singletons)
            )
            row[index] = np.nan if (k > last) | trivial else row[index]
