"""Putting like trees together: in a row, and on a plane."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist, squareform

from hsim_dist.analysis.comparison.excerpt import Excerpt
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.reading import defined_mean
from hsim_dist.arrays import Floats, Integers
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.metrics.metric import Scale


class TreeMap(NamedTuple):
    trees: Integers
    points: Floats
    # The share of the spread that each axis carries.
    spread: Floats
    has_gaps: bool


def tree_map_of(view: ComparisonView, excerpt: Excerpt) -> TreeMap | None:
    """None unless three of the trees were compared with each other."""
    if view.against:
        return None
    squared = _squared_distances(excerpt.values, METRICS[excerpt.metric])
    kept = np.flatnonzero(np.count_nonzero(~np.isnan(squared), axis=1) > 1)
    if len(kept) < 3:
        return None
    squared = squared[np.ix_(kept, kept)]
    return TreeMap(excerpt.rows[kept], *_classical_scaling(squared), bool(np.isnan(squared).any()))


def matrix_order(view: ComparisonView, excerpt: Excerpt) -> tuple[Integers, Integers]:
    """Of the rows and of the columns. One order serves all levels, so that a cell stays put."""
    if view.against:
        # These rows were not compared with each other, so their scores stand for them.
        mean = np.nan_to_num(defined_mean(excerpt.values))
        return _seriation(pdist(mean)), _seriation(pdist(mean.T))
    squared = _squared_distances(excerpt.values, METRICS[excerpt.metric])
    filled = np.nan_to_num(squared, nan=np.nanmax(squared))
    order = _seriation(squareform(np.sqrt(filled), checks=False))
    return order, order


def _squared_distances(values: Floats, measure: Scale) -> Floats:
    """From square matrices by level. A similarity is read as an inner product."""
    values = values.astype(np.float64)
    if not measure.is_distance:
        own = np.diagonal(values, axis1=1, axis2=2)
        own = np.ones_like(own) if measure.at_most_one else own
        values = own[:, :, None] + own[:, None, :] - 2 * values
    mean = defined_mean(values)
    squared: Floats = np.maximum((mean + mean.T) / 2, 0)
    np.fill_diagonal(squared, 0)
    return squared


def _seriation(condensed: Floats) -> Integers:
    if not len(condensed):
        return np.zeros(1, np.int64)
    order: Integers = leaves_list(linkage(condensed, "average", optimal_ordering=True))
    return order


def _classical_scaling(squared: Floats) -> tuple[Floats, Floats]:
    """Two coordinates for each tree, and the share of the spread along each."""
    others = squared[~np.eye(len(squared), dtype=bool)]
    filled = np.nan_to_num(squared, nan=float(np.nan_to_num(defined_mean(others))))
    centred = filled - filled.mean(axis=0) - filled.mean(axis=1)[:, None] + filled.mean()
    spread, directions = np.linalg.eigh(-centred / 2)
    spread, directions = np.maximum(spread[::-1], 0), directions[:, ::-1][:, :2]
    # An eigenvector's sign is arbitrary; fixing it gives the same map on every machine.
    directions = directions * np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    return directions * np.sqrt(spread[:2]), spread[:2] / (spread.sum() or 1)
