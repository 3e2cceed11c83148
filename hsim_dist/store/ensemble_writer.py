"""Adding trees to an ensemble, all or nothing: a new part is written, then the root names it."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from hsim_dist.errors import HsimError, InputError, warn
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.claim import claimed
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.location import Folder, Location, StoreLike, is_store_like, locate
from hsim_dist.store.manifest import ENSEMBLE, EnsembleManifest, ResultManifest, current_versions
from hsim_dist.store.metadata import METADATA
from hsim_dist.store.output import inspect_output
from hsim_dist.store.part_layout import PARTS, Entry, Part, finished_parts, keeps_order
from hsim_dist.store.parts import RowWriter, columns_of, digest_of, finish_part
from hsim_dist.store.records import WORK, receipts_in
from hsim_dist.store.root import DamagedRootError, find_manifest, refuse_unfinished, spare_manifest
from hsim_dist.store.twins import is_twin
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.tree import Tree, added_merges, as_tree, checked_attributes, describe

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
