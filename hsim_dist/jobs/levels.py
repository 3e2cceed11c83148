"""Where compare and score cut their trees, what they record of the cuts, and what scoring costs.

Trees are cut either at levels or at one height. For a height, None stands for the levels.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.kernels.forest import Forest
from hsim_dist.kernels.linkage import tied_and_largest
from hsim_dist.kernels.matching import lockstep
from hsim_dist.limits import format_duration
from hsim_dist.metrics.blocks import forest_above, forest_down_to
from hsim_dist.metrics.caveats import traits_of, warn_of_traits, with_origins
from hsim_dist.metrics.counts import prefers_dense
from hsim_dist.metrics.definitions import LEVEL_METRICS, Scale
from hsim_dist.store.chunks import Array, Record
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.tree import NO_HEIGHTS, RANKS

# The compressed size of scores over their raw size, on the cautious side.
DISK_SHARE = 0.7
# The time to read, check and unfold a tree.
TREE_SECONDS_PER_LEAF = 30e-9
# The clusters of a cut at a height are not known beforehand, so estimates assume this many.
_USUAL_CLUSTERS = 50
_OUT_OF_PROPORTION, _WORTH_A_WARNING_SECONDS = 10, 60


def height_for(catalogs: Sequence[Catalog], chosen: Any) -> float | None:
    """Settle the height at which a job cuts its trees, from its options `height` and `levels`."""
    has_levels = "levels" in chosen.model_fields_set
    if chosen.height is None:
        are_partitions = all(set(c.attrs.get(RANKS, [None])) == {1} for c in catalogs)
        return 0.0 if are_partitions and not has_levels else None
    if has_levels and chosen.levels != type(chosen).model_fields["levels"].default:
        raise InputError("Give either `levels` or `height`: a tree has one cut at a height.")
    for catalog in catalogs:
        if (lacking := catalog.marked(NO_HEIGHTS)).any():
            name = catalog.names[int(lacking.argmax())]
            raise InputError(
                f"`height` needs trees with heights, and {name!r} has none. Give the heights "
                "(scikit-learn: compute_distances=True), or use `levels`."
            )
    return float(chosen.height)


class Source(NamedTuple):
    """The trees that a task reads, and which of them were made from labels."""

    trees: Selection
    from_labels: Flags


def source_of(catalog: Catalog, positions: slice | Integers) -> Source:
    """Choose some trees of an ensemble for a task."""
    if isinstance(positions, slice):
        trees = catalog.select(positions.start, positions.stop)
    else:
        trees = catalog.pick(positions)
    if (ranks := catalog.attrs.get(RANKS)) is None:
        return Source(trees, np.zeros(len(trees), bool))
    chosen = ranks[positions] if isinstance(positions, slice) else [ranks[at] for at in positions]
    return Source(trees, np.array([count is not None for count in chosen]))


class Cuts:
    """Some trees as they are read, with the facts of their cuts by tree and level."""

    def __init__(self, source: Source, levels: Integers | None, height: float | None) -> None:
        self.block = block = source.trees.block()
        self._levels, self._forest = levels, None
        # Labels say nothing of the levels between their ranks, so those get no score.
        self.arbitrary: Flags | None = None
        if height is None:
            assert levels is not None
            tied, largest = tied_and_largest(block.offsets, block.heights, block.counts, levels)
            self.facts: list[NDArray[Any]] = [tied, largest]
            if tied[source.from_labels].any():
                self.arbitrary = tied & source.from_labels[:, None]
        else:
            self._forest = forest = forest_above(block, height)
            borders = np.column_stack([np.sort(forest.middle), forest.sizes])
            largest = np.diff(borders, prepend=0).max(axis=1) / forest.sizes
            self.facts = [forest.cluster_counts()[:, None], largest[:, None]]

    def forest(self) -> Forest:
        """Unfold the trees as far as their deepest cut."""
        if self._levels is not None:
            return forest_down_to(self.block, int(self._levels[-1]))
        assert self._forest is not None
        return self._forest

    def write_facts(self, workspace: Workspace, arrays: Sequence[Array], band: int) -> None:
        """Write a band's chunk of each of the `fact_arrays`."""
        for array, values in zip(arrays, self.facts, strict=True):
            write_by_tree(workspace, array, band, values)

    def caveats(self, metrics: Iterable[str]) -> Record:
        """Give the entries of a receipt that `warn_of_caveats` reads."""
        found = {"quirks": traits_of(self.block, metrics).tolist()}
        if self.arbitrary is not None and not LEVEL_METRICS.keys().isdisjoint(metrics):
            found["first_arbitrary"] = int(self.arbitrary.any(axis=1).argmax())
        return found


