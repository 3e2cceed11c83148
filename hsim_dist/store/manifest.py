"""The manifest: what a store is, how it was made, and whether it is whole.

It is kept as the root group's attributes, where plain zarr and xarray show it too.
"""

import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

import hsim_dist
from hsim_dist.store.chunks import json_values

FORMAT_VERSION = 3
ENSEMBLE = "ensemble"
CHECKSUM = "checksum"

_LIBRARIES = ("numpy", "scipy", "numba", "fastcluster", "zarr")


@functools.cache
def current_versions() -> dict[str, str]:
    """Look up the versions of this package and of the libraries that bear on its numbers."""
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"hsim_dist": hsim_dist.__version__, **libraries}


@dataclass(frozen=True)
class Batch:
    """The trees that one call of build asked for. They make one part of the ensemble."""

    part: str
    chunk_rows: int
    first: int
    stop: int
    per_task: int
    layout: str = "words"

    def tasks(self) -> Iterator[tuple[str, range]]:
        """Give the name and the trees of each task, which writes one chunk of the part."""
        for chunk, first in enumerate(range(self.first, self.stop, self.per_task)):
            yield f"build-{self.part}-{chunk}", range(first, min(first + self.per_task, self.stop))


@dataclass(frozen=True)
class Build:
    """One table with one set of options. Asking for more replicates adds a batch."""

    options: dict[str, Any]
    inputs: dict[str, Any]
    layout: dict[str, Any]
    batches: list[Batch]


class Manifest(BaseModel):
    """What all kinds of store have. `options` and `inputs` are JSON values that a job defines."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    creator: Literal["hsim_dist"] = "hsim_dist"
    kind: str
    # This is the format that it was read in. It is always written in the current one.
    format_version: int = FORMAT_VERSION
    first_format: int = FORMAT_VERSION
    # Counting the commits tells which of the root and its spare copy is the newer.
    commits: int = 0
    # Every receipt holds the lineage, so that none passes for another job's.
    lineage: str = ""
    complete: bool = False
    # A cleared store holds nothing that can be read or resumed.
    cleared: bool = False
    # This is None once the store has been complete.
    first_attempt: Literal["begun", "failed"] | None = None
    versions: dict[str, str] = Field(default_factory=current_versions)
    options: dict[str, Any] = {}
    inputs: dict[str, Any] = {}
    # These are the root's children that this package wrote, and may therefore remove.
    arrays: list[str] = []
    # This commit gave up what lies at these paths. Nothing else that was finished is deleted.
    dropped: list[str] = []
    # These count the latest run's tasks, and the receipts that other runs left beside theirs.
    tasks: int = 0
    spare_receipts: int = 0
    # What a user has added to the root is kept, and lies outside the checksum.
    user_attributes: dict[str, Any] = {}

    def changed(self, **fields: Any) -> Self:
        """Make a copy with other values in some fields."""
        return self.model_copy(update=fields)

    @property
    def is_from_earlier_release(self) -> bool:
        """Whether the latest job that wrote here was of an earlier release."""
        return self.format_version < FORMAT_VERSION

    def attributes(self) -> dict[str, Any]:
        """Give the root's attributes, with their checksum."""
        own = self.model_dump(exclude={"user_attributes"})
        own |= {**own.pop("findings", {}), "format_version": FORMAT_VERSION}
        own = json_values(own)
        checksum = {"of": list(own), "sha256": digest_of_attributes(own)}
        return {**self.user_attributes, **own, CHECKSUM: checksum}


class EnsembleManifest(Manifest):
    """An ensemble's manifest. `options` and `inputs` are those of its latest build, if any."""

    kind: str = ENSEMBLE
    arrays: list[str] = ["parts"]
    parts: list[str] = []
    # This has the checksum of each part's metadata, or 0 where a chunk holds the part's index.
    part_checksums: list[int] = []
    trees: int = 0
    leaves: int = 0
    # This tells whether every tree lists its leaves in the same order.
    one_leaf_order: bool = True
    builds: list[Build] = []
    # This build is to take the place of all the trees, once it has finished.
    replacement: Build | None = None

    @property
    def batches(self) -> list[Batch]:
        """The batches of all the builds, finished or not."""
        builds = [*self.builds, *([self.replacement] if self.replacement else [])]
        return [batch for build in builds for batch in build.batches]

    @property
    def built_parts(self) -> set[str]:
        """The parts that a job can make again, finished or not."""
        return {batch.part for batch in self.batches}

    def finished_batches(self, build: Build) -> list[Batch]:
        """Give those batches of a build whose trees the ensemble has."""
        return [batch for batch in build.batches if batch.part in self.parts]

    def with_part(self, name: str, checksum: int) -> Self:
        """List a part, at the end unless it is listed already."""
        checksums = dict(zip(self.parts, self.part_checksums, strict=True)) | {name: checksum}
        return self.changed(parts=list(checksums), part_checksums=list(checksums.values()))

    def listed(self, start: int = 0) -> list[tuple[str, int]]:
        """Give the name and the checksum of each part from some position on."""
        return list(zip(self.parts[start:], self.part_checksums[start:], strict=True))


class ResultManifest(Manifest):
    """A result's manifest."""

    # The first run decides some things that later runs must keep, such as the size of a tile.
    layout: dict[str, Any] = {}
    # A look at an unfinished result may show these arrays.
    growing: list[str] = []
    # By xarray's convention, this names the coordinates that are no dimension.
    coordinates: str = ""
    # This is the checksum of the seal, which lists every chunk of a complete result.
    seal: int | None = None
    # Each of the job's answers, such as suggested_k, is stored as an attribute of its own.
    findings: dict[str, Any] = {}

    def shown_attributes(self) -> dict[str, Any]:
        """Give a Dataset's attributes. Without `creator`, no saved copy passes for a store."""
        shown = {"kind", "format_version", "complete", "versions", "options", "inputs"}
        # xarray prints only the first and last few attributes, so the findings come first.
        others = self.user_attributes | self.model_dump(include=shown)
        return self.findings | others | self.findings


def digest_of_attributes(attributes: Mapping[str, Any]) -> str:
    """Compute the checksum of a root's attributes, which are plain JSON values."""
    return hashlib.sha256(json.dumps(attributes, sort_keys=True).encode()).hexdigest()[:32]


def manifest_from(own: Mapping[str, Any], user_attributes: Mapping[str, Any]) -> Manifest:
    """Make a manifest of this package's own attributes, in the current format."""
    fields = {**own, "user_attributes": user_attributes}
    if own["kind"] == ENSEMBLE:
        return EnsembleManifest.model_validate(fields)
    findings = {key: fields.pop(key) for key in own if key not in ResultManifest.model_fields}
    return ResultManifest.model_validate({**fields, "findings": findings})
