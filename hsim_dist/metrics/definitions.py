"""One record for each metric: its label, range and direction, its formula and what it needs."""

from collections.abc import Iterable
from functools import partial
from math import inf

from hsim_dist.errors import InputError
from hsim_dist.metrics import chance, cuts, formulas, level_scores
from hsim_dist.metrics.level_scores import from_leaf_pairs, from_xlogx
from hsim_dist.metrics.metric import LevelMetric, Metric, TreeMetric
from hsim_dist.metrics.whole_tree import JoinCorrelation, RobinsonFoulds
from hsim_dist.options import unknown

# In order of how well they judge one level against another.
LEVEL_METRICS = {
    "adjusted_rand": LevelMetric(
        "adjusted Rand index",
        lowest=-0.5,
        corrects_for_chance=True,
        compute=partial(from_leaf_pairs, formulas.adjusted_rand),
        only_leaf_pairs=True,
    ),
    "ami": LevelMetric(
        "adjusted mutual information",
        lowest=-2,  # a variation of information is at most three times its mean by chance
        corrects_for_chance=True,
        compute=level_scores.ami,
        seconds=cuts.expected_joint_seconds,
    ),
    "nmi": LevelMetric("normalized mutual information", compute=partial(from_xlogx, formulas.nmi)),
    "nmi_geometric": LevelMetric(
        "NMI (geometric mean)", compute=partial(from_xlogx, formulas.nmi_geometric)
    ),
    "nmi_max": LevelMetric("NMI (larger entropy)", compute=partial(from_xlogx, formulas.nmi_max)),
    "accuracy": LevelMetric(
        "matching accuracy",
        compute=level_scores.accuracy,
        seconds=cuts.best_matching_seconds,
    ),
    "fowlkes_mallows": LevelMetric(
        "Fowlkes-Mallows index",
        compute=partial(from_leaf_pairs, formulas.fowlkes_mallows),
        only_leaf_pairs=True,
    ),
    "jaccard": LevelMetric(
        "Jaccard index", compute=partial(from_leaf_pairs, formulas.jaccard), only_leaf_pairs=True
    ),
    "fowlkes_mallows_z": LevelMetric(
        "Fowlkes-Mallows z",
        lowest=-inf,
        highest=inf,
        corrects_for_chance=True,
        compute=chance.fowlkes_mallows_z,
        max_leaves=chance.MAX_LEAVES_FOR_Z,
    ),
    "variation_of_information": LevelMetric(
        "variation of information (nats)",
        highest=inf,
        is_distance=True,
        compute=partial(from_xlogx, formulas.variation_of_information),
    ),
    "rand": LevelMetric(
        "Rand index", compute=partial(from_leaf_pairs, formulas.rand), only_leaf_pairs=True
    ),
    "nmi_min": LevelMetric("NMI (smaller entropy)", compute=partial(from_xlogx, formulas.nmi_min)),
    "mutual_info": LevelMetric(
        "mutual information (nats)", highest=inf, compute=partial(from_xlogx, formulas.mutual_info)
    ),
    "purity": LevelMetric(
        "purity",
        compute=partial(level_scores.purity, 0),
        compute_swapped=partial(level_scores.purity, 1),
    ),
}

TREE_METRICS = {
    "cophenetic": TreeMetric(
        "cophenetic correlation",
        lowest=-1,
        formula=JoinCorrelation(by_rank=False),
        needs_heights=True,
    ),
    "bakers_gamma": TreeMetric(
        "Baker's gamma", lowest=-1, formula=JoinCorrelation(by_rank=True), needs_merge_order=True
    ),
    "robinson_foulds": TreeMetric(
        "Robinson-Foulds distance",
        highest=inf,
        is_distance=True,
        formula=RobinsonFoulds(unrooted=False),
        counts_clades=True,
        needs_root=True,
    ),
    "robinson_foulds_unrooted": TreeMetric(
        "unrooted Robinson-Foulds distance",
        highest=inf,
        is_distance=True,
        formula=RobinsonFoulds(unrooted=True),
        counts_clades=True,
    ),
}

METRICS: dict[str, Metric] = {**LEVEL_METRICS, **TREE_METRICS}


def tree_metrics_among(names: Iterable[str]) -> list[tuple[str, TreeMetric]]:
    return [(name, TREE_METRICS[name]) for name in names if name in TREE_METRICS]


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
