"""Reading an ensemble: its catalog, blocks of its trees, and the sequence that users get."""

import hashlib
import json
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress, count, islice, pairwise
from typing import Any, NamedTuple, Self, TypeVar, overload

import numpy as np

from hsim_dist.arrays import Flags, Indices, Integers
from hsim_dist.errors import DamagedError, InputError, JobError
from hsim_dist.kernels.linkage import first_unsound_tree
from hsim_dist.lazy import lazy
from hsim_dist.store import legacy
from hsim_dist.store.chunks import (
    CHANGED,
    WORK,
    DamagedFileError,
    crc,
    encode_json,
    read_checked,
    with_checksum,
)
from hsim_dist.store.claim import Claim
from hsim_dist.store.location import METADATA, Location, StoreLike, in_parallel, locate
from hsim_dist.store.manifest import FORMAT_VERSION, EnsembleManifest
from hsim_dist.store.parts import (
    PARTS,
    Index,
    Part,
    StoredPart,
    decode_index,
    encode_index,
    part_from,
)
from hsim_dist.store.root import DamagedRootError, find_manifest, read_manifest, refuse_unfinished
from hsim_dist.trees.block import TreeBlock, blank_block, block_of_trees
from hsim_dist.trees.leaves import LeafIndex, near_misses, warn_of_near_misses
from hsim_dist.trees.tree import (
    LOST_LENGTHS,
    POSITIONAL_LEAVES,
    Attribute,
    Columns,
    PickedLeaves,
    Tree,
    is_marked,
)

T = TypeVar("T")
Attributes = dict[str, Attribute]
Positions = slice | Integers
# A reader keeps the last chunk here, by its part and number, for the trees beside the last ones.
LastChunk = dict[tuple[str, int], Columns]

JOINED_INDEX = f"{WORK}/index"
MOST_LOOSE_PARTS = 8

_BLOCK_ROWS = 2**19
_TREES_AT_A_TIME = 256
_BLOCKS_SEARCHED = 8
_UNUSED = np.uint32(2**32 - 1)


