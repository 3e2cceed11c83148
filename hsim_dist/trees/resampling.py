"""Resampled copies of a table. A copy depends on its random stream alone."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import squareform

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.arguments import read_only
from hsim_dist.kernels.distances import distances_among
from hsim_dist.trees.table import Table


class Draw(NamedTuple):
    """What a replicate is made of. `rows` ascend; `columns` may repeat, and None means all."""

    rows: Integers
    columns: Integers | None
    # For whatever else is random in clustering it.
    seed: int

    def values_of(self, table: Table) -> Floats:
        """The table's own array where all of it is drawn, and else a copy.

        Precomputed distances come as a square matrix.
        """
        if table.precomputed:
            square: Floats = squareform(
                distances_among(read_only(table.values), table.rows, self.rows)
            )
            return square
        values = table.values if len(self.rows) == table.rows else table.values[self.rows]
        return values if self.columns is None else values.take(self.columns, axis=1)


def draw(table: Table, how: str | None, fraction: float, random: np.random.Generator) -> Draw:
    """With `how` None, the whole table."""
    rows, columns = np.arange(table.rows), None
    if how == "features":
        columns = random.integers(table.columns, size=table.columns)
    elif how is not None:
        rows = drawn_rows(table.rows, how, fraction, random)
    return Draw(rows, columns, int(random.integers(2**31)))


def stream(seed: int, *key: int) -> np.random.Generator:
    """An independent random stream for each key; replicate r of a table has the key (r,)."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def drawn_rows(rows: int, how: str, fraction: float, random: np.random.Generator) -> Integers:
    """The distinct rows of a bootstrap or a subsample, ascending."""
    if how == "bootstrap":
        return np.flatnonzero(np.bincount(random.integers(rows, size=rows)))
    return np.sort(random.choice(rows, subsample_size(rows, fraction), replace=False))


def subsample_size(rows: int, fraction: float) -> int:
    return round(rows * fraction)
