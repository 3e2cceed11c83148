"""Reading an ensemble: its catalog at once, its trees when they are asked for."""

import hashlib
import json
import operator
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import overload

import numpy as np

from hsim_dist.arrays import Floats, Indices
from hsim_dist.errors import InputError
from hsim_dist.lazy import lazy
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.part_layout import Entry, Part
from hsim_dist.store.parts import RowReader
from hsim_dist.store.root import DamagedRootError, read_manifest, refuse_unfinished
from hsim_dist.trees.leaves import LeafIndex
from hsim_dist.trees.tree import POSITIONAL_LEAVES, Tree, is_marked


@dataclass(frozen=True)
class Selection:
    """Some trees of an ensemble: small enough to travel with a task, and enough to read them."""

    location: Location
    universe: int
    places: list[tuple[Part, Entry]]

    def read(self) -> Iterator[tuple[Floats, Indices]]:
        """Each tree's linkage, and its leaves' numbers in the ensemble."""
        reader = RowReader(self.location, self.universe)
        return (reader.read(part, entry) for part, entry in self.places)


class Catalog:
    """What an ensemble held when it was opened."""

    def __init__(self, location: Location, manifest: EnsembleManifest) -> None:
        self.location = location
        self.parts = manifest.parts
        self.universe = manifest.leaves
        # Whether every tree lists its leaves in the order of `leaf_names`.
        self.has_one_leaf_order = manifest.one_leaf_order
        self.places: list[tuple[Part, Entry]] = []
        self.leaf_names: list[str] = []
        with ThreadPoolExecutor(8) as pool:  # a year of nightly parts, each a round trip on S3
            indexes = pool.map(lambda part: part.read_index(location), self.parts)
            for part, (entries, new_leaves) in zip(self.parts, indexes, strict=True):
                self.places += [(part, entry) for entry in entries]
                self.leaf_names += new_leaves
        self.entries = [entry for _, entry in self.places]
        # A root of format 1 has no checksum.
        if len(self.entries) != manifest.trees or (manifest.complete and not self.entries):
            raise DamagedRootError(location, "does not list all of its trees")
        if self.leaf_names and len(self.leaf_names) != manifest.leaves:
            raise DamagedRootError(location, "has a wrong count of leaves")

    def leaf_index(self) -> LeafIndex:
        return LeafIndex(self.leaf_names, 0 if self.leaf_names else self.universe)

    def select(self, start: int, stop: int) -> Selection:
        return Selection(self.location, self.universe, self.places[start:stop])

    def fingerprint(self, trees: int | None = None, leaves: int | None = None) -> str:
        """Of the first trees and leaves, or of all; an append leaves earlier ones as they were."""
        described = [(entry.name, entry.attrs, entry.digest) for entry in self.entries[:trees]]
        text = json.dumps([described, self.leaf_names[:leaves]], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


class Ensemble(Sequence[Tree]):
    """The trees of a store, read when asked for by position or by name."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._reader = RowReader(catalog.location, catalog.universe)
        self._leaf_names = np.array(catalog.leaf_names, object)

    @property
    def names(self) -> list[str]:
        """The trees' names, in order."""
        return [entry.name for entry in self._catalog.entries]

    def __len__(self) -> int:
        return len(self._catalog.entries)

    @overload
    def __getitem__(self, which: int | str) -> Tree: ...
    @overload
    def __getitem__(self, which: slice) -> list[Tree]: ...
    def __getitem__(self, which: int | str | slice) -> Tree | list[Tree]:
        if isinstance(which, slice):
            return [self[position] for position in range(len(self))[which]]
        if isinstance(which, str) and which not in self._positions:
            raise UnknownTreeError(f"{self._catalog.location} has no tree named {which!r}.")
        position = self._positions[which] if isinstance(which, str) else operator.index(which)
        part, entry = self._catalog.places[position]
        linkage, numbers = self._reader.read(part, entry)
        if len(self._leaf_names):
            return Tree(linkage, self._leaf_names[numbers], entry.name, entry.attrs)
        leaves = numbers if is_marked(entry.attrs, POSITIONAL_LEAVES) else None
        return Tree(linkage, leaves, entry.name, entry.attrs)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._positions

    def __repr__(self) -> str:
        return f"<Ensemble of {len(self):,} trees at {self._catalog.location}>"

    @lazy
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}


class UnknownTreeError(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError would put the message in quotes


def open_ensemble(store: StoreLike) -> Ensemble:
    """Open an ensemble as a lazy sequence of Trees, indexed by position or by name.

    Parameters
    ----------
    store
        A path, a URL or a zarr store.
    """
    return Ensemble(open_catalog(store))


def open_catalog(source: StoreLike | Location | Ensemble) -> Catalog:
    if isinstance(source, Ensemble):
        return source._catalog
    location = locate(source)
    manifest = read_manifest(location)
    if not isinstance(manifest, EnsembleManifest):
        raise InputError(f"{location} is a {manifest.kind} result, not an ensemble of trees.")
    refuse_unfinished(location, manifest)
    return Catalog(location, manifest)
