"""Adding trees to an ensemble, all or nothing: a new part is written, and then the root."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from hsim_dist.arrays import Indices
from hsim_dist.errors import HsimError, InputError, log, warn
from hsim_dist.limits import MAX_TREES
from hsim_dist.store import legacy
from hsim_dist.store.chunks import WORK, group_document
from hsim_dist.store.ensemble import (
    MOST_LOOSE_PARTS,
    Catalog,
    Ensemble,
    JoinedIndex,
    TreesInMemory,
    cache_index,
    open_catalog,
    read_index,
    stored_catalog,
)
from hsim_dist.store.location import (
    METADATA,
    Folder,
    Location,
    StoreLike,
    Unstored,
    is_store_like,
    locate,
)
from hsim_dist.store.manifest import (
    ENSEMBLE,
    FORMAT_VERSION,
    EnsembleManifest,
    ResultManifest,
    current_versions,
)
from hsim_dist.store.parts import (
    PARTS,
    Index,
    Part,
    digest_of,
    keeps_order,
    new_part_name,
    part_names,
)
from hsim_dist.store.root import refuse_unfinished, sound_manifest
from hsim_dist.store.workspace import StoreWorkspace, Workspace
from hsim_dist.store.writer import Writer, inspect_output, writing
from hsim_dist.trees.block import COLUMNS, columns_of
from hsim_dist.trees.leaves import LeafIndex
from hsim_dist.trees.tree import (
    FILE,
    UNROOTED,
    Columns,
    Tree,
    as_tree,
    attributes_to_store,
)

CHUNK_ROWS = 2**16

_HOW_TO_ADD = (
    "Add to it with `append=True`, replace it with `overwrite=True`, or choose another output."
)


class PartWriter:
    """Writes trees one after another, from the start of a chunk on."""

    def __init__(self, workspace: Workspace, part: Part, first_chunk: int = 0) -> None:
        self._workspace, self.part = workspace, part
        self._chunk = part.blank_chunk()
        self._rows = first_chunk * part.chunk_rows

    def add(self, columns: Columns) -> int:
        """Add a tree, and return the row at which it starts."""
        if not columns.keys() <= self._chunk.keys():
            self._widen({*columns, *self._chunk})
        start, size, chunk_rows = self._rows, len(columns["leaves"]), self.part.chunk_rows
        while (taken := self._rows - start) < size:
            filled = self._rows % chunk_rows
            count = min(size - taken, chunk_rows - filled)
            for name, values in columns.items():
                self._chunk[name][filled : filled + count] = values[taken : taken + count]
            self._rows += count
            if filled + count == chunk_rows:
                self._write((self._rows - 1) // chunk_rows, self._chunk)
                self._chunk = self.part.blank_chunk()
        return start

    def shrink(self) -> None:
        """Cut the chunk of a part that has only one down to its rows."""
        if self._rows < self.part.chunk_rows:
            self.part = replace(self.part, chunk_rows=self._rows + 1)
            self._chunk = {name: values[: self._rows + 1] for name, values in self._chunk.items()}

    def flush(self) -> None:
        """Write the last chunk."""
        if self._rows % self.part.chunk_rows:
            self._write(self._rows // self.part.chunk_rows, self._chunk)

    def _widen(self, names: set[str]) -> None:
        """Give the part an optional column, also in the chunks that are written already."""
        narrow = self.part
        self.part = replace(narrow, columns=tuple(c.name for c in COLUMNS if c.name in names))
        blank = self.part.blank_chunk()
        for chunk in range(self._rows // narrow.chunk_rows):
            self._write(chunk, blank | narrow.read_chunk(self._workspace.location, chunk))
        self._chunk = blank | self._chunk

    def _write(self, chunk: int, columns: Columns) -> None:
        for array, block in zip(self.part.arrays, self.part.blocks_of(columns), strict=True):
            self._workspace.write(array, self.part.chunk_index(array, chunk), block)


def finish_part(
    writer: Writer, part: Part, index: Index, manifest: EnsembleManifest
) -> EnsembleManifest:
    """Write a part's index and flush the part, and give the manifest that lists it."""
    before = list(takewhile(part.name.__ne__, manifest.parts))
    part = replace(part, rows=index.starts[-1] + index.sizes[-1])
    for array in part.arrays:
        array.confirm_whole(writer.location)
    files, checksum = part.closing_files(index, before[-1] if before else None)
    if not before:
        writer.claim.put(f"{PARTS}/{METADATA}", group_document({}))
    for key, data in files.items():
        writer.claim.put(key, data)
    keys = [PurePosixPath(key) for key in writer.location.keys(part.path)]
    writer.claim.flush({str(path) for key in keys for path in (key, *key.parents[:-1])})
    return manifest.with_part(part.name, checksum)


