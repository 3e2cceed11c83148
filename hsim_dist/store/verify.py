"""Looking into a store: what it holds, whether its checksums are right, and repairing it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from hsim_dist.errors import DamagedError, warn
from hsim_dist.store import legacy
from hsim_dist.store.chunks import (
    CHANGED,
    REPAIR,
    Array,
    Checksums,
    DamagedFileError,
    checksum_of_metadata,
    encode_json,
    fault_of,
    grid_of,
)
from hsim_dist.store.claim import claimed, is_running
from hsim_dist.store.ensemble import read_part, stored_catalog
from hsim_dist.store.location import METADATA, Location, StoreLike, in_parallel, locate
from hsim_dist.store.manifest import EnsembleManifest, Manifest, ResultManifest
from hsim_dist.store.parts import PARTS, Part, StoredPart, keeps_order
from hsim_dist.store.root import (
    SPARE_ROOT,
    DamagedRootError,
    is_newer,
    read_manifest,
    read_seal,
    refuse_unfinished,
    sound_manifest,
    tasks_done,
    unlisted_parts,
)
from hsim_dist.store.workspace import SEAL, chunks_by_task, receipt_key, receipts_in
from hsim_dist.store.writer import PREVIOUS, Output, Writer, look_at, writing

_FINDINGS_SHOWN = ("suggested_k", "suggested_method", "structure_p", "classes", "unlabelled_leaves")


def info(store: StoreLike) -> dict[str, Any]:
    """Tell what a store holds and how far its job is, as `hsim info --json` does.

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
    is_ensemble = isinstance(manifest, EnsembleManifest)
    sizes = dict(manifest) if is_ensemble else manifest.inputs.get("trees", {})
    facts |= {key: sizes[key] for key in ("trees", "leaves") if key in sizes}
    if isinstance(manifest, EnsembleManifest) and len(manifest.builds) > 1:
        facts["builds"] = [{"options": b.options, "inputs": b.inputs} for b in manifest.builds]
    elif manifest.options:
        facts |= {"options": manifest.options, "inputs": manifest.inputs}
    findings = manifest.findings if isinstance(manifest, ResultManifest) else {}
    facts |= {key: findings[key] for key in _FINDINGS_SHOWN if key in findings}
    return {**facts, "versions": manifest.versions}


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


@dataclass
class Inspection:
    """What reading all of a store has shown."""

    location: Location
    manifest: Manifest
    checked: int = 0
    # This says what is wrong with each damaged key.
    faults: dict[str, str] = field(default_factory=dict)
    tasks_to_redo: set[str] = field(default_factory=set)

    @property
    def beyond_repair(self) -> list[str]:
        """The damaged files of imported trees, which no job can make again."""
        built = self.manifest.built_parts if isinstance(self.manifest, EnsembleManifest) else ()
        in_parts = [key for key in self.faults if key.startswith(f"{PARTS}/")]
        return [key for key in in_parts if key.split("/")[1] not in built]

    def outcome(self, repair: bool) -> str:
        """Describe the faults, as an error unless they have been marked for repair."""
        key, fault = next(iter(self.faults.items()))
        summary = (
            f"{self.location} is damaged in {len(self.faults):,} of its files, "
            f"first in {key}, which {fault}."
        )
        if self.beyond_repair:
            advice = "Imported trees cannot be made again: import them with `overwrite=True`."
            raise DamagedError(f"{summary} {advice}")
        if not repair:
            raise DamagedError(f"{summary} {REPAIR}, then its job again.")
        redo = len(self.tasks_to_redo)
        return f"{summary} Tasks marked to redo: {redo:,}. Now run its job again."


def inspect_store(location: Location, repair: bool = False) -> Inspection:
    """Read all of a store. With `repair`, mend its roots and mark what its job has to redo."""
    try:
        return _inspect(location, repair)
    except DamagedRootError as error:
        if not repair:
            raise
        caveat = _rebuild_root(location)
        warn(f"The {METADATA} of {location} {error.fault}. It has been made again.{caveat}")
        return _inspect(location, repair)


def _inspect(location: Location, repair: bool) -> Inspection:
    output = look_at(location)
    manifest = output.current or read_manifest(location)
    inspection = Inspection(location, manifest)
    _check_files(inspection)
    if isinstance(manifest, EnsembleManifest) and manifest.complete and not inspection.faults:
        _confirm_counts(location, manifest)
        _warn_of_later_parts(location, manifest)
    # A kill can leave the spare copy one commit behind, which is no fault.
    has_copy = output.has_stale_spare and location.get(SPARE_ROOT) is not None
    has_damaged_spare = has_copy and sound_manifest(location, SPARE_ROOT) is None
    is_mendable = bool(inspection.faults) and not inspection.beyond_repair
    if repair and (is_mendable or output.has_stale_spare):
        _mend(output, inspection if is_mendable else None)
        if has_damaged_spare:
            warn(f"The spare copy of the root of {location} was damaged. It has been made again.")
    elif has_damaged_spare:
        inspection.faults[SPARE_ROOT] = "is unreadable"
    return inspection


