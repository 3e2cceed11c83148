"""Which trees a build makes, and where they stand among those that the ensemble already holds."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from hsim_dist.clustering.linker import Linked
from hsim_dist.clustering.linking import ARBITRARY
from hsim_dist.clustering.recipes import Recipe
from hsim_dist.clustering.table import Draw, Table, draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.errors import DamagedError, InputError, warn
from hsim_dist.jobs.input_table import shared_linker, table_inputs
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.chunks import Record
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.ensemble_writer import CHUNK_ROWS, RowWriter, columns_of, digest_of
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import Build, EnsembleManifest, Lot
from hsim_dist.store.parts import Entry, Part
from hsim_dist.store.root import refuse_unfinished
from hsim_dist.store.workspace import START_AFRESH, Workspace, refuse_other_options
from hsim_dist.trees.tree import NO_HEIGHTS, Attribute


@dataclass(frozen=True)
class Design:
    """Tree t is recipe t % len(recipes) on replicate t // len(recipes)."""

    recipes: Sequence[Recipe]
    resample: str | None
    fraction: float
    seed: int
    # What every tree carries, and the part of its name that tells this build from the others.
    attrs: dict[str, Attribute]
    label: str = ""

    def name_of(self, tree: int) -> str:
        replicate, recipe = divmod(tree, len(self.recipes))
        parts = (self.recipes[recipe].name, self.label, str(replicate) if self.resample else "")
        return "-".join(filter(None, parts))

    def attrs_of(self, tree: int) -> dict[str, Attribute]:
        replicate, recipe = tree // len(self.recipes), self.recipes[tree % len(self.recipes)]
        attrs: dict[str, Attribute] = {"method": recipe.method}
        if recipe.distance:
            attrs["distance"] = recipe.distance
        if self.resample:
            attrs["replicate"] = replicate
        return attrs | self.attrs

    def seconds_for_a_tree(self, table: Table) -> float:
        share = {"bootstrap": 0.632, "subsample": self.fraction}.get(self.resample or "")
        drawn = round(table.rows * share) if share else None
        each = [recipe.seconds(table.rows, table.columns, drawn) for recipe in self.recipes]
        return sum(each) / max(len(each), 1)

    def tasks(self, lot: Lot) -> Iterator[Task]:
        for chunk, (name, trees) in enumerate(tasks_of(lot)):
            yield Task(name, len(trees), partial(self._build_trees, lot, chunk, trees))

    def entries(self, lot: Lot, workspace: Workspace) -> Iterator[Entry]:
        """From the receipts of the lot's tasks."""
        for name, trees in tasks_of(lot):
            result = workspace.result_of(name)
            marks = result.get("marks", [{}] * len(trees))  # format 1 had none
            for tree, line, own in zip(trees, result["trees"], marks, strict=True):
                yield Entry(self.name_of(tree), self.attrs_of(tree) | own, *line)

    def _build_trees(self, lot: Lot, chunk: int, trees: range, workspace: Workspace) -> Record:
        writer, lines, marks = RowWriter(workspace, lot.part, chunk), [], []
        count = len(self.recipes)
        for replicate, some in groupby(trees, lambda tree: tree // count):
            recipes = [self.recipes[tree % count] for tree in some]
            made = self._link_replicate(replicate, recipes, workspace)
            for recipe, (drawn, linked) in zip(recipes, made, strict=True):
                columns = columns_of(linked.linkage, workspace.shared["leaf_numbers"][drawn.rows])
                lines.append([writer.add(columns), len(drawn.rows), digest_of(columns)])
                marks.append(_marks(recipe, linked))
        writer.flush()
        return {"trees": lines, "marks": marks}

    def _link_replicate(
        self, replicate: int, recipes: Sequence[Recipe], workspace: Workspace
    ) -> list[tuple[Draw, Linked]]:
        """Methods that share a distance go one after another, so that it is computed once."""
        who, made = f"Replicate {replicate}" if self.resample else "The table", {}
        for distance in dict.fromkeys(recipe.distance for recipe in recipes):
            linker = shared_linker(workspace, distance)
            drawn = draw(linker.table, self.resample, self.fraction, stream(self.seed, replicate))
            for place, recipe in enumerate(recipes):
                if recipe.distance == distance:
                    made[place] = drawn, linker.link(recipe, drawn, who, not recipe.in_format_1)
        return [made[place] for place in range(len(recipes))]


def tasks_of(lot: Lot) -> Iterator[tuple[str, range]]:
    """The name and the trees of each task, which writes one chunk of the lot's part."""
    for chunk, first in enumerate(range(lot.first, lot.stop, lot.per_task)):
        yield f"build-{lot.part.name}-{chunk}", range(first, min(first + lot.per_task, lot.stop))


def _marks(recipe: Recipe, linked: Linked) -> dict[str, str]:
    # A tree of format 1 that is made again must keep its attributes, which results rely on.
    marks = {
        ARBITRARY: linked.arbitrary and not recipe.in_format_1,
        NO_HEIGHTS: not linked.has_heights,
    }
    return dict(mark for mark, applies in marks.items() if applies)


# Where a call of build stands among the builds that an ensemble already holds.
#
# A call that repeats an earlier one goes on with it, so a job file can run any number of times.

BUILD_NUMBER = "build"

_OR_APPEND = "To add these trees to it, use append."


def recorded_name(recipe: Recipe) -> str:
    """As a build's option `trees` lists it."""
    return recipe.identity if recipe.is_users else recipe.name


def repeated_build(
    location: Location, earlier: EnsembleManifest, asked: Build, table: Table, replicates: int
) -> Build:
    """Without append, a call must repeat one of the ensemble's builds."""
    if not earlier.builds:
        raise InputError(f"{location} holds imported trees. {START_AFRESH} {_OR_APPEND}")
    for build in _siblings(earlier, asked):
        if build.options["trees"] == asked.options["trees"]:
            there = build.lots[-1].stop // len(build.options["trees"])
            if replicates < there:
                refuse_other_options(location, {"replicates": there}, {"replicates": replicates})
            return build
    first = earlier.builds[0]
    try:
        refuse_other_options(location, first.options, asked.options)
        table_inputs(table, location, earlier.changed(inputs=first.inputs))
    except InputError as error:
        raise InputError(f"{error} {_OR_APPEND}") from None
    return first


def appended_build(
    location: Location, earlier: EnsembleManifest, asked: Build, replicates: int
) -> Build:
    """The build that an append repeats, or else a new one of just the trees that are lacking."""
    lacking = asked.options["trees"]
    for build in _siblings(earlier, asked):
        if build.options["trees"] == lacking:
            return build
        listed = finished_lots(earlier, build)
        held = [name for name in lacking if listed and name in build.options["trees"]]
        if held and listed[-1].stop < replicates * len(build.options["trees"]):
            raise InputError(
                f"{location} has fewer replicates of {held[0]}, from a build with other methods "
                f"or distances ({', '.join(build.options['trees'])}). Ask that one for more first."
            )
        lacking = [name for name in lacking if name not in held]
    refuse_unfinished(location, earlier, ", before you add to it")
    return replace(asked, options={**asked.options, "trees": lacking})


def finished_lots(manifest: EnsembleManifest, build: Build) -> list[Lot]:
    listed = {part.name for part in manifest.parts}
    return [lot for lot in build.lots if lot.part.name in listed]


def starts_afresh(manifest: EnsembleManifest, build: Build) -> bool:
    """An unfinished append does too, if trees that came since have taken its leaves' numbers."""
    if finished_lots(manifest, build):
        return False
    return not build.lots or (manifest.complete and build.layout["known_leaves"] != manifest.leaves)


def readable_catalog(location: Location, manifest: EnsembleManifest) -> Catalog:
    """Of an ensemble under repair, the parts before the first whose index is lost."""
    if manifest.complete:
        return Catalog(location, manifest)
    parts: list[Part] = []
    trees = names = 0
    with suppress(DamagedError):
        for part in manifest.parts:
            entries, new_names = part.read_index(location)
            parts, trees, names = [*parts, part], trees + len(entries), names + len(new_names)
    readable = manifest.changed(parts=parts, trees=trees, leaves=names or manifest.leaves)
    return Catalog(location, readable)


def naming(
    design: Design, attrs: dict[str, Attribute], trees: int, catalog: Catalog
) -> dict[str, Any]:
    """A new build's `label`: its attributes in a few words. If those names are taken, it also gets
    a `number`, so that its trees never pass for those of the other preparation."""
    words = [value if isinstance(value, str) else f"{key}={value}" for key, value in attrs.items()]
    named, number = replace(design, label="-".join(words)), 1
    if not (taken := _taken_name(named, range(trees), catalog)):
        return {"label": named.label}
    while _taken_name(named, range(trees), catalog):
        number += 1
        named = replace(design, label="-".join([*words, f"build{number}"]))
    warn(
        f"{catalog.location} has a tree named {taken!r} from another table, clusterer or options. "
        f"The new ones are named like {named.name_of(0)!r}, and have the attribute "
        f"{BUILD_NUMBER}={number}. Give each preparation its own attrs to tell them apart."
    )
    return {"label": named.label, "number": number}


def refuse_taken_names(
    build: Build, design: Design, manifest: EnsembleManifest, catalog: Catalog
) -> None:
    for lot in build.lots[len(finished_lots(manifest, build)) :]:
        if taken := _taken_name(design, range(lot.first, lot.stop), catalog):
            raise InputError(f"{catalog.location} already has another tree named {taken!r}.")


def lengthened(
    build: Build, table: Table, design: Design, trees: int, manifest: EnsembleManifest
) -> Build:
    """With a new lot, if it has fewer trees."""
    lacking = range(build.lots[-1].stop if build.lots else 0, trees)
    if not lacking:
        return build
    total = max(manifest.trees, lacking.start) + len(lacking)
    if total > MAX_TREES:
        raise InputError(f"That makes {total:,} trees; an ensemble holds up to {MAX_TREES:,}.")
    # About a second a task, but few enough files for very many trees.
    wanted = max(min(1 / design.seconds_for_a_tree(table), len(lacking) / 8), len(lacking) / 2000)
    per_task = max(int(min(wanted, 8 * CHUNK_ROWS / table.rows)), 1)
    part = Part(uuid.uuid4().hex[:12], per_task * table.rows)
    return replace(build, lots=[*build.lots, Lot(part, lacking.start, lacking.stop, per_task)])


def builds_with(manifest: EnsembleManifest, old: Build, new: Build) -> list[Build]:
    """What another append left unfinished is dropped: its names and leaves may be taken now."""
    builds = [
        new if build is old else replace(build, lots=finished_lots(manifest, build))
        for build in manifest.builds
    ]
    if not any(build is new for build in builds):
        builds.append(new)
    return [build for build in builds if build.lots]


def _taken_name(design: Design, trees: range, catalog: Catalog) -> str | None:
    names = map(design.name_of, trees if len(catalog) else ())
    return next((name for name in names if name in catalog.positions), None)


def _siblings(earlier: EnsembleManifest, asked: Build) -> Sequence[Build]:
    """The builds of the same table that differ in their methods and distances at most."""

    def key(build: Build) -> list[Any]:
        table = [build.inputs["table"][fact] for fact in ("rows", "columns", "fingerprint")]
        return [table, *(build.options.get(name) for name in asked.options if name != "trees")]

    return [build for build in earlier.builds if key(build) == key(asked)]
