"""The trees' attributes, as groups to colour by."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError
from hsim_dist.options import unknown

MOST_GROUPS = 8


class Groups(NamedTuple):
    attribute: str
    labels: list[str]
    of_tree: Integers


def attribute_names(result: xr.Dataset, dimension: str) -> list[str]:
    coordinates = result.coords.items()
    return [str(n) for n, c in coordinates if c.dims == (dimension,) and n != dimension]


def grouping_attributes(result: xr.Dataset, dimension: str) -> list[str]:
    """Those that part the trees into a few groups, `method` first."""
    names = sorted(attribute_names(result, dimension), key=lambda name: name != "method")
    most = min(MOST_GROUPS, result.sizes[dimension] - 1)
    return [name for name in names if 2 <= len(set(_texts(result[name]))) <= most]


def groups_by(result: xr.Dataset, dimension: str, attribute: str | None = None) -> Groups:
    """In order of first appearance. Beyond the colours that there are, the rarest are pooled."""
    attribute = attribute or next(iter(grouping_attributes(result, dimension)), None)
    if attribute is None:
        return Groups("", ["trees"], np.zeros(result.sizes[dimension], np.int64))
    if attribute not in (held := attribute_names(result, dimension)):
        raise InputError(
            unknown("tree attribute", attribute, held) if held else "The trees have no attributes."
        )
    texts = _texts(result[attribute])
    counts = Counter(texts)
    pooled = len(counts) > MOST_GROUPS
    common = {text for text, _ in counts.most_common(MOST_GROUPS - pooled)}
    numbers = {text: at for at, text in enumerate(filter(common.__contains__, counts))}
    of_tree = np.array([numbers.get(text, len(numbers)) for text in texts])
    return Groups(attribute, [*numbers, *["(others)"] * pooled], of_tree)


def _texts(attribute: xr.DataArray) -> list[str]:
    return [
        "(none)" if value == "" or value != value else str(value)
        for value in attribute.values.tolist()
    ]
