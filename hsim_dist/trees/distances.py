"""The distances between the rows of a table, as condensed arrays."""

import numpy as np
from scipy.spatial.distance import pdist

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.kernels.arguments import read_only
from hsim_dist.kernels.distances import pair_sums, products_to_cosine_distances
from hsim_dist.options import unknown
from hsim_dist.trees.resampling import Draw
from hsim_dist.trees.special_distances import SPECIAL_DISTANCES, is_special, special_distances
from hsim_dist.trees.table import Table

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
