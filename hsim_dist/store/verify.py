"""Looking into a store: what it holds, whether its checksums are right, and repairing it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from hsim_dist.errors import DamagedError, warn
from hsim_dist.store.chunks import METADATA, checksum_of, chunk_keys, fault_of, receipts_in
from hsim_dist.store.claim import claimed, is_running
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location, StoreLike, in_parallel, locate
from hsim_dist.store.manifest import EnsembleManifest, Manifest, ResultManifest
from hsim_dist.store.parts import PARTS, Part, finished_parts, keeps_order, leaves_in, stored_part
from hsim_dist.store.receipts import (
    FOREIGN,
    SEAL,
    Checksums,
    checksum_of_metadata,
    chunks_by_task,
    fault_under_seal,
    read_seal,
    receipt_key,
)
from hsim_dist.store.root import (
    DamagedRootError,
    read_manifest,
    refuse_outdated_root,
    refuse_unfinished,
    spare_manifest,
    tasks_done,
)
from hsim_dist.store.workspace import Workspace

_FINDINGS_SHOWN = ("suggested_k", "suggested_method", "structure_p", "classes", "unlabelled_leaves")


def info(store: StoreLike) -> dict[str, Any]:
    """What a store holds and how far its job is: the facts that `hsim info --json` prints.

    Parameters
    ----------
    store
        An ensemble or a result, finished or not: a path, a URL or a zarr store.
    """
    location = locate(store)
    manifest = read_manifest(location)
    done, total = tasks_done(location, manifest)
    fraction = done / total if total else float(manifest.complete)
    facts: dict[str, Any] = {
        "store": str(location),
        **manifest.model_dump(include={"kind", "format_version", "complete"}),
        "running": is_running(location),
        "progress": {"done": done, "total": total, "fraction": fraction},
    }
    if isinstance(manifest, EnsembleManifest):
        facts |= {"trees": manifest.trees, "leaves": manifest.leaves}
    else:
        sizes = manifest.inputs.get("trees", {})
        facts |= {key: sizes[key] for key in ("trees", "leaves") if key in sizes}
    if isinstance(manifest, EnsembleManifest) and len(manifest.builds) > 1:
        facts["builds"] = [{"options": b.options, "inputs": b.inputs} for b in manifest.builds]
    elif manifest.options:
        facts |= {"options": manifest.options, "inputs": manifest.inputs}
    if isinstance(manifest, ResultManifest):
        facts |= {
            key: manifest.findings[key] for key in _FINDINGS_SHOWN if key in manifest.findings
        }
    return {**facts, "versions": manifest.versions}


def rebuilt_manifest(location: Location) -> Manifest:
    spare, names = spare_manifest(location), finished_parts(location)
    if isinstance(spare, ResultManifest):
        return spare
    if isinstance(spare, EnsembleManifest) and _lists_all(spare, names):
        return spare
    if not names:
        raise DamagedError(
            f"{location} has lost its root, and holds no copy of it. Restore its zarr.json from a "
            "backup, or run its job again with overwrite."
        )
    return _from_parts(location, names, spare)


def _lists_all(manifest: EnsembleManifest, names: list[str]) -> bool:
    return set(names) <= {part.name for part in manifest.parts} | manifest.built_parts


def _from_parts(location: Location, names: list[str], spare: Manifest | None) -> EnsembleManifest:
    """Parts are put in the order in which they were written."""
    parts = [stored_part(location, name) for name in names]
    parts.sort(
        key=lambda part: (
            location.modified(part.arrays[-1].key([0, 0] if part.is_packed else [0])),
            part.name,
        )
    )
    parts = _in_order_of_leaves(location, parts)
    trees, leaves, one_leaf_order = set[str](), 0, True
    for part in parts:
        for entry, numbers in part.leaf_numbers(location):
            if entry.name in trees:
                raise DamagedError(
                    f"Two parts of {location} hold a tree named {entry.name!r}, so one is left "
                    "from an earlier ensemble. Move that one out of its folder parts."
                )
            trees.add(entry.name)
            one_leaf_order = one_leaf_order and keeps_order(numbers, leaves)
            leaves = max(leaves, int(numbers.max()) + 1)
    kept = spare if isinstance(spare, EnsembleManifest) else EnsembleManifest()
    return kept.changed(
        complete=True,
        cleared=False,
        parts=parts,
        trees=len(trees),
        leaves=leaves,
        one_leaf_order=one_leaf_order,
    )


def _in_order_of_leaves(location: Location, parts: list[Part]) -> list[Part]:
    """A copy can lose the files' times, but a part's highest leaf number still tells which names
    came before it. In the wrong order, the leaves would get each other's names."""
    highest = {
        part: max(int(numbers.max()) for _, numbers in part.leaf_numbers(location))
        for part in parts
    }
    brought = {part: len(part.read_index(location)[1]) for part in parts}
    if not any(brought.values()):
        return parts
    ordered: list[Part] = []
    named = 0
    while waiting := [part for part in parts if part not in ordered]:
        fitting = [
            part
            for part in waiting
            if (
                highest[part] + 1 == named + brought[part]
                if brought[part]
                else highest[part] < named
            )
        ]
        if not fitting:
            raise DamagedError(f"{location} has lost the part that named some of its leaves.")
        ordered.append(fitting[0])
        named += brought[fitting[0]]
    return ordered


