"""Reading trees from files: which files, which trees of each, and with which names and leaves.

Each reader is imported when it is chosen, since its library loads slowly.
"""

import glob
import warnings
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hsim_dist.errors import HsimError, HsimWarning, InputError, warn
from hsim_dist.formats.files import (
    NOT_A_LINKAGE,
    FilePath,
    existing_file,
    listed,
    natural_order,
    open_text,
    reading,
    stem_of,
    suffix_of,
)
from hsim_dist.formats.options import ImportOptions
from hsim_dist.formats.tree_names import Found, TreeNames, file_labels, named_by_stem
from hsim_dist.limits import MAX_TREES
from hsim_dist.store.ensemble import Catalog, Ensemble, open_catalog
from hsim_dist.store.ensemble_writer import add_trees, is_stored_at
from hsim_dist.store.location import StoreLike, locate
from hsim_dist.store.root import SPARE_ROOT, find_manifest
from hsim_dist.trees.leaves import LeafIndex, Speller
from hsim_dist.trees.tree import POSITIONAL_LEAVES, WEIGHT, Tree, is_marked, leaf_count, leaf_name

if TYPE_CHECKING:
    from hsim_dist.formats.readers.newick import LeafNumbering

Leaves = FilePath | Iterable[Any] | None

_FORMATS = "Trees are read from .npy, .npz, zarr, .rds, .RData, .mat, Newick, NEXUS and text."
_R_SUFFIXES = {".rds", ".rdata", ".rda"}
_BINARY_SUFFIXES = {".npy", ".npz", ".mat", *_R_SUFFIXES}
_NEWICK_SUFFIXES = {".nwk", ".newick", ".tre", ".tree"}
# A folder gives its files with these suffixes.
_TREE_SUFFIXES = {
    *_BINARY_SUFFIXES, *_NEWICK_SUFFIXES, ".csv", ".tsv", ".txt", ".dat", ".nw", ".trees",
    ".treefile", ".nex", ".nexus", ".nxs", ".t",
}  # fmt: skip
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".h5ad"}
# A file that may be skipped is held back until it is known to be good, up to this many leaves in
# all. A larger one is read twice.
_LEAVES_HELD_BACK = 2**21


def read_trees(
    path: Any,
    *,
    leaves: Leaves = None,
    burn_in: float = 0,
    thin: int = 1,
    loose_names: bool = False,
    partitions: str | Iterable[str] | None = None,
    ranks: str | Iterable[str] | None = None,
    id_column: str | None = None,
) -> list[Tree]:
    """Read the trees in a file, a folder, a store, or the files that match a pattern.

    Parameters
    ----------
    path
        Linkages as .npy, .npz, zarr, .mat or text; R's `hclust` objects as .rds or .RData;
        Newick, NEXUS, or a trace of RevBayes. A list of such paths is read in order. With
        `partitions` or `ranks` it is a table: a file, a DataFrame, or AnnData, whose obs is read.
    leaves
        Leaf names, or a file of them, for the trees that come without.
    burn_in
        How many trees to leave out at the start of each file. Below 1 it is a share of the
        file's trees, rounded down.
    thin
        Keep one tree in this many from each file, starting with the first after the burn-in.
    loose_names
        Match leaf names that differ only by underscore and space, by case, or by R's renaming.
        Each takes its spelling in `leaves`, or else its first in the files.
    partitions
        The table's columns of cluster labels, one tree for each: their names, or patterns such as
        "leiden*". The pattern "leiden_{resolution}_{seed}" also gives the trees those attributes.
    ranks
        The table's columns that make one tree, from coarse to fine, such as ["family", "genus"].
    id_column
        The table's column that names the leaves. By default it is the index, or else a column of
        distinct names.
    """
    given = {"burn_in": burn_in, "thin": thin, "loose_names": loose_names}
    columns = {"partitions": partitions, "ranks": ranks, "id_column": id_column}
    options = ImportOptions.checked(given | columns)
    is_one = isinstance(path, str | PathLike) or len(getattr(path, "shape", ())) == 2
    return list(_TreeFiles([path] if is_one else list(path), leaves, options).trees(None))


