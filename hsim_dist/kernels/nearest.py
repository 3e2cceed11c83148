"""Exact nearest neighbours under Ward's cost, given rough lower bounds on the squared distances."""

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.compiling import kernel

# This many bounds are ruled out together.
_RUN = 128


@kernel
def improve_nearest(
    bounds: NDArray[np.float32],
    scale: float,
    hints: Integers,
    asking: Integers,
    places: Integers,
    among: Integers,
    anchors: Floats,
    offsets: Floats,
    sizes: Floats,
    nearest: Integers,
    costs: Floats,
    runners_up: Floats,
) -> None:
    """Lower the costs of the askers at `places` to those of their best partners `among`.

    `bounds[i, j]` is safely below `scale` times the squared distance, and `hints`, unless empty,
    has a likely j for each i. Both only say which costs are worth computing, so their rounding
    never shows in the answer. A cluster of size 0 is gone. A runner-up is sure only if it ties.
    """
    inverses = np.empty(len(among), np.float32)
    for j, other in enumerate(among):
        inverses[j] = 1 / sizes[other] if sizes[other] else np.nan
    for i, place in enumerate(places):
        own, limit, own_bounds = asking[place], costs[place], bounds[i]
        hint = among[hints[i]] if len(hints) else own
        if hint != own and sizes[hint]:
            limit = min(limit, _cost(anchors, offsets, sizes, own, hint))
        inverse, reach = np.float32(1 / sizes[own]), np.float32(limit * scale / 2)
        for start in range(0, len(among), _RUN):
            # Without a branch or a signed index, the first loop vectorizes.
            first, stop, has_hit = np.uint64(start), np.uint64(min(start + _RUN, len(among))), False
            for at in range(first, stop):
                has_hit |= own_bounds[at] <= reach * (inverse + inverses[at])
            for at in range(first, stop if has_hit else first):
                if not own_bounds[at] <= reach * (inverse + inverses[at]) or among[at] == own:
                    continue
                other, best = among[at], costs[place]
                cost = _cost(anchors, offsets, sizes, own, other)
                runners_up[place] = min(runners_up[place], max(cost, best))
                # Breaking ties by XOR, which is symmetric, pairs many equals off in one round.
                if cost < best or (cost == best and own ^ other < own ^ nearest[place]):
                    nearest[place], costs[place] = other, cost
                    reach = min(reach, np.float32(cost * scale / 2))


@kernel
def _cost(anchors: Floats, offsets: Floats, sizes: Floats, a: int, b: int) -> float:
    """The square of the height at which Ward's method would join them."""
    squares = 0.0
    for column in range(anchors.shape[1]):
        apart = anchors[a, column] - anchors[b, column]
        squares += (apart + (offsets[a, column] - offsets[b, column])) ** 2
    return float(2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b]) * squares)
