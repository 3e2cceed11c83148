"""Counting the pairs of leaves that replicates neither keep together nor keep apart."""

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.overlaps import Labels

_NOT_DRAWN = np.iinfo(np.uint16).max  # as in overlaps


@kernel
def count_ambiguous(
    labels: Labels, parents: Labels, levels: Integers, firsts: int, reach: int
) -> tuple[Integers, int]:
    """The pairs with a consensus in (0.1, 0.9] at each level, and the pairs ever drawn together.

    `labels` (leaf, replicate) and `parents` (replicate, cluster) are from `cut_finest`. Each of the
    first `firsts` leaves is paired with the `reach` leaves that follow it.
    """
    leaves, replicates = labels.shape
    # Zero once a pair is settled as apart: finer levels cannot bring it together again.
    drawn = np.zeros((firsts, reach), np.uint32)
    for a in range(firsts):
        for b in range(a + 1, min(a + 1 + reach, leaves)):
            x, y, times = labels[a], labels[b], np.uint32(0)
            for r in range(replicates):
                times = np.uint32(times + ((x[r] != _NOT_DRAWN) & (y[r] != _NOT_DRAWN)))
            drawn[a, b - a - 1] = times
    pairs = np.count_nonzero(drawn)

    ambiguous = np.zeros(len(levels), np.int64)
    coarse, cut = np.empty_like(parents), np.empty_like(labels)
    for level, k in enumerate(levels):
        for r in range(replicates):
            for fine in range(parents.shape[1]):
                coarse[r, fine] = fine if fine < k else coarse[r, parents[r, fine]]
        for a in range(leaves):
            for r in range(replicates):
                cut[a, r] = _NOT_DRAWN if labels[a, r] == _NOT_DRAWN else coarse[r, labels[a, r]]
        for a in range(firsts):
            # Two leaves that were both left out must not count as together.
            x = np.where(cut[a] == _NOT_DRAWN, np.uint16(_NOT_DRAWN - 1), cut[a])
            for offset in range(reach):
                times = drawn[a, offset]
                if times:
                    y, together = cut[a + 1 + offset], np.uint32(0)
                    for r in range(replicates):
                        together = np.uint32(together + (x[r] == y[r]))
                    if 10 * together <= times:
                        drawn[a, offset] = 0
                    else:
                        ambiguous[level] += 10 * together <= 9 * times
    return ambiguous, int(pairs)
