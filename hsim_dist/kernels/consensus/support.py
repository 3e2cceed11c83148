"""How well trees support the clades of a reference: exactly, and by the leaves that must move.

This is the transfer support of Lemoine and others (2018). Each tree meets the reference on the
leaves that both have.
"""

from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import inner_kernel, kernel
from hsim_dist.kernels.consensus.nearest import BalancedTree
from hsim_dist.kernels.linkage import Splits, splits_of

# Sums of shares are whole numbers of these units, so the order of adding cannot change them.
TRANSFER_SCALE, MOVE_SCALE = 2**42, 2**16


class SupportTally(NamedTuple):
    """Sums over trees. Those of several batches are added field by field.

    By linkage row, they are the trees that `tested` the clade, those that have it `exactly`, those
    that `could_differ` from it, and the `transfer` support of those. By leaf, they are the trees
    that `held` it, and its `moves`. Each tree counts as much as its weight.
    """

    tested: Floats
    exactly: Floats
    could_differ: Floats
    transfer: Floats
    held: Floats
    moves: Floats

    def clade_frequency(self) -> Floats:
        return _share(self.exactly, self.tested)

    def clade_transfer(self) -> Floats:
        return _share(self.transfer / TRANSFER_SCALE, self.could_differ)

    def leaf_transfers(self) -> Floats:
        """Count the clades for which each leaf must move, in the mean over the trees with it."""
        return _share(self.moves / MOVE_SCALE, self.held)


class CladeSupport:
    """Adds trees to a `tally` for the clades of a reference, or with `unrooted` for its splits.

    A tree's leaves are numbered as the reference's linkage numbers them, and those that it lacks
    from there on. Rows with `is_clade` false are never tested.
    """

    def __init__(self, linkage: Floats, is_clade: Flags, unrooted: bool = False) -> None:
        n, splits = len(linkage) + 1, splits_of(linkage)
        low, high = splits.low[::-1].astype(np.int64), splits.high[::-1].astype(np.int64)
        rows = np.lexsort((-low, high))
        self._rows = rows[is_clade[rows]]
        self._low, self._high = low[self._rows], high[self._rows]
        self._order, self._unrooted = splits.order.astype(np.int64), unrooted
        # The two children of a root are one split, whose moves must count once.
        is_first_child = unrooted & (self._low == 0) & (self._high == splits.middle[0])
        has_second_child = np.any((self._low == splits.middle[0]) & (self._high == n))
        self._counts_moves = ~(is_first_child & has_second_child)
        by_row, by_leaf = np.zeros((4, n - 1)), np.zeros((2, n))
        self.tally = SupportTally(*by_row, *by_leaf)
        # By node, this sums the length of the branch over the trees that have it.
        self.lengths = np.zeros(2 * n - 1)

    def add(
        self,
        linkage: Floats,
        leaves: Indices | Integers,
        is_clade: Flags,
        moves: bool = True,
        weight: float = 1,
        lengths: Floats | None = None,
    ) -> None:
        """Add a validated, read-only linkage. Without `moves`, the leaves' sums are left alone.

        A tree with just the reference's leaves may bring `lengths`, by node.
        """
        is_shared = leaves < len(self._order)
        if not is_shared.all():
            if is_shared.sum() < 2:
                return
            (linkage, is_clade), leaves = _pruned(linkage, is_clade, is_shared), leaves[is_shared]
            linkage.flags.writeable = False
        n, own_number = len(leaves), np.full(len(self._order), -1)
        own_number[leaves] = np.arange(n)
        in_order = own_number[self._order]
        is_held = in_order >= 0
        rank = np.concatenate([[0], is_held.cumsum()])
        low, high, in_order = rank[self._low], rank[self._high], in_order[is_held]
        inside, outside = high - low, n - high + low
        is_tested = (inside > 1) & (outside > 1) if self._unrooted else inside > 1
        # One leaf of any tree comes this near, or else its root or the complement of a leaf does.
        furthest = np.minimum(inside - 1, outside - self._unrooted)
        tree = BalancedTree(linkage, is_clade)
        positions = tree.start[in_order]
        # Most clades of similar trees are there exactly, and only the rest need a search.
        match = tree.exactly(positions, low, high)
        is_there = is_tested & (match > 0)
        sought = np.flatnonzero(is_tested & ~is_there)
        low, high = low[sought], high[sought]
        distance, node, is_complement = tree.nearest(positions, low, high, self._unrooted)
        support = is_there.astype(float)
        support[sought] = 1 - distance / furthest[sought]
        self.tally.tested[self._rows] += weight * is_tested
        self.tally.exactly[self._rows] += weight * (support == 1)
        could_differ = is_tested & ((furthest > 0) | (self._rows == len(self._order) - 2))
        self.tally.could_differ[self._rows] += weight * could_differ
        self.tally.transfer[self._rows] += weight * could_differ * np.rint(TRANSFER_SCALE * support)
        if lengths is not None:
            match[sought] = node
            self.lengths[leaves] += weight * lengths[:n]
            self.lengths[n + self._rows] += weight * (support == 1) * lengths[match]
        if moves:
            sign, held = 1 - 2 * is_complement, self._order[is_held]
            matches = np.column_stack([low, high, tree.start[node], tree.stop[node], sign])
            matches = matches[(distance > 0) & self._counts_moves[sought]]
            self.tally.held[held] += weight
            self.tally.moves[held] += weight * _count_moves(matches, positions, self._unrooted)


