"""How far each leaf has moved between two trees, and whether a tree has changed.

The cuts of a tree jump from one night to the next when nothing has changed, and so does any score
of them. A change is therefore judged by leaves. docs/monitor.md gives the rule and its rates.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.levels import resolve_levels

# Fewer trees than this say too little of how much trees differ by chance.
FEWEST_BASELINE = 3

_MOST_LEVELS = 30
# A leaf has stayed if it lost under the first share of its companions, and left above the second.
_STAYED, _LEFT = 0.25, 0.75
# The bar for a change lies this far above a multiple of the baseline's high and median movement.
_OVER_HIGH, _OVER_MEDIAN = 0.05, 0.3


class Companions(NamedTuple):
    """A tree as small groups of leaves, and the cluster of each group at the watched levels."""

    leaves: Indices
    groups: Integers
    clusters: Integers
    # Each level's share of the tree's height. Two leaves are as far apart as the levels that part
    # them weigh.
    weights: Floats


class Verdict(NamedTuple):
    """`moved` counts leaves, and is 0 unless the tree changed. `changes` has each leaf's."""

    is_judged: bool
    moved: int
    changes: Floats


def companions_at(linkage: Floats, leaves: Indices, levels: Integers, is_exact: bool) -> Companions:
    """Cut a tree at the levels. Its groups are those of a finer cut, unless the last `is_exact`."""
    n, finest = len(leaves), int(levels[-1])
    if not is_exact:
        finest = max(min(max(finest, math.isqrt(n)), n // 5), 2)
        levels = np.unique(np.clip(levels, 2, finest))
        levels = levels[resolve_levels(f"log:{_MOST_LEVELS}", len(levels) + 2) - 2]
    # A cut into k clusters lies under the merge that leaves k - 1.
    tops = np.append(linkage[::-1, 2], 0)[np.append(levels, levels[-1] + 1) - 2]
    with np.errstate(invalid="ignore"):
        gaps = np.maximum(-np.diff(tops), 0)
    gaps = gaps if 0 < gaps.sum() < np.inf else np.ones(len(levels))
    splits = splits_of(linkage)
    groups = splits.labels(finest).astype(np.int64)
    firsts = np.unique(groups, return_index=True)[1]
    clusters = np.array([splits.labels(int(k))[firsts] for k in levels], np.int64)
    return Companions(leaves[splits.order], groups, clusters, gaps / gaps.sum())


def movement(now: Sequence[Companions], before: Sequence[Companions]) -> Floats:
    """Give two rows for the leaves of `now`, from 0 to 1, or NaN where `before` lacks a leaf.

    They say how far off its new companions were, and how far off its old companions now are.
    Where the trees have several kinds of companions, the greatest movement counts.
    """
    greatest: Floats = reduce(np.maximum, map(_movement, now, before))
    return greatest


def _movement(now: Companions, before: Companions) -> Floats:
    _, here, there = np.intersect1d(now.leaves, before.leaves, True, return_indices=True)
    width = before.clusters.shape[1]
    cells, cell_of_leaf, counts = np.unique(
        now.groups[here] * width + before.groups[there], return_inverse=True, return_counts=True
    )
    joined = _distance_to_companions(cells // width, cells % width, counts, before)
    parted = _distance_to_companions(cells % width, cells // width, counts, now)
    moved = np.full((2, len(now.leaves)), np.nan)
    moved[:, here] = np.minimum([joined, parted], 1)[:, cell_of_leaf]
    return moved


def _distance_to_companions(
    groups: Integers, other_groups: Integers, counts: Integers, other: Companions
) -> Floats:
    """Give, for the leaves in each overlap of two groups, how far off `other` has their group."""
    sizes, width = np.bincount(groups, counts)[groups], other.clusters.shape[1]
    rows = np.arange(len(other.clusters))[:, None] * (groups.max(initial=0) + 1) + groups
    _, overlap = np.unique(rows * width + other.clusters[:, other_groups], return_inverse=True)
    together = np.bincount(overlap.ravel(), np.tile(counts, len(rows)))[overlap].reshape(rows.shape)
    lost = (sizes - together) / np.maximum(sizes - 1, 1)
    distances: Floats = other.weights @ np.clip((lost - _STAYED) / (_LEFT - _STAYED), 0, 1)
    return distances


def judge(movements: Sequence[Floats], steps: Sequence[Floats]) -> Verdict:
    """Judge whether a tree has changed, and which leaves moved.

    `movements` are the tree's from each baseline tree, and `steps` those from each baseline tree to
    the next. The tree has changed if its r-th largest movement is far above theirs, for some r that
    is not small.
    """
    both = np.array(movements)
    # A mover both parts and joins. This mean keeps it above the leaves that it left behind.
    changes = _lasting(np.sqrt(both).mean(axis=1) ** 2)
    if len(movements) < FEWEST_BASELINE:
        return Verdict(False, 0, changes)
    # Groups that merge only join, and one that splits only parts, so either counts in full here.
    n = int(np.count_nonzero(~np.isnan(changes)))
    largest = _descending(_lasting(both.max(axis=1)), n)
    usual = np.array([_descending(step.max(axis=0), n) for step in steps])
    # Where the high quantile is itself a change, the median keeps it from hiding the next one.
    high, median = (2 + 4 / len(steps)) * np.quantile(usual, [0.85, 0.5], axis=0)
    bar = np.minimum(high + _OVER_HIGH, median + _OVER_MEDIAN)
    bar[: max(round(0.85 * math.sqrt(n)) - 1, 1) if usual.any() else 1] = np.inf
    if not len(ranks := np.flatnonzero(largest > bar)):
        return Verdict(bool((bar < 1).any()), 0, changes)
    moved = np.count_nonzero(changes > 0.4 * _descending(changes, n)[ranks[0]])
    return Verdict(True, int(moved), changes)


def _lasting(movements: Floats) -> Floats:
    """Give each leaf the lesser of its movement from the last tree that had it and its median.

    So a lasting change counts once, and the return from a single odd tree does not count.
    """
    is_known, leaves = ~np.isnan(movements), np.arange(movements.shape[1])
    last = movements[-1 - is_known[::-1].argmax(axis=0), leaves]
    median = np.sort(movements, axis=0)[(is_known.sum(axis=0) - 1) // 2, leaves]
    lasting: Floats = np.minimum(last, median)
    return lasting


def _descending(values: Floats, count: int) -> Floats:
    """Give the `count` largest values, filled up with zeros."""
    ordered = -np.sort(-np.nan_to_num(values))[:count]
    return np.pad(ordered, (0, count - len(ordered)))
