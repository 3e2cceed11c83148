"""Reading a store's root: its manifest, or the reason why it has none."""

import json
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

import hsim_dist
from hsim_dist.errors import DamagedError, InputError, UnfinishedError
from hsim_dist.store.chunks import METADATA, WORK, receipts_in
from hsim_dist.store.claim import was_left_by_a_run
from hsim_dist.store.legacy import upgrade
from hsim_dist.store.location import Folder, Location
from hsim_dist.store.manifest import (
    CHECKSUM,
    FORMAT_VERSION,
    EnsembleManifest,
    Manifest,
    digest_of_attributes,
    manifest_from,
)
from hsim_dist.store.parts import PARTS, finished_parts

# A copy of the root, for when another program has replaced it.
SPARE_ROOT = f"{WORK}/root"


class DamagedRootError(DamagedError):
    """A store holds work, but its root does not say what."""

    def __init__(self, location: Location, fault: str) -> None:
        super().__init__(location, fault)
        self.fault = fault

    def __str__(self) -> str:
        location = self.args[0]
        advice = "Run `hsim verify --repair` on it."
        if location.get(SPARE_ROOT) is None and not location.children(PARTS):
            advice = "Restore that file from a backup, or run its job again with overwrite."
        return f"{location} is damaged: its {METADATA} {self.fault}. Nothing was changed. {advice}"


def find_manifest(location: Location) -> Manifest | None:
    """None where there is no store of this product, or one that holds nothing yet."""
    document = location.get(METADATA)
    if document is None:
        if _holds_work(location):
            # A first run may have written its root since the look above.
            return _manifest_in(location, location.get(METADATA))
        return None
    if not _is_ours(document) and WORK not in location.children("") and not _holds_work(location):
        return None
    return _manifest_in(location, document)


def read_manifest(location: Location) -> Manifest:
    if manifest := find_manifest(location):
        return manifest
    if WORK in location.children(""):
        raise UnfinishedError(f"{location} is unfinished: it holds nothing yet.")
    if location.children("") or (isinstance(location, Folder) and location.path.exists()):
        raise InputError(
            f"{location} is not an hsim_dist store. Make one with `hsim import` or `hsim build`."
        )
    raise InputError(f"There is no store at {location}.")


def spare_manifest(location: Location) -> Manifest | None:
    with suppress(DamagedRootError):
        return _manifest_in(location, location.get(SPARE_ROOT))
    return None


def refuse_outdated_root(location: Location, manifest: Manifest) -> None:
    """A root from a backup lacks the trees added since, which a write would take for litter."""
    is_outdated = isinstance(manifest, EnsembleManifest) and _omits_trees(location, manifest)
    if is_outdated and find_manifest(location) == manifest:  # or an append has just ended
        raise DamagedRootError(location, "is older than its trees")


def _omits_trees(location: Location, manifest: EnsembleManifest) -> bool:
    listed = {part.name for part in manifest.parts} | manifest.built_parts
    if manifest.cleared or not set(location.children(PARTS)) - listed - {METADATA}:
        return False
    unlisted, spare = set(finished_parts(location)) - listed, spare_manifest(location)
    if not isinstance(spare, EnsembleManifest):
        # A run that is killed leaves one part at the most, and its claim.
        return len(unlisted) > was_left_by_a_run(location)
    later = {part.name for part in spare.parts[len(manifest.parts) :]}
    return (
        bool(later) and later <= unlisted and spare.parts[: len(manifest.parts)] == manifest.parts
    )


def tasks_done(location: Location, manifest: Manifest) -> tuple[int, int]:
    """How many of the latest run's tasks are done, and how many there are."""
    total = manifest.tasks
    if manifest.complete:
        return total, total
    return min(max(len(receipts_in(location)) - manifest.spare_receipts, 0), total), total


def refuse_unfinished(location: Location, manifest: Manifest, hint: str = "") -> None:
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
    return has_spare or bool(receipts_in(location) or finished_parts(location))


def _is_ours(document: bytes) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        return bool(json.loads(document)["attributes"]["creator"] == "hsim_dist")
    return False


def _manifest_in(location: Location, document: bytes | None) -> Manifest:
    if document is None:
        raise DamagedRootError(location, "is missing")
    try:
        attributes = json.loads(document)["attributes"]
        _refuse_newer(location, attributes["format_version"])
        own, user_attributes = upgrade(attributes)
        if attributes["format_version"] != 1:
            _refuse_changed(location, own, attributes[CHECKSUM]["sha256"])
        return manifest_from(own, user_attributes)
    except InputError:
        raise
    except KeyError as error:
        raise DamagedRootError(location, f"has lost the attribute {error}") from None
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise DamagedRootError(location, f"has a wrong attribute {name!r}") from None
    except (ValueError, TypeError):
        raise DamagedRootError(location, "is unreadable") from None


def _refuse_newer(location: Location, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{location} has format version {version}, and this hsim_dist "
            f"({hsim_dist.__version__}) reads up to {FORMAT_VERSION}. Upgrade hsim_dist."
        )


def _refuse_changed(location: Location, own: dict[str, Any], digest: str) -> None:
    if digest_of_attributes(own) != digest:
        raise DamagedRootError(location, "has a wrong checksum")
