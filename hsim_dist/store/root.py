"""Reading a store's root: its manifest, or the reason why it has none."""

import json
from contextlib import suppress

from pydantic import ValidationError

import hsim_dist
from hsim_dist.errors import DamagedError, InputError, UnfinishedError
from hsim_dist.store import legacy
from hsim_dist.store.chunks import (
    CHECKSUM_BYTES,
    FOREIGN,
    REPAIR,
    WORK,
    Checksums,
    DamagedFileError,
    checksum_of,
    read_record,
)
from hsim_dist.store.claim import was_left_by_a_run
from hsim_dist.store.location import METADATA, Folder, Location
from hsim_dist.store.manifest import (
    CHECKSUM,
    FORMAT_VERSION,
    EnsembleManifest,
    Manifest,
    ResultManifest,
    digest_of_attributes,
    manifest_from,
)
from hsim_dist.store.parts import PARTS, part_names
from hsim_dist.store.workspace import SEAL, receipts_in

# This copy of the root serves when the root is lost, or another program has replaced it.
SPARE_ROOT = f"{WORK}/root"


class DamagedRootError(DamagedError):
    """A store holds work, but its root does not say what."""

    def __init__(self, location: Location, fault: str) -> None:
        super().__init__(location, fault)
        self.fault = fault

    def __str__(self) -> str:
        location = self.args[0]
        advice = f"{REPAIR}."
        if location.get(SPARE_ROOT) is None and not location.children(PARTS):
            advice = "Restore that file from a backup, or run its job again with `overwrite=True`."
        return f"{location} is damaged: its {METADATA} {self.fault}. Nothing was changed. {advice}"


def find_manifest(location: Location) -> Manifest | None:
    """Read the manifest, or give None where there is no store or one that holds nothing yet."""
    document = location.get(METADATA)
    if document is None:
        # A first run may have written its root since the look above.
        return manifest_in(location, location.get(METADATA)) if _holds_work(location) else None
    try:
        return manifest_in(location, document)
    except (DamagedRootError, InputError):
        if _is_ours(document) or WORK in location.children("") or _holds_work(location):
            raise
    return None


def read_manifest(location: Location) -> Manifest:
    """Read the manifest, or say why there is none."""
    if manifest := find_manifest(location):
        return manifest
    if WORK in location.children(""):
        raise UnfinishedError(f"{location} is unfinished: it holds nothing yet.")
    if location.children("") or (isinstance(location, Folder) and location.path.exists()):
        raise InputError(f"{location} is not an hsim_dist store. Make one with import or build.")
    raise InputError(f"There is no store at {location}.")


def manifest_in(location: Location, document: bytes | None) -> Manifest:
    """Parse and check the text of a root."""
    if document is None:
        raise DamagedRootError(location, "is missing")
    try:
        attributes = json.loads(document)["attributes"]
        if (version := attributes["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{location} has format version {version}, and this hsim_dist "
                f"({hsim_dist.__version__}) reads up to {FORMAT_VERSION}. Upgrade hsim_dist."
            )
        own, user_attributes = legacy.split_attributes(attributes)
        is_checked = legacy.has_root_checksum(version)
        if is_checked and digest_of_attributes(own) != attributes[CHECKSUM]["sha256"]:
            raise DamagedRootError(location, "has a wrong checksum")
        return manifest_from(legacy.upgraded(own), user_attributes)
    except InputError:
        raise
    except KeyError as error:
        raise DamagedRootError(location, f"has lost the attribute {error}") from None
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise DamagedRootError(location, f"has a wrong attribute {name!r}") from None
    except (ValueError, TypeError, AttributeError):
        raise DamagedRootError(location, "is unreadable") from None


def sound_manifest(location: Location, key: str) -> Manifest | None:
    """Read the root or its spare copy, or give None where that is missing or damaged."""
    with suppress(DamagedRootError):
        return manifest_in(location, location.get(key))
    return None


def is_newer(spare: Manifest, root: Manifest) -> bool:
    """Tell whether the spare copy records a later commit than the root."""
    if spare.commits != root.commits:
        return spare.commits > root.commits
    # Roots that do not count their commits show it by their parts.
    if not isinstance(spare, EnsembleManifest) or not isinstance(root, EnsembleManifest):
        return False
    return len(spare.parts) > len(root.parts) and spare.parts[: len(root.parts)] == root.parts


def refuse_outdated_root(location: Location, manifest: Manifest, spare: Manifest | None) -> None:
    """Refuse a root from a backup that lacks the trees which were added since."""
    if isinstance(spare, EnsembleManifest):
        is_outdated = is_newer(spare, manifest)
    elif isinstance(manifest, EnsembleManifest) and not manifest.cleared:
        # A run that is killed leaves one finished part at the most, and its claim.
        is_outdated = len(unlisted_parts(location, manifest)) > was_left_by_a_run(location)
    else:
        return
    if is_outdated and find_manifest(location) == manifest:  # Or else a write has just ended.
        raise DamagedRootError(location, "is older than its trees")


def unlisted_parts(location: Location, manifest: Manifest | None) -> list[str]:
    """List the parts that were written to their end, but that the manifest does not know."""
    known = {path.removeprefix(f"{PARTS}/") for path in manifest.dropped} if manifest else set()
    if isinstance(manifest, EnsembleManifest):
        known.update(manifest.parts)
    return [
        name for name in part_names(location) if name not in known and is_finished(location, name)
    ]


def is_finished(location: Location, part: str) -> bool:
    """Tell whether a part was written to its end."""
    return not legacy.SIGNS_OF_A_FINISHED_PART.isdisjoint(location.children(f"{PARTS}/{part}"))


def read_seal(location: Location, manifest: ResultManifest) -> Checksums:
    """Read a complete result's seal. One that was handed on without its bookkeeping has none."""
    if manifest.seal is None:
        return legacy.seal_from_receipts(location, manifest)
    tail = location.tail(SEAL, CHECKSUM_BYTES)
    if tail is None and WORK not in location.children(""):
        return {}
    seal = read_record(location, SEAL)
    if checksum_of(tail or b"") != manifest.seal:
        raise DamagedFileError(str(location), SEAL, FOREIGN)
    return seal


def tasks_done(location: Location, manifest: Manifest) -> tuple[int, int]:
    """Count the latest run's tasks that are done, and all of them."""
    total = manifest.tasks
    if manifest.complete:
        return total, total
    return min(max(len(receipts_in(location)) - manifest.spare_receipts, 0), total), total


def refuse_unfinished(location: Location, manifest: Manifest, hint: str = "") -> None:
    """Raise an error that says how far the job is, unless the store is complete."""
    if manifest.cleared:
        raise UnfinishedError(f"{location} is unfinished: it holds nothing yet.")
    if not manifest.complete:
        done, total = tasks_done(location, manifest)
        raise UnfinishedError(
            f"{location} is unfinished: {done:,} of {total:,} tasks are done "
            f"({done / max(total, 1):.0%}). Run its job again to carry on{hint}."
        )


def _holds_work(location: Location) -> bool:
    has_spare = location.get(SPARE_ROOT) is not None
    return has_spare or bool(receipts_in(location) or unlisted_parts(location, None))


def _is_ours(document: bytes) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        return bool(json.loads(document)["attributes"]["creator"] == "hsim_dist")
    return False
