"""Clustering with fastcluster."""

from collections.abc import Sequence
from typing import NamedTuple

import fastcluster
import numpy as np
from scipy.spatial.distance import pdist

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.kernels.correlation import correlation_distances
from hsim_dist.limits import format_bytes, memory_limit
from hsim_dist.options import unknown
from hsim_dist.trees.resampling import Sample
from hsim_dist.trees.table import Table

METHODS = ("ward", "average", "complete", "single", "weighted", "centroid", "median")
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
)
PRECOMPUTED = "precomputed"

_NEED_EUCLIDEAN = ("ward", "centroid", "median")
_OTHER_NAMES = {
    "manhattan": "cityblock",
    "ward.d2": "ward",
    "upgma": "average",
    "mcquitty": "weighted",
}
# Up to this many columns, working from the rows is quicker than from all the distances. Single
# linkage computes each distance once, and the others several times.
_FEW_COLUMNS, _FEW_COLUMNS_FOR_SINGLE = 12, 30
# Up to this many rows, calling SciPy costs more than the distances themselves.
_FEW_ROWS = 32


class Recipe(NamedTuple):
    method: str
    distance: str
    # Whether to work from the rows, with no matrix of distances.
    from_rows: bool

    def memory_bytes(self, rows: int, columns: int) -> int:
        return 32 * rows * (columns + 8) + (0 if self.from_rows else _distance_bytes(rows))

    def seconds(self, rows: int, columns: int) -> float:
        """A rough figure for the plan."""
        return 1e-4 + rows * rows * (6e-9 + 0.3e-9 * columns)


def recipes_for(table: Table, methods: Sequence[str], distances: Sequence[str]) -> list[Recipe]:
    """Each method with each distance; those that make no sense are left out with a notice."""
    methods = _known("method", methods, METHODS)
    if table.precomputed:
        if set(distances) - {"euclidean", PRECOMPUTED}:
            raise InputError(
                "A precomputed table holds the distances already: leave that option out."
            )
        if assuming := [method for method in methods if method in _NEED_EUCLIDEAN]:
            warn(f"{', '.join(assuming)}: the precomputed distances are taken to be Euclidean.")
        return [_recipe(table, method, PRECOMPUTED) for method in methods]
    asked = [(m, d) for m in methods for d in _known("distance", distances, DISTANCES)]
    senseless = [(m, d) for m, d in asked if m in _NEED_EUCLIDEAN and d != "euclidean"]
    listed = ", ".join(f"{method} with {distance}" for method, distance in senseless)
    if senseless == asked:
        raise InputError(
            f"{listed}: the method needs Euclidean distances. Try average or complete."
        )
    if senseless:
        warn(f"Left out, as the method needs Euclidean distances: {listed}.")
    recipes = [_recipe(table, *both) for both in asked if both not in senseless]
    for recipe in recipes:
        _refuse_undefined_rows(
            table, Sample(np.arange(table.rows), table.values), recipe, "The table"
        )
    return recipes


def cluster(table: Table, sample: Sample, recipe: Recipe, who: str) -> Floats:
    """The read-only linkage of a sample of the table, which is called `who` in errors."""
    if len(sample.rows) < 2:
        raise InputError(f"{who} has fewer than two distinct rows: the table is too small.")
    _refuse_undefined_rows(table, sample, recipe, who)
    try:
        if recipe.from_rows:
            linkage = fastcluster.linkage_vector(sample.values, recipe.method, recipe.distance)
        elif table.precomputed:
            distances = sample.values.copy() if sample.values is table.values else sample.values
            linkage = _link(distances, len(sample.rows), recipe.method)
        else:
            linkage = _link(pdist(sample.values, recipe.distance), len(sample.rows), recipe.method)
    except FloatingPointError:
        linkage = None
    if linkage is None or not np.isfinite(linkage[:, 2]).all():
        raise InputError(f"{who} has {recipe.distance} distances that are undefined or overflow.")
    result: Floats = linkage
    result.flags.writeable = False
    return result


def cluster_at_once(table: Table, draws: Integers, recipe: Recipe) -> list[Floats] | None:
    """The linkage for each draw of a small table's columns, quicker than `cluster` makes them.

    None where there is no quicker way, and where a distance is undefined: `cluster` says why.
    """
    if recipe.distance != "correlation" or table.rows > _FEW_ROWS:
        return None
    distances = correlation_distances(np.require(table.values, requirements="W"), draws)
    if not np.isfinite(distances).all():
        return None
    return [_link(row, table.rows, recipe.method) for row in distances]


def _link(distances: Floats, rows: int, method: str) -> Floats:
    """Overwrites the distances. `fastcluster.linkage` copies them, even without preserve_input."""
    linkage = np.empty((rows - 1, 4))
    condensed = np.ascontiguousarray(distances, np.float64).reshape(rows * (rows - 1) // 2)
    fastcluster.linkage_wrap(rows, condensed, linkage, fastcluster.mthidx[method])
    return linkage


def _known(kind: str, names: Sequence[str], valid: Sequence[str]) -> list[str]:
    found = [_OTHER_NAMES.get(name.lower(), name.lower()) for name in names] or [""]
    for name in found:
        if name not in valid:
            raise InputError(unknown(kind, name, valid))
    return list(dict.fromkeys(found))


def _recipe(table: Table, method: str, distance: str) -> Recipe:
    needed, limit = _distance_bytes(table.rows), memory_limit()
    # fastcluster and SciPy define hamming and jaccard differently, and spell chebyshev so.
    is_alike = distance not in (PRECOMPUTED, "hamming", "jaccard", "chebyshev")
    can_use_rows = is_alike and method in (*_NEED_EUCLIDEAN, "single")
    if can_use_rows:
        few = _FEW_COLUMNS_FOR_SINGLE if method == "single" else _FEW_COLUMNS
        return Recipe(method, distance, table.columns <= few or needed > limit / 4)
    if needed > limit:
        raise InputError(
            f"{method} linkage of {table.rows:,} rows holds all their distances: "
            f"{format_bytes(needed)}, and there is {format_bytes(limit)} of memory. "
            "Ward, single, centroid and median linkage of a table need none of that."
        )
    return Recipe(method, distance, False)


def _distance_bytes(rows: int) -> int:
    return 4 * rows * rows


def _refuse_undefined_rows(table: Table, sample: Sample, recipe: Recipe, who: str) -> None:
    if recipe.distance == "correlation":
        bad, what = (sample.values == sample.values[:, :1]).all(axis=1), "constant"
    elif recipe.distance in ("cosine", "braycurtis"):
        bad, what = ~sample.values.any(axis=1), "all zeros"
        if recipe.distance == "braycurtis" and bad.sum() < 2:
            return  # undefined only between two such rows
    else:
        return
    if bad.any():
        row = sample.rows[bad.argmax()]
        name = repr(table.leaves[row]) if table.leaves else f"{row} (counting from 0)"
        raise InputError(
            f"{who}: row {name} is {what}, so its {recipe.distance} distance is undefined. "
            "Leave it out, or choose another distance."
        )
