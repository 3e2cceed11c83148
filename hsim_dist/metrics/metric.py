"""What the record of a metric holds. The records themselves are in `definitions`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from hsim_dist.arrays import Floats, Integers
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.metrics.counts import Batch
from hsim_dist.metrics.level_scores import blank_undefined
from hsim_dist.metrics.whole_tree import TreeFormula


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
