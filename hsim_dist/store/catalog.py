"""What an ensemble held when it was opened: a column for each fact about its trees."""

import hashlib
import json
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from operator import itemgetter

import numpy as np

from hsim_dist.arrays import Flags, Integers
from hsim_dist.lazy import lazy
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.root import DamagedRootError
from hsim_dist.store.selection import Selection
from hsim_dist.trees.leaves import LeafIndex
from hsim_dist.trees.spellings import near_misses, warn_of_near_misses
from hsim_dist.trees.tree import Attribute

Attributes = dict[str, Attribute]

_TREES_AT_A_TIME = 256
_BLOCKS_SEARCHED = 8


class Catalog:
    def __init__(self, location: Location, manifest: EnsembleManifest) -> None:
        self.location = location
        self.parts = manifest.parts
        self.universe = manifest.leaves
        # Whether every tree lists its leaves in the order of `leaf_names`.
        self.has_one_leaf_order = manifest.one_leaf_order
        with ThreadPoolExecutor(8) as pool:  # a year of nightly parts, each a round trip on S3
            indexes = list(pool.map(lambda part: part.read_index(location), self.parts))
        lines = [line for some, _ in indexes for line in some]
        self.leaf_names: list[str] = [name for _, names in indexes for name in names]
        self.names: list[str] = list(map(itemgetter(0), lines))
        self._attrs = _shared(list(map(itemgetter(1), lines)))
        self._starts = np.fromiter(map(itemgetter(2), lines), np.int64, len(lines))
        self.sizes: Integers = np.fromiter(map(itemgetter(3), lines), np.int64, len(lines))
        self.digests: list[str] = list(map(itemgetter(4), lines))
        counts = np.array([len(some) for some, _ in indexes], np.int64)
        self._part_numbers = np.repeat(np.arange(len(counts)), counts)
        built = manifest.built_parts
        is_silent = [not part.records_polytomies and part.name not in built for part in self.parts]
        # The trees that release 0.1 imported. Every row of theirs counts as a clade.
        self.lacks_polytomies: Flags = np.repeat(np.array(is_silent, bool), counts)
        self._fingerprints: dict[tuple[int, int, frozenset[str]], str] = {}
        # A root of format 1 has no checksum.
        if len(self) != manifest.trees or (manifest.complete and not lines):
            raise DamagedRootError(location, "does not list all of its trees")
        if self.leaf_names and len(self.leaf_names) != manifest.leaves:
            raise DamagedRootError(location, "has a wrong count of leaves")

    def __len__(self) -> int:
        return len(self.names)

    @lazy
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self)), strict=True))

    @lazy
    def attrs(self) -> dict[str, list[Attribute | None]]:
        """Each attribute's value for every tree; None where a tree lacks it."""
        keys = dict.fromkeys(chain.from_iterable(self._attrs))
        return {key: [attrs.get(key) for attrs in self._attrs] for key in keys}

    def attrs_of(self, position: int) -> Attributes:
        return dict(self._attrs[position])

    def marked(self, mark: tuple[str, str]) -> Flags:
        if mark[0] not in self.attrs:
            return np.zeros(len(self), bool)
        return np.array([value == mark[1] for value in self.attrs[mark[0]]])

    def leaf_index(self) -> LeafIndex:
        return LeafIndex(self.leaf_names, 0 if self.leaf_names else self.universe)

    def warn_of_near_misses(self) -> None:
        """Of names that differ only in spelling, unless one of the first trees has both."""
        if self.sizes.min() == self.universe or not (groups := near_misses(self.leaf_names)):
            return
        number = {name: at for at, group in enumerate(groups) for name in group}
        group_of = np.array([number.get(name, -1) for name in self.leaf_names])
        told_apart: set[int] = set()
        for block in islice(self.select(0, len(self)).blocks(), _BLOCKS_SEARCHED):
            rows = np.flatnonzero(group_of[block.leaves] >= 0)
            trees = block.offsets.searchsorted(rows, "right")
            met, times = np.unique(
                trees * len(groups) + group_of[block.leaves[rows]], return_counts=True
            )
            told_apart.update((met[times > 1] % len(groups)).tolist())
        warn_of_near_misses([group for at, group in enumerate(groups) if at not in told_apart])

    def select(self, start: int, stop: int) -> Selection:
        return self._selection(slice(start, stop), self.names[start:stop])

    def pick(self, positions: Sequence[int] | Integers) -> Selection:
        """In any order, and with repeats."""
        which = np.asarray(positions, np.int64)
        return self._selection(which, [self.names[position] for position in which.tolist()])

    def fingerprint(
        self, trees: int | None = None, leaves: int | None = None, without: Collection[str] = ()
    ) -> str:
        """Of the first trees and leaves, or of all; an append leaves earlier ones as they were.

        `without` names attributes to leave out.
        """
        trees = len(self) if trees is None else min(trees, len(self))
        leaves = self.universe if leaves is None else leaves
        key = trees, leaves, frozenset(without)
        if key not in self._fingerprints:
            self._fingerprints[key] = self._fingerprint(*key)
        return self._fingerprints[key]

    def _fingerprint(self, trees: int, leaves: int, without: frozenset[str]) -> str:
        """The digest of one JSON text, [[[name, attributes, digest], ...], leaf names]."""
        digest = hashlib.sha256(b"[[")
        for start in range(0, trees, _TREES_AT_A_TIME):
            some = slice(start, min(start + _TREES_AT_A_TIME, trees))
            attrs = self._attrs[some]
            if without:
                attrs = [{key: one[key] for key in one.keys() - without} for one in attrs]
            lines = list(zip(self.names[some], attrs, self.digests[some], strict=True))
            text = json.dumps(lines, sort_keys=True, check_circular=False)[1:-1]
            digest.update((f", {text}" if start else text).encode())
        digest.update(f"], {json.dumps(self.leaf_names[:leaves])}]".encode())
        return digest.hexdigest()[:32]

    def _selection(self, which: slice | Integers, names: list[str]) -> Selection:
        numbers = self._part_numbers[which]
        parts = {number: self.parts[number] for number in set(numbers.tolist())}
        places = numbers, self._starts[which], self.sizes[which]
        return Selection(self.location, self.universe, parts, *places, names)


def _shared(attributes: list[Attributes]) -> list[Attributes]:
    """Neighbours with the same texts share one dictionary. (As numbers, 1 equals True.)"""
    last: Attributes | None = None
    for position, attrs in enumerate(attributes):
        if attrs == last:
            attributes[position] = last
        elif all(isinstance(value, str) for value in attrs.values()):
            last = attrs
    return attributes
