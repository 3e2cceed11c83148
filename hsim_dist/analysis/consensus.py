"""What a consensus says: its clearest level, the leaves in doubt, the rogues and the clades."""

import numpy as np
import xarray as xr

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.runs import verdict_on_runs
from hsim_dist.analysis.view import Variables
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.formats.result_tables import tree_in
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.lazy import lazy
from hsim_dist.store.legacy import overstates_transfer
from hsim_dist.trees.tree import Tree

# A leaf is unsure when its consensus with the rest of its cluster is below this.
UNSURE = 0.5
# A main cluster has at least this share of the leaves.
MAIN = 0.05
# Below this clarity, which is that of two unrelated trees, the consensus is weak.
WEAK = 0.5
# A rogue moves this many times as often as the mean leaf, and at least this often in a tree.
ROGUE_FACTOR, ROGUE_MOVES = 3, 0.5
# This is the usual bound for bootstrap and transfer support (Lemoine and others 2018).
WELL_SUPPORTED = 0.7
CLADE_SUPPORTS = ("clade_transfer", "clade_frequency")
# Levels whose clarity differs by no more than this are about as clear.
AS_CLEAR = 0.02

# A rogue dissolves the clades among which it wanders, so a larger polytomy may be hiding one.
_MOST_CHILDREN = 4
_OF_CUTS = ("clarity", "pac", "tied", "tied_trees")
_ATTRIBUTES = {"pac_exact": True, "trees_without_heights": 0, "partitions": False, "mcc_tree": ""}


