"""One record for each metric: its label, range and direction, its formula and what it needs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import partial, reduce
from math import inf
from operator import or_
from typing import Any, ClassVar

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.kernels.clades import information
from hsim_dist.kernels.clades.single_pairs import Comparison
from hsim_dist.kernels.forest import Pairs
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.metrics import formulas
from hsim_dist.metrics.counts import Batch
from hsim_dist.metrics.formulas import blank_undefined, from_leaf_pairs, from_xlogx
from hsim_dist.metrics.whole_tree import (
    ClusteringInformation,
    JoinCorrelation,
    SplitDistance,
    TreeFormula,
    WholeTrees,
    dendrogram_purities,
    values_by_step,
)
from hsim_dist.options import unknown
from hsim_dist.trees.block import TreeBlock


class Use(Flag):
    """What a metric reads of a tree, which decides the trees that it refuses or warns of."""

    LEVELS = auto()
    HEIGHTS = auto()
    MERGE_ORDER = auto()
    CLADES = auto()
    LENGTHS = auto()
    ROOT = auto()
    CLASSES = auto()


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
    uses: ClassVar = Use.LEVELS | Use.ROOT

    compute: Callable[[Batch], Floats]
    # With the trees swapped, for a metric that is not symmetric.
    compute_swapped: Callable[[Batch], Floats] | None = None
    # The time for a pair beyond the counting, for each level down to the deepest.
    seconds_per_step: float = 0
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

    formula: TreeFormula
    uses: Use
    whole_numbers: bool = False
    # Whether `normalize` divides it by the two trees' total, and whether this record does so.
    has_total: bool = False
    normalized: bool = False
    max_leaves: int = MAX_LEAVES
    # The memory of a prepared tree, and what a task needs for each pair of leaves.
    bytes_per_leaf: int = 48
    bytes_per_leaf_pair: int = 0

    def of_pairs(self, a: WholeTrees, b: WholeTrees, pairs: Pairs) -> Floats:
        """Score the listed pairs."""
        return self.formula.of_pairs(a, b, pairs, self.normalized)

    def matrix(self, a: WholeTrees, b: WholeTrees, wanted: Flags) -> Floats:
        """Score each tree of `a` with each of `b`. Only the `wanted` cells need be right."""
        return self.formula.matrix(a, b, wanted, self.normalized)

    def seconds(self, leaves: int, as_product: bool) -> float:
        """Estimate one pair's time. `as_product` is for all pairs of trees with the same leaves."""
        return self.formula.seconds(leaves, as_product)


@dataclass(frozen=True, kw_only=True)
class ClassMetric(Scale):
    """One score for a whole tree against known classes. `compute` scores a block of trees."""

    whole_tree: ClassVar = True
    symmetric: ClassVar = True
    max_leaves: ClassVar = MAX_LEAVES
    uses: ClassVar = Use.CLADES | Use.ROOT | Use.CLASSES

    compute: Callable[[TreeBlock, Integers], Floats]

    def seconds(self, leaves: int) -> float:
        """Estimate one tree's time."""
        return 1e-4 + 3e-7 * leaves


