"""Mean scores over sorts of pairs, from matrices that are read a block at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.sparse import csr_array

from hsim_dist.analysis.attributes import Groups
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.reading import chunk_length
from hsim_dist.arrays import Floats, Integers

# From a column of row numbers and a row of column numbers, to each pair's sort, or -1 for none.
Sorter = Callable[[Integers, Integers], Integers]

_BLOCK_VALUES, _BLOCK_SIDE = 4_000_000, 1000


class PairSums(NamedTuple):
    """Of the scores that are defined."""

    totals: Floats
    counts: Floats

    def means(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.totals / self.counts


def sums_by_sort(
    view: ComparisonView, metric: str, places: Integers, sorter: Sorter, sorts: int
) -> PairSums:
    """By level and sort, over the pairs of different trees. A whole-tree metric has one row."""
    variable = view.result[metric]
    totals, counts = np.zeros((2, len(places), sorts))
    for rows, columns in _tiles(view, variable):
        a, b = np.ogrid[rows, columns]
        sort = sorter(a, b)
        wanted = sort >= 0
        if not view.against:
            wanted &= (a != b) if view.is_ordered(metric) else (a < b)
        if not len(cells := np.flatnonzero(wanted)):
            continue
        membership = csr_array(
            (np.ones(len(cells)), sort.ravel()[cells], np.arange(len(cells) + 1)),
            (len(cells), sorts),
        )
        depth = _whole_chunks(variable, "k", _BLOCK_VALUES // wanted.size)
        for first in range(0, len(places), depth):
            run = slice(first, first + depth)
            block = {"k": places[run], "tree_a": rows, "tree_b": columns}
            values = variable.variable.isel(block, missing_dims="ignore").values
            values = values.reshape(-1, wanted.size)[:, cells]
            defined = ~np.isnan(values)
            totals[run] += np.where(defined, values, 0) @ membership
            counts[run] += defined @ membership
    return PairSums(totals, counts)


def sums_between(view: ComparisonView, metric: str, place: int, groups: Groups) -> PairSums:
    """Group by group, over the ordered pairs of one ensemble. The group -1 is left out."""
    count, of_tree = len(groups.labels), groups.numbers

    def sorter(a: Integers, b: Integers) -> Integers:
        return np.where((of_tree[a] < 0) | (of_tree[b] < 0), -1, count * of_tree[a] + of_tree[b])

    sums = sums_by_sort(view, metric, np.array([place]), sorter, count**2)
    totals, counts = (row.reshape(count, count) for row in sums)
    return (
        PairSums(totals, counts)
        if view.is_ordered(metric)
        else PairSums(totals + totals.T, counts + counts.T)
    )


def _tiles(view: ComparisonView, variable: xr.DataArray) -> Iterator[tuple[slice, slice]]:
    """Without those below the diagonal, where the matrix is symmetric."""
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
