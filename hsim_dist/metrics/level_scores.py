"""From a batch's counts to scores: a row for each pair, with a value for each level."""

from collections.abc import Callable

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.events import xlogx_table
from hsim_dist.kernels.splits import Splits
from hsim_dist.metrics import chance, cuts, formulas
from hsim_dist.metrics.counts import Batch, Sums


def from_leaf_pairs(formula: formulas.Formula, batch: Batch) -> Floats:
    sums = batch.leaf_pairs
    return formulas.applied(formula, sums, sums.leaves * (sums.leaves - 1) // 2, of_leaf_pairs=True)


def from_xlogx(formula: formulas.Formula, batch: Batch) -> Floats:
    sums = batch.xlogx
    wholes = xlogx_table(int(sums.leaves.max()))[sums.leaves]
    return formulas.applied(formula, sums, wholes, of_leaf_pairs=False)


def purity(side: int, batch: Batch) -> Floats:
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


def ami(batch: Batch) -> Floats:
    return chance.adjusted_mutual_info(batch, _pair_by_pair(cuts.expected_joint_xlogx, batch))


def accuracy(batch: Batch) -> Floats:
    return _pair_by_pair(cuts.best_matching, batch) / np.maximum(batch.leaves, 1)[:, None]


def blank_undefined(batch: Batch, values: Floats) -> None:
    if not _always_defined(batch):
        sizes_a, sizes_b = (batch.sides[s].forest.sizes[batch.pairs[s]] for s in (0, 1))
        _blank_undefined(batch.leaf_pairs, sizes_a, sizes_b, batch.levels, values)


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
