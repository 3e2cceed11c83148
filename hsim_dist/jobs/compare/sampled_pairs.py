"""Summaries from a random sample of the pairs.

Only the trees that the sample holds are prepared, in large bands. Each task then scores some of the
sampled pairs of two bands.
"""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task
from hsim_dist.errors import InputError
from hsim_dist.jobs.compare.bands import band_record, curves_of, kept_band
from hsim_dist.jobs.compare.summaries import (
    COUNT,
    SQUARES,
    STATISTICS,
    joined,
    moments_from,
    statistic_coordinate,
    statistics_of,
    summary_variable,
)
from hsim_dist.jobs.compare.tiling import (
    BAND_LEAVES,
    TASK_SECONDS,
    Tiling,
    bands_kept,
    pair_bytes,
    pair_seconds,
    tree_bytes,
)
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.jobs.levels import (
    DISK_SHARE,
    TREE_SECONDS_PER_LEAF,
    Cuts,
    Source,
    source_of,
    warn_of_caveats,
)
from hsim_dist.jobs.running import Gathered
from hsim_dist.kernels.forest import Pairs
from hsim_dist.kernels.matching.summaries import add_to_sums, blank_sums
from hsim_dist.lazy import lazy
from hsim_dist.metrics.definitions import Scale
from hsim_dist.store.chunks import Array, Record, Variable
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.workspace import Workspace

MAX_SAMPLED_PAIRS = 20_000_000
_MOST_IN_TASK = 2**17
_CUT_SHARES = {
    "tied_share": "share of the sampled trees whose cut is tied",
    "lopsided_share": f"share of the sampled trees with {LOPSIDED:.0%} of leaves in one cluster",
}


