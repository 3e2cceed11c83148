"""Drawing pairs of trees at random, and how far the mean of their scores may be off."""

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.jobs.compare.spreads import COUNT, SQUARES
from hsim_dist.kernels.forest import Pairs

MAX_SAMPLED_PAIRS = 20_000_000


def draw_pairs(trees: tuple[int, int], against: bool, count: int, seed: int) -> Pairs:
    """Uniformly and without repeats; all of them where there are no more than `count`.

    Within one ensemble, the first tree of a pair is the earlier one.
    """
    population = trees[0] * trees[1] if against else trees[0] * (trees[0] - 1) // 2
    if not population:
        raise InputError("pairs samples among the pairs of different trees, and there is one tree.")
    count = min(count, population)
    if count > MAX_SAMPLED_PAIRS:
        raise InputError(
            f"pairs can be up to {MAX_SAMPLED_PAIRS:,}, not {count:,}. Use summary_only to score "
            "every pair."
        )
    rng = np.random.default_rng(seed)
    numbers = (
        rng.permutation(population)[:count] if 2 * count > population else np.zeros(0, np.int64)
    )
    while len(numbers) < count:
        numbers = np.sort(np.r_[numbers, rng.integers(population, size=count - len(numbers))])
        numbers = numbers[np.diff(numbers, prepend=-1) > 0]
    if against:
        return Pairs(*np.divmod(numbers, trees[1]))
    later = ((1 + np.sqrt(1 + 8 * numbers)) // 2).astype(np.int64)
    return Pairs(numbers - later * (later - 1) // 2, later)


def standard_error(spread: Floats, share_drawn: float) -> Floats:
    """Of the mean of a sample without repeats. It is 0 once all pairs are drawn."""
    count = spread[COUNT]
    if share_drawn == 1:
        return np.where(count > 0, 0, np.nan)
    variance = spread[SQUARES] / np.maximum(count * (count - 1), 1) * (1 - share_drawn)
    return np.where(count > 1, np.sqrt(variance), np.nan)
