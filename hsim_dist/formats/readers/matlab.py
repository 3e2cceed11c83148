"""Linkages in .mat files: matrices, stacks along the third axis, cell arrays and structs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from hsim_dist.formats.arrays import Array
from hsim_dist.formats.files import reading, refuse_past_memory
from hsim_dist.formats.readers.found import Found
from hsim_dist.formats.readers.variables import trees_in_variables


def read_mat(path: Path) -> Iterator[Found]:
    refuse_past_memory(path.stat().st_size, path)
    with reading(path, "a MATLAB file", "Save it with save -v7."):
        saved = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    pairs = (pair for key, value in saved.items() for pair in _arrays(key, value))
    return trees_in_variables(dict(pairs), path)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if not isinstance(value, np.ndarray):
        yield name, np.empty(0)
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays(f"{name}.{field}", value[field].item())
    elif value.dtype.names:
        for position, element in enumerate(value.ravel("F")):
            yield from _arrays(f"{name}_{position}", np.array(element))
    elif value.dtype.kind == "U":
        yield name, np.strings.rstrip(value)  # a character matrix is padded with spaces
    elif value.dtype != object:
        yield name, np.moveaxis(value, 2, 0) if value.ndim == 3 else value
    elif all(cell.dtype.kind == "U" for cell in value.flat):
        yield name, np.array(["".join(cell) for cell in value.ravel("F")])
    else:
        for position, cell in enumerate(value.ravel("F")):
            yield from _arrays(f"{name}_{position}", cell)
