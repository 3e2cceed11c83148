"""The largest clades of a tree with polytomies, laid out for drawing. Nothing here recurses."""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers


class Cladogram:
    """Nodes are the tips and then the clades that are drawn, each after all that it holds.

    A small tree has a tip for each leaf. In a larger one, the leaves of a clade that are in none of
    its drawn subclades make one tip.
    """

    def __init__(self, linkage: Floats, is_clade: Flags, most_tips: int) -> None:
        n = len(linkage) + 1
        by_size = np.flatnonzero(is_clade)[np.argsort(linkage[is_clade, 3], kind="stable")]
        # The linkage row of each clade that is drawn.
        self.rows: Integers = by_size[-most_tips:]
        holder = _nearest_drawn_ancestors(linkage, self.rows)
        _, self.first_leaves, self.tip_of_leaf = np.unique(
            holder[:n] if n > most_tips else np.arange(n), return_index=True, return_inverse=True
        )
        self.sizes, self.tips = np.bincount(self.tip_of_leaf), len(self.first_leaves)
        # Of every node but the root, which is the last.
        self.parents = self.tips + holder[np.concatenate([self.first_leaves, n + self.rows[:-1]])]
        self._leaves_under = np.concatenate([self.sizes, linkage[self.rows, 3]])

    def places(self) -> tuple[Floats, Floats]:
        """Each node's steps from the tips, and its place along them. Small branches come first."""
        nodes = len(self.parents) + 1
        children: list[list[int]] = [[] for _ in range(nodes)]
        for node in np.argsort(self._leaves_under[:-1], kind="stable").tolist():
            children[self.parents[node]].append(node)
        steps, along, waiting, tips = np.zeros(nodes), np.zeros(nodes), [nodes - 1], 0
        while waiting:
            node = waiting.pop()
            waiting += children[node][::-1]
            if node < self.tips:
                along[node], tips = tips, tips + 1
        for node in range(self.tips, nodes):
            ends = along[children[node][0]], along[children[node][-1]]
            steps[node], along[node] = steps[children[node]].max() + 1, np.mean(ends)
        return steps, along


def _nearest_drawn_ancestors(linkage: Floats, rows: Integers) -> Integers:
    """For each node of the linkage, the place in `rows` of the smallest clade above it."""
    n, place = len(linkage) + 1, {row: at for at, row in enumerate(rows.tolist())}
    holder = [0] * (2 * n - 1)
    for row, (left, right) in reversed(list(enumerate(linkage[:, :2].astype(np.int64).tolist()))):
        holder[left] = holder[right] = place.get(row, holder[n + row])
    return np.array(holder)