def _share(part: Floats, whole: Floats) -> Floats:
    shares: Floats = np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)
    return shares


@kernel
def _pruned(linkage: Floats, is_clade: Flags, is_kept: Flags) -> tuple[Floats, Flags]:
    """Return the tree on the kept leaves, which are renumbered in turn. It has no heights."""
    n, kept, rows = len(is_kept), 0, 0
    new_node, size = np.empty(2 * n - 1, np.int64), np.zeros(2 * n - 1, np.int64)
    for leaf in range(n):
        new_node[leaf], size[leaf] = kept, is_kept[leaf]
        kept += is_kept[leaf]
    pruned, flags = np.zeros((kept - 1, 4)), np.zeros(kept - 1, np.bool_)
    for row in range(n - 1):
        left, right = int(linkage[row, 0]), int(linkage[row, 1])
        size[n + row] = size[left] + size[right]
        new_node[n + row] = new_node[left if size[left] else right]
        if size[left] and size[right]:
            pruned[rows, 0], pruned[rows, 1] = new_node[left], new_node[right]
            pruned[rows, 3], new_node[n + row] = size[n + row], kept + rows
            rows += 1
        if size[n + row] > 1 and is_clade[row]:
            flags[new_node[n + row] - kept] = True
    return pruned, flags


@kernel
def _count_moves(matches: Integers, positions: Integers, unrooted: bool) -> Integers:
    """Count for each leaf the matches in which it lies in just one of the clade and the node.

    A match is the clade's slice of the leaves, the node's slice of the tree's order, and -1 if the
    node's complement is meant. Lying in just one is a + b - 2ab, and the last two terms come from
    one sweep over the leaves, with a Fenwick tree over the tree's order.
    """
    n = len(positions)
    rise, fenwick = np.zeros(n + 1, np.int64), np.zeros(n + 2, np.int64)
    first_event, next_event = np.zeros(n + 1, np.int64), np.zeros(2 * len(matches) + 1, np.int64)
    for match in range(len(matches)):
        low, high, start = matches[match, 0], matches[match, 1], matches[match, 2]
        stop, sign = matches[match, 3], matches[match, 4]
        matched = stop - start if sign > 0 else n - stop + start
        # Where one leaf is the nearest, any leaf of that side would do, so all share the moves.
        if matched == 1:
            inside, outside = MOVE_SCALE - MOVE_SCALE // (high - low), 0
        elif unrooted and matched == n - 1:
            inside, outside = 0, MOVE_SCALE - MOVE_SCALE // (n - high + low)
        else:
            inside, outside = (MOVE_SCALE, 0) if sign > 0 else (0, MOVE_SCALE)
            _add_to_slice(fenwick, start, stop, sign)
            next_event[2 * match + 1], first_event[low] = first_event[low], 2 * match + 1
            next_event[2 * match + 2], first_event[high] = first_event[high], 2 * match + 2
        rise[0] += outside
        rise[low] += inside - outside
        rise[high] -= inside - outside
    moves, level = np.zeros(n, np.int64), 0
    for leaf in range(n):
        event = first_event[leaf]
        while event:
            match, change = (event - 1) // 2, -2 if event % 2 else 2
            _add_to_slice(fenwick, matches[match, 2], matches[match, 3], change * matches[match, 4])
            event = next_event[event]
        level += rise[leaf]
        moves[leaf], index = level, positions[leaf] + 1
        while index:
            moves[leaf] += fenwick[index] * MOVE_SCALE
            index &= index - 1
    return moves


@inner_kernel
def _add_to_slice(fenwick: Integers, start: int, stop: int, amount: int) -> None:
    for index, change in ((start + 1, amount), (stop + 1, -amount)):
        while index < len(fenwick):
            fenwick[index] += change
            index += index & -index


@kernel
def count_clades(reference: Splits, linkages: Floats) -> Integers:
    """Count the trees that have each linkage row of the reference. All have the same leaves."""
    order, low, _, high = reference
    n = len(order)
    # Every clade is the largest of those that share its start, or of those that share its end.
    starting, ending = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64)
    for step in range(n - 2, -1, -1):
        starting[low[step]] = ending[high[step]] = step
    start, end = np.empty(2 * n - 1, np.int64), np.empty(2 * n - 1, np.int64)
    for position in range(n):
        start[order[position]], end[order[position]] = position, position + 1
    found = np.zeros(n - 1, np.int64)
    for linkage in linkages:
        for row in range(n - 1):
            left, right = int(linkage[row, 0]), int(linkage[row, 1])
            first, last = min(start[left], start[right]), max(end[left], end[right])
            start[n + row], end[n + row] = first, last
            if last - first == linkage[row, 3]:
                for step in (starting[first], ending[last]):
                    if low[step] == first and high[step] == last:
                        found[n - 2 - step] += 1
                        break
    return found
