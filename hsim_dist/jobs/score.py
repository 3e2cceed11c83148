"""The score job, which holds an ensemble's trees or a study's partitions against known classes."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.labels import labels_from
from hsim_dist.jobs.inputs import (
    catalog_for,
    digests,
    fixed_levels,
    fixed_metrics,
    identify,
    refuse_other_trees,
    tree_coordinates,
)
from hsim_dist.jobs.levels import (
    DISK_SHARE,
    TREE_SECONDS_PER_LEAF,
    Cuts,
    Source,
    TreeAxis,
    height_for,
    level_seconds,
    source_of,
    warn_if_out_of_proportion,
    warn_of_caveats,
    write_by_tree,
)
from hsim_dist.jobs.options import ScoreKeywords, ScoreOptions
from hsim_dist.jobs.running import Gathered, ResultPlan, run_result_job
from hsim_dist.metrics.blocks import forest_of_labels, scores_against_classes
from hsim_dist.metrics.caveats import check_trees
from hsim_dist.metrics.definitions import CLASS_METRICS, LEVEL_METRICS, METRICS, checked_metrics
from hsim_dist.options import takes
from hsim_dist.store.chunks import Array, Record, Variable
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location, StoreLike, is_store_like, locate
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.result import open_result
from hsim_dist.store.root import find_manifest
from hsim_dist.store.workspace import START_AFRESH, Workspace, refuse_other_options
from hsim_dist.trees.leaves import class_numbers, match_labels
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import WEIGHT, warn_of_unused_weights

_BAND_LEAVES, _BYTES_PER_LEAF = 2**19, 200
_FEW_LEAVES = 50
_FEWER = "Ask for fewer levels or metrics."


@takes(ScoreOptions)
def score(
    trees: Any,
    labels: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[ScoreKeywords],
) -> xr.Dataset:
    """Score every tree against known classes, at each level or at one height.

    Parameters
    ----------
    trees
        A store, a file of trees, an open ensemble, or Trees or linkages in memory. For a stability
        study or its store, the study's partitions are scored.
    labels
        Each leaf's class: a Series, a mapping, a DataFrame or a table's path, matched by leaf name;
        or an array in the order of the leaves. Leaves without a class are left out.
    out
        The result's store. With None, the result is returned in memory (up to 2 GB).
    """
    chosen = ScoreOptions.checked({**options, "dry_run": dry_run})
    inputs = [locate(trees)] if is_store_like(trees) else []
    if inputs and isinstance(find_manifest(inputs[0]), ResultManifest):
        trees = open_result(trees)
    if isinstance(trees, xr.Dataset):
        study = _chosen_levels(trees, chosen)
        names = study["leaf"].values.tolist()
        is_unnamed = names == list(map(str, range(len(names))))
        classes = _classes(labels, chosen, len(names) if is_unnamed else names, True)
        planner = partial(_plan_for_study, study, classes, chosen)
    else:
        catalog = catalog_for(trees, chosen)
        leaves = catalog.leaf_names or catalog.universe
        classes = _classes(labels, chosen, leaves, catalog.has_one_leaf_order)
        planner, inputs = partial(_plan, catalog, classes, chosen), [catalog.location]
    return run_result_job("score", planner, out, chosen, inputs)


def _classes(
    labels: Any, chosen: ScoreOptions, leaves: Sequence[str] | int, has_one_order: bool
) -> Integers:
    """Give each leaf the number of its class, or -1."""
    given = labels_from(labels, chosen.label_column, chosen.id_column)
    classes = class_numbers(match_labels(given, leaves, has_one_order))
    if classes.max() < 1:
        raise InputError(
            "The labels give the leaves fewer than two classes: there is nothing to score."
        )
    if 2 * classes.max() >= np.count_nonzero(classes >= 0) > _FEW_LEAVES:
        warn(
            f"The labels make {classes.max() + 1:,} classes of {len(classes):,} leaves. If they "
            "are measurements or names, the scores mean nothing."
        )
    if unlabelled := np.count_nonzero(classes < 0):
        warn(f"Leaves without a label are left out: {unlabelled:,} of {len(classes):,}.")
    return classes


def _plan(
    catalog: Catalog,
    classes: Integers,
    chosen: ScoreOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    trees, smallest, leaves = len(catalog), int(catalog.sizes.min()), int(catalog.sizes.max())
    metrics = fixed_metrics(checked_metrics(chosen.metrics, leaves, per_level=True), earlier)
    check_trees(metrics, catalog)
    warn_of_unused_weights("a score", catalog.attrs.get(WEIGHT, []))
    height = height_for([catalog], chosen)
    levels, levels_text = None, chosen.levels
    if height is None:
        levels, levels_text = fixed_levels(chosen.levels, smallest, earlier)
    options = _recorded(chosen, metrics, levels_text, height)
    if earlier:
        refuse_other_options(location, earlier.options, options, ScoreOptions)
        refuse_other_trees(location, "trees", earlier, catalog)
        _refuse_other_labels(location, earlier, classes)
    warn_if_out_of_proportion(metrics, leaves, levels, trees)

    seconds = level_seconds(metrics, leaves, levels, False) + TREE_SECONDS_PER_LEAF * leaves
    seconds += sum(CLASS_METRICS[name].seconds(leaves) for name in metrics if name in CLASS_METRICS)
    band = int(np.clip(min(1 / seconds, _BAND_LEAVES / leaves), 1, 256))
    layout = earlier.layout if earlier else {"band": band, "smallest_tree": smallest}
    axis, count = TreeAxis("tree", trees, layout["band"]), None if levels is None else len(levels)
    scores, facts = _arrays(axis, metrics, count, chosen.dtype)

    def tasks(_: set[str]) -> Iterator[Task]:
        for number, first in enumerate(range(0, trees, axis.band)):
            source = source_of(catalog, slice(first, first + axis.band))
            run = partial(_score_band, scores, facts, height, number, source)
            yield Task(f"score-{number}-{len(source.trees)}", len(source.trees), run)

    def gather(workspace: Workspace) -> Gathered:
        receipts = [{"trees": t.amount, **workspace.result_of(t.name)} for t in tasks(set())]
        undefined = [name for receipt in receipts for name in receipt.get("undefined", ())]
        warn_of_caveats(metrics, [(catalog, np.arange(trees), receipts)], undefined)
        return {}, _counts(classes)

    value_bytes = (len(metrics) + 1) * (count or 1) * np.dtype(chosen.dtype).itemsize
    memory = PROCESS_BYTES + axis.band * (_BYTES_PER_LEAF * leaves + 3 * value_bytes)
    bands, disk = -(-trees // axis.band), int(DISK_SHARE * trees * value_bytes)
    estimate = Estimate("trees", trees, bands, trees * seconds, memory, disk, _FEWER, _FEWER)
    stage = Stage("Scoring", "trees", tasks, catalog.location.in_memory)
    coordinates = tree_coordinates(catalog, "tree", ["k", *METRICS, *(a.name for a in facts)])
    return ResultPlan(
        options,
        {"trees": identify(catalog), "labels": _digest(classes)},
        layout,
        Work([stage], estimate, [catalog.location], {"levels": levels, "classes": classes}),
        [*scores, *facts],
        coordinates if levels is None else {"k": (("k",), levels), **coordinates},
        gather,
        {"trees": digests(catalog)},
    )


def _score_band(
    arrays: Sequence[Array],
    facts: Sequence[Array],
    height: float | None,
    band: int,
    source: Source,
    workspace: Workspace,
) -> Record:
    levels, classes = workspace.shared["levels"], workspace.shared["classes"]
    cuts, metrics = Cuts(source, levels, height), [array.name for array in arrays]
    cuts.write_facts(workspace, facts, band)
    scores = {}
    if by_level := [name for name in metrics if name in LEVEL_METRICS]:
        scores = scores_against_classes(cuts.forest(), classes, levels, by_level)
    if cuts.arbitrary is not None:
        for curves in scores.values():
            curves[cuts.arbitrary] = np.nan
    whole = {n: CLASS_METRICS[n].compute(cuts.block, classes) for n in metrics if n not in scores}
    for array in arrays:
        write_by_tree(workspace, array, band, (scores | whole)[array.name])
    undefined = [name for name, values in whole.items() if np.isnan(values).any()]
    return {**cuts.caveats(metrics), "undefined": undefined}


def _chosen_levels(result: xr.Dataset, chosen: ScoreOptions) -> xr.Dataset:
    """Take a study's partitions at the levels asked for, with the leaves in the table's order."""
    if result.attrs.get("kind") != "stability" or "membership" not in result:
        raise InputError("score takes trees or a stability study, and this is another result.")
    if chosen.height is not None or chosen.where or chosen.last:
        raise InputError("`height`, `where` and `last` are for trees, and this is a study.")
    study = result[["membership", "tied", "largest_cluster"]]
    study = (study if "k" in study.dims else study.expand_dims("k")).sortby("k")
    study = study.sortby("leaf_number") if "leaf_number" in study.coords else study
    if chosen.levels != "all":
        levels, studied = resolve_levels(chosen.levels, study.sizes["leaf"]), study["k"].values
        if len(others := np.setdiff1d(levels, studied)):
            raise InputError(
                f"`levels` asks for k = {others[0]}, but the study has {format_levels(studied)}."
            )
        study = study.sel(k=levels)
    return study.load()


def _plan_for_study(
    study: xr.Dataset,
    classes: Integers,
    chosen: ScoreOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    """Plan a result with one tree, named after the method, whose cuts are the partitions."""
    levels, leaves = study["k"].values, len(classes)
    metrics = fixed_metrics(checked_metrics(chosen.metrics, leaves, per_level=True), earlier)
    if whole := [name for name in metrics if name in CLASS_METRICS]:
        raise InputError(
            f"{whole[0]} needs a tree, and a study is scored by its partitions. Score the tree "
            "that build makes of the same table."
        )
    partitions = study["membership"].transpose("k", "leaf").values
    options = _recorded(chosen, metrics, format_levels(levels), None)
    identity = {"trees": 1, "leaves": leaves, "fingerprint": _digest(partitions)}
    if earlier:
        refuse_other_options(location, earlier.options, options, ScoreOptions)
        if earlier.inputs["trees"] != identity:
            raise InputError(f"{location} was made from another study or trees. {START_AFRESH}")
        _refuse_other_labels(location, earlier, classes)
    scores, facts = _arrays(TreeAxis("tree", 1, 1), metrics, len(levels), chosen.dtype)

    def run(workspace: Workspace) -> Record:
        found = [
            scores_against_classes(forest_of_labels([labels]), classes, None, metrics)
            for labels in partitions
        ]
        for array in scores:
            write_by_tree(workspace, array, 0, np.hstack([level[array.name] for level in found]))
        for array in facts:
            write_by_tree(workspace, array, 0, study[array.name].values[None])
        return {}

    stage = Stage("Scoring", "trees", lambda _: iter([Task("score-study", 1, run)]), True)
    seconds, memory = 2e-7 * partitions.size, PROCESS_BYTES + _BYTES_PER_LEAF * leaves
    method = study.attrs.get("suggested_method", study.attrs["options"]["method"])
    coordinates: dict[str, Variable] = {
        "k": (("k",), levels),
        "tree": (("tree",), np.array([str(method)], object)),
    }
    if "setting" in study.coords:
        setting = study["setting"]
        coordinates["setting"] = ("k",), setting.values.reshape(-1), setting.attrs
    return ResultPlan(
        options,
        {"trees": identity, "labels": _digest(classes)},
        {"band": 1, "smallest_tree": leaves},
        Work([stage], Estimate("trees", 1, 1, seconds, memory, 0, _FEWER, _FEWER)),
        [*scores, *facts],
        coordinates,
        lambda _: ({}, _counts(classes)),
    )


def _recorded(
    chosen: ScoreOptions, metrics: list[str], levels: str, height: float | None
) -> dict[str, Any]:
    own = {"metrics": metrics, "levels": levels, "height": height, "dtype": chosen.dtype}
    return own | chosen.selection()


def _arrays(
    axis: TreeAxis, metrics: Sequence[str], levels: int | None, dtype: str
) -> tuple[list[Array], list[Array]]:
    """Declare the scores, and the facts of the cuts."""
    scores = [
        axis.array(
            name, levels if name in LEVEL_METRICS else None, dtype, METRICS[name].attributes()
        )
        for name in metrics
    ]
    return scores, axis.fact_arrays(levels, dtype)


def _refuse_other_labels(location: Location, earlier: ResultManifest, classes: Integers) -> None:
    if earlier.inputs["labels"] != _digest(classes[: earlier.inputs["trees"]["leaves"]]):
        raise InputError(f"{location} was made with other labels. {START_AFRESH}")


def _digest(numbers: Integers) -> str:
    return hashlib.sha256(np.ascontiguousarray(numbers, "<i8").data).hexdigest()[:32]


def _counts(classes: Integers) -> dict[str, int]:
    return {"classes": int(classes.max()) + 1, "unlabelled_leaves": int(np.sum(classes < 0))}
