"""The distances between the rows of a table, as condensed arrays."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist, squareform

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.table import Draw, Table, pair_at
from hsim_dist.errors import InputError
from hsim_dist.kernels.clustering import distances as gaps
from hsim_dist.kernels.clustering.distances import pair_sums, products_to_cosine_distances
from hsim_dist.kernels.compiling import read_only
from hsim_dist.options import unknown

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
_BLOCK_ROWS, _ROWS_TO_SAMPLE = 256, 1000
# Squares of values below this lose digits, or are 0.
_SMALLEST = 1e-150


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
    by_column = values.T.copy()
    # R's daisy passes over a logical column that never varies, even if it is all true.
    by_column[((kinds == "logical") & (table.ranges == 0))[columns]] = np.nan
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
        return "all that they share are logical columns that are false in both or never vary"
    where = "" if present.all() else f" in the {count:,} column(s) that both have"
    for name, row in zip(names, shared, strict=True):
        if distance in ("correlation", "spearman") and (row == row[0]).all():
            return f"row {name} is constant{where}"
        if distance in ("cosine", "braycurtis") and not row.any():
            return f"row {name} is all zeros{where}"
    return "their values are too large or too small to compute it"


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
    *SPECIAL_DISTANCES,
)
PRECOMPUTED = "precomputed"
# These rank pairs of rows as the Euclidean distance between their `as_points` does.
LIKE_EUCLIDEAN = ("euclidean", "sqeuclidean", "cosine", "correlation", "spearman")

_OTHER_NAMES = {"manhattan": "cityblock"}


def distance_name(given: str) -> str:
    name = _OTHER_NAMES.get(given.lower(), given.lower())
    if name not in DISTANCES:
        raise InputError(unknown("distance", name, DISTANCES))
    return name


def distances_of(table: Table, drawn: Draw, distance: str, who: str) -> Floats:
    """A pair's distance has the same bits whichever other rows are drawn, on every machine."""
    if is_special(table, distance):
        return special_distances(table, distance, drawn.rows, drawn.columns, who)
    values = drawn.values_of(table)
    refuse_undefined_rows(table, drawn, values, distance, who)
    if distance in ("euclidean", "sqeuclidean"):
        squares = pair_sums(read_only(values), False)
        return np.sqrt(squares, out=squares) if distance == "euclidean" else squares
    if distance == "correlation":
        return _cosine_distances(values - values.mean(axis=1, keepdims=True))
    if distance == "cosine":
        return _cosine_distances(values)
    # The rest have no products, which some processors would fuse with the sums.
    distances: Floats = pdist(values != 0 if distance == "jaccard" else values, distance)
    return distances


def distances_between(
    table: Table, rows: Integers, others: Integers, distance: str, who: str
) -> Floats:
    """Give the distance of each of the rows to each of the others. Both ascend."""
    if table.precomputed:
        low, high = np.minimum(rows[:, None], others), np.maximum(rows[:, None], others)
        between: Floats = table.values[low * (2 * table.rows - low - 3) // 2 + high - 1]
        between[low == high] = 0
        return between
    if not is_special(table, distance):
        pair = table.values[rows], table.values[others]
        between = cdist(*(each != 0 if distance == "jaccard" else each for each in pair), distance)
        between[rows[:, None] == others] = 0
        return between
    # These distances come condensed, so the rows are measured with a few of the others at a time.
    blocks = []
    for some in np.array_split(others, -(-len(others) // max(len(rows), _BLOCK_ROWS))):
        both = np.union1d(rows, some)
        square = squareform(special_distances(table, distance, both, None, who))
        blocks.append(square[np.ix_(np.searchsorted(both, rows), np.searchsorted(both, some))])
    return np.hstack(blocks)


def has_points(table: Table, distance: str) -> bool:
    """Tell whether `as_points` suits the table."""
    return distance in LIKE_EUCLIDEAN and not table.has_gaps


def as_points(values: Floats, distance: str) -> Floats:
    """The rows as points in space. For the angular distances, those have length 1, and the
    distance is half the square of the Euclidean one."""
    if distance == "spearman":
        from scipy.stats import rankdata  # slow to import

        values = rankdata(values, axis=1)
    if distance in ("correlation", "spearman"):
        values = values - values.mean(axis=1, keepdims=True)
    if distance in ("cosine", "correlation", "spearman"):
        values = values / np.abs(values).max(axis=1, keepdims=True)
        values /= np.sqrt((values * values).sum(axis=1, keepdims=True))
    return values


def refuse_undefined_rows(
    table: Table, drawn: Draw, values: Floats, distance: str, who: str
) -> None:
    if distance in ("correlation", "spearman"):
        bad, what = (values == values[:, :1]).all(axis=1), "constant"
    elif distance in ("cosine", "braycurtis"):
        bad, what = ~values.any(axis=1), "all zeros"
        if distance == "braycurtis" and bad.sum() < 2:
            return  # undefined only between two such rows
    else:
        return
    if bad.any():
        raise InputError(
            f"{who}: row {table.row_name(drawn.rows[bad.argmax()])} is {what}, so its {distance} "
            "distance is undefined. Leave it out, or choose another distance."
        )


def refuse_underflow(table: Table, distance: str, is_squared: bool) -> None:
    """Refuse values so small that their squares would be 0. With `is_squared`, the method squares
    distances that are not made of squares themselves."""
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
    """The even columns, the odd ones and a last odd one out are summed apart, as SciPy's builds
    for x86 do. That keeps the very trees that were made with those."""
    paired = values.shape[1] // 2 * 2
    products, squares = np.zeros(len(values) * (len(values) - 1) // 2), np.zeros(len(values))
    with np.errstate(over="ignore", invalid="ignore"):  # the caller looks for NaN
        for some in (values[:, 0:paired:2], values[:, 1:paired:2], values[:, paired:]):
            if some.size:
                products += pair_sums(read_only(some), True)
                squares += (some * some).cumsum(axis=1)[:, -1]
    products_to_cosine_distances(np.sqrt(np.where(squares < np.inf, squares, np.nan)), products)
    return products
