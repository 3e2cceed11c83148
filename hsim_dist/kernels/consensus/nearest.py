"""For each of many sets of leaves, the clade or leaf of one tree that differs least from it.

Give the leaves in a set C the weight -1 and the others +1. A node D then differs from C by |C| plus
the weight of D, so the lightest node is the nearest. The sets come nested, so few weights change
from one to the next (Truszkowski and others 2020). A change would cost the depth of its leaf, so
the tree is first balanced: each path that follows the larger child is regrouped as a shallow tree.

A leaf's position is its index in the tree's leaf order, in which a smaller child comes first. Set i
has the leaves at `positions[low[i]:high[i]]`. Sets with one `high` are neighbours, smallest first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel

# A candidate is a node's weight, or at last its distance, times _UNIT, plus its tag, which is
# _UNIT - 1 - node. So of equally near nodes the later one wins, and so does an ancestor.
_UNIT, _NEVER = 2**32, 2**60
_ROOT_REACH = 2**31 - 1

# The balanced tree is made of stretches of paths. Stretch 2p is the leaf at position p, and stretch
# 2p - 1 joins an upper and a lower one at the border before that leaf, so neighbours share a cache.
_STRETCH = np.dtype(
    [
        ("parent", np.uint32),
        ("upper", np.uint32),
        ("lower", np.uint32),
        # A whole path reaches as many leaves as the node that it hangs from. A part has -1.
        ("reach", np.int32),
        # How many of its halves are out of date.
        ("waiting", np.int64),
        # The tags of the node that starts at the border, or of the leaf, and of the path's top.
        ("lower_tag", np.int64),
        ("top_tag", np.int64),
        # The weight of its leaves, the best node that goes on below it, by the part that lies in
        # it, and the best node that lies wholly in it.
        ("weight", np.int64),
        ("open", np.int64),
        ("closed", np.int64),
    ]
)
Stretches = NDArray[Any]


class BalancedTree:
    """A tree in which node i has the leaves at the positions from `start[i]` to `stop[i]`.

    A linkage row with `is_clade` false matches no set.
    """

    def __init__(self, linkage: Floats, is_clade: Flags) -> None:
        nodes = 2 * len(linkage) + 1
        self._is_clade, self._stretches = is_clade, np.zeros(nodes, _STRETCH)
        self.start, self.stop = np.zeros((2, nodes), np.int64)
        scratch = np.zeros((5, nodes + 1), np.int64)
        _balance(linkage, is_clade, self.start, self.stop, self._stretches, *scratch)

    def exactly(self, positions: Integers, low: Integers, high: Integers) -> Integers:
        """Find the node of each set that is exactly a clade (Day 1985). Other sets get 0."""
        found, largest = np.zeros(len(low), np.int64), np.zeros((2, len(positions) + 1), np.int64)
        _find_exactly(self.start, self.stop, self._is_clade, largest, positions, low, high, found)
        return found

    def nearest(
        self, positions: Integers, low: Integers, high: Integers, or_complement: bool
    ) -> tuple[Integers, Integers, Flags]:
        """Return each set's least distance, the node at it, and whether its complement is meant."""
        best, blank = np.empty((2, len(low)), np.int64), np.empty((len(self.start), 3), np.int64)
        best[1] = _NEVER
        for complement in (False, True) if or_complement else (False,):
            _search(self._stretches, blank, positions, low, high, complement, best[int(complement)])
        distance, tag = np.divmod(best.min(axis=0), _UNIT)
        return distance, _UNIT - 1 - tag, best[1] < best[0]


@in_place_kernel
def _balance(
    linkage: Floats,
    is_clade: Flags,
    start: Integers,
    stop: Integers,
    stretches: Stretches,
    tag: Integers,
    reach: Integers,
    rank: Integers,
    stack: Integers,
    path: Integers,
) -> None:
    """Fill in `start`, `stop` and the stretches. The other arrays are room to work in."""
    n, root = len(linkage) + 1, 2 * len(linkage)
    stop[root], path[root], reach[root] = n, root, _ROOT_REACH
    for node in range(root, -1, -1):
        tag[node] = _UNIT - 1 - node if node < n or is_clade[node - n] else _NEVER
    for node in range(root, -1, -1):
        stretch = stretches[2 * start[node]]
        if node >= n:
            small, large = int(linkage[node - n, 0]), int(linkage[node - n, 1])
            size = stop[node] - start[node]
            fewer = 1 if small < n else int(linkage[small - n, 3])
            if 2 * fewer > size:
                small, large, fewer = large, small, size - fewer
            border = start[node] + fewer
            start[small], stop[small], path[small], reach[small] = start[node], border, small, size
            start[large], stop[large], path[large] = border, stop[node], path[node]
            # A path is joined before the one that it hangs from, and across round positions last.
            rank[border] = (stop[path[node]] - start[path[node]]) * _UNIT + (start[node] ^ border)
            stretch = stretches[2 * border - 1]
            stretch.lower_tag = tag[large]
        else:
            stretch.lower_tag = tag[node]
        top = stretch.waiting = path[node]
        stretch.top_tag, stretch.reach = tag[top], reach[top]
    rank[n], height = _NEVER, 0
    for border in range(1, n + 1):
        joined = 2 * border - 2
        while height and rank[stack[height - 1]] < rank[border]:
            height -= 1
            above = 2 * stack[height] - 1
            stretches[above].lower, stretches[joined].parent, joined = joined, above, above
        stretches[joined].parent = 2 * border - 1 if border < n else joined
        if border < n:
            stretches[2 * border - 1].upper, stack[height] = joined, border
            height += 1
    # Until here, `waiting` has held the path of each stretch.
    for at in range(root + 1):
        parent = stretches[at].parent
        if parent != at and stretches[parent].waiting == stretches[at].waiting:
            stretches[at].reach = -1
    for at in range(root + 1):
        stretches[at].waiting, stretches[at].open = 0, _NEVER


