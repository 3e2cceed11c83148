"""Adding trees to an ensemble, all or nothing: a new part is written, and then the root."""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices
from hsim_dist.errors import HsimError, InputError, warn
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.chunks import METADATA, WORK, Draft, group_document, receipts_in
from hsim_dist.store.claim import claimed
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.location import Folder, Location, StoreLike, is_store_like, locate
from hsim_dist.store.manifest import ENSEMBLE, EnsembleManifest, ResultManifest, current_versions
from hsim_dist.store.parts import PARTS, Entry, Part, Rows, finished_parts, keeps_order
from hsim_dist.store.root import DamagedRootError, find_manifest, refuse_unfinished, spare_manifest
from hsim_dist.store.workspace import Workspace, inspect_output
from hsim_dist.trees.tree import (
    FILE,
    UNROOTED,
    Attribute,
    Tree,
    added_merges,
    as_tree,
    checked_attributes,
    describe,
)


def columns_of(linkage: Floats, leaves: Indices, added: Flags | None = None) -> list[NDArray[Any]]:
    """A tree's rows. A binary tree has no column `added`, and so the digest of format 1."""
    merges, heights = np.zeros((len(leaves), 2), np.uint32), np.zeros(len(leaves))
    merges[:-1], heights[:-1] = linkage[:, :2], linkage[:, 2]
    if added is None or not np.count_nonzero(added):
        return [merges, heights, leaves]
    return [merges, heights, leaves, np.append(added, False)]


