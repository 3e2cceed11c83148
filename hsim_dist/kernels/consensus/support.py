"""How well trees support the clades of a reference tree: exactly, and by transfer distance."""

from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import kernel
from hsim_dist.kernels.linkage import Splits, splits_of

# For each of many sets of leaves, the clade or leaf of one tree that differs least from it.
#
# Give the leaves in a set C the weight -1 and the others +1. A node D then differs from C by |C|
# plus the weight of D, so the lightest node is the nearest. The sets come nested, so few weights
# change from one to the next (Truszkowski and others 2020). A change would cost the depth of its
# leaf, so the tree is first balanced: each path that follows the larger child is regrouped as a
# shallow tree.

# A candidate is a node's weight, or at last its distance, times UNIT; plus a tag, UNIT - 1 - node.
# So of equally near nodes the later one wins, and an ancestor over its descendants.
UNIT = 2**32
_NEVER = 2**60

# The columns of a balanced tree, which has a row for each node. The node holds the places from
# START to STOP of the tree's leaf order, in which a smaller child comes first. In the balanced tree
# it joins an upper and a lower stretch of a path, at the border between its own children. The lower
# tag is that of the node which starts at that border. Where it joins the whole path, it has the tag
# of the path's top, and reaches as many leaves as the node which that hangs from; else both are -1.
START, STOP, _PARENT, _UPPER, _LOWER, _LOWER_TAG, _PATH_TAG, _REACH = range(8)
# What is kept for a stretch: the weight of its leaves, the best node that goes on below it (by the
# part that lies in it), the best node that lies wholly in it, and its halves that are out of date.
_WEIGHT, _OPEN, _CLOSED, _WAITING = range(4)


@kernel
def balanced(linkage: Floats, is_clade: Flags) -> Integers:
    """The tree as `nearest_nodes` needs it. A row that is no clade is never the nearest."""
    n, root = len(linkage) + 1, 2 * len(linkage)
    tree, scratch = np.empty((root + 1, 8), np.int64), np.empty((8, root + 2), np.int64)
    size, tag, path, rank = scratch[0], scratch[1], scratch[2], scratch[3]
    reach, at_border, at_place, stack = scratch[4], scratch[5], scratch[6], scratch[7]
    for node in range(root + 1):
        size[node] = 1 if node < n else int(linkage[node - n, 3])
        tag[node] = UNIT - 1 - node if node < n or is_clade[node - n] else _NEVER
    tree[root, START], tree[root, STOP], path[root], reach[root] = 0, n, root, _NEVER
    for node in range(root, n - 1, -1):
        small, large = int(linkage[node - n, 0]), int(linkage[node - n, 1])
        if size[small] > size[large]:
            small, large = large, small
        start, border, stop = tree[node, START], tree[node, START] + size[small], tree[node, STOP]
        tree[small, START], tree[small, STOP], path[small] = start, border, small
        tree[large, START], tree[large, STOP], path[large] = border, stop, path[node]
        at_border[border], tree[node, _LOWER_TAG], reach[small] = node, tag[large], size[node]
        # A path is joined before the one that it hangs from, and across round places last.
        rank[node] = size[path[node]] * UNIT + (start ^ border)
    for leaf in range(n):
        at_place[tree[leaf, START]] = leaf
    at_border[n], rank[root + 1], height = root + 1, _NEVER, 0
    for border in range(1, n + 1):
        node, joined = at_border[border], at_place[border - 1]
        while height and rank[stack[height - 1]] < rank[node]:
            height -= 1
            tree[stack[height], _LOWER], tree[joined, _PARENT] = joined, stack[height]
            joined = stack[height]
        tree[joined, _PARENT] = node if border < n else joined
        if border < n:
            tree[node, _UPPER], stack[height] = joined, node
            height += 1
    for node in range(root + 1):
        parent = tree[node, _PARENT]
        is_whole = parent == node or path[parent] != path[node]
        tree[node, _PATH_TAG] = tag[path[node]] if is_whole else -1
        tree[node, _REACH] = reach[path[node]] if is_whole else -1
    return tree


