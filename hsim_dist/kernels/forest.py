"""Many trees in shared arrays, so that one call of a kernel handles many pairs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel
from hsim_dist.kernels.linkage import Splits

ABSENT = np.iinfo(np.uint32).max


class Forest(NamedTuple):
    """A row of `Splits` for each tree. Short trees are padded with zeros."""

    order: Indices
    low: Indices
    middle: Indices
    high: Indices
    sizes: Integers

    @property
    def steps(self) -> int:
        return int(self.low.shape[1])

    def with_steps(self, steps: int) -> "Forest":
        """Cut the trees short, or pad them, to this many steps."""
        if steps == self.steps:
            return self
        low, middle, high = np.zeros((3, len(self.sizes), steps), np.uint32)
        for new, old in zip((low, middle, high), self[1:4], strict=True):
            new[:, : self.steps] = old[:, :steps]
        return Forest(self.order, low, middle, high, self.sizes)

    def stopped_at(self, clusters: Integers) -> "Forest":
        """Leave out the steps that take each tree past its own number of clusters."""
        is_taken = np.arange(1, self.steps + 1) < clusters[:, None]
        low, middle, high = (bounds * is_taken for bounds in self[1:4])
        return Forest(self.order, low, middle, high, self.sizes)

    def cluster_counts(self) -> Integers:
        """Count each tree's clusters after its last step."""
        counts: Integers = np.count_nonzero(self.high, axis=1) + 1
        return counts

    def some(self, trees: slice | Integers) -> "Forest":
        """Pick some of the trees."""
        return Forest._make(rows[trees] for rows in self)

    def presence(self, universe: int) -> Flags:
        """Flag the leaves that each tree has."""
        has_leaf = np.zeros((len(self.sizes), universe), bool)
        for row, size in enumerate(self.sizes):
            has_leaf[row, self.order[row, :size]] = True
        return has_leaf

    def tree(self, row: int) -> Splits:
        """Give one tree without its padding."""
        steps = np.count_nonzero(self.high[row])
        return Splits(
            self.order[row, : self.sizes[row]], *(ends[row, :steps] for ends in self[1:4])
        )


class Pairs(NamedTuple):
    """Pair p is tree `a[p]` of one forest and tree `b[p]` of another."""

    a: Integers
    b: Integers


class Clusters(NamedTuple):
    """The clusters of each tree after some steps.

    A leaf's `label` is its cluster, or ABSENT. Each cluster was split from its `parent`, and lies
    between `start` and `stop` in the leaf order.
    """

    label: Indices
    parent: Indices
    start: Indices
    stop: Indices


def _blank_forest(trees: int, leaves: int, steps: int) -> Forest:
    low, middle, high = np.zeros((3, trees, steps), np.uint32)
    order = np.zeros((trees, leaves), np.uint32)
    return Forest(order, low, middle, high, np.zeros(trees, np.int64))


def forest_of(trees: Sequence[Splits], steps: int) -> Forest:
    """Put the first steps of each tree in a forest."""
    forest = _blank_forest(len(trees), max(len(tree.order) for tree in trees), steps)
    for row, tree in enumerate(trees):
        forest.sizes[row] = len(tree.order)
        for rows, values in zip(forest[:4], tree, strict=True):
            width = min(len(values), rows.shape[1])
            rows[row, :width] = values[:width]
    return forest


def renumbered(a: Forest, b: Forest) -> tuple[Forest, Forest, int]:
    """Number the leaves of two forests from 0 as they first appear, and count them.

    That drops the numbers that no tree here uses, and makes leaves that are neighbours in the first
    tree neighbours in memory.
    """
    new_number = np.full(int(max(a.order.max(), b.order.max())) + 1, ABSENT, np.uint32)
    order_a, order_b = np.zeros_like(a.order), np.zeros_like(b.order)
    used = _renumber(a.order, a.sizes, new_number, 0, order_a)
    used = _renumber(b.order, b.sizes, new_number, used, order_b)
    return a._replace(order=order_a), b._replace(order=order_b), used


