"""Where a call of build stands among the builds that an ensemble already holds.

A call that repeats an earlier one goes on with it, so a job file can run any number of times.
"""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hsim_dist.errors import DamagedError, InputError, warn
from hsim_dist.jobs.build.design import Design
from hsim_dist.jobs.input_table import table_inputs
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.builds import Build, Lot
from hsim_dist.store.catalog import Catalog
from hsim_dist.store.ensemble_writer import CHUNK_ROWS
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.output import START_AFRESH, refuse_other_options
from hsim_dist.store.part_layout import Part
from hsim_dist.store.root import refuse_unfinished
from hsim_dist.trees.recipes import Recipe
from hsim_dist.trees.table import Table
from hsim_dist.trees.tree import Attribute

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
