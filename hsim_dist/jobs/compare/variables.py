"""The variables of a comparison, and the chunks that they are stored in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hsim_dist.jobs.compare.tiling import Tiling
from hsim_dist.jobs.cut_facts import curves_array, cut_fact_arrays
from hsim_dist.jobs.inputs import tree_coordinates
from hsim_dist.metrics.definitions import METRICS, TREE_METRICS
from hsim_dist.store.chunks import Array, scaled_dtype
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.metadata import Variable

DIMENSIONS = ("tree_a", "tree_b")


def matrix(tiling: Tiling, name: str) -> Array:
    metric, dtype, digits = METRICS[name], tiling.dtype, tiling.digits
    attrs = metric.attributes()
    if digits is not None:
        # By the CF conventions, a plain valid_range would be in the stored integers' units.
        attrs = {key.replace("valid_", "unpacked_valid_"): value for key, value in attrs.items()}
        if name in TREE_METRICS and TREE_METRICS[name].counts_clades:
            digits = 0
        dtype = scaled_dtype(digits, max(-metric.lowest, metric.highest))
    array = Array(name, DIMENSIONS, tiling.trees, tiling.shape, dtype, digits=digits, attrs=attrs)
    if metric.whole_tree:
        return array
    most = max(
        tiling.chunk_bytes // (tiling.shape[0] * tiling.shape[1] * np.dtype(dtype).itemsize), 4
    )
    depth = -(-tiling.level_count // -(-tiling.level_count // most))
    return replace(
        array,
        dimensions=("k", *DIMENSIONS),
        shape=(tiling.level_count, *tiling.trees),
        chunks=(depth, *tiling.shape),
        first_axis_last=True,
    )


def shared_leaves(tiling: Tiling) -> Array:
    attrs = {"long_name": "leaves that both trees have"}
    return Array("shared_leaves", DIMENSIONS, tiling.trees, tiling.shape, "int32", attrs=attrs)


def tree_mean(tiling: Tiling, metric: str) -> Array:
    name, trees, band = f"{metric}_tree_mean", tiling.trees[0], tiling.shape[0]
    if METRICS[metric].whole_tree:
        array = Array(name, DIMENSIONS[:1], (trees,), (band,), "float64")
    else:
        array = curves_array(name, DIMENSIONS[0], tiling.level_count, trees, band, "float64")
    return replace(array, attrs=METRICS[metric].attributes("mean {} of each tree"))


def cut_facts(tiling: Tiling, side: int) -> list[Array]:
    shape = tiling.level_count, tiling.trees[side], tiling.shape[side]
    return cut_fact_arrays(DIMENSIONS[side], "_b" if side else "", *shape, tiling.dtype)


def all_arrays(tiling: Tiling) -> list[Array]:
    """Those that tasks write."""
    arrays = [] if tiling.summary_only else [matrix(tiling, name) for name in tiling.metrics]
    if tiling.with_shared_leaves:
        arrays.append(shared_leaves(tiling))
    arrays += [tree_mean(tiling, name) for name in tiling.metrics]
    return arrays + [array for side in tiling.sides for array in cut_facts(tiling, side)]


def coordinates_of_trees(catalogs: Sequence[Catalog]) -> dict[str, Variable]:
    """The names and attributes of the trees on both sides."""
    taken = [f"{name}{ending}" for name in METRICS for ending in ("", "_summary", "_tree_mean")]
    taken += [*DIMENSIONS, "k", "statistic", "shared_leaves"]
    taken += ["tied", "tied_b", "largest_cluster", "largest_cluster_b"]
    first = tree_coordinates(catalogs[0], DIMENSIONS[0], taken)
    return first | tree_coordinates(catalogs[-1], DIMENSIONS[1], [*taken, *first], "_b")
