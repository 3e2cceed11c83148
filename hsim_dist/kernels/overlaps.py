"""How the clusters of a replicate overlap those of the reference tree, at every level asked for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.compiling import kernel

Labels = NDArray[np.uint16]

NOT_DRAWN = np.iinfo(np.uint16).max
# Sums of Jaccard indices are whole numbers of this unit, so the order of adding cannot change them.
JACCARD_SCALE = 2**42


class Tally(NamedTuple):
    """Sums over replicates, by level and cluster; `kept` is by level and leaf, `drawn` by leaf."""

    jaccard: Integers
    counted: Integers
    dissolved: Integers
    recovered: Integers
    kept: Indices
    drawn: Indices

    def of_levels(self, some: slice) -> "Tally":
        """A view that adds to this tally."""
        return Tally(
            self.jaccard[some],
            self.counted[some],
            self.dissolved[some],
            self.recovered[some],
            self.kept[some],
            self.drawn,
        )

    def mean_jaccard(self) -> Floats:
        """By level and cluster; NaN where no replicate drew any of its leaves."""
        with np.errstate(invalid="ignore"):
            return self.jaccard / JACCARD_SCALE / self.counted

    def leaf_stability(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.kept / self.drawn


def blank_tally(levels: Integers, leaves: int) -> Tally:
    jaccard, counted, dissolved, recovered = np.zeros((4, len(levels), levels[-1]), np.int64)
    kept, drawn = np.zeros((len(levels), leaves), np.uint32), np.zeros(leaves, np.uint32)
    return Tally(jaccard, counted, dissolved, recovered, kept, drawn)


@kernel
def cut_finest(linkage: Floats, rows: Integers, label: Labels, parent: Labels) -> None:
    """Cut a tree on `rows` into `len(parent)` clusters. Cluster c came from `parent[c]` at level
    c + 1, so the two arrays hold every coarser cut too."""
    n = len(rows)
    of_node = np.zeros(2 * n - 1, np.uint16)
    parent[0] = 0
    for step in range(n - 1):
        row = n - 2 - step
        left, right, own = int(linkage[row, 0]), int(linkage[row, 1]), of_node[n + row]
        of_node[left] = of_node[right] = own
        if step + 1 < len(parent):
            of_node[right], parent[step + 1] = step + 1, own
    label[:] = NOT_DRAWN
    for leaf in range(n):
        label[rows[leaf]] = of_node[leaf]


@kernel
def add_overlaps(
    order: Indices,
    membership: Labels,
    levels: Integers,
    label: Labels,
    parent: Labels,
    tally: Tally,
    pairs: Integers,
) -> None:
    """Add one replicate to all of the tally but `drawn`, and put each level's T, P, Q in `pairs`.

    Every reference cluster is a run in `order`. Of equally good matches, the one with the first
    leaf is the best.
    """
    leaves, finest = order[label[order] != NOT_DRAWN], len(parent)
    fine_size, fine_first = np.zeros(finest, np.int64), np.full(finest, len(order), np.int64)
    for leaf in leaves:
        fine_size[label[leaf]] += 1
        fine_first[label[leaf]] = min(fine_first[label[leaf]], leaf)
    coarse, cell = np.empty(finest, np.uint16), np.zeros(finest, np.int64)
    others = np.empty(len(leaves), np.uint16)
    pairs[:] = 0
    for level, k in enumerate(levels):
        size, first = fine_size.copy(), fine_first.copy()
        for fine in range(finest):
            coarse[fine] = fine if fine < k else coarse[parent[fine]]
            if fine >= k:
                size[coarse[fine]] += size[fine]
                first[coarse[fine]] = min(first[coarse[fine]], first[fine])
        for other in range(k):
            pairs[level, 2] += size[other] * (size[other] - 1) // 2
        start = 0
        for stop in range(1, len(leaves) + 1):
            cluster = membership[level, leaves[start]]
            others[stop - 1] = coarse[label[leaves[stop - 1]]]
            if stop < len(leaves) and membership[level, leaves[stop]] == cluster:
                continue
            best, shared, union, together = _best_match(others[start:stop], size, first, cell)
            for place in range(start, stop):
                tally.kept[level, leaves[place]] += others[place] == best
            tally.jaccard[level, cluster] += round(shared / union * JACCARD_SCALE)
            tally.counted[level, cluster] += 1
            tally.dissolved[level, cluster] += 2 * shared <= union
            tally.recovered[level, cluster] += 4 * shared > 3 * union
            pairs[level, 0] += together
            pairs[level, 1] += (stop - start) * (stop - start - 1) // 2
            start = stop


@kernel
def _best_match(
    others: Labels, size: Integers, first: Integers, cell: Integers
) -> tuple[int, int, int, int]:
    """Given the replicate's cluster of each leaf of one reference cluster: its best match, their
    intersection and union, and the pairs that stay together. `cell` is zeros, and is left so."""
    for other in others:
        cell[other] += 1
    best, shared, union, together = 0, 0, 1, 0
    for other in others:
        count = cell[other]
        if count:
            either = len(others) + size[other] - count
            lead = count * union - shared * either
            if lead > 0 or (lead == 0 and first[other] < first[best]):
                best = int(other)
                shared, union = count, either
            together += count * (count - 1) // 2
            cell[other] = 0
    return best, shared, union, together
