"""The cells of the matching matrix level by level, cut down to what an assignment solver needs.

Cells are three arrays: row, column and count. Those of one row lie together.
"""

import numpy as np

from hsim_dist.arrays import Indices
from hsim_dist.kernels.compiling import kernel


@kernel
def clusters_and_parents(
    order: Indices, low: Indices, middle: Indices, k: int
) -> tuple[Indices, Indices]:
    """The cluster of each leaf at level k, and the cluster that each one split from."""
    cluster, parent = np.zeros(len(order), np.uint32), np.zeros(k, np.uint32)
    for step in range(k - 1):
        if low[step] < middle[step]:
            parent[step + 1] = cluster[order[low[step]]]
        for place in range(low[step], middle[step]):
            cluster[order[place]] = step + 1
    return cluster, parent


@kernel
def coarsen(
    row: Indices, column: Indices, count: Indices, parent_a: Indices, parent_b: Indices, k: int
) -> int:
    """Merge the cells of level `len(parent_a)` into those of level k, in place. Their number."""
    into_a, into_b = np.empty(len(parent_a), np.uint32), np.empty(len(parent_a), np.uint32)
    for cluster in range(k):
        into_a[cluster] = into_b[cluster] = cluster
    for cluster in range(k, len(parent_a)):
        into_a[cluster], into_b[cluster] = into_a[parent_a[cluster]], into_b[parent_b[cluster]]
    last_row, last_cell = np.full(k, k, np.uint32), np.empty(k, np.uint32)  # of each column
    cells = 0
    for cell in range(len(row)):
        i, j = into_a[row[cell]], into_b[column[cell]]
        if last_row[j] == i:
            count[last_cell[j]] += count[cell]
        else:
            row[cells], column[cells], count[cells] = i, j, count[cell]
            last_row[j], last_cell[j] = i, cells
            cells += 1
    return cells


@kernel
def settle(row: Indices, column: Indices, count: Indices, k: int) -> tuple[int, int]:
    """Take out, in place, what the best matching is sure to gain. That gain, and the cells left.

    Where a row's largest cell leads its next by d, some optimal dual solution prices that cell's
    column at d or more. So taking d from all the column's cells lowers the optimum by exactly d.
    Columns are treated likewise, in turn, for as long as it pays.
    """
    lead, runner_up = np.empty(k, np.int64), np.empty(k, np.int64)
    price = np.empty(k, np.int64)
    gain, cells, idle_turns = 0, len(row), 0
    while cells and idle_turns < 2:
        for cell in range(cells):
            lead[row[cell]] = runner_up[row[cell]] = price[column[cell]] = 0
        for cell in range(cells):
            i, leaves = row[cell], np.int64(count[cell])
            runner_up[i] = max(runner_up[i], min(lead[i], leaves))
            lead[i] = max(lead[i], leaves)
        for cell in range(cells):
            j = column[cell]
            rise = max(np.int64(count[cell]) - runner_up[row[cell]] - price[j], 0)
            price[j] += rise
            gain += rise
        left = 0
        for cell in range(cells):
            rest = np.int64(count[cell]) - price[column[cell]]
            row[left], column[left], count[left] = row[cell], column[cell], rest
            left += rest > 0
        idle_turns = idle_turns + 1 if 64 * (cells - left) < cells else 0
        cells, row, column = left, column, row
    return gain, cells


@kernel
def renumber(cluster: Indices, k: int) -> int:
    """Number the clusters that occur from 0, in order of appearance and in place. How many."""
    number, found = np.full(k, k, np.uint32), 0
    for cell in range(len(cluster)):
        if number[cluster[cell]] == k:
            number[cluster[cell]] = found
            found += 1
        cluster[cell] = number[cluster[cell]]
    return found
