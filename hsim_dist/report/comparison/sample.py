"""The part of a metric's matrices that a figure has room for."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.report.comparison.view import Comparison, outliers
from hsim_dist.report.measures import MEASURES
from hsim_dist.report.reading import chunk_length, closest_first, spread_evenly, spread_in_log
from hsim_dist.report.wording import thinning

MOST_TREES, MOST_LEVELS = 200, 50

# For a whole page: a cell takes 5.3 bytes there, and a chunk is decoded whole to get one cell.
_CELLS, _DECODED_BYTES = 1_000_000, 2 * 10**9
# Trees are thinned until this many levels fit, and this many chunks along k can be read.
_FEWEST_LEVELS, _RUNS = 8, 5


class Sample(NamedTuple):
    metric: str
    # None for a whole-tree metric, whose values have one layer.
    levels: Integers | None
    rows: Integers
    columns: Integers
    values: Floats
    thinned_trees: str
    thinned_levels: str
    # Of the one level that was asked for, if any.
    place: int | None = None


def sample_of(view: Comparison, metric: str, place: int | None = None, shares: int = 1) -> Sample:
    """`shares` is the number of such samples that have to fit on the page."""
    if metric not in view.with_matrices:
        raise InputError("This figure needs the matrices, which summary_only leaves out.")
    variable = view.result[metric]
    most = min(MOST_TREES, int(np.sqrt(_CELLS / shares / _FEWEST_LEVELS)))
    rows = columns = _some_trees(variable, "tree_a", most, _notable_trees(view, most), shares)
    thinned = thinning(len(rows), view.shape[0], "rows" if view.against else "trees")
    if view.against:
        columns = _some_trees(variable, "tree_b", most, rows[:0], shares)
        thinned = f"{thinned} {thinning(len(columns), view.shape[1], 'columns')}".strip()
    trees = {"tree_a": rows, "tree_b": columns}
    if metric in view.whole_tree:
        return Sample(metric, None, rows, columns, variable.isel(trees).values[None], thinned, "")
    places = _some_levels(view, metric, trees, shares) if place is None else np.array([place])
    values = variable.isel({"k": places, **trees}).values
    fewer = thinning(len(places), len(view.levels), "levels") if place is None else ""
    return Sample(metric, view.levels[places], rows, columns, values, thinned, fewer, place)


def _notable_trees(view: Comparison, most: int) -> Integers:
    if view.shape[0] <= most:
        return np.empty(0, np.int64)
    means, sign = view.tree_means(view.metrics[0]), MEASURES[view.metrics[0]].sign
    order = closest_first(means, sign)
    return np.unique(np.concatenate([order[:1], order[-1:], outliers(means, sign)[:3]]))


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
    view: Comparison, metric: str, trees: dict[str, Integers], shares: int
) -> Integers:
    variable, peak = view.result[metric], view.peak(metric)
    most = min(MOST_LEVELS, _CELLS // shares // (len(trees["tree_a"]) * len(trees["tree_b"])))
    keep = [] if peak is None else [peak]
    places = spread_in_log(view.levels, most, keep)
    depth, run_bytes = chunk_length(variable, "k") or 1, _chunk_bytes(variable)
    for dimension, chosen in trees.items():
        run_bytes *= len(np.unique(chosen // (chunk_length(variable, dimension) or 1)))
    runs = np.unique(places // depth)
    runs = runs[spread_evenly(len(runs), max(_DECODED_BYTES // shares // run_bytes, 2))]
    return places[np.isin(places // depth, [*runs, *(place // depth for place in keep)])]


def _chunk_bytes(variable: xr.DataArray) -> int:
    lengths = [chunk_length(variable, str(dimension)) or 1 for dimension in variable.dims]
    return math.prod(lengths) * variable.dtype.itemsize