def _mend(output: Output, inspection: Inspection | None) -> None:
    with writing(output) as writer:  # This renews the spare copy.
        if inspection is None:
            return
        if inspection.manifest.complete:
            writer.location.delete(PREVIOUS)
            tasks = len(receipts_in(writer.location))
            writer.commit(
                inspection.manifest.changed(complete=False, tasks=tasks, spare_receipts=0)
            )
        writer.forget(inspection.tasks_to_redo)


def _check_files(inspection: Inspection) -> None:
    location, manifest = inspection.location, inspection.manifest
    writers: dict[str, list[str]] = {}
    expected: Checksums = {}
    for task, chunks in chunks_by_task(location, _tasks_to_check(inspection), manifest.lineage):
        inspection.checked += 1
        if chunks is None:
            key = receipt_key(task)
            inspection.faults[key] = fault_of(location.get(key)) or "is another job's"
            inspection.tasks_to_redo.add(task)
        for key in chunks or ():
            writers.setdefault(key, []).append(task)
        expected |= chunks or {}
    if isinstance(manifest, EnsembleManifest):
        keys = {*writers, *_chunks_of_ensemble(inspection, manifest)}
    elif isinstance(manifest, ResultManifest) and manifest.complete:
        try:
            expected = read_seal(location, manifest)
        except DamagedError:
            inspection.faults[SEAL], expected = CHANGED, {}
        keys = set(_chunks_of_result(inspection, expected))
    else:
        # While a result is being extended, a chunk may be newer than its receipt.
        keys, expected = set(writers), {}

    for key, fault in in_parallel(
        lambda k: fault_of(location.get(k), expected.get(k)), sorted(keys)
    ):
        inspection.checked += 1
        if fault:
            inspection.faults[key] = fault
            inspection.tasks_to_redo.update(writers.get(key, ()))


def _tasks_to_check(inspection: Inspection) -> set[str]:
    """List the receipts that bear on what the store holds, or is to hold if it is unfinished."""
    manifest, tasks = inspection.manifest, receipts_in(inspection.location)
    if not isinstance(manifest, EnsembleManifest):
        return tasks
    listed = set(manifest.parts)
    batches = [batch for batch in manifest.batches if batch.part in listed or not manifest.complete]
    return tasks & {name for batch in batches for name, _ in batch.tasks()}


def _chunks_of_ensemble(inspection: Inspection, manifest: EnsembleManifest) -> Iterator[str]:
    """Name the chunks of the listed parts, and note the faults of their metadata."""
    location = inspection.location

    def checked_part(listed: tuple[str, int]) -> Part | None:
        try:
            part = read_part(location, *listed).part
        except DamagedFileError as error:
            inspection.faults[error.args[1]] = error.args[2]
            return None
        # A checksum in the root covers the metadata of a part that has only one array.
        for array in () if listed[1] else part.arrays:
            key = f"{array.name}/{METADATA}"
            if _grid(_metadata(location, key)) != (array.shape, array.chunks):
                inspection.faults[key] = CHANGED
        return part

    for _, part in in_parallel(checked_part, manifest.listed()):
        inspection.checked += 1
        for array in part.arrays if part else ():
            yield from array.chunk_keys()


def _chunks_of_result(inspection: Inspection, seal: Checksums) -> Iterator[str]:
    """Name the chunks of a complete result, and note the faults of its arrays' metadata."""
    location = inspection.location
    consolidated = _metadata(location, METADATA).get("consolidated_metadata") or {}
    for name in inspection.manifest.arrays:
        key = f"{name}/{METADATA}"
        stored = _metadata(location, key)
        copies = stored, consolidated.get("metadata", {}).get(name, stored)
        checksums = set(map(checksum_of_metadata, copies))
        if (grid := _grid(stored)) is None or checksums != {seal.get(key, min(checksums))}:
            inspection.faults[key] = CHANGED
        yield from Array(name, (), *grid, "uint8").chunk_keys() if grid else ()


def _confirm_counts(location: Location, manifest: EnsembleManifest) -> None:
    """Hold the root against the parts, since not every format's root has a checksum."""
    catalog = stored_catalog(location, manifest)
    if not legacy.has_root_checksum(manifest.format_version) and not manifest.builds:
        parts = [read_part(location, *listed) for listed in manifest.listed()]
        if _with_parts(location, EnsembleManifest(), parts).leaves != catalog.universe:
            raise DamagedRootError(location, "has a wrong count of leaves")


def _warn_of_later_parts(location: Location, manifest: EnsembleManifest) -> None:
    """A root that was restored along with its spare copy shows only in the parts that it lacks."""
    names = set(unlisted_parts(location, manifest)) - manifest.built_parts
    with suppress(DamagedError):
        if names and (later := _following(location, manifest, names)):
            warn(
                f"{location} holds {sum(len(each.index.names) for each in later):,} further trees "
                "that its root does not list. A killed append leaves such trees, and so does a "
                f"root from a backup. To list them, delete {METADATA} and verify with "
                "`repair=True`."
            )