def warn_of_caveats(
    metrics: Sequence[str],
    sides: Iterable[tuple[Catalog, Integers, Iterable[Record]]],
    undefined: Sequence[str],
) -> None:
    """Warn of what a job's tasks found amiss in the trees.

    Each side is an ensemble, the positions of the trees that were read, and the receipts of the
    tasks that read them, in that order. A receipt without traits gives the number of its `trees`.
    """
    names: list[str] = []
    traits, arbitrary = [], []
    for catalog, positions, receipts in sides:
        found: list[int] = []
        for receipt in receipts:
            if (first := receipt.get("first_arbitrary")) is not None:
                arbitrary.append(catalog.names[positions[len(found) + first]])
            found += receipt.get("quirks") or [0] * receipt["trees"]
        of_all = np.zeros(len(catalog), np.int64)
        of_all[positions] = found
        traits.append(with_origins(of_all, catalog.attrs, catalog.lacks_polytomies)[positions])
        names += [catalog.names[position] for position in positions.tolist()]
    if arbitrary:
        warn(
            f"A tree that was made from labels, such as {arbitrary[0]!r}, can be cut only into the "
            "groups of its labels. Its scores at other levels would be arbitrary, and are NaN. Use "
            "`height` for those groups: 0 for a partition or the finest rank, 1 for the next."
        )
    warn_of_traits(metrics, names, np.concatenate(traits), undefined)


class TreeAxis(NamedTuple):
    """A result's dimension of trees, which has a chunk for each band."""

    name: str
    trees: int
    band: int

    def array(self, name: str, levels: int | None, dtype: str, attrs: dict[str, Any]) -> Array:
        """Declare a value for each tree at each of so many levels, or with None just one."""
        if levels is None:
            return Array(name, (self.name,), (self.trees,), (self.band,), dtype, attrs=attrs)
        shape, chunks = (levels, self.trees), (levels, self.band)
        return Array(name, ("k", self.name), shape, chunks, dtype, True, attrs=attrs)

    def fact_arrays(self, levels: int | None, dtype: str, suffix: str = "") -> list[Array]:
        """Declare the arrays for `Cuts.facts`."""
        if levels is None:
            name, kind, meaning = "clusters", "int32", "clusters at the height"
        else:
            name, kind, meaning = "tied", "bool", "whether tied heights make the cut arbitrary"
        share = Scale("share of the leaves in the largest cluster").attributes()
        return [
            self.array(f"{name}{suffix}", levels, kind, {"long_name": meaning}),
            self.array(f"largest_cluster{suffix}", levels, dtype, share),
        ]


def write_by_tree(workspace: Workspace, array: Array, band: int, values: NDArray[Any]) -> None:
    """Write a band's chunk of an array along a `TreeAxis`, from a row for each tree."""
    if array.first_axis_last:
        workspace.write(array, (0, band), values)
    else:
        workspace.write(array, (band,), values.reshape(-1))


def level_seconds(
    metrics: Iterable[str], leaves: int, levels: Integers | None, in_blocks: bool = True
) -> float:
    """Estimate the time for one pair by the per-level metrics among these, to a factor of three.

    `in_blocks` is for many trees against many, since other pairs cannot fill the vector lanes.
    """
    by_level = [LEVEL_METRICS[name] for name in metrics if name in LEVEL_METRICS]
    if not by_level:
        return 0
    k, count = (_USUAL_CLUSTERS, 1) if levels is None else (int(levels[-1]), len(levels))
    passes = 1 if all(metric.only_leaf_pairs for metric in by_level) else 2
    if in_blocks and prefers_dense(k, leaves):
        counting = passes * (0.25e-9 * leaves + 0.6e-9 * k * k)
    elif in_blocks and leaves <= lockstep.MAX_LEAVES:
        counting = passes * 1e-9 * leaves * math.log2(k + 1)
    else:
        counting = 4e-9 * leaves * math.log2(k + 1)
    return 0.3e-6 + counting + sum(7e-9 * count + m.seconds_per_step * k for m in by_level)


def warn_if_out_of_proportion(
    metrics: Iterable[str], leaves: int, levels: Integers | None, pairs: int
) -> None:
    """Warn of a metric that takes long, and many times as long as the adjusted Rand index."""
    base = level_seconds(["adjusted_rand"], leaves, levels)
    for name in [] if levels is None else metrics:
        seconds = level_seconds([name], leaves, levels)
        if seconds > _OUT_OF_PROPORTION * base and seconds * pairs > _WORTH_A_WARNING_SECONDS:
            warn(
                f"{name} will take about {format_duration(seconds * pairs)} of CPU time, "
                f"{seconds / base:,.0f} times as long as adjusted_rand. Fewer levels cost less."
            )
