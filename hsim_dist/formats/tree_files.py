"""Reading trees from files: which trees of each, and with which names, leaves and attributes."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import FilePath, existing_file, reading, stem_of
from hsim_dist.formats.readers.choice import FORMATS, NEWICK_FAMILY, count_in, format_of, found_in
from hsim_dist.formats.readers.found import Found, named
from hsim_dist.formats.tree_names import Source, TreeNames, file_labels
from hsim_dist.formats.tree_options import TreeFileOptions
from hsim_dist.formats.tree_paths import tree_sources
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.ensemble import Ensemble, open_catalog
from hsim_dist.trees.spellings import Speller
from hsim_dist.trees.tree import (
    POSITIONAL_LEAVES,
    PickedLeaves,
    Tree,
    checked_attributes,
    is_marked,
    leaf_name,
    tree_with_polytomies,
    trusted_tree,
)

Leaves = FilePath | Iterable[Any] | None


def read_trees(
    path: FilePath | Iterable[FilePath],
    *,
    leaves: Leaves = None,
    burn_in: float = 0,
    thin: int = 1,
    loose_names: bool = False,
) -> list[Tree]:
    """Read the trees in a file, a folder, a store, or the files that match a pattern.

    Parameters
    ----------
    path
        Linkages as .npy, .npz, zarr, .mat or text; R's `hclust` objects as .rds or .RData;
        Newick, NEXUS, or a trace of RevBayes. A list of such paths is read in order.
    leaves
        Leaf names, or a file of them, for the trees that come without.
    burn_in
        How many trees to leave out at the start of each file. Below 1 it is a share of the
        file's trees, rounded down.
    thin
        Keep one tree in this many from each file, starting with the first after the burn-in.
    loose_names
        Match leaf names that differ only by underscore and space, or by case. Each takes its
        spelling in `leaves`, or else its first in the files.
    """
    options = TreeFileOptions.checked(
        {"burn_in": burn_in, "thin": thin, "loose_names": loose_names}
    )
    paths = [path] if isinstance(path, str | PathLike) else path
    return list(TreeFiles(paths, leaves, options).trees())


class TreeFiles:
    """Files of trees, and how to read them. The paths are checked at once."""

    def __init__(
        self,
        paths: Iterable[FilePath],
        leaves: Leaves,
        options: TreeFileOptions,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        leaves_file = existing_file(leaves) if isinstance(leaves, str | PathLike) else None
        self._sources = tree_sources(paths, leaves_file)
        if isinstance(leaves, str | PathLike):
            from hsim_dist.formats.leaf_files import read_leaves

            leaves = read_leaves(existing_file(leaves))
        self._leaves = None if leaves is None else tuple(leaves)
        self._options, self._attrs = options, checked_attributes(attrs or {}, "The import")

    def trees(self, stored: Ensemble | None = None) -> Iterator[Tree]:
        """One at a time, each with a name that no other has, here or among the `stored` trees."""
        names, labels, speller = TreeNames(stored, self._attrs), file_labels(self._sources), None
        if self._options.loose_names:
            known = [] if stored is None else open_catalog(stored).leaf_names
            speller = Speller([*known, *map(leaf_name, self._leaves or ())])
        count, were_leaves_used = 0, speller is not None
        for path in self._sources:
            with reading(path, "trees", FORMATS):
                format = format_of(path)
            source = Source(path, labels[path])
            for position, found in self._kept(path, format):
                if (count := count + 1) > MAX_TREES:
                    raise InputError(f"{path} brings the trees to over {MAX_TREES:,}, the limit.")
                were_leaves_used |= found.leaves is None
                tree = self._tree(found, path)
                if speller and tree.leaves and not is_marked(tree.attrs, POSITIONAL_LEAVES):
                    tree = Tree(tree, speller.respelled(tree.leaves))
                # This product's own exports bring their names and their files with them.
                notes_file = format in NEWICK_FAMILY and not found.is_name_chosen
                names.settle(tree, source, position, notes_file)
                yield tree
            if source.has_stored_trees and source.has_new_trees:
                self._warn_of_growth(source)
        if self._leaves is not None and not were_leaves_used:
            warn("The given leaf names were not used: every tree came with its own.")

    def _warn_of_growth(self, source: Source) -> None:
        afresh = "Import all the files again with --overwrite"
        if 0 < self._options.burn_in < 1:
            warn(
                f"{source.path} has grown, and with it a burn_in that is a share, so the ensemble "
                f"keeps trees that a fresh import would leave out. {afresh}, or give burn_in as a "
                "number of trees."
            )
        if source.has_unlabelled_trees:
            warn(
                f"Release 0.1 stored the first trees of {source.path} without the attribute file, "
                f"so a report takes them for another run than the new ones. {afresh}."
            )

    def _kept(self, path: Path, format: str) -> Iterator[tuple[int, Found]]:
        """The trees that burn-in and thinning leave, with their positions in the file."""
        burn_in, count = self._options.burn_in, 0
        stem = stem_of(path.resolve() if path.is_dir() else path)
        with reading(path, "trees", FORMATS):
            # As a float, 0.29 of 100 trees would be rounded down to 28.
            first = int(
                Fraction(str(burn_in)) * count_in(path, format) if 0 < burn_in < 1 else burn_in
            )
            for position, found in enumerate(named(found_in(path, format), stem)):
                count += 1
                if position >= first and (position - first) % self._options.thin == 0:
                    yield position, found
        if not count:
            raise InputError(f"{path} holds no trees.")
        if count <= first:
            raise InputError(
                f"A burn_in of {first:,} leaves none of the {count:,} trees in {path}."
            )

    def _tree(self, found: Found, path: Path) -> Tree:
        if isinstance(found.leaves, PickedLeaves):
            return trusted_tree(
                found.merges, found.added, found.leaves, found.name, {**found.attrs}
            )
        described = self._leaves if found.leaves is None else found.leaves, found.name, found.attrs
        try:
            if found.added is None:
                return Tree(found.merges, *described)
            return tree_with_polytomies(found.merges, found.added, *described)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
