"""Recipes: a clusterer with a distance, checked against the table that it is to cluster."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hsim_dist.clustering.clusterers import UserClusterer, clusterer_of
from hsim_dist.clustering.distances import (
    LIKE_EUCLIDEAN,
    PRECOMPUTED,
    distance_name,
    refuse_undefined_rows,
)
from hsim_dist.clustering.table import Draw, Table
from hsim_dist.errors import InputError, JobError, warn
from hsim_dist.limits import format_bytes, memory_limit

# Up to this many rows, a worker keeps the table's distances for all its replicates.
MOST_ROWS_KEPT = 12_000
NO_MATRIX_NEEDED = "Ward, single, centroid, median and Genie linkage need no matrix of distances."

# Methods that can do without the matrix still use it up to this many rows, and this many for each
# column. On tied data the two ways can give different trees, so the table's shape alone decides.
_FEW_ROWS, _FEW_ROWS_PER_COLUMN = 3000, 50
_NEED_EUCLIDEAN = ("ward", "centroid", "median")
_DISTANCES_FROM_ROWS = {
    **dict.fromkeys(_NEED_EUCLIDEAN, ("euclidean",)),
    "single": (*LIKE_EUCLIDEAN, "cityblock", "canberra", "braycurtis"),
    "genie": LIKE_EUCLIDEAN,
}
_NO_CENTRES = (PRECOMPUTED, "hamming", "jaccard", "gower")
_TRIAL_ROWS = 100


@dataclass(frozen=True)
class Recipe:
    """`method` is the name to show. The user's own clusterer takes rows, and has no `distance`."""

    method: str
    distance: str | None
    user_clusterer: UserClusterer | None = None
    # It gives a partition for each level, and no tree.
    is_flat: bool = False
    prototypes: int | None = None
    # Whether to work from the rows, with no matrix of distances.
    from_rows: bool = False
    # From the rows, format 1 left every method to fastcluster.
    in_format_1: bool = False

    @property
    def is_users(self) -> bool:
        return self.user_clusterer is not None

    @property
    def name(self) -> str:
        return self.method if self.distance is None else f"{self.method}-{self.distance}"

    @property
    def identity(self) -> str:
        """The clusterer, as a store records it."""
        user = self.user_clusterer
        return self.method if user is None else f"{self.method}#{user.digest}"

    def as_in_format_1(self, from_rows: bool) -> "Recipe":
        """For going on with a store of that format, which recorded the way that it took."""
        return replace(self, from_rows=from_rows, in_format_1=True)

    def memory_bytes(self, rows: int, columns: int) -> int:
        linked = min(self.prototypes or rows, rows)
        needed = 40 * rows * (columns + 8)
        if self.from_rows and not self.prototypes:
            return needed
        if self.is_users:  # unknown, but for the square matrix that precomputed distances become
            return needed + (0 if columns else 20 * rows * rows)
        return needed + 8 * linked * linked + 4 * min(linked, MOST_ROWS_KEPT) ** 2

    def seconds(self, rows: int, columns: int, drawn: int | None = None) -> float:
        """A rough figure for one tree: of the table, or of `drawn` of its rows."""
        size = drawn or rows
        if self.prototypes and self.prototypes < size:
            grouping = size * (3e-7 + self.prototypes * (1e-9 + 4e-11 * columns))
            return grouping + replace(self, prototypes=None).seconds(self.prototypes, columns)
        if self.is_flat:
            return 0.01 + 2e-7 * size * columns
        if self.from_rows:
            per_column = 1e-10 if self.method == "ward" and not self.in_format_1 else 4e-10
            return 1e-3 + size * size * (3e-9 + per_column * columns)
        is_gathered = drawn is not None and rows <= MOST_ROWS_KEPT and not self.is_users
        return 1e-4 + size * size * (5e-9 + (0 if is_gathered else 1.5e-10 * columns))


def recipes_for(
    table: Table,
    methods: Sequence[Any],
    distances: Sequence[str],
    prototypes: int | None = None,
    flat: bool = False,
) -> list[Recipe]:
    """Each method with each distance; those that make no sense are left out with a notice.

    With `flat`, estimators that give no tree are accepted.
    """
    clusterers = _distinct([clusterer_of(method) for method in methods or [""]])
    names = [clusterer for clusterer in clusterers if isinstance(clusterer, str)]
    distances = _checked_distances(table, distances, names)
    senseless = _senseless(names, distances, has_others=len(names) < len(clusterers))
    prototypes = prototypes if prototypes and prototypes < table.rows else None
    recipes = []
    for clusterer in clusterers:
        if isinstance(clusterer, UserClusterer):
            is_flat = _is_flat(table, clusterer, flat)
            recipes.append(Recipe(clusterer.name, None, clusterer, is_flat, prototypes))
            continue
        for distance in distances:
            if (clusterer, distance) not in senseless:
                from_rows = not prototypes and _works_from_rows(table, clusterer, distance)
                recipes.append(Recipe(clusterer, distance, None, False, prototypes, from_rows))
    for recipe in recipes:
        _refuse_unfit(table, recipe)
    return recipes


