"""Reading an ensemble: its catalog, blocks of its trees, and the sequence that users get."""

import hashlib
import json
import operator
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import overload

import numpy as np

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import DamagedError, InputError, JobError
from hsim_dist.kernels.linkage import first_unsound_tree
from hsim_dist.lazy import lazy
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.parts import Part, Rows
from hsim_dist.store.root import DamagedRootError, find_manifest, read_manifest, refuse_unfinished
from hsim_dist.trees.block import TreeBlock, blank_block
from hsim_dist.trees.leaves import LeafIndex, near_misses, warn_of_near_misses
from hsim_dist.trees.tree import (
    POSITIONAL_LEAVES,
    Attribute,
    PickedLeaves,
    Tree,
    is_marked,
    trusted_tree,
)

_BLOCK_ROWS = 2**19


class ChunkReader:
    """Reads from one ensemble, and keeps the last chunk for the trees beside it."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._last: tuple[str, int, Rows] | None = None

    def read(self, part: Part, chunk: int) -> Rows:
        last = self._last
        if last is None or last[:2] != (part.name, chunk):
            try:
                last = self._last = part.name, chunk, part.read_rows(self._location, chunk)
            except DamagedError:
                now = find_manifest(self._location)
                if isinstance(now, EnsembleManifest) and part in now.parts:
                    raise
                raise JobError(f"{self._location} was replaced since it was opened.") from None
        return last[2]


@dataclass(frozen=True, eq=False)
class Selection:
    """Some trees of an ensemble: small enough to travel with a task, and enough to read them."""

    location: Location
    universe: int
    parts: dict[int, Part]
    # For each tree: its key in `parts`, its first row there, and its number of leaves.
    part_numbers: Integers
    starts: Integers
    sizes: Integers
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.sizes)

    def block(self, reader: ChunkReader | None = None) -> TreeBlock:
        """All the trees, with their leaves' numbers in the ensemble."""
        return self._block(slice(None), reader or ChunkReader(self.location))

    def blocks(self) -> Iterator[TreeBlock]:
        """The trees in order, a few megabytes at a time."""
        reader = ChunkReader(self.location)
        firsts = np.flatnonzero(np.diff(self.sizes.cumsum() // _BLOCK_ROWS, prepend=-1))
        for first, stop in pairwise([*firsts.tolist(), len(self)]):
            yield self._block(slice(first, stop), reader)

    def read(self) -> Iterator[tuple[Floats, Indices]]:
        """Each tree's linkage, and its leaves' numbers in the ensemble."""
        for block in self.blocks():
            for tree in range(len(block.offsets) - 1):
                yield block.linkage(tree), block.leaves_of(tree)

    def _block(self, trees: slice, reader: ChunkReader) -> TreeBlock:
        block = blank_block(np.concatenate([[0], self.sizes[trees].cumsum()]))
        runs = _runs(self.part_numbers[trees], self.starts[trees], block)
        for number, start, stop, offset in runs:
            part = self.parts[number]
            for chunk in range(start // part.chunk_rows, -(-stop // part.chunk_rows)):
                base = chunk * part.chunk_rows
                low, high = max(start, base), min(stop, base + part.chunk_rows)
                target = slice(offset + low - start, offset + high - start)
                rows, source = reader.read(part, chunk), slice(low - base, high - base)
                block.merges[target], block.heights[target] = (
                    rows.merges[source],
                    rows.heights[source],
                )
                block.leaves[target], block.added[target] = rows.leaves[source], rows.added[source]
        block.merges[block.offsets[1:] - 1] = 0
        checked = block.offsets, block.merges, block.heights, block.added, block.leaves
        if (fault := first_unsound_tree(*checked, self.universe, block.counts)) >= 0:
            name = self.names[trees][fault]
            raise DamagedError(f"{self.location} is damaged: tree {name!r} is not a tree.")
        return block


def _runs(parts: Integers, starts: Integers, block: TreeBlock) -> list[list[int]]:
    """The part, first row, last row + 1 and row in the block of each run of neighbouring trees.

    They come in the order of storage, so that each chunk is read once.
    """
    stops = starts + block.sizes
    is_first = np.ones(len(starts), bool)
    is_first[1:] = (parts[1:] != parts[:-1]) | (starts[1:] != stops[:-1])
    is_last = np.roll(is_first, -1)
    fields = parts[is_first], starts[is_first], stops[is_last], block.offsets[:-1][is_first]
    return sorted(np.column_stack(fields).tolist())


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


__all__ = ["Catalog", "Ensemble", "Selection", "open_catalog", "open_ensemble"]


class Ensemble(Sequence[Tree]):
    """The trees of a store, read when asked for by position or by name."""

    def __init__(self, store: StoreLike | Catalog) -> None:
        self._catalog = catalog = store if isinstance(store, Catalog) else open_catalog(store)
        self._reader = ChunkReader(catalog.location)
        self._leaf_names = np.array(catalog.leaf_names, object)

    @property
    def names(self) -> list[str]:
        """The trees' names, in order."""
        return list(self._catalog.names)

    def __len__(self) -> int:
        return len(self._catalog)

    def __iter__(self) -> Iterator[Tree]:
        first = 0
        for block in self._catalog.select(0, len(self)).blocks():
            count = len(block.offsets) - 1
            yield from (self._tree(first + tree, block, tree) for tree in range(count))
            first += count

    @overload
    def __getitem__(self, which: int | str) -> Tree: ...
    @overload
    def __getitem__(self, which: slice) -> list[Tree]: ...
    def __getitem__(self, which: int | str | slice) -> Tree | list[Tree]:
        if isinstance(which, slice):
            return self._trees(range(len(self))[which])
        if isinstance(which, str) and which not in self._catalog.positions:
            raise UnknownTreeError(f"{self._catalog.location} has no tree named {which!r}.")
        position = self._catalog.positions[which] if isinstance(which, str) else which
        return self._trees([range(len(self))[operator.index(position)]])[0]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._catalog.positions

    def __repr__(self) -> str:
        return f"<Ensemble of {len(self):,} trees at {self._catalog.location}>"

    def _trees(self, positions: Sequence[int]) -> list[Tree]:
        block = self._catalog.pick(positions).block(self._reader)
        return [self._tree(position, block, tree) for tree, position in enumerate(positions)]

    def _tree(self, position: int, block: TreeBlock, tree: int) -> Tree:
        name, attrs = self._catalog.names[position], self._catalog.attrs_of(position)
        numbers, leaves = block.leaves_of(tree).copy(), None
        if len(self._leaf_names):
            leaves = PickedLeaves(self._leaf_names, numbers)
        elif is_marked(attrs, POSITIONAL_LEAVES):
            names = np.array(list(map(str, numbers.tolist())), object)
            leaves = PickedLeaves(names, np.arange(len(numbers), dtype=np.uint32))
        return trusted_tree(block.linkage(tree), block.added_of(tree).copy(), leaves, name, attrs)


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
