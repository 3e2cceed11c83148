"""What the findings and the figures of a score read from it, each thing once."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.lazy import lazy
from hsim_dist.report.cut_warnings import CutWarnings, cut_warnings
from hsim_dist.report.measures import MEASURES, best_first
from hsim_dist.report.reading import names_along, tree_blocks


class BestCuts(NamedTuple):
    """Each tree's best value and its level's place; and the trees that have one, best first."""

    values: Floats
    places: Integers
    order: Integers


class Score:
    def __init__(self, result: xr.Dataset) -> None:
        self.result = result if "tree" in result.dims else result.expand_dims("tree", -1)
        self.levels: Integers = result["k"].values
        self.names = names_along(self.result, "tree")
        self.metrics = best_first([str(name) for name in result.data_vars])
        self.judge = self.metrics[0]

    @lazy
    def warnings(self) -> CutWarnings:
        return cut_warnings(self.result)

    @lazy
    def best(self) -> BestCuts:
        """Of equal cuts, the coarser wins."""
        sign, by_block = MEASURES[self.judge].sign, []
        for block in tree_blocks(self.result[self.judge]):
            at = np.where(np.isnan(block), -np.inf, sign * block).argmax(axis=0)
            by_block.append((block[at, np.arange(len(at))], at))
        values, places = map(np.concatenate, zip(*by_block, strict=True))
        order = np.lexsort((places, -sign * values))[: np.count_nonzero(~np.isnan(values))]
        return BestCuts(values, places, order)
