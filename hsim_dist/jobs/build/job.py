"""The build job: its plan, its tasks and its entry point."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal, Unpack, overload

import numpy as np
import xarray as xr

from hsim_dist.engine.driver import Run, refuse_unfit
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import InputError
from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.build.options import BuildKeywords, BuildOptions
from hsim_dist.jobs.input_table import (
    refuse_impossible_resampling,
    shared_table,
    table_inputs,
    table_record,
)
from hsim_dist.jobs.running import describe_plan, report_nothing_to_do
from hsim_dist.limits import MAX_TREES
from hsim_dist.options import takes
from hsim_dist.store.claim import claimed
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.ensemble_writer import CHUNK_ROWS, ensemble_root, remove_unlisted_parts
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.parts import Entry, Part, RowWriter, columns_of, digest_of, finish_part
from hsim_dist.store.records import Record
from hsim_dist.store.root import (
    ENSEMBLE,
    START_AFRESH,
    Root,
    find_root,
    inspect_output,
    refuse_other_options,
)
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.clustering import Recipe, cluster, recipes_for
from hsim_dist.trees.resampling import resampled, stream
from hsim_dist.trees.table import Table
from hsim_dist.trees.tree import POSITIONAL_LEAVES, Attribute


@dataclass(frozen=True)
class Design:
    """Tree t is recipe t % len(recipes) on replicate t // len(recipes)."""

    recipes: Sequence[Recipe]
    resample: str | None
    fraction: float
    seed: int

    def describe(self, tree: int) -> tuple[str, dict[str, Attribute]]:
        replicate, recipe = tree // len(self.recipes), self.recipes[tree % len(self.recipes)]
        name = f"{recipe.method}-{recipe.distance}"
        attrs: dict[str, Attribute] = {"method": recipe.method, "distance": recipe.distance}
        if self.resample is None:
            return name, attrs
        return f"{name}-{replicate}", {**attrs, "replicate": replicate}


@dataclass(frozen=True)
class Lot:
    """The trees that one call asked for. They make one part, with a task for each chunk."""

    part: Part
    first: int
    stop: int
    per_task: int

    def tasks(self, design: Design) -> Iterator[Task]:
        for chunk, first in enumerate(range(self.first, self.stop, self.per_task)):
            trees = range(first, min(first + self.per_task, self.stop))
            run = partial(_build_trees, design, self.part, chunk, trees)
            yield Task(f"build-{self.part.name}-{chunk}", len(trees), run)


@overload
def build(
    data: Any,
    store: StoreLike,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[BuildKeywords],
) -> Ensemble: ...
@overload
def build(
    data: Any, store: StoreLike, *, dry_run: Literal[True], **options: Unpack[BuildKeywords]
) -> xr.Dataset: ...
@overload
def build(
    data: Any, store: StoreLike, *, dry_run: bool, **options: Unpack[BuildKeywords]
) -> Ensemble | xr.Dataset: ...
@takes(BuildOptions)
def build(
    data: Any, store: StoreLike, *, dry_run: bool = False, **options: Unpack[BuildKeywords]
) -> Ensemble | xr.Dataset:
    """Cluster a table with each method and distance, and return the ensemble of the trees.

    Parameters
    ----------
    data
        A table's path, a DataFrame or an array, with a row for each leaf.
    store
        The ensemble to write: a path, a URL or a zarr store.
    """
    chosen, location = BuildOptions.checked({**options, "dry_run": dry_run}), locate(store)
    before, earlier = find_root(location), inspect_output(location, ENSEMBLE, chosen.overwrite)
    table = read_table(data, chosen)
    design, identity = _design(table, chosen, location, earlier)
    lots = _lots(table, design, chosen, location, earlier)
    work = Work(
        [
            Stage(
                "Clustering",
                "trees",
                lambda _: (task for lot in lots for task in lot.tasks(design)),
            )
        ],
        _estimate(table, design, lots),
        shared=table_record(table),
    )
    if chosen.dry_run:
        return describe_plan(work.estimate, chosen, location)
    if earlier and earlier["complete"] and len(lots) == len(earlier["builds"]):
        report_nothing_to_do(location, chosen)
        return Ensemble(open_catalog(location))
    refuse_unfit(work.estimate, chosen, location, 1 - lots[-1].first / lots[-1].stop)
    with claimed(location) as claim:
        workspace = Workspace(claim)
        workspace.confirm_unchanged(before)
        if earlier is None:
            workspace.clear()
        run = Run(work, workspace, chosen)
        parts = [Part(**fields) for fields in earlier["parts"]] if earlier else []
        trees, leaves = (earlier["trees"], earlier["leaves"]) if earlier else (0, table.rows)
        facts: Root = {**identity, "builds": [asdict(lot) for lot in lots]}
        facts["one_leaf_order"] = earlier["one_leaf_order"] if earlier else True
        workspace.write_root(ensemble_root(parts, trees, leaves, **facts, **run.counts))
        remove_unlisted_parts(workspace)
        run.complete()
        by_name = {part.name: part for part in parts}
        for lot in lots:  # also those that are listed, since a repair may have been of their index
            trees += (lot.stop - lot.first) * (lot.part.name not in by_name)
            by_name[lot.part.name] = _finish_lot(workspace, table, design, lot)
        workspace.write_root(
            ensemble_root(list(by_name.values()), trees, leaves, complete=True, **facts)
        )
    return Ensemble(open_catalog(location))