def _metadata(location: Location, key: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(location.get(key) or b""))
    return {}


def _grid(metadata: dict[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    with suppress(KeyError, TypeError):
        return grid_of(metadata)
    return None


def _rebuild_root(location: Location) -> str:
    """Write the root again from its spare copy and the parts, and say what could not be known."""
    with claimed(location) as claim:
        root, spare = (sound_manifest(location, key) for key in (METADATA, SPARE_ROOT))
        added = _attributes_put_in_its_place(location)
        if isinstance(spare, ResultManifest):
            # The copy is put back as it is, since its format tells which release made the result.
            document = _metadata(location, SPARE_ROOT)
            document["attributes"] = added | document["attributes"]
            claim.put(METADATA, encode_json(document), durable=True)
            return ""
        # A root without a checksum can be readable and wrong.
        if root and not legacy.has_root_checksum(root.format_version):
            root = None
        known = spare if spare and not (root and is_newer(root, spare)) else root
        base = known if isinstance(known, EnsembleManifest) else EnsembleManifest()
        names = unlisted_parts(location, known)
        parts = _following(location, base, names) if names else []
        if known is None and not parts:
            raise DamagedError(
                f"{location} has lost its root, and holds no copy of it. Restore its {METADATA} "
                "from a backup, or run its job again with `overwrite=True`."
            )
        manifest = _with_parts(location, base, parts) if parts else base
        manifest = manifest.changed(user_attributes=manifest.user_attributes | added)
        Writer(claim, known).commit(manifest, manifest.dropped)
    caveat = "" if known else " There was no copy of it, so built trees now count as imported."
    if left := sorted(set(names).difference(manifest.parts)):
        caveat += f" Parts that do not carry on from the others stay unused: {', '.join(left)}."
    return caveat


def _following(
    location: Location, base: EnsembleManifest, names: Iterable[str]
) -> list[StoredPart]:
    """Put in order those of the unlisted parts that carry on from the listed ones."""
    found = [stored for _, stored in in_parallel(lambda n: read_part(location, n), sorted(names))]
    new = [stored for stored in found if stored.part.layout == Part.layout]
    old = [stored for stored in found if stored.part.layout != Part.layout]
    # A killed write can leave a part beside the one that took its place, which has a later name.
    after = {stored.follows: stored for stored in new}
    ordered = []
    if not base.commits:
        firsts = [stored.part.name for stored in new if stored.follows is None]
        firsts += [stored.part.name for stored in old[:1]]
        if len(firsts) > 1:
            raise DamagedError(
                f"{location} holds the starts of several ensembles, as a killed write leaves them, "
                f"and no root says which counts: {', '.join(firsts)}. Move the others out of its "
                "folder parts."
            )
        named = len(stored_catalog(location, base.changed(complete=False)).leaf_names)
        ordered = legacy.in_written_order(location, old, named, set(after))
    last = ordered[-1].part.name if ordered else base.parts[-1] if base.parts else None
    while last in after:
        ordered.append(after.pop(last))
        last = ordered[-1].part.name
    if not base.parts and (lost := after.keys() - {None, *names}):
        raise DamagedError(f"{location} has lost the part {lost.pop()}, which later ones need.")
    return ordered


def _with_parts(
    location: Location, base: EnsembleManifest, parts: list[StoredPart]
) -> EnsembleManifest:
    """Give the manifest that also lists these parts."""
    catalog = stored_catalog(location, base.changed(complete=False))
    names, named = set(catalog.names), len(catalog.leaf_names)
    leaves, one_order = base.leaves, base.one_leaf_order
    for part, index in ((stored.part, stored.index) for stored in parts):
        if twice := names.intersection(index.names):
            raise DamagedError(
                f"Two parts of {location} hold a tree named {min(twice)!r}, so one is left from "
                "an earlier ensemble. Move that one out of its folder parts."
            )
        names.update(index.names)
        named += len(index.new_leaves)  # A build also names the leaves that no replicate drew.
        for numbers in part.leaves_by_tree(location, index):
            one_order = one_order and keeps_order(numbers, leaves)
            leaves = max(leaves, int(numbers.max()) + 1)
    return base.changed(
        complete=True,
        cleared=False,
        first_attempt=None,
        parts=[*base.parts, *(stored.part.name for stored in parts)],
        part_checksums=[*base.part_checksums, *(stored.checksum for stored in parts)],
        trees=len(names),
        leaves=max(leaves, named),
        one_leaf_order=one_order,
    )


def _attributes_put_in_its_place(location: Location) -> dict[str, Any]:
    attributes = _metadata(location, METADATA).get("attributes")
    is_foreign = isinstance(attributes, dict) and "format_version" not in attributes
    return dict(attributes or {}) if is_foreign else {}