@dataclass(frozen=True, eq=False)
class Selection(ABC):
    """Some trees of an ensemble: small enough to travel with a task, and enough to read them."""

    universe: int
    names: Sequence[str]
    sizes: Integers
    # Where some of an ensemble's trees stand for a whole one, this gives the leaves new numbers.
    renumbering: Indices | None

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, which: Positions) -> Self:
        """Select some of these trees."""
        return replace(
            self, names=_at(self.names, which), sizes=self.sizes[which], **self._places(which)
        )

    def block(self, last_chunk: LastChunk | None = None) -> TreeBlock:
        """Read all the trees, with their leaves' numbers in the ensemble."""
        block = self._read({} if last_chunk is None else last_chunk)
        if self.renumbering is not None:
            block.leaves[:] = self.renumbering[block.leaves]
        return block

    def blocks(self) -> Iterator[TreeBlock]:
        """Read the trees in order, a few megabytes at a time."""
        last_chunk: LastChunk = {}
        firsts = np.flatnonzero(np.diff(self.sizes.cumsum() // _BLOCK_ROWS, prepend=-1))
        for first, stop in pairwise([*firsts.tolist(), len(self)]):
            yield self.take(slice(first, stop)).block(last_chunk)

    @abstractmethod
    def _places(self, which: Positions) -> dict[str, Any]:
        """Give the fields that say where some of the trees are."""

    @abstractmethod
    def _read(self, last_chunk: LastChunk) -> TreeBlock: ...


@dataclass(frozen=True, eq=False)
class TreesInMemory(Selection):
    """Trees that the user holds, each with the numbers of its leaves. They are not copied."""

    trees: Sequence[tuple[Tree, Indices]]

    def _places(self, which: Positions) -> dict[str, Any]:
        return {"trees": _at(self.trees, which)}

    def _read(self, last_chunk: LastChunk) -> TreeBlock:
        return block_of_trees(self.trees)


@dataclass(frozen=True, eq=False)
class StoredTrees(Selection):
    """Trees in a store. Each has the number of its part in `parts`, and its first row there."""

    location: Location
    parts: list[str]
    part_numbers: Integers
    starts: Integers

    def _places(self, which: Positions) -> dict[str, Any]:
        return {"part_numbers": self.part_numbers[which], "starts": self.starts[which]}

    def __getstate__(self) -> dict[str, Any]:
        """Travel with just the parts that these trees are in."""
        used, numbers = np.unique(self.part_numbers, return_inverse=True)
        return vars(self) | {"parts": _at(self.parts, used), "part_numbers": numbers}

    def _read(self, last_chunk: LastChunk) -> TreeBlock:
        parts = {at: _part_from_line(self.parts[at]) for at in set(self.part_numbers.tolist())}
        offsets = np.concatenate([[0], self.sizes.cumsum()])
        block = blank_block(offsets, {name for part in parts.values() for name in part.columns})
        for number, start, stop, offset in self._runs(offsets):
            part = parts[number]
            for chunk in range(start // part.chunk_rows, -(-stop // part.chunk_rows)):
                base = chunk * part.chunk_rows
                low, high = max(start, base), min(stop, base + part.chunk_rows)
                target = slice(offset + low - start, offset + high - start)
                for name, values in self._chunk(part, chunk, last_chunk).items():
                    getattr(block, name)[target] = values[low - base : high - base]
        block.merges[offsets[1:] - 1] = 0
        universe = self.universe if self.renumbering is None else len(self.renumbering)
        checked = offsets, block.merges, block.heights, block.added, block.leaves
        if (fault := first_unsound_tree(*checked, universe, block.counts)) >= 0:
            name = self.names[fault]
            raise DamagedError(f"{self.location} is damaged: tree {name!r} is not a tree.")
        lacks_lengths = block.lengths is None or np.isnan(block.lengths).all()
        return block._replace(lengths=None) if lacks_lengths else block

    def _runs(self, offsets: Integers) -> list[list[int]]:
        """Give the part, first row, last row + 1 and row in the block of each run of neighbours.

        They come in the order of storage, so that each chunk is read once.
        """
        parts, starts, stops = self.part_numbers, self.starts, self.starts + self.sizes
        is_first = np.ones(len(starts), bool)
        is_first[1:] = (parts[1:] != parts[:-1]) | (starts[1:] != stops[:-1])
        is_last = np.roll(is_first, -1)
        fields = parts[is_first], starts[is_first], stops[is_last], offsets[:-1][is_first]
        return sorted(np.column_stack(fields).tolist())

    def _chunk(self, part: Part, chunk: int, last_chunk: LastChunk) -> Columns:
        if (columns := last_chunk.get((part.name, chunk))) is None:
            try:
                columns = part.read_chunk(self.location, chunk)
            except DamagedError:
                now = find_manifest(self.location)
                if isinstance(now, EnsembleManifest) and part.name in now.parts:
                    raise
                raise JobError(f"{self.location} was replaced since it was opened.") from None
            last_chunk.clear()
            last_chunk[part.name, chunk] = columns
        return columns


def _at(values: Sequence[T], which: Positions) -> list[T]:
    if isinstance(which, slice):
        return list(values[which])
    return [values[position] for position in which.tolist()]


@dataclass(frozen=True, eq=False)
class Catalog:
    """All that is known of an ensemble's trees without reading them."""

    location: Location
    trees: Selection
    # This is empty where leaves are known by position.
    leaf_names: list[str]
    # This tells whether every tree lists its leaves in the order of `leaf_names`.
    has_one_leaf_order: bool
    tree_attrs: list[Attributes]
    digests: list[str]
    # This has the format in which each tree was imported. Built trees count as current.
    formats: Integers
    # If these trees are a window on the newest ones, this is the ensemble that they come from.
    window_of: "Catalog | None" = None

    def __len__(self) -> int:
        return len(self.trees)

    @property
    def names(self) -> Sequence[str]:
        """The name of each tree."""
        return self.trees.names

    @property
    def sizes(self) -> Integers:
        """The number of leaves of each tree."""
        return self.trees.sizes

    @property
    def universe(self) -> int:
        """The number of distinct leaves."""
        return self.trees.universe

    @lazy
    def positions(self) -> dict[str, int]:
        """The position of each tree by its name."""
        return dict(zip(self.names, range(len(self)), strict=True))

    @lazy
    def attrs(self) -> dict[str, list[Attribute | None]]:
        """Each attribute's value for every tree, with None where a tree lacks it."""
        keys = dict.fromkeys(chain.from_iterable(self.tree_attrs))
        return {key: [attrs.get(key) for attrs in self.tree_attrs] for key in keys}

    @property
    def lacks_polytomies(self) -> Flags:
        """Whether each tree was stored without a record of polytomies, so all merges are clades."""
        return self.formats < legacy.FIRST_WITH_POLYTOMIES

    @lazy
    def lost_lengths(self) -> Flags:
        """Whether each tree came from a file whose branch lengths were not stored with it."""
        old = legacy.lost_lengths(self.formats, self.tree_attrs, bool(self.leaf_names))
        return old | self.marked(LOST_LENGTHS)

    def attrs_of(self, position: int) -> Attributes:
        """Copy one tree's attributes."""
        return dict(self.tree_attrs[position])

    def marked(self, mark: tuple[str, str]) -> Flags:
        """Flag the trees that have an attribute with this value."""
        if mark[0] not in self.attrs:
            return np.zeros(len(self), bool)
        return np.array([value == mark[1] for value in self.attrs[mark[0]]])

    def spelled_leaves(self) -> list[str]:
        """Give each leaf's name, or its position as text where the leaves have no names."""
        return self.leaf_names or list(map(str, range(self.universe)))

    def leaf_index(self) -> LeafIndex:
        """Make an index of the leaves, to which more can be added."""
        return LeafIndex(self.leaf_names, 0 if self.leaf_names else self.universe)

    def select(self, start: int, stop: int) -> Selection:
        """Select a range of the trees."""
        return self.trees.take(slice(start, stop))

    def pick(self, positions: Sequence[int] | Integers) -> Selection:
        """Select trees in any order, and with repeats."""
        return self.trees.take(np.asarray(positions, np.int64))

    def subset(self, positions: Sequence[int]) -> "Catalog":
        """Give the catalog that some of the trees would have as an ensemble of their own."""
        which = np.asarray(positions, np.int64)
        trees, leaf_names, one_order = self.pick(which), self.leaf_names, self.has_one_leaf_order
        if leaf_names and not (one_order and trees.sizes[0] == self.universe):
            used, renumbering, one_order = _leaves_in_turn(trees)
            trees = replace(trees, universe=len(used), renumbering=renumbering)
            leaf_names = _at(leaf_names, used)
        facts = _at(self.tree_attrs, which), _at(self.digests, which), self.formats[which]
        return Catalog(self.location, trees, leaf_names, one_order, *facts)

    def fingerprint(self, trees: int | None = None, leaves: int | None = None) -> str:
        """Digest the first trees and leaves, or all. An append leaves those of earlier ones alone.

        The digest is of one JSON text, [[[name, attributes, digest], ...], leaf names].
        """
        digest, trees = hashlib.sha256(b"[["), len(self) if trees is None else trees
        for start in range(0, trees, _TREES_AT_A_TIME):
            stop = min(start + _TREES_AT_A_TIME, trees)
            if (key := (start, stop)) not in self._texts:
                facts = (
                    self.names[start:stop],
                    self.tree_attrs[start:stop],
                    self.digests[start:stop],
                )
                lines = list(zip(*facts, strict=True))
                self._texts[key] = json.dumps(lines, sort_keys=True)[1:-1].encode()
            digest.update(b", " * bool(start) + self._texts[key])
        digest.update(f"], {json.dumps(self.leaf_names[:leaves])}]".encode())
        return digest.hexdigest()[:32]

    @lazy
    def _texts(self) -> dict[tuple[int, int], bytes]:
        return {}

    def warn_of_near_misses(self) -> None:
        """Warn of leaves whose names differ only in spelling, unless an early tree has both."""
        if self.sizes.min() == self.universe or not (groups := near_misses(self.leaf_names)):
            return
        number = {name: at for at, group in enumerate(groups) for name in group}
        group_of = np.array([number.get(name, -1) for name in self.leaf_names])
        told_apart: set[int] = set()
        for block in islice(self.trees.blocks(), _BLOCKS_SEARCHED):
            rows = np.flatnonzero(group_of[block.leaves] >= 0)
            trees = block.offsets.searchsorted(rows, "right")
            met, times = np.unique(
                trees * len(groups) + group_of[block.leaves[rows]], return_counts=True
            )
            told_apart.update((met[times > 1] % len(groups)).tolist())
        warn_of_near_misses([group for at, group in enumerate(groups) if at not in told_apart])


def _leaves_in_turn(trees: Selection) -> tuple[Integers, Indices, bool]:
    """Number leaves as these trees first meet them.

    Returns the old number of each new one, the new number of each old one, and whether all the
    trees list their leaves as the first does.
    """
    numbers, known, ascends = np.full(trees.universe, _UNUSED), 0, True
    for block in trees.blocks():
        new, first_row = np.unique(block.leaves[numbers[block.leaves] == _UNUSED], True)
        numbers[new[first_row.argsort()]] = np.arange(known, known + len(new))
        known += len(new)
        falls = np.diff(numbers[block.leaves].astype(np.int64)) < 0
        falls[block.offsets[1:-1] - 1] = False
        ascends = ascends and not falls.any()
    return numbers.argsort()[:known], numbers, ascends and known == int(trees.sizes[0])


class JoinedIndex(NamedTuple):
    """The index of all an ensemble's parts. That of the first `cached` came from the one file."""

    # Each part is described in a line of text, since making thousands of Parts takes long.
    parts: list[str]
    counts: list[int]
    trees: Index
    cached: int = 0

    def add(self, part: Part, index: Index) -> None:
        """Add the next part."""
        facts = part.layout, part.name, part.chunk_rows, part.rows, *part.columns
        self.parts.append(" ".join(map(str, facts)))
        self.counts.append(len(index.names))
        self.trees.extend(index)


def _part_from_line(line: str) -> Part:
    layout, name, chunk_rows, rows, *columns = line.split()
    return legacy.LAYOUTS[layout](name, int(chunk_rows), int(rows), tuple(columns))


def read_part(location: Location, name: str, checksum: int = 0) -> StoredPart:
    """Read a part's metadata and index, and hold them against the checksum if there is one."""
    key = f"{PARTS}/{name}/{METADATA}"
    document = location.get(key) or b""
    if checksum in (0, crc(document)):
        with suppress(ValueError, KeyError, TypeError, RuntimeError):
            return legacy.read_old_part(location, name, document) or part_from(
                name, json.loads(document), crc(document)
            )
    raise DamagedFileError(str(location), key, CHANGED)


def read_index(location: Location, manifest: EnsembleManifest) -> JoinedIndex:
    """Read the index of the parts that a root lists.

    A job that appends every night leaves thousands of parts, so their indexes are also kept joined
    in one file. That is only a cache, and is passed by unless it is sound and fits the root.
    """
    joined = JoinedIndex([], [], Index.empty())
    if len(manifest.parts) > MOST_LOOSE_PARTS:
        with suppress(DamagedError):
            cache = decode_index(read_checked(location, JOINED_INDEX))
            if cache["of"] == _checksum(manifest, cached := len(cache["parts"])):
                joined = JoinedIndex(
                    cache["parts"], cache["counts"], Index(*cache["trees"]), cached
                )
    loose = manifest.listed(joined.cached)
    for _, stored in in_parallel(lambda listed: read_part(location, *listed), loose):
        joined.add(stored.part, stored.index)
    return joined


def cache_index(claim: Claim, manifest: EnsembleManifest, joined: JoinedIndex) -> None:
    """Keep the index of a root's parts in one file, if too many would be read one by one."""
    if len(joined.parts) - joined.cached > MOST_LOOSE_PARTS:
        cache = {**joined._asdict(), "of": _checksum(manifest, len(joined.parts))}
        claim.put(JOINED_INDEX, with_checksum(encode_index(cache)))


def _checksum(manifest: EnsembleManifest, parts: int) -> int:
    return crc(encode_json([manifest.parts[:parts], manifest.part_checksums[:parts]]))


def stored_catalog(
    location: Location, manifest: EnsembleManifest, joined: JoinedIndex | None = None
) -> Catalog:
    """Make the catalog of the parts that a manifest lists, from their index if that was read."""
    parts, counts, index, _ = joined or read_index(location, manifest)
    # Not every format's root has a checksum.
    if len(index.names) != manifest.trees or (manifest.complete and not index.names):
        raise DamagedRootError(location, "does not list all of its trees")
    if index.new_leaves and len(index.new_leaves) != manifest.leaves:
        raise DamagedRootError(location, "has a wrong count of leaves")
    formats = legacy.import_formats(parts)
    if built := manifest.built_parts:
        formats[[name in built for name in manifest.parts]] = FORMAT_VERSION
    sizes, starts = np.array(index.sizes, np.int64), np.array(index.starts, np.int64)
    places = location, parts, np.repeat(np.arange(len(counts)), counts), starts
    trees = StoredTrees(manifest.leaves, index.names, sizes, None, *places)
    facts = _shared(index), index.digests, np.repeat(formats, counts)
    return Catalog(location, trees, index.new_leaves, manifest.one_leaf_order, *facts)


def _shared(index: Index) -> list[Attributes]:
    """Let neighbours with the same texts share one dictionary. As numbers, 1 would equal True."""
    attrs = index.attrs
    for position in compress(count(1), map(operator.eq, attrs[1:], attrs[:])):
        if set(map(type, attrs[position].values())) <= {str}:
            attrs[position] = attrs[position - 1]
    return attrs


class Ensemble(Sequence[Tree]):
    """The trees of a store, read when asked for by position or by name."""

    def __init__(self, store: StoreLike | Catalog) -> None:
        self._catalog = store if isinstance(store, Catalog) else open_catalog(store)
        self._last_chunk: LastChunk = {}

    @property
    def names(self) -> list[str]:
        """The trees' names, in order."""
        return list(self._catalog.names)

    def __len__(self) -> int:
        return len(self._catalog)

    def __iter__(self) -> Iterator[Tree]:
        first = 0
        for block in self._catalog.trees.blocks():
            trees = len(block.offsets) - 1
            yield from (self._tree(first + tree, block, tree) for tree in range(trees))
            first += trees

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

    @lazy
    def _leaf_names(self) -> Any:
        return np.array(self._catalog.leaf_names, object)

    def _trees(self, positions: Sequence[int]) -> list[Tree]:
        block = self._catalog.pick(positions).block(self._last_chunk)
        return [self._tree(position, block, tree) for tree, position in enumerate(positions)]

    def _tree(self, position: int, block: TreeBlock, tree: int) -> Tree:
        name, attrs = self._catalog.names[position], self._catalog.attrs_of(position)
        numbers, leaves = block.leaves_of(tree).copy(), None
        if self._catalog.leaf_names:
            leaves = PickedLeaves(self._leaf_names, numbers)
        elif is_marked(attrs, POSITIONAL_LEAVES):
            names = np.array(list(map(str, numbers.tolist())), object)
            leaves = PickedLeaves(names, np.arange(len(numbers), dtype=np.uint32))
        return block.tree(tree, leaves, name, attrs, bool(self._catalog.lost_lengths[position]))


class UnknownTreeError(InputError, KeyError):
    """An ensemble has no tree of some name."""

    __str__ = InputError.__str__  # KeyError would put the message in quotes.


def open_ensemble(store: StoreLike) -> Ensemble:
    """Open an ensemble as a lazy sequence of Trees, indexed by position or by name.

    Parameters
    ----------
    store
        A path, a URL or a zarr store.
    """
    return Ensemble(open_catalog(store))


def open_catalog(source: StoreLike | Location | Ensemble) -> Catalog:
    """Give the catalog of a complete ensemble."""
    if isinstance(source, Ensemble):
        return source._catalog
    location = locate(source)
    manifest = read_manifest(location)
    if not isinstance(manifest, EnsembleManifest):
        raise InputError(f"{location} is a {manifest.kind} result, not an ensemble of trees.")
    refuse_unfinished(location, manifest)
    return stored_catalog(location, manifest)
