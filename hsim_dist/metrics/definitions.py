"""One record for each metric: its label, range and direction, its formula and what it needs."""

from collections.abc import Callable, Iterable
from functools import partial
from math import inf

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.kernels.splits import Splits
from hsim_dist.metrics import chance, cuts, formulas, level_scores, whole_tree
from hsim_dist.metrics.counts import Batch
from hsim_dist.metrics.level_scores import from_leaf_pairs, from_xlogx
from hsim_dist.metrics.metric import Metric
from hsim_dist.options import unknown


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


# In order of how well they judge one level against another.
METRICS = {
    "adjusted_rand": Metric(
        "adjusted Rand index",
        lowest=-0.5,
        corrects_for_chance=True,
        compute=partial(from_leaf_pairs, formulas.adjusted_rand),
        only_leaf_pairs=True,
    ),
    "ami": Metric(
        "adjusted mutual information",
        lowest=-2,  # a variation of information is at most three times its mean by chance
        corrects_for_chance=True,
        compute=level_scores.ami,
        seconds=cuts.expected_joint_seconds,
    ),
    "nmi": Metric("normalized mutual information", compute=partial(from_xlogx, formulas.nmi)),
    "nmi_geometric": Metric(
        "NMI (geometric mean)", compute=partial(from_xlogx, formulas.nmi_geometric)
    ),
    "nmi_max": Metric("NMI (larger entropy)", compute=partial(from_xlogx, formulas.nmi_max)),
    "accuracy": Metric(
        "matching accuracy", compute=level_scores.accuracy, seconds=cuts.best_matching_seconds
    ),
    "fowlkes_mallows": Metric(
        "Fowlkes-Mallows index",
        compute=partial(from_leaf_pairs, formulas.fowlkes_mallows),
        only_leaf_pairs=True,
    ),
    "jaccard": Metric(
        "Jaccard index", compute=partial(from_leaf_pairs, formulas.jaccard), only_leaf_pairs=True
    ),
    "fowlkes_mallows_z": Metric(
        "Fowlkes-Mallows z",
        lowest=-inf,
        highest=inf,
        corrects_for_chance=True,
        compute=chance.fowlkes_mallows_z,
        max_leaves=chance.MAX_LEAVES_FOR_Z,
    ),
    "variation_of_information": Metric(
        "variation of information (nats)",
        highest=inf,
        is_distance=True,
        compute=partial(from_xlogx, formulas.variation_of_information),
    ),
    "rand": Metric(
        "Rand index", compute=partial(from_leaf_pairs, formulas.rand), only_leaf_pairs=True
    ),
    "nmi_min": Metric("NMI (smaller entropy)", compute=partial(from_xlogx, formulas.nmi_min)),
    "mutual_info": Metric(
        "mutual information (nats)", highest=inf, compute=partial(from_xlogx, formulas.mutual_info)
    ),
    "purity": Metric(
        "purity",
        compute=partial(level_scores.purity, 0),
        compute_swapped=partial(level_scores.purity, 1),
    ),
    "cophenetic": Metric(
        "cophenetic correlation",
        lowest=-1,
        compute=_cophenetic,
        seconds=lambda leaves, _: whole_tree.cophenetic_seconds(leaves),
        whole_tree=True,
        needs_heights=True,
    ),
    "bakers_gamma": Metric(
        "Baker's gamma",
        lowest=-1,
        compute=partial(_of_whole_trees, whole_tree.bakers_gamma),
        seconds=lambda leaves, _: whole_tree.cophenetic_seconds(leaves),
        whole_tree=True,
        depends_on_tie_order=True,
    ),
    "robinson_foulds": Metric(
        "Robinson-Foulds distance",
        highest=inf,
        is_distance=True,
        compute=partial(_of_whole_trees, whole_tree.robinson_foulds),
        seconds=lambda leaves, _: whole_tree.robinson_foulds_seconds(leaves),
        whole_tree=True,
        depends_on_tie_order=True,
    ),
}


def best_first(names: Iterable[str]) -> list[str]:
    """The best judge of levels first."""
    return sorted(names, key=list(METRICS).index)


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
