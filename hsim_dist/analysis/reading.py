"""Opening a finished result, and reading no more of it than is needed."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, UnfinishedError
from hsim_dist.options import NameList, unknown
from hsim_dist.store.location import StoreLike
from hsim_dist.store.result import open_result
from hsim_dist.trees.levels import format_levels, resolve_levels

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


def place_of_level(levels: Integers, k: int) -> int:
    if k not in levels.tolist():
        held = textwrap.shorten(format_levels(levels).replace(",", ", ").replace("-", " to "), 80)
        raise InputError(f"The result has no k = {k!r}. It has k = {held}.")
    return int(np.searchsorted(levels, k))


def spread_in_log(levels: Integers, most: int, keep: Iterable[int] = ()) -> Integers:
    """The places of about `most` levels: all of the first, then ever fewer, and those to keep."""
    if len(levels) <= most:
        return np.arange(len(levels))
    places = resolve_levels(f"log:{most}", len(levels) + 2) - 2
    return np.union1d(places, np.fromiter(keep, np.int64))


def spread_evenly(count: int, most: int) -> Integers:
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
    """The places of the defined values."""
    return np.argsort(-sign * values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