def commit_trees(
    writer: Writer, manifest: EnsembleManifest, joined: JoinedIndex | None, replaces_all: bool
) -> None:
    """Commit an ensemble. With `replaces_all`, drop whatever else the store held."""
    dropping: set[str] = set()
    if replaces_all:
        others = set(part_names(writer.location)).difference(manifest.parts)
        dropping = {f"{PARTS}/{name}" for name in others}
        if isinstance(writer.manifest, ResultManifest):
            dropping |= set(writer.manifest.arrays) - {PARTS}
    writer.commit(manifest.changed(versions=current_versions(), first_attempt=None), dropping)
    if manifest.complete and len(manifest.parts) > MOST_LOOSE_PARTS:
        with suppress(HsimError):  # The trees are safe without the cache.
            cache_index(writer.claim, manifest, joined or read_index(writer.location, manifest))


def write_ensemble(
    store: StoreLike, trees: Iterable[Any], *, append: bool = False, overwrite: bool = False
) -> Ensemble:
    """Write trees to an ensemble, one at a time. If any is refused, the store stays as it was.

    Parameters
    ----------
    store
        A path, a URL or a zarr store.
    trees
        Trees or linkages, or a mapping of names to them. One without
        a name is called `tree_<position>`.
    append
        Add them to the trees that are there, if any.
    overwrite
        Replace the store that is there.
    """
    return Ensemble(add_trees(locate(store), trees, append=append, overwrite=overwrite))


def add_trees(
    location: Location,
    trees: Iterable[Any] | Callable[[Ensemble], Iterable[Tree]],
    *,
    append: bool = False,
    overwrite: bool = False,
    repeatable: bool = False,
) -> Catalog:
    """Write trees to an ensemble, and return its catalog.

    With `repeatable`, trees that are there already are passed over, so that a job can run twice.
    `trees` may then be a function, which is shown the trees that are there.
    """
    if append and overwrite:
        raise InputError("`append` and `overwrite` exclude each other: give one of them.")
    inputs = [open_catalog(trees).location] if isinstance(trees, Ensemble) else []
    output = inspect_output(location, ENSEMBLE, overwrite, inputs)
    earlier = output.earlier if isinstance(output.earlier, EnsembleManifest) else None
    earlier = None if output.is_false_start else earlier
    if earlier and not append and not repeatable:
        raise InputError(f"{location} already holds an ensemble. {_HOW_TO_ADD}")
    if earlier:
        refuse_unfinished(location, earlier)
    manifest = earlier or EnsembleManifest()
    joined, existed = read_index(location, manifest), bool(location.children(""))
    catalog = stored_catalog(location, manifest, joined)
    given = trees(Ensemble(catalog)) if repeatable and callable(trees) else trees
    named = _named(given, len(catalog))
    if repeatable:
        named = _new_among(named, catalog, may_add=append or not earlier)
    try:
        with writing(output) as writer:
            if output.current is None:
                # With a root from the start, a store without one is known to be damaged.
                writer.commit(EnsembleManifest(cleared=True))
            part = Part(new_part_name(), CHUNK_ROWS)
            try:
                manifest = _write_part(writer, part, named, catalog, manifest, joined)
                if manifest.trees > len(catalog):
                    replaces_all = overwrite or isinstance(output.current, ResultManifest)
                    commit_trees(writer, manifest, joined, replaces_all)
            except BaseException:
                with suppress(HsimError):
                    if part.name not in getattr(sound_manifest(location, METADATA), "parts", ()):
                        writer.claim.delete_tree(part.path)
                raise
            if not earlier:
                with suppress(HsimError):  # Nothing that is left bears on the new trees.
                    writer.sweep()
                    writer.forget_all()
    except InputError:
        if not existed:
            _leave_no_trace(location)
        raise
    catalog = stored_catalog(location, manifest, joined)
    catalog.warn_of_near_misses()
    return catalog


def _write_part(
    writer: Writer,
    part: Part,
    trees: Iterable[Tree],
    catalog: Catalog,
    manifest: EnsembleManifest,
    joined: JoinedIndex,
) -> EnsembleManifest:
    """Write trees to follow a catalog's, add them to its index, and give the manifest for all."""
    rows, index = PartWriter(StoreWorkspace(writer.claim), part), Index.empty()
    leaves, one_order = catalog.leaf_index(), catalog.has_one_leaf_order
    for tree in trees:
        if tree.name in catalog.positions:
            raise InputError(
                f"{writer.location} already has a tree named {tree.name!r}, with other merges, "
                "lengths or attributes. Give the new one another name or other attributes, or "
                "rename its file."
            )
        _refuse_too_many(len(catalog) + len(index.names))
        known_leaves = len(leaves)
        columns = columns_of(tree, numbers := leaves.add_tree(tree))
        place = rows.add(columns), len(numbers)
        index.add(str(tree.name), attributes_to_store(tree), *place, digest_of(columns))
        one_order = one_order and keeps_order(numbers, known_leaves)
    if not index.names:
        if not len(catalog):
            raise InputError("There are no trees to write.")
        return manifest
    index.new_leaves.extend(leaves.names[len(catalog.leaf_names) :])
    rows.shrink()
    rows.flush()
    counts = {"trees": len(catalog) + len(index.names), "leaves": len(leaves)}
    manifest = finish_part(writer, rows.part, index, manifest)
    joined.add(replace(rows.part, rows=sum(index.sizes)), index)
    return manifest.changed(complete=True, one_leaf_order=one_order, replacement=None, **counts)


