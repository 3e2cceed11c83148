"""Recipes: a clusterer with a distance, checked against the table that it is to cluster."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from hsim_dist.clustering.clusterers import UNKNOWN_BEHAVIOUR, Sweep, UserClusterer
from hsim_dist.clustering.distances import (
    LIKE_EUCLIDEAN,
    PRECOMPUTED,
    checked_values,
    distance_name,
    refuse_underflow,
)
from hsim_dist.clustering.graphs import RESOLUTIONS, import_igraph
from hsim_dist.clustering.neighbors import MOST_ROWS_EXACT, SURPLUS
from hsim_dist.clustering.table import Table
from hsim_dist.errors import InputError, warn
from hsim_dist.limits import format_bytes, memory_limit
from hsim_dist.options import unknown

PARIS, LEIDEN = "paris", "leiden"
_CLASSICAL = ("ward", "average", "complete", "single", "weighted", "centroid", "median")
METHODS = (*_CLASSICAL, "genie", PARIS)
NO_MATRIX_NEEDED = (
    "Paris, Ward, single, centroid, median and Genie linkage need no matrix of distances."
)
# A worker keeps distances for all its replicates, up to as many as this number of rows has.
MOST_ROWS_KEPT = 12_000
# Kept distances are quicker to read as a square. Fewer stay in the cache anyway, and more are not
# worth twice the memory.
ROWS_FOR_A_SQUARE = range(500, 4000)

_OTHER_NAMES = {"ward.d2": "ward", "upgma": "average", "mcquitty": "weighted"}
_FLAT_METHODS = {
    **dict.fromkeys(["kmeans", "km"], "sklearn.cluster:KMeans"),
    **dict.fromkeys(["gmm", "gaussianmixture", "mclust"], "sklearn.mixture:GaussianMixture"),
    "minibatchkmeans": "sklearn.cluster:MiniBatchKMeans",
    "spectral": "sklearn.cluster:SpectralClustering",
    "dbscan": "sklearn.cluster:DBSCAN, with a sweep of eps",
    "hdbscan": "sklearn.cluster:HDBSCAN, with a sweep of min_cluster_size",
    "louvain": LEIDEN,
    **dict.fromkeys(["pam", "kmedoids"], "an estimator with n_clusters"),
}
_NEED_EUCLIDEAN = ("ward", "centroid", "median")
_DISTANCES_FROM_ROWS = {
    **dict.fromkeys(_NEED_EUCLIDEAN, ("euclidean",)),
    "single": (*LIKE_EUCLIDEAN, "cityblock", "canberra", "braycurtis"),
    "genie": LIKE_EUCLIDEAN,
}
# Methods that can do without the matrix still use it up to this many rows, and this many for each
# column. On tied data the two ways can give different trees, so the table's shape alone decides.
_FEW_ROWS, _FEW_ROWS_PER_COLUMN = 3000, 50
_NO_CENTRES = (PRECOMPUTED, "hamming", "jaccard", "gower")


@dataclass(frozen=True)
class Recipe:
    """`method` is the name to show. The user's own clusterer takes rows, and has no `distance`."""

    method: str
    distance: str | None = None
    user_clusterer: UserClusterer | None = None
    # The digest by which a store knows the user's clusterer.
    digest: str | None = None
    # A flat recipe gives a partition for each value of its sweep, or else for each level.
    is_flat: bool = False
    sweep: Sweep | None = None
    prototypes: int | None = None
    # Only the methods that cluster a graph have neighbours.
    neighbors: int | None = None
    # Whether a linkage method works from the rows, with no matrix of distances.
    from_rows: bool = False

    @property
    def is_users(self) -> bool:
        return self.user_clusterer is not None

    @property
    def holds_gil(self) -> bool:
        return self.is_flat and not self.is_users

    @property
    def name(self) -> str:
        return self.method if self.distance is None else f"{self.method}-{self.distance}"

    @property
    def identity(self) -> str:
        """The clusterer, as a store records it."""
        return self.method if self.digest is None else f"{self.method}#{self.digest}"

    def continuing(self, recorded: Collection[str]) -> "Recipe":
        """Take on the identity under which a store knows this same clusterer, if it does.

        A probe that showed nothing, then or now, does not count against it.
        """
        if self.user_clusterer is None:
            return self
        if self.identity in recorded:
            if self.identity.endswith(UNKNOWN_BEHAVIOUR):
                warn(
                    f"The clusterer {self.method} is random or fails on a few rows, so the store "
                    "knows it by its code alone. If a file or a setting that it reads has changed, "
                    "start afresh."
                )
            return self
        own, length = self.user_clusterer.digest, len(UNKNOWN_BEHAVIOUR)
        for name, _, digest in (identity.rpartition("#") for identity in recorded):
            is_unprobed = UNKNOWN_BEHAVIOUR in (digest[-length:], own[-length:])
            is_same = is_unprobed and digest[:-length] == own[:-length]
            if name == self.method and (is_same or digest == self.user_clusterer.former_digest):
                if not is_same and self.user_clusterer.former_is_weak:
                    warn(
                        "An earlier release began this store, and did not record the attributes "
                        f"or wrapped arguments of {name}. If they have changed, start afresh."
                    )
                return replace(self, digest=digest)
        return self

    def seconds(self, rows: int, columns: int, drawn: int | None = None) -> float:
        """Estimate the time for one tree or partition: of the table, or of `drawn` of its rows."""
        size = drawn or rows
        if self.prototypes and self.prototypes < size:
            grouping = size * (3e-7 + self.prototypes * (1e-9 + 4e-11 * columns))
            return grouping + replace(self, prototypes=None).seconds(self.prototypes, columns)
        if self.neighbors:
            per_column = 1.5e-11 if self.distance in LIKE_EUCLIDEAN else 5e-10
            pairs = 0 if drawn else size * min(size, MOST_ROWS_EXACT)
            searching = pairs * per_column * (columns + 20) / (10 if self.is_flat else 1)
            return 5e-4 + searching + size * self.neighbors * (1.5e-6 if self.is_flat else 1e-7)
        if self.is_flat:
            return 0.01 + 2e-7 * size * columns
        if self.from_rows:
            per_column = 1e-10 if self.method == "ward" else 4e-10
            return 1e-3 + size * size * (3e-9 + per_column * columns)
        is_gathered = drawn is not None and rows <= MOST_ROWS_KEPT and not self.is_users
        return 1e-4 + size * size * (5e-9 + (0 if is_gathered else 1.5e-10 * columns))


