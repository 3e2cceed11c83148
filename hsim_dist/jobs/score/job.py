"""The score job: its plan, its tasks and its entry point."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import InputError
from hsim_dist.jobs.costs import (
    DISK_SHARE,
    TREE_SECONDS_PER_LEAF,
    pair_seconds,
    warn_if_out_of_proportion,
)
from hsim_dist.jobs.cuts import curves_array, cut_fact_arrays, write_cut_facts
from hsim_dist.jobs.inputs import (
    catalog_for,
    digests,
    fixed_levels,
    fixed_metrics,
    identify,
    refuse_other_trees,
    tree_coordinates,
)
from hsim_dist.jobs.running import ResultPlan, run_result_job
from hsim_dist.jobs.score.labelling import classes_of_leaves
from hsim_dist.jobs.score.options import ScoreKeywords, ScoreOptions
from hsim_dist.kernels.forest import unfolded
from hsim_dist.metrics.classes import scores_against_classes
from hsim_dist.metrics.definitions import METRICS, checked_metrics
from hsim_dist.options import takes
from hsim_dist.store.chunks import Array, Record
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import START_AFRESH, Workspace, refuse_other_options

_BAND_LEAVES, _BYTES_PER_LEAF = 2**19, 200


@takes(ScoreOptions)
def score(
    trees: Any,
    labels: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[ScoreKeywords],
) -> xr.Dataset:
    """Score every tree against known classes at every level asked for.

    Parameters
    ----------
    trees
        A store, an open ensemble, or Trees or linkages in memory.
    labels
        Each leaf's class: a Series, a mapping, a DataFrame or a table's path, matched by leaf name;
        or an array in the order of the leaves. Leaves without a class are left out.
    out
        The result's store. With None, the result is returned in memory (up to 2 GB).
    """
    chosen, catalog = ScoreOptions.checked({**options, "dry_run": dry_run}), catalog_for(trees)
    classes = classes_of_leaves(catalog, labels, chosen)
    return run_result_job(
        "score", partial(_plan, catalog, classes, chosen), out, chosen, [catalog.location]
    )


def _plan(
    catalog: Catalog,
    classes: Integers,
    chosen: ScoreOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    sizes = catalog.sizes.tolist()
    trees, leaves = len(sizes), max(sizes)
    metrics = fixed_metrics(checked_metrics(chosen.metrics, leaves, per_level=True), earlier)
    levels, levels_text = fixed_levels(chosen.levels, min(sizes), earlier)
    options = {"metrics": metrics, "levels": levels_text, "dtype": chosen.dtype}
    if earlier:
        refuse_other_options(location, earlier.options, options, ScoreOptions)
        refuse_other_trees(location, "trees", earlier, catalog)
        if earlier.inputs["labels"] != _identify_classes(
            classes[: earlier.inputs["trees"]["leaves"]]
        ):
            raise InputError(f"{location} was made with other labels. {START_AFRESH}")
    warn_if_out_of_proportion(metrics, leaves, levels, trees)
    seconds = (
        pair_seconds(metrics, leaves, levels, in_blocks=False) + TREE_SECONDS_PER_LEAF * leaves
    )
    band = int(np.clip(min(1 / seconds, _BAND_LEAVES / leaves), 1, 256))
    layout = earlier.layout if earlier else {"band": band, "smallest_tree": min(sizes)}
    band, shape = layout["band"], (len(levels), trees, layout["band"], chosen.dtype)
    curves = [
        replace(curves_array(name, "tree", *shape), attrs=METRICS[name].attributes())
        for name in metrics
    ]
    facts = cut_fact_arrays("tree", "", *shape)

    def tasks(_: set[str]) -> Iterator[Task]:
        for number, first in enumerate(range(0, trees, band)):
            some = catalog.select(first, first + band)
            run = partial(_score_band, curves, facts, number, some)
            yield Task(f"score-{number}-{len(some)}", len(some), run)

    value_bytes = (len(metrics) + 1) * len(levels) * np.dtype(chosen.dtype).itemsize
    memory = PROCESS_BYTES + band * (_BYTES_PER_LEAF * leaves + 3 * value_bytes)
    disk = int(DISK_SHARE * trees * value_bytes)
    fewer = "Ask for fewer levels or metrics."
    estimate = Estimate(
        "trees", trees, -(-trees // band), trees * seconds, memory, disk, fewer, fewer
    )
    stage = Stage("Scoring", "trees", tasks, catalog.location.in_memory)
    counts = {"classes": int(classes.max()) + 1, "unlabelled_leaves": int(np.sum(classes < 0))}
    return ResultPlan(
        options,
        {"trees": identify(catalog), "labels": _identify_classes(classes)},
        layout,
        Work([stage], estimate, [catalog.location], {"levels": levels, "classes": classes}),
        [*curves, *facts],
        {
            "k": (("k",), levels),
            **tree_coordinates(catalog, "tree", ["k", *METRICS, *(a.name for a in facts)]),
        },
        lambda _: ({}, counts),
        {"trees": digests(catalog)},
    )


def _identify_classes(classes: Integers) -> str:
    return hashlib.sha256(classes.astype("<i8").data).hexdigest()[:32]


def _score_band(
    curves: Sequence[Array],
    facts: Sequence[Array],
    band: int,
    trees: Selection,
    workspace: Workspace,
) -> Record:
    block, levels = trees.block(), workspace.shared["levels"]
    write_cut_facts(workspace, facts, band, block, levels)
    forest = unfolded(
        block.offsets, block.merges, block.counts, block.leaves, block.sizes.max() - 1
    )
    splits, metrics = list(map(forest.tree, range(len(trees)))), [array.name for array in curves]
    scores = scores_against_classes(splits, workspace.shared["classes"], levels, metrics)
    for array in curves:
        workspace.write(array, (0, band), scores[array.name])
    return {}
