"""Whether a sampler's runs agree, judged by how often each of them has each split.

A consensus and a comparison store the same frequencies, so they give the same verdict. A
comparison also says how far the trees lie from each other, within and between the runs.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.matrices import ComparisonView, Excerpt, PairSums, sums_between
from hsim_dist.analysis.view import Groups, Variables
from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.jobs.consensus.clades import ROUNDING
from hsim_dist.jobs.consensus.runs import FEWEST_TREES, LEAST_FREQUENCY, MOST_RUNS, runs_in
from hsim_dist.metrics.definitions import METRICS, Use
from hsim_dist.trees.tree import FILE, UNROOTED

# Runs always agree within the first limit of each pair, and never beyond the second. In between
# they agree if independent draws of so many trees could differ as much. The correlation of a run's
# trees earns no allowance, since a run that mixes badly would then pass more easily.
ASDSF_LIMITS, DIFFERENCE_LIMITS = (0.02, 0.04), (0.15, 0.25)

# For a few trees, the normal approximation would let chance explain any difference at all.
_ALWAYS_DISPUTED = 0.9
_SPLITS_IN_SUMMARY = 20


class _Differences(NamedTuple):
    """How some runs differ in the frequencies of their splits."""

    by_split: Floats
    asdsf: float
    asdsf_by_chance: float
    disputed: Flags

    @property
    def are_chance(self) -> bool:
        return bool(self.asdsf <= self.asdsf_by_chance and not self.disputed.any())

    @property
    def agree(self) -> bool:
        is_close = self.asdsf <= ASDSF_LIMITS[1] and self.by_split.max() <= DIFFERENCE_LIMITS[1]
        return self.are_chance and bool(is_close)


def _differences(frequency: Floats, sizes: Integers) -> _Differences:
    return _Differences(
        np.ptp(frequency, axis=0),
        frequency.std(axis=0, ddof=1).mean(),
        _asdsf_allowed(frequency, sizes),
        disputed_splits(frequency, sizes),
    )


def verdict_on_runs(result: xr.Dataset) -> xr.Dataset:
    """Sum up how the runs differ. The summary is empty for a result without split frequencies."""
    if "run_frequency" not in result:
        return xr.Dataset()
    frequency, sizes = run_frequencies(result), result["run_size"].values
    files = result["run_file"].values
    differences = _differences(frequency, sizes)
    a, b = farthest_runs(frequency)
    shown = np.argsort(-differences.by_split, kind="stable")[:_SPLITS_IN_SUMMARY]
    summary = xr.Dataset(
        {
            "run_size": ("run_a", sizes),
            "asdsf": differences.asdsf,
            "asdsf_allowed": min(differences.asdsf_by_chance, ASDSF_LIMITS[1]),
            "largest_split_difference": differences.by_split.max(),
            "disputed_splits": differences.disputed.sum(),
            "farthest_runs": ("side", files[[a, b]]),
            "split_leaves": ("split", result["run_split_leaves"].values[shown]),
            "split_frequency": (("run_a", "split"), frequency[:, shown]),
            "disputed": ("split", differences.disputed[shown]),
        },
        {"run_a": files},
        {name: result.attrs[name] for name in ("runs_root", "runs_from_sampler")},
    )
    if not result.attrs["runs_from_sampler"]:
        return summary
    agree: bool | None = differences.agree
    if sizes.min() < FEWEST_TREES:
        # A run that has only just started cannot pass, and must not hide that the others fail.
        agree = False if _long_runs_fail(frequency, sizes) else None
    return summary.assign(runs_agree=agree, runs_differ_by_chance=differences.are_chance)


def _long_runs_fail(frequency: Floats, sizes: Integers) -> bool:
    """Judge only the runs that have enough trees, on the splits that count among them."""
    is_long = sizes >= FEWEST_TREES
    if is_long.sum() < 2:
        return False
    frequency = frequency[is_long]
    frequency = frequency[:, frequency.max(axis=0) >= LEAST_FREQUENCY * (1 - ROUNDING)]
    return bool(frequency.size) and not _differences(frequency, sizes[is_long]).agree


def verdict_in(summary: xr.Dataset) -> bool | None:
    """Say whether a sampler's runs agree, or give None where there is no verdict."""
    return summary["runs_agree"].item() if "runs_agree" in summary else None


def run_frequencies(result: xr.Dataset) -> Floats:
    return result["run_frequency"].transpose("run_file", ...).values


def farthest_runs(frequency: Floats) -> tuple[int, int]:
    """Find the two runs whose frequencies have the greatest sum of squared differences."""
    pairs = combinations(range(len(frequency)), 2)
    return max(pairs, key=lambda two: float(np.sum((frequency[two[0]] - frequency[two[1]]) ** 2)))


def disputed_splits(frequency: Floats, sizes: Integers) -> Flags:
    """Flag the splits on which two runs differ by more than the limit, and than chance explains."""
    runs, splits = frequency.shape
    # This many standard errors are passed less than once in 100, over all the splits and pairs.
    errors = math.sqrt(2 * math.log(100 * splits * math.comb(runs, 2)))
    low, high = frequency.min(axis=0), frequency.max(axis=0)
    a, b = sizes[frequency.argmin(axis=0)], sizes[frequency.argmax(axis=0)]
    pooled = np.minimum((a * low + b * high) / (a + b), 1)
    chance = errors * np.sqrt(pooled * (1 - pooled) * (1 / a + 1 / b))
    is_disputed: Flags = high - low > np.clip(chance, DIFFERENCE_LIMITS[0], _ALWAYS_DISPUTED)
    return is_disputed


