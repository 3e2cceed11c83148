"""Where a result's cuts are tied or lopsided."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.reading import tree_blocks
from hsim_dist.arrays import Floats
from hsim_dist.jobs.cut_facts import LOPSIDED


class CutShares(NamedTuple):
    """For each level, the share of the trees whose cut is so."""

    tied: Floats
    lopsided: Floats
    trees: int

    def summary(self) -> xr.Dataset:
        return xr.Dataset(
            {
                "tied_share": ("k", self.tied),
                "lopsided_share": ("k", self.lopsided),
                "trees_cut": self.trees,
            }
        )


def cut_shares(result: xr.Dataset) -> CutShares:
    if "sampled_trees" in result.attrs and "tied_share" in result:
        sampled = result.attrs["sampled_trees"]
        return CutShares(result["tied_share"].values, result["lopsided_share"].values, sampled)
    tied, lopsided, trees = np.zeros(result.sizes["k"]), np.zeros(result.sizes["k"]), 0
    for side in ("", "_b"):
        if f"largest_cluster{side}" not in result:
            continue
        largest = _by_tree(result[f"largest_cluster{side}"])
        lopsided += sum((block >= LOPSIDED).sum(axis=1) for block in tree_blocks(largest))
        trees += largest.shape[1]
        if f"tied{side}" in result:
            tied += sum(block.sum(axis=1) for block in tree_blocks(_by_tree(result[f"tied{side}"])))
    return CutShares(tied / max(trees, 1), lopsided / max(trees, 1), trees)


def _by_tree(variable: xr.DataArray) -> xr.DataArray:
    return variable.expand_dims("tree", 1) if variable.ndim == 1 else variable
