"""The compare job: its plan and its entry point."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import Stage, Task, Work
from hsim_dist.errors import warn
from hsim_dist.jobs.compare.bands import prepare_band
from hsim_dist.jobs.compare.layout import DIMENSIONS, Layout, with_best_side
from hsim_dist.jobs.compare.options import CompareKeywords, CompareOptions
from hsim_dist.jobs.compare.summaries import STATISTICS, gather_band, summary_variable
from hsim_dist.jobs.compare.tiles import tile_tasks
from hsim_dist.jobs.costs import warn_if_out_of_proportion
from hsim_dist.jobs.inputs import (
    catalog_for,
    digests,
    fixed_levels,
    fixed_metrics,
    identify,
    refuse_other_trees,
    tree_coordinates,
)
from hsim_dist.jobs.results import Gathered, ResultPlan, run_result_job
from hsim_dist.metrics.caveats import refuse_missing_heights, warn_of_caveats
from hsim_dist.metrics.definitions import METRICS, checked_metrics
from hsim_dist.options import takes
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.metadata import Variable
from hsim_dist.store.output import refuse_other_options
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.tree import NO_HEIGHTS

_ROLES = ("trees", "against")


@takes(CompareOptions)
def compare(
    trees: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[CompareKeywords],
) -> xr.Dataset:
    """Compare every pair of trees at every level asked for.

    Called again with the same output, it carries on from the finished tiles, and takes in trees
    that were appended since.

    Parameters
    ----------
    trees
        A store, an open ensemble, or Trees or linkages in memory.
    out
        The result's store. With None, the result is returned in memory (up to 2 GB).
    """
    chosen = CompareOptions.checked({**options, "dry_run": dry_run})
    checked_metrics(chosen.metrics, 0)
    catalogs = [
        catalog_for(trees),
        *([] if chosen.against is None else [catalog_for(chosen.against)]),
    ]
    inputs = [catalog.location for catalog in catalogs]
    return run_result_job("comparison", partial(_plan, catalogs, chosen), out, chosen, inputs)


def _plan(
    catalogs: Sequence[Catalog],
    chosen: CompareOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    sizes = [size for catalog in catalogs for size in catalog.sizes.tolist()]
    metrics = fixed_metrics(checked_metrics(chosen.metrics, max(sizes)), earlier)
    refuse_missing_heights(
        metrics, [c.names[at] for c in catalogs for at in c.marked(NO_HEIGHTS).nonzero()[0]]
    )
    levels, levels_text = fixed_levels(chosen.levels, min(sizes), earlier)
    options = {
        "metrics": metrics,
        "levels": levels_text,
        "against": len(catalogs) == 2,
        "summary_only": chosen.summary_only,
        "dtype": chosen.dtype,
    }
    roles = dict(zip(_ROLES, catalogs, strict=False))
    if earlier:
        refuse_other_options(location, earlier.options, options, CompareOptions)
        refuse_other_options(
            location, earlier.layout, {"tile": chosen.tile or earlier.layout["tile"]}
        )
        for role, catalog in roles.items():
            refuse_other_trees(location, role, earlier, catalog)

    shared, universe = _leaf_numbering(catalogs)
    layout = Layout(
        tuple(metrics),
        chosen.dtype,
        chosen.summary_only,
        against=len(catalogs) == 2,
        leaf_sets_differ=min(sizes) < universe,
        trees=(len(catalogs[0]), len(catalogs[-1])),
        leaves=max(sizes),
        level_count=len(levels),
        deepest_level=int(levels[-1]),
    )
    side = earlier.layout["tile"] if earlier else chosen.tile
    layout = replace(layout, side=side) if side else with_best_side(layout, levels)
    estimate = layout.estimate(levels)
    warn_if_out_of_proportion(metrics, layout.leaves, levels, estimate.amount)
    sources = [catalog.location for catalog in catalogs]
    return ResultPlan(
        options,
        {role: identify(catalog) for role, catalog in roles.items()},
        earlier.layout if earlier else {"tile": layout.side, "smallest_tree": min(sizes)},
        Work(_stages(layout, catalogs), estimate, sources, {"levels": levels, **shared}),
        layout.arrays(),
        _coordinates(layout, catalogs, levels),
        partial(_gather, layout, catalogs),
        {role: digests(catalog) for role, catalog in roles.items()},
        [layout.tree_mean(name).name for name in metrics],
    )


def _leaf_numbering(catalogs: Sequence[Catalog]) -> tuple[Record, int]:
    """What tiles need to put both sides' leaves on one numbering, and how many leaves there are."""
    if len(catalogs) == 1:
        return {}, catalogs[0].universe
    index = catalogs[0].leaf_index()
    numbers = index.add_index(catalogs[1].leaf_index(), "The ensemble given as against")
    if np.count_nonzero(numbers < catalogs[0].universe) < 2:
        warn("The two ensembles share fewer than two leaf names, so every score is NaN.")
    return {"numbers_in_a": numbers}, len(index)


