"""The build job: its entry point, its plan, and the commit of its trees."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Unpack, overload

import xarray as xr

from hsim_dist.arrays import Indices
from hsim_dist.clustering.linking import ARBITRARY, tie_notice
from hsim_dist.clustering.recipes import NO_MATRIX_NEEDED, Recipe, memory_needed, recipes_for
from hsim_dist.clustering.table import Table
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import DamagedError, HsimError, InputError, warn
from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.build import history
from hsim_dist.jobs.build.design import Design, part_of
from hsim_dist.jobs.input_table import (
    read_as_before,
    recorded_table_options,
    refuse_impossible_resampling,
    table_inputs,
    table_record,
)
from hsim_dist.jobs.options import BuildKeywords, BuildOptions
from hsim_dist.jobs.running import Run, attempt, describe, leave_as_it_is
from hsim_dist.options import takes
from hsim_dist.store.ensemble import Catalog, Ensemble
from hsim_dist.store.ensemble_writer import commit_trees, finish_part
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.manifest import ENSEMBLE, Batch, Build, EnsembleManifest
from hsim_dist.store.parts import keeps_order
from hsim_dist.store.verify import inspect_store
from hsim_dist.store.workspace import Workspace, receipts_in
from hsim_dist.store.writer import Output, Writer, inspect_output
from hsim_dist.trees.leaves import LeafIndex
from hsim_dist.trees.tree import (
    NO_HEIGHTS,
    POSITIONAL_LEAVES,
    Attribute,
    checked_attributes,
    is_marked,
)


class LeafNumbers(NamedTuple):
    """The ensemble's number for each row of the table, given the leaves that it knew before."""

    of_row: Indices
    known: int
    new_names: list[str]


@dataclass(frozen=True)
class BuildPlan:
    """One build, and the ensemble that is to have its trees."""

    table: Table
    design: Design
    build: Build
    leaves: LeafNumbers
    # This is the ensemble without the new trees, but with this build among its builds.
    ensemble: EnsembleManifest
    # The ensemble is not the one in the store, and takes its place.
    is_new: bool

    @property
    def batches(self) -> list[Batch]:
        """The batches to work on. Those that the ensemble has are touched only under repair."""
        finished = self.ensemble.finished_batches(self.build) if self.ensemble.complete else []
        return [batch for batch in self.build.batches if batch not in finished]

    def work(self) -> Work:
        """Give the tasks, and what the whole build needs."""
        table, batches, recipes = self.table, self.build.batches, self.design.recipes
        trees = sum(batch.stop - batch.first for batch in batches)
        needs = memory_needed(recipes, table.rows, table.columns) if recipes else 0
        writing = 60 * max((batch.chunk_rows for batch in batches), default=0)
        estimate = Estimate(
            "trees",
            trees,
            len(_task_names(batches)),
            trees * self.design.seconds_for_a_tree(table),
            PROCESS_BYTES + table.values.nbytes + needs + writing,
            table.values.nbytes + 14 * trees * table.rows,
            less_memory=NO_MATRIX_NEEDED,
            less_disk="Ask for fewer replicates.",
        )
        shared = {**table_record(table), "leaf_numbers": self.leaves.of_row}
        search = Stage("Finding neighbours", "searches", lambda _: self.searches())
        return Work([search, Stage("Clustering", "trees", self._tasks)], estimate, shared=shared)

    def searches(self) -> Iterator[Task]:
        """Give the tasks that find neighbours. Their receipts are of no use after the commit."""
        return (task for batch in self.batches for task in self.design.searches(self.table, batch))

    def _tasks(self, _: set[str]) -> Iterator[Task]:
        return (task for batch in self.batches for task in self.design.tasks(batch))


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
    output = inspect_output(location, ENSEMBLE, chosen.overwrite)
    earlier = output.earlier if isinstance(output.earlier, EnsembleManifest) else None
    table = read_table(data, chosen, chosen.distances)
    refuse_impossible_resampling(table, chosen.resample, chosen.fraction)
    recipes = recipes_for(table, chosen.methods, chosen.distances, neighbors=chosen.neighbors)
    try:
        plan = _plan(table, recipes, chosen, location, earlier)
    except HsimError:
        if earlier is None or not output.is_false_start:
            raise
        plan = _plan(table, recipes, chosen, location, None)
    work, manifest = plan.work(), plan.ensemble
    if dry_run:
        return describe(work.estimate, chosen, location)
    if manifest.complete and not plan.batches:
        leave_as_it_is(output, chosen)
    else:
        with attempt(work, output, chosen) as writer:
            manifest = _write(plan, work, output, writer, chosen)
    if not manifest.complete:
        warn(f"{location} stays unfinished until its other damaged builds have run again too.")
    return Ensemble(history.readable_catalog(location, manifest))