def _new_among(trees: Iterable[Tree], catalog: Catalog, may_add: bool) -> Iterator[Tree]:
    """Pass over the trees that the ensemble has. Without `may_add`, it must have just these."""
    location, repeated = catalog.location, []
    stored, leaves = Ensemble(catalog), catalog.leaf_index()
    for tree in trees:
        position = catalog.positions.get(str(tree.name))
        if position is not None and is_stored_at(position, tree, leaves, stored):
            repeated.append(position)
        elif may_add:
            yield tree
        else:
            raise InputError(f"{location} holds other trees: {tree.name!r} is new. {_HOW_TO_ADD}")
    if not may_add and len(repeated) < len(catalog):
        counts = f"{len(catalog):,} trees, not {len(repeated):,}"
        raise InputError(f"{location} holds {counts}. {_HOW_TO_ADD}")
    if repeated:
        # An append is meant to be given the same files again, night after night.
        say = log if may_add else warn
        say(f"Trees that {location} already has were passed over: {len(repeated):,}.")
        if catalog.lost_lengths[repeated].any():
            say(f"{location} has such trees without their lengths. `overwrite=True` adds them.")


def is_stored_at(position: int, tree: Tree, leaves: LeafIndex, stored: Ensemble) -> bool:
    """Tell whether the stored tree at a position came from the same source as this one."""
    catalog = open_catalog(stored)
    old = catalog.tree_attrs[position], catalog.digests[position]
    new = tree.attrs, digest_of(columns_of(tree, leaves.add_tree(tree)))
    if catalog.formats[position] < FORMAT_VERSION or catalog.lost_lengths[position]:
        old, new = (legacy.as_stored_in(FORMAT_VERSION - 1, *facts) for facts in (old, new))
    # A file may have been moved, or been read with more of its folders in its label.
    if {key for key, _ in old[0].items() ^ new[0].items()} - {FILE, UNROOTED[0]}:
        return False
    is_unclear = catalog.formats[position] < legacy.FIRST_WITH_POLYTOMIES
    return old[1] == new[1] or (bool(is_unclear) and legacy.is_reading_of(stored[position], tree))


def _refuse_too_many(trees: int) -> None:
    if trees == MAX_TREES:
        raise InputError(f"An ensemble holds up to {MAX_TREES:,} trees.")


def catalog_in_memory(trees: Iterable[Any]) -> Catalog:
    """Make the catalog that these trees would have in a store, without copying them."""
    held: list[tuple[Tree, Indices]] = []
    leaves, one_order, attrs, digests = LeafIndex(), True, [], []
    for tree in _named(trees, 0):
        _refuse_too_many(len(held))
        known_leaves = len(leaves)
        numbers = leaves.add_tree(tree)
        held.append((tree, numbers))
        attrs.append(attributes_to_store(tree))
        digests.append(digest_of(columns_of(tree, numbers)))
        one_order = one_order and keeps_order(numbers, known_leaves)
    if not held:
        raise InputError("There are no trees.")
    names, sizes = [str(tree.name) for tree, _ in held], [len(numbers) for _, numbers in held]
    selection = TreesInMemory(len(leaves), names, np.array(sizes, np.int64), None, held)
    formats = np.full(len(held), FORMAT_VERSION)
    return Catalog(Unstored(), selection, leaves.names, one_order, attrs, digests, formats)


def _named(trees: Any, first_position: int) -> Iterator[Tree]:
    """Check at once that these are trees, and then give each with a name of its own."""
    if is_store_like(trees) or not isinstance(trees, Iterable):
        raise InputError("trees must be a collection of Trees or linkages; read_trees reads files.")
    if isinstance(trees, Mapping):
        trees = (Tree(source, name=name) for name, source in trees.items())
    seen: dict[str | None, int] = {}

    def named(number: int, source: Any) -> Tree:
        tree = as_tree(source, f"tree_{first_position + number}")
        if seen.setdefault(tree.name, number) != number:
            raise InputError(
                f"Trees {seen[tree.name]} and {number} (counting from 0) are both named "
                f"{tree.name!r}. Each tree needs a name of its own."
            )
        return tree

    return (named(number, source) for number, source in enumerate(trees))


def _leave_no_trace(location: Location) -> None:
    with suppress(HsimError):  # The reason for the refusal matters more.
        for prefix in (PARTS, WORK):
            location.delete_tree(prefix)
        location.delete(METADATA)
    if isinstance(location, Folder):
        with suppress(OSError):
            location.path.rmdir()
