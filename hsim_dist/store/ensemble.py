"""An ensemble as a sequence of Trees, which are read when they are asked for."""

import operator
from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np

from hsim_dist.errors import InputError
from hsim_dist.store.catalog import Catalog
from hsim_dist.store.location import Location, StoreLike, locate
from hsim_dist.store.manifest import EnsembleManifest
from hsim_dist.store.root import read_manifest, refuse_unfinished
from hsim_dist.store.selection import ChunkReader, Selection
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.tree import POSITIONAL_LEAVES, PickedLeaves, Tree, is_marked, trusted_tree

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