@kernel
def are_clades(
    tree: Integers, is_clade: Flags, leaves: Integers, low: Integers, high: Integers
) -> Flags:
    """Whether each set is exactly a clade (Day 1985). The sets are as for `nearest_nodes`."""
    n = len(leaves)
    # Every node is the largest of those that share its start, or of those that share its stop.
    starting, stopping = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64)
    for node in range(n, len(tree)):
        starting[tree[node, START]] = stopping[tree[node, STOP]] = node
    found, seen, start, stop = np.zeros(len(low), np.bool_), 0, n, 0
    for number in range(len(low)):
        if number == 0 or high[number] != high[number - 1] or low[number] > seen:
            seen, start, stop = high[number], n, 0
        for place in range(low[number], seen):
            start, stop = (
                min(start, tree[leaves[place], START]),
                max(stop, tree[leaves[place], STOP]),
            )
        seen = low[number]
        if stop - start != high[number] - seen:
            continue
        for node in (starting[start], stopping[stop]):
            if node >= n and tree[node, START] == start and tree[node, STOP] == stop:
                found[number] = is_clade[node - n]
    return found


@kernel
def nearest_nodes(
    tree: Integers, leaves: Integers, low: Integers, high: Integers, complement: bool
) -> Integers:
    """The best candidate for each set `leaves[low[i]:high[i]]`, or for its complement.

    `leaves` are all those of the tree. Sets with one `high` should follow each other, smallest
    first. A complement that is no nearer than a leaf is to the set may get no candidate.
    """
    n, inside = len(leaves), 1 if complement else -1
    kept, best = np.empty((len(tree), 4), np.int64), np.empty(len(low), np.int64)
    for row in range(len(tree)):
        kept[row, _WAITING], kept[row, _OPEN] = 0, _NEVER
    # A literal would make numba compile another copy.
    _weigh(tree, kept, leaves, np.int64(0), n, -inside, n + 1)
    blank, last = kept.copy(), -1
    while last + 1 < len(low):
        first = last = last + 1
        while last + 1 < len(low) and high[last + 1] == high[last] and low[last + 1] <= low[last]:
            last += 1
        # Whatever is twice the size of the largest of these sets is further off than a leaf.
        limit, front = 2 * (high[last] - low[last]), n
        for place in range(low[last], high[last]):
            front = min(front, tree[leaves[place], START])
        # Small complements of nodes lie at the front of the order.
        is_hopeless = complement and 2 * limit <= n and front >= limit
        lightest, weighed = _NEVER, high[last]
        for number in range(first, last + 1):
            if low[number] < weighed and not is_hopeless:
                reach = n + 1 if complement else limit
                found = _weigh(tree, kept, leaves, low[number], weighed, inside, reach)
                lightest, weighed = found if complement else min(lightest, found), low[number]
            size = high[number] - low[number]
            best[number] = lightest + UNIT * (n - size if complement else size)
        for place in range(weighed, high[last]):
            node = np.uint32(leaves[place])
            while kept[node, _WEIGHT] != blank[node, _WEIGHT]:
                for column in (_WEIGHT, _OPEN, _CLOSED):
                    kept[node, column] = blank[node, column]
                node = np.uint32(tree[node, _PARENT])
    return best


@kernel
def _weigh(
    tree: Integers, kept: Integers, leaves: Integers, first: Any, stop: int, weight: int, reach: int
) -> int:
    """Set some leaves' weight, and work out once each node above them, short of those with `reach`
    leaves. Returns the best candidate in the stretches that changed."""
    lightest = _NEVER
    for place in range(first, stop):
        node = np.uint32(leaves[place])
        kept[node, _WEIGHT], kept[node, _CLOSED] = weight * UNIT, weight * UNIT + UNIT - 1 - node
        lightest = min(lightest, kept[node, _CLOSED])
        while tree[node, _REACH] < reach:
            node = np.uint32(tree[node, _PARENT])
            kept[node, _WAITING] += 1
            if kept[node, _WAITING] > 1:
                break
    for place in range(first, stop):
        node = np.uint32(leaves[place])
        while tree[node, _REACH] < reach:
            node = np.uint32(tree[node, _PARENT])
            kept[node, _WAITING] -= 1
            if kept[node, _WAITING]:
                break
            upper, lower = np.uint32(tree[node, _UPPER]), np.uint32(tree[node, _LOWER])
            below, path_tag = kept[lower, _WEIGHT], tree[node, _PATH_TAG]
            total, tag = below + kept[upper, _WEIGHT], tree[node, _LOWER_TAG]
            opened = min(kept[lower, _OPEN], below + min(tag, kept[upper, _OPEN]))
            closed = min(kept[upper, _CLOSED], kept[lower, _CLOSED])
            if path_tag >= 0:
                opened, closed = _NEVER, min(closed, min(opened, total + path_tag))
            kept[node, _WEIGHT], kept[node, _OPEN], kept[node, _CLOSED] = total, opened, closed
            lightest = min(lightest, closed)
    return lightest


