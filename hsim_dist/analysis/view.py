"""What the views of all kinds of result have in common."""

from typing import Any

import xarray as xr

from hsim_dist.analysis.cut_shares import CutShares, cut_shares
from hsim_dist.analysis.reading import place_of_level
from hsim_dist.arrays import Integers
from hsim_dist.lazy import lazy

# A summary's variables, as xarray.Dataset takes them.
Variables = dict[str, Any]


class View:
    """A finished result, from which findings and figures read each thing once.

    A level is known by its place in `levels`. `asked` is the place of the user's k, if any.
    """

    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        self.result = result
        self.levels: Integers = result["k"].values
        self.asked = self.place_of(k)

    def place_of(self, k: int | None) -> int | None:
        return None if k is None else place_of_level(self.levels, k)

    @lazy
    def cuts(self) -> CutShares:
        return cut_shares(self.result)
