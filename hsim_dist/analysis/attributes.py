"""The trees' attributes, which a result holds as coordinates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError
from hsim_dist.formats.newick_text import UNNAMED_LEAVES
from hsim_dist.options import unknown
from hsim_dist.trees.ties import ARBITRARY
from hsim_dist.trees.tree import NO_HEIGHTS, POSITIONAL_LEAVES, UNROOTED

NO_VALUE = "(none)"

_MARKS = dict([ARBITRARY, NO_HEIGHTS, POSITIONAL_LEAVES, UNNAMED_LEAVES, UNROOTED])


class Groups(NamedTuple):
    """Trees or leaves, parted by the values of one attribute."""

    attribute: str
    labels: list[str]
    # Each tree's or leaf's place in `labels`.
    numbers: Integers


def attribute_names(result: xr.Dataset, dimension: str) -> list[str]:
    coordinates = result.coords.items()
    return [str(n) for n, c in coordinates if c.dims == (dimension,) and n != dimension]


def own_attributes(result: xr.Dataset, dimension: str) -> list[str]:
    """Without the marks that the readers and the clusterers put on a tree, which nobody chose."""
    return [
        name
        for name in attribute_names(result, dimension)
        if name not in _MARKS or not set(result[name].values.tolist()) <= {"", _MARKS[name]}
    ]


def checked_attribute(result: xr.Dataset, dimension: str, name: str) -> str:
    if name not in (held := attribute_names(result, dimension)):
        raise InputError(
            unknown("tree attribute", name, held) if held else "The trees have no attributes."
        )
    return name


def groups_of(*coordinates: xr.DataArray) -> Groups:
    """In order of first appearance, along the coordinates end to end. No value is a value too."""
    values = pd.concat([pd.Series(coordinate.values) for coordinate in coordinates])
    numbers, distinct = pd.factorize(values.where(values != ""), use_na_sentinel=False)
    labels = [NO_VALUE if pd.isna(value) else str(value) for value in distinct.tolist()]
    return Groups(str(coordinates[0].name), labels, numbers.astype(np.int64))
