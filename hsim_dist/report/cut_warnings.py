"""Where a result's cuts are tied or lopsided."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.report.reading import LOPSIDED, tree_blocks
from hsim_dist.report.wording import level_list


class CutWarnings(NamedTuple):
    """For each level, the share of the trees whose cut is so."""

    tied: Floats
    lopsided: Floats
    trees: int

    def sentences(self, levels: Integers) -> list[str]:
        found = []
        if (lopsided := (self.lopsided > 0) & (levels > 1)).any():
            found.append(
                f"One cluster holds at least {LOPSIDED:.0%} of the leaves at "
                f"{self._where(self.lopsided[lopsided], levels[lopsided])}: "
                "high scores between such cuts mean little."
            )
        if (tied := self.tied > 0).any():
            found.append(
                f"Cuts are tied at {self._where(self.tied[tied], levels[tied])}: "
                "there the order of the merges decides the clusters, not their heights."
            )
        return found

    def _where(self, shares: Floats, levels: Integers) -> str:
        fewest, most = (round(share * self.trees) for share in (shares.min(), shares.max()))
        among = f", in {'up to ' * (fewest < most)}{most:,} of the {self.trees:,} trees"
        return level_list(levels) + among * (self.trees > 1)


def cut_warnings(result: xr.Dataset) -> CutWarnings:
    tied, lopsided, trees = np.zeros(result.sizes["k"]), np.zeros(result.sizes["k"]), 0
    for side in ("", "_b"):
        if f"tied{side}" not in result or f"largest_cluster{side}" not in result:
            continue
        ties, largest = (result[f"{name}{side}"] for name in ("tied", "largest_cluster"))
        if ties.ndim == 1:
            ties, largest = (variable.expand_dims("tree", 1) for variable in (ties, largest))
        tied += sum(block.sum(axis=1) for block in tree_blocks(ties))
        lopsided += sum((block >= LOPSIDED).sum(axis=1) for block in tree_blocks(largest))
        trees += ties.shape[1]
    return CutWarnings(tied / max(trees, 1), lopsided / max(trees, 1), trees)
