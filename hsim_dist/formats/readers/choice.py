"""The choice of reader for a file. Each is imported when chosen, since its library loads slowly."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from hsim_dist.errors import HsimWarning, InputError
from hsim_dist.formats.files import open_text, suffix_of
from hsim_dist.formats.readers.found import Found
from hsim_dist.formats.readers.statements import is_trace

FORMATS = "Trees are read from .npy, .npz, zarr, .rds, .RData, .mat, Newick, NEXUS and text."
NEWICK, NEXUS, TRACE = "Newick", "NEXUS", "a trace of trees"
NEWICK_FAMILY = (NEWICK, NEXUS, TRACE)

_PICKLES = {".pkl", ".pickle", ".joblib", ".p"}


def format_of(path: Path) -> str:
    if path.is_dir():
        return "zarr"
    suffix = suffix_of(path)
    if suffix in _PICKLES:
        raise InputError(f"{path} is a pickle, and those are never read. Save it with np.save.")
    if suffix in {".npy", ".npz", ".mat", ".rds", ".rdata", ".rda"}:
        return suffix
    if suffix in {".xlsx", ".xls", ".parquet", ".h5ad", ".gct", ".pcl"}:
        raise InputError(
            f"{path}: {suffix} is not a format of trees. "
            "To make trees from a table of data, use build."
        )
    if suffix in {".h5", ".hdf5", ".zip", ".json", ".xml"}:
        raise InputError(f"{path}: {suffix} is not a format of trees. {FORMATS}")
    # The same suffixes, such as .tre and .txt, are in use for each of the text formats.
    with open_text(path) as file:
        start = file.read(2**16).lstrip()
    if start[:6].upper() == "#NEXUS":
        return NEXUS
    if start.startswith(("(", "[")):
        return NEWICK
    if is_trace(start):
        return TRACE
    return NEWICK if suffix in {".nwk", ".newick", ".tre", ".tree"} else "text"


def found_in(path: Path, format: str) -> Iterator[Found]:
    if format in NEWICK_FAMILY:
        from hsim_dist.formats.readers.newick import read_newick

        return read_newick(path, format)
    match format:
        case "zarr":
            from hsim_dist.formats.readers.linkages import read_zarr as read
        case ".npy":
            from hsim_dist.formats.readers.linkages import read_npy as read
        case ".npz":
            from hsim_dist.formats.readers.linkages import read_npz as read
        case ".mat":
            from hsim_dist.formats.readers.linkages import read_mat as read
        case ".rds" | ".rdata" | ".rda":
            from hsim_dist.formats.readers.r_objects import read_r as read
        case _:
            from hsim_dist.formats.readers.linkages import read_text_linkage as read
    return read(path)


def count_in(path: Path, format: str) -> int:
    with warnings.catch_warnings(action="ignore", category=HsimWarning):  # reading repeats them
        if format in NEWICK_FAMILY:
            from hsim_dist.formats.readers.newick import count_trees

            return count_trees(path, format)
        return sum(1 for _ in found_in(path, format))
