"""The monitor job: its plan, its tasks and its entry point."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import warn
from hsim_dist.jobs.inputs import (
    catalog_for,
    digests,
    identify,
    refuse_other_trees,
    tree_coordinates,
)
from hsim_dist.jobs.levels import Cuts, Source, TreeAxis, height_for, source_of, write_by_tree
from hsim_dist.jobs.options import MonitorKeywords, MonitorOptions
from hsim_dist.jobs.running import Gathered, ResultPlan, run_result_job
from hsim_dist.metrics.blocks import scores_between
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.metrics.movement import (
    FEWEST_BASELINE,
    Companions,
    companions_at,
    judge,
    movement,
)
from hsim_dist.options import takes
from hsim_dist.store.chunks import Array, Record
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import Workspace, refuse_other_options
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import WEIGHT, warn_of_unused_weights

# A task has a band of trees. A night's run does the last band again, so bands are kept small.
_BAND_TREES, _BAND_LEAVES = 64, 20_000
_BYTES_PER_LEAF, _SECONDS_PER_LEAF = 200, 1e-6
# Up to this share of the leaves may go in one night without a warning.
_FEW_LEFT = 0.1
_COUNTS = ("judged", "moved", "entered", "left")
_NAMES = ("k", "leaf", "change", "agreement", "changed", "leaf_change", *_COUNTS)


@takes(MonitorOptions)
def monitor(
    trees: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[MonitorKeywords],
) -> xr.Dataset:
    """Hold each tree against those before it: whether it changed, and which leaves moved.

    Parameters
    ----------
    trees
        A store, an open ensemble, or Trees or linkages in memory, the oldest first.
    out
        The result's store, which a later run extends. With None, the result is returned in memory.
    """
    chosen, catalog = MonitorOptions.checked({**options, "dry_run": dry_run}), catalog_for(trees)
    if chosen.baseline < FEWEST_BASELINE:
        warn(f"With a baseline under {FEWEST_BASELINE} trees, no tree can be flagged as changed.")
    warn_of_unused_weights("a monitor", catalog.attrs.get(WEIGHT, []))
    planner = partial(_plan, catalog, chosen)
    return run_result_job("monitor", planner, out, chosen, [catalog.location])


def _plan(
    catalog: Catalog, chosen: MonitorOptions, location: Location, earlier: ResultManifest | None
) -> ResultPlan:
    # Only the first tree decides the levels and the band, so that later trees alter nothing.
    trees, first_size, height = len(catalog), int(catalog.sizes[0]), height_for([catalog], chosen)
    band = int(np.clip(_BAND_LEAVES // first_size, 1, _BAND_TREES))
    levels = resolve_levels(chosen.levels, max(first_size, 10)) if height is None else None
    options = {
        "baseline": chosen.baseline,
        "levels": None if levels is None else format_levels(levels),
        "height": height,
    }
    if earlier:
        refuse_other_options(location, earlier.options, options, MonitorOptions)
        refuse_other_trees(location, "trees", earlier, catalog)
    attrs = METRICS["adjusted_rand"].attributes("mean {} with the baseline")
    count = None if levels is None else len(levels)
    agreement = TreeAxis("tree", trees, band).array("agreement", count, "float32", attrs)
    bands = {
        f"monitor-{number}-{min(band, trees - first)}": first
        for number, first in enumerate(range(0, trees, band))
    }

    def watch(first: int) -> partial[Record]:
        start = max(first - chosen.baseline, 0)
        some = source_of(catalog, slice(start, first + band))
        where = first // band, some, first - start
        return partial(_watch_band, agreement, *where, chosen.baseline, height)

    def tasks(_: set[str]) -> Iterator[Task]:
        return (Task(name, min(band, trees - first), watch(first)) for name, first in bands.items())

    leaves, fewer = int(catalog.sizes.max()), "Ask for fewer levels or a shorter baseline."
    estimate = Estimate(
        "trees",
        trees,
        len(bands),
        trees * chosen.baseline * leaves * _SECONDS_PER_LEAF,
        PROCESS_BYTES + (band + chosen.baseline) * leaves * _BYTES_PER_LEAF,
        4 * int(np.prod(agreement.shape)) + 40 * (trees + catalog.universe),
        fewer,
        fewer,
    )
    stage = Stage("Monitoring", "trees", tasks, catalog.location.in_memory)
    return ResultPlan(
        options,
        {"trees": identify(catalog)},
        {"band": band},
        Work([stage], estimate, [catalog.location], {} if levels is None else {"levels": levels}),
        [agreement],
        {
            **({} if levels is None else {"k": (("k",), levels)}),
            **tree_coordinates(catalog, "tree", [*_NAMES, "last_entered", "last_left"]),
            "leaf": (("leaf",), np.array(catalog.spelled_leaves(), object)),
        },
        partial(_gather, catalog, chosen.baseline, bands),
        {"trees": digests(catalog)},
    )


def _watch_band(
    agreement: Array,
    number: int,
    source: Source,
    first: int,
    baseline: int,
    height: float | None,
    workspace: Workspace,
) -> Record:
    """Judge the trees from `first` on. Those before it are only their baseline."""
    levels = workspace.shared["levels"] if height is None else None
    cuts = Cuts(source, levels, height)
    write_by_tree(workspace, agreement, number, _agreement(cuts, first, baseline, levels, height))
    trees = list(_companions(cuts.block, source.from_labels, levels, height))
    # Step t is the movement from tree t to tree t + 1.
    steps = list(map(movement, trees[1:], trees))
    counts = np.zeros((len(trees) - first, len(_COUNTS)), np.int64)
    record: Record = {"counts": counts, "entered": [], "left": [], "changes": []}
    for tree in range(max(first, 1), len(trees)):
        now, start, step = trees[tree], max(tree - baseline, 0), steps[tree - 1]
        movements = [*(movement(now, before) for before in trees[start : tree - 1]), step]
        is_judged, moved, changes = judge(movements, steps[start : tree - 1])
        leaves = now[0].leaves
        entered = leaves[np.isnan(step[0])]
        left = np.setdiff1d(trees[tree - 1][0].leaves, leaves, assume_unique=True)
        counts[tree - first] = is_judged, moved, len(entered), len(left)
        record["entered"].append(entered)
        record["left"].append(left)
        if moved:
            record["changes"].append([leaves, changes.astype(np.float32)])
    # One array for the whole band is much quicker to read again than one for each tree.
    empty = np.empty(0, np.uint32)
    return record | {name: np.concatenate([empty, *record[name]]) for name in ("entered", "left")}


def _agreement(
    cuts: Cuts, first: int, baseline: int, levels: Integers | None, height: float | None
) -> Floats:
    """Give each tree's mean adjusted Rand index with its baseline, by tree and level."""
    block = cuts.block
    row, count = block.offsets[first], len(block.sizes)
    columns = (None if column is None else column[row:] for column in block[1:])
    scores = scores_between(
        TreeBlock._make([block.offsets[first:] - row, *columns]), block, levels, height
    )
    lags = np.arange(first, count)[:, None] - np.arange(count)
    counted = ((lags >= 1) & (lags <= baseline))[:, :, None] & ~np.isnan(scores)
    if cuts.arbitrary is not None:
        counted &= ~cuts.arbitrary & ~cuts.arbitrary[first:, None]
    with np.errstate(invalid="ignore"):
        means: Floats = scores.sum(axis=1, where=counted) / counted.sum(axis=1)
    return means