def _design(
    table: Table, chosen: BuildOptions, location: Location, earlier: Root | None
) -> tuple[Design, Root]:
    """The design, and the root attributes by which a later run knows it."""
    refuse_impossible_resampling(table, chosen.resample, chosen.fraction)
    recipes = recipes_for(table, chosen.methods, chosen.distances)
    options = {
        "trees": [f"{recipe.method}-{recipe.distance}" for recipe in recipes],
        "resample": chosen.resample,
        "fraction": chosen.fraction if chosen.resample == "subsample" else None,
        "seed": chosen.seed if chosen.resample else None,
        **chosen.model_dump(include={"standardize", "transpose", "precomputed"}),
    }
    if earlier:
        if "builds" not in earlier:
            raise InputError(f"{location} holds imported trees. {START_AFRESH}")
        refuse_other_options(location, earlier["options"], options)
        # The two routes can round differently, so a machine with other memory keeps the first one.
        routes = zip(recipes, earlier["layout"]["from_rows"], strict=True)
        recipes = [recipe._replace(from_rows=from_rows) for recipe, from_rows in routes]
    layout = {"from_rows": [recipe.from_rows for recipe in recipes]}
    identity = {"options": options, "inputs": table_inputs(table, location, earlier)}
    design = Design(recipes, chosen.resample, chosen.fraction, chosen.seed)
    return design, {**identity, "layout": layout}


def _lots(
    table: Table, design: Design, chosen: BuildOptions, location: Location, earlier: Root | None
) -> list[Lot]:
    lots = (
        [Lot(**{**lot, "part": Part(**lot["part"])}) for lot in earlier["builds"]]
        if earlier
        else []
    )
    first, recipes = lots[-1].stop if lots else 0, len(design.recipes)
    stop = recipes * (chosen.replicates if chosen.resample else 1)
    if stop > MAX_TREES:
        raise InputError(f"That makes {stop:,} trees; an ensemble holds up to {MAX_TREES:,}.")
    if stop < first:
        refuse_other_options(
            location, {"replicates": first // recipes}, {"replicates": chosen.replicates}
        )
    if stop == first:
        return lots
    if earlier:
        taken = (
            {entry.name for entry in Catalog(location, earlier).entries}
            if earlier["complete"]
            else set()
        )
        if clash := taken.intersection(design.describe(tree)[0] for tree in range(first, stop)):
            raise InputError(f"{location} already has an imported tree named {min(clash)!r}.")
    seconds = np.mean([recipe.seconds(table.rows, table.columns) for recipe in design.recipes])
    # About a second a task, but few enough files for very many trees.
    wanted = max(min(1 / seconds, (stop - first) / 8), (stop - first) / 2000)
    per_task = max(int(min(wanted, 8 * CHUNK_ROWS / table.rows)), 1)
    return [*lots, Lot(Part(uuid.uuid4().hex[:12], per_task * table.rows), first, stop, per_task)]


def _estimate(table: Table, design: Design, lots: Sequence[Lot]) -> Estimate:
    trees, shape = lots[-1].stop, (table.rows, table.columns)
    clustering = max(recipe.memory_bytes(*shape) for recipe in design.recipes)
    return Estimate(
        "trees",
        trees,
        sum(-(-(lot.stop - lot.first) // lot.per_task) for lot in lots),
        trees * float(np.mean([recipe.seconds(*shape) for recipe in design.recipes])),
        PROCESS_BYTES + table.values.nbytes + clustering + 40 * lots[-1].part.chunk_rows,
        table.values.nbytes + 14 * trees * table.rows,
        less_memory="Ward, single, centroid and median linkage need no matrix of distances.",
        less_disk="Ask for fewer replicates.",
    )


def _build_trees(
    design: Design, part: Part, chunk: int, trees: range, workspace: Workspace
) -> Record:
    table, writer, lines = shared_table(workspace), RowWriter(workspace, part, chunk), []
    for tree in trees:
        replicate, recipe = divmod(tree, len(design.recipes))
        sample = resampled(table, design.resample, design.fraction, stream(design.seed, replicate))
        who = f"Replicate {replicate}" if design.resample else "The table"
        linkage = cluster(table, sample, design.recipes[recipe], who)
        columns = columns_of(linkage, sample.rows.astype(np.uint32))
        lines.append([writer.add(columns), len(sample.rows), digest_of(columns)])
    writer.flush()
    return {"trees": lines}


def _finish_lot(workspace: Workspace, table: Table, design: Design, lot: Lot) -> Part:
    draws_unnamed_rows = table.leaves is None and design.resample in ("bootstrap", "subsample")
    lines = [line for task in lot.tasks(design) for line in workspace.result_of(task.name)["trees"]]
    entries = []
    for tree, line in enumerate(lines, lot.first):
        name, attrs = design.describe(tree)
        entries.append(Entry(name, attrs | dict([POSITIONAL_LEAVES] * draws_unnamed_rows), *line))
    return finish_part(workspace, lot.part, entries, table.leaves or () if lot.first == 0 else ())