def shared_leaves(a: Forest, b: Forest, universe: int) -> Integers:
    """Count the leaves that each tree of `a` shares with each of `b`."""
    width = -(-universe // 64) * 64
    rows, columns = (np.packbits(f.presence(width), axis=1).view(np.uint64) for f in (a, b))
    return np.array([np.bitwise_count(words & columns).sum(axis=1) for words in rows], np.int64)


def last_clusters(forest: Forest, universe: int) -> Clusters:
    """Find each tree's clusters after its last step. With a `universe` of 0, label no leaves."""
    trees = len(forest.sizes)
    parent, start, stop = np.zeros((3, trees, forest.steps + 1), np.uint32)
    clusters = Clusters(np.full((trees, universe), ABSENT, np.uint32), parent, start, stop)
    _trace_clusters(forest, clusters, np.zeros(forest.order.shape[1] + 1, np.uint32))
    return clusters


def restricted_to(forest: Forest, rows: Integers, present: Flags, others: Integers) -> Forest:
    """Restrict, for each p, tree `rows[p]` to the leaves that are in `present[others[p]]`."""
    result = _blank_forest(len(rows), forest.order.shape[1] + 1, forest.steps)
    _restrict(forest, rows, present, others, result, np.zeros(forest.order.shape[1] + 1, np.uint32))
    return result


def largest_last_cells(order: Indices, own: Clusters, other: Clusters, pairs: Pairs) -> Indices:
    """Find, for each pair, the largest cell in each of the first tree's last clusters."""
    largest = np.zeros((len(pairs.a), own.start.shape[1]), np.uint32)
    shared = np.zeros(other.parent.shape[1] + 1, np.uint32)
    _find_largest(order, own.start, own.stop, other.label, pairs, shared, largest)
    return largest


@in_place_kernel
def _renumber(
    order: Indices, sizes: Integers, new_number: Indices, used: int, result: Indices
) -> int:
    for tree in range(len(order)):
        for position in range(sizes[tree]):
            leaf = order[tree, position]
            if new_number[leaf] == ABSENT:
                new_number[leaf] = used
                used += 1
            result[tree, position] = new_number[leaf]
    return used


@in_place_kernel
def _trace_clusters(forest: Forest, clusters: Clusters, ending_at: Indices) -> None:
    for tree in range(len(forest.sizes)):
        size, order, label = forest.sizes[tree], forest.order[tree], clusters.label[tree]
        parent, start, stop = clusters.parent[tree], clusters.start[tree], clusters.stop[tree]
        ending_at[size], stop[0] = 0, size
        for step in range(len(parent) - 1):
            if forest.high[tree, step] == 0:
                break
            middle, old = forest.middle[tree, step], ending_at[forest.high[tree, step]]
            ending_at[middle], parent[step + 1] = step + 1, old
            start[step + 1], stop[step + 1], start[old] = forest.low[tree, step], middle, middle
        for cluster in range(len(parent) if len(label) else 0):
            for position in range(np.uint64(start[cluster]), np.uint64(stop[cluster])):
                label[order[position]] = cluster


@in_place_kernel
def _restrict(
    forest: Forest, rows: Integers, present: Flags, others: Integers, result: Forest, rank: Indices
) -> None:
    for pair in range(len(rows)):
        tree, is_kept, kept_order = rows[pair], present[others[pair]], result.order[pair]
        order, kept = forest.order[tree], np.uint64(0)
        for position in range(forest.sizes[tree]):
            rank[position], kept_order[kept] = kept, order[position]
            kept += np.uint64(is_kept[order[position]])
        rank[forest.sizes[tree]] = result.sizes[pair] = kept
        for step in range(forest.low.shape[1]):
            result.low[pair, step] = rank[forest.low[tree, step]]
            result.middle[pair, step] = rank[forest.middle[tree, step]]
            result.high[pair, step] = rank[forest.high[tree, step]]


@in_place_kernel
def _find_largest(
    order: Indices,
    start: Indices,
    stop: Indices,
    labels: Indices,
    pairs: Pairs,
    shared: Indices,
    largest: Indices,
) -> None:
    spare = np.uint32(len(shared) - 1)  # This count is of absent leaves, and stays 0.
    for pair in range(len(largest)):
        i, leaves, label = pairs.a[pair], order[pairs.a[pair]], labels[pairs.b[pair]]
        for cluster in range(start.shape[1]):
            if stop[i, cluster] - start[i, cluster] == 1:  # Deep levels have little else.
                largest[pair, cluster] = label[leaves[start[i, cluster]]] < spare
                continue
            best = np.uint32(0)
            for position in range(start[i, cluster], stop[i, cluster]):
                found = label[leaves[position]]
                found = found if found < spare else spare
                shared[found] += np.uint32(found != spare)
                best = shared[found] if shared[found] > best else best
            for position in range(start[i, cluster], stop[i, cluster]):
                found = label[leaves[position]]
                shared[found if found < spare else spare] = 0
            largest[pair, cluster] = best


def unfolded(
    offsets: Integers, merges: Indices, counts: Indices, leaves: Indices, steps: int
) -> Forest:
    """Take the first steps of the trees in a block's columns, as `splits_of` does for one tree."""
    sizes = np.diff(offsets)
    forest = _blank_forest(len(sizes), int(sizes.max()), steps)._replace(sizes=sizes)
    size, start = np.empty((2, 2 * forest.order.shape[1]), np.uint32)
    _walk_from_roots((offsets, merges, counts, leaves), forest, size, start)
    return forest


def by_step(offsets: Integers, by_row: NDArray[Any], steps: int) -> NDArray[Any]:
    """Arrange a value for each merge, such as its height, as a forest's steps are arranged."""
    rows = offsets[1:, None] - 2 - np.arange(steps)
    values: NDArray[Any] = by_row.take(rows, mode="clip")
    values[rows < offsets[:-1, None]] = 0
    return values


@in_place_kernel
def _walk_from_roots(
    trees: tuple[Integers, Indices, Indices, Indices], forest: Forest, size: Indices, start: Indices
) -> None:
    """`size` and `start` are room for each node's leaves and its first position in the order."""
    offsets, merges, counts, leaves = trees
    for tree in range(len(forest.sizes)):
        n, offset = forest.sizes[tree], offsets[tree]
        low, middle, high = forest.low[tree], forest.middle[tree], forest.high[tree]
        for leaf in range(n):
            size[leaf], size[n + leaf] = 1, counts[offset + leaf]
        start[2 * n - 2] = 0
        for step in range(n - 1):
            row = n - 2 - step
            left, right = merges[offset + row, 0], merges[offset + row, 1]
            first, left_size, right_size = start[n + row], size[left], size[right]
            left_is_larger = left_size > right_size  # A branch here would be mispredicted.
            start[left] = first + left_is_larger * right_size
            start[right] = first + (not left_is_larger) * left_size
            if step < len(low):
                low[step], high[step] = first, first + left_size + right_size
                middle[step] = first + (right_size if left_is_larger else left_size)
        for leaf in range(n):
            forest.order[tree, start[leaf]] = leaves[offset + leaf]


def order_from_labels(
    labels: NDArray[np.uint8], starts: Indices, numbers: Indices, width: int
) -> Indices:
    """Rebuild a forest's `order` from each leaf's cluster and where each cluster starts.

    The label 255 marks a leaf that a tree lacks. Leaves get their `numbers`, which ascend within
    each cluster.
    """
    order = np.zeros((len(labels), width), np.uint32)
    _deal_out(labels, starts.copy(), numbers, np.argsort(numbers[: labels.shape[1]]), order)
    return order


@in_place_kernel
def _deal_out(
    labels: NDArray[np.uint8],
    positions: Indices,
    numbers: Indices,
    leaves: Integers,
    order: Indices,
) -> None:
    for tree in range(len(order)):
        label, next_position, row = labels[tree], positions[tree], order[tree]
        for leaf in leaves:
            if label[leaf] != 255:
                row[next_position[label[leaf]]] = numbers[leaf]
                next_position[label[leaf]] += 1
