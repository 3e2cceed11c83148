"""The tree of any replicate of a table, with as little work as replicates allow.

Resampling rows changes no distance, so the table's distances are computed once, and each replicate
reads its own among them. The trees are the very ones that fresh distances would give.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering import linking
from hsim_dist.clustering.distances import (
    PRECOMPUTED,
    as_points,
    distances_of,
    refuse_undefined_rows,
)
from hsim_dist.clustering.linking import (
    Distances,
    Merged,
    link_distances,
    link_rows,
    link_rows_in_fastcluster,
)
from hsim_dist.clustering.recipes import MOST_ROWS_KEPT, Recipe
from hsim_dist.clustering.table import Draw, Table
from hsim_dist.clustering.ward import Prototypes, prototypes_of
from hsim_dist.errors import InputError
from hsim_dist.kernels.clustering.distances import correlation_distances, fill_square
from hsim_dist.kernels.compiling import read_only
from hsim_dist.trees.tree import NO_HEIGHTS, is_marked

T = TypeVar("T")

# Up to this many rows, a call for each draw of the columns costs more than its distances.
_ROWS_FOR_MANY_DRAWS = 32
# Fewer distances stay in the cache anyway, and more are not worth twice the memory.
_ROWS_FOR_A_SQUARE = range(500, 4000)
# Ward's formula squares distances and multiplies them by sizes.
_LONGEST = {"ward": 1e140}


class Linked(NamedTuple):
    """The leaves of `linkage` are the drawn rows, in their order."""

    linkage: Floats
    # Whether ties in the distances made the tree arbitrary. Sure only with `check_ties`.
    arbitrary: bool = False
    has_heights: bool = True


class _Measured(NamedTuple):
    values: Floats
    longest: float


class Linker:
    """Clusters the draws of one table, as `Table.measured_by` gives it. Threads may share it.

    Where a method takes `who`, that names the draw in errors.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self._kept: dict[str, _Measured] = {}
        self._keeping, self._latest = threading.Lock(), threading.local()

    def link(self, recipe: Recipe, drawn: Draw, who: str, check_ties: bool = False) -> Linked:
        if len(drawn.rows) < 2:
            raise InputError(f"{who} has fewer than two distinct rows: the table is too small.")
        try:
            prototypes = self._prototypes(recipe, drawn, who)
            if prototypes:
                linked = _link_centres(prototypes, recipe, drawn.seed, who)
                linked = linked._replace(linkage=prototypes.expanded(linked.linkage))
            elif recipe.user_clusterer:
                tree = recipe.user_clusterer.tree(drawn.values_of(self.table), drawn.seed, who)
                linked = Linked(tree.linkage.copy(), False, not is_marked(tree.attrs, NO_HEIGHTS))
            else:
                linked = self._link_built_in(recipe, drawn, who, check_ties)
        except FloatingPointError:
            raise InputError(
                f"{who} has {recipe.distance or 'euclidean'} distances that are undefined or "
                "overflow."
            ) from None
        heights = linked.linkage[:, 2]
        heights[heights <= 0] = 0  # below it by rounding
        linked.linkage.flags.writeable = False
        return linked

    def partitions(self, recipe: Recipe, drawn: Draw, levels: Integers, who: str) -> Integers:
        """For a flat recipe: the cluster of each drawn row at each level."""
        assert recipe.user_clusterer is not None
        prototypes = self._prototypes(recipe, drawn, who)
        rows = prototypes.centres if prototypes else drawn.values_of(self.table)
        labels = np.tile(np.arange(len(rows)), (len(levels), 1))
        for place, level in enumerate(levels.tolist()):
            if level < len(rows):  # repeated rows can leave fewer prototypes than clusters
                labels[place] = recipe.user_clusterer.partition(rows, level, drawn.seed, who)
        return labels[:, prototypes.of_row] if prototypes else labels

    def link_columns(
        self, recipe: Recipe, draws: Integers, seeds: Sequence[int], whos: Sequence[str]
    ) -> list[Floats]:
        """A linkage of all the rows for each draw of the columns. It may round unlike `link`."""
        table, rows = self.table, np.arange(self.table.rows)
        is_small = table.rows <= _ROWS_FOR_MANY_DRAWS and not recipe.prototypes
        if recipe.distance == "correlation" and is_small and not table.has_gaps:
            distances = correlation_distances(np.require(table.values, requirements="W"), draws)
            if np.isfinite(distances).all():  # if not, `link` says why
                each = (Distances(row, table.rows, rows) for row in distances.clip(0))
                return [link_distances(one, recipe.method).linkage for one in each]
        return [
            self.link(recipe, Draw(rows, columns, seed), who).linkage
            for columns, seed, who in zip(draws, seeds, whos, strict=True)
        ]

    def distances(self, distance: str, drawn: Draw, who: str) -> Floats:
        """Condensed, and not to be changed. Unless it is kept, the table is not measured whole."""
        if drawn.columns is None and (distance in self._kept or distance == PRECOMPUTED):
            return self._distances(distance, drawn, who)[0].gathered()
        return distances_of(self.table, drawn, distance, who)

    def _link_built_in(self, recipe: Recipe, drawn: Draw, who: str, check_ties: bool) -> Linked:
        linkage, met_tie = self._merged(recipe, drawn, who)
        if met_tie is None and check_ties:
            met_tie = linking.differ(linkage, self._merged(recipe, drawn, who, True).linkage)
        return Linked(linkage, bool(met_tie))

    def _merged(self, recipe: Recipe, drawn: Draw, who: str, reverse: bool = False) -> Merged:
        """With `reverse`, of the rows from last to first."""
        assert recipe.distance is not None
        if recipe.from_rows:
            values = drawn.values_of(self.table)
            refuse_undefined_rows(self.table, drawn, values, recipe.distance, who)
            link = link_rows_in_fastcluster if recipe.in_format_1 else link_rows
            merged = link(
                values[::-1].copy() if reverse else values, recipe.method, recipe.distance
            )
        else:
            distances, longest = self._distances(recipe.distance, drawn, who)
            if not longest < _LONGEST.get(recipe.method, np.inf):
                raise FloatingPointError
            merged = link_distances(distances.reversed() if reverse else distances, recipe.method)
        if not np.isfinite(merged.linkage[:, 2]).all():
            raise FloatingPointError
        return merged

    def _distances(self, distance: str, drawn: Draw, who: str) -> tuple[Distances, float]:
        """The draw's distances, and a bound on them that is NaN if one is undefined."""
        if drawn.columns is None and (kept := self._of_whole_table(distance)):
            return Distances(kept.values, self.table.rows, drawn.rows), kept.longest
        own = self._once(drawn, distance, lambda: self._measure(distance, drawn, who))
        return Distances(own.values, len(drawn.rows), np.arange(len(drawn.rows))), own.longest

    def _of_whole_table(self, distance: str) -> _Measured | None:
        """None where there is no room to keep them."""
        n = self.table.rows
        with self._keeping:
            has_room = (len(self._kept) + 1) * n * n <= MOST_ROWS_KEPT**2
            if distance not in self._kept and (has_room or distance == PRECOMPUTED):
                measured = self._measure(distance, Draw(np.arange(n), None, 0), "The table")
                if n in _ROWS_FOR_A_SQUARE:
                    fill_square(read_only(measured.values), square := np.empty((n, n)))
                    measured = measured._replace(values=square.ravel())
                self._kept[distance] = measured
            return self._kept.get(distance)

    def _measure(self, distance: str, drawn: Draw, who: str) -> _Measured:
        is_given = distance == PRECOMPUTED
        values = self.table.values if is_given else distances_of(self.table, drawn, distance, who)
        return _Measured(values, float(values.max()))

    def _prototypes(self, recipe: Recipe, drawn: Draw, who: str) -> Prototypes | None:
        count, distance = recipe.prototypes, recipe.distance or "euclidean"
        if count is None or count >= len(drawn.rows):
            return None

        def choose() -> Prototypes:
            values = drawn.values_of(self.table)
            refuse_undefined_rows(self.table, drawn, values, distance, who)
            return prototypes_of(as_points(values, distance), count, drawn.seed)

        return self._once(drawn, (count, distance), choose)

    def _once(self, drawn: Draw, key: Any, make: Callable[[], T]) -> T:
        """Methods that follow each other on one draw share what this thread last made for it."""
        latest = vars(self._latest)
        if latest.get("drawn") is not drawn or latest["key"] != key:
            latest.clear()  # first, so that two large matrices are never held
            latest.update(made=make(), drawn=drawn, key=key)
        made: T = latest["made"]
        return made


def _link_centres(prototypes: Prototypes, recipe: Recipe, seed: int, who: str) -> Linked:
    centres, count = prototypes.centres, len(prototypes.centres)
    if count == 1:
        return Linked(np.empty((0, 4)))
    if recipe.user_clusterer:
        tree = recipe.user_clusterer.tree(centres, seed, who)
        return Linked(tree.linkage, False, not is_marked(tree.attrs, NO_HEIGHTS))
    if recipe.method == "ward":
        merged = link_rows(centres, "ward", "euclidean", prototypes.sizes)
    else:
        # The centres of Spearman's distance are means of ranks already.
        distance = "correlation" if recipe.distance == "spearman" else str(recipe.distance)
        whole = Draw(np.arange(count), None, seed)
        condensed = distances_of(Table(centres, count), whole, distance, f"{who}, as prototypes")
        if not condensed.max() < np.inf:
            raise FloatingPointError
        distances = Distances(condensed, count, whole.rows)
        merged = link_distances(distances, recipe.method, prototypes.sizes)
    return Linked(merged.linkage, bool(merged.met_tie))
