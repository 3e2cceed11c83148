"""The variables that describe each tree's own cuts: `tied` and `largest_cluster`."""

from collections.abc import Sequence

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.splits import Splits, splits_of
from hsim_dist.store.chunks import Array
from hsim_dist.store.ensemble import Selection
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import largest_cluster_share, tied_cuts


def curves_array(
    name: str, dimension: str, levels: int, trees: int, band: int, dtype: str
) -> Array:
    """A value for each level and tree, in a chunk for each band of trees."""
    return Array(name, ("k", dimension), (levels, trees), (levels, band), dtype, True)


def cut_fact_arrays(
    dimension: str, suffix: str, levels: int, trees: int, band: int, dtype: str
) -> list[Array]:
    return [
        curves_array(f"tied{suffix}", dimension, levels, trees, band, "bool"),
        curves_array(f"largest_cluster{suffix}", dimension, levels, trees, band, dtype),
    ]


def splits_and_heights(trees: Selection) -> list[tuple[Splits, Floats]]:
    """Each tree's splits, on the ensemble's numbering of the leaves, and its heights by row."""
    read = []
    for linkage, leaves in trees.read():
        splits = splits_of(linkage)
        read.append((splits._replace(order=leaves[splits.order]), linkage[:, 2].copy()))
    return read


def write_cut_facts(
    workspace: Workspace,
    arrays: Sequence[Array],
    band: int,
    trees: Sequence[tuple[Splits, Floats]],
    levels: Integers,
) -> None:
    tied = np.array([tied_cuts(heights, levels) for _, heights in trees])
    largest = np.array([largest_cluster_share(splits, levels) for splits, _ in trees])
    for array, block in zip(arrays, (tied, largest), strict=True):
        workspace.write(array, (0, band), block)
