"""Folding a batch of curves (a row for each pair) into a tile's matrix and its running sums."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel

# The rows of running sums. They are about a level's first value, so a small variance keeps its
# digits.
ORIGIN, SUM, SQUARES, LOWEST, HIGHEST = range(5)


def blank_sums(levels: int) -> Floats:
    """Start running sums for so many levels."""
    return np.repeat([[np.nan], [0], [0], [np.inf], [-np.inf]], levels, axis=1)


@in_place_kernel
def add_to_sums(curves: Floats, trees: Integers, sums: Floats) -> None:
    """Add the curves to running sums, without NaN and the rows whose tree is negative."""
    origin, total, squares = sums[ORIGIN], sums[SUM], sums[SQUARES]
    lowest, highest = sums[LOWEST], sums[HIGHEST]
    for level in range(len(origin)):
        pair = 0
        while np.isnan(origin[level]) and pair < len(curves):
            origin[level] = curves[pair, level] if trees[pair] >= 0 else np.nan
            pair += 1
    for pair in range(len(curves)):
        if trees[pair] < 0:
            continue
        curve = curves[pair]
        # Short loops over few arrays, which the compiler vectorises.
        for level in range(len(curve)):
            offset = curve[level] - origin[level]
            offset = 0.0 if np.isnan(offset) else offset
            total[level] += offset
            squares[level] += offset * offset
        for level in range(len(curve)):
            value, low, high = curve[level], lowest[level], highest[level]
            lowest[level] = value if value < low else low
            highest[level] = value if value > high else high


@in_place_kernel
def add_by_tree(
    curves: Floats, trees: Integers, sums: Floats, counts: Integers, missing: Indices
) -> None:
    """Add each curve to its tree's row of `sums`, count it, and count its NaN in `missing`."""
    for pair in range(len(curves)):
        if trees[pair] < 0:
            continue
        curve, total, gaps = curves[pair], sums[trees[pair]], 0
        counts[trees[pair]] += 1
        for level in range(len(curve)):
            is_gap = np.isnan(curve[level])
            total[level] += 0.0 if is_gap else curve[level]
            gaps += is_gap
        if gaps:
            count = missing[trees[pair]]
            for level in range(len(curve)):
                count[level] += np.isnan(curve[level])


def matrix_sums(values: Floats) -> tuple[list[Floats], list[Integers], Floats]:
    """Give the sums and counts of the rows and of the columns, and running sums, without NaN.

    It overwrites the values.
    """
    lowest, highest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if np.isnan(lowest):
        zeros = [np.zeros(length, np.int64) for length in values.shape]
        return [np.zeros(length) for length in values.shape], zeros, blank_sums(1)
    missing = np.isnan(values)
    counts = [np.full(values.shape[side], values.shape[1 - side]) for side in (0, 1)]
    if has_gaps := missing.any():
        counts = [counts[side] - np.count_nonzero(missing, axis=1 - side) for side in (0, 1)]
        values[missing] = 0
    totals = [values.sum(axis=1), values.sum(axis=0)]
    origin = min(max(totals[0].sum() / counts[0].sum(), lowest), highest)
    offsets = np.subtract(values, origin, out=values)
    if has_gaps:
        offsets[missing] = 0
    return (
        totals,
        counts,
        np.array([[origin], [0], [np.vdot(offsets, offsets)], [lowest], [highest]]),
    )


def copy_to_chunks(
    curves: NDArray[Any], rows: Integers, columns: Integers, chunks: NDArray[Any]
) -> None:
    """Copy each curve to its row and column of `chunks`, whose first and last axes are levels."""
    _copier(chunks.dtype.name)(curves, rows, columns, chunks)


@functools.cache
def _copier(dtype: str) -> Callable[..., None]:
    """Make a kernel for each type that scores are stored in."""

    def copy(curves: NDArray[Any], rows: Integers, columns: Integers, chunks: NDArray[Any]) -> None:
        depth = chunks.shape[3]
        # A few pairs at a time, so that neighbours in one chunk are written together.
        for first in range(0, len(curves), 32):
            last = first + 32 if first + 32 < len(curves) else len(curves)
            for chunk in range(len(chunks)):
                for pair in range(first, last):
                    source = curves[pair, chunk * depth : (chunk + 1) * depth]
                    target = chunks[chunk, rows[pair], columns[pair]]
                    for level in range(len(source)):
                        target[level] = source[level]

    copy.__qualname__ = f"copy_to_{dtype}"
    return in_place_kernel(copy)
