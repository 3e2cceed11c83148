"""For each of many sets of leaves, the clade or leaf of one tree that differs least from it.

Give the leaves in a set C the weight -1 and the others +1. A node D then differs from C by |C| plus
the weight of D, so the lightest node is the nearest. The sets come nested, so few weights change
from one to the next (Truszkowski and others 2020). A change would cost the depth of its leaf, so
the tree is first balanced: each path that follows the larger child is regrouped as a shallow tree.
"""

from typing import Any

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.kernels.compiling import kernel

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
