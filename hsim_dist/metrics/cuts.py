"""The counts that cost work at every level asked for: those behind `ami` and `accuracy`.

Trees are as `on_shared_leaves` returns them, and levels ascend.
"""

import numpy as np

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.importing import IMPORTING
from hsim_dist.kernels.assignment import clusters_and_parents, coarsen, renumber, settle
from hsim_dist.kernels.expected_information import expected_xlogx_by_level
from hsim_dist.kernels.splits import Splits

_LARGEST_DENSE_TABLE = 150 * 150  # about where the sparse solver becomes the faster


def expected_joint_xlogx(a: Splits, b: Splits, levels: Integers) -> Floats:
    """The mean of Σ m log m over the cells when leaves are shuffled (Vinh and others 2010)."""
    return expected_xlogx_by_level(
        len(a.order), a.low, a.middle, a.high, b.low, b.middle, b.high, np.array(levels, np.int64)
    )


def best_matching(a: Splits, b: Splits, levels: Integers) -> Integers:
    """The number of leaves on the best one-to-one matching of clusters."""
    matched = np.empty(len(levels), np.int64)
    if not len(levels):
        return matched
    row, parent_a = clusters_and_parents(a.order, a.low, a.middle, int(levels[-1]))
    column, parent_b = clusters_and_parents(b.order, b.low, b.middle, int(levels[-1]))
    count = np.ones(len(row), np.uint32)
    for index in reversed(range(len(levels))):
        k = int(levels[index])
        cells = coarsen(row, column, count, parent_a, parent_b, k)
        row, column, count = row[:cells], column[:cells], count[:cells]
        parent_a, parent_b = parent_a[:k], parent_b[:k]
        matched[index] = _match(row.copy(), column.copy(), count.copy(), k)
    return matched


def expected_joint_seconds(leaves: int, levels: Integers) -> float:
    """Rough time for one pair of Ward-like trees on one core, at all these levels together."""
    k = np.asarray(levels, np.float64)
    sizes = np.minimum(k, 2 * leaves / k)  # distinct cluster sizes on each side
    new_sizes = np.minimum(sizes, 4 * np.diff(k, prepend=0) * sizes / k)
    overlaps = 10 + 15 * np.sqrt(leaves) / k  # those of one cell that are not negligible
    per_level = 4e-8 + 1e-9 * sizes**2 + 2e-9 * sizes * new_sizes * overlaps
    return float(1e-5 + 7e-9 * leaves + 4e-8 * k.max(initial=0) + per_level.sum())


def best_matching_seconds(leaves: int, levels: Integers) -> float:
    """Rough time for one pair of Ward-like trees on one core, at all these levels together."""
    k = np.asarray(levels, np.float64)
    cells = np.minimum(leaves, 5 * k)
    unsettled = np.where(k < leaves / 2, k * (1 - k / leaves), 0)  # clusters left to the solver
    solver = np.where(unsettled**2 > _LARGEST_DENSE_TABLE, 3e-4, 0) + 1.5e-9 * unsettled**2
    return float(5e-9 * leaves + (1e-5 + 3e-8 * cells + solver).sum())


def _match(row: Indices, column: Indices, count: Indices, k: int) -> int:
    settled, cells = settle(row, column, count, k)
    if not cells:
        return settled
    row, column, count = row[:cells], column[:cells], count[:cells]
    rows, columns = renumber(row, k), renumber(column, k)
    solve = _solve_dense if rows * columns <= _LARGEST_DENSE_TABLE else _solve_sparse
    return settled + solve(row, column, count, rows, columns)


def _solve_dense(row: Indices, column: Indices, count: Indices, rows: int, columns: int) -> int:
    with IMPORTING:
        from scipy.optimize import linear_sum_assignment  # slow to load, and often not needed

    table = np.zeros((rows, columns))
    table[row, column] = count
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def _solve_sparse(row: Indices, column: Indices, count: Indices, rows: int, columns: int) -> int:
    with IMPORTING:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # The solver matches every row and takes 0 for no edge. So each row gets a spare column, to
    # stay unmatched in, and every weight is one more than its count.
    spare = np.arange(rows, dtype=np.int32)
    weight = np.concatenate([count + 1.0, np.ones(rows)])
    ends = (
        np.concatenate([row.view(np.int32), spare]),
        np.concatenate([column.view(np.int32), columns + spare]),
    )
    graph = csr_array((weight, ends), shape=(rows, columns + rows))
    return int(graph[min_weight_full_bipartite_matching(graph, maximize=True)].sum()) - rows