def memory_needed(recipes: Iterable[Recipe], rows: int, columns: int) -> int:
    """Estimate a worker's peak bytes, without the table, when it takes these recipes in turn.

    That is what it keeps for each distance, and the most that one recipe needs beside.
    """
    matrices, searches, working = set(), dict[str | None, int](), [0]
    for recipe in recipes:
        linked, needed = min(recipe.prototypes or rows, rows), 40 * rows * (columns + 8)
        if recipe.neighbors:
            searches[recipe.distance] = linked * 12 * (SURPLUS * recipe.neighbors + columns)
            needed += linked * recipe.neighbors * (250 if recipe.is_flat else 50)
        elif recipe.is_users:  # unknown, but for the square that precomputed distances become
            needed += 0 if columns else 20 * rows * rows
        elif not recipe.from_rows:
            needed += 8 * linked * linked
            if linked == rows <= MOST_ROWS_KEPT:
                matrices.add(recipe.distance)
        working.append(needed)
    each = rows * rows * (8 if rows in ROWS_FOR_A_SQUARE else 4)
    kept = each * min(len(matrices), MOST_ROWS_KEPT**2 // rows**2)
    return kept + sum(searches.values()) + max(working)


def recipes_for(
    table: Table,
    methods: Sequence[Any],
    distances: Sequence[str],
    prototypes: int | None = None,
    flat: bool = False,
    neighbors: int = 15,
    sweep: Mapping[str, Sequence[Any]] | None = None,
) -> list[Recipe]:
    """Pair each method with each distance. Pairs that make no sense are left out with a notice.

    With `flat`, clusterers that give no tree are accepted.
    """
    swept = _checked_sweep(sweep)
    clusterers = _distinct(_recipe(method, table, neighbors, swept) for method in methods or [""])
    names = [each.method for each in clusterers if not each.is_users]
    distances = _checked_distances(table, distances, names)
    senseless = _senseless(names, distances, has_others=len(names) < len(clusterers))
    prototypes = prototypes if prototypes and prototypes < table.rows else None
    recipes = [
        _with_distance(replace(each, prototypes=prototypes), distance, table)
        for each in clusterers
        for distance in ([None] if each.is_users else distances)
        if (each.method, distance) not in senseless
    ]
    for recipe in recipes:
        if recipe.is_flat and not flat:
            raise InputError(
                f"{recipe.method} makes a flat partition and no tree, and an ensemble holds trees. "
                "stability can study it."
            )
        _refuse_unfit(table, recipe)
    return recipes


def _checked_sweep(sweep: Mapping[str, Sequence[Any]] | None) -> Sweep | None:
    if not sweep:
        return None
    if len(sweep) > 1:
        raise InputError(f"A sweep varies one parameter, and this has {', '.join(sweep)}.")
    ((parameter, values),) = sweep.items()
    if not len(values):
        raise InputError(f"The sweep has no values of {parameter}.")
    return Sweep(parameter, tuple(values))


def _recipe(given: Any, table: Table, neighbors: int, sweep: Sweep | None) -> Recipe:
    """Make the recipe of a method's name or of the user's own code, as yet with no distance."""
    if not isinstance(given, str) or ":" in given:
        own = UserClusterer(given, table.measured_by("euclidean"), sweep)
        return Recipe(own.name, None, own, own.digest, own.is_flat, sweep)
    name = _OTHER_NAMES.get(given.lower(), given.lower())
    if other := _FLAT_METHODS.get("".join(filter(str.isalpha, name))):
        raise InputError(
            f"{given} makes a flat partition and no tree, so it is not a linkage method. In "
            f"stability, the method can be {other}."
        )
    if name == "ward.d":
        raise InputError(
            "R's ward.D is not offered: it leaves the distances unsquared. The method ward is R's "
            "ward.D2, which gives another tree."
        )
    if name not in (known := (*METHODS, LEIDEN)):
        raise InputError(f"{unknown('method', name, known)} Or name your own, as module:name.")
    if name != LEIDEN:
        if sweep:
            raise InputError(
                f"A sweep is for leiden or your own flat clusterer. One tree by {name} has every "
                "level: leave `sweep` out."
            )
        return Recipe(name, neighbors=neighbors if name == PARIS else None)
    sweep = sweep or Sweep("resolution", RESOLUTIONS)
    if sweep.parameter != "resolution":
        raise InputError(f"leiden is swept by resolution, not by {sweep.parameter}.")
    for value in sweep.values:
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise InputError(f"A resolution is a number of 0 or more, not {value!r}.")
    return Recipe(name, is_flat=True, sweep=sweep, neighbors=neighbors)


def _distinct(recipes: Iterable[Recipe]) -> list[Recipe]:
    """List each clusterer once, and number the user's where they share a name."""
    by_identity = {
        (recipe.identity, recipe.user_clusterer and recipe.user_clusterer.evidence): recipe
        for recipe in recipes
    }
    once = list(by_identity.values())
    uses = Counter(recipe.method for recipe in once if not recipe.is_users)
    for at, recipe in enumerate(once):
        if own := recipe.user_clusterer:
            uses[own.name] += 1
            if uses[own.name] > 1:
                own.name += f".{uses[own.name]}"
                once[at] = replace(recipe, method=own.name)
    return once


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
            f"{listed}: the method needs Euclidean distances. Try average, complete or paris."
        )
    if senseless:
        warn(f"Left out, as the method needs Euclidean distances: {listed}.")
    return senseless


