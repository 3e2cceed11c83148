"""The variables about cuts that several jobs write."""

from collections.abc import Sequence
from dataclasses import replace

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.linkage import tied_and_largest
from hsim_dist.metrics.definitions import Scale
from hsim_dist.store.chunks import Array
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.block import TreeBlock

# A cut is lopsided when one cluster holds at least this share of the leaves.
LOPSIDED = 0.9


def curves_array(
    name: str, dimension: str, levels: int, trees: int, band: int, dtype: str
) -> Array:
    """A value for each level and tree, in a chunk for each band of trees."""
    return Array(name, ("k", dimension), (levels, trees), (levels, band), dtype, True)


def cut_fact_arrays(
    dimension: str, suffix: str, levels: int, trees: int, band: int, dtype: str
) -> list[Array]:
    tied = curves_array(f"tied{suffix}", dimension, levels, trees, band, "bool")
    largest = curves_array(f"largest_cluster{suffix}", dimension, levels, trees, band, dtype)
    return [
        replace(tied, attrs={"long_name": "whether tied heights make the cut arbitrary"}),
        replace(largest, attrs=Scale("share of the leaves in the largest cluster").attributes()),
    ]


def cut_facts(trees: TreeBlock, levels: Integers) -> tuple[Flags, Floats]:
    return tied_and_largest(trees.offsets, trees.heights, trees.counts, levels)


def write_cut_facts(
    workspace: Workspace, arrays: Sequence[Array], band: int, trees: TreeBlock, levels: Integers
) -> None:
    for array, block in zip(arrays, cut_facts(trees, levels), strict=True):
        workspace.write(array, (0, band), block)


# With more leaves than this, a result has no matrix.
MATRIX_LEAVES = 5000
_CHUNK_ROWS = 512


def matrix_array(levels: int, leaves: int) -> Array:
    shape, chunks = (levels, leaves, leaves), (1, min(_CHUNK_ROWS, leaves), leaves)
    return Array("consensus_matrix", ("k", "leaf_a", "leaf_b"), shape, chunks, "float32")


def write_matrix(workspace: Workspace, array: Array, place: int, matrix: Floats) -> None:
    """Write the matrix of the level that has this place among the result's levels."""
    rows = array.chunks[1]
    for number, first in enumerate(range(0, len(matrix), rows)):
        workspace.write(array, (place, number, 0), matrix[None, first : first + rows])
