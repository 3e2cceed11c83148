"""Where a call of build stands among the builds that an ensemble already holds.

A call that repeats an earlier one goes on with it, so a job file can run any number of times.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hsim_dist.clustering.table import Table
from hsim_dist.errors import DamagedError, InputError, warn
from hsim_dist.formats.options import TableOptions
from hsim_dist.jobs.build.design import Design
from hsim_dist.jobs.input_table import recorded_table_options, table_inputs
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.ensemble import Catalog, read_part, stored_catalog
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import Batch, Build, EnsembleManifest
from hsim_dist.store.parts import new_part_name
from hsim_dist.store.root import refuse_unfinished
from hsim_dist.store.workspace import START_AFRESH, refuse_other_options

BUILD_NUMBER = "build"

_MOST_CHUNK_ROWS = 2**20
_OR_APPEND = "To add these trees to it, use `append=True`."


def repeated_build(
    location: Location, earlier: EnsembleManifest, asked: Build, table: Table, replicates: int
) -> Build:
    """Find the build that a call repeats. Without `append`, it must repeat one."""
    if not earlier.builds:
        raise InputError(f"{location} holds imported trees. {START_AFRESH} {_OR_APPEND}")
    for build in _siblings(earlier, asked):
        if build.options["trees"] == asked.options["trees"]:
            kept = earlier.finished_batches(build) if earlier.parts else build.batches
            there = _stop(kept) // len(build.options["trees"])
            if replicates < there:
                refuse_other_options(location, {"replicates": there}, {"replicates": replicates})
            return build
    first = earlier.builds[0]
    try:
        refuse_other_options(location, _options_of(first), asked.options)
        table_inputs(table, location, earlier.changed(inputs=first.inputs))
    except InputError as error:
        raise InputError(f"{error} {_OR_APPEND}") from None
    return first


def appended_build(
    location: Location, earlier: EnsembleManifest, asked: Build, replicates: int
) -> Build:
    """Find the build that an append repeats, or else make one of just the trees that it lacks."""
    lacking = asked.options["trees"]
    for build in _siblings(earlier, asked):
        kinds = build.options["trees"]
        if kinds == lacking:
            return build
        finished = _stop(earlier.finished_batches(build))
        held = [name for name in lacking if finished and name in kinds]
        if held and finished < replicates * len(kinds):
            raise InputError(
                f"{location} has fewer replicates of {held[0]}, from a build with other methods "
                f"or distances ({', '.join(kinds)}). Ask that one for more first."
            )
        lacking = [name for name in lacking if name not in held]
    refuse_unfinished(location, earlier, ", before you add to it")
    return replace(asked, options={**asked.options, "trees": lacking})


def interrupted_replacement(
    earlier: EnsembleManifest, asked: Build, replicates: int
) -> Build | None:
    """Find the overwrite that was interrupted, if the call is the same but for `overwrite`."""
    build = earlier.replacement
    if build is None or not _is_sibling(build, asked):
        return None
    kinds = asked.options["trees"]
    is_same = build.options["trees"] == kinds and _stop(build.batches) == replicates * len(kinds)
    return build if is_same else None


def starts_afresh(manifest: EnsembleManifest, build: Build) -> bool:
    """Tell whether a build is new, or is an unfinished append whose leaf numbers were taken."""
    if manifest.finished_batches(build):
        return False
    is_overtaken = manifest.complete and build.layout.get("known_leaves") != manifest.leaves
    return not build.batches or is_overtaken


def readable_catalog(location: Location, manifest: EnsembleManifest) -> Catalog:
    """Give an ensemble's catalog. Under repair, it ends before the first part without an index."""
    if manifest.complete:
        return stored_catalog(location, manifest)
    parts, trees, names = 0, 0, 0
    with suppress(DamagedError):
        for listed in manifest.listed():
            index = read_part(location, *listed).index
            parts, trees, names = parts + 1, trees + len(index.names), names + len(index.new_leaves)
    counts = {"trees": trees, "leaves": names or manifest.leaves}
    first = {"parts": manifest.parts[:parts], "part_checksums": manifest.part_checksums[:parts]}
    return stored_catalog(location, manifest.changed(**first, **counts))


