"""The manifest: what a store is, how it was made, and whether it is whole."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

import hsim_dist
from hsim_dist.store.parts import PARTS, Part


@dataclass(frozen=True)
class Lot:
    """The trees that one call asked for. They make one part, with a task for each chunk."""

    part: Part
    first: int
    stop: int
    per_task: int


@dataclass(frozen=True)
class Build:
    """One table with one set of options. Asking for more replicates adds a lot."""

    options: dict[str, Any]
    inputs: dict[str, Any]
    layout: dict[str, Any]
    lots: list[Lot]


# The manifest: what a store is, how it was made, and whether it is whole.
#
# It is kept as the root group's attributes, where plain zarr and xarray show it too.

FORMAT_VERSION = 2
ENSEMBLE = "ensemble"
CHECKSUM = "checksum"

_LIBRARIES = ("numpy", "scipy", "numba", "fastcluster", "zarr")


@functools.cache
def current_versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"hsim_dist": hsim_dist.__version__, **libraries}


class Manifest(BaseModel):
    """What all kinds of store have. `options` and `inputs` are JSON values that a job defines."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    creator: Literal["hsim_dist"] = "hsim_dist"
    kind: str
    # The format that it was read in. It is always written in the current one.
    format_version: int = FORMAT_VERSION
    # The format in which the store was begun: its job goes on by the methods that it began with.
    first_format: int = FORMAT_VERSION
    # New at each fresh start, and in every receipt, so that no receipt passes for another job's.
    lineage: str = ""
    complete: bool = False
    # The store holds nothing that can be read or resumed.
    cleared: bool = False
    versions: dict[str, str] = Field(default_factory=current_versions)
    options: dict[str, Any] = {}
    inputs: dict[str, Any] = {}
    # The root's children that this product wrote, and may therefore remove.
    arrays: list[str] = []
    # The latest run's tasks, and the receipts that an earlier, smaller plan left beside theirs.
    tasks: int = 0
    spare_receipts: int = 0
    # What a user has added to the root. It is kept, and is outside the checksum.
    user_attributes: dict[str, Any] = {}

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    @property
    def is_from_earlier_release(self) -> bool:
        """Tell whether the latest job that wrote here was of an earlier release."""
        return self.format_version < 3

    def attributes(self) -> dict[str, Any]:
        own = self.model_dump(mode="json", exclude={"user_attributes", "findings"})
        own |= {**self._loose_attributes(), "format_version": FORMAT_VERSION}
        checksum = {"of": list(own), "sha256": digest_of_attributes(own)}
        return {**self.user_attributes, **own, CHECKSUM: checksum}

    def _loose_attributes(self) -> dict[str, Any]:
        return {}


class EnsembleManifest(Manifest):
    """`options` and `inputs` are those of the latest build, if there was one."""

    kind: str = ENSEMBLE
    arrays: list[str] = [PARTS]
    parts: list[Part] = []
    trees: int = 0
    leaves: int = 0
    # Whether every tree lists its leaves in the same order.
    one_leaf_order: bool = True
    builds: list[Build] = []

    @property
    def built_parts(self) -> set[str]:
        """The parts that a job can make again, finished or not."""
        return {lot.part.name for build in self.builds for lot in build.lots}


class ResultManifest(Manifest):
    # What the first run decided that later runs must keep, such as the size of a tile.
    layout: dict[str, Any] = {}
    # The arrays that a look at an unfinished result may show.
    growing: list[str] = []
    # By xarray's convention: the names of coordinates that are no dimension, joined by spaces.
    coordinates: str = ""
    # The checksum of the seal, which lists every chunk of a complete result.
    seal: int | None = None
    # The job's answers, such as suggested_k. Each is an attribute of its own.
    findings: dict[str, Any] = {}

    def _loose_attributes(self) -> dict[str, Any]:
        return self.findings


def digest_of_attributes(attributes: Mapping[str, Any]) -> str:
    as_read_back = json.loads(json.dumps(attributes))
    return hashlib.sha256(json.dumps(as_read_back, sort_keys=True).encode()).hexdigest()[:32]


def manifest_from(own: Mapping[str, Any], user_attributes: Mapping[str, Any]) -> Manifest:
    """From the product's own attributes, in the current format."""
    fields = {**own, "user_attributes": user_attributes}
    if own["kind"] == ENSEMBLE:
        return EnsembleManifest.model_validate(fields)
    findings = {key: fields.pop(key) for key in own if key not in ResultManifest.model_fields}
    return ResultManifest.model_validate({**fields, "findings": findings})
