"""The compare job: its entry point and its plan."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import Estimate, Work
from hsim_dist.errors import warn
from hsim_dist.jobs.compare.all_pairs import AllPairs
from hsim_dist.jobs.compare.bands import KEPT_BANDS, along_first_tree, leaf_numbering
from hsim_dist.jobs.compare.sampled_pairs import SampledPairs
from hsim_dist.jobs.compare.tiling import Tiling, tree_mean_array
from hsim_dist.jobs.consensus.runs import with_run_frequencies
from hsim_dist.jobs.inputs import (
    catalog_for,
    digests,
    fixed_levels,
    fixed_metrics,
    identify,
    refuse_other_trees,
)
from hsim_dist.jobs.levels import height_for, warn_if_out_of_proportion
from hsim_dist.jobs.options import CompareKeywords, CompareOptions
from hsim_dist.jobs.running import ResultPlan, run_result_job
from hsim_dist.limits import format_duration
from hsim_dist.metrics.caveats import check_trees, warn_of_unequal_leaves
from hsim_dist.metrics.definitions import TREE_METRICS, Use, checked_metrics, uses_of
from hsim_dist.options import takes
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import refuse_other_options
from hsim_dist.trees.tree import WEIGHT, warn_of_unused_weights

_ROLES = ("trees", "against")
_WORTH_SAMPLING_SECONDS = 3600


@takes(CompareOptions)
def compare(
    trees: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[CompareKeywords],
) -> xr.Dataset:
    """Compare every pair of trees, or a sample of the pairs, at each level or at one height.

    Called again with the same output, it carries on from the finished tiles, and takes in trees
    that were appended since.

    Parameters
    ----------
    trees
        A store, a file of trees, an open ensemble, or Trees or linkages in memory.
    out
        The result's store. With None, the result is returned in memory (up to 2 GB).
    """
    chosen = CompareOptions.checked({**options, "dry_run": dry_run})
    checked_metrics(chosen.metrics, 0)
    catalogs = [catalog_for(trees, chosen)]
    if chosen.against is not None:
        catalogs.append(catalog_for(chosen.against))
    inputs = [catalog.location for catalog in catalogs]
    try:
        return run_result_job("comparison", partial(_plan, catalogs, chosen), out, chosen, inputs)
    finally:
        KEPT_BANDS.clear()  # The workers may be threads of this process.


def _plan(
    catalogs: Sequence[Catalog],
    chosen: CompareOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    sizes = np.concatenate([catalog.sizes for catalog in catalogs])
    smallest, largest = int(sizes.min()), int(sizes.max())
    metrics = fixed_metrics(checked_metrics(chosen.metrics, largest), earlier)
    height = height_for(catalogs, chosen)
    levels, levels_text = None, chosen.levels
    if height is None:
        levels, levels_text = _levels(chosen, smallest, earlier)
    options = {"metrics": metrics, "levels": levels_text, "height": height, **chosen.recorded()}
    roles = dict(zip(_ROLES, catalogs, strict=False))
    inputs = {role: identify(catalog) for role, catalog in roles.items()}
    if earlier:
        refuse_other_options(location, earlier.options, options, CompareOptions)
        if chosen.tile and not chosen.pairs:
            refuse_other_options(location, earlier.layout, {"tile": chosen.tile})
        for role, catalog in roles.items():
            refuse_other_trees(location, role, earlier, catalog)
    for catalog in catalogs:
        check_trees(metrics, catalog)
        warn_of_unused_weights("a comparison", catalog.attrs.get(WEIGHT, []))
    warn_of_unequal_leaves(metrics, catalogs, chosen.normalize)

    numbers, universe = leaf_numbering(catalogs)
    if not chosen.dry_run:
        numbers = along_first_tree(numbers, universe, catalogs[0])
    tiling = Tiling(
        tuple(metrics),
        chosen.dtype,
        chosen.digits,
        options["summary_only"],
        options["against"],
        trees=(len(catalogs[0]), len(catalogs[-1])),
        leaves=largest,
        universe=universe,
        leaf_sets_differ=smallest < universe,
        level_count=None if levels is None else len(levels),
        deepest_level=largest if levels is None else int(levels[-1]),
        height=height,
        normalize=chosen.normalize,
    )
    pairs: AllPairs | SampledPairs
    if chosen.pairs:
        pairs = SampledPairs(tiling, catalogs, levels, chosen.pairs, chosen.seed)
    else:
        pairs = AllPairs(tiling, catalogs, levels, chosen.tile, earlier)
        if not (earlier and earlier.complete and earlier.inputs == inputs):
            _suggest_sampling(pairs.estimate)
    warn_if_out_of_proportion(metrics, largest, levels, pairs.estimate.amount)
    sources, coordinates = [catalog.location for catalog in catalogs], pairs.coordinates()
    if levels is not None:
        coordinates = {"k": (("k",), levels, {"long_name": "number of clusters"}), **coordinates}
    plan = ResultPlan(
        options,
        inputs,
        earlier.layout if earlier else {"smallest_tree": smallest, **pairs.layout},
        Work(pairs.stages(), pairs.estimate, sources, {"levels": levels, "numbers": numbers}),
        pairs.arrays,
        coordinates,
        pairs.gather,
        {role: digests(catalog) for role, catalog in roles.items()},
        [tree_mean_array(tiling, name).name for name in metrics],
    )
    if tiling.against:
        return plan
    return with_run_frequencies(plan, catalogs[0], ignore_root=Use.ROOT not in uses_of(metrics))


def _levels(
    chosen: CompareOptions, smallest: int, earlier: ResultManifest | None
) -> tuple[Integers, str]:
    """Settle the levels. A tree of two leaves has none, which whole-tree metrics do not mind."""
    first_smallest = earlier.layout["smallest_tree"] if earlier else smallest
    needs_none = chosen.levels == "all" and set(chosen.metrics) <= set(TREE_METRICS)
    asked = "1" if needs_none and first_smallest == 2 else chosen.levels
    return fixed_levels(asked, smallest, earlier)


def _suggest_sampling(estimate: Estimate) -> None:
    if estimate.seconds > _WORTH_SAMPLING_SECONDS and estimate.amount > 1_000_000:
        warn(
            f"All {estimate.amount:,} pairs take about {format_duration(estimate.seconds)} of CPU "
            "time. If the summaries are enough, `pairs=100000` gives them from a sample."
        )
