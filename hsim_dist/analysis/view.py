"""Opening a finished result, and what the views of all kinds of result have in common."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.linking import ARBITRARY
from hsim_dist.errors import InputError, UnfinishedError
from hsim_dist.formats.newick_text import UNNAMED_LEAVES
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.lazy import lazy
from hsim_dist.options import NameList, unknown
from hsim_dist.store.location import StoreLike
from hsim_dist.store.result import open_result
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import NO_HEIGHTS, POSITIONAL_LEAVES, UNROOTED

ResultLike = xr.Dataset | StoreLike

KINDS = {
    "comparison": "hs.compare",
    "consensus": "hs.consensus",
    "score": "hs.score",
    "stability": "hs.stability",
}
CURVE_LEVELS = 400

_BLOCK_VALUES = 2_000_000
# Variables are read by axis, and a user may have transposed them.
_LEADING = ("statistic", "k", "tree_a", "null_set", "clade")


def finished(result: ResultLike, *kinds: str) -> xr.Dataset:
    """The result, once it is known to be whole and of one of these kinds (by default, any)."""
    dataset = result if isinstance(result, xr.Dataset) else open_result(result)
    if dataset.attrs.get("kind") not in (kinds or KINDS):
        makers = " or ".join(KINDS[kind] for kind in kinds or KINDS)
        raise InputError(f"This needs a result of {makers}, with its attributes.")
    if not dataset.attrs.get("complete"):
        raise UnfinishedError("The result is unfinished. Run its job again to carry on.")
    if "k" not in dataset.dims or not dataset.sizes["k"]:
        raise InputError("The result has no levels left. Select them with a list: sel(k=[3]).")
    dataset = dataset.transpose(*_LEADING, ..., missing_dims="ignore")
    return dataset if dataset.indexes["k"].is_monotonic_increasing else dataset.sortby("k")


def names_in(given: NameList) -> list[str]:
    """The distinct names in a list, or in a text with commas between them."""
    names = map(str.strip, given.split(",")) if isinstance(given, str) else given
    return list(dict.fromkeys(names))


def chosen_metric(asked: str | None, held: Sequence[str]) -> str:
    if not held:
        raise InputError("This figure needs a per-level metric, and the result has none.")
    if asked is not None and asked not in held:
        raise InputError(unknown("metric to show here called", asked, held))
    return asked or held[0]


def index_of_level(levels: Integers, k: int) -> int:
    if k not in levels.tolist():
        held = textwrap.shorten(format_levels(levels).replace(",", ", ").replace("-", " to "), 80)
        raise InputError(f"The result has no k = {k!r}. It has k = {held}.")
    return int(np.searchsorted(levels, k))


def log_spaced(levels: Integers, most: int, keep: Iterable[int] = ()) -> Integers:
    """The indices of about `most` levels: all of the first, then ever fewer, and those to keep."""
    if len(levels) <= most:
        return np.arange(len(levels))
    indices = resolve_levels(f"log:{most}", len(levels) + 2) - 2
    return np.union1d(indices, np.fromiter(keep, np.int64))


def evenly_spaced(count: int, most: int) -> Integers:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def chunk_length(variable: xr.DataArray, dimension: str) -> int | None:
    """None for a variable that is in memory."""
    length: int | None = variable.encoding.get("preferred_chunks", {}).get(dimension)
    return length


def tree_blocks(variable: xr.DataArray, most_levels: int | None = None) -> Iterator[NDArray[Any]]:
    """A variable over levels and trees, in whole chunks of some trees at a time."""
    levels, trees = variable.shape
    band = chunk_length(variable, str(variable.dims[1])) or 1
    step = band * max(_BLOCK_VALUES // (levels * band), 1)
    for first in range(0, trees, step):
        yield variable.variable[:most_levels, first : first + step].values


def defined_mean(values: NDArray[Any], axis: int = 0) -> Floats:
    """As np.nanmean, but silent where nothing is defined."""
    with np.errstate(invalid="ignore"):
        mean: Floats = np.nansum(values, axis, np.float64) / np.sum(~np.isnan(values), axis)
    return mean


def closest_first(values: Floats, sign: int) -> Integers:
    """The indices of the defined values."""
    return np.argsort(-sign * values, kind="stable")[: np.count_nonzero(~np.isnan(values))]


NO_VALUE = "(none)"

_MARKS = dict([ARBITRARY, NO_HEIGHTS, POSITIONAL_LEAVES, UNNAMED_LEAVES, UNROOTED])


class Groups(NamedTuple):
    """Trees or leaves, parted by the values of one attribute."""

    attribute: str
    labels: list[str]
    # Each tree's or leaf's index in `labels`.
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


# A summary's variables, as xarray.Dataset takes them.
Variables = dict[str, Any]


class View:
    """A finished result, from which findings and figures read each thing once.

    A level is known by its index in `levels`. `asked` is the index of the user's k, if any.
    """

    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        self.result = result
        self.levels: Integers = result["k"].values
        self.asked = self.index_of(k)

    def index_of(self, k: int | None) -> int | None:
        return None if k is None else index_of_level(self.levels, k)

    @lazy
    def cuts(self) -> CutShares:
        return cut_shares(self.result)