class ConsensusView(ClusteringView):
    """Leaves that no tree holds are in no cluster, so they are left out of all but the tree."""

    cluster_score, leaf_score = "cluster_consensus", "leaf_consensus"

    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        super().__init__(result, k)
        self._whole = self.result
        self.trees: int = result.attrs["inputs"]["trees"]["trees"]
        self.result = self.result.isel(leaf=self.membership(0) >= 0)

    @property
    def tied_at_cut(self) -> Flags:
        """Whether each level's cut is arbitrary. Ties below the cut may move only a leaf or two."""
        flags: Flags = self.result.get("tied_at_cut", self.result["tied"]).values
        return flags

    def without_tied_levels(self) -> "ConsensusView":
        """Keep the level in detail, and the others whose clusters are not arbitrary."""
        is_kept = ~self.tied_at_cut | (np.arange(len(self.levels)) == self.focus)
        view = ConsensusView(self._whole.isel(k=is_kept), int(self.levels[self.focus]))
        view.classes = self.classes
        return view

    def leaves_as_given(self) -> tuple[list[str], bool]:
        leaves, attrs = self._whole["leaf"].values, self.result.attrs
        if "leaf_position" in self._whole:
            positions = self._whole["leaf_position"].values
            leaves = leaves[positions.argsort()[np.count_nonzero(positions < 0) :]]
        return leaves.tolist(), attrs.get("one_leaf_order", attrs["options"]["reference"] is None)

    @lazy
    def tree(self) -> Tree:
        return tree_in(self._whole)

    @lazy
    def shares(self) -> Floats:
        """Each cluster's share of the leaves, by level."""
        sizes: Floats = np.nan_to_num(self.result["cluster_size"].values)
        return sizes / self.result.sizes["leaf"]

    @property
    def clearest(self) -> int:
        """The index of the level with the highest clarity: the default one, if it is among them."""
        clarity = np.nan_to_num(self.result["clarity"].values)
        is_highest = clarity[self.default_focus] >= clarity.max() - 1e-9
        return self.default_focus if is_highest else int(clarity.argmax())

    @property
    def default_focus(self) -> int:
        """Of the levels that are about the clearest, the coarsest with the most main clusters.

        A level that is no real cut, lopsided or tied is passed over while there is another.
        """
        if self.height is not None:
            return int(np.abs(self.levels - self.result.attrs["suggested_k"]).argmin())
        clarity = self.result["clarity"].values
        flaws = np.isnan(clarity), self.shares.max(axis=1) >= LOPSIDED, self.tied_at_cut
        indices = np.arange(len(self.levels))
        for has_flaw in flaws:
            indices = indices if has_flaw[indices].all() else indices[~has_flaw[indices]]
        clarity = np.nan_to_num(clarity[indices])
        indices = indices[clarity >= clarity.max() - AS_CLEAR]
        return int(indices[np.argmax(np.sum(self.shares[indices] >= MAIN, axis=1))])

    @lazy
    def is_rogue(self) -> Flags:
        moves = self.result["leaf_transfers"].values
        is_rogue: Flags = (moves >= ROGUE_MOVES) & (moves > ROGUE_FACTOR * np.nanmean(moves))
        return is_rogue

    @lazy
    def shows_rogues(self) -> bool:
        """Whether the tree is so well resolved that a rogue would have clades to move for."""
        is_added = self.result["clade_tied"].values
        children = [1] * (len(is_added) + 1)
        for row, (left, right) in enumerate(self.tree.linkage[:, :2].astype(np.int64).tolist()):
            if (count := children[left] + children[right]) > _MOST_CHILDREN:
                return False
            children.append(count if is_added[row] else 1)
        return bool(2 * is_added.sum() < len(is_added))

    def summary(self, brief: bool = False) -> xr.Dataset:
        result, options = self.result, self.result.attrs["options"]
        variables: Variables = {
            "trees": self.trees,
            **{
                name: (result[name].dims, result[name].values)
                for name in _OF_CUTS
                if name in result
            },
            "tied_at_cut": ("k", self.tied_at_cut),
            "largest_cluster": ("k", self.shares.max(axis=1)),
            "unsure": ("leaf", self.leaves("leaf_consensus", self.focus) < UNSURE),
            **(self._clades(brief) if "linkage" in result else {}),
        }
        if self.height is None:
            variables["clearest_k"] = self.levels[self.clearest]
        else:
            clusters = result["clusters"].values
            variables |= {"height": self.height, "suggested_k": result.attrs["suggested_k"]}
            variables |= {"fewest_clusters": clusters.min(), "most_clusters": clusters.max()}
        if overstates_transfer(result.attrs):
            variables["transfer_overstated"] = True
        runs = verdict_on_runs(result)
        return (
            self.cluster_summary()
            .assign(variables)
            .merge(runs)
            .assign_attrs(
                {name: result.attrs.get(name, default) for name, default in _ATTRIBUTES.items()},
                reference=options["reference"] or "",
                unrooted=options["unrooted"],
                **runs.attrs,
            )
        )

    def _clades(self, brief: bool) -> Variables:
        supports = {name: self.support(name) for name in CLADE_SUPPORTS}
        is_tested = ~np.isnan(supports["clade_frequency"])
        # The root is in every tree, and without a root its two children are one split.
        is_tested[-1] = False
        children = self.tree.linkage[-1, :2].astype(np.int64) - len(is_tested) - 1
        if self.result.attrs["options"]["unrooted"] and children.min() >= 0:
            is_tested[children[0]] &= ~is_tested[children[1]]
        return {
            **{name: ("clade", np.where(is_tested, by, np.nan)) for name, by in supports.items()},
            "leaf_transfers": ("leaf", self.result["leaf_transfers"].values),
            "rogue": ("leaf", self.is_rogue),
            "shows_rogues": self.shows_rogues,
            **({} if brief else self.clade_members()),
        }


def consensus_order(view: ClusteringView) -> Integers:
    """Order the leaves by the consensus's dendrogram, or a study's by cluster and firmness."""
    if "consensus_order" in view.result:
        return view.leaves("consensus_order", view.focus).argsort()
    return np.lexsort((-view.leaves(view.leaf_score, view.focus), view.membership(view.focus)))


def consensus_of(view: ClusteringView, leaves: Integers) -> Floats:
    """Read the consensus matrix of some leaves at the level in detail, in their order."""
    matrix = view.result["consensus_matrix"].isel(k=view.focus, missing_dims="ignore")
    # They are taken by name, since leaf_a and leaf_b can be sorted apart from leaf.
    names = view.result["leaf"].values[leaves]
    return matrix.compute().sel(leaf_a=names, leaf_b=names).values
