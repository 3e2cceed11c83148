"""Adding trees to an ensemble, all or nothing: a new part is written, then the root names it."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from hsim_dist.arrays import Indices
from hsim_dist.errors import HsimError, InputError, warn
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.claim import claimed
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.location import Folder, Location, StoreLike, is_store_like, locate
from hsim_dist.store.parts import PARTS, Entry, Part, RowWriter, columns_of, digest_of, finish_part
from hsim_dist.store.records import WORK
from hsim_dist.store.root import (
    ENSEMBLE,
    Root,
    find_root,
    inspect_output,
    new_root,
    refuse_unfinished,
)
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.tree import Tree, as_tree, checked_attributes, describe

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
    trees: Iterable[Any],
    *,
    append: bool = False,
    overwrite: bool = False,
    repeatable: bool = False,
) -> Catalog:
    """With `repeatable`, trees that are there already are passed over, so a job can run twice."""
    if append and overwrite:
        raise InputError("append and overwrite exclude each other: give one of them.")
    if isinstance(trees, Tree) or is_store_like(trees) or not isinstance(trees, Iterable):
        raise InputError("trees must be a collection of Trees or linkages; read_trees reads files.")
    inputs = [open_catalog(trees).location] if isinstance(trees, Ensemble) else []
    root = inspect_output(location, ENSEMBLE, overwrite, inputs)
    if root and not append and not repeatable:
        raise InputError(f"{location} already holds an ensemble. {_HOW_TO_ADD}")
    if root:
        refuse_unfinished(location, root)
    before, existed = find_root(location), bool(location.children(""))
    try:
        with claimed(location) as claim:
            workspace = Workspace(claim)
            workspace.confirm_unchanged(before)
            try:
                _write(workspace, root, trees, append or not root, repeatable)
            finally:
                with suppress(HsimError):
                    remove_unlisted_parts(workspace)
    except InputError:
        if not existed:
            _leave_no_trace(location)
        raise
    return open_catalog(location)


def ensemble_root(parts: Sequence[Part], trees: int, leaves: int, **more: Any) -> Root:
    listed = [asdict(part) for part in parts]
    return new_root(ENSEMBLE, arrays=[PARTS], parts=listed, trees=trees, leaves=leaves, **more)


def remove_unlisted_parts(workspace: Workspace) -> None:
    """Those of a write that failed or was killed, and those that were overwritten."""
    root = find_root(workspace.location) or {}
    listed = {part["name"] for part in root.get("parts", [])}
    listed |= {job["part"]["name"] for job in root.get("builds", [])}
    for name in workspace.location.children(PARTS):
        if name not in listed and "." not in name:
            workspace.claim.delete_tree(f"{PARTS}/{name}")


def _write(
    workspace: Workspace, root: Root | None, trees: Iterable[Any], may_add: bool, repeatable: bool
) -> None:
    location = workspace.location
    catalog, part = Catalog(location, root), Part(uuid.uuid4().hex[:12], CHUNK_ROWS)
    leaves, writer = catalog.leaf_index(), RowWriter(workspace, part)
    stored = {entry.name: entry for entry in catalog.entries}
    entries: list[Entry] = []
    repeated, one_order = 0, catalog.has_one_leaf_order
    for tree in _named(trees, len(stored)):
        name, attrs = str(tree.name), checked_attributes(tree.attrs, describe(tree))
        known_leaves = len(leaves)
        columns = columns_of(tree.linkage, leaves.add_tree(tree))
        digest, twin = digest_of(columns), stored.get(name)
        if repeatable and twin and (twin.digest, twin.attrs) == (digest, attrs):
            repeated += 1
        elif not may_add:
            raise InputError(f"{location} holds other trees: {name!r} is new to it. {_HOW_TO_ADD}")
        elif twin:
            raise InputError(
                f"{location} already has a tree named {name!r}. Give the new one another name."
            )
        elif len(stored) + len(entries) == MAX_TREES:
            raise InputError(f"An ensemble holds up to {MAX_TREES:,} trees.")
        else:
            entries.append(Entry(name, attrs, writer.add(columns), len(columns[0]), digest))
            one_order = one_order and _keeps_order(columns[2], known_leaves)
    if not may_add and repeated < len(stored):
        raise InputError(f"{location} holds {len(stored):,} trees, not {repeated:,}. {_HOW_TO_ADD}")
    if repeated:
        warn(f"Trees that {location} already has were passed over: {repeated:,}.")
    if not entries:
        if not root:
            raise InputError("There are no trees to write.")
        return
    writer.flush()
    part = finish_part(workspace, part, entries, leaves.names[len(catalog.leaf_names) :])
    replaced = None if root else find_root(location)
    if replaced and replaced["kind"] != ENSEMBLE:
        workspace.clear()
    built = {
        key: root[key] for key in ("options", "inputs", "layout", "builds") if root and key in root
    }
    count = len(stored) + len(entries)
    workspace.write_root(
        ensemble_root(
            [*catalog.parts, part],
            count,
            len(leaves),
            complete=True,
            one_leaf_order=one_order,
            **built,
        )
    )
    if replaced:
        workspace.forget_receipts()


def _keeps_order(numbers: Indices, known_leaves: int) -> bool:
    """Whether a tree lists its leaves as the first tree does, and brings no others."""
    ascends = bool((numbers[1:] > numbers[:-1]).all())
    return known_leaves == 0 or (ascends and int(numbers[-1]) < known_leaves)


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
    for prefix in (PARTS, WORK):
        location.delete_tree(prefix)
    if isinstance(location, Folder):
        with suppress(OSError):
            location.path.rmdir()