def _plan(
    table: Table,
    recipes: list[Recipe],
    chosen: BuildOptions,
    location: Location,
    earlier: EnsembleManifest | None,
) -> BuildPlan:
    if earlier and earlier.builds:
        table = read_as_before(table, earlier.changed(inputs=earlier.builds[0].inputs))
    if earlier:
        recorded = [name for build in earlier.builds for name in build.options["trees"]]
        recipes = [recipe.continuing(recorded) for recipe in recipes]
    attrs = _own_attributes(chosen, table, recipes)
    replicates = chosen.replicates if chosen.resample else 1
    options = _recorded_options(chosen, recipes, attrs)
    found = Build(options, table_inputs(table, location, None), layout={}, batches=[])
    if earlier and chosen.append:
        found = history.appended_build(location, earlier, found, replicates)
    elif earlier and (begun := history.interrupted_replacement(earlier, found, replicates)):
        found, earlier = begun, None
    elif earlier:
        found = history.repeated_build(location, earlier, found, table, replicates)

    manifest = earlier or EnsembleManifest(first_attempt="begun")
    recipes = [each for each in recipes if _recorded_name(each) in found.options["trees"]]
    unnamed = table.leaves is None and chosen.resample in ("bootstrap", "subsample")
    marks = dict([POSITIONAL_LEAVES] * unnamed)
    design = Design(recipes, chosen.resample, chosen.fraction, options["seed"] or 0, attrs | marks)
    catalog, trees = history.readable_catalog(location, manifest), len(recipes) * replicates
    build = found
    if history.starts_afresh(manifest, found):
        layout = {**history.naming(design, attrs, trees, catalog), "known_leaves": manifest.leaves}
        build = replace(found, layout=layout, batches=[])
    build = history.with_batches_for(trees, build, table, design, manifest)
    number = {history.BUILD_NUMBER: build.layout["number"]} if "number" in build.layout else {}
    design = replace(design, label=build.layout.get("label", ""), attrs=design.attrs | number)

    finished = manifest.finished_batches(build)
    _check_new_trees(range(finished[-1].stop if finished else 0, trees), table, design, catalog)
    leaves = _leaf_numbers(table, build.layout.get("known_leaves", 0), catalog)
    ensemble = manifest.changed(
        options=build.options,
        inputs=build.inputs,
        builds=history.builds_with(manifest, found, build),
        replacement=None,
    )
    return BuildPlan(table, design, build, leaves, ensemble, is_new=earlier is None)


def _own_attributes(
    chosen: BuildOptions, table: Table, recipes: list[Recipe]
) -> dict[str, Attribute]:
    attrs = checked_attributes(chosen.attrs, "attrs")
    reserved = {"method", "replicate", ARBITRARY[0], NO_HEIGHTS[0], POSITIONAL_LEAVES[0]}
    reserved.add(history.BUILD_NUMBER)
    if not table.precomputed and any(recipe.distance for recipe in recipes):
        reserved.add("distance")
    for key in sorted(reserved & attrs.keys()):
        raise InputError(f"build sets the attribute {key!r} itself. Give yours another name.")
    return attrs


def _recorded_name(recipe: Recipe) -> str:
    return recipe.identity if recipe.is_users else recipe.name


def _recorded_options(
    chosen: BuildOptions, recipes: list[Recipe], attrs: dict[str, Attribute]
) -> dict[str, Any]:
    """Give the options that decide the trees. One that has no bearing on them is None."""
    seeds_estimators = chosen.seed and any(recipe.is_users for recipe in recipes)
    return {
        "trees": list(map(_recorded_name, recipes)),
        "resample": chosen.resample,
        "fraction": chosen.fraction if chosen.resample == "subsample" else None,
        "seed": chosen.seed if chosen.resample or seeds_estimators else None,
        "attrs": attrs or None,
        "neighbors": chosen.neighbors if any(recipe.neighbors for recipe in recipes) else None,
        **recorded_table_options(chosen),
    }


