"""One record for each metric: its label, range and direction, its formula and what it needs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, ClassVar

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.metrics import formulas
from hsim_dist.metrics.counts import Batch
from hsim_dist.metrics.formulas import blank_undefined, from_leaf_pairs, from_xlogx
from hsim_dist.metrics.whole_tree import JoinCorrelation, RobinsonFoulds, TreeFormula
from hsim_dist.options import unknown


def expected_joint_seconds(leaves: int, levels: Integers) -> float:
    """Rough time for one pair of Ward-like trees on one core, at all these levels together."""
    k = np.asarray(levels, np.float64)
    sizes = np.minimum(k, 2 * leaves / k)  # distinct cluster sizes on each side
    new_sizes = np.minimum(sizes, 4 * np.diff(k, prepend=0) * sizes / k)
    overlaps = 10 + 15 * np.sqrt(leaves) / k  # those of one cell that are not negligible
    per_level = 4e-8 + 1e-9 * sizes**2 + 2e-9 * sizes * new_sizes * overlaps
    return float(1e-5 + 7e-9 * leaves + 4e-8 * k.max(initial=0) + per_level.sum())


def best_matching_seconds(leaves: int, levels: Integers) -> float:
    """Rough time for one pair of Ward-like trees on one core, at all these levels together."""
    k = np.asarray(levels, np.float64)
    searches = np.minimum(4 * np.diff(k, prepend=0), k)
    return float(5e-8 * leaves + 1e-6 * searches.sum())


@dataclass(frozen=True)
class Scale:
    """How a score is named and read."""

    label: str
    lowest: float = 0
    highest: float = 1
    is_distance: bool = False
    corrects_for_chance: bool = False

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    @property
    def sign(self) -> int:
        """The factor that makes a higher value a closer one."""
        return -1 if self.is_distance else 1

    @property
    def at_most_one(self) -> bool:
        return self.highest == 1

    def attributes(self, label: str = "{}") -> dict[str, Any]:
        """For a variable of such scores, in the words of the CF conventions."""
        ends = {"valid_min": self.lowest, "valid_max": self.highest}
        finite = {name: end for name, end in ends.items() if math.isfinite(end)}
        bounds = {"valid_range": [self.lowest, self.highest]} if finite == ends else finite
        return {"long_name": label.format(self.label), **bounds}


@dataclass(frozen=True, kw_only=True)
class LevelMetric(Scale):
    """A score for each level. `compute` gives a row for each pair of a batch."""

    whole_tree: ClassVar = False

    compute: Callable[[Batch], Floats]
    # With the trees swapped, for a metric that is not symmetric.
    compute_swapped: Callable[[Batch], Floats] | None = None
    # Seconds for a pair beyond the counting, by leaves and levels; None for incremental metrics.
    seconds: Callable[[int, Integers], float] | None = None
    only_leaf_pairs: bool = False
    max_leaves: int = MAX_LEAVES

    @property
    def symmetric(self) -> bool:
        return self.compute_swapped is None

    def scores(self, batch: Batch, swapped: bool = False) -> Floats:
        values = (self.compute_swapped or self.compute if swapped else self.compute)(batch)
        blank_undefined(batch, values)
        return values


@dataclass(frozen=True, kw_only=True)
class TreeMetric(Scale):
    """One score for two whole trees."""

    whole_tree: ClassVar = True
    symmetric: ClassVar = True
    max_leaves: ClassVar = MAX_LEAVES

    formula: TreeFormula
    needs_heights: bool = False
    needs_merge_order: bool = False
    needs_root: bool = False
    counts_clades: bool = False


Metric = LevelMetric | TreeMetric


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
        compute=formulas.ami,
        seconds=expected_joint_seconds,
    ),
    "nmi": LevelMetric("normalized mutual information", compute=partial(from_xlogx, formulas.nmi)),
    "nmi_geometric": LevelMetric(
        "NMI (geometric mean)", compute=partial(from_xlogx, formulas.nmi_geometric)
    ),
    "nmi_max": LevelMetric("NMI (larger entropy)", compute=partial(from_xlogx, formulas.nmi_max)),
    "accuracy": LevelMetric(
        "matching accuracy",
        compute=formulas.accuracy,
        seconds=best_matching_seconds,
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
        compute=formulas.fowlkes_mallows_z,
        max_leaves=formulas.MAX_LEAVES_FOR_Z,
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
        compute=partial(formulas.purity, 0),
        compute_swapped=partial(formulas.purity, 1),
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
