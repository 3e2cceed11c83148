"""The part of a metric's matrices that a figure has room for."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.errors import InputError
from hsim_dist.kernels.compiling import Floats, Integers
from hsim_dist.report.comparison.view import Comparison, outliers
from hsim_dist.report.measures import MEASURES
from hsim_dist.report.reading import chunk_length, closest_first, spread_evenly, spread_in_log
from hsim_dist.report.wording import thinning

MOST_TREES, MOST_LEVELS = 200, 50

# For a whole page: a cell takes 5.3 bytes there, and a chunk is decoded whole to get one cell.
_CELLS, _DECODED_BYTES = 1_000_000, 3 * 10**9
_FEWEST_LEVELS, _MOST_BANDS = 8, 16


class Sample(NamedTuple):
    metric: str
    # None for a whole-tree metric, whose values have one layer.
    levels: Integers | None
    rows: Integers
    columns: Integers
    values: Floats
    thinned_trees: str
    thinned_levels: str


def sample_of(view: Comparison, metric: str, place: int | None = None, shares: int = 1) -> Sample:
    """`shares` is the number of such samples that have to fit on the page."""
    if metric not in view.with_matrices:
        raise InputError("This figure needs the matrices, which summary_only leaves out.")
    variable = view.result[metric]
    most = min(MOST_TREES, int(np.sqrt(_CELLS / shares / _FEWEST_LEVELS)))
    rows = columns = _some_trees(variable, "tree_a", most, _notable_trees(view, most))
    thinned = thinning(len(rows), view.shape[0], "rows" if view.against else "trees")
    if view.against:
        columns = _some_trees(variable, "tree_b", most, rows[:0])
        thinned = f"{thinned} {thinning(len(columns), view.shape[1], 'columns')}".strip()
    trees = {"tree_a": rows, "tree_b": columns}
    if metric in view.whole_tree:
        return Sample(metric, None, rows, columns, variable.isel(trees).values[None], thinned, "")
    places = _some_levels(view, metric, trees, shares) if place is None else np.array([place])
    # A level at a time would decode each chunk many times over.
    values = variable.isel({"k": places, **trees}).values
    fewer = thinning(len(places), len(view.levels), "levels") if place is None else ""
    return Sample(metric, view.levels[places], rows, columns, values, thinned, fewer)


def _notable_trees(view: Comparison, most: int) -> Integers:
    if view.shape[0] <= most:
        return np.empty(0, np.int64)
    means, sign = view.tree_means(view.metrics[0]), MEASURES[view.metrics[0]].sign
    order = closest_first(means, sign)
    return np.unique(np.concatenate([order[:1], order[-1:], outliers(means, sign)[:3]]))


def _some_trees(variable: xr.DataArray, dimension: str, most: int, keep: Integers) -> Integers:
    count = variable.sizes[dimension]
    if count <= most:
        return np.arange(count)
    band = chunk_length(variable, dimension) or count
    bands = spread_evenly(-(-count // band), max(_MOST_BANDS, -(-most // band) + 1))
    pool = np.setdiff1d(np.flatnonzero(np.isin(np.arange(count) // band, bands)), keep)
    # A fixed stride could fall in step with the order of methods, and miss some altogether.
    drawn = np.random.default_rng(0).choice(pool, min(most - len(keep), len(pool)), replace=False)
    return np.union1d(drawn, keep)


def _some_levels(
    view: Comparison, metric: str, trees: dict[str, Integers], shares: int
) -> Integers:
    variable, peak = view.result[metric], view.peak(metric)
    most = min(MOST_LEVELS, _CELLS // shares // (len(trees["tree_a"]) * len(trees["tree_b"])))
    depth, run_bytes = chunk_length(variable, "k") or 1, variable.dtype.itemsize
    for dimension, chosen in trees.items():
        band = chunk_length(variable, dimension) or 1
        run_bytes *= band * len(np.unique(chosen // band))
    while True:
        places = spread_in_log(view.levels, most, [] if peak is None else [peak])
        decoded = len(np.unique(places // depth)) * depth * run_bytes
        if decoded <= _DECODED_BYTES / shares or most <= 3:
            return places
        most -= 1