Metric = LevelMetric | TreeMetric | ClassMetric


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
        seconds_per_step=1e-6,
    ),
    "nmi": LevelMetric("normalized mutual information", compute=partial(from_xlogx, formulas.nmi)),
    "nmi_geometric": LevelMetric(
        "NMI (geometric mean)", compute=partial(from_xlogx, formulas.nmi_geometric)
    ),
    "nmi_max": LevelMetric("NMI (larger entropy)", compute=partial(from_xlogx, formulas.nmi_max)),
    "accuracy": LevelMetric(
        "matching accuracy",
        compute=formulas.accuracy,
        seconds_per_step=2e-6,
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

_distance = partial(TreeMetric, highest=inf, is_distance=True)

TREE_METRICS = {
    "cophenetic": TreeMetric(
        "cophenetic correlation",
        lowest=-1,
        formula=JoinCorrelation(by_rank=False),
        uses=Use.HEIGHTS | Use.ROOT,
    ),
    "bakers_gamma": TreeMetric(
        "Baker's gamma",
        lowest=-1,
        formula=JoinCorrelation(by_rank=True),
        uses=Use.MERGE_ORDER | Use.ROOT,
    ),
    "robinson_foulds": _distance(
        "Robinson-Foulds distance",
        formula=SplitDistance(Comparison(unrooted=False)),
        uses=Use.CLADES | Use.ROOT,
        whole_numbers=True,
        has_total=True,
    ),
    "robinson_foulds_unrooted": _distance(
        "unrooted Robinson-Foulds distance",
        formula=SplitDistance(Comparison(unrooted=True)),
        uses=Use.CLADES,
        whole_numbers=True,
        has_total=True,
    ),
    "clustering_information": _distance(
        "clustering information distance (bits)",
        formula=ClusteringInformation(),
        uses=Use.CLADES,
        has_total=True,
        max_leaves=information.MAX_LEAVES,
        bytes_per_leaf_pair=information.BYTES_PER_CELL,
    ),
    "weighted_robinson_foulds": _distance(
        "weighted Robinson-Foulds distance",
        formula=SplitDistance(Comparison(unrooted=True, weighted=True)),
        uses=Use.LENGTHS,
        has_total=True,
        bytes_per_leaf=130,
    ),
    "branch_score": _distance(
        "branch score",
        formula=SplitDistance(Comparison(unrooted=True, weighted=True, squared=True)),
        uses=Use.LENGTHS,
        bytes_per_leaf=130,
    ),
}

CLASS_METRICS = {"dendrogram_purity": ClassMetric("dendrogram purity", compute=dendrogram_purities)}

METRICS: dict[str, Metric] = {**LEVEL_METRICS, **TREE_METRICS, **CLASS_METRICS}


def metric_named(name: str, normalize: bool = False) -> Metric:
    """Return a metric's record, as it is with or without `normalize`."""
    return tree_metric_named(name, normalize) if name in TREE_METRICS else METRICS[name]


def tree_metric_named(name: str, normalize: bool = False) -> TreeMetric:
    """Do as `metric_named` does, for a name among `TREE_METRICS`."""
    metric = TREE_METRICS[name]
    if not (normalize and metric.has_total):
        return metric
    label = f"normalized {metric.label.removesuffix(' (bits)')}"
    return replace(metric, label=label, highest=1, whole_numbers=False, normalized=True)


def whole_tree_record(block: TreeBlock, metrics: Iterable[str]) -> dict[str, Any]:
    """Return the arrays that these metrics need of some trees, for `WholeTrees.from_record`."""
    uses = uses_of(metrics)
    return values_by_step(block, heights=Use.HEIGHTS in uses, lengths=Use.LENGTHS in uses)


def uses_of(metrics: Iterable[str]) -> Use:
    """Return all that any of these metrics reads of a tree."""
    return reduce(or_, (METRICS[name].uses for name in metrics), Use(0))


def checked_metrics(names: Iterable[str], leaves: int, per_level: bool = False) -> list[str]:
    """Return the distinct names, once each is known to exist and to take trees of this size.

    `per_level` is for `score`, which holds trees against classes and not against each other.
    """
    known = [*LEVEL_METRICS, *(CLASS_METRICS if per_level else TREE_METRICS)]
    distinct = list(dict.fromkeys(names))
    if not distinct:
        raise InputError(f"metrics is empty. Choose from: {', '.join(known)}.")
    for name in distinct:
        if name not in METRICS:
            raise InputError(unknown("metric", name, known))
        if name not in known:
            raise InputError(
                f"{name} compares two trees; score takes the per-level metrics and "
                "dendrogram_purity."
                if per_level
                else f"{name} holds a tree against known classes, so it is a metric of score."
            )
        if leaves > (limit := METRICS[name].max_leaves):
            raise InputError(f"{name} takes trees of up to {limit:,} leaves, not {leaves:,}.")
    return distinct
