"""Whether a sampler's runs, one in each file, have drawn the same trees.

The Robinson-Foulds distance is the squared Euclidean distance between two trees' lists of clades.
So the mean distance between two runs, over the mean within them, is the square of Gelman and
Rubin's statistic with the variances summed over the clades. It is 1 for runs that agree.
"""

from itertools import combinations

import numpy as np
import xarray as xr

from hsim_dist.analysis.attributes import Groups, groups_of
from hsim_dist.analysis.comparison.excerpt import Excerpt
from hsim_dist.analysis.comparison.pair_means import means_between
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.arrays import Floats
from hsim_dist.metrics.definitions import METRICS

RUN = "file"
MOST_RUNS, FEWEST_TREES = 16, 5
# Runs agree while they are at most this much further from each other than from themselves.
TOLERANCE = 0.05
# With n independent trees in each run, chance alone passes 3 / n about once in twenty at worst.
_CHANCE = 3
_BINS = 30


def runs_of(view: ComparisonView) -> Groups | None:
    """The files that the trees came from, if those are a few, with several trees in each."""
    if view.against or RUN not in view.result.coords:
        return None
    runs = groups_of(view.result[RUN])
    are_runs = (
        2 <= len(runs.labels) <= MOST_RUNS and np.bincount(runs.numbers).min() >= FEWEST_TREES
    )
    return runs if are_runs else None


def run_metric(view: ComparisonView) -> str | None:
    """A distance between whole trees if there is one, or else a similarity that ends at 1."""
    distances = [name for name in view.whole_tree if METRICS[name].is_distance]
    for name in [view.metric] if view.metric in distances else [*distances, view.metric]:
        measure = METRICS[name]
        if name in view.with_matrices and (measure.is_distance or measure.at_most_one):
            return name
    return None


def runs_summary(view: ComparisonView) -> xr.Dataset:
    """Empty where there are no runs to judge. The verdict is on the two that differ most."""
    runs, metric = runs_of(view), run_metric(view)
    if runs is None or metric is None:
        return xr.Dataset()
    means = means_between(view, metric, view.focus or 0, runs)
    if np.isnan(means).any():
        return xr.Dataset()
    means = (means + means.T) / 2
    distances = means if METRICS[metric].is_distance else np.maximum(1 - means, 0)
    a, b = np.transpose(list(combinations(range(len(means)), 2)))
    between, within = distances[a, b], (distances[a, a] + distances[b, b]) / 2
    ratios = np.divide(between, within, out=np.where(between > 0, np.inf, 1), where=within > 0)
    sizes = np.bincount(runs.numbers)
    limits = 1 + np.maximum(TOLERANCE, _CHANCE * (1 / sizes[a] + 1 / sizes[b]) / 2)
    worst = int(np.argmax(ratios / limits))
    a, b = a[worst], b[worst]
    return xr.Dataset(
        {
            "run_agreement": (("run_a", "run_b"), means),
            "run_size": ("run_a", sizes),
            "farthest_runs": ("side", [runs.labels[a], runs.labels[b]]),
            "between_runs": means[a, b],
            "within_runs": (means[a, a] + means[b, b]) / 2,
            "run_ratio": ratios[worst],
            "run_ratio_allowed": limits[worst],
            "runs_agree": ratios[worst] <= limits[worst],
        },
        {"run_a": runs.labels, "run_b": runs.labels},
        {"run_metric": metric, "runs_at_a_level": metric in view.per_level},
    )


def pair_histograms(excerpt: Excerpt, runs: Groups) -> tuple[Floats, Floats]:
    """The middles of some bins, and the share of the excerpt's pairs in each.

    There is a row for the pairs within each run, and a last one for the pairs between runs.
    """
    a, b = np.triu_indices(len(excerpt.rows), 1)
    values = excerpt.values[0, a, b]
    of_a, of_b = runs.numbers[excerpt.rows[a]], runs.numbers[excerpt.rows[b]]
    sorts, defined = np.where(of_a == of_b, of_a, len(runs.labels)), ~np.isnan(values)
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
    low, high = values.min(), values.max()
    step = max(int(np.gcd.reduce((values - low).astype(np.int64))), 1)
    width = step * max(np.ceil((high - low) / step / _BINS), 1)
    edges: Floats = np.arange(low - width, high + 2 * width + 1, width) - step / 2
    return edges
