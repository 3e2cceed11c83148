"""Per-level scores of blocks of trees, against each other or against known classes.

Trees are cut at the same levels, or else each at one height. A forest for a height has only the
steps above it, and None stands for its levels.
"""

from collections.abc import Sequence

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.forest import Forest, Pairs, forest_of, renumbered, unfolded
from hsim_dist.kernels.linkage import Splits
from hsim_dist.metrics.counts import Side, batches
from hsim_dist.metrics.definitions import LEVEL_METRICS
from hsim_dist.trees.block import TreeBlock


def forest_down_to(trees: TreeBlock, level: int) -> Forest:
    """Unfold the trees from their roots to this number of clusters."""
    return unfolded(trees.offsets, trees.merges, trees.counts, trees.leaves, level - 1)


def forest_above(trees: TreeBlock, height: float) -> Forest:
    """Unfold each tree from its root to its cut at this height."""
    trees, clusters = trees.cut_at(height)
    return forest_down_to(trees, int(clusters.max())).stopped_at(clusters)


def forest_of_labels(partitions: Sequence[Integers] | Integers) -> Forest:
    """Make a tree for each partition, whose last cut it is. A negative label leaves a leaf out."""
    trees = [_peeled(labels) for labels in partitions]
    return forest_of(trees, max(len(tree.low) for tree in trees))


def sides_of(a: Forest, b: Forest, levels: Integers | None) -> tuple[Side, Side]:
    """Give two forests the same steps, and number only the leaves that they have."""
    steps = max(a.steps, b.steps)
    a, b, universe = renumbered(a.with_steps(steps), b.with_steps(steps))
    return Side(a, levels, universe), Side(b, levels, universe)


def scores_between(
    a: TreeBlock,
    b: TreeBlock,
    levels: Integers | None,
    height: float | None = None,
) -> Floats:
    """Give the adjusted Rand index of each tree of `a` with each of `b`, on their shared leaves.

    The last axis has the ascending levels, or one value if there is a height.
    """
    if height is None:
        assert levels is not None
        sides = sides_of(forest_down_to(a, levels[-1]), forest_down_to(b, levels[-1]), levels)
    else:
        sides = sides_of(forest_above(a, height), forest_above(b, height), None)
    rows, columns = len(a.sizes), len(b.sizes)
    scores = np.empty((rows, columns, len(sides[0].levels)))
    for batch in batches(*sides, Pairs(*np.divmod(np.arange(rows * columns), columns))):
        scores[batch.pairs] = LEVEL_METRICS["adjusted_rand"].scores(batch)
    return scores


def scores_against_classes(
    trees: Forest, classes: Integers, levels: Integers | None, metrics: Sequence[str]
) -> dict[str, Floats]:
    """Give a curve for each tree. `classes` has a number for each leaf, negative for no class.

    The classes are a second tree that does all its splitting first, while the real trees wait with
    empty steps. From then on only the real trees split.
    """
    count, fixed = len(trees.sizes), forest_of_labels([classes])
    clusters = trees.cluster_counts()[:, None] if levels is None else np.tile(levels, (count, 1))
    asked = np.array([trees.steps + 1]) if levels is None else levels
    sides = sides_of(_waiting(trees, fixed.steps), fixed, asked + fixed.steps)
    scores = {name: np.empty((count, len(asked))) for name in metrics}
    for batch in batches(*sides, Pairs(np.arange(count), np.zeros(count, np.int64))):
        sums, n, rows = batch.leaf_pairs, batch.leaves[:, None], batch.pairs.a
        together, spare = sums.a[sums.rows.a] + sums.b[sums.rows.b], trees.sizes[rows, None]
        spare = spare - clusters[rows]
        # Dropping leaves can leave one cluster and one class, or only singletons.
        undefined = (spare < 0) | (together == n * (n - 1)) | ((together == 0) & (spare > 0))
        for name in metrics:
            scores[name][rows] = np.where(undefined, np.nan, LEVEL_METRICS[name].compute(batch))
    return scores


def _peeled(labels: Integers) -> Splits:
    """Part the smallest cluster from the rest at each step, as the kernels expect of a tree."""
    labelled = np.flatnonzero(labels >= 0)
    known = labels[labelled]
    order = labelled[np.lexsort((known, np.bincount(known)[known]))]
    borders = np.flatnonzero(np.diff(labels[order])) + 1
    parts = order, np.r_[0, borders][:-1], borders, np.full(len(borders), len(order))
    return Splits(*(part.astype(np.uint32) for part in parts))


def _waiting(trees: Forest, steps: int) -> Forest:
    """Begin each tree with steps that part nothing from the whole."""
    low, middle, high = (np.pad(bounds, ((0, 0), (steps, 0))) for bounds in trees[1:4])
    high[:, :steps] = trees.sizes[:, None]
    return Forest(trees.order, low, middle, high, trees.sizes)
