"""The top of a dendrogram, laid out for drawing. Nothing here recurses, so depth is no matter."""

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.trees.tree import Tree, leaf_count


class Outline:
    """The last merges of a tree. Its tips are the clusters of one cut, numbered as `Tree.cut` does.

    Nodes are numbered as in a linkage of the tips: tips first, then one node for each merge.
    """

    def __init__(self, tree: Tree, most_tips: int) -> None:
        n = leaf_count(tree)
        self.tips = min(n, most_tips)
        self.first_row = n - self.tips
        self.tip_of_leaf = tree.cut(self.tips)
        self.sizes = np.bincount(self.tip_of_leaf)
        self.first_leaves = np.unique(self.tip_of_leaf, return_index=True)[1]
        self.heights = np.concatenate([np.zeros(self.tips), tree.linkage[self.first_row :, 2]])
        children = tree.linkage[:, :2].astype(np.int64)

        def renumbered(node: int) -> int:
            if node >= n + self.first_row:
                return node - n - self.first_row + self.tips
            while node >= n:
                node = children[node - n, 0]
            return int(self.tip_of_leaf[node])

        self.merges = [[renumbered(a), renumbered(b)] for a, b in children[self.first_row :]]
        self._leaf_names = tree.leaves

    def order(self) -> Integers:
        """The tips from one end to the other."""
        found, waiting = [], [2 * self.tips - 2]
        while waiting:
            if (node := waiting.pop()) < self.tips:
                found.append(node)
            else:
                waiting += self.merges[node - self.tips][::-1]
        return np.array(found)

    def positions(self) -> Floats:
        """Of every node: tips at 0, 1, 2, and a merge midway between its children."""
        positions = self.order().argsort().astype(float).tolist()
        for left, right in self.merges:
            positions.append((positions[left] + positions[right]) / 2)
        return np.array(positions)

    def groups(self, of_tip: Integers) -> Integers:
        """Of every node: the group that all its tips are in, or -1."""
        groups = of_tip.tolist()
        for left, right in self.merges:
            groups.append(groups[left] if groups[left] == groups[right] else -1)
        return np.array(groups)

    def branches(self, chosen: Flags) -> tuple[Floats, Floats]:
        """Positions and heights of a broken line: the stem of each chosen node, and its bar."""
        x, y = self.positions(), self.heights
        points: list[tuple[float, float]] = []
        for node, (left, right) in enumerate(self.merges, self.tips):
            for child in (left, right):
                stem = [(x[child], y[child])] if chosen[child] else []
                bar = [(x[node], y[node])] if chosen[node] else []
                if stem or bar:
                    points += [*stem, (x[child], y[node]), *bar, (np.nan, np.nan)]
        across, up = np.reshape(points, (-1, 2)).T
        return across, up

    def tip_names(self) -> list[str]:
        """A leaf's name, or in brackets the number of leaves in a folded branch."""
        return [
            f"({size:,})" if size > 1 else self._leaf_names[leaf] if self._leaf_names else str(leaf)
            for size, leaf in zip(self.sizes, self.first_leaves, strict=True)
        ]

    def turn_towards(self, weights: Floats, moments: Floats) -> None:
        """Swap branches so that the one whose tips pull to a lower mean position comes first."""
        weight, moment = weights.tolist(), moments.tolist()
        for pair in self.merges:
            left, right = pair
            if moment[left] * weight[right] > moment[right] * weight[left]:
                pair.reverse()
            weight.append(weight[left] + weight[right])
            moment.append(moment[left] + moment[right])
