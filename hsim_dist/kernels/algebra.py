"""Two matrix routines that add in a fixed order.

BLAS and LAPACK round differently with other threads or processors, and a study's tasks must draw
the very same noise on whichever worker they run.
"""

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.kernels.compiling import kernel


@kernel
def product(a: Floats, b: Floats) -> Floats:
    result = np.zeros((len(a), b.shape[1]))
    for row in range(len(a)):
        into = result[row]
        for inner in range(len(b)):
            factor, terms = a[row, inner], b[inner]
            for column in range(len(into)):
                into[column] += factor * terms[column]
    return result


@kernel
def triangular_factor(matrix: Floats) -> Floats:
    """R of the QR decomposition, by modified Gram-Schmidt: RᵀR = XᵀX whatever the rank of X."""
    rest, columns = matrix.copy(), matrix.shape[1]
    factor = np.zeros((columns, columns))
    for pivot in range(columns):
        dots = factor[pivot, pivot:]
        for row in range(len(rest)):
            values = rest[row, pivot:]
            lead = values[0]
            for column in range(len(dots)):
                dots[column] += lead * values[column]
        if dots[0] == 0:
            dots[:] = 0
            continue
        norm = np.sqrt(dots[0])
        dots /= norm
        for row in range(len(rest)):
            values = rest[row, pivot:]
            lead = values[0] / norm
            for column in range(len(dots)):
                values[column] -= lead * dots[column]
    return factor
