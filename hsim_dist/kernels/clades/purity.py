"""Dendrogram purity (Heller and Ghahramani 2005), in n log n time for any number of classes."""

import numpy as np

from hsim_dist.arrays import Flags, Integers
from hsim_dist.kernels.compiling import in_place_kernel
from hsim_dist.kernels.linkage import Splits


def dendrogram_purity(tree: Splits, added: Flags, classes: Integers) -> float:
    """Return the mean, over the pairs of leaves of one class, of its share where the two join.

    `classes` has a number for each leaf, or -1 for one that is left out. A step parts leaves of a
    class only if it parts two that follow each other in the tree's order, so under n steps matter.
    """
    n, by_place = len(tree.order), classes[tree.order]
    labelled_before = np.r_[0, np.cumsum(by_place >= 0)]
    places = np.flatnonzero(by_place >= 0)
    members = np.sort(by_place[places] * (n + 1) + places)
    own_class, places = np.divmod(members, n + 1)
    later = np.flatnonzero(own_class[1:] == own_class[:-1]) + 1
    if not len(later):
        return np.nan

    previous = np.full(n, -1)
    previous[places[later]] = places[later - 1]
    joining, clade = np.empty((2, n), np.int64)
    _find_joins(tree, added, previous, np.empty((2, n + 1), np.int64), joining, clade)
    steps = joining[places[later]]
    clades = clade[steps]

    class_start = own_class[later] * (n + 1)
    first, stop, clade_first, clade_stop = (
        members.searchsorted(class_start + border)
        for border in (tree.low[steps], tree.high[steps], tree.low[clades], tree.high[clades])
    )
    pairs = (later - first) * (stop - later)
    sizes = labelled_before[tree.high[clades]] - labelled_before[tree.low[clades]]
    return float(np.average((clade_stop - clade_first) / sizes, weights=pairs))


@in_place_kernel
def _find_joins(
    tree: Splits,
    added: Flags,
    previous: Integers,
    work: Integers,
    joining: Integers,
    clade: Integers,
) -> None:
    """Find the step that parts each place from its `previous`, and the clade of each step.

    A step is its own clade, unless it was added for a polytomy.
    """
    n, step_before, borders = len(previous), work[0], work[1]
    step_before[0] = step_before[n] = -1
    for step in range(n - 1):
        step_before[tree.middle[step]] = clade[step] = step
        if added[step]:
            left, right = step_before[tree.low[step]], step_before[tree.high[step]]
            clade[step] = clade[left if left > right else right]

    # Two leaves join at the earliest step between them. Only a border whose step is earlier than
    # all that follow can be that one, and those borders are kept in a stack.
    depth = 0
    for place in range(1, n):
        while depth and step_before[borders[depth - 1]] > step_before[place]:
            depth -= 1
        borders[depth] = place
        low, high = 0, depth
        depth += 1
        while low < high:
            middle = (low + high) >> 1
            if borders[middle] > previous[place]:
                high = middle
            else:
                low = middle + 1
        joining[place] = step_before[borders[low]]