@kernel
def count_clades(reference: Splits, linkages: Floats) -> Integers:
    """A count for each linkage row of the reference. All trees are on the same leaves."""
    order, low, _, high = reference
    n = len(order)
    # Every clade is the largest of those that share its start, or of those that share its end.
    starting, ending = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64)
    for step in range(n - 2, -1, -1):
        starting[low[step]] = ending[high[step]] = step
    start, end = np.empty(2 * n - 1, np.int64), np.empty(2 * n - 1, np.int64)
    for place in range(n):
        start[order[place]], end[order[place]] = place, place + 1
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


# How well trees support the clades of one reference tree: exactly, and by the leaves that would
# have to move (Lemoine and others 2018). Each tree meets the reference on the leaves that both
# have.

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
        """For how many clades the leaf must move, in the mean over the trees that hold it."""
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
        is_twin = unrooted & (self._low == 0) & (self._high == splits.middle[0])
        has_twin = np.any((self._low == splits.middle[0]) & (self._high == n))
        self._counts_moves = ~(is_twin & has_twin)
        by_row, by_leaf = np.zeros((4, n - 1)), np.zeros((2, n))
        self.tally = SupportTally(*by_row, *by_leaf)

    def add(
        self,
        linkage: Floats,
        leaves: Indices | Integers,
        is_clade: Flags,
        moves: bool = True,
        weight: float = 1,
    ) -> None:
        """Add a validated, read-only linkage. Without `moves`, the leaves' sums are left alone."""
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
        # Any tree comes this near: with one leaf, or with its root, or without a root with the
        # complement of one leaf.
        furthest = np.minimum(inside - 1, outside - self._unrooted)
        tree = balanced(linkage, is_clade)
        self.tally.tested[self._rows] += weight * is_tested
        # Most clades of like trees are there exactly, and only the rest need a search.
        is_there = is_tested & are_clades(tree, is_clade, in_order, low, high)
        sought = np.flatnonzero(is_tested & ~is_there)
        low, high = low[sought], high[sought]
        own = best = nearest_nodes(tree, in_order, low, high, False)
        if self._unrooted:
            best = np.minimum(own, nearest_nodes(tree, in_order, low, high, True))
        distance, node = best // UNIT, UNIT - 1 - best % UNIT
        support = is_there.astype(float)
        support[sought] = 1 - distance / furthest[sought]
        self.tally.exactly[self._rows] += weight * (support == 1)
        could_differ = is_tested & ((furthest > 0) | (self._rows == len(self._order) - 2))
        self.tally.could_differ[self._rows] += weight * could_differ
        self.tally.transfer[self._rows] += weight * could_differ * np.rint(TRANSFER_SCALE * support)
        if moves:
            sign, held = np.where(best == own, 1, -1), self._order[is_held]
            matches = np.column_stack([low, high, tree[node, START], tree[node, STOP], sign])
            matches = matches[(distance > 0) & self._counts_moves[sought]]
            self.tally.held[held] += weight
            self.tally.moves[held] += weight * _count_moves(
                matches, tree[in_order, START], self._unrooted
            )


def _share(part: Floats, whole: Floats) -> Floats:
    shares: Floats = np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)
    return shares


@kernel
def _pruned(linkage: Floats, is_clade: Flags, is_kept: Flags) -> tuple[Floats, Flags]:
    """The tree on the kept leaves, renumbered in turn. Heights are left out."""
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
def _count_moves(matches: Integers, tree_place: Integers, unrooted: bool) -> Integers:
    """For each leaf, the matches in which it lies in just one of the clade and the node.

    A match is the clade's slice of the leaves, the node's slice of the tree's order, and -1 if the
    node's complement is meant. Lying in just one is a + b - 2ab, and the last two terms come from
    one sweep over the leaves, with a Fenwick tree over the tree's order.
    """
    n = len(tree_place)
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
        moves[leaf], index = level, tree_place[leaf] + 1
        while index:
            moves[leaf] += fenwick[index] * MOVE_SCALE
            index &= index - 1
    return moves


@kernel
def _add_to_slice(fenwick: Integers, start: int, stop: int, amount: int) -> None:
    for index, change in ((start + 1, amount), (stop + 1, -amount)):
        while index < len(fenwick):
            fenwick[index] += change
            index += index & -index