_CHANGED = "is missing or changed"
_FROM_PARTS_ALONE = (
    " There was no copy of it, so the order of the appends comes from the files' times, and trees "
    "that were built now count as imported."
)


@dataclass
class Inspection:
    location: Location
    root: bytes | None
    manifest: Manifest
    checked: int = 0
    # What is wrong with each damaged key.
    faults: dict[str, str] = field(default_factory=dict)
    tasks_to_redo: set[str] = field(default_factory=set)

    @property
    def beyond_repair(self) -> list[str]:
        """Damage to imported trees, which no job can make again."""
        built = self.manifest.built_parts if isinstance(self.manifest, EnsembleManifest) else ()
        in_parts = [key for key in self.faults if key.startswith(f"{PARTS}/")]
        return [key for key in in_parts if key.split("/")[1] not in built]

    def outcome(self, repair: bool) -> str:
        """Of an inspection that found faults. Raises unless they have been marked for repair."""
        key, fault = next(iter(self.faults.items()))
        summary = (
            f"{self.location} is damaged in {len(self.faults):,} of {self.checked:,} places, "
            f"first in {key}, which {fault}."
        )
        if self.beyond_repair:
            raise DamagedError(
                f"{summary} Imported trees cannot be made again: import them with --overwrite."
            )
        if not repair:
            raise DamagedError(f"{summary} Run `hsim verify --repair` on it, then its job again.")
        return (
            f"{summary} Tasks marked to redo: {len(self.tasks_to_redo):,}. Now run its job again."
        )


def verify(store: StoreLike, repair: bool = False) -> dict[str, Any]:
    """Read every checksum of a store, and raise an HsimError if it is damaged or unfinished.

    Returns the number of values `checked`, the `faults` by key, and whether it is `complete`.

    Parameters
    ----------
    store
        An ensemble or a result: a path, a URL or a zarr store.
    repair
        Make a lost root again, and mark other damage so that the store's job redoes only that.
        Then only damage that nothing can mend is an error.
    """
    inspection = inspect_store(locate(store), repair)
    if inspection.faults:
        warn(inspection.outcome(repair))
    elif not repair:
        refuse_unfinished(inspection.location, inspection.manifest)
    complete = inspection.manifest.complete and not inspection.faults
    return {"checked": inspection.checked, "faults": inspection.faults, "complete": complete}


def inspect_store(location: Location, repair: bool = False) -> Inspection:
    try:
        inspection = _inspect(location)
    except DamagedRootError as error:
        if not repair:
            raise
        caveat = "" if spare_manifest(location) else _FROM_PARTS_ALONE
        _rebuild_root(location)
        warn(f"The {METADATA} of {location} {error.fault}. It has been made again.{caveat}")
        inspection = _inspect(location)
    if repair and inspection.faults and not inspection.beyond_repair:
        _mark_to_redo(inspection)
    return inspection


def _rebuild_root(location: Location) -> None:
    with claimed(location) as claim:
        manifest = rebuilt_manifest(location)
        added = manifest.user_attributes | _attributes_put_in_its_place(location)
        Workspace(claim).commit(manifest.changed(user_attributes=added))


def _attributes_put_in_its_place(location: Location) -> dict[str, Any]:
    attributes = _metadata_of(location, METADATA).get("attributes")
    is_foreign = isinstance(attributes, dict) and "format_version" not in attributes
    return dict(attributes or {}) if is_foreign else {}