def draw_pairs(trees: tuple[int, int], against: bool, count: int, seed: int) -> Pairs:
    """Draw pairs uniformly and without repeats, or all of them if there are at most `count`.

    Within one ensemble, the first tree of a pair is the earlier one.
    """
    population = trees[0] * trees[1] if against else trees[0] * (trees[0] - 1) // 2
    if not population:
        raise InputError("`pairs` draws pairs of different trees, and there is one tree.")
    count = min(count, population)
    if count > MAX_SAMPLED_PAIRS:
        raise InputError(
            f"`pairs` can be up to {MAX_SAMPLED_PAIRS:,}, not {count:,}. `summary_only` scores "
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


def _standard_error(moments: Floats, share_drawn: float) -> Floats:
    """Give the error of the mean of a sample without repeats, which is 0 once all is drawn."""
    count = moments[COUNT]
    if share_drawn == 1:
        return np.where(count > 0, 0, np.nan)
    variance = moments[SQUARES] / np.maximum(count * (count - 1), 1) * (1 - share_drawn)
    return np.where(count > 1, np.sqrt(variance), np.nan)


class SampledPairs:
    """The work on `count` pairs, which are drawn from all those of the tiling `whole`."""

    def __init__(
        self,
        whole: Tiling,
        catalogs: Sequence[Catalog],
        levels: Integers | None,
        count: int,
        seed: int,
    ) -> None:
        self.layout: dict[str, int] = {}
        self.arrays: list[Array] = []
        drawn = draw_pairs(whole.trees, whole.against, count, seed)
        self._catalogs, self._count, self._population = catalogs, len(drawn.a), whole.pairs
        ends = drawn if whole.against else [np.concatenate(drawn)] * 2
        self._positions = [np.flatnonzero(np.bincount(trees)) for trees in ends]
        trees = len(self._positions[0]), len(self._positions[1])
        self._trees = sum(trees[side] for side in whole.sides)
        # Four bands or more share out the reading, if they are worth a task and fit in memory.
        band = min(max(math.ceil(max(trees) / 4), 128), math.ceil(BAND_LEAVES / whole.leaves))
        self._tiling = replace(whole, trees=trees, shape=(band, band))
        # Receipts of another sample, such as that before an append, must not pass for this one's.
        self._label = f"{band}-{hashlib.sha256(np.concatenate(drawn).data).hexdigest()[:16]}"
        self._pair_seconds = pair_seconds(whole, levels, in_blocks=False)
        self._portion = int(np.clip(1 / self._pair_seconds, 1, _MOST_IN_TASK))

        # Pairs are taken tile by tile, in the squares that suit the workers' caches.
        a, b = map(np.searchsorted, self._positions, drawn)
        self._square = band * self._tiling.group_side(bands_kept(self._tiling))
        order = np.lexsort((b, a, b // band, a // self._square))
        self._pairs = Pairs(a[order], b[order])

    def stages(self) -> list[Stage]:
        """List the stages: prepare the sampled trees, and score the pairs."""
        preparing = [
            Stage("Preparing", "trees", partial(self._band_tasks, side), catalog.location.in_memory)
            for side, catalog in enumerate(self._catalogs)
        ]
        return [*preparing, Stage("Comparing", "pairs", self._pair_tasks)]

    def coordinates(self) -> dict[str, Variable]:
        """Name the statistics."""
        return statistic_coordinate([*STATISTICS, "standard_error"])

    @lazy
    def estimate(self) -> Estimate:
        """What the job needs."""
        tiling, trees = self._tiling, self._trees
        tasks = sum(map(tiling.bands, tiling.sides)) + sum(1 for _ in self._pair_tasks(set()))
        seconds = self._count * self._pair_seconds + trees * tiling.leaves * TREE_SECONDS_PER_LEAF
        in_memory = min(trees, (bands_kept(tiling) + 2) * tiling.shape[0]) * tree_bytes(tiling)
        return Estimate(
            "pairs",
            self._count,
            tasks,
            seconds + tasks * TASK_SECONDS,
            PROCESS_BYTES + pair_bytes(tiling) + in_memory + 120 * tiling.leaves,
            int(DISK_SHARE * trees * (4 * tiling.leaves + 12 * tiling.steps)),
            "Ask for fewer levels or metrics.",
            "Ask for fewer pairs or levels.",
        )

    def gather(self, workspace: Workspace) -> Gathered:
        """Join the tasks' moments into the summaries, and give the warnings."""
        tiling = self._tiling
        total = reduce(_joined, (workspace.result_of(t.name) for t in self._pair_tasks(set())))
        variables = {
            f"{name}_summary": self._summary(name, *total[name]) for name in tiling.metrics
        }
        receipts = [
            [
                {"trees": task.amount, **workspace.result_of(task.name, with_arrays=False)}
                for task in self._band_tasks(side, set())
            ]
            for side in tiling.sides
        ]
        for name, label in _CUT_SHARES.items() if tiling.height is None else ():
            counts = np.sum([band[name] for side in receipts for band in side], axis=0)
            variables[name] = ("k",), counts / self._trees, Scale(label).attributes()
        undefined = [name for name in tiling.tree_metrics if total[name][1][COUNT] < self._count]
        sides = zip(self._catalogs, self._positions, receipts, strict=False)
        warn_of_caveats(tiling.metrics, sides, undefined)
        return variables, {"sampled_pairs": self._count, "sampled_trees": self._trees}

    def _summary(self, metric: str, of_scores: Floats, of_pairs: Floats) -> Variable:
        statistics = statistics_of(of_scores)
        statistics[STATISTICS.index("count")] = of_pairs[COUNT]
        error = _standard_error(of_pairs, self._count / self._population)
        return summary_variable(self._tiling, metric, np.vstack([statistics, error]))

    def _band_task(self, side: int, band: int) -> str:
        return f"{self._tiling.band_task(side, band)}-{self._label}"

    def _band_tasks(self, side: int, _: set[str]) -> Iterator[Task]:
        for band in range(self._tiling.bands(side)):
            positions = self._positions[side][self._tiling.band_trees(side, band)]
            run = partial(_prepare, self._tiling, source_of(self._catalogs[side], positions))
            yield Task(self._band_task(side, band), len(positions), run)

    def _pair_tasks(self, _: set[str]) -> Iterator[Task]:
        band, (a, b) = self._tiling.shape[0], self._pairs
        tiles = a // band * self._tiling.bands(1) + b // band
        borders = np.flatnonzero(np.diff(tiles, prepend=-1, append=-1)).tolist()
        for first, last in itertools.pairwise(borders):
            row, column = int(a[first] // band), int(b[first] // band)
            bands = self._band_task(0, row), self._band_task(1, column)
            group = int(a[first] // self._square), int(b[first] // self._square)
            for start in range(first, last, self._portion):
                some = slice(start, min(start + self._portion, last))
                name = f"pairs-{row}-{column}-{start - first}-{some.stop - first}-{self._label}"
                run = partial(_score, self._tiling, bands, Pairs(a[some] % band, b[some] % band))
                yield Task(name, some.stop - start, run, group)


def _prepare(tiling: Tiling, source: Source, workspace: Workspace) -> Record:
    cuts = Cuts(source, workspace.shared["levels"], tiling.height)
    record = band_record(tiling, cuts, source.trees.universe)
    if tiling.height is None:
        tied, largest = cuts.facts
        counts = (flags.sum(axis=0).tolist() for flags in (tied, largest >= LOPSIDED))
        record |= zip(_CUT_SHARES, counts, strict=True)
    return record


def _score(tiling: Tiling, bands: tuple[str, str], pairs: Pairs, workspace: Workspace) -> Record:
    """Give each metric the moments of its scores, and those of each pair's mean over both ways."""
    (rows, in_a), (columns, in_b) = (np.unique(trees, return_inverse=True) for trees in pairs)
    a = kept_band(bands[0], tiling, 0, workspace).some(rows)
    b = kept_band(bands[1], tiling, 1, workspace).some(columns)
    pairs = Pairs(in_a, in_b)
    found: Record = {}
    for name, metric in tiling.tree_metrics.items():
        values = metric.of_pairs(a.whole, b.whole, pairs)
        found[name] = [_moments(values[:, None])] * 2
    if tiling.level_metrics:
        for name, _, curves, swapped in curves_of(tiling, a, b, pairs):
            both = [_moments(curves)] * 2
            if swapped is not None and swapped is not curves:
                both = [joined(both[0], _moments(swapped)), _moments((curves + swapped) / 2)]
            found[name] = list(map(joined, found[name], both)) if name in found else both
    return found


def _moments(curves: Floats) -> Floats:
    sums = blank_sums(curves.shape[1])
    add_to_sums(np.ascontiguousarray(curves), np.zeros(len(curves), np.int64), sums)
    return moments_from(sums, len(curves) - np.isnan(curves).sum(axis=0))


def _joined(a: Record, b: Record) -> Record:
    return {name: list(map(joined, a[name], b[name])) for name in a}
