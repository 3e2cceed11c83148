"""Trees made from columns of labels: one flat partition, or ranks such as family and genus."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.trees.tree import RANKS, Attribute, Columns, PickedLeaves, Tree

# Each leaf's label as a number from 0, or -1 where it has none.
Codes = NDArray[np.signedinteger[Any]]


class RankTree(Tree):
    """A tree in which the finest groups join at height 0, the next at 1, and so on.

    It keeps only the labels and makes its merges when they are asked for, since they take some
    30 times the memory. `ranks` go from coarse to fine, and have at least two leaves.
    """

    def __init__(
        self,
        ranks: Sequence[Codes],
        leaves: PickedLeaves | None,
        name: str,
        attrs: dict[str, Attribute],
    ) -> None:
        self.name, self.attrs = name, {**attrs, RANKS: len(ranks)}
        self._picked, self._leaves = leaves, None
        self._groups = _groups_by_path(ranks)

    @property
    def _linkage(self) -> Floats:  # type: ignore[override]
        return _merges_of(self)[0]

    @property
    def _columns(self) -> Columns:  # type: ignore[override]
        return _merges_of(self)[1]


def _groups_by_path(ranks: Sequence[Codes]) -> list[Codes]:
    """Number each rank's groups by their first leaves. A group is known by its whole path."""
    groups, paths = [], ranks[0].astype(np.int64) + 1
    for rank, codes in enumerate(ranks):
        if rank:
            paths = np.unique(paths * (int(codes.max()) + 2) + codes + 1, return_inverse=True)[1]
        first_leaves = np.full(paths.max() + 1, len(paths))
        np.minimum.at(first_leaves, paths, np.arange(len(paths)))
        numbers = first_leaves.argsort().argsort().astype(np.min_scalar_type(-len(first_leaves)))
        groups.append(np.where(codes < 0, -1, numbers[paths]))
    return groups


@lru_cache(maxsize=2)
def _merges_of(tree: RankTree) -> tuple[Floats, Columns]:
    """Join each group's members one by one, from the finest rank up to the root."""
    n = len(tree._groups[0])
    linkage, added, done = np.empty((n - 1, 4)), np.empty(n - 1, bool), 0
    # Each subtree that is still to be joined has a node, one of its leaves, and a size.
    nodes, leaves, sizes = np.arange(n), np.arange(n), np.ones(n, np.int64)
    for height, by_leaf in enumerate([*tree._groups[::-1], np.zeros(n, np.int8)]):
        order = by_leaf[leaves].argsort(kind="stable")
        nodes, leaves, sizes = nodes[order], leaves[order], sizes[order]
        groups, joins = by_leaf[leaves], np.zeros(len(order) + 1, bool)
        # A subtree without a label at this rank joins nothing, and waits for the next.
        joins[1:-1] = (groups[1:] == groups[:-1]) & (groups[1:] >= 0)
        at = np.flatnonzero(joins)
        rows, right = slice(done, done + len(at)), nodes[at]
        nodes[at], sizes = (
            np.arange(n + rows.start, n + rows.stop),
            _running_sums(sizes, joins[:-1]),
        )
        linkage[rows, 0], linkage[rows, 1] = nodes[at - 1], right
        linkage[rows, 2], linkage[rows, 3], added[rows] = height, sizes[at], joins[at + 1]
        ends, done = np.flatnonzero(~joins[1:]), rows.stop
        nodes, leaves, sizes = nodes[ends], leaves[ends], sizes[ends]
    return linkage, {"added": added} if added.any() else {}


def _running_sums(values: Integers, continues: NDArray[np.bool_]) -> Integers:
    """Sum up the values, starting afresh at each one that does not continue a run."""
    sums, starts = values.cumsum(), np.flatnonzero(~continues)
    sums -= np.repeat(sums[starts] - values[starts], np.diff(starts, append=len(values)))
    return sums