def import_trees(files: Sequence[str], store: StoreLike, options: ImportOptions) -> Catalog | None:
    """Import files into an ensemble, passing over the trees that it has.

    Gives None if there is nothing to append, and no ensemble yet.
    """
    location = locate(store)
    if inside := [source for source in map(locate, files) if location.holds(source)]:
        raise InputError(f"The output {location} overlaps the input {inside[0]}. Choose another.")
    found = _TreeFiles(files, options.leaves, options)
    if not found.paths and not options.overwrite:
        return open_catalog(location) if find_manifest(location) else None
    return add_trees(
        location, found.trees, append=options.append, overwrite=options.overwrite, repeatable=True
    )


class _TreeFiles:
    """Files of trees or a table in memory, and how to read them. The paths are checked at once."""

    def __init__(self, given: Sequence[Any], leaves: Leaves, options: ImportOptions) -> None:
        self._options, self._reads_tables = options, bool(options.partitions or options.ranks)
        self._table = given[0] if len(given) == 1 and hasattr(given[0], "shape") else None
        if self._table is not None and not self._reads_tables:
            raise InputError(
                "To read a table's columns of labels as trees, give `partitions` or `ranks`. To "
                "make a tree of a linkage in memory, use Tree."
            )
        leaves_file = None
        if isinstance(leaves, str | PathLike):
            from hsim_dist.formats.labels import read_leaves

            leaves = read_leaves(leaves_file := existing_file(leaves))
        self._leaves = None if leaves is None else tuple(leaves)
        self._were_leaves_used = options.loose_names or self._reads_tables
        self.paths = _files_among(given, leaves_file, options) if self._table is None else []
        # Tables repeat their headings, so the trees of a folder of them are named by their files.
        is_one_file = len(self.paths) == 1 and self.paths[0] == Path(given[0]).expanduser()
        self._names_by_file = bool(options.partitions) and not is_one_file
        self._labels = file_labels(self.paths)
        self._numbering: LeafNumbering | None = None
        self._speller: Speller | None = None

    def trees(self, stored: Ensemble | None) -> Iterator[Tree]:
        """Give the trees one at a time, each with a name that no other has, here or in `stored`."""
        if self._options.loose_names:
            known = [] if stored is None else open_catalog(stored).leaf_names
            self._speller = Speller([*known, *map(leaf_name, self._leaves or ())])
        if self._table is not None:
            found = list(named_by_stem(self._in_table(self._table), "ranks"))
            yield from (self._tree(each) for _, each in self._kept(found, "the table", len(found)))
        names = TreeNames(stored, self._options)
        if self._options.skip_bad and stored is not None:
            by_file = self._good_files(names, stored)
        else:
            by_file = (self._named(path, names) for path in self.paths)
        for tree in chain.from_iterable(by_file):
            if len(names.taken) > MAX_TREES:
                raise InputError(f"The files hold over {MAX_TREES:,} trees, the limit.")
            yield tree
        if self._leaves is not None and not self._were_leaves_used:
            warn("The given leaf names were not used: every tree came with its own.")

    def _good_files(self, names: TreeNames, stored: Ensemble) -> Iterator[Iterable[Tree]]:
        """Give all of each file's trees or, with a warning, none."""
        leaves = open_catalog(stored).leaf_index()
        for path in self.paths:
            held, size, taken, known, is_good = [], 0, len(names.taken), len(leaves), True
            try:
                for tree in self._named(path, names):
                    leaves.add_tree(tree)  # This refuses leaves that cannot meet the others.
                    _refuse_if_changed(tree, leaves, stored)
                    if (size := size + leaf_count(tree)) <= _LEAVES_HELD_BACK:
                        held.append(tree)
            except HsimError as error:
                warn(f"Skipped {'a file' if str(path) in str(error) else path}: {error}")
                kept, is_good = leaves.names[:known], False
                leaves = LeafIndex(kept, 0 if kept else known)
            if is_good and size <= _LEAVES_HELD_BACK:
                yield held
                continue
            while len(names.taken) > taken:
                names.taken.popitem()
            if is_good:
                yield self._named(path, names)

    def _named(self, path: Path, names: TreeNames) -> Iterator[Tree]:
        return names.of_file(self._read(path), path, self._labels[path], self._names_by_file)

    def _read(self, path: Path) -> Iterator[tuple[Tree, int, bool]]:
        """Give each tree, its position in the file, and whether it gets the attribute `file`."""
        stem = stem_of(path.resolve() if path.is_dir() else existing_file(path))
        with reading(path, "trees", _FORMATS):
            text_format = None if self._reads_tables else _text_format(path)
            count = self._count(path, text_format) if 0 < self._options.burn_in < 1 else 0
            found = named_by_stem(self._found(path, text_format), stem)
            is_shortened, is_weighted = self._options.burn_in or self._options.thin > 1, False
            for position, parts in self._kept(found, str(path), count):
                try:
                    tree = self._tree(parts)
                except InputError as error:
                    raise InputError(f"{path}: {error}") from None
                # This product's own exports bring their names and their files with them.
                is_foreign_text = bool(text_format) and not parts.is_name_chosen
                is_weighted |= tree.attrs.get(WEIGHT, 1) != 1
                yield tree, position, is_foreign_text or self._reads_tables
        if is_shortened and is_weighted:
            warn(
                f"{path} has weighted trees, as a summary such as .trprobs does, with the heaviest "
                "first. `burn_in` and `thin` have left some out, though they are meant for samples."
            )

    def _tree(self, parts: Found) -> Tree:
        self._were_leaves_used |= not parts.has_leaves
        tree = parts.tree(self._leaves)
        if not self._speller or not tree.leaves or is_marked(tree.attrs, POSITIONAL_LEAVES):
            return tree
        leaves = self._speller.respelled(tree.leaves)
        return tree if leaves == tree.leaves else Tree(tree, leaves)

    def _found(self, path: Path, text_format: str | None) -> Iterator[Found]:
        if self._reads_tables:
            return self._in_table(path)
        if text_format:
            from hsim_dist.formats.readers.newick import LeafNumbering, read_newick

            self._numbering = self._numbering or LeafNumbering()
            return read_newick(path, text_format, self._numbering)
        if suffix_of(path) in _R_SUFFIXES and not path.is_dir():
            from hsim_dist.formats.readers.r_objects import read_r

            return read_r(path)
        from hsim_dist.formats.readers.linkages import read_linkages

        return read_linkages(path)

    def _in_table(self, table: Any) -> Iterator[Found]:
        from hsim_dist.formats.readers.partitions import read_partitions, read_ranks

        read = read_partitions if self._options.partitions else read_ranks
        return read(table, self._options, self._leaves)

    def _count(self, path: Path, text_format: str | None) -> int:
        # Reading the file will give the same warnings.
        with warnings.catch_warnings(action="ignore", category=HsimWarning):
            if not text_format:
                return sum(1 for _ in self._found(path, None))
            from hsim_dist.formats.readers.newick import count_trees

            return count_trees(path, text_format)

    def _kept(self, found: Iterable[Found], source: str, count: int) -> Iterator[tuple[int, Found]]:
        """Give the trees that burn-in and thinning leave, with their positions."""
        burn_in, position = self._options.burn_in, -1
        # As a float, 0.29 of 100 trees would be rounded down to 28.
        first = int(Fraction(str(burn_in)) * count if burn_in < 1 else burn_in)
        for position, tree in enumerate(found):
            if position >= first and (position - first) % self._options.thin == 0:
                yield position, tree
        if position < 0:
            raise InputError(f"{source} holds no trees.")
        if position < first:
            raise InputError(
                f"A burn_in of {first:,} leaves none of the {position + 1:,} trees in {source}."
            )


