"""Reading trees from files: which files, which trees of each, and with which names and leaves."""

import glob
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import (
    FilePath,
    existing_file,
    listed,
    natural_order,
    reading,
    stem_of,
    suffix_of,
)
from hsim_dist.formats.readers.choice import FORMATS, NEWICK_FAMILY, count_in, format_of, found_in
from hsim_dist.formats.readers.found import Found, named
from hsim_dist.formats.tree_options import ImportOptions, TreeFileOptions
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.ensemble_writer import add_trees, is_reading_of
from hsim_dist.store.location import StoreLike, locate
from hsim_dist.store.root import SPARE_ROOT
from hsim_dist.trees.leaves import Speller
from hsim_dist.trees.tree import (
    FILE,
    POSITIONAL_LEAVES,
    Attribute,
    PickedLeaves,
    Tree,
    checked_attributes,
    is_marked,
    leaf_name,
    tree_with_polytomies,
    trusted_tree,
)

TREE_SUFFIXES = {
    ".npy", ".npz", ".mat", ".rds", ".rdata", ".rda", ".csv", ".tsv", ".txt", ".dat", ".nwk",
    ".newick", ".nw", ".tre", ".tree", ".trees", ".treefile", ".nex", ".nexus", ".nxs", ".t",
}  # fmt: skip


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup", SPARE_ROOT))


def tree_sources(paths: Iterable[FilePath], leaves_file: Path | None) -> list[Path]:
    """Every file or store, in the order given, and in natural order within a folder or pattern."""
    sources = []
    for given in paths:
        path = Path(given).expanduser()
        matches = [path] if path.exists() else _without(leaves_file, _matching(path))
        for match in matches:
            if match.is_dir() and not is_zarr(match):
                sources += _in_folder(match, leaves_file)
            else:
                sources.append(match)
    if not sources:
        raise InputError("No files of trees were given.")
    return [source if source.is_dir() else existing_file(source) for source in sources]


def _matching(pattern: Path) -> list[Path]:
    if not any(sign in str(pattern) for sign in "*?["):
        raise InputError(f"There is no file {pattern}.")
    # A job file's folder is put before its patterns, and may have brackets in its own name.
    folder = next(parent for parent in (*pattern.parents, Path()) if parent.is_dir())
    found = glob.glob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    if not found:
        raise InputError(f"No file matches {pattern}.")
    return [folder / name for name in sorted(found, key=natural_order)]


def _in_folder(folder: Path, leaves_file: Path | None) -> list[Path]:
    visible = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    trees, others = [], []
    for entry in _without(leaves_file, sorted(visible, key=lambda e: natural_order(e.name))):
        if is_zarr(entry) if entry.is_dir() else suffix_of(entry) in TREE_SUFFIXES:
            trees.append(entry)
        else:
            others.append(entry.name)
    if not trees:
        raise InputError(
            f"The folder {folder} holds no file with a suffix of trees, such as .npy or .nwk. "
            "For other suffixes or for folders within it, give a pattern such as '**/*.out'."
        )
    if others:
        warn(f"{folder}: left out folders, and files without a suffix of trees: {listed(others)}.")
    return trees


def _without(file: Path | None, paths: list[Path]) -> list[Path]:
    return [p for p in paths if file is None or p.name != file.name or not p.samefile(file)]


# A name of its own for each tree that is read, and the same name each time that it is read.
#
# Samplers give the trees of every run the same names. A name that is taken gets in front of it what
# sets the new tree apart: its file, and any attributes that the user gave, as in `run2.t:gen.0`.


