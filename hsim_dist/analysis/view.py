"""What the views of all kinds of result have in common: levels, groups of trees, and cuts."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.linking import ARBITRARY
from hsim_dist.errors import InputError
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.lazy import lazy
from hsim_dist.metrics.definitions import Metric, metric_named
from hsim_dist.options import NameList, unknown
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import (
    LOST_LENGTHS,
    NO_HEIGHTS,
    POSITIONAL_LEAVES,
    RANKS,
    SAMPLER,
    UNROOTED,
    WEIGHT,
)

CURVE_LEVELS = 400

_BLOCK_VALUES = 2_000_000


def measure_of(result: xr.Dataset, metric: str | None = None) -> Metric:
    """Give a metric's label and range in a result or its summary: by default, the judge's."""
    options = result.attrs.get("options", result.attrs)
    return metric_named(metric or result.attrs["metric"], bool(options.get("normalize")))


def names_in(given: NameList) -> list[str]:
    """Give the distinct names in a list, or in a text with commas between them."""
    names = map(str.strip, given.split(",")) if isinstance(given, str) else given
    return list(dict.fromkeys(names))


def chosen_metric(asked: str | None, held: Sequence[str]) -> str:
    if not held:
        raise InputError("This figure needs a per-level metric, and the result has none.")
    if asked is not None and asked not in held:
        raise InputError(unknown("metric to show here called", asked, held))
    return asked or held[0]


def log_spaced(levels: Integers, most: int, keep: Iterable[int] = ()) -> Integers:
    """Pick about `most` levels by index: all of the first, then ever fewer, and those to keep."""
    if len(levels) <= most:
        return np.arange(len(levels))
    indices = resolve_levels(f"log:{most}", len(levels) + 2) - 2
    return np.union1d(indices, np.fromiter(keep, np.int64))


def evenly_spaced(count: int, most: int) -> Integers:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def chunk_length(variable: xr.DataArray, dimension: str) -> int | None:
    """Give the length of a chunk along a dimension, or None for a variable in memory."""
    length: int | None = variable.encoding.get("preferred_chunks", {}).get(dimension)
    return length


def tree_blocks(variable: xr.DataArray, most_levels: int | None = None) -> Iterator[NDArray[Any]]:
    """Read a variable over levels and trees, in whole chunks of some trees at a time."""
    levels, trees = variable.shape
    band = chunk_length(variable, str(variable.dims[1])) or 1
    step = band * max(_BLOCK_VALUES // (levels * band), 1)
    for first in range(0, trees, step):
        yield variable.variable[:most_levels, first : first + step].values


def defined_mean(values: NDArray[Any], axis: int = 0) -> Floats:
    """Average as np.nanmean does, but without a warning where nothing is defined."""
    with np.errstate(invalid="ignore"):
        mean: Floats = np.nansum(values, axis, np.float64) / np.sum(~np.isnan(values), axis)
    return mean


def closest_first(values: Floats, sign: int) -> Integers:
    """Sort the indices of the defined values: the highest first if `sign` is 1."""
    return np.argsort(-sign * values, kind="stable")[: np.count_nonzero(~np.isnan(values))]


NO_VALUE = "(none)"

_MARKS = dict([ARBITRARY, LOST_LENGTHS, NO_HEIGHTS, POSITIONAL_LEAVES, UNROOTED])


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
    """Name the attributes but for the marks that readers and clusterers set, which nobody chose."""
    return [
        name
        for name in attribute_names(result, dimension)
        if name not in (RANKS, SAMPLER, WEIGHT)
        and (name not in _MARKS or not set(result[name].values.tolist()) <= {"", _MARKS[name]})
    ]


def checked_attribute(result: xr.Dataset, dimension: str, name: str) -> str:
    if name not in (held := attribute_names(result, dimension)):
        raise InputError(
            unknown("tree attribute", name, held) if held else "The trees have no attributes."
        )
    return name


def groups_of(*coordinates: xr.DataArray) -> Groups:
    """Group by value, in order of first appearance along the coordinates end to end."""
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


# A summary's variables, as xarray.Dataset takes them.
Variables = dict[str, Any]


class View(ABC):
    """A finished result, from which findings and figures read each thing once.

    A level is known by its index in `levels`, and `asked` is the index of the user's k, if any.
    A result that was cut at a height may have no levels.
    """

    # The arguments of `summarize`, beside k, that this kind of view takes.
    options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        self.result = result
        self.levels: Integers = result["k"].values if "k" in result.dims else np.empty(0, np.int64)
        self.height: float | None = result.attrs["options"].get("height")
        self.asked = self.index_of(k)

    @abstractmethod
    def summary(self, brief: bool = False) -> xr.Dataset:
        """Give the findings as numbers. `brief` leaves out those that no sentence states."""

    def measure(self, metric: str) -> Metric:
        return measure_of(self.result, metric)

    def at_height(self) -> Variables:
        """Give the height at which the trees were cut, if any, and what those cuts are like."""
        if self.height is None:
            return {}
        variables: Variables = {"height": self.height}
        if "clusters" in self.result:
            clusters, largest = (self.result[n].values for n in ("clusters", "largest_cluster"))
            variables |= {
                "fewest_clusters": clusters.min(),
                "most_clusters": clusters.max(),
                "lopsided_share": np.mean(largest >= LOPSIDED),
            }
        return variables

    def index_of(self, k: int | None) -> int | None:
        if k is None:
            return None
        if not len(self.levels):
            raise InputError("This result has no levels. Leave k out.")
        if k not in self.levels.tolist():
            held = format_levels(self.levels).replace(",", ", ").replace("-", " to ")
            raise InputError(
                f"The result has no k = {k!r}. It has k = {textwrap.shorten(held, 80)}."
            )
        return int(np.searchsorted(self.levels, k))

    @lazy
    def cuts(self) -> CutShares:
        result = self.result
        if "sampled_trees" in result.attrs and "tied_share" in result:
            sampled = result.attrs["sampled_trees"]
            return CutShares(result["tied_share"].values, result["lopsided_share"].values, sampled)
        tied, lopsided, trees = np.zeros(len(self.levels)), np.zeros(len(self.levels)), 0
        for side in ("", "_b"):
            for block in self._blocks(f"largest_cluster{side}"):
                lopsided += (block >= LOPSIDED).sum(axis=1)
                trees += block.shape[1]
            tied += sum(block.sum(axis=1) for block in self._blocks(f"tied{side}"))
        return CutShares(tied / max(trees, 1), lopsided / max(trees, 1), trees)

    def _blocks(self, name: str) -> Iterator[NDArray[Any]]:
        """Read a variable over the levels, of one tree or of many, if the result has it."""
        if (variable := self.result.get(name)) is not None:
            yield from tree_blocks(
                variable if variable.ndim > 1 else variable.expand_dims("tree", 1)
            )
