"""Checking precomputed distances, and condensing them."""

import math
from collections.abc import Callable

import numpy as np

from hsim_dist.arrays import Flags, Floats
from hsim_dist.errors import InputError
from hsim_dist.formats.arrays import Array
from hsim_dist.formats.tables.contents import Contents
from hsim_dist.trees.table import Table

# As a share of the largest distance: 1 - correlation is off by this much in float32.
_ROUNDING = 1e-6


def table_of_distances(contents: Contents) -> Table:
    rows, columns = contents.values.shape
    if min(rows, columns) == 1:
        n = _leaves_of_condensed(rows * columns, contents.source)
        values = contents.values.astype(float).ravel()
        distances = non_negative(values, lambda at: contents.place(*divmod(at, columns)))
        return Table(distances, n, origin=contents.origin)
    if rows != columns:
        raise InputError(
            f"{contents.source} has {rows:,} rows and {columns:,} columns of numbers. Precomputed "
            "distances are a square matrix, a triangle, a list of pairs, or one column in the "
            "order of SciPy's pdist."
        )
    leaves, headings = contents.row_names or contents.headings_as_leaves(), contents.headings
    if leaves and headings and leaves != headings and set(leaves) == set(headings):
        raise InputError(
            f"{contents.source} has its rows and its columns in different orders. Sort both alike."
        )
    return Table(condensed(contents.values, contents.place), rows, leaves, contents.origin)


def looks_like_distances(values: Array) -> bool:
    if len(values) != values.shape[1] or len(values) < 3 or values.dtype.kind == "b":
        return False
    tolerance = tolerance_of(values)
    if not tolerance or not (np.abs(values.diagonal()) <= tolerance).all():
        return False
    return all(
        np.allclose(values[row, row:], values[row:, row], rtol=0, atol=tolerance)
        for row in range(len(values))
    )


def mirror_triangle(square: Floats, gaps: Flags) -> None:
    """Fill in a square of which one whole half was left empty, with or without the diagonal."""
    if len(square) != square.shape[1] or not gaps.any():
        return
    for values, empty in ((square, gaps), (square.T, gaps.T)):
        if all(empty[row, row + 1 :].all() for row in range(len(values))):
            for row in range(len(values)):
                values[row, row + 1 :] = values[row + 1 :, row]
                if empty[row, row]:
                    values[row, row] = 0
            return


def tolerance_of(distances: Array) -> float:
    return _ROUNDING * max(float(distances.max()), 0)


def _leaves_of_condensed(count: int, source: str) -> int:
    n = (1 + math.isqrt(1 + 8 * count)) // 2
    if n * (n - 1) // 2 != count:
        is_one_over = n * (n - 1) // 2 == count - 1
        hint = " If the first is a heading, use --header." if is_one_over else ""
        raise InputError(
            f"{source} holds {count:,} distances, but n leaves have n(n - 1)/2: "
            f"{n * (n - 1) // 2:,} for {n:,} and {n * (n + 1) // 2:,} for {n + 1:,}.{hint}"
        )
    return n


def non_negative(distances: Floats, place: Callable[[int], str]) -> Floats:
    """The same array, with rounding errors below zero set to zero."""
    lowest = int(distances.argmin())
    if distances[lowest] < -tolerance_of(distances):
        raise InputError(f"{place(lowest)}: the distance {distances[lowest]:.6g} is negative.")
    return np.maximum(distances, 0, out=distances)


def condensed(square: Array, place: Callable[[int, int], str]) -> Floats:
    """The upper triangle of a finite matrix, taken a row at a time so that it is never copied."""
    n = len(square)
    tolerance = tolerance_of(square)
    distances = np.empty(n * (n - 1) // 2)
    start = 0
    for row in range(n):
        if abs(square[row, row]) > tolerance:
            raise InputError(
                f"{place(row, row)}: the diagonal holds {square[row, row]:.6g}, not 0. "
                "If these are similarities, turn them into distances first."
            )
        upper = distances[start : start + n - 1 - row]
        upper[:] = square[row, row + 1 :]
        for fault, faulty in (
            ("is negative", upper < -tolerance),
            ("is not symmetric", np.abs(upper - square[row + 1 :, row]) > tolerance),
        ):
            if faulty.any():
                column = row + 1 + int(faulty.argmax())
                raise InputError(
                    f"{place(row, column)}: the distance {square[row, column]:.9g} {fault}; its "
                    f"mirror image is {square[column, row]:.9g}. Both must be the same, from 0 up."
                )
        start += len(upper)
    return np.maximum(distances, 0, out=distances)