def _refuse_if_changed(tree: Tree, leaves: LeafIndex, stored: Ensemble) -> None:
    position = open_catalog(stored).positions.get(str(tree.name))
    if position is not None and not is_stored_at(position, tree, leaves, stored):
        raise InputError(
            f"The ensemble has another tree named {tree.name!r}, so the file has probably changed "
            "since its import. To add it as a new one, rename it."
        )


def _text_format(path: Path) -> str | None:
    """Say whether a file is Newick, NEXUS or a trace. Any other that may hold trees gives None."""
    suffix = suffix_of(path)
    if path.is_dir() or suffix in _BINARY_SUFFIXES:
        return None
    if suffix == ".p":
        raise InputError(
            f"{path} is MrBayes's parameters, whose trees are in the .t file, or else a pickle, "
            "and those are never read."
        )
    if suffix in {".pkl", ".pickle", ".joblib"}:
        raise InputError(f"{path} is a pickle, and those are never read. Save it with np.save.")
    if suffix in {".xlsx", ".xls", ".parquet", ".h5ad", ".gct", ".pcl"}:
        raise InputError(f"{path}: {suffix} is not a format of trees. {NOT_A_LINKAGE}")
    if suffix in {".h5", ".hdf5", ".zip", ".json", ".xml"}:
        raise InputError(f"{path}: {suffix} is not a format of trees. {_FORMATS}")
    from hsim_dist.formats.readers.statements import NEWICK, text_format

    # The same suffixes, such as .tre and .txt, are in use for each of the text formats.
    with open_text(path) as file:
        start = file.read(2**16).lstrip()
    return text_format(start) or (NEWICK if suffix in _NEWICK_SUFFIXES else None)


