"""What a pair of trees costs. The constants are rough, from Ward-like trees on one server core."""

import math
from collections.abc import Sequence

from hsim_dist.arrays import Integers
from hsim_dist.errors import warn
from hsim_dist.kernels.matching import lockstep
from hsim_dist.limits import format_duration
from hsim_dist.metrics.counts import prefers_dense
from hsim_dist.metrics.definitions import LEVEL_METRICS, tree_metrics_among

# Compressed over raw size, on the cautious side for scores.
DISK_SHARE = 0.7
# Reading, checking and preparing a tree.
TREE_SECONDS_PER_LEAF = 50e-9

_OUT_OF_PROPORTION, _WORTH_A_WARNING_SECONDS = 10, 60


def incremental_seconds(
    metrics: Sequence[str], leaves: int, levels: Integers, in_blocks: bool = True
) -> float:
    """`in_blocks` is for many trees against many; other pairs cannot fill the vector lanes."""
    by_level = [LEVEL_METRICS[name] for name in metrics if name in LEVEL_METRICS]
    if not by_level:
        return 0
    k = int(levels[-1])
    for_log = 1 if all(metric.only_leaf_pairs for metric in by_level) else 2
    if in_blocks and prefers_dense(k, leaves):
        counting = for_log * (0.25e-9 * leaves + 0.6e-9 * k * k)
    elif in_blocks and leaves <= lockstep.MAX_LEAVES:
        counting = for_log * 1e-9 * leaves * math.log2(k + 1)
    else:
        counting = 4e-9 * leaves * math.log2(k + 1) * max(1, leaves / 10**5) ** 0.4
    return 0.3e-6 + counting + 7e-9 * len(levels) * len(by_level)


def costly_seconds(metrics: Sequence[str], leaves: int, levels: Integers) -> dict[str, float]:
    models = {name: LEVEL_METRICS[name].seconds for name in metrics if name in LEVEL_METRICS}
    return {name: model(leaves, levels) for name, model in models.items() if model}


def pair_seconds(
    metrics: Sequence[str],
    leaves: int,
    levels: Integers,
    as_product: bool = False,
    in_blocks: bool = True,
) -> float:
    """`as_product` is for all the pairs of trees that have the same leaves."""
    costly = costly_seconds(metrics, leaves, levels).values()
    whole = (m.formula.seconds(leaves, as_product) for _, m in tree_metrics_among(metrics))
    return incremental_seconds(metrics, leaves, levels, in_blocks) + sum(costly) + sum(whole)


def warn_if_out_of_proportion(
    metrics: Sequence[str], leaves: int, levels: Integers, pairs: int
) -> None:
    base = incremental_seconds(["adjusted_rand"], leaves, levels)
    for name, seconds in costly_seconds(metrics, leaves, levels).items():
        is_heavy = (
            seconds > _OUT_OF_PROPORTION * base and seconds * pairs > _WORTH_A_WARNING_SECONDS
        )
        if is_heavy:
            warn(
                f"{name} will take about {format_duration(seconds * pairs)} of CPU time, "
                f"{seconds / base:,.0f} times as long as adjusted_rand. Fewer levels cost less."
            )
