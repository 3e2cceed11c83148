"""The control: tables with the data's means and covariance, and no clusters."""

import math

import numpy as np

from hsim_dist.kernels.algebra import product, triangular_factor
from hsim_dist.trees.table import Table

_BLOCK_VALUES = 2**20


def noise_like(table: Table, random: np.random.Generator) -> Table:
    """Rows from the Gaussian that has the table's means and sample covariance."""
    means = table.values.mean(axis=0)
    factor = (table.values - means) / math.sqrt(table.rows - 1)
    # Any F whose FᵀF is the covariance will do, so take whichever has fewer rows.
    if table.rows > table.columns:
        factor = triangular_factor(factor)
    values, step = np.empty(table.values.shape), max(_BLOCK_VALUES // len(factor), 1)
    for first in range(0, table.rows, step):
        block = values[first : first + step]
        block[:] = means + product(random.standard_normal((len(block), len(factor))), factor)
    return Table(values, table.rows)