def naming(design: Design, attrs: dict[str, Any], trees: int, catalog: Catalog) -> dict[str, Any]:
    """Give a new build its `label`, which is its attributes in a few words.

    If those names are taken, it also gets a `number`, so that its trees never pass for those of
    the other preparation.
    """
    words = [value if isinstance(value, str) else f"{key}={value}" for key, value in attrs.items()]
    named, number = replace(design, label="-".join(words)), 1
    if not (taken := taken_name(named, range(trees), catalog)):
        return {"label": named.label}
    while taken_name(named, range(trees), catalog):
        number += 1
        named = replace(design, label="-".join([*words, f"build{number}"]))
    warn(
        f"{catalog.location} has a tree named {taken!r} from another table, clusterer or options. "
        f"The new ones are named like {named.name_of(0)!r}, and have the attribute "
        f"{BUILD_NUMBER}={number}. Give each preparation its own attrs to tell them apart."
    )
    return {"label": named.label, "number": number}


def taken_name(design: Design, trees: range, catalog: Catalog) -> str | None:
    """Find a name of these trees that the ensemble has already, if there is one."""
    names = map(design.name_of, trees if len(catalog) else ())
    return next((name for name in names if name in catalog.positions), None)


def with_batches_for(
    trees: int, build: Build, table: Table, design: Design, manifest: EnsembleManifest
) -> Build:
    """Give a build the batches for so many trees. Drop an unfinished one that goes beyond."""
    finished = manifest.finished_batches(build)
    batches = [batch for batch in build.batches if batch in finished or batch.stop <= trees]
    if lacking := range(_stop(batches), trees):
        total = max(manifest.trees, lacking.start) + len(lacking)
        if total > MAX_TREES:
            raise InputError(f"That makes {total:,} trees; an ensemble holds up to {MAX_TREES:,}.")
        # A task takes about a second, but very many trees still make few files.
        by_time = min(1 / design.seconds_for_a_tree(table), len(lacking) / 8)
        wanted = min(max(by_time, len(lacking) / 2000), _MOST_CHUNK_ROWS / table.rows)
        per_task = max(int(wanted), 1)
        batches.append(
            Batch(new_part_name(), per_task * table.rows, lacking.start, trees, per_task)
        )
    return replace(build, batches=batches)


def builds_with(manifest: EnsembleManifest, old: Build, new: Build) -> list[Build]:
    """List the builds with one changed or added, and without what the others left unfinished.

    The names and the leaf numbers of an unfinished batch may be taken now.
    """
    builds = [
        new if build is old else replace(build, batches=manifest.finished_batches(build))
        for build in manifest.builds
    ]
    if not any(build is new for build in builds):
        builds.append(new)
    return [build for build in builds if build.batches]


def _stop(batches: list[Batch]) -> int:
    return batches[-1].stop if batches else 0


def _options_of(build: Build) -> dict[str, Any]:
    """Give a stored build's options, with the defaults of those that are younger than it."""
    return recorded_table_options(TableOptions()) | build.options


def _siblings(earlier: EnsembleManifest, asked: Build) -> Iterator[Build]:
    return (build for build in earlier.builds if _is_sibling(build, asked))


def _is_sibling(build: Build, asked: Build) -> bool:
    """Tell whether two builds are of one table, and differ in methods and distances at most."""
    tables, options = (build.inputs["table"], asked.inputs["table"]), _options_of(build)
    names = asked.options.keys() - {"trees"}
    if options.get("neighbors") is None or asked.options.get("neighbors") is None:
        names -= {"neighbors"}  # It counts only for the methods that use it.
    facts = ("rows", "columns", "fingerprint")
    return all(tables[0][fact] == tables[1][fact] for fact in facts) and all(
        options.get(name) == asked.options[name] for name in names
    )
