"""A spread sums up some scores at each level. Two spreads join into that of all their scores."""

from collections.abc import Sequence

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.metadata import Variable

STATISTICS = ("mean", "std", "min", "max", "count")

# A spread's rows. SQUARES is about the mean.
COUNT, MEAN, SQUARES, LOWEST, HIGHEST = range(5)


def spread_of_moments(moments: Floats, count: Integers, copies: int = 1) -> Floats:
    """From what `add_moments` summed. Each score stands for `copies`, which `count` includes."""
    origin, total, squares, lowest, highest = moments
    offset = copies * total / np.maximum(count, 1)
    mean = np.where(count > 0, origin + offset, 0)
    about_mean = np.maximum(copies * squares - count * offset**2, 0)
    return np.array([count, mean, about_mean, lowest, highest])


def joined(a: Floats, b: Floats) -> Floats:
    """Chan, Golub and LeVeque's pairwise update."""
    count, gap = a[COUNT] + b[COUNT], b[MEAN] - a[MEAN]
    share = b[COUNT] / np.maximum(count, 1)
    return np.array(
        [
            count,
            a[MEAN] + gap * share,
            a[SQUARES] + b[SQUARES] + gap**2 * a[COUNT] * share,
            np.minimum(a[LOWEST], b[LOWEST]),
            np.maximum(a[HIGHEST], b[HIGHEST]),
        ]
    )


def statistics_of(spread: Floats) -> Floats:
    """A row for each of STATISTICS."""
    count, mean, squares, lowest, highest = spread
    std = np.sqrt(squares / np.maximum(count, 1))
    return np.vstack([np.where(count > 0, [mean, std, lowest, highest], np.nan), count])


def statistic_coordinate(names: Sequence[str]) -> dict[str, Variable]:
    return {"statistic": (("statistic",), np.array(names, object))}


def summary_variable(metric: str, statistics: Floats) -> Variable:
    attrs = {"long_name": f"{METRICS[metric].label} over the pairs of trees"}
    if METRICS[metric].whole_tree:
        return ("statistic",), statistics[:, 0], attrs
    return ("statistic", "k"), statistics, attrs
