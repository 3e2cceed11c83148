"""How the clusters of a replicate overlap those of the reference, at every level in one pass."""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel
from hsim_dist.kernels.consensus.cuts import NOT_DRAWN, Labels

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

    def mean_jaccard(self) -> Floats:
        """Return the mean by level and cluster, or NaN where no replicate drew the cluster."""
        with np.errstate(invalid="ignore"):
            return self.jaccard / JACCARD_SCALE / self.counted

    def leaf_stability(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.kept / self.drawn


def blank_tally(levels: int, clusters: int, leaves: int) -> Tally:
    jaccard, counted, dissolved, recovered = np.zeros((4, levels, clusters), np.int64)
    kept, drawn = np.zeros((levels, leaves), np.uint32), np.zeros(leaves, np.uint32)
    return Tally(jaccard, counted, dissolved, recovered, kept, drawn)


def add_overlaps(
    order: Indices,
    membership: Labels,
    first_level: int,
    counts: Integers,
    label: Labels,
    parent: Labels,
    tally: Tally,
    pairs: Integers,
) -> None:
    """Add a replicate's nested cuts to all of the tally but `drawn`.

    `label` and `parent` are as `cut_finest` fills them. The cuts have `counts` clusters, and are
    held against the rows of `membership` from `first_level` on, whose clusters are runs in `order`.
    Each level's row of `pairs` gains the pairs that are together in both, in the reference and in
    the replicate. Of equally good matches, the one with the first leaf is the best.
    """
    leaves = order[label[order] != NOT_DRAWN]
    scratch, matched = np.zeros((6, len(parent)), np.int64), np.empty(len(leaves), np.uint16)
    _add_levels(
        leaves, membership, first_level, counts, label, parent, tally, pairs, scratch, matched
    )


@in_place_kernel
def _add_levels(
    leaves: Indices,
    membership: Labels,
    first_level: int,
    counts: Integers,
    label: Labels,
    parent: Labels,
    tally: Tally,
    pairs: Integers,
    scratch: Integers,
    others: Labels,
) -> None:
    fine_size, fine_first, size, first = scratch[0], scratch[1], scratch[2], scratch[3]
    coarse, cell = scratch[4], scratch[5]
    for leaf in leaves:
        fine = label[leaf]
        if fine_size[fine] == 0 or leaf < fine_first[fine]:
            fine_first[fine] = leaf
        fine_size[fine] += 1
    for level in range(first_level, first_level + len(counts)):
        k = counts[level - first_level]
        for fine in range(len(parent)):
            if fine < k:
                coarse[fine], size[fine], first[fine] = fine, fine_size[fine], fine_first[fine]
            else:
                into = coarse[fine] = coarse[parent[fine]]
                if fine_size[fine]:
                    size[into] += fine_size[fine]
                    first[into] = min(first[into], fine_first[fine])
        for other in range(k):
            pairs[level, 2] += size[other] * (size[other] - 1) // 2
        start = 0
        for stop in range(1, len(leaves) + 1):
            cluster = membership[level, leaves[start]]
            others[stop - 1] = coarse[label[leaves[stop - 1]]]
            if stop < len(leaves) and membership[level, leaves[stop]] == cluster:
                continue
            best, shared, union, together = _best_match(others[start:stop], size, first, cell)
            for at in range(start, stop):
                tally.kept[level, leaves[at]] += others[at] == best
            tally.jaccard[level, cluster] += round(shared / union * JACCARD_SCALE)
            tally.counted[level, cluster] += 1
            tally.dissolved[level, cluster] += 2 * shared <= union
            tally.recovered[level, cluster] += 4 * shared > 3 * union
            pairs[level, 0] += together
            pairs[level, 1] += (stop - start) * (stop - start - 1) // 2
            start = stop


@inner_kernel
def _best_match(
    others: Labels, size: Integers, first: Integers, cell: Integers
) -> tuple[int, int, int, int]:
    """Find the best match of a reference cluster, whose leaves lie in the clusters `others`.

    Return it, their intersection and union, and the pairs that stay together. `cell` is all zeros
    before and after.
    """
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
