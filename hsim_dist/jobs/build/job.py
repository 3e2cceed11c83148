"""The build job: its plan, its tasks and its entry point."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack, overload

import numpy as np
import xarray as xr

from hsim_dist.engine.driver import Run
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
from hsim_dist.jobs.running import run_job
from hsim_dist.limits import MAX_TREES
from hsim_dist.options import takes
from hsim_dist.store.builds import Build, Lot
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.ensemble_writer import CHUNK_ROWS, remove_unlisted_parts
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.manifest import ENSEMBLE, EnsembleManifest, current_versions
from hsim_dist.store.output import START_AFRESH, refuse_other_options
from hsim_dist.store.part_layout import Entry, Part
from hsim_dist.store.parts import RowWriter, columns_of, digest_of, finish_part
from hsim_dist.store.records import Record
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

    def tasks(self, lot: Lot) -> Iterator[Task]:
        for chunk, first in enumerate(range(lot.first, lot.stop, lot.per_task)):
            trees = range(first, min(first + lot.per_task, lot.stop))
            run = partial(_build_trees, self, lot.part, chunk, trees)
            yield Task(f"build-{lot.part.name}-{chunk}", len(trees), run)


@dataclass(frozen=True)
class BuildPlan:
    table: Table
    design: Design
    build: Build

    @property
    def work(self) -> Work:
        def tasks(_: set[str]) -> Iterator[Task]:
            return (task for lot in self.build.lots for task in self.design.tasks(lot))

        estimate = _estimate(self.table, self.design, self.build.lots)
        return Work(
            [Stage("Clustering", "trees", tasks)], estimate, shared=table_record(self.table)
        )

    def is_met_by(self, earlier: EnsembleManifest) -> bool:
        return self.build.lots == earlier.builds[0].lots

    @contextmanager
    def writing(
        self, workspace: Workspace, run: Run, earlier: EnsembleManifest | None
    ) -> Iterator[None]:
        manifest = (earlier or EnsembleManifest(leaves=self.table.rows)).changed(
            complete=False,
            versions=current_versions(),
            options=self.build.options,
            inputs=self.build.inputs,
            builds=[self.build],
            **run.counts,
        )
        workspace.commit(manifest)
        remove_unlisted_parts(workspace)
        yield
        parts, trees = {part.name: part for part in manifest.parts}, manifest.trees
        for lot in self.build.lots:  # also listed ones, since a repair may have been of their index
            if lot.part.name not in parts:
                trees += lot.stop - lot.first
            parts[lot.part.name] = _finish_lot(workspace, self.table, self.design, lot)
        workspace.commit(manifest.changed(complete=True, parts=list(parts.values()), trees=trees))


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
    needs = run_job(ENSEMBLE, partial(_plan, data, chosen), location, chosen)
    return Ensemble(open_catalog(location)) if needs is None else needs


def _plan(
    data: Any, chosen: BuildOptions, location: Location, earlier: EnsembleManifest | None
) -> BuildPlan:
    table = read_table(data, chosen)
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
        if not earlier.builds:
            raise InputError(f"{location} holds imported trees. {START_AFRESH}")
        refuse_other_options(location, earlier.options, options, BuildOptions)
        # The two routes can round differently, so a machine with other memory keeps the first one.
        routes = zip(recipes, earlier.builds[0].layout["from_rows"], strict=True)
        recipes = [recipe._replace(from_rows=from_rows) for recipe, from_rows in routes]
    layout = {"from_rows": [recipe.from_rows for recipe in recipes]}
    inputs = table_inputs(table, location, earlier)
    design = Design(recipes, chosen.resample, chosen.fraction, chosen.seed)
    lots = _lots(table, design, chosen, location, earlier)
    return BuildPlan(table, design, Build(options, inputs, layout, lots))


def _lots(
    table: Table,
    design: Design,
    chosen: BuildOptions,
    location: Location,
    earlier: EnsembleManifest | None,
) -> list[Lot]:
    lots = earlier.builds[0].lots if earlier else []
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
        taken = set(Catalog(location, earlier).names) if earlier.complete else set()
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
    lines = [line for task in design.tasks(lot) for line in workspace.result_of(task.name)["trees"]]
    entries = []
    for tree, line in enumerate(lines, lot.first):
        name, attrs = design.describe(tree)
        entries.append(Entry(name, attrs | dict([POSITIONAL_LEAVES] * draws_unnamed_rows), *line))
    return finish_part(workspace, lot.part, entries, table.leaves or () if lot.first == 0 else ())