@in_place_kernel
def _find_exactly(
    start: Integers,
    stop: Integers,
    is_clade: Flags,
    largest: Integers,
    positions: Integers,
    low: Integers,
    high: Integers,
    found: Integers,
) -> None:
    n = len(positions)
    # Every node is the largest of those that share its start, or of those that share its stop.
    for node in range(n, len(start)):
        largest[0, start[node]] = largest[1, stop[node]] = node
    seen, first, last = 0, n, 0
    for number in range(len(low)):
        if number == 0 or high[number] != high[number - 1] or low[number] > seen:
            seen, first, last = high[number], n, 0
        for at in range(low[number], seen):
            first, last = min(first, positions[at]), max(last, positions[at] + 1)
        seen = low[number]
        if last - first == high[number] - seen:
            for node in (largest[0, first], largest[1, last]):
                if node >= n and start[node] == first and stop[node] == last:
                    found[number] = node * is_clade[node - n]


@in_place_kernel
def _search(
    stretches: Stretches,
    blank: Integers,
    positions: Integers,
    low: Integers,
    high: Integers,
    complement: bool,
    best: Integers,
) -> None:
    """Fill in the best candidate for each set, or for its complement.

    A complement that is no nearer than a leaf is to the set may get no candidate.
    """
    n, inside = len(positions), 1 if complement else -1
    _weigh(stretches, positions, -inside, n + 1)
    for at in range(len(stretches)):
        stretch = stretches[at]
        blank[at, 0], blank[at, 1], blank[at, 2] = stretch.weight, stretch.open, stretch.closed
    last = -1
    while last + 1 < len(low):
        first = last = last + 1
        while last + 1 < len(low) and high[last + 1] == high[last] and low[last + 1] <= low[last]:
            last += 1
        # Whatever is twice the size of the largest of these sets is further off than a leaf.
        limit = 2 * (high[last] - low[last])
        # The small complements of nodes lie at the front of the order.
        is_hopeless = complement and 2 * limit <= n
        for at in range(low[last], high[last] if is_hopeless else 0):
            is_hopeless &= positions[at] >= limit
        lightest, weighed = _NEVER, high[last]
        for number in range(first, last + 1):
            if low[number] < weighed and not is_hopeless:
                reach = n + 1 if complement else limit
                found = _weigh(stretches, positions[low[number] : weighed], inside, reach)
                lightest, weighed = found if complement else min(lightest, found), low[number]
            size = high[number] - low[number]
            best[number] = lightest + _UNIT * (n - size if complement else size)
        for position in positions[weighed : high[last]]:
            row = np.uint32(2 * position)
            while stretches[row].weight != blank[row, 0]:
                stretch, old = stretches[row], blank[row]
                stretch.weight, stretch.open, stretch.closed = old[0], old[1], old[2]
                row = stretch.parent


@inner_kernel
def _weigh(stretches: Stretches, positions: Integers, weight: int, reach: int) -> int:
    """Set some leaves' weight, and update once each stretch above them that is short of `reach`.

    Returns the best candidate in the stretches that changed.
    """
    lightest = _NEVER
    for position in positions:
        stretch = stretches[np.uint32(2 * position)]
        stretch.weight, stretch.closed = weight * _UNIT, weight * _UNIT + stretch.lower_tag
        lightest = min(lightest, stretch.closed)
        while stretch.reach < reach:
            stretch = stretches[stretch.parent]
            stretch.waiting += 1
            if stretch.waiting > 1:
                break
    for position in positions:
        stretch = stretches[np.uint32(2 * position)]
        while stretch.reach < reach:
            stretch = stretches[stretch.parent]
            stretch.waiting -= 1
            if stretch.waiting:
                break
            upper, lower = stretches[stretch.upper], stretches[stretch.lower]
            total = upper.weight + lower.weight
            opened = min(lower.open, lower.weight + min(stretch.lower_tag, upper.open))
            closed = min(upper.closed, lower.closed)
            if stretch.reach >= 0:
                opened, closed = _NEVER, min(closed, min(opened, total + stretch.top_tag))
            stretch.weight, stretch.open, stretch.closed = total, opened, closed
            lightest = min(lightest, closed)
    return lightest
