"""Exact nearest neighbours under Ward's cost, given rough lower bounds on the squared distances."""

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.merging import TIE

# This many bounds are ruled out together.
_RUN = 32


@kernel
def improve_nearest(
    bounds: NDArray[np.float32],
    scale: float,
    asking: Integers,
    among: Integers,
    anchors: Floats,
    offsets: Floats,
    sizes: Floats,
    nearest: Integers,
    costs: Floats,
    runners_up: Floats,
) -> None:
    """Lower each asker's cost to that of its best partner `among`; size 0 marks one that is gone.

    `bounds[i, j]` is at most `scale` times the squared distance. It only says which costs are worth
    computing, so its rounding never shows in the answer. A runner-up is sure only if it ties.
    """
    inverses = np.empty(len(among), np.float32)
    for place, other in enumerate(among):
        inverses[place] = 1 / sizes[other] if sizes[other] else np.nan
    for row, own in enumerate(asking):
        inverse, reach = np.float32(1 / sizes[own]), np.float32(costs[row] * scale / 2)
        for start in range(0, len(among), _RUN):
            run, hits = range(np.uint64(start), np.uint64(min(start + _RUN, len(among)))), 0
            if start + _RUN <= len(among):
                for lane in range(_RUN):
                    place = np.uint64(start + lane)
                    hits |= bounds[row, place] <= reach * (inverse + inverses[place])
                if not hits:
                    continue
            for place in run:
                other = among[place]
                if not bounds[row, place] <= reach * (inverse + inverses[place]) or other == own:
                    continue
                cost = _cost(anchors, offsets, sizes, own, other)
                runners_up[row] = min(runners_up[row], max(cost, costs[row]))
                # Breaking ties by XOR, which is symmetric, pairs many equals off in one round.
                if cost < costs[row] or (cost == costs[row] and own ^ other < own ^ nearest[row]):
                    nearest[row], costs[row] = other, cost
                    reach = np.float32(cost * TIE * scale / 2)


@kernel
def _cost(anchors: Floats, offsets: Floats, sizes: Floats, a: int, b: int) -> float:
    """The square of the height at which Ward's method would join them."""
    squares = 0.0
    for column in range(anchors.shape[1]):
        apart = anchors[a, column] - anchors[b, column]
        squares += (apart + (offsets[a, column] - offsets[b, column])) ** 2
    return float(2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b]) * squares)
