"""What the findings and the figures of a stability study read from it, each thing once."""

import numpy as np
import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.lazy import lazy
from hsim_dist.report.cut_warnings import CutWarnings, cut_warnings
from hsim_dist.report.reading import closest_first, defined_mean
from hsim_dist.trees.tree import Tree

# Hennig's (2007) bounds on a cluster's Jaccard stability.
DISSOLVED, RECOVERED = 0.5, 0.75
SUPPORTS = {
    "au": "approximately unbiased p-value (AU)",
    "clade_frequency": "share of replicates with the clade",
    "bp": "bootstrap probability (BP)",
    "si": "selective inference p-value (SI)",
}


class Study:
    def __init__(self, result: xr.Dataset) -> None:
        self.result = _in_linkage_order(result)
        self.levels: Integers = result["k"].values
        self.suggested_k: int | None = result.attrs.get("suggested_k")
        self.is_suggested = self.suggested_k in self.levels.tolist()
        self.supports = [name for name in SUPPORTS if name in result]

    @lazy
    def warnings(self) -> CutWarnings:
        return cut_warnings(self.result)

    @lazy
    def replicates(self) -> Floats:
        """Each replicate's adjusted Rand index with the reference, by level."""
        return self.result["adjusted_rand"].values

    @lazy
    def means(self) -> Floats:
        return defined_mean(self.replicates, 1)

    @lazy
    def noise(self) -> Floats | None:
        """Each null data set's mean, by level."""
        if "null_adjusted_rand" not in self.result or not self.result["null_adjusted_rand"].size:
            return None
        return defined_mean(self.result["null_adjusted_rand"].values, 2)

    @lazy
    def needed(self) -> Floats:
        """The mean that each level must pass to be suggested; held only with a noise control."""
        return self.result["adjusted_rand_needed"].values

    @lazy
    def focus(self) -> int:
        """The place of the level to show in detail: the suggested, or else the most stable."""
        if self.is_suggested:
            return int(np.argmax(self.levels == self.suggested_k))
        proper = (self.levels > 1) & (self.levels < self.result.sizes["leaf"])
        margin = self.means - (0 if self.noise is None else defined_mean(self.noise, 1))
        return int([*closest_first(np.where(proper, margin, np.nan), 1), 0][0])

    @lazy
    def tree(self) -> Tree:
        return Tree(self.result["linkage"].values, self.result["leaf"].values.tolist())

    def clusters(self, name: str, place: int) -> Floats:
        """A variable's value for each cluster of one level."""
        return self.result[name].isel(k=place, cluster=slice(self.levels[place])).values

    def leaves(self, name: str, place: int) -> Floats:
        return self.result[name].isel(k=place).values

    def support(self, name: str) -> Floats:
        """NaN for a clade that a tie made: every replicate breaks the tie alike."""
        return np.where(self.result["clade_tied"].values, np.nan, self.result[name].values)

    def level_note(self, place: int) -> str:
        if place != self.focus:
            return ""
        if self.is_suggested:
            return f"k = {self.suggested_k} is the suggested cut."
        why = "is the most stable" if self.noise is None else "does best against noise"
        return f"No cut is suggested; k = {self.levels[place]} is shown because it {why}."


def _in_linkage_order(result: xr.Dataset) -> xr.Dataset:
    """The linkage and the memberships refer to leaves, clades and clusters by their places."""
    leaves, finest = result.attrs["inputs"]["table"]["rows"], int(result["k"].values[-1])
    for numbers, count in (("leaf_number", leaves), ("clade", leaves - 1), ("cluster", finest)):
        held = result[numbers].values
        if not np.array_equal(np.sort(held, axis=None)[:count], np.arange(count)):
            raise InputError(
                "Some leaves, clades or clusters were selected from this study, but its tree has "
                "them all. Give the whole result, or select only levels."
            )
        if (np.diff(held) < 0).any():
            result = result.sortby(numbers)
    return result
