"""What a consensus says: its clearest level, the leaves in doubt, the rogues and the clades."""

import numpy as np
import xarray as xr

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.view import Variables
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.formats.result_tables import tree_in
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.lazy import lazy
from hsim_dist.trees.tree import Tree

# A leaf is unsure when its consensus with the rest of its cluster is below this.
UNSURE = 0.5
# A main cluster has at least this share of the leaves.
MAIN = 0.05
# A rogue moves this many times as often as the mean leaf, and at least this often in a tree.
ROGUE_FACTOR, ROGUE_MOVES = 3, 0.5
# The usual bound for bootstrap and transfer support (Lemoine and others 2018).
WELL_SUPPORTED = 0.7
CLADE_SUPPORTS = ("clade_transfer", "clade_frequency")

_AS_CLEAR = 0.02
_BY_LEVEL = ("clarity", "pac", "tied", "tied_trees")


class ConsensusView(ClusteringView):
    """Leaves that no tree holds are in no cluster, so they are left out of all but the tree."""

    cluster_score, leaf_score = "cluster_consensus", "leaf_consensus"

    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        super().__init__(result, k)
        self._whole = self.result
        self.trees: int = result.attrs["inputs"]["trees"]["trees"]
        self.result = self.result.isel(leaf=self.membership(0) >= 0)

    @lazy
    def tree(self) -> Tree:
        return tree_in(self._whole)

    @lazy
    def shares(self) -> Floats:
        """Each cluster's share of the leaves, by level."""
        sizes: Floats = np.nan_to_num(self.result["cluster_size"].values)
        return sizes / self.result.sizes["leaf"]

    @property
    def default_focus(self) -> int:
        """Of the levels that are about the clearest, the coarsest with the most main clusters.

        A level that is no real cut, lopsided or tied is passed over while there is another.
        """
        clarity = self.result["clarity"].values
        flaws = np.isnan(clarity), self.shares.max(axis=1) >= LOPSIDED, self.result["tied"].values
        indices = np.arange(len(self.levels))
        for has_flaw in flaws:
            indices = indices if has_flaw[indices].all() else indices[~has_flaw[indices]]
        clarity = np.nan_to_num(clarity[indices])
        indices = indices[clarity >= clarity.max() - _AS_CLEAR]
        return int(indices[np.argmax(np.sum(self.shares[indices] >= MAIN, axis=1))])

    @lazy
    def is_rogue(self) -> Flags:
        moves = self.result["leaf_transfers"].values
        is_rogue: Flags = (moves >= ROGUE_MOVES) & (moves > ROGUE_FACTOR * np.nanmean(moves))
        return is_rogue

    def summary(self, brief: bool = False) -> xr.Dataset:
        result, options = self.result, self.result.attrs["options"]
        variables: Variables = {
            "trees": self.trees,
            **{name: ("k", result[name].values) for name in _BY_LEVEL},
            "largest_cluster": ("k", self.shares.max(axis=1)),
            "unsure": ("leaf", self.leaves("leaf_consensus", self.focus) < UNSURE),
            **(self._clades(brief) if "linkage" in result else {}),
        }
        summary = self.cluster_summary().assign(variables)
        return summary.assign_attrs(
            pac_exact=result.attrs["pac_exact"],
            reference=options["reference"] or "",
            unrooted=options["unrooted"],
            trees_without_heights=result.attrs.get("trees_without_heights", 0),
        )

    def _clades(self, brief: bool) -> Variables:
        supports = {name: self.support(name) for name in CLADE_SUPPORTS}
        is_tested = ~np.isnan(supports["clade_transfer"])
        # The root is in every tree, and without a root its two children are one split.
        is_tested[-1] = False
        children = self.tree.linkage[-1, :2].astype(np.int64) - len(is_tested) - 1
        if self.result.attrs["options"]["unrooted"] and children.min() >= 0:
            is_tested[children[0]] &= ~is_tested[children[1]]
        return {
            **{name: ("clade", np.where(is_tested, by, np.nan)) for name, by in supports.items()},
            "leaf_transfers": ("leaf", self.result["leaf_transfers"].values),
            "rogue": ("leaf", self.is_rogue),
            **({} if brief else self.clade_members()),
        }


def consensus_order(view: ClusteringView) -> Integers:
    """The leaves, cluster by cluster: as the consensus's own dendrogram has them, or in a study
    from the firmest to the loosest."""
    if "consensus_order" in view.result:
        return view.leaves("consensus_order", view.focus).argsort()
    return np.lexsort((-view.leaves(view.leaf_score, view.focus), view.membership(view.focus)))


def consensus_of(view: ClusteringView, leaves: Integers) -> Floats:
    """The consensus matrix of some leaves at the level in detail, in their order."""
    matrix = view.result["consensus_matrix"].isel(k=view.focus)
    # By name, since leaf_a and leaf_b can be sorted apart from leaf.
    names = view.result["leaf"].values[leaves]
    return matrix.compute().sel(leaf_a=names, leaf_b=names).values
