"""A store's root attributes: what it is, which format it has, and whether it is whole."""

import json
from collections.abc import Iterable
from importlib import metadata
from typing import Any

import hsim_dist
from hsim_dist.errors import DamagedError, InputError, UnfinishedError
from hsim_dist.store.location import Folder, Location
from hsim_dist.store.metadata import METADATA
from hsim_dist.store.records import WORK, receipts_in

FORMAT_VERSION = 1
ENSEMBLE = "ensemble"

Root = dict[str, Any]


def new_root(kind: str, **attributes: Any) -> Root:
    libraries = {name: metadata.version(name) for name in ("numpy", "numba", "fastcluster", "zarr")}
    return {
        "creator": "hsim_dist",
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "complete": False,
        "versions": {"hsim_dist": hsim_dist.__version__, **libraries},
        **attributes,
    }


def find_root(location: Location) -> Root | None:
    """The root attributes, or None where there is no store of this product."""
    data = location.get(METADATA)
    try:
        root: Root = json.loads(data)["attributes"] if data is not None else {}
        if root.get("creator") != "hsim_dist":
            return None
        version = int(root["format_version"])
    except (ValueError, KeyError, TypeError, AttributeError):
        if WORK in location.children(""):
            raise DamagedError(
                f"{location} is damaged: its {METADATA} is unreadable. Restore that file from a "
                "copy, or delete the store and make it again."
            ) from None
        return None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{location} has format version {version}, and this hsim_dist "
            f"({hsim_dist.__version__}) reads up to {FORMAT_VERSION}. Upgrade hsim_dist."
        )
    return root


def read_root(location: Location) -> Root:
    if root := find_root(location):
        return root
    if WORK in location.children(""):
        raise UnfinishedError(f"{location} is unfinished: it holds nothing yet.")
    if location.children("") or (isinstance(location, Folder) and location.path.exists()):
        raise InputError(
            f"{location} is not an hsim_dist store. Make one with `hsim import` or `hsim build`."
        )
    raise InputError(f"There is no store at {location}.")


def tasks_done(location: Location, root: Root) -> tuple[int, int]:
    """How many of the latest run's tasks are done, and how many there are."""
    total = root.get("tasks", 0)
    if root["complete"]:
        return total, total
    return min(max(len(receipts_in(location)) - root.get("spare_receipts", 0), 0), total), total


def refuse_unfinished(location: Location, root: Root, hint: str = "") -> None:
    if not root["complete"]:
        done, total = tasks_done(location, root)
        raise UnfinishedError(
            f"{location} is unfinished: {done:,} of {total:,} tasks are done "
            f"({done / max(total, 1):.0%}). Run its job again to carry on{hint}."
        )


def inspect_output(
    location: Location, kind: str, overwrite: bool, inputs: Iterable[Location] = ()
) -> Root | None:
    """The root of a store of this kind to carry on with, or None if the job starts afresh."""
    for source in inputs:
        if location.holds(source) or source.holds(location):
            raise InputError(f"The output {location} overlaps the input {source}. Choose another.")
    root = find_root(location)
    if root is None:
        present = location.children("")
        is_file = isinstance(location, Folder) and location.path.is_file()
        if is_file or (present and WORK not in present):
            raise InputError(
                f"{location} exists and is not an hsim_dist store. Choose another output; "
                "overwrite replaces only stores."
            )
    elif root.get("cleared"):
        return None
    elif root["kind"] == ENSEMBLE != kind:
        raise InputError(f"{location} holds trees, which a result never replaces. Choose another.")
    elif root["kind"] != kind and not overwrite:
        raise InputError(
            f"{location} holds another kind of store ({root['kind']}, not {kind}). {START_AFRESH}"
        )
    return None if overwrite else root


START_AFRESH = "Choose another output, or replace this one with overwrite."


def refuse_other_options(location: Location, stored: Root, asked: Root) -> None:
    differences = [
        f"{name} is {stored.get(name)!r} there and {value!r} here"
        for name, value in asked.items()
        if stored.get(name) != value
    ]
    if differences:
        listed = "; ".join(differences)
        raise InputError(f"{location} was made with other options: {listed}. {START_AFRESH}")
