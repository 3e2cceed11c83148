"""What the figures of one pair of trees show."""

from typing import NamedTuple

import numpy as np

from hsim_dist.analysis.view import CURVE_LEVELS, CutShares, log_spaced, names_in
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.metrics.definitions import METRICS, checked_metrics
from hsim_dist.metrics.pair import similarity_metrics
from hsim_dist.options import Levels, NameList
from hsim_dist.trees.leaves import leaf_numbers_of_pair
from hsim_dist.trees.levels import largest_cluster_share, resolve_levels, tied_cuts
from hsim_dist.trees.tree import Tree, leaf_count


class PairCurves(NamedTuple):
    """`levels` are thinned from the `levels_asked`."""

    levels: Integers
    levels_asked: int
    scores: dict[str, Floats]
    cuts: CutShares


def pair_curves(a: Tree, b: Tree, metrics: NameList, asked: Levels) -> PairCurves:
    metrics = checked_metrics(names_in(metrics), 0)
    if whole := [name for name in metrics if METRICS[name].whole_tree]:
        raise InputError(f"{whole[0]} is one number for two whole trees, so it has no curve.")
    held = resolve_levels(asked, min(leaf_count(a), leaf_count(b)))
    if not len(held):
        raise InputError("Trees of 2 leaves have no level between 1 and n: ask for levels 1,2.")
    levels = held[log_spaced(held, CURVE_LEVELS)]
    pair = similarity_metrics(a, b, levels=levels)
    tied = [tied_cuts(tree.linkage[:, 2], levels) for tree in (a, b)]
    lopsided = [largest_cluster_share(splits_of(t.linkage), levels) >= LOPSIDED for t in (a, b)]
    return PairCurves(
        levels,
        len(held),
        {name: getattr(pair, name)()[::-1] for name in metrics},
        CutShares(np.mean(tied, axis=0), np.mean(lopsided, axis=0), 2),
    )


def shared_leaves(a: Tree, b: Tree, groups_a: Integers, groups_b: Integers) -> Floats:
    """How many leaves each group of the one tree has in common with each of the other."""
    shape = groups_a.max() + 1, groups_b.max() + 1
    if numbers := leaf_numbers_of_pair(a, b):
        _, in_a, in_b = np.intersect1d(*numbers, assume_unique=True, return_indices=True)
        groups_a, groups_b = groups_a[in_a], groups_b[in_b]
    cells = np.bincount(groups_a * shape[1] + groups_b, minlength=shape[0] * shape[1])
    return cells.reshape(shape).astype(float)
