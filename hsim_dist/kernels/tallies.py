"""One tree's matching matrices with WIDTH others, at a level of up to 255 clusters.

A row is counted for all the others at once. Each lane goes through the labels that its tree gives
the row's leaves, so alike trees, whose matrices are mostly empty, take few passes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Indices
from hsim_dist.kernels import lanes
from hsim_dist.kernels.compiling import inner_kernel
from hsim_dist.kernels.lanes import WIDTH

Bytes = NDArray[np.uint8]

# A label and a count are one byte each, and the last label stands for no cluster.
MAX_CLUSTERS = _LONGEST_RUN = 255


class Tallies(NamedTuple):
    """In each lane, tally t finds `counts[t]` leaves in the cluster `columns[t]`.

    Tallies `borders[r]:borders[r + 1]` are of a run of leaves from the cluster `rows[r]`.
    """

    rows: Indices
    borders: Indices
    columns: Bytes
    counts: Bytes
    run_labels: Bytes


def blank_tallies(clusters: int, leaves: int) -> Tallies:
    runs = clusters + leaves // _LONGEST_RUN
    rows, borders = np.zeros((2, runs + 1), np.uint32)
    columns, counts = lanes.aligned((2, min(leaves, runs * clusters), WIDTH), np.uint8)
    return Tallies(rows, borders, columns, counts, lanes.aligned((_LONGEST_RUN, WIDTH), np.uint8))


def in_lanes(clusters: Indices) -> Bytes:
    """From a row for each tree to: by group of WIDTH trees, by column and by tree in the group."""
    trees, columns = clusters.shape
    groups = lanes.aligned((-(-trees // WIDTH), columns, WIDTH), np.uint8)
    groups[-1] = MAX_CLUSTERS
    for group, first in zip(groups, range(0, trees, WIDTH), strict=True):
        group[:, : trees - first] = clusters[first : first + WIDTH].astype(np.uint8).T
    return groups


@inner_kernel
def tally(order: Indices, start: Indices, stop: Indices, labels: Bytes, tallies: Tallies) -> int:
    """Count the clusters `order[start:stop]` against a group's labels. How many runs that took."""
    rows, borders, columns, counts, run_labels = tallies
    zeros, none, runs, filled = lanes.zeros_for(labels), lanes.no_clusters_for(labels), 0, 0
    for row in range(len(start)):
        first, end = np.int64(start[row]), np.int64(stop[row])
        while first < end:
            length, label = end - first if end - first < _LONGEST_RUN else _LONGEST_RUN, none
            for place in range(length):
                seen = lanes.load(labels, order[np.uint64(first + place)] * WIDTH)
                lanes.store(run_labels, place * WIDTH, seen)
                label = lanes.least(label, seen)
            while lanes.differing(label, none):
                count, gap = zeros, none
                for place in range(length):
                    seen = lanes.load(run_labels, place * WIDTH)
                    count = lanes.count_equal(count, label, seen)
                    gap = lanes.narrowed(gap, label, seen)
                lanes.store(columns, filled * WIDTH, label)
                lanes.store(counts, filled * WIDTH, count)
                label, filled = lanes.after_gap(label, gap), filled + 1
            rows[runs], borders[runs + 1] = row, filled
            first, runs = first + length, runs + 1
    return runs