def file_labels(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's name, with as many of its folders as it takes to tell it from the others."""
    parts = {path: path.absolute().parts for path in paths}
    labels: dict[Path, str] = {}
    depth = 0
    while parts:
        depth += 1
        times = Counter(whole[-depth:] for whole in set(parts.values()))
        for path in [path for path, whole in parts.items() if times[whole[-depth:]] == 1]:
            labels[path] = Path(*parts.pop(path)[-depth:]).as_posix()
    return labels


@dataclass
class Source:
    """A file that is being read, and what its trees so far have shown."""

    path: Path
    # Its trees' attribute `file`: that of its stored trees, once one has been met.
    label: Attribute
    # Once one of its trees has this in front of its name, so have all the new ones.
    prefix: str = ""
    has_stored_trees: bool = False
    has_unlabelled_trees: bool = False
    has_new_trees: bool = False


class TreeNames:
    """`stored` is the ensemble that the trees are to join, and `attrs` what the user gave them."""

    def __init__(self, stored: Ensemble | None, attrs: Mapping[str, Attribute]) -> None:
        self._stored, self._attrs = stored, attrs
        self._positions = {} if stored is None else open_catalog(stored).positions
        self._origins: dict[str, tuple[Path, int]] = {}
        # The stored trees that were renamed, by their file's name and their own.
        self._renamed: dict[tuple[str, str], list[str]] = {}
        for name in self._positions:
            if ":" in name:
                key = _base(self._attrs_of(name).get(FILE)), name.partition(":")[2]
                self._renamed.setdefault(key, []).append(name)

    def settle(self, tree: Tree, source: Source, position: int, notes_file: bool) -> None:
        """Give a tree its name, the user's attributes and, with `notes_file`, its file."""
        marks = dict(self._attrs)
        if notes_file:
            marks.setdefault(FILE, source.label)
        tree.attrs.update(marks)
        own = str(tree.name)
        name = self._stored_name(tree, own, source.path, marks)
        if name is None and position == 0:
            # While it was the only tree in its file, it was named after the file.
            name = self._stored_name(tree, stem_of(source.path), source.path, marks)
            name = name if name and self._is_stored_as(name, tree) else None
        if name is None:
            name, source.has_new_trees = self._new_name(own, source, marks), True
        else:
            label = self._attrs_of(name).get(FILE)
            source.has_stored_trees = True
            source.has_unlabelled_trees |= notes_file and label is None
            source.label = source.label if label is None else label
            source.prefix = name.removesuffix(own) if name.endswith(f":{own}") else source.prefix
        if name in self._origins:
            first, first_position = self._origins[name]
            raise InputError(
                f"Two trees are named {name!r}: tree {first_position + 1} of {first} and "
                f"tree {position + 1} of {source.path}. Rename one of them, or its file."
            )
        self._origins[name], tree.name = (source.path, position), name

    def _stored_name(
        self, tree: Tree, own: str, path: Path, marks: Mapping[str, Attribute]
    ) -> str | None:
        """The name that an earlier import of the same file gave to the tree."""
        if not self._positions:
            return None
        for name in (*self._renamed.get((_base(tree.attrs.get(FILE)), own), ()), own):
            if name not in self._positions or name in self._origins:
                continue
            attrs = self._attrs_of(name)
            unlike = [key for key in marks if attrs.get(key) != marks[key]]
            if not marks and name != own:
                continue
            if any(key in attrs and not _may_be(key, attrs[key], marks[key]) for key in unlike):
                continue
            # Release 0.1 noted no file, but it named most trees after theirs.
            is_named_so = unlike == [FILE] and FILE not in attrs and own.startswith(stem_of(path))
            if not unlike or is_named_so or self._is_stored_as(name, tree):
                return name
        return None

    def _new_name(self, own: str, source: Source, marks: Mapping[str, Attribute]) -> str:
        if own in self._origins:
            if FILE not in marks or self._origins[own][0].samefile(source.path):
                return own  # which is refused
            # The files of one command have the same attributes, but for their own names.
            source.prefix = source.prefix or _prefix([marks[FILE]])
        elif own in self._positions and not source.prefix:
            source.prefix = _prefix(marks.values())
            warn(
                f"The ensemble has another {own!r}, so the trees of {source.path} are named like "
                f"{source.prefix + own!r}."
            )
        return source.prefix + own

    def _is_stored_as(self, name: str, tree: Tree) -> bool:
        return self._stored is not None and is_reading_of(self._stored[name], tree)

    def _attrs_of(self, name: str) -> dict[str, Attribute]:
        assert self._stored is not None
        return open_catalog(self._stored).attrs_of(self._positions[name])


def _prefix(values: Iterable[Attribute]) -> str:
    return "-".join(map(str, values)).replace(":", "_") + ":"


def _may_be(key: str, stored: Attribute, new: Attribute) -> bool:
    """Whether two labels may stand for one file: with more of its folders, or since compressed."""
    shorter, longer = sorted((f"/{label}".removesuffix(".gz") for label in (stored, new)), key=len)
    return key == FILE and longer.endswith(shorter)


def _base(label: Attribute | None) -> str:
    return PurePosixPath(str(label or "")).name.removesuffix(".gz")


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
            from hsim_dist.formats.labels import read_leaves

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


def import_trees(files: Sequence[str], store: StoreLike, options: ImportOptions) -> Catalog:
    """It can be run again: the trees that the ensemble has are passed over."""
    location = locate(store)
    if inside := [source for source in map(locate, files) if location.holds(source)]:
        raise InputError(f"The output {location} overlaps the input {inside[0]}. Choose another.")
    trees = TreeFiles(files, options.leaves, options, options.attrs).trees
    return add_trees(
        location, trees, append=options.append, overwrite=options.overwrite, repeatable=True
    )
