"""The distances between the rows of a table, and the tables that they are undefined for."""

import importlib
from typing import Any

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.table import Draw, Table, pair_at, square_of
from hsim_dist.errors import InputError
from hsim_dist.kernels.clustering import distances as kernels
from hsim_dist.lazy import IMPORTING
from hsim_dist.options import unknown

DISTANCES = (
    "euclidean",
    "sqeuclidean",
    "cityblock",
    "chebyshev",
    "canberra",
    "braycurtis",
    "cosine",
    "correlation",
    "hamming",
    "jaccard",
    "spearman",
    "gower",
)
PRECOMPUTED = "precomputed"
# These rank pairs of rows as the Euclidean distance between their `as_points` does.
LIKE_EUCLIDEAN = ("euclidean", "sqeuclidean", "cosine", "correlation", "spearman")

_OTHER_NAMES = {"manhattan": "cityblock"}
_FORMULAS = {
    "euclidean": kernels.SQUARES,
    "sqeuclidean": kernels.SQUARES,
    "cityblock": kernels.CITYBLOCK,
    "canberra": kernels.CANBERRA,
    "chebyshev": kernels.CHEBYSHEV,
    "braycurtis": kernels.BRAYCURTIS,
    "hamming": kernels.HAMMING,
    "jaccard": kernels.JACCARD,
    "gower": kernels.GOWER,
}
_BLOCK_ROWS, _ROWS_TO_SAMPLE = 256, 1000
# Squares of values below this lose digits, or are 0.
_SMALLEST = 1e-150


def imported(module: str) -> Any:
    """Import a library that is slow to load and seldom needed, from any thread."""
    with IMPORTING:
        return importlib.import_module(module)


def distance_name(given: str) -> str:
    """Give the distance's usual name, or refuse an unknown one."""
    name = _OTHER_NAMES.get(given.lower(), given.lower())
    if name not in DISTANCES:
        raise InputError(unknown("distance", name, DISTANCES))
    return name


def distances_of(table: Table, drawn: Draw, distance: str, who: str) -> Floats:
    """Measure the drawn rows. `table` is as `Table.measured_by` gives it, and `who` in errors.

    A pair's distance has the same bits whichever other rows are drawn, on every machine.
    """
    if table.precomputed:
        if len(drawn.rows) == table.rows:
            return table.values
        return kernels.distances_among(table.values, table.rows, drawn.rows)
    if _is_special(table, distance):
        return _special_distances(table, distance, drawn.rows, drawn.columns, who)
    values = checked_values(table, drawn, distance, who)
    if distance in ("euclidean", "sqeuclidean"):
        return from_squares(kernels.pair_sums(values, False), distance)
    if distance == "correlation":
        return _cosine_distances(values - values.mean(axis=1, keepdims=True))
    if distance == "cosine":
        return _cosine_distances(values)
    # The rest have no products, which some processors would fuse with the sums.
    distances: Floats = imported("scipy.spatial.distance").pdist(
        values != 0 if distance == "jaccard" else values, distance
    )
    return distances


