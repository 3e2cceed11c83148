"""What a job finds where it is to write, and whether it may go on with that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hsim_dist.errors import InputError
from hsim_dist.options import Options
from hsim_dist.store.location import Folder, Location
from hsim_dist.store.manifest import ENSEMBLE, Manifest
from hsim_dist.store.metadata import METADATA
from hsim_dist.store.part_layout import finished_parts
from hsim_dist.store.records import WORK
from hsim_dist.store.root import DamagedRootError, find_manifest, refuse_outdated_root

M = TypeVar("M", bound=Manifest)

START_AFRESH = "Choose another output, or replace this one with overwrite."


@dataclass(frozen=True)
class Output(Generic[M]):
    location: Location
    # The root as it was seen. A plan holds only as long as that has not changed.
    root: bytes | None
    # The store to carry on with, or None if the job starts afresh.
    earlier: M | None


def inspect_output(
    location: Location, kind: str, overwrite: bool, inputs: Iterable[Location] = ()
) -> Output[Any]:
    for source in inputs:
        if location.holds(source) or source.holds(location):
            raise InputError(f"The output {location} overlaps the input {source}. Choose another.")
    root = location.get(METADATA)
    try:
        if manifest := find_manifest(location):
            refuse_outdated_root(location, manifest)
    except DamagedRootError:
        if not overwrite:
            raise
        if finished_parts(location):
            _refuse_other_kind(location, ENSEMBLE, kind, overwrite)
        return Output(location, root, None)
    if manifest is None:
        _refuse_other_files(location)
    elif manifest.cleared:
        return Output(location, root, None)
    else:
        _refuse_other_kind(location, manifest.kind, kind, overwrite)
    return Output(location, root, None if overwrite else manifest)


def refuse_other_options(
    location: Location,
    stored: Mapping[str, Any],
    asked: Mapping[str, Any],
    defaults: type[Options] = Options,
) -> None:
    """An option that is younger than the store counts there as its default, or else as None."""
    fields = {name: field for name, field in defaults.model_fields.items() if name not in stored}
    there = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
    there |= stored
    differences = [
        f"{name} is {there.get(name)!r} there and {value!r} here"
        for name, value in asked.items()
        if there.get(name) != value
    ]
    if differences:
        listed = "; ".join(differences)
        raise InputError(f"{location} was made with other options: {listed}. {START_AFRESH}")


def _refuse_other_files(location: Location) -> None:
    present = location.children("")
    is_file = isinstance(location, Folder) and location.path.is_file()
    if is_file or (present and WORK not in present):
        raise InputError(
            f"{location} exists and is not an hsim_dist store. Choose another output; "
            "overwrite replaces only stores."
        )


def _refuse_other_kind(location: Location, there: str, kind: str, overwrite: bool) -> None:
    if there == ENSEMBLE != kind:
        raise InputError(f"{location} holds trees, which a result never replaces. Choose another.")
    if there != kind and not overwrite:
        raise InputError(
            f"{location} holds another kind of store ({there}, not {kind}). {START_AFRESH}"
        )