def _stages(layout: Layout, catalogs: Sequence[Catalog]) -> list[Stage]:
    def band_tasks(side: int, _: set[str]) -> Iterator[Task]:
        for band in range(layout.bands(side)):
            trees = catalogs[side].select(band * layout.side, (band + 1) * layout.side)
            run = partial(prepare_band, layout, side, band, trees)
            yield Task(layout.band_task(side, band), len(trees), run)

    def gather_tasks(_: set[str]) -> Iterator[Task]:
        for band in range(layout.bands(0)):
            run = partial(gather_band, layout, band)
            yield Task(_gather_task(layout, band), layout.band_size(0, band), run)

    return [
        *(
            Stage("Preparing", "trees", partial(band_tasks, side), catalog.location.in_memory)
            for side, catalog in enumerate(catalogs)
        ),
        Stage("Comparing", "pairs", partial(tile_tasks, layout)),
        Stage("Summarising", "trees", gather_tasks),
    ]


def _gather_task(layout: Layout, band: int) -> str:
    return f"gather-{band}-{layout.trees[0]}-{layout.trees[1]}"


def _coordinates(
    layout: Layout, catalogs: Sequence[Catalog], levels: Integers
) -> dict[str, Variable]:
    coordinates: dict[str, Variable] = {
        "k": (("k",), levels),
        "statistic": (("statistic",), np.array(STATISTICS, object)),
    }
    reserved = [f"{name}{ending}" for name in METRICS for ending in ("", "_summary", "_tree_mean")]
    reserved += [
        *DIMENSIONS,
        "tied",
        "tied_b",
        "largest_cluster",
        "largest_cluster_b",
        "shared_leaves",
    ]
    for side, catalog in enumerate((catalogs[0], catalogs[-1])):
        coordinates |= tree_coordinates(
            catalog, DIMENSIONS[side], [*reserved, *coordinates], "_b" * side
        )
    return coordinates


def _gather(layout: Layout, catalogs: Sequence[Catalog], workspace: Workspace) -> Gathered:
    bands = range(layout.bands(0))
    variables = {
        f"{name}_summary": summary_variable(
            name, (workspace.result_of(_gather_task(layout, band))[name] for band in bands)
        )
        for name in layout.metrics
    }
    if layout.has_whole_tree_metric:
        quirks = [
            quirk
            for side in range(len(catalogs))
            for band in range(layout.bands(side))
            for quirk in workspace.result_of(layout.band_task(side, band))["quirks"]
        ]
        names = [name for catalog in catalogs for name in catalog.names]
        ordered_pairs = layout.trees[0] * (layout.trees[1] - (not layout.against))
        for name in filter(lambda name: METRICS[name].whole_tree, layout.metrics):
            defined = variables[f"{name}_summary"][1][STATISTICS.index("count")]
            warn_of_caveats(name, list(zip(names, quirks, strict=True)), defined < ordered_pairs)
    return variables, {}
