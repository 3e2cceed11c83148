"""Reading trees from files: the choice of reader, and the names of trees and leaves."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import FilePath, existing_file, open_text, reading, stem_of, suffix_of
from hsim_dist.formats.readers.found import Found, named
from hsim_dist.formats.tree_paths import tree_sources
from hsim_dist.limits import MAX_TREES
from hsim_dist.trees.tree import Tree

Leaves = FilePath | Iterable[Any] | None

_FORMATS = "Trees are read from .npy, .npz, zarr, .rds, .RData, .mat, Newick, NEXUS and text."
_PICKLES = {".pkl", ".pickle", ".joblib", ".p"}


def read_trees(path: FilePath | Iterable[FilePath], *, leaves: Leaves = None) -> list[Tree]:
    """Read the trees in a file, a folder, a store, or the files that match a pattern.

    Parameters
    ----------
    path
        Linkages as .npy, .npz, zarr, .mat or text; R's `hclust` objects as .rds or .RData;
        Newick or NEXUS. A list of such paths is read in order.
    leaves
        Leaf names, or a file of them, for the trees that come without.
    """
    return list(iter_trees([path] if isinstance(path, str | PathLike) else path, leaves))


def iter_trees(paths: Iterable[FilePath], leaves: Leaves = None) -> Iterator[Tree]:
    """The trees, one at a time, each with a name of its own. The paths are checked at once."""
    if isinstance(leaves, str | PathLike):
        from hsim_dist.formats.leaf_files import read_leaves

        file = existing_file(leaves)
        return _trees(tree_sources(paths, file), read_leaves(file))
    return _trees(tree_sources(paths, None), None if leaves is None else tuple(leaves))


def _trees(sources: list[Path], leaves: tuple[Any, ...] | None) -> Iterator[Tree]:
    origins: dict[str, tuple[Path, int]] = {}
    were_leaves_used = False
    for path in sources:
        for position, found in enumerate(_named_in(path)):
            if found.name in origins:
                first, first_position = origins[found.name]
                raise InputError(
                    f"Two trees are named {found.name!r}: tree {first_position + 1} of {first} and "
                    f"tree {position + 1} of {path}. Rename one of them, or its file."
                )
            origins[found.name] = path, position
            if len(origins) > MAX_TREES:
                raise InputError(f"{path} brings the trees to over {MAX_TREES:,}, the limit.")
            were_leaves_used |= found.leaves is None
            try:
                own = found.leaves
                tree = Tree(found.merges, leaves if own is None else own, found.name, found.attrs)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            yield tree
    if leaves is not None and not were_leaves_used:
        warn("The given leaf names were not used: every tree came with its own.")


def _named_in(path: Path) -> Iterator[Found]:
    is_empty = True
    with reading(path, "trees", _FORMATS):
        for found in named(_found_in(path), stem_of(path.resolve() if path.is_dir() else path)):
            is_empty = False
            yield found
    if is_empty:
        raise InputError(f"{path} holds no trees.")


def _found_in(path: Path) -> Iterator[Found]:
    """Each reader is imported here, since its library is slow to load."""
    match _format_of(path):
        case "zarr":
            from hsim_dist.formats.readers.zarr_arrays import read_zarr as read
        case ".npy":
            from hsim_dist.formats.readers.numpy_files import read_npy as read
        case ".npz":
            from hsim_dist.formats.readers.numpy_files import read_npz as read
        case ".mat":
            from hsim_dist.formats.readers.matlab import read_mat as read
        case ".rds" | ".rdata" | ".rda":
            from hsim_dist.formats.readers.r_objects import read_r as read
        case "nexus":
            from hsim_dist.formats.readers.newick import read_nexus as read
        case "newick":
            from hsim_dist.formats.readers.newick import read_newick as read
        case _:
            from hsim_dist.formats.readers.text_linkage import read_text_linkage as read
    return read(path)


def _format_of(path: Path) -> str:
    if path.is_dir():
        return "zarr"
    suffix = suffix_of(path)
    if suffix in _PICKLES:
        raise InputError(f"{path} is a pickle, and those are never read. Save it with np.save.")
    if suffix in {".npy", ".npz", ".mat", ".rds", ".rdata", ".rda"}:
        return suffix
    if suffix in {".xlsx", ".xls", ".parquet", ".h5", ".hdf5", ".zip", ".json", ".xml"}:
        raise InputError(f"{path}: {suffix} is not a format of trees. {_FORMATS}")
    # The same suffixes, such as .tre and .txt, are in use for each of the text formats.
    with open_text(path) as file:
        start = file.read(4096).lstrip()
    if start[:6].upper() == "#NEXUS":
        return "nexus"
    is_newick = start.startswith(("(", "[")) or suffix in {".nwk", ".newick", ".tre", ".tree"}
    return "newick" if is_newick else "text"