def _distinct(clusterers: list[str | UserClusterer]) -> list[str | UserClusterer]:
    """Each once, and under a name of its own."""
    once = {
        each if isinstance(each, str) else (each.name, each.digest): each for each in clusterers
    }
    uses = Counter(each for each in once if isinstance(each, str))
    distinct = []
    for each in once.values():
        if isinstance(each, UserClusterer):
            uses[each.name] += 1
            if uses[each.name] > 1:
                each = replace(each, name=f"{each.name}.{uses[each.name]}")
        distinct.append(each)
    return distinct


def _checked_distances(table: Table, given: Sequence[str], methods: list[str]) -> list[str]:
    if table.precomputed:
        if set(given) - {"euclidean", PRECOMPUTED}:
            raise InputError(
                "A precomputed table holds the distances already: leave that option out."
            )
        if assuming := [method for method in methods if method in _NEED_EUCLIDEAN]:
            warn(f"{', '.join(assuming)}: the precomputed distances are taken to be Euclidean.")
        return [PRECOMPUTED]
    distances = list(dict.fromkeys(map(distance_name, given or [""])))
    if not methods and distances != ["euclidean"]:
        raise InputError(
            f"Your own clusterer is given the rows, so it cannot use {distances[-1]} distances "
            "from here. Choose the distance inside it, and leave that option out."
        )
    return distances


def _senseless(methods: list[str], distances: list[str], has_others: bool) -> list[tuple[str, str]]:
    others = [distance for distance in distances if distance not in ("euclidean", PRECOMPUTED)]
    senseless = [(m, distance) for m in methods if m in _NEED_EUCLIDEAN for distance in others]
    listed = ", ".join(f"{method} with {distance}" for method, distance in senseless)
    if len(senseless) == len(methods) * len(distances) and not has_others:
        raise InputError(
            f"{listed}: the method needs Euclidean distances. Try average or complete "
            "(--method average)."
        )
    if senseless:
        warn(f"Left out, as the method needs Euclidean distances: {listed}.")
    return senseless


def _works_from_rows(table: Table, method: str, distance: str) -> bool:
    if distance not in _DISTANCES_FROM_ROWS.get(method, ()) or table.has_gaps:
        return False
    return table.rows > min(max(_FEW_ROWS, _FEW_ROWS_PER_COLUMN * table.columns), MOST_ROWS_KEPT)


def _is_flat(table: Table, clusterer: UserClusterer, is_allowed: bool) -> bool:
    """Only a fit shows whether an estimator gives a tree. A few rows are usually enough."""
    if not clusterer.is_estimator:
        return False
    table, rows = table.measured_by("euclidean"), np.arange(table.rows)
    few, gives_tree = Draw(rows[:: -(-table.rows // _TRIAL_ROWS)], None, 0), None
    with suppress(JobError):
        gives_tree = clusterer.gives_tree(few.values_of(table), "The table")
    if gives_tree is None:
        gives_tree = clusterer.gives_tree(Draw(rows, None, 0).values_of(table), "The table")
    if not gives_tree and clusterer.level_parameter is None:
        raise InputError(
            f"{clusterer.name} holds no tree once it is fitted, and has neither n_clusters nor "
            "n_components by which to ask it for each level."
        )
    if not gives_tree and not is_allowed:
        raise InputError(
            f"{clusterer.name} makes a flat partition and no tree, and an ensemble holds trees. "
            "stability can fit it at each level."
        )
    return not gives_tree


def _refuse_unfit(table: Table, recipe: Recipe) -> None:
    table = table.measured_by(recipe.distance or "euclidean")
    if recipe.prototypes:
        if table.precomputed or table.has_gaps or recipe.distance in _NO_CENTRES:
            lacking = (
                "rows with gaps"
                if table.has_gaps
                else f"{recipe.distance or PRECOMPUTED} distances"
            )
            raise InputError(f"prototypes are means of rows, which do not suit {lacking}.")
        if recipe.method == "centroid" and not recipe.is_users:
            raise InputError("Centroid linkage cannot weigh prototypes. Try ward or average.")
    if recipe.distance is None:
        return
    linked = recipe.prototypes or table.rows
    if not recipe.from_rows and 8 * linked * linked > memory_limit():
        raise InputError(
            f"{recipe.method} linkage of {linked:,} rows holds all their distances: "
            f"{format_bytes(4 * linked * linked)}, and up to as much again while it works. There "
            f"is {format_bytes(memory_limit())} of memory. {NO_MATRIX_NEEDED} A stability study "
            "can also use prototypes."
        )
    if not table.precomputed and not table.has_gaps:
        whole = Draw(np.arange(table.rows), None, 0)
        refuse_undefined_rows(table, whole, table.values, recipe.distance, "The table")
