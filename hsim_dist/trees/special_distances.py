"""The distances that SciPy lacks: Spearman's, Gower's, and any distance between rows with gaps."""

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.kernels import gaps
from hsim_dist.trees.table import Table, pair_at

SPECIAL_DISTANCES = ("spearman", "gower")

_FORMULAS = {
    "canberra": gaps.CANBERRA,
    "chebyshev": gaps.CHEBYSHEV,
    "braycurtis": gaps.BRAYCURTIS,
    "hamming": gaps.HAMMING,
    "jaccard": gaps.JACCARD,
    "cosine": gaps.COSINE,
    "correlation": gaps.CORRELATION,
}
_BLOCK_ROWS = 256


def is_special(table: Table, distance: str) -> bool:
    return distance in SPECIAL_DISTANCES or table.has_gaps


def special_distances(
    table: Table,
    distance: str,
    rows: Integers | None = None,
    columns: Integers | None = None,
    who: str = "The table",
) -> Floats:
    """New condensed distances between these rows, on these columns; by default, all of each.

    A pair's distance does not depend on the other rows that were drawn. `table` is as
    `Table.measured_by` gives it, and is called `who` in errors.
    """
    rows = np.arange(table.rows) if rows is None else rows
    columns = np.arange(table.columns) if columns is None else columns
    values = table.values[np.ix_(rows, columns)]
    distances = np.empty(len(rows) * (len(rows) - 1) // 2)
    if distance == "gower":
        _gower(table, values, columns, distances)
    elif distance == "spearman" and table.has_gaps:
        gaps.spearman_on_shared_columns(values, np.argsort(values, axis=1), distances)
    elif distance == "spearman":
        _spearman(values, distances)
    elif distance in ("euclidean", "sqeuclidean", "cityblock"):
        gaps.scaled_sums(np.ascontiguousarray(values.T), distance != "cityblock", distances)
    else:
        gaps.distances_on_shared_columns(values, _FORMULAS[distance], distances)
    if distance == "euclidean":
        np.sqrt(distances, out=distances)
    if not np.isfinite(distances.max(initial=0)):
        first, second = pair_at(int(np.isfinite(distances).argmin()), len(rows))
        names = table.row_name(rows[first]), table.row_name(rows[second])
        cause = _why_undefined(distance, names, values[[first, second]])
        raise InputError(
            f"{who}: the {distance} distance between the rows {names[0]} and {names[1]} is "
            f"undefined, as {cause}. Leave a row out, or choose another distance."
        )
    return distances


def _gower(table: Table, values: Floats, columns: Integers, distances: Floats) -> None:
    kinds = np.array(table.kinds or ["number"] * table.columns)
    # Codes differ by 1 or more, so with a range of 1 any two categories are fully apart.
    ranges = np.where((kinds == "category") | (table.ranges == 0), 1.0, table.ranges)
    by_column = np.ascontiguousarray(values.T)
    gaps.gower(by_column, ranges[columns], kinds[columns] == "logical", distances)


def _spearman(values: Floats, distances: Floats) -> None:
    """Centred ranks are whole or half numbers, so every BLAS sums their products exactly."""
    ranks = pd.DataFrame(values).rank(axis=1).to_numpy() - (values.shape[1] + 1) / 2
    squares, filled = np.einsum("ij,ij->i", ranks, ranks), 0
    for first in range(0, len(ranks), _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        correlations = ranks[block] @ ranks[first:].T
        with np.errstate(invalid="ignore"):  # a constant row
            correlations /= np.sqrt(np.outer(squares[block], squares[first:]))
        for at, row in enumerate(correlations):
            later = row[at + 1 :]
            distances[filled : filled + len(later)] = 1 - later
            filled += len(later)
    np.clip(distances, 0, 2, out=distances)


def _why_undefined(distance: str, names: tuple[str, str], pair: Floats) -> str:
    present = ~np.isnan(pair)
    for name, has in zip(names, present, strict=True):
        if not has.any():
            return f"row {name} has nothing but gaps"
    shared = pair[:, present.all(axis=0)]
    count = shared.shape[1]
    if count == 0:
        return "no column has a value in both"
    if distance == "gower":
        return "all that they share are logical columns that are false in both"
    where = "" if present.all() else f" in the {count:,} column(s) that both have"
    for name, row in zip(names, shared, strict=True):
        if distance in ("correlation", "spearman") and (row == row[0]).all():
            return f"row {name} is constant{where}"
        if distance in ("cosine", "braycurtis") and not row.any():
            return f"row {name} is all zeros{where}"
    return "their values are too large or too small to compute it"
