"""Mean scores over sorts of pairs, and from them which of the analyst's choices matters."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.view import ComparisonView, affordable_levels
from hsim_dist.analysis.view import (
    Groups,
    checked_attribute,
    chunk_length,
    groups_of,
    log_spaced,
    names_in,
    own_attributes,
)
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.options import NameList
from hsim_dist.trees.tree import FILE

# From a column of row numbers and a row of column numbers, to each pair's sort, or -1 for none.
Sorter = Callable[[Integers, Integers], Integers]

_BLOCK_VALUES, _BLOCK_SIDE = 4_000_000, 1000
_JUDGED_LEVELS, _DRAWN_LEVELS = 30, 100


class PairSums(NamedTuple):
    """The totals and the counts of the scores that are defined."""

    totals: Floats
    counts: Floats

    def means(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.totals / self.counts


def sums_by_sort(
    view: ComparisonView, metric: str, indices: Integers, sorter: Sorter, sorts: int
) -> PairSums:
    """Sum the pairs of different trees by level and sort. A whole-tree metric has one row."""
    variable = view.result[metric]
    totals, counts = np.zeros((2, len(indices), sorts))
    for rows, columns in _tiles(view, variable):
        a, b = np.ogrid[rows, columns]
        sort = sorter(a, b)
        wanted = sort >= 0
        if not view.against:
            wanted &= (a != b) if view.is_ordered(metric) else (a < b)
        if not len(cells := np.flatnonzero(wanted)):
            continue
        # With the cells in the order of their sorts, each sort is one run to sum.
        cells = cells[sort.ravel()[cells].argsort(kind="stable")]
        present, starts = np.unique(sort.ravel()[cells], return_index=True)
        depth = _whole_chunks(variable, "k", _BLOCK_VALUES // wanted.size)
        for first in range(0, len(indices), depth):
            run = slice(first, first + depth)
            block = {"k": indices[run], "tree_a": rows, "tree_b": columns}
            values = variable.variable.isel(block, missing_dims="ignore").values
            values = values.reshape(-1, wanted.size)[:, cells]
            defined = ~np.isnan(values)
            totals[run, present] += np.add.reduceat(np.where(defined, values, 0), starts, 1, float)
            counts[run, present] += np.add.reduceat(defined, starts, 1, float)
    return PairSums(totals, counts)


def sums_between(view: ComparisonView, metric: str, index: int, groups: Groups) -> PairSums:
    """Sum the ordered pairs of one ensemble group by group. The group -1 is left out."""
    count, of_tree = len(groups.labels), groups.numbers

    def sorter(a: Integers, b: Integers) -> Integers:
        return np.where((of_tree[a] < 0) | (of_tree[b] < 0), -1, count * of_tree[a] + of_tree[b])

    sums = sums_by_sort(view, metric, np.array([index]), sorter, count**2)
    totals, counts = (row.reshape(count, count) for row in sums)
    return (
        PairSums(totals, counts)
        if view.is_ordered(metric)
        else PairSums(totals + totals.T, counts + counts.T)
    )


def _tiles(view: ComparisonView, variable: xr.DataArray) -> Iterator[tuple[slice, slice]]:
    """Cover the matrix, but for the tiles below the diagonal where it is symmetric."""
    side = min(_BLOCK_SIDE, math.isqrt(_BLOCK_VALUES // (chunk_length(variable, "k") or 1)))
    bands = []
    for dimension, trees in zip(("tree_a", "tree_b"), view.shape, strict=True):
        step = _whole_chunks(variable, dimension, side)
        bands.append([slice(first, min(first + step, trees)) for first in range(0, trees, step)])
    for rows, columns in product(*bands):
        if view.is_ordered(str(variable.name)) or rows.start < columns.stop:
            yield rows, columns


def _whole_chunks(variable: xr.DataArray, dimension: str, about: int) -> int:
    chunk = chunk_length(variable, dimension) or 1
    return chunk * max(about // chunk, 1)


def choices_of(view: ComparisonView, by: NameList | None = None) -> list[Groups]:
    """Group by the attributes in `by`, or else all that vary. The trees of `against` come last."""
    if by is None:
        if view.metric not in view.with_matrices:
            return []
        held = [name for name in own_attributes(view.result, "tree_a") if _is_shared(view, name)]
        varying = [groups for name in held if len((groups := _choice(view, name)).labels) > 1]
        return [choice for choice in varying if not _is_only_a_container(choice, varying)]
    if view.metric not in view.with_matrices:
        raise InputError("by needs the matrices, which summary_only and pairs leave out.")
    return [_choice(view, name) for name in names_in(by)]


def agreement_across(view: ComparisonView, choices: list[Groups], indices: Integers) -> Floats:
    """Average, by level and choice, the pairs that differ in it and agree in the others."""
    if not choices:
        return np.empty((len(indices), 0))
    if len(choices) == 1 and len(choices[0].labels) == len(choices[0].numbers):
        # Every pair differs in it, as among bootstrap replicates, so no matrix need be read.
        return np.atleast_1d(view.statistics(view.metric).mean)[indices, None]
    second = view.shape[0] if view.against else 0

    def sorter(a: Integers, b: Integers) -> Integers:
        differs = np.array([choice.numbers[a] != choice.numbers[second + b] for choice in choices])
        sort = np.full(differs.shape[1:], -1)
        for at, is_the_only_one in enumerate(differs & (differs.sum(axis=0) == 1)):
            sort[is_the_only_one] = at
        return sort

    return sums_by_sort(view, view.metric, indices, sorter, len(choices)).means()


def judged_levels(view: ComparisonView) -> Integers:
    """Pick the levels over which choices are ranked, by index.

    No one level will do: where the trees agree best, every choice can leave a score of 1.
    """
    if view.metric in view.whole_tree or view.asked is not None:
        return np.array([view.asked or 0])
    return log_spaced(view.ranked_levels, _JUDGED_LEVELS)


def drawn_levels(view: ComparisonView) -> Integers:
    """Pick the levels at which a figure shows the agreement across choices, by index."""
    if len(judged := judged_levels(view)) == 1:
        return judged
    return np.union1d(judged, affordable_levels(view, view.metric, _DRAWN_LEVELS))


def _is_only_a_container(choice: Groups, varying: list[Groups]) -> bool:
    """Where each file was imported with its own attributes, the file changes with every one."""
    if choice.attribute != FILE or len(varying) == 1:
        return False
    combinations = np.unique([groups.numbers for groups in varying], axis=1)
    return bool(combinations.shape[1] == len(choice.labels))


def _is_shared(view: ComparisonView, name: str) -> bool:
    return not view.against or f"{name}_b" in view.result.coords


def _choice(view: ComparisonView, name: str) -> Groups:
    if not _is_shared(view, checked_attribute(view.result, "tree_a", name)):
        raise InputError(f"The trees of the second ensemble have no attribute {name!r}.")
    names = [name, f"{name}_b"] if view.against else [name]
    return groups_of(*(view.result[name] for name in names))
