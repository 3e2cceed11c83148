"""The score job: its plan, its tasks and its entry point."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.labels import read_labels
from hsim_dist.jobs.costs import (
    DISK_SHARE,
    TREE_SECONDS_PER_LEAF,
    pair_seconds,
    warn_if_out_of_proportion,
)
from hsim_dist.jobs.cut_facts import (
    curves_array,
    cut_fact_arrays,
    write_cut_facts,
)
from hsim_dist.jobs.inputs import (
    catalog_for,
    digests,
    fixed_levels,
    fixed_metrics,
    identify,
    refuse_other_trees,
    tree_coordinates,
)
from hsim_dist.jobs.results import ResultPlan, run_result_job
from hsim_dist.jobs.score.options import ScoreKeywords, ScoreOptions
from hsim_dist.kernels.unfolding import unfolded
from hsim_dist.metrics.classes import scores_against_classes
from hsim_dist.metrics.definitions import METRICS, checked_metrics
from hsim_dist.options import takes
from hsim_dist.store.chunks import Array
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.output import START_AFRESH, refuse_other_options
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace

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
    names, codes = read_labels(labels, chosen.label_column, chosen.id_column)
    classes = _classes_of_leaves(catalog, _settled_names(catalog, labels, names, len(codes)), codes)
    return run_result_job(
        "score", partial(_plan, catalog, classes, chosen), out, chosen, [catalog.location]
    )


def _settled_names(
    catalog: Catalog, labels: Any, names: Sequence[str] | None, count: int
) -> Sequence[str] | None:
    """Whole numbers in an index can be names or positions, and only the trees can tell which."""
    if names is None:
        index = (
            [str(row) for row in range(count)]
            if isinstance(labels, pd.Series | pd.DataFrame)
            else []
        )
        return index if catalog.leaf_names and set(catalog.leaf_names) <= set(index) else None
    if not catalog.leaf_names and not isinstance(labels, Mapping):
        rows = np.array([int(name) if name.isdecimal() else -1 for name in names], object)
        if rows.min() < 0 or rows.max() >= catalog.universe or (rows[1:] < rows[:-1]).any():
            raise InputError(
                f"The labels have names such as {names[0]!r}, but the trees' leaves have none. "
                "Name the leaves, or give the labels without names, in the order of the leaves."
            )
    return names


def _classes_of_leaves(catalog: Catalog, names: Sequence[str] | None, codes: Integers) -> Integers:
    if names is None:
        _refuse_unclear_order(catalog, len(codes))
        classes = codes
    else:
        leaves = catalog.leaf_names or [str(position) for position in range(catalog.universe)]
        code_of = dict(zip(names, codes.tolist(), strict=True))
        if code_of.keys().isdisjoint(leaves):
            like = f"named like {leaves[0]!r}" if catalog.leaf_names else "unnamed"
            raise InputError(
                f"The labels match no leaf: they are for names like {names[0]!r}, and the leaves "
                f"are {like}. Check id_column, or give an array in the order of the leaves."
            )
        classes = np.array([code_of.get(leaf, -1) for leaf in leaves])
    labelled = classes >= 0
    # Numbered by first leaf, so that the same classes have one fingerprint under any names.
    _, first, inverse = np.unique(classes[labelled], return_index=True, return_inverse=True)
    if len(first) < 2:
        raise InputError(
            "The labels give the leaves fewer than two classes: there is nothing to score."
        )
    if not labelled.all():
        warn(f"Leaves without a label are left out: {np.sum(~labelled):,} of {len(classes):,}.")
    numbered = np.full(len(classes), -1)
    numbered[labelled] = first.argsort().argsort()[inverse]
    return numbered


def _refuse_unclear_order(catalog: Catalog, count: int) -> None:
    """Labels without names go by position, so all trees must agree on the order of their leaves."""
    by_name = "Give the labels as a Series, a mapping or a table with the leaf names."
    if count != catalog.universe:
        raise InputError(f"There are {count:,} labels for {catalog.universe:,} leaves. {by_name}")
    if catalog.leaf_names and not catalog.has_one_leaf_order:
        raise InputError(
            f"The labels have no names, and the trees differ in their leaves' order. {by_name}"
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
    seconds = pair_seconds(metrics, leaves, levels) + TREE_SECONDS_PER_LEAF * leaves
    band = int(np.clip(min(1 / seconds, _BAND_LEAVES / leaves), 1, 256))
    layout = earlier.layout if earlier else {"band": band, "smallest_tree": min(sizes)}
    band, shape = layout["band"], (len(levels), trees, layout["band"], chosen.dtype)
    curves, facts = (
        [curves_array(name, "tree", *shape) for name in metrics],
        cut_fact_arrays("tree", "", *shape),
    )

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
