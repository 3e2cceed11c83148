"""From the files, folders and patterns that a user gives to the files that hold trees."""

import glob
from collections.abc import Iterable
from pathlib import Path

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import FilePath, existing_file, listed, natural_order, suffix_of
from hsim_dist.store.root import SPARE_ROOT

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
