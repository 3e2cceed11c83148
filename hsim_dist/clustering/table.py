"""The data that trees are built from, and resampled copies of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.kernels.clustering.distances import distances_among, fill_square
from hsim_dist.kernels.compiling import read_only
from hsim_dist.lazy import lazy

ColumnKind = Literal["number", "logical", "ordered", "category"]
# Columns of these kinds hold the codes 0, 1, 2, ... in place of text.
CODED_KINDS = ("ordered", "category")


@dataclass(frozen=True)
class Table:
    """C-contiguous values: a row for each leaf, or condensed distances between leaves.

    NaN is a gap, which only rows can have. Every other value is finite.
    """

    values: Floats
    rows: int
    leaves: tuple[str, ...] | None = None
    # The file and its columns in the user's words, for the record only.
    origin: dict[str, str] = field(default_factory=dict)
    # One for each column, or empty where all are numbers. Only Gower's distance tells them apart.
    kinds: tuple[ColumnKind, ...] = ()
    # Gives the values as standardizing rounds them in the caller's memory layout, if that differs.
    rounded_as_given: Callable[[], Floats] | None = field(default=None, compare=False, repr=False)

    @property
    def precomputed(self) -> bool:
        return self.values.ndim == 1

    @property
    def columns(self) -> int:
        return 0 if self.precomputed else int(self.values.shape[1])

    @property
    def whole(self) -> "Draw":
        return Draw(np.arange(self.rows), None, 0)

    @lazy
    def has_gaps(self) -> bool:
        return not self.precomputed and bool(np.isnan(self.values.min()))

    @property
    def is_plain(self) -> bool:
        """Whether the rows are points in space: no gaps, and no codes in place of text."""
        return not self.has_gaps and not any(kind in CODED_KINDS for kind in self.kinds)

    @lazy
    def ranges(self) -> Floats:
        """Each column's largest value less its smallest; NaN where it has none."""
        ranges: Floats = np.fmax.reduce(self.values) - np.fmin.reduce(self.values)
        return ranges

    def measured_by(self, distance: str) -> "Table":
        """Give the table as this distance sees it: only Gower's uses the columns of text."""
        if distance == "gower" or not self.kinds:
            return self
        numeric = [at for at, kind in enumerate(self.kinds) if kind not in CODED_KINDS]
        if not numeric:
            raise InputError(f"The table has no column of numbers, which {distance} needs.")
        return replace(self, values=self.values.take(numeric, axis=1), kinds=())

    def with_columns(self, columns: Integers) -> "Table":
        """Give the table of these columns, which may repeat."""
        kinds = tuple(self.kinds[column] for column in columns) if self.kinds else ()
        return replace(self, values=self.values.take(columns, axis=1), kinds=kinds)

    def row_name(self, row: int) -> str:
        """Name a row for a message."""
        return repr(self.leaves[row]) if self.leaves else f"{row} (counting from 0)"


def pairs_at(positions: Integers, rows: int) -> tuple[Integers, Integers]:
    """Give the two rows whose distance stands at each position of the condensed distances."""
    ends = np.cumsum(np.arange(rows - 1, 0, -1))
    first = np.searchsorted(ends, positions, side="right")
    return first, rows - (ends[first] - positions)


def pair_at(position: int, rows: int) -> tuple[int, int]:
    first, second = pairs_at(np.array(position), rows)
    return int(first), int(second)


def square_of(condensed: Floats, rows: int) -> Floats:
    square = np.empty((rows, rows))
    fill_square(read_only(condensed), square)
    return square


class Draw(NamedTuple):
    """What a replicate is made of. `rows` ascend; `columns` may repeat, and None means all."""

    rows: Integers
    columns: Integers | None
    # For whatever else is random in clustering it.
    seed: int

    def values_of(self, table: Table) -> Floats:
        """Give the drawn values: the table's own array where all of it is drawn, or else a copy.

        Precomputed distances come as a square matrix.
        """
        if table.precomputed:
            return square_of(distances_among(table.values, table.rows, self.rows), len(self.rows))
        values = table.values if len(self.rows) == table.rows else table.values[self.rows]
        return values if self.columns is None else values.take(self.columns, axis=1)


def draw(table: Table, how: str | None, fraction: float, random: np.random.Generator) -> Draw:
    """Draw a replicate or, with `how` None, the whole table."""
    rows, columns = np.arange(table.rows), None
    if how == "features":
        columns = random.integers(table.columns, size=table.columns)
    elif how is not None:
        rows = drawn_rows(table.rows, how, fraction, random)
    return Draw(rows, columns, int(random.integers(2**31)))


def stream(seed: int, *key: int) -> np.random.Generator:
    """Give an independent random stream for each key. Replicate r has the key (r,)."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def drawn_rows(rows: int, how: str, fraction: float, random: np.random.Generator) -> Integers:
    """Draw the distinct rows of a bootstrap or a subsample, ascending."""
    if how == "bootstrap":
        return np.flatnonzero(np.bincount(random.integers(rows, size=rows)))
    return np.sort(random.choice(rows, subsample_size(rows, fraction), replace=False))


def subsample_size(rows: int, fraction: float) -> int:
    return round(rows * fraction)