def _mark_to_redo(inspection: Inspection) -> None:
    location, manifest = inspection.location, inspection.manifest
    with claimed(location) as claim:
        workspace = Workspace(claim)
        workspace.confirm_unchanged(inspection.root)
        if manifest.complete:
            tasks = len(receipts_in(location))
            workspace.commit(manifest.changed(complete=False, tasks=tasks, spare_receipts=0))
        for task in inspection.tasks_to_redo:
            location.delete(receipt_key(task))


def _inspect(location: Location) -> Inspection:
    inspection = Inspection(location, location.get(METADATA), read_manifest(location))
    manifest, writers = inspection.manifest, _writers_of_chunks(inspection)
    refuse_outdated_root(location, manifest)
    seal: Checksums = {}
    if isinstance(manifest, ResultManifest) and manifest.complete:
        try:
            seal = read_seal(location, manifest)
        except DamagedError:
            inspection.faults[SEAL] = _CHANGED

    def fault_in(key: str) -> str | None:
        data = location.get(key)
        if data is None or fault_of(data) or key in seal:
            return fault_under_seal(data, key, seal)
        # While a result is being extended, a chunk may be newer than its receipt.
        is_foreign = key in writers and checksum_of(data) not in writers[key].values()
        return FOREIGN if is_foreign and manifest.complete else None

    for key, fault in in_parallel(fault_in, {*writers, *_promised_chunks(inspection, seal)}):
        inspection.checked += 1
        if fault:
            inspection.faults[key] = fault
            inspection.tasks_to_redo.update(writers.get(key, ()))
    if isinstance(manifest, EnsembleManifest) and manifest.complete and not inspection.faults:
        _confirm_counts(location, manifest)
    return inspection


def _confirm_counts(location: Location, manifest: EnsembleManifest) -> None:
    """A root of format 1 has no checksum, so it is held against the parts."""
    Catalog(location, manifest)
    if manifest.format_version == 1 and leaves_in(location, manifest.parts) != manifest.leaves:
        raise DamagedRootError(location, "has a wrong count of leaves")


def _writers_of_chunks(inspection: Inspection) -> dict[str, dict[str, int]]:
    """For each chunk, the tasks that say they wrote it, each with the checksum."""
    writers: dict[str, dict[str, int]] = {}
    location, lineage = inspection.location, inspection.manifest.lineage
    for task, chunks in chunks_by_task(location, receipts_in(location), lineage):
        inspection.checked += 1
        if chunks is None:
            inspection.faults[receipt_key(task)] = _fault_of_receipt(location, task)
            inspection.tasks_to_redo.add(task)
        for key, checksum in (chunks or {}).items():
            writers.setdefault(key, {})[task] = checksum
    return writers


def _fault_of_receipt(location: Location, task: str) -> str:
    return fault_of(location.get(receipt_key(task))) or "is another job's"


def _promised_chunks(inspection: Inspection, seal: Checksums) -> Iterator[str]:
    """Damaged array metadata goes into the inspection."""
    manifest = inspection.manifest
    if isinstance(manifest, EnsembleManifest):
        for array in (array for part in manifest.parts for array in part.arrays):
            if _grid(_metadata_of(inspection.location, f"{array.name}/{METADATA}")) != (
                array.shape,
                array.chunks,
            ):
                inspection.faults[f"{array.name}/{METADATA}"] = _CHANGED
            yield from chunk_keys(array.name, array.shape, array.chunks)
        for part in (part for part in manifest.parts if part.is_packed):
            key = f"{part.path}/{METADATA}"
            if not part.has_sound_metadata(inspection.location.get(key) or b""):
                inspection.faults[key] = _CHANGED
    elif manifest.complete:
        consolidated = json.loads(inspection.root or b"{}").get("consolidated_metadata") or {}
        for name in manifest.arrays:
            key = f"{name}/{METADATA}"
            stored = _metadata_of(inspection.location, key)
            copies = stored, consolidated.get("metadata", {}).get(name, stored)
            checksums = {checksum_of_metadata(copy) for copy in copies}
            if (grid := _grid(stored)) is None or checksums != {seal.get(key, min(checksums))}:
                inspection.faults[key] = _CHANGED
            yield from chunk_keys(name, *grid) if grid else ()


def _metadata_of(location: Location, key: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(location.get(key) or b""))
    return {}


def _grid(array: dict[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    with suppress(KeyError, TypeError):
        return tuple(array["shape"]), tuple(array["chunk_grid"]["configuration"]["chunk_shape"])
    return None