def _check_new_trees(trees: range, table: Table, design: Design, catalog: Catalog) -> None:
    """Refuse trees whose names are taken, and warn if making them takes hours."""
    if taken := history.taken_name(design, trees, catalog):
        raise InputError(f"{catalog.location} already has another tree named {taken!r}.")
    if (hours := len(trees) * design.seconds_for_a_tree(table) / 3600) >= 1:
        warn(
            f"This build will take about {hours:,.1f} hours of CPU time. If you only want to know "
            "which clusters are stable, stability with `prototypes=1000` is quicker on many rows."
        )


def _leaf_numbers(table: Table, known: int, catalog: Catalog) -> LeafNumbers:
    """Number the table's rows, after the `known` leaves that the ensemble had at the start."""
    if known and (not len(catalog) or 0 < len(catalog.leaf_names) < known):
        raise DamagedError(f"{catalog.location} is under repair: run its earlier builds first.")
    index = LeafIndex(catalog.leaf_names[:known], 0 if catalog.leaf_names else known)
    numbers = index.add_index(LeafIndex(table.leaves or (), table.rows), "The table")
    return LeafNumbers(numbers, known, index.names[known:])


def _write(
    plan: BuildPlan, work: Work, output: Output, writer: Writer, chosen: BuildOptions
) -> EnsembleManifest:
    """Make the trees beside those that are there, and then commit them."""
    manifest, old = plan.ensemble, output.current
    replaces_trees = plan.is_new and output.holds_trees
    if replaces_trees and old:
        manifest = manifest.changed(lineage=old.lineage)
    elif plan.is_new:
        writer.clear()
        manifest = manifest.changed(lineage=uuid.uuid4().hex)
    standing = manifest.changed(first_attempt=manifest.first_attempt and "begun")
    if replaces_trees and isinstance(old, EnsembleManifest):
        standing = old.changed(replacement=plan.build)
    others = _task_names(standing.batches) - _task_names(plan.batches)
    run = Run(work, writer, manifest.lineage, others)
    if not (replaces_trees and output.is_damaged):  # A damaged root stays for its repair.
        writer.commit(standing.changed(**run.counts))
        writer.sweep()
    run.complete(chosen)
    manifest = _with_new_parts(plan, manifest, writer, run.workspace)
    is_whole = manifest.complete or plan.is_new or _others_are_whole(writer.location, others)
    manifest = manifest.changed(complete=is_whole, **run.counts)
    commit_trees(writer, manifest, None, replaces_all=replaces_trees)
    run.tidy([*(task.name for task in plan.searches()), *(others if replaces_trees else ())])
    return manifest


def _with_new_parts(
    plan: BuildPlan, manifest: EnsembleManifest, writer: Writer, workspace: Workspace
) -> EnsembleManifest:
    """Finish the batches' parts, and list them. A repair may have been of a listed one's index."""
    trees, arbitrary = manifest.trees, []
    for batch in plan.batches:
        index = plan.design.index_of(batch, workspace)
        index.new_leaves.extend(plan.leaves.new_names if batch.first == 0 else ())
        if batch.part not in manifest.parts:
            trees += len(index.names)
            marked = zip(index.names, index.attrs, strict=True)
            arbitrary += [name for name, attrs in marked if is_marked(attrs, ARBITRARY)]
        manifest = finish_part(writer, part_of(batch), index, manifest)
    if arbitrary:
        warn(tie_notice(arbitrary))
    numbers, known, _ = plan.leaves
    return manifest.changed(
        trees=trees,
        leaves=max(manifest.leaves, int(numbers.max()) + 1),
        one_leaf_order=manifest.one_leaf_order and keeps_order(numbers, known),
    )


def _others_are_whole(location: Location, tasks: set[str]) -> bool:
    """Tell whether no other build needs to run again with its own table, as after a repair."""
    return not tasks or (tasks <= receipts_in(location) and not inspect_store(location).faults)


def _task_names(batches: list[Batch]) -> set[str]:
    return {name for batch in batches for name, _ in batch.tasks()}