def distances_between(
    table: Table, rows: Integers, others: Integers, distance: str, who: str
) -> Floats:
    """Give the distance of each of the rows to each of the others. Both ascend."""
    between: Floats
    if table.precomputed:
        low, high = np.minimum(rows[:, None], others), np.maximum(rows[:, None], others)
        between = table.values[low * (2 * table.rows - low - 3) // 2 + high - 1]
    elif _is_special(table, distance):
        # These come condensed, so the rows are measured with a few of the others at a time.
        blocks = []
        for some in np.array_split(others, -(-len(others) // max(len(rows), _BLOCK_ROWS))):
            both = np.union1d(rows, some)
            square = square_of(_special_distances(table, distance, both, None, who), len(both))
            blocks.append(square[np.ix_(np.searchsorted(both, rows), np.searchsorted(both, some))])
        between = np.hstack(blocks)
    else:
        values = table.values != 0 if distance == "jaccard" else table.values
        between = imported("scipy.spatial.distance").cdist(values[rows], values[others], distance)
    between[rows[:, None] == others] = 0
    return between


def as_points(values: Floats, distance: str) -> Floats:
    """Give the rows as points in space. For the angular distances, those have length 1."""
    if distance == "spearman":
        values = _ranks(values)
    if distance in ("correlation", "spearman"):
        values = values - values.mean(axis=1, keepdims=True)
    if distance in ("cosine", "correlation", "spearman"):
        values = values / np.abs(values).max(axis=1, keepdims=True)
        values /= np.sqrt((values * values).sum(axis=1, keepdims=True))
    return values


def from_squares(squares: Floats, distance: str) -> Floats:
    """Turn squared distances between `as_points` into the distance itself, in place."""
    if distance == "euclidean":
        return np.sqrt(squares, out=squares)
    squares /= 1 if distance == "sqeuclidean" else 2
    return squares


def checked_values(table: Table, drawn: Draw, distance: str, who: str) -> Floats:
    """Give the drawn rows, or refuse one that has no distance to the others."""
    values = table.values if table.precomputed else drawn.values_of(table)
    if table.has_gaps:  # each pair is then checked as it is measured
        return values
    if distance in ("correlation", "spearman"):
        bad, what = (values == values[:, :1]).all(axis=1), "constant"
    elif distance in ("cosine", "braycurtis"):
        bad, what = ~values.any(axis=1), "all zeros"
    else:
        return values
    # Bray-Curtis is undefined only between two such rows.
    if bad.sum() > (distance == "braycurtis"):
        raise InputError(
            f"{who}: row {table.row_name(drawn.rows[bad.argmax()])} is {what}, so its {distance} "
            "distance is undefined. Leave it out, or choose another distance."
        )
    return values


def refuse_underflow(table: Table, distance: str, is_squared: bool) -> None:
    """Refuse values so small that their squares would be 0.

    With `is_squared`, the method squares distances that are not made of squares themselves.
    """
    values = table.values
    if distance in ("cosine", "correlation"):
        sizes = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
        smallest = sizes[sizes > 0].min(initial=np.inf)
    elif distance in ("euclidean", "sqeuclidean") or (is_squared and distance != "spearman"):
        sample = values[:: -(-len(values) // _ROWS_TO_SAMPLE)]
        with np.errstate(over="ignore"):
            apart = np.abs(np.diff(sample, axis=0)) if sample.ndim == 2 else sample[:, None]
        sizes = np.fmax.reduce(apart, axis=1)
        smallest = np.median(sizes[sizes > 0]) if (sizes > 0).any() else np.inf
    else:
        return
    if smallest < _SMALLEST:
        raise InputError(
            f"The table has rows that differ by only about {smallest:.0e}, which is too small to "
            f"square for {distance} distances. Multiply the values by a constant, or use "
            "`standardize=True`."
        )


def _cosine_distances(values: Floats) -> Floats:
    """Sum the even columns, the odd ones and a last one apart, to get SciPy's bits on x86."""
    paired = values.shape[1] // 2 * 2
    products, squares = np.zeros(len(values) * (len(values) - 1) // 2), np.zeros(len(values))
    with np.errstate(over="ignore", invalid="ignore"):  # the caller looks for NaN
        for some in (values[:, 0:paired:2], values[:, 1:paired:2], values[:, paired:]):
            if some.size:
                products += kernels.pair_sums(some, True)
                squares += (some * some).cumsum(axis=1)[:, -1]
    lengths = np.sqrt(np.where(squares < np.inf, squares, np.nan))
    kernels.products_to_cosine_distances(lengths, products)
    return products


def _is_special(table: Table, distance: str) -> bool:
    return distance in ("spearman", "gower") or table.has_gaps


def _special_distances(
    table: Table, distance: str, rows: Integers, columns: Integers | None, who: str
) -> Floats:
    """Measure by Spearman's or Gower's distance, or rows with gaps by any."""
    columns = np.arange(table.columns) if columns is None else columns
    values = table.values[np.ix_(rows, columns)]
    distances = np.empty(len(rows) * (len(rows) - 1) // 2)
    if distance == "spearman" and not table.has_gaps:
        _spearman(values, distances)
    elif distance in ("cosine", "correlation", "spearman"):
        orders = np.argsort(values if distance == "spearman" else values[:, :0], axis=1)
        kernels.angles_on_shared_columns(values, distance == "correlation", orders, distances)
    else:
        _by_columns(table, distance, values.T.copy(), columns, distances)
    if not np.isfinite(distances.max(initial=0)):
        first, second = pair_at(int(np.isfinite(distances).argmin()), len(rows))
        names = table.row_name(rows[first]), table.row_name(rows[second])
        cause = _why_undefined(distance, names, values[[first, second]])
        raise InputError(
            f"{who}: the {distance} distance between the rows {names[0]} and {names[1]} is "
            f"undefined, as {cause}. Leave a row out, or choose another distance."
        )
    return distances


def _by_columns(
    table: Table, distance: str, by_column: Floats, columns: Integers, distances: Floats
) -> None:
    """Sums over the columns that both rows have are scaled up to all columns, as in R's dist."""
    formulas, spans = np.full(table.columns, _FORMULAS[distance]), np.ones(table.columns)
    if distance == "gower":
        kinds = np.array(table.kinds or ["number"] * table.columns)
        formulas[kinds == "logical"] = kernels.LOGICAL
        # Codes differ by 1 or more, so with a range of 1 any two categories are fully apart.
        spans = np.where((kinds == "category") | (table.ranges == 0), 1.0, table.ranges)
        # R's daisy passes over a logical column that never varies, even if it is all true.
        by_column[((kinds == "logical") & (table.ranges == 0))[columns]] = np.nan
    scale = len(columns) if distance in ("euclidean", "sqeuclidean", "cityblock", "canberra") else 1
    kernels.weighted_means(by_column, formulas[columns], spans[columns], scale, distances)
    if distance == "euclidean":
        np.sqrt(distances, out=distances)


def _ranks(values: Floats) -> Floats:
    """Rank the values of each row. Equal ones share their mean rank."""
    return np.ascontiguousarray(pd.DataFrame(values).rank(axis=1))


def _spearman(values: Floats, distances: Floats) -> None:
    """Centred ranks are whole or half numbers, so every BLAS sums their products exactly."""
    ranks = _ranks(values) - (values.shape[1] + 1) / 2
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
        return "all that they share are logical columns that are false in both or never vary"
    where = "" if present.all() else f" in the {count:,} column(s) that both have"
    for name, row in zip(names, shared, strict=True):
        if distance in ("correlation", "spearman") and (row == row[0]).all():
            return f"row {name} is constant{where}"
        if distance in ("cosine", "braycurtis") and not row.any():
            return f"row {name} is all zeros{where}"
    return "their values are too large or too small to compute it"
