"""From a batch's counts to scores: a row for each pair, with a value for each level."""

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.assignment import best_matchings
from hsim_dist.kernels.compiling import in_place_kernel
from hsim_dist.kernels.events import pairs_among, xlogx
from hsim_dist.kernels.expected_information import expected_xlogx
from hsim_dist.metrics import chance, formulas
from hsim_dist.metrics.counts import Batch, Sums


def from_leaf_pairs(formula: formulas.Formula, batch: Batch) -> Floats:
    sums = batch.leaf_pairs
    return formulas.applied(formula, sums, pairs_among(sums.leaves), of_leaf_pairs=True)


def from_xlogx(formula: formulas.Formula, batch: Batch) -> Floats:
    sums = batch.xlogx
    return formulas.applied(formula, sums, xlogx(sums.leaves), of_leaf_pairs=False)


def purity(side: int, batch: Batch) -> Floats:
    return batch.largest_cells(side) / np.maximum(batch.leaves, 1)[:, None]


def ami(batch: Batch) -> Floats:
    return chance.adjusted_mutual_info(batch, expected_xlogx(*batch.cluster_logs, batch.levels))


def accuracy(batch: Batch) -> Floats:
    a, b = (side.clusters for side in batch.sides)
    return best_matchings(a, b, batch.pairs, batch.levels) / np.maximum(batch.leaves, 1)[:, None]


def blank_undefined(batch: Batch, values: Floats) -> None:
    if not _always_defined(batch):
        sizes = [
            side.forest.sizes[trees] for side, trees in zip(batch.sides, batch.pairs, strict=True)
        ]
        _blank_undefined(
            batch.leaf_pairs, np.minimum(*sizes), np.maximum(*sizes), batch.levels, values
        )


def _always_defined(batch: Batch) -> bool:
    return batch.same_leaves and 2 <= batch.sides[0].universe >= batch.levels.max(initial=0)


@in_place_kernel
def _blank_undefined(
    sums: Sums, smaller: Integers, larger: Integers, levels: Integers, values: Floats
) -> None:
    """NaN past a tree's last level, and where dropping unshared leaves left nothing to compare."""
    for pair in range(len(values)):
        n, row = sums.leaves[pair], values[pair]
        last, all_singletons, both_whole = smaller[pair] if n >= 2 else 0, larger[pair], n * (n - 1)
        a, b = sums.a[sums.rows.a[pair]], sums.b[sums.rows.b[pair]]
        for index in range(len(levels)):
            k, together = levels[index], a[index] + b[index]
            trivial = ((together == both_whole) & (k > 1)) | (
                (together == 0) & (k < all_singletons)
            )
            row[index] = np.nan if (k > last) | trivial else row[index]
