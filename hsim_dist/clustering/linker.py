"""The tree or the partitions of any replicate of a table, with as little work as possible.

Resampling rows changes no distance, so the table's distances or neighbours are found once, and each
replicate reads its own among them. The results are the very ones that a fresh start would give.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.distances import PRECOMPUTED, as_points, checked_values, distances_of
from hsim_dist.clustering.graphs import leiden, paris
from hsim_dist.clustering.linking import (
    Distances,
    Merged,
    Prototypes,
    clade_keys,
    expanded,
    link_distances,
    link_rows,
    prototypes_of,
)
from hsim_dist.clustering.neighbors import SURPLUS, Search, part_count
from hsim_dist.clustering.recipes import MOST_ROWS_KEPT, ROWS_FOR_A_SQUARE, Recipe
from hsim_dist.clustering.table import Draw, Table, square_of
from hsim_dist.errors import InputError
from hsim_dist.kernels.clustering.distances import correlation_distances

T = TypeVar("T")

# Up to this many rows, a call for each draw of the columns costs more than its distances.
_ROWS_FOR_MANY_DRAWS = 32
# Ward's formula squares distances and multiplies them by sizes.
_LONGEST = {"ward": 1e140}


class Linked(NamedTuple):
    """The leaves of `linkage` are the drawn rows, in their order."""

    linkage: Floats
    # Whether ties in the distances made the tree arbitrary. Sure only with `check_ties`.
    arbitrary: bool = False
    has_heights: bool = True


def search_parts(table: Table, recipe: Recipe) -> int:
    """Give the number of calls of `Linker.search` that find the table's neighbours.

    That is 0 where the recipe needs none of the whole table, or the search is not worth sharing.
    """
    parts = part_count(table.rows) if recipe.neighbors and not recipe.prototypes else 0
    return parts if parts > 1 else 0


class Linker:
    """Clusters the draws of one table, as `Table.measured_by` gives it. Threads may share it.

    Where a method takes `who`, that names the draw in errors. Where the rows are prototypes,
    `sizes` are their weights.
    """

    def __init__(self, table: Table, sizes: Integers | None = None) -> None:
        self.table, self._sizes = table, sizes
        self._kept: dict[str, tuple[Floats, float]] = {}
        self._searches: dict[tuple[str, int], Search] = {}
        self._keeping, self._latest = threading.Lock(), threading.local()

    def link(self, recipe: Recipe, drawn: Draw, who: str, check_ties: bool = False) -> Linked:
        """Make the tree of the drawn rows."""
        if len(drawn.rows) < 2:
            raise InputError(f"{who} has fewer than two distinct rows: the table is too small.")
        with _reporting_overflow(recipe, who):
            if prototypes := self._prototypes(recipe, drawn, who):
                linker, recipe, whole = _of_centres(prototypes, recipe, drawn.seed)
                linked = Linked(np.empty((0, 4)))
                if len(whole.rows) > 1:
                    linked = linker.link(recipe, whole, f"{who}, as prototypes")
                linked = linked._replace(linkage=expanded(linked.linkage, prototypes.of_row))
            else:
                linked = self._link_rows(recipe, drawn, who, check_ties)
        heights = linked.linkage[:, 2]
        heights[heights <= 0] = 0  # below it by rounding
        linked.linkage.flags.writeable = False
        return linked

    def partitions(
        self, recipe: Recipe, drawn: Draw, settings: Sequence[Any] | Integers, who: str
    ) -> Integers:
        """Label the drawn rows by a flat recipe, at each value of its sweep or else at each level.

        The clusters are numbered from 0 by their first rows.
        """
        values = settings.tolist() if isinstance(settings, np.ndarray) else list(settings)
        with _reporting_overflow(recipe, who):
            if prototypes := self._prototypes(recipe, drawn, who):
                linker, recipe, whole = _of_centres(prototypes, recipe, drawn.seed)
                labels = linker.partitions(recipe, whole, values, who)[:, prototypes.of_row]
            elif own := recipe.user_clusterer:
                rows = drawn.values_of(self.table)
                # Repeated rows can leave fewer prototypes than clusters, and each is then its own.
                labels = np.tile(np.arange(len(rows)), (len(values), 1))
                for at, value in enumerate(values):
                    if recipe.sweep or value < len(rows):
                        labels[at] = own.partition(rows, value, drawn.seed, who)
            else:
                search, neighbors = self._search(recipe, who, drawn), recipe.neighbors or 0
                labels = np.array(leiden(search, drawn.rows, neighbors, values, drawn.seed))
        numbered = [pd.factorize(each)[0] for each in labels]
        return np.array(numbered, np.int64).reshape(len(values), len(drawn.rows))

    def search(self, recipe: Recipe, part: int) -> dict[str, Any]:
        """Find the neighbours of one of the `search_parts` of the table."""
        with _reporting_overflow(recipe, "The table"):
            return self._search(recipe, "The table").part(part)._asdict()

    def use_search(self, recipe: Recipe, read_part: Callable[[int], Mapping[str, Any]]) -> None:
        """Take the table's neighbours from what `search` gave, here or in other processes."""
        if search_parts(self.table, recipe):
            self._search(recipe, "The table").keep(read_part)

    def link_columns(
        self, recipe: Recipe, draws: Integers, seeds: Sequence[int], whos: Sequence[str]
    ) -> list[Floats]:
        """Link all the rows for each draw of the columns. It may round unlike `link`."""
        table, rows = self.table, np.arange(self.table.rows)
        is_plain = not (table.has_gaps or recipe.prototypes or recipe.neighbors)
        if recipe.distance == "correlation" and table.rows <= _ROWS_FOR_MANY_DRAWS and is_plain:
            distances = correlation_distances(np.require(table.values, requirements="W"), draws)
            if np.isfinite(distances).all():  # if not, `link` says why
                each = (Distances(row, table.rows, rows) for row in distances.clip(0))
                return [link_distances(one, recipe.method).linkage for one in each]
        return [
            self.link(recipe, Draw(rows, columns, seed), who).linkage
            for columns, seed, who in zip(draws, seeds, whos, strict=True)
        ]

    def _link_rows(self, recipe: Recipe, drawn: Draw, who: str, check_ties: bool) -> Linked:
        if own := recipe.user_clusterer:
            linkage, has_heights = own.tree(drawn.values_of(self.table), drawn.seed, who)
            return Linked(linkage, False, has_heights)
        if recipe.neighbors:
            search = self._search(recipe, who, drawn)
            linkage, met_tie = paris(search, drawn.rows, recipe.neighbors, who, check_ties)
        else:
            linkage, met_tie = self._merged(recipe, drawn, who)
        if met_tie is None and check_ties:
            backwards = self._merged(recipe, drawn, who, reverse=True).linkage
            met_tie = set(clade_keys(linkage)) != set(clade_keys(backwards, reverse=True))
        return Linked(linkage, bool(met_tie))

    def _search(self, recipe: Recipe, who: str, drawn: Draw | None = None) -> Search:
        """Give the table's search, or a new one for a draw of its columns."""
        assert recipe.distance is not None
        assert recipe.neighbors is not None
        if drawn and drawn.columns is not None:
            return Search(self.table.with_columns(drawn.columns), recipe.distance, who)
        key = recipe.distance, SURPLUS * recipe.neighbors
        with self._keeping:
            if key not in self._searches:
                self._searches[key] = Search(self.table, key[0], who, kept=key[1])
            return self._searches[key]

    def _merged(self, recipe: Recipe, drawn: Draw, who: str, reverse: bool = False) -> Merged:
        """Link by a classical method, with `reverse` from the last row to the first."""
        assert recipe.distance is not None
        if recipe.from_rows:
            values = checked_values(self.table, drawn, recipe.distance, who)
            values = values[::-1].copy() if reverse else values
            merged = link_rows(values, recipe.method, recipe.distance, self._sizes)
        else:
            distances, longest = self._distances(recipe.distance, drawn, who)
            if not longest < _LONGEST.get(recipe.method, np.inf):
                raise FloatingPointError
            distances = distances.reversed() if reverse else distances
            merged = link_distances(distances, recipe.method, self._sizes)
        if not np.isfinite(merged.linkage[:, 2]).all():
            raise FloatingPointError
        return merged

    def _distances(self, distance: str, drawn: Draw, who: str) -> tuple[Distances, float]:
        """Give the draw's distances, and a bound on them that is NaN if one is undefined."""
        n, count = self.table.rows, len(drawn.rows)

        def measure(some: Draw, name: str) -> tuple[Floats, float]:
            values = distances_of(self.table, some, distance, name)
            return values, float(values.max())

        if drawn.columns is None:
            with self._keeping:
                has_room = (len(self._kept) + 1) * n * n <= MOST_ROWS_KEPT**2
                if distance not in self._kept and (has_room or distance == PRECOMPUTED):
                    values, longest = measure(self.table.whole, "The table")
                    values = square_of(values, n).ravel() if n in ROWS_FOR_A_SQUARE else values
                    self._kept[distance] = values, longest
            if kept := self._kept.get(distance):
                return Distances(kept[0], n, drawn.rows), kept[1]
        values, longest = self._once(drawn, distance, lambda: measure(drawn, who))
        return Distances(values, count, np.arange(count)), longest

    def _prototypes(self, recipe: Recipe, drawn: Draw, who: str) -> Prototypes | None:
        count, distance = recipe.prototypes, recipe.distance or "euclidean"
        if count is None or count >= len(drawn.rows):
            return None

        def choose() -> Prototypes:
            values = checked_values(self.table, drawn, distance, who)
            return prototypes_of(as_points(values, distance), count, drawn.seed)

        return self._once(drawn, (count, distance), choose)

    def _once(self, drawn: Draw, key: Any, make: Callable[[], T]) -> T:
        """Let methods that follow each other on one draw share what this thread made for it."""
        latest = vars(self._latest)
        if latest.get("drawn") is not drawn or latest["key"] != key:
            latest.clear()  # first, so that two large matrices are never held
            latest.update(made=make(), drawn=drawn, key=key)
        made: T = latest["made"]
        return made


@contextmanager
def _reporting_overflow(recipe: Recipe, who: str) -> Iterator[None]:
    try:
        yield
    except FloatingPointError:
        kind = recipe.distance or "euclidean"
        raise InputError(f"{who} has {kind} distances that are undefined or overflow.") from None


def _of_centres(prototypes: Prototypes, recipe: Recipe, seed: int) -> tuple[Linker, Recipe, Draw]:
    """Give what clusters the prototypes' centres as a table of their own."""
    count, columns = prototypes.centres.shape
    # The centres of Spearman's distance are means of ranks already.
    distance = "correlation" if recipe.distance == "spearman" else recipe.distance
    recipe = replace(recipe, prototypes=None, distance=distance, from_rows=recipe.method == "ward")
    # A draw that names its columns shares nothing with others, so nothing is kept for them.
    whole = Draw(np.arange(count), np.arange(columns), seed)
    return Linker(Table(prototypes.centres, count), prototypes.sizes), recipe, whole
