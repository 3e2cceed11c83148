"""Checking a precomputed matrix of distances, and condensing it."""

import math
from collections.abc import Callable

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.formats.arrays import Array

# As a share of the largest distance: 1 - correlation is off by this much in float32.
_ROUNDING = 1e-6


def leaves_of_condensed(count: int, source: str) -> int:
    n = (1 + math.isqrt(1 + 8 * count)) // 2
    if n * (n - 1) // 2 != count:
        hint = " If the first is a heading, use --header." * (n * (n - 1) // 2 == count - 1)
        raise InputError(
            f"{source} holds {count:,} distances, but n leaves have n(n - 1)/2: "
            f"{n * (n - 1) // 2:,} for {n:,} and {n * (n + 1) // 2:,} for {n + 1:,}.{hint}"
        )
    return n


def non_negative(distances: Floats, place: Callable[[int], str]) -> Floats:
    """The same array, with rounding errors below zero set to zero."""
    lowest = int(distances.argmin())
    if distances[lowest] < -_ROUNDING * max(distances.max(), 0):
        raise InputError(f"{place(lowest)}: the distance {distances[lowest]:.6g} is negative.")
    return np.maximum(distances, 0, out=distances)


def condensed(square: Array, place: Callable[[int, int], str]) -> Floats:
    """The upper triangle of a finite matrix, taken a row at a time so that it is never copied."""
    n = len(square)
    tolerance = _ROUNDING * max(float(square.max()), 0)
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
