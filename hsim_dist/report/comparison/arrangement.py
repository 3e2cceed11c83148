"""Putting like trees together: in a row, and on a plane."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist, squareform

from hsim_dist.arrays import Floats, Integers
from hsim_dist.report.measures import Measure
from hsim_dist.report.reading import defined_mean


def squared_distances(values: Floats, measure: Measure) -> Floats:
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


def order_by_distance(squared: Floats) -> Integers:
    filled = np.nan_to_num(squared, nan=np.nanmax(squared))
    return _seriation(squareform(np.sqrt(filled), checks=False))


def order_by_profile(matrix: Floats) -> Integers:
    """For rows that were not compared with each other."""
    return _seriation(pdist(np.nan_to_num(matrix)))


def _seriation(condensed: Floats) -> Integers:
    if not len(condensed):
        return np.zeros(1, np.int64)
    order: Integers = leaves_list(linkage(condensed, "average", optimal_ordering=True))
    return order


def classical_scaling(squared: Floats) -> tuple[Floats, Floats]:
    """Two coordinates for each tree, and the share of the spread along each."""
    others = squared[~np.eye(len(squared), dtype=bool)]
    filled = np.nan_to_num(squared, nan=float(np.nan_to_num(defined_mean(others))))
    centred = filled - filled.mean(axis=0) - filled.mean(axis=1)[:, None] + filled.mean()
    spread, directions = np.linalg.eigh(-centred / 2)
    spread, directions = np.maximum(spread[::-1], 0), directions[:, ::-1][:, :2]
    # An eigenvector's sign is arbitrary; fixing it gives the same map on every machine.
    directions = directions * np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    return directions * np.sqrt(spread[:2]), spread[:2] / (spread.sum() or 1)