def _with_distance(recipe: Recipe, distance: str | None, table: Table) -> Recipe:
    """Give the recipe its distance, and decide whether it works from the rows."""
    is_long = table.rows > min(max(_FEW_ROWS, _FEW_ROWS_PER_COLUMN * table.columns), MOST_ROWS_KEPT)
    can = distance in _DISTANCES_FROM_ROWS.get(recipe.method, ()) and not recipe.prototypes
    return replace(recipe, distance=distance, from_rows=is_long and can and not table.has_gaps)


def _refuse_unfit(table: Table, recipe: Recipe) -> None:
    table = table.measured_by(recipe.distance or "euclidean")
    if recipe.prototypes:
        if table.precomputed or table.has_gaps or recipe.distance in _NO_CENTRES:
            kind = f"{recipe.distance or PRECOMPUTED} distances"
            kind = "rows with gaps" if table.has_gaps else kind
            raise InputError(f"`prototypes` are means of rows, which do not suit {kind}.")
        if recipe.method == "centroid" and not recipe.is_users:
            raise InputError("Centroid linkage cannot weigh prototypes. Try ward or average.")
    if recipe.distance is None:
        return
    if recipe.method == LEIDEN:
        import_igraph()
    linked = recipe.prototypes or table.rows
    if not recipe.from_rows and not recipe.neighbors and 8 * linked * linked > memory_limit():
        raise InputError(
            f"{recipe.method} linkage of {linked:,} rows holds all their distances: "
            f"{format_bytes(4 * linked * linked)}, and up to as much again while it works. There "
            f"is {format_bytes(memory_limit())} of memory. {NO_MATRIX_NEEDED} A stability study "
            "can also use `prototypes`."
        )
    checked_values(table, table.whole, recipe.distance, "The table")
    is_squared = recipe.method in _NEED_EUCLIDEAN or bool(recipe.prototypes)
    refuse_underflow(table, recipe.distance, is_squared)