def _asdsf_allowed(frequency: Floats, sizes: Integers) -> float:
    """Give the limit or, if more, the mean ASDSF of independent draws plus three deviations."""
    runs, pooled = len(sizes), np.minimum(np.average(frequency, axis=0, weights=sizes), 1)
    variances = pooled * (1 - pooled) * np.mean(1 / sizes)
    # A sample's standard deviation falls short of the true one by this factor.
    bias = math.sqrt(2 / (runs - 1)) * math.gamma(runs / 2) / math.gamma((runs - 1) / 2)
    # The variance is taken four times, because rival and nested splits vary together.
    deviation = math.sqrt(4 * (1 - bias**2) * variances.sum())
    chance = (bias * np.sqrt(variances).sum() + 3 * deviation) / len(pooled)
    return max(float(chance), ASDSF_LIMITS[0])


_CLADE_COUNTS = ("robinson_foulds", "robinson_foulds_unrooted")
# The trees of two runs may be this much further apart than those of one. With n independent trees
# in each run, chance alone passes 3 / n about once in twenty at worst.
_TOLERANCE, _CHANCE = 0.05, 3
# The ratio misses a few conflicting clades among many uncertain ones. They show in the excess,
# which sums the squared differences of the frequencies. It may be that of a clade and its rival
# that differ by a half, or this share of the distance within a run.
_LEAST_EXCESS, _EXCESS_TOLERANCE = 0.5, 0.01


def runs_of(view: ComparisonView) -> Groups | None:
    """Group the trees by their runs, if there are several. Other trees are in the group -1."""
    runs = runs_in(view.result)
    if view.against or not 2 <= len(runs.files) <= MOST_RUNS:
        return None
    return Groups(FILE, runs.files, runs.of_tree)


def run_metric(view: ComparisonView) -> str | None:
    """Choose a Robinson-Foulds distance if there is one, and otherwise the main metric."""
    wanted = [view.metric] if view.metric in _CLADE_COUNTS else []
    wanted += [*_CLADE_COUNTS, view.metric]
    if UNROOTED[0] in view.result.coords and (view.result[UNROOTED[0]] == UNROOTED[1]).any():
        wanted.sort(key=lambda name: bool(METRICS[name].uses & Use.ROOT))
    for name in wanted:
        if name in view.with_matrices and (METRICS[name].is_distance or METRICS[name].at_most_one):
            return name
    return None


def runs_summary(view: ComparisonView) -> xr.Dataset:
    """Give the verdict on the runs and their mean scores. It is empty where there are no runs."""
    summary = verdict_on_runs(view.result)
    if (runs := runs_of(view)) is None:
        return summary
    if "run_size" in summary:
        summary = summary.sel(run_a=runs.labels)
    else:
        sizes, from_sampler = np.bincount(runs.numbers + 1)[1:], runs_in(view.result).from_sampler
        summary = xr.Dataset({"run_size": ("run_a", sizes)}, {"run_a": runs.labels})
        summary.attrs["runs_from_sampler"] = from_sampler
        if from_sampler:
            summary["runs_agree"] = None
    if (metric := run_metric(view)) is None:
        return summary
    summary = summary.assign(_mean_scores(view, metric, runs, summary))
    # Without split frequencies, distances can still show that runs differ, but not that they agree.
    is_unjudged = "asdsf" not in summary and summary.attrs["runs_from_sampler"]
    checks = [name for name in ("run_ratio", "run_excess") if is_unjudged and name in summary]
    if any(summary[name] > summary[f"{name}_allowed"] for name in checks):
        summary["runs_agree"] = False
    return summary.assign_attrs(run_metric=metric, runs_at_a_level=metric in view.per_level)


def _mean_scores(view: ComparisonView, metric: str, runs: Groups, summary: xr.Dataset) -> Variables:
    """Give the mean score of each two runs, and say how far apart the farthest two are."""
    sums, sizes = sums_between(view, metric, view.focus or 0, runs), summary["run_size"].values
    means = PairSums(*(part + part.T for part in sums)).means()
    if np.isnan(means).any():
        return {}
    distances = means if METRICS[metric].is_distance else np.maximum(1 - means, 0)
    within = (distances.diagonal() + distances.diagonal()[:, None]) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(distances == within, 1, distances / within)
    chance = _CHANCE * (1 / sizes + 1 / sizes[:, None]) / 2
    allowed = np.maximum(_TOLERANCE, chance)
    if "farthest_runs" in summary:
        a, b = map(runs.labels.index, summary["farthest_runs"].values)
    else:
        a, b = max(combinations(range(len(sizes)), 2), key=((ratios - 1) / allowed).__getitem__)
    variables = {
        "run_b": runs.labels,
        "run_agreement": (("run_a", "run_b"), means),
        "farthest_runs": ("side", [runs.labels[a], runs.labels[b]]),
        "between_runs": means[a, b],
        "within_runs": (means[a, a] + means[b, b]) / 2,
        "run_ratio": ratios[a, b],
        "run_ratio_allowed": 1 + allowed[a, b],
    }
    if metric in _CLADE_COUNTS:
        share = max(_EXCESS_TOLERANCE, chance[a, b])
        variables["run_excess"] = distances[a, b] - within[a, b]
        variables["run_excess_allowed"] = max(_LEAST_EXCESS, share * within[a, b])
    return variables


_BINS = 30


def pair_histograms(excerpt: Excerpt, runs: Groups) -> tuple[Floats, Floats]:
    """Return the middles of some bins, and the share of the excerpt's pairs in each.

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
    """Fit the bins to whole distances, which are all even for binary trees."""
    if (values % 1).any():
        return np.histogram_bin_edges(values, _BINS)
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    step = max(int(np.gcd.reduce((values - low).astype(np.int64))), 1)
    width = step * max(np.ceil((high - low) / step / _BINS), 1)
    edges: Floats = np.arange(low - width, high + 2 * width + 1, width) - step / 2
    return edges
