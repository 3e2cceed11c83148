"""Which numbers of clusters to look at, and what a tree's own cuts are like there."""

import re
from collections.abc import Iterable
from numbers import Integral

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.kernels.linkage import Splits
from hsim_dist.options import Levels

NO_INNER_LEVEL = "Trees of 2 leaves have no level between 1 and n: ask for levels 1,2."
_FORMS = "Write 'all', a range such as 2-50, a list such as 2,3,5-8, or log:100."


def resolve_levels(levels: Levels, leaves: int) -> Integers:
    """Give the distinct levels, ascending, for trees of which the smallest has `leaves`."""
    if isinstance(levels, str):
        text = levels.strip().lower()
        if text == "all":
            return np.arange(2, leaves)
        if found := re.fullmatch(r"log\s*:\s*0*([1-9]\d*)", text):
            return _log_spaced(int(found[1]), leaves - 1)
        levels = [item for item in text.split(",") if item.strip()]
    items = list(levels) if isinstance(levels, Iterable) else [levels]
    if not items:
        raise InputError(f"levels is empty. {_FORMS}")
    chosen = np.zeros(leaves + 1, bool)
    for item in items:
        first, last = _bounds(item)
        if first < 1 or last > leaves:
            raise InputError(
                f"levels asks for k = {first if first < 1 else last}, but the smallest tree has "
                f"{leaves:,} leaves, so k can be 1 to {leaves}."
            )
        chosen[first : last + 1] = True
    return np.flatnonzero(chosen)


def format_levels(levels: Integers) -> str:
    """Write the shortest text that `resolve_levels` reads as these levels."""
    runs = np.split(levels, np.flatnonzero(np.diff(levels) != 1) + 1) if len(levels) else []
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def merges_up_to(linkage: Floats, height: float) -> Flags:
    """Flag the merges that a cut at a height makes: those whose subtree is no higher than it."""
    n, is_made = len(linkage) + 1, linkage[:, 2] <= height
    # Only a low merge that comes after a high one can have a high one below it.
    rows = np.flatnonzero(is_made & np.logical_or.accumulate(~is_made))
    for row, children in zip(rows.tolist(), linkage[rows, :2].astype(int).tolist(), strict=True):
        is_made[row] = all(child < n or is_made[child - n] for child in children)
    return is_made


def tied_cuts(heights: Floats, levels: Integers) -> Flags:
    """Flag the levels at which a merge already made is at least as high as one still to come."""
    n = len(heights) + 1
    tied = np.zeros(max(n, levels.max(initial=0)) + 1, bool)
    highest_made = np.maximum.accumulate(heights[:-1])[::-1]
    lowest_to_come = np.minimum.accumulate(heights[:0:-1])
    tied[2:n] = highest_made >= lowest_to_come
    return tied[levels]


def tied_clades(linkage: Floats) -> Flags:
    """Flag the merges that are as high as their parents: the order of rows made their clades."""
    children, heights = linkage[:, :2].astype(np.int64) - len(linkage) - 1, linkage[:, 2]
    parents, _ = np.nonzero(children >= 0)
    clades, tied = children[children >= 0], np.zeros(len(linkage), bool)
    tied[clades] = np.isclose(heights[clades], heights[parents], rtol=1e-12, atol=0)
    return tied


def largest_cluster_share(splits: Splits, levels: Integers) -> Floats:
    """Give the share of a tree's leaves in its largest cluster, or NaN past its last level."""
    n = len(splits.order)
    largest = np.full(max(n, levels.max(initial=0)) + 1, np.nan)
    # The largest cluster is the largest that is still to be split.
    largest[1:n] = np.maximum.accumulate((splits.high - splits.low)[::-1])[::-1]
    largest[n] = 1
    return largest[levels] / n


def _bounds(item: object) -> tuple[int, int]:
    if isinstance(item, Integral) and not isinstance(item, bool):
        return int(item), int(item)
    found = isinstance(item, str) and re.fullmatch(r"\s*(\d+)\s*(?:[-\u2013]\s*(\d+)\s*)?", item)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise InputError(f"levels cannot be {item!r}. {_FORMS}")
    return int(found[1]), int(found[2] or found[1])


def _log_spaced(count: int, last: int) -> Integers:
    """Space levels evenly in log k, but take every one while that spacing would be under 1."""
    if count >= last - 1:
        return np.arange(2, last + 1)
    first = 2
    while count > 1 and first * (last / first) ** (1 / (count - 1)) < first + 1:
        first, count = first + 1, count - 1
    spaced = np.floor(np.geomspace(first, last, count) + 0.5).astype(np.int64)
    return np.concatenate([np.arange(2, first), spaced])
