"""Whether a sampler's runs, one in each file, have drawn the same trees."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.comparison.choices import PairSums, sums_between
from hsim_dist.analysis.comparison.view import ComparisonView, Excerpt
from hsim_dist.analysis.view import NO_VALUE, Groups, groups_of
from hsim_dist.arrays import Floats, Integers
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.trees.tree import FILE, UNROOTED

# Whether a sampler's runs, one in each file, have drawn the same trees.
#
# The Robinson-Foulds distance is the squared Euclidean distance between two trees' lists of clades.
# So the mean distance between two runs, over the mean within them, is the square of Gelman and
# Rubin's statistic with the variances summed over the clades. And the one mean less the other is
# the sum over the clades of the squared difference in their frequencies. Runs must pass on both:
# the ratio misses a few conflicting clades among many uncertain ones, and the excess misses a
# drift.

MOST_RUNS, FEWEST_TREES = 16, 5
# The metrics that count clades or splits.
CLADE_COUNTS = ("robinson_foulds", "robinson_foulds_unrooted")
# Runs agree while they are at most this much further from each other than from themselves.
TOLERANCE = 0.05

# With n independent trees in each run, chance alone passes 3 / n about once in twenty at worst.
_CHANCE = 3
# The excess of a clade and its rival whose frequencies both differ by a half.
_LEAST_EXCESS = 0.5
# Neighbouring trees of a run are alike, so chance is judged by shuffling whole stretches of runs.
_STRETCHES, _SHUFFLES, _DEVIATIONS = 10, 400, 5


class _TwoRuns(NamedTuple):
    a: int
    b: int
    ratio: float
    ratio_allowed: float
    excess: float
    excess_allowed: float

    @property
    def strain(self) -> float:
        """Above 1 for runs that do not agree."""
        return max((self.ratio - 1) / (self.ratio_allowed - 1), self.excess / self.excess_allowed)


def runs_of(view: ComparisonView) -> Groups | None:
    """The files with several trees, if there are a few such. Other trees are in the run -1."""
    if view.against or FILE not in view.result.coords:
        return None
    files = groups_of(view.result[FILE])
    is_run = (np.bincount(files.numbers) >= FEWEST_TREES) & (np.array(files.labels) != NO_VALUE)
    if not 2 <= is_run.sum() <= MOST_RUNS:
        return None
    labels = [files.labels[at] for at in np.flatnonzero(is_run)]
    return Groups(FILE, labels, np.where(is_run, is_run.cumsum() - 1, -1)[files.numbers])


def run_metric(view: ComparisonView) -> str | None:
    """A Robinson-Foulds distance if there is one. Any other metric needs trees with a root."""
    rooting = view.result.coords.get(UNROOTED[0])
    if rooting is not None and (rooting.values == UNROOTED[1]).any():
        wanted = [*CLADE_COUNTS[::-1]]
    else:
        wanted = [view.metric] if view.metric in CLADE_COUNTS else [*CLADE_COUNTS, view.metric]
    for name in wanted:
        if name in view.with_matrices and (METRICS[name].is_distance or METRICS[name].at_most_one):
            return name
    return None


def runs_summary(view: ComparisonView) -> xr.Dataset:
    """Empty where there are no runs. The verdict is on the two that differ most."""
    if (runs := runs_of(view)) is None:
        return xr.Dataset()
    sizes = np.bincount(runs.numbers[runs.numbers >= 0])
    summary = xr.Dataset({"run_size": ("run_a", sizes)}, {"run_a": runs.labels})
    if (metric := run_metric(view)) is None:
        return summary
    stretches, run_of_stretch = _stretches(runs)
    sums = sums_between(view, metric, view.focus or 0, stretches)
    in_run = np.eye(len(sizes))[run_of_stretch]
    means = PairSums(*(in_run.T @ (part + part.T) @ in_run for part in sums)).means()
    if np.isnan(means).any():
        return summary
    distances = means if METRICS[metric].is_distance else np.maximum(1 - means, 0)

    def judged(a: int, b: int) -> _TwoRuns:
        between, within = distances[a, b], (distances[a, a] + distances[b, b]) / 2
        ratio = between / within if within else np.inf if between else 1.0
        allowed = 1 + max(TOLERANCE, _CHANCE * (1 / sizes[a] + 1 / sizes[b]) / 2)
        chance = np.inf
        if metric in CLADE_COUNTS:
            both = np.flatnonzero(np.isin(run_of_stretch, (a, b)))
            chance = _farthest_by_chance(sums.means()[np.ix_(both, both)], run_of_stretch[both])
            chance -= within
        return _TwoRuns(a, b, ratio, allowed, between - within, max(_LEAST_EXCESS, chance))

    worst = max(
        (judged(*two) for two in combinations(range(len(sizes)), 2)), key=lambda two: two.strain
    )
    a, b = worst.a, worst.b
    variables = {
        "run_b": runs.labels,
        "run_agreement": (("run_a", "run_b"), means),
        "farthest_runs": ("side", [runs.labels[a], runs.labels[b]]),
        "between_runs": means[a, b],
        "within_runs": (means[a, a] + means[b, b]) / 2,
        "run_ratio": worst.ratio,
        "run_ratio_allowed": worst.ratio_allowed,
        "runs_agree": worst.strain <= 1,
    }
    if metric in CLADE_COUNTS:
        variables |= {"run_excess": worst.excess, "run_excess_allowed": worst.excess_allowed}
    return summary.assign(variables).assign_attrs(
        run_metric=metric, runs_at_a_level=metric in view.per_level
    )


def _stretches(runs: Groups) -> tuple[Groups, Integers]:
    """Each run cut into stretches of consecutive trees, and each stretch's run."""
    numbers, run_of_stretch = np.full(len(runs.numbers), -1), np.empty(0, np.int64)
    for run in range(len(runs.labels)):
        trees = np.flatnonzero(runs.numbers == run)
        count = min(_STRETCHES, len(trees))
        numbers[trees] = len(run_of_stretch) + np.arange(len(trees)) * count // len(trees)
        run_of_stretch = np.append(run_of_stretch, np.full(count, run))
    return Groups("stretch", [runs.labels[run] for run in run_of_stretch], numbers), run_of_stretch


def _farthest_by_chance(distances: Floats, runs: Integers) -> float:
    """How far apart two runs could be, were their stretches as alike as those of one run."""
    dealt = np.random.default_rng(0).permuted(np.tile(runs, (_SHUFFLES, 1)), axis=1)
    a, b = np.triu_indices(len(runs), 1)
    values = np.broadcast_to(distances[a, b], (_SHUFFLES, len(a)))

    def within(owners: Integers) -> Floats:
        both_in = ((owners[..., a] == run) & (owners[..., b] == run) for run in np.unique(runs))
        means: Floats = np.mean([values.mean(axis=1, where=pairs) for pairs in both_in], axis=0)
        return means

    excess = values.mean(axis=1, where=dealt[:, a] != dealt[:, b]) - within(dealt)
    return float(within(runs)[0] + _DEVIATIONS * excess.std())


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
