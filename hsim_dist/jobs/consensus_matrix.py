"""The variable `consensus_matrix`, which a consensus and a stability study both write."""

from hsim_dist.arrays import Floats
from hsim_dist.store.chunks import Array
from hsim_dist.store.workspace import Workspace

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