def _companions(
    block: TreeBlock, from_labels: Flags, levels: Integers | None, height: float | None
) -> Iterator[list[Companions]]:
    """Cut each tree at the height, or else at its ranks if it has any, or else at the levels.

    Each rank has companions of its own, the finest first, since a whole genus can change family.
    """
    block, clusters = (block, None) if height is None else block.cut_at(height)
    for tree, has_ranks in enumerate(from_labels):
        linkage, leaves = block.linkage(tree), block.leaves_of(tree)
        if clusters is not None:
            yield [companions_at(linkage, leaves, clusters[[tree]], True)]
        elif has_ranks:
            ranks = np.arange(max(linkage[-1, 2], 1))[:, None]
            own = 1 + np.count_nonzero(linkage[:, 2] > ranks, axis=1)
            yield [companions_at(linkage, leaves, np.unique(own[own <= k]), True) for k in own]
        else:
            assert levels is not None
            yield [companions_at(linkage, leaves, levels, False)]


def _gather(
    catalog: Catalog, baseline: int, bands: dict[str, int], workspace: Workspace
) -> Gathered:
    records = [workspace.result_of(name) for name in bands]
    counts = dict(zip(_COUNTS, np.concatenate([one["counts"] for one in records]).T, strict=True))
    changed, counts["judged"] = counts["moved"] > 0, counts["judged"] > 0
    if len(catalog) > FEWEST_BASELINE:
        _warn_of_lost_leaves(catalog, counts["left"][-1 - baseline :])
    leaf_change = np.full((np.count_nonzero(changed), catalog.universe), np.nan, np.float32)
    for row, (leaves, changes) in enumerate(pair for one in records for pair in one["changes"]):
        leaf_change[row, leaves] = changes
    variables = {
        "changed": (("tree",), changed),
        **{name: (("tree",), values) for name, values in counts.items()},
        "change": (("change",), np.array(catalog.names, object)[changed]),
        "leaf_change": (("change", "leaf"), leaf_change),
    }
    for name in ("entered", "left"):
        last = np.full(catalog.universe, -1)
        trees = np.repeat(np.arange(len(catalog)), counts[name])
        np.maximum.at(last, np.concatenate([one[name] for one in records]), trees)
        variables[f"last_{name}"] = ("leaf",), last
    return variables, {}


def _warn_of_lost_leaves(catalog: Catalog, left: Integers) -> None:
    """Warn if unusually many leaves left, since a table that is cut short still gives a tree."""
    before = int(catalog.sizes[-2])
    if left[-1] > np.clip(3 * left[:-1].max(), _FEW_LEFT * before, before / 2):
        warn(
            f"The newest tree, {catalog.names[-1]!r}, lacks {left[-1]:,} of the {before:,} "
            "leaves of the tree before it, so they are not judged. Its file may be cut short."
        )
