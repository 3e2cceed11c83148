"""Whether a sampler's runs agree, judged by how often each of them has each split.

A consensus and a comparison store the same frequencies, so they give the same verdict.
"""

import math
from itertools import combinations

import numpy as np
import xarray as xr

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.jobs.consensus.runs import FEWEST_TREES, Runs

# Runs always agree within the first limit of each pair, and never beyond the second. In between
# they agree if independent draws of so many trees could differ as much. The correlation of a run's
# trees earns no allowance, since a run that mixes badly would then pass more easily.
ASDSF_LIMITS, DIFFERENCE_LIMITS = (0.02, 0.04), (0.15, 0.25)

# For a few trees, the normal approximation would let chance explain any difference at all.
_ALWAYS_DISPUTED = 0.9
_SPLITS_IN_SUMMARY = 20


def verdict_on_runs(result: xr.Dataset) -> xr.Dataset:
    """Sum up how the runs differ. The summary is empty for a result without split frequencies."""
    if "run_frequency" not in result:
        return xr.Dataset()
    frequency, sizes = run_frequencies(result), result["run_size"].values
    files = result["run_file"].values
    differences, asdsf = np.ptp(frequency, axis=0), frequency.std(axis=0, ddof=1).mean()
    disputed, allowed = disputed_splits(frequency, sizes), _asdsf_allowed(frequency, sizes)
    a, b = farthest_runs(frequency)
    shown = np.argsort(-differences, kind="stable")[:_SPLITS_IN_SUMMARY]
    summary = xr.Dataset(
        {
            "run_size": ("run_a", sizes),
            "asdsf": asdsf,
            "asdsf_allowed": min(allowed, ASDSF_LIMITS[1]),
            "largest_split_difference": differences.max(),
            "disputed_splits": disputed.sum(),
            "farthest_runs": ("side", files[[a, b]]),
            "split_leaves": ("split", result["run_split_leaves"].values[shown]),
            "split_frequency": (("run_a", "split"), frequency[:, shown]),
            "disputed": ("split", disputed[shown]),
        },
        {"run_a": files},
        {name: result.attrs[name] for name in ("runs_root", "runs_from_sampler")},
    )
    if not result.attrs["runs_from_sampler"] or sizes.min() < FEWEST_TREES:
        return summary
    if asdsf > allowed or disputed.any():
        return summary.assign(runs_agree=False)
    is_close = asdsf <= ASDSF_LIMITS[1] and differences.max() <= DIFFERENCE_LIMITS[1]
    return summary.assign(runs_agree=True) if is_close else summary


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


def outliers_among_runs(outliers: Integers, shortfall: Floats, runs: Runs) -> Integers:
    """Of a sampler's trees, keep only the outliers that a longer burn-in would have left out.

    A run draws rare trees too, as it should. Those of its burn-in come first, and fall further
    short of the typical tree than any of its later half.
    """
    if not runs.from_sampler:
        return outliers
    is_kept = runs.of_tree < 0
    for run in range(len(runs.files)):
        trees = np.flatnonzero(runs.of_tree == run)
        worst_later = np.fmax.reduce(shortfall[trees[len(trees) // 2 :]])
        is_kept[trees] = np.logical_and.accumulate(shortfall[trees] > worst_later)
    return outliers[is_kept[outliers]]
