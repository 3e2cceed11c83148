"""The build job: its entry point and its plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack, overload

import xarray as xr

from hsim_dist.arrays import Indices
from hsim_dist.clustering.linking import ARBITRARY, tie_notice
from hsim_dist.clustering.recipes import NO_MATRIX_NEEDED, Recipe, recipes_for
from hsim_dist.clustering.table import Table
from hsim_dist.engine.driver import Run
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import DamagedError, InputError, warn
from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.build import design as placing
from hsim_dist.jobs.build.design import Design, finished_lots, tasks_of
from hsim_dist.jobs.build.options import BuildKeywords, BuildOptions
from hsim_dist.jobs.input_table import (
    read_as_before,
    recorded_table_options,
    refuse_impossible_resampling,
    table_inputs,
    table_record,
)
from hsim_dist.jobs.running import run_job
from hsim_dist.options import takes
from hsim_dist.store.chunks import receipts_in
from hsim_dist.store.ensemble import Catalog, Ensemble
from hsim_dist.store.ensemble_writer import finish_part, remove_unlisted_parts
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.manifest import ENSEMBLE, Build, EnsembleManifest, current_versions
from hsim_dist.store.parts import keeps_order
from hsim_dist.store.root import read_manifest
from hsim_dist.store.verify import inspect_store
from hsim_dist.store.workspace import Workspace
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
    table: Table
    design: Design
    build: Build
    leaves: LeafNumbers
    # All the ensemble's builds in their order, this one among them.
    builds: list[Build]
    # An append is all or nothing: the ensemble stays whole until the new trees are listed.
    is_append: bool

    @property
    def work(self) -> Work:
        stages = [Stage("Clustering", "trees", self._tasks)]
        shared = {**table_record(self.table), "leaf_numbers": self.leaves.of_row}
        return Work(stages, self._estimate(), shared=shared)

    def is_met_by(self, earlier: EnsembleManifest) -> bool:
        return finished_lots(earlier, self.build) == self.build.lots

    @contextmanager
    def writing(
        self, workspace: Workspace, run: Run, earlier: EnsembleManifest | None
    ) -> Iterator[None]:
        before = earlier or EnsembleManifest(leaves=self.table.rows)
        manifest = before.changed(
            complete=before.complete and self.is_append,
            versions=current_versions(),
            options=self.build.options,
            inputs=self.build.inputs,
            builds=self.builds,
            **run.counts,
        )
        workspace.commit(manifest)
        remove_unlisted_parts(workspace)
        yield
        manifest = self._with_parts(manifest, workspace)
        is_whole = before.complete or self._others_are_whole(workspace)
        workspace.commit(manifest.changed(complete=is_whole))

    def _tasks(self, receipts: set[str]) -> Iterator[Task]:
        for lot in self.build.lots:
            yield from self.design.tasks(lot)
        # A run forgets the receipts that its plan does not name.
        for name in self._others_tasks():
            if name in receipts:
                yield Task(name, 0, lambda _: {})

    def _others_tasks(self) -> list[str]:
        lots = (lot for build in self.builds if build is not self.build for lot in build.lots)
        return [name for lot in lots for name, _ in tasks_of(lot)]

    def _others_are_whole(self, workspace: Workspace) -> bool:
        """After a repair, each damaged build has to run again with its own table."""
        location, tasks = workspace.location, self._others_tasks()
        if not tasks:
            return True
        return receipts_in(location).issuperset(tasks) and not inspect_store(location).faults

    def _with_parts(self, manifest: EnsembleManifest, workspace: Workspace) -> EnsembleManifest:
        parts, trees = {part.name: part for part in manifest.parts}, manifest.trees
        arbitrary = []
        for lot in self.build.lots:  # also listed ones, since a repair may have been of their index
            entries = list(self.design.entries(lot, workspace))
            if lot.part.name not in parts:
                trees += len(entries)
                arbitrary += [entry.name for entry in entries if is_marked(entry.attrs, ARBITRARY)]
            new_names = self.leaves.new_names if lot.first == 0 else []
            parts[lot.part.name] = finish_part(workspace, lot.part, entries, new_names)
        if arbitrary:
            warn(tie_notice(arbitrary))
        numbers, known, _ = self.leaves
        return manifest.changed(
            parts=list(parts.values()),
            trees=trees,
            leaves=max(manifest.leaves, int(numbers.max()) + 1),
            one_leaf_order=manifest.one_leaf_order and keeps_order(numbers, known),
        )

    def _estimate(self) -> Estimate:
        table, lots, recipes = self.table, self.build.lots, self.design.recipes
        trees = sum(lot.stop - lot.first for lot in lots)
        needs = [recipe.memory_bytes(table.rows, table.columns) for recipe in recipes]
        writing = 40 * max((lot.part.chunk_rows for lot in lots), default=0)
        return Estimate(
            "trees",
            trees,
            sum(1 for lot in lots for _ in tasks_of(lot)),
            trees * self.design.seconds_for_a_tree(table),
            PROCESS_BYTES + table.values.nbytes + max(needs, default=0) + writing,
            table.values.nbytes + 14 * trees * table.rows,
            less_memory=NO_MATRIX_NEEDED,
            less_disk="Ask for fewer replicates.",
        )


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
    if needs is not None:
        return needs
    manifest = read_manifest(location)
    assert isinstance(manifest, EnsembleManifest)
    if not manifest.complete:
        warn(f"{location} stays unfinished until its other damaged builds have run again too.")
    return Ensemble(placing.readable_catalog(location, manifest))


def _plan(
    data: Any, chosen: BuildOptions, location: Location, earlier: EnsembleManifest | None
) -> BuildPlan:
    manifest = earlier or EnsembleManifest()
    table = read_table(data, chosen, chosen.distances)
    if manifest.builds:
        table = read_as_before(table, manifest.changed(inputs=manifest.builds[0].inputs))
    refuse_impossible_resampling(table, chosen.resample, chosen.fraction)
    recipes = recipes_for(table, chosen.methods, chosen.distances)
    attrs = _own_attributes(chosen, table, recipes)
    replicates = chosen.replicates if chosen.resample else 1

    options = _recorded_options(chosen, recipes, attrs)
    found = Build(options, table_inputs(table, location, None), layout={}, lots=[])
    if earlier and chosen.append:
        found = placing.appended_build(location, earlier, found, replicates)
    elif earlier:
        found = placing.repeated_build(location, earlier, found, table, replicates)

    design = _design(chosen, table, recipes, attrs, found)
    catalog, trees = placing.readable_catalog(location, manifest), len(design.recipes) * replicates
    is_new = placing.starts_afresh(manifest, found)
    build = replace(found, lots=[]) if is_new else found
    build = placing.lengthened(build, table, design, trees, manifest)
    if is_new:
        naming = placing.naming(design, attrs, trees, catalog)
        build = replace(build, layout={**naming, "known_leaves": manifest.leaves})
    design = _named(design, build)
    placing.refuse_taken_names(build, design, manifest, catalog)
    _warn_of_hours(table, design, build, manifest)
    leaves = _leaf_numbers(table, build.layout.get("known_leaves", 0), catalog)
    builds = placing.builds_with(manifest, found, build)
    return BuildPlan(table, design, build, leaves, builds, chosen.append or len(builds) > 1)


def _own_attributes(
    chosen: BuildOptions, table: Table, recipes: list[Recipe]
) -> dict[str, Attribute]:
    attrs = checked_attributes(chosen.attrs, "attrs")
    reserved = {"method", "replicate", ARBITRARY[0], NO_HEIGHTS[0], POSITIONAL_LEAVES[0]}
    reserved.add(placing.BUILD_NUMBER)
    if not table.precomputed and any(recipe.distance for recipe in recipes):
        reserved.add("distance")
    for key in sorted(reserved & attrs.keys()):
        raise InputError(f"build sets the attribute {key!r} itself. Give yours another name.")
    return attrs


def _recorded_options(
    chosen: BuildOptions, recipes: list[Recipe], attrs: dict[str, Attribute]
) -> dict[str, Any]:
    """Those that release 0.1 lacked are None by default, as they count in its stores."""
    seeds_estimators = chosen.seed and any(recipe.is_users for recipe in recipes)
    return {
        "trees": [placing.recorded_name(recipe) for recipe in recipes],
        "resample": chosen.resample,
        "fraction": chosen.fraction if chosen.resample == "subsample" else None,
        "seed": chosen.seed if chosen.resample or seeds_estimators else None,
        "attrs": attrs or None,
        **recorded_table_options(chosen),
    }


def _design(
    chosen: BuildOptions,
    table: Table,
    recipes: list[Recipe],
    attrs: dict[str, Attribute],
    build: Build,
) -> Design:
    recipes = [each for each in recipes if placing.recorded_name(each) in build.options["trees"]]
    if "from_rows" in build.layout:
        routes = zip(recipes, build.layout["from_rows"], strict=True)
        recipes = [recipe.as_in_format_1(from_rows) for recipe, from_rows in routes]
    if table.leaves is None and chosen.resample in ("bootstrap", "subsample"):
        attrs = attrs | dict([POSITIONAL_LEAVES])
    return Design(recipes, chosen.resample, chosen.fraction, build.options["seed"] or 0, attrs)


def _named(design: Design, build: Build) -> Design:
    number = {placing.BUILD_NUMBER: build.layout["number"]} if "number" in build.layout else {}
    return replace(design, label=build.layout.get("label", ""), attrs=design.attrs | number)


def _warn_of_hours(table: Table, design: Design, build: Build, manifest: EnsembleManifest) -> None:
    waiting = build.lots[len(placing.finished_lots(manifest, build)) :]
    hours = sum(lot.stop - lot.first for lot in waiting) * design.seconds_for_a_tree(table) / 3600
    if hours >= 1:
        warn(
            f"This build will take about {hours:,.1f} hours of CPU time. If you only want to know "
            "which clusters are stable, stability with prototypes=1000 is quicker on many rows."
        )


def _leaf_numbers(table: Table, known: int, catalog: Catalog) -> LeafNumbers:
    """`known` is how many leaves the ensemble had when this build began."""
    if known and (not len(catalog) or 0 < len(catalog.leaf_names) < known):
        raise DamagedError(f"{catalog.location} is under repair: run its earlier builds first.")
    index = LeafIndex(catalog.leaf_names[:known], 0 if catalog.leaf_names else known)
    numbers = index.add_index(LeafIndex(table.leaves or (), table.rows), "The table")
    return LeafNumbers(numbers, known, index.names[known:])