def digest_of(columns: Sequence[NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for column in columns:
        digest.update(column.tobytes())
    return digest.hexdigest()[:32]


class RowWriter:
    """Writes trees one after another, from the start of a chunk on."""

    def __init__(self, workspace: Workspace, part: Part, first_chunk: int = 0) -> None:
        self._workspace, self._part = workspace, part
        self._chunk = self._blank_chunk()
        self.rows = first_chunk * part.chunk_rows

    def add(self, columns: Sequence[NDArray[Any]]) -> int:
        """Returns the row at which the tree starts."""
        start, size, chunk_rows = self.rows, len(columns[0]), self._part.chunk_rows
        while (taken := self.rows - start) < size:
            filled = self.rows % chunk_rows
            count = min(size - taken, chunk_rows - filled)
            blocks: Sequence[NDArray[Any]] = self._chunk
            for block, column in zip(blocks, columns, strict=False):
                block[filled : filled + count] = column[taken : taken + count]
            self.rows += count
            if filled + count == chunk_rows:
                self._write_chunk()
        return start

    def flush(self) -> None:
        if self.rows % self._part.chunk_rows:
            self._write_chunk()

    def _blank_chunk(self) -> Rows:
        rows = self._part.chunk_rows
        merges, leaves = np.zeros((rows, 2), np.uint32), np.zeros(rows, np.uint32)
        return Rows(merges, np.zeros(rows), leaves, np.zeros(rows, bool))

    def _write_chunk(self) -> None:
        chunk = (self.rows - 1) // self._part.chunk_rows
        for array, block in zip(self._part.columns, self._part.blocks_of(self._chunk), strict=True):
            self._workspace.write(array, (chunk, 0)[: block.ndim], block)
        self._chunk = self._blank_chunk()


def finish_part(
    workspace: Workspace, part: Part, entries: Sequence[Entry], new_leaves: Sequence[str]
) -> Part:
    """Write the index and the metadata. The part counts only once the root lists it."""
    index = {"trees": entries, "new_leaves": new_leaves}
    part = replace(part, rows=entries[-1].start + entries[-1].size)
    if not part.is_packed:
        text = json.dumps(index).encode()
        part = replace(part, index_bytes=len(text))
        workspace.write(part.index, [0], np.frombuffer(text, np.uint8))
    draft = Draft()
    for array in part.arrays:
        array.confirm_whole(workspace.location)
        draft.declare(array)
    documents = dict(draft.new_values())
    if part.is_packed:
        # zarr would put each field of the index on a line of its own.
        key = f"{part.path}/{METADATA}"
        documents[key] = json.dumps(json.loads(documents[key]) | {"attributes": index}).encode()
        part = replace(part, index_checksum=google_crc32c.value(documents[key]))
    # The index's metadata says that the part is finished, so it goes last.
    for key in sorted(documents, key=lambda key: key.startswith(part.index.name)):
        workspace.claim.put(key, documents[key])
    workspace.claim.put(f"{PARTS}/{METADATA}", group_document({}))
    return part


# What a reader notes of a tree's file. Release 0.1 noted neither.
FILE_ATTRIBUTES = (FILE, UNROOTED[0])


def is_twin(ensemble: Ensemble, position: int, tree: Tree, digest: str) -> bool:
    """`digest` is the tree's, on the ensemble's numbering of the leaves."""
    catalog = open_catalog(ensemble)
    if _own(catalog.attrs_of(position)) != _own(tree.attrs):
        return False
    if catalog.digests[position] == digest:
        return True
    return bool(catalog.lacks_polytomies[position]) and is_reading_of(ensemble[position], tree)


def is_reading_of(stored: Tree, tree: Tree) -> bool:
    """Whether `stored` is `tree`, or is what release 0.1 made of the same Newick text.

    That release took tied merges in the order of the file, so only the true clades must agree.
    """
    if stored.leaves != tree.leaves or stored.linkage.shape != tree.linkage.shape:
        return False
    if np.array_equal(stored.linkage, tree.linkage):
        return True
    return FILE in tree.attrs and _runs(tree) <= _runs(stored)


def _runs(tree: Tree) -> set[tuple[int, int, float, float]]:
    """Each clade's first leaf, last leaf, height and size. In Newick, its leaves are a run."""
    first = list(range(len(tree.linkage) + 1))
    last, runs = first.copy(), set()
    rows = zip(tree.linkage.tolist(), added_merges(tree).tolist(), strict=True)
    for (left, right, height, size), is_added in rows:
        first.append(min(first[int(left)], first[int(right)]))
        last.append(max(last[int(left)], last[int(right)]))
        if not is_added:
            runs.add((first[-1], last[-1], height, size))
    return runs


def _own(attrs: dict[str, Attribute]) -> dict[str, Attribute]:
    return {key: value for key, value in attrs.items() if key not in FILE_ATTRIBUTES}


CHUNK_ROWS = 2**17

_HOW_TO_ADD = "Add to it with append, replace it with overwrite, or choose another output."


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
    """With `repeatable`, trees that are there already are passed over, so a job can run twice.

    `trees` may then be a function, which is shown the trees that are there.
    """
    if append and overwrite:
        raise InputError("append and overwrite exclude each other: give one of them.")
    if is_store_like(trees) or not (
        isinstance(trees, Iterable) or (repeatable and callable(trees))
    ):
        raise InputError("trees must be a collection of Trees or linkages; read_trees reads files.")
    inputs = [open_catalog(trees).location] if isinstance(trees, Ensemble) else []
    output = inspect_output(location, ENSEMBLE, overwrite, inputs)
    earlier: EnsembleManifest | None = output.earlier
    if earlier and not append and not repeatable:
        raise InputError(f"{location} already holds an ensemble. {_HOW_TO_ADD}")
    if earlier:
        refuse_unfinished(location, earlier)
    manifest = earlier or EnsembleManifest()
    catalog, existed = Catalog(location, manifest), bool(location.children(""))
    if not isinstance(trees, Iterable):
        trees = trees(Ensemble(catalog))
    try:
        with claimed(location) as claim:
            workspace = Workspace(claim)
            workspace.confirm_unchanged(output.root)
            # A damaged root may omit finished parts, so only a write that succeeds removes any.
            kept = finished_parts(location)
            if output.root is None and not kept:
                # With a root from the start, a store without one is known to be damaged.
                workspace.commit(EnsembleManifest(cleared=True))
            try:
                _write(workspace, manifest, catalog, trees, append or not earlier, repeatable)
                kept = []
            finally:
                with suppress(HsimError):
                    remove_unlisted_parts(workspace, kept)
    except InputError:
        if not existed:
            _leave_no_trace(location)
        raise
    catalog = open_catalog(location)
    catalog.warn_of_near_misses()
    return catalog


def remove_unlisted_parts(workspace: Workspace, kept: Iterable[str] = ()) -> None:
    """Those of a write that failed or was killed, and those that were overwritten."""
    manifest, listed = find_manifest(workspace.location), set(kept)
    if isinstance(manifest, EnsembleManifest):
        listed |= {part.name for part in manifest.parts} | manifest.built_parts
    for name in workspace.location.children(PARTS):
        if name not in listed and "." not in name:
            workspace.claim.delete_tree(f"{PARTS}/{name}")


def _write(
    workspace: Workspace,
    manifest: EnsembleManifest,
    catalog: Catalog,
    trees: Iterable[Any],
    may_add: bool,
    repeatable: bool,
) -> None:
    location, name = workspace.location, uuid.uuid4().hex[:12]
    part = Part(name, CHUNK_ROWS, records_polytomies=True, is_packed=bool(manifest.parts))
    leaves, writer = catalog.leaf_index(), RowWriter(workspace, part)
    stored, ensemble = catalog.positions, Ensemble(catalog)
    entries: list[Entry] = []
    repeated, one_order = 0, catalog.has_one_leaf_order
    for tree in _named(trees, len(stored)):
        name, attrs = str(tree.name), checked_attributes(tree.attrs, describe(tree))
        known_leaves = len(leaves)
        columns = columns_of(tree.linkage, leaves.add_tree(tree), added_merges(tree))
        digest, twin = digest_of(columns), stored.get(name)
        if repeatable and twin is not None and is_twin(ensemble, twin, tree, digest):
            repeated += 1
        elif not may_add:
            raise InputError(f"{location} holds other trees: {name!r} is new to it. {_HOW_TO_ADD}")
        elif twin is not None:
            raise InputError(
                f"{location} already has a tree named {name!r}, with other merges or attributes. "
                "Give the new one another name or other attributes, or rename its file."
            )
        elif len(stored) + len(entries) == MAX_TREES:
            raise InputError(f"An ensemble holds up to {MAX_TREES:,} trees.")
        else:
            entries.append(Entry(name, attrs, writer.add(columns), len(columns[0]), digest))
            one_order = one_order and keeps_order(columns[2], known_leaves)
    if not may_add and repeated < len(stored):
        raise InputError(f"{location} holds {len(stored):,} trees, not {repeated:,}. {_HOW_TO_ADD}")
    if repeated:
        warn(f"Trees that {location} already has were passed over: {repeated:,}.")
    if not entries:
        if not stored:
            raise InputError("There are no trees to write.")
        return
    writer.flush()
    part = finish_part(workspace, part, entries, leaves.names[len(catalog.leaf_names) :])
    is_new = not manifest.parts
    if is_new and _holds_a_result(location):
        workspace.clear()
    workspace.commit(
        manifest.changed(
            complete=True,
            versions=current_versions(),
            parts=[*manifest.parts, part],
            trees=len(stored) + len(entries),
            leaves=len(leaves),
            one_leaf_order=one_order,
        )
    )
    if is_new and receipts_in(location):
        workspace.forget_receipts()


def _holds_a_result(location: Location) -> bool:
    try:
        return isinstance(find_manifest(location), ResultManifest)
    except DamagedRootError:
        return isinstance(spare_manifest(location), ResultManifest)


def _named(trees: Iterable[Any], first_position: int) -> Iterator[Tree]:
    seen: dict[str | None, int] = {}
    if isinstance(trees, Mapping):
        trees = (Tree(source, name=name) for name, source in trees.items())
    for number, source in enumerate(trees):
        tree = as_tree(source, f"tree_{first_position + number}")
        if seen.setdefault(tree.name, number) != number:
            raise InputError(
                f"Trees {seen[tree.name]} and {number} (counting from 0) are both named "
                f"{tree.name!r}. Each tree needs a name of its own."
            )
        yield tree


def _leave_no_trace(location: Location) -> None:
    with suppress(HsimError):  # the reason for the refusal matters more
        for prefix in (PARTS, WORK):
            location.delete_tree(prefix)
        location.delete(METADATA)
    if isinstance(location, Folder):
        with suppress(OSError):
            location.path.rmdir()
