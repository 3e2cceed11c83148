"""A tree against fixed classes, on the kernels that compare two trees.

The classes are a second tree that does all its splitting first, while the real tree waits with
empty steps. From then on only the real tree splits.
"""

from collections.abc import Sequence

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.kernels.forest import Pairs, forest_of, renumbered
from hsim_dist.kernels.linkage import Splits
from hsim_dist.metrics.counts import Side, batches
from hsim_dist.metrics.definitions import LEVEL_METRICS


def scores_against_classes(
    trees: Sequence[Splits], classes: Integers, levels: Integers, metrics: Sequence[str]
) -> dict[str, Floats]:
    """A curve for each tree. `classes` has a number for each leaf, negative for no class."""
    fixed = _peeling(classes)
    wait, steps = len(fixed.low), len(fixed.low) + int(levels[-1]) - 1
    *forests, universe = renumbered(
        forest_of([_with_empty_steps(tree, wait, 0) for tree in trees], steps),
        forest_of([_with_empty_steps(fixed, 0, steps - wait)], steps),
    )
    a, b = (Side(forest, levels + wait, universe) for forest in forests)
    last_level = np.array([len(tree.order) for tree in trees])
    scores = {name: np.empty((len(trees), len(levels))) for name in metrics}
    for batch in batches(a, b, Pairs(np.arange(len(trees)), np.zeros(len(trees), np.int64))):
        sums, n, last = batch.leaf_pairs, batch.leaves[:, None], last_level[batch.pairs.a, None]
        together = sums.a[sums.rows.a] + sums.b[sums.rows.b]
        # As for two trees: dropping leaves can leave one cluster and one class, or only singletons.
        trivial = (together == n * (n - 1)) | ((together == 0) & (levels < last))
        undefined = (levels > last) | trivial
        for name in metrics:
            scores[name][batch.pairs.a] = np.where(
                undefined, np.nan, LEVEL_METRICS[name].compute(batch)
            )
    return scores


def _peeling(classes: Integers) -> Splits:
    """Each step parts the smallest class from the rest, as the kernels expect of a whole tree."""
    labelled = np.flatnonzero(classes >= 0)
    known = classes[labelled]
    order = labelled[np.lexsort((known, np.bincount(known)[known]))]
    borders = np.flatnonzero(np.diff(classes[order])) + 1
    parts = order, np.r_[0, borders][:-1], borders, np.full(len(borders), len(order))
    return Splits(*(part.astype(np.uint32) for part in parts))


def _with_empty_steps(tree: Splits, before: int, after: int) -> Splits:
    low, middle = (np.pad(bounds, (before, after)) for bounds in (tree.low, tree.middle))
    return Splits(
        tree.order, low, middle, np.pad(tree.high, (before, after), constant_values=len(tree.order))
    )