def _files_among(
    given: Sequence[Any], leaves_file: Path | None, options: ImportOptions
) -> list[Path]:
    """List each file or store in the order given, and in natural order in a folder or pattern."""
    paths = []
    for each in given:
        if not isinstance(each, str | PathLike):
            raise InputError(f"A {type(each).__name__} is no path. Give paths, or one table alone.")
        path = Path(each).expanduser()
        found = [path] if path.exists() else _without(leaves_file, _matching(path, options.append))
        for match in found:
            is_folder = match.is_dir() and not _is_zarr(match)
            paths += _in_folder(match, leaves_file, options) if is_folder else [match]
    if not paths and not (given and options.append):
        raise InputError("No files of trees were given.")
    return [path if options.skip_bad or path.is_dir() else existing_file(path) for path in paths]


def _is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup", SPARE_ROOT))


def _matching(pattern: Path, may_be_empty: bool) -> list[Path]:
    if not any(sign in str(pattern) for sign in "*?["):
        raise InputError(f"There is no file {pattern}.")
    # A job file's folder is put before its patterns, and may have brackets in its own name.
    folder = next(parent for parent in (*pattern.parents, Path()) if parent.is_dir())
    found = glob.glob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    if not found and not (may_be_empty and not _visible_in(folder)):
        raise InputError(f"No file matches {pattern}.")
    return [folder / name for name in sorted(found, key=natural_order)]


def _in_folder(folder: Path, leaves_file: Path | None, options: ImportOptions) -> list[Path]:
    suffixes = _TABLE_SUFFIXES if options.partitions or options.ranks else _TREE_SUFFIXES
    trees, others = [], []
    for entry in _without(leaves_file, _visible_in(folder)):
        if _is_zarr(entry) if entry.is_dir() else suffix_of(entry) in suffixes:
            trees.append(entry)
        else:
            others.append(entry.name)
    if not trees and not options.append:
        raise InputError(
            f"The folder {folder} holds no file with a suffix of trees, such as .npy or .nwk. "
            "For other suffixes or for folders within it, give a pattern such as '**/*.out'."
        )
    if others:
        warn(f"{folder}: left out folders, and files without a suffix of trees: {listed(others)}.")
    return trees


def _visible_in(folder: Path) -> list[Path]:
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return sorted(entries, key=lambda entry: natural_order(entry.name))


def _without(file: Path | None, paths: list[Path]) -> list[Path]:
    return [p for p in paths if file is None or p.name != file.name or not p.samefile(file)]
