"""The trees that a job reads: opening them, recognising them again, and describing them."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Integers
from hsim_dist.errors import DamagedError, InputError
from hsim_dist.formats.files import listed
from hsim_dist.jobs.options import SelectionOptions
from hsim_dist.jobs.running import OutdatedResultError
from hsim_dist.options import unknown
from hsim_dist.store import legacy
from hsim_dist.store.chunks import Variable, read_record
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.ensemble_writer import catalog_in_memory
from hsim_dist.store.location import Location, is_store_like
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import START_AFRESH
from hsim_dist.store.writer import TREE_DIGESTS
from hsim_dist.trees.levels import NO_INNER_LEVEL, format_levels, resolve_levels
from hsim_dist.trees.tree import Attribute, Tree


def catalog_for(trees: Any, options: SelectionOptions | None = None) -> Catalog:
    """Open a store, a file of trees or trees in memory, and keep those that the options choose."""
    catalog = whole = _whole_catalog(trees)
    if options and (options.where or options.last):
        catalog = whole.subset(_matching(whole, options.where)[-(options.last or 0) :])
        catalog = replace(catalog, window_of=whole if options.last else None)
    catalog.warn_of_near_misses()
    return catalog


def _whole_catalog(trees: Any) -> Catalog:
    if isinstance(trees, str | os.PathLike) and "://" not in str(trees):
        if not (path := Path(trees).expanduser()).exists():
            raise InputError(f"There is no store at {path}, and no file of trees.")
        if path.is_file():
            from hsim_dist.formats.tree_files import read_trees

            trees = read_trees(trees)
    if isinstance(trees, Ensemble) or is_store_like(trees):
        return open_catalog(trees)
    is_one = isinstance(trees, Tree) or hasattr(trees, "fit") or getattr(trees, "ndim", 0) == 2
    return catalog_in_memory([trees] if is_one else trees)


def _matching(catalog: Catalog, where: Mapping[str, Attribute]) -> list[int]:
    """Find the positions of the trees that have all of these attributes."""
    positions = list(range(len(catalog)))
    for key, wanted in where.items():
        if not catalog.attrs:
            raise InputError(f"`where` asks for {key!r}, but the trees have no attributes.")
        if key not in catalog.attrs:
            raise InputError(unknown("attribute", key, catalog.attrs))
        values, among = catalog.attrs[key], positions
        positions = [position for position in among if _is_same(values[position], wanted)]
        if not positions:
            asked = " and ".join(f"{name}={value!r}" for name, value in where.items())
            there = dict.fromkeys(str(values[at]) for at in among if values[at] is not None)
            hint = f" The values of {key} to choose from are {listed(list(there))}." * bool(there)
            raise InputError(f"No tree has {asked}.{hint}")
    return positions


def _is_same(value: Attribute | None, wanted: Attribute) -> bool:
    """Compare loosely, since a command line cannot tell 1 from "1" or True from "true"."""
    if value is None or isinstance(value, str) == isinstance(wanted, str):
        return value == wanted
    if isinstance(value, str | bool):
        return str(value).lower() == str(wanted).lower()
    with suppress(ValueError):
        return value == float(wanted)
    return False


def identify(catalog: Catalog) -> dict[str, Any]:
    """Give what a result records of its trees, to recognise them again."""
    return {"trees": len(catalog), "leaves": catalog.universe, "fingerprint": catalog.fingerprint()}


def digests(catalog: Catalog) -> list[tuple[str, str]]:
    """Give each tree's name and digest, by which an error can name a tree that has changed."""
    return list(zip(catalog.names, catalog.digests, strict=True))


def refuse_other_trees(
    location: Location, role: str, earlier: ResultManifest, catalog: Catalog
) -> None:
    """Refuse trees that are not those of the earlier run, with at most more after them."""
    known, then = earlier.inputs[role], []

    def matches(trees: Catalog) -> bool:
        return bool(known["fingerprint"] == trees.fingerprint(known["trees"], known["leaves"]))

    if not (is_same := matches(catalog)):
        with suppress(DamagedError):
            then = list(map(tuple, read_record(location, TREE_DIGESTS)[role]))
    if is_same or any(map(matches, legacy.earlier_imports(earlier, catalog, then))):
        if legacy.is_outdated_by_import(earlier, catalog, is_same):
            raise OutdatedResultError
        return
    if then and catalog.window_of and then[-1] in digests(catalog.window_of):
        raise OutdatedResultError
    difference = "their attributes or leaf names differ"
    if len(catalog) < known["trees"]:
        difference = f"there were {known['trees']:,} and now there are {len(catalog):,}"
    for position, (old, new) in enumerate(zip(then, digests(catalog), strict=False)):
        if old != new:
            change = "has changed" if old[0] == new[0] else f"is now {new[0]!r}"
            difference = f"tree {position}, {old[0]!r}, {change}"
            break
    which = "trees" if role == "trees" else f"trees for {role}"
    raise InputError(f"{location} was made from other {which}: {difference}. {START_AFRESH}")


def fixed_metrics(asked: list[str], earlier: ResultManifest | None) -> list[str]:
    """Give the metrics in a stored result's order, if they are the same as its own."""
    known: list[str] = earlier.options["metrics"] if earlier else []
    return known if set(known) == set(asked) else asked


def fixed_levels(asked: str, smallest: int, earlier: ResultManifest | None) -> tuple[Integers, str]:
    """Give the levels, and their text for the manifest. A result keeps those it was made with."""
    if earlier is None:
        levels = resolve_levels(asked, smallest)
        if not len(levels):
            raise InputError(NO_INNER_LEVEL)
        return levels, asked
    first_smallest = earlier.layout["smallest_tree"]
    levels = resolve_levels(earlier.options["levels"], first_smallest)
    with suppress(InputError):
        if format_levels(resolve_levels(asked, first_smallest)) == format_levels(levels):
            return levels, earlier.options["levels"]
    return levels, asked


def tree_coordinates(
    catalog: Catalog, dimension: str, taken: Collection[str], suffix: str = ""
) -> dict[str, Variable]:
    """Give the trees' names, and a coordinate for each attribute under a name that is free."""
    found: dict[str, Variable] = {dimension: ((dimension,), np.array(catalog.names, object))}
    for key, values in catalog.attrs.items():
        name = re.sub(r"\W", "_", key, flags=re.ASCII)[:100] + suffix
        while not name[:1].isalpha() or name.lower() in map(str.lower, [*taken, *found]):
            name = f"attr_{name}"
        found[name] = (dimension,), _column(values)
    return found


def _column(values: Sequence[Attribute | None]) -> NDArray[Any]:
    """Make an array in which a missing number is NaN, missing text is empty, and a mix is text."""
    # A large seed would be rounded as a float, and beyond int64 has no type at all.
    largest = 2**63 if all(isinstance(value, int) for value in values) else 2**53
    if not any(isinstance(v, str) or (isinstance(v, int) and abs(v) >= largest) for v in values):
        return np.array([np.nan if value is None else value for value in values])
    return np.array(["" if value is None else str(value) for value in values], object)
