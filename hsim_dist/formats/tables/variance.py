"""The columns of highest variance. A matrix is gone through in pieces, and never copied whole."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hsim_dist.arrays import Floats, Integers
from hsim_dist.formats.arrays import Array

_PIECE_VALUES = 2**20
# Variances this close count as equal. Counts have many equal ones, and rounding would otherwise
# choose among them, differently for a sparse matrix and for its dense copy.
_EQUAL = 1e-9


def highest(variances: Floats, count: int) -> Integers:
    """Their positions, ascending. Of equal variances, the first are taken."""
    last = np.sort(variances)[-count]
    above = np.flatnonzero(variances > last * (1 + _EQUAL))
    equal = np.setdiff1d(np.flatnonzero(variances >= last * (1 - _EQUAL)), above)
    return np.union1d(above, equal[: count - len(above)])


def variances_of(matrix: Array | csr_array) -> Floats:
    """Each column's sample variance, over the values that it has; 0 if it has fewer than two."""
    counts, squares = (_dense if isinstance(matrix, np.ndarray) else _sparse)(matrix)
    variances: Floats = squares / np.maximum(counts - 1, 1)
    return variances


def _dense(matrix: Array) -> tuple[Floats, Floats]:
    """How many values each column has, and their sum of squares about their mean."""
    counts, sums, squares = np.zeros((3, matrix.shape[1]))
    step = max(_PIECE_VALUES // matrix.shape[1], 1)
    pieces = [matrix[first : first + step] for first in range(0, len(matrix), step)]
    for piece in map(np.ascontiguousarray, pieces):
        counts += len(piece) - np.isnan(piece).sum(axis=0)
        sums += np.nansum(piece, axis=0, dtype=float)
    means = sums / np.maximum(counts, 1)
    for piece in map(np.ascontiguousarray, pieces):
        squares += np.nansum((piece - means) ** 2, axis=0)
    return counts, squares


def _sparse(matrix: csr_array) -> tuple[Floats, Floats]:
    rows, width = matrix.shape
    stored, sums, squares = np.zeros((3, width))
    gaps = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=width)
    for columns, values in _stored_values(matrix):
        stored += np.bincount(columns, minlength=width)
        sums += np.bincount(columns, values, width)
    counts = (rows - gaps).astype(float)
    means = sums / np.maximum(counts, 1)
    for columns, values in _stored_values(matrix):
        squares += np.bincount(columns, (values - means[columns]) ** 2, width)
    return counts, squares + (counts - stored) * means**2


def _stored_values(matrix: csr_array) -> Iterator[tuple[Integers, Floats]]:
    for first in range(0, matrix.nnz, _PIECE_VALUES):
        piece = slice(first, first + _PIECE_VALUES)
        present = ~np.isnan(matrix.data[piece])
        yield matrix.indices[piece][present], matrix.data[piece][present].astype(float)
