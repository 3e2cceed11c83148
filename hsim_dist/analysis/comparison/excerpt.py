"""The part of a metric's matrices that a figure has room for."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.reading import chunk_length, spread_evenly, spread_in_log
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError

MOST_TREES, MOST_LEVELS = 200, 50

# For a whole page: a cell takes 5.3 bytes there, and a chunk is decoded whole to get one cell.
_CELLS, _DECODED_BYTES = 1_000_000, 2 * 10**9
# Trees are thinned until this many levels fit, and this many chunks along k can be read.
_FEWEST_LEVELS, _RUNS = 8, 5


class Excerpt(NamedTuple):
    metric: str
    # None for a whole-tree metric, whose values have one layer.
    levels: Integers | None
    rows: Integers
    columns: Integers
    values: Floats


def excerpt_of(
    view: ComparisonView, metric: str, place: int | None = None, shares: int = 1
) -> Excerpt:
    """At one level, or at many. `shares` is the number of excerpts that have to fit on the page."""
    if metric not in view.with_matrices:
        raise InputError("This figure needs the matrices, which summary_only and pairs leave out.")
    variable = view.result[metric]
    most = min(MOST_TREES, int(np.sqrt(_CELLS / shares / _FEWEST_LEVELS)))
    rows = columns = _some_trees(variable, "tree_a", most, _notable_trees(view, most), shares)
    if view.against:
        columns = _some_trees(variable, "tree_b", most, rows[:0], shares)
    trees = {"tree_a": rows, "tree_b": columns}
    if metric in view.whole_tree:
        return Excerpt(metric, None, rows, columns, variable.isel(trees).values[None])
    if place is None:
        layers = min(MOST_LEVELS, _CELLS // shares // (len(rows) * len(columns)))
        places = _some_levels(view, metric, trees, layers, _DECODED_BYTES // shares)
    else:
        places = np.array([place])
    values = variable.isel({"k": places, **trees}).values
    return Excerpt(metric, view.levels[places], rows, columns, values)


def affordable_levels(view: ComparisonView, metric: str, most: int) -> Integers:
    """The places of about `most` levels at which the whole matrix can be read in a few seconds."""
    trees = {"tree_a": np.arange(view.shape[0]), "tree_b": np.arange(view.shape[1])}
    return _some_levels(view, metric, trees, most, _DECODED_BYTES)


def _notable_trees(view: ComparisonView, most: int) -> Integers:
    if view.shape[0] <= most:
        return np.empty(0, np.int64)
    order = view.ranking(view.metric)
    return np.unique(np.concatenate([order[:1], order[-1:], view.outliers(view.metric)[:3]]))


def _some_trees(
    variable: xr.DataArray, dimension: str, most: int, keep: Integers, shares: int
) -> Integers:
    count = variable.sizes[dimension]
    if count <= most:
        return np.arange(count)
    band = chunk_length(variable, dimension) or count
    affordable = int(np.sqrt(_DECODED_BYTES / shares / _RUNS / _chunk_bytes(variable)))
    bands = spread_evenly(-(-count // band), max(affordable, 4, -(-most // band) + 1))
    pool = np.setdiff1d(np.flatnonzero(np.isin(np.arange(count) // band, bands)), keep)
    # A fixed stride could fall in step with the order of methods, and miss some altogether.
    drawn = np.random.default_rng(0).choice(pool, min(most - len(keep), len(pool)), replace=False)
    return np.union1d(drawn, keep)


def _some_levels(
    view: ComparisonView, metric: str, trees: dict[str, Integers], most: int, decoded_bytes: int
) -> Integers:
    variable, keep = view.result[metric], [] if view.focus is None else [view.focus]
    places = spread_in_log(view.levels, most, keep)
    depth, run_bytes = chunk_length(variable, "k") or 1, _chunk_bytes(variable)
    for dimension, chosen in trees.items():
        run_bytes *= len(np.unique(chosen // (chunk_length(variable, dimension) or 1)))
    runs = np.unique(places // depth)
    runs = runs[spread_evenly(len(runs), decoded_bytes // run_bytes)]
    return places[np.isin(places // depth, [*runs, *(place // depth for place in keep or [0])])]


def _chunk_bytes(variable: xr.DataArray) -> int:
    lengths = [chunk_length(variable, str(dimension)) or 1 for dimension in variable.dims]
    return math.prod(lengths) * variable.dtype.itemsize
