"""The classical linkage methods, and whether ties in the distances made a tree arbitrary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.distances import LIKE_EUCLIDEAN, as_points, from_squares, imported
from hsim_dist.clustering.ward import distinct_rows, expanded, ward_merges
from hsim_dist.kernels.clustering import linking
from hsim_dist.kernels.clustering.distances import distances_among
from hsim_dist.kernels.clustering.linking import TIE, linkage_of

# As an attribute of a tree: another order of the table's rows may give another tree.
ARBITRARY = ("ties", "arbitrary")
GINI_THRESHOLD = 0.3

_MOST_NAMED, _FEW_MERGES = 5, 500
_CHAIN_RULES = {
    "ward": linking.WARD,
    "average": linking.AVERAGE,
    "complete": linking.COMPLETE,
    "weighted": linking.WEIGHTED,
}


class Merged(NamedTuple):
    linkage: Floats
    # Whether a merge had a rival that was as near; None where the method cannot tell.
    met_tie: bool | None


class Distances(NamedTuple):
    """The distances among `rows`, which ascend, within those of n rows.

    `values` are condensed, or a flattened square matrix, in which a row is quicker to read.
    """

    values: Floats
    n: int
    rows: Integers

    def gathered(self) -> Floats:
        """Give them condensed. The array may be shared, and must not be changed."""
        if len(self.values) == len(self.rows) * (len(self.rows) - 1) // 2:
            return self.values
        return distances_among(*self)

    def reversed(self) -> "Distances":
        """Give those of the same rows from last to first."""
        condensed = distances_among(self.values, self.n, self.rows[::-1].copy())
        return Distances(condensed, len(self.rows), np.arange(len(self.rows)))


def link_distances(distances: Distances, method: str, sizes: Integers | None = None) -> Merged:
    """Link by the distances. `sizes` are the leaves' weights in average and Genie linkage."""
    sizes = np.ones(len(distances.rows), np.int64) if sizes is None else sizes
    if method in _CHAIN_RULES:
        pairs, heights, met_tie = linking.chain_merges(*distances, sizes, _CHAIN_RULES[method])
        heights = np.sqrt(heights) if method == "ward" else heights
        return Merged(sorted_linkage(pairs, heights), met_tie)
    if method in ("single", "genie"):
        return _along_edges(*linking.spanning_tree(*distances), method, sizes)
    condensed = distances.gathered()
    is_shared = condensed is distances.values
    linkage = imported("fastcluster").linkage(condensed, method, preserve_input=is_shared)
    return Merged(linkage, _tie_doubt(linkage[:, 2]))


def link_rows(values: Floats, method: str, distance: str, sizes: Integers | None = None) -> Merged:
    """Link in memory that grows only with the table. `sizes` are weights for Ward and Genie."""
    if method == "ward" and sizes is None and (distinct := distinct_rows(values)):
        linkage, met_tie = link_rows(distinct.centres, method, distance, distinct.sizes)
        return Merged(expanded(linkage, distinct.of_row), met_tie)
    sizes = np.ones(len(values), np.int64) if sizes is None else sizes
    if method == "ward":
        pairs, squares, met_tie = ward_merges(values, sizes)
        return Merged(sorted_linkage(pairs, np.sqrt(squares)), met_tie)
    if method in ("single", "genie") and distance in LIKE_EUCLIDEAN:
        edges, squares = linking.euclidean_spanning_tree(as_points(values, distance).T.copy())
        return _along_edges(edges, from_squares(squares, distance), method, sizes)
    linkage = imported("fastcluster").linkage_vector(values, method, distance)
    return Merged(linkage, False if method == "single" else _tie_doubt(linkage[:, 2]))


def sorted_linkage(pairs: Integers, heights: Floats) -> Floats:
    """Make a linkage of merges that come in any order, but each after those within it."""
    order = np.argsort(heights, kind="stable")
    return linkage_of(pairs[order], heights[order])


def clade_keys(linkage: Floats, reverse: bool = False) -> list[int]:
    """Give a key for each clade above height 0, in the order of the merges.

    With `reverse`, the linkage is that of the rows from last to first.
    """
    keys = np.random.default_rng(0).integers(2**62, size=len(linkage) + 1).tolist()
    keys = keys[::-1] if reverse else keys
    for left, right in linkage[:, :2].astype(np.int64).tolist():
        keys.append(keys[left] + keys[right])
    return [keys[len(linkage) + 1 + merge] for merge in np.flatnonzero(linkage[:, 2] > 0)]


def tie_notice(names: Sequence[str]) -> str:
    """Word the warning for these trees, which ties made arbitrary."""
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED:,} more"
    return (
        f"Ties in the distances made the tree arbitrary for {listed}: some merges had a rival that "
        "was just as near, so another order of the rows may give another tree, even at cuts that "
        "are not marked as tied. Single linkage does not depend on ties."
    )


def _along_edges(edges: Integers, lengths: Floats, method: str, sizes: Integers) -> Merged:
    """Link along a minimum spanning tree, whose edges come in Prim's order."""
    if method == "single":
        # Joining each leaf to the one before it differs only in the order of tied merges, and is
        # what SciPy and fastcluster do.
        edges[1:, 0] = edges[:-1, 1]
        return Merged(sorted_linkage(edges, lengths), False)
    linkage = linkage_of(*linking.genie_merges(edges, lengths, sizes, GINI_THRESHOLD))
    return Merged(linkage, _tie_doubt(lengths))


def _tie_doubt(heights: Floats) -> bool | None:
    """Give None where ties may have mattered. In a large table, they also leave equal heights."""
    if len(heights) < _FEW_MERGES:
        return None
    positive = np.sort(heights[heights > 0])
    return None if (positive[1:] <= positive[:-1] * TIE).any() else False
