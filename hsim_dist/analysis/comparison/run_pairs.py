"""How the scores of pairs are spread, within a sampler's runs and between them."""

import numpy as np

from hsim_dist.analysis.attributes import Groups
from hsim_dist.analysis.comparison.excerpt import Excerpt
from hsim_dist.arrays import Floats

_BINS = 30


def pair_histograms(excerpt: Excerpt, runs: Groups) -> tuple[Floats, Floats]:
    """The middles of some bins, and the share of the excerpt's pairs in each.

    There is a row for the pairs within each run, and a last one for the pairs between runs.
    """
    a, b = np.triu_indices(len(excerpt.rows), 1)
    values = excerpt.values[0, a, b]
    of_a, of_b = runs.numbers[excerpt.rows[a]], runs.numbers[excerpt.rows[b]]
    sorts, defined = np.where(of_a == of_b, of_a, len(runs.labels)), ~np.isnan(values)
    defined &= (of_a >= 0) & (of_b >= 0)
    edges = _bin_edges(values[defined])
    counts = np.array(
        [
            np.histogram(values[defined & (sorts == sort)], edges)[0]
            for sort in range(len(runs.labels) + 1)
        ]
    )
    return (edges[1:] + edges[:-1]) / 2, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _bin_edges(values: Floats) -> Floats:
    """Distances between binary trees are even, so bins of other widths would look like a comb."""
    if (values % 1).any():
        return np.histogram_bin_edges(values, _BINS)
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    step = max(int(np.gcd.reduce((values - low).astype(np.int64))), 1)
    width = step * max(np.ceil((high - low) / step / _BINS), 1)
    edges: Floats = np.arange(low - width, high + 2 * width + 1, width) - step / 2
    return edges
