"""A result's variables as tidy rows, read in bounded blocks that follow its chunks."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError
from hsim_dist.formats.arrays import Array

BLOCK_ROWS = 500_000


def tidy_blocks(
    result: xr.Dataset, names: Sequence[str], levels: Integers | None
) -> Iterator[pa.Table]:
    """A row for each cell of the variable with the most dimensions; the others are repeated."""
    widest = max((result[name].variable for name in names), key=lambda variable: variable.ndim)
    dims = [str(dim) for dim in widest.dims]
    for name in names:
        if not set(result[name].dims) <= set(dims):
            raise InputError(
                f"{name} is over {', '.join(map(str, result[name].dims))}, and does not fit in one "
                f"table with what is over {', '.join(dims)}. Export it to a file of its own."
            )
    wanted = {dim: np.arange(result.sizes[dim]) for dim in dims}
    if levels is not None and "k" in wanted:
        wanted["k"] = np.flatnonzero(np.isin(result["k"].values, levels))
    chunks = widest.encoding.get("chunks") or [1] * len(dims)
    steps = _block_shape(widest.shape, chunks)
    pieces = [
        np.split(wanted[dim], np.flatnonzero(np.diff(wanted[dim] // step)) + 1)
        for dim, step in zip(dims, steps, strict=True)
    ]
    labels = {dim: pa.array(result[dim].values.tolist()) for dim in dims}
    for block in product(*pieces):
        yield from _rows(result, names, dict(zip(dims, block, strict=True)), labels)


def _block_shape(shape: Sequence[int], chunks: Sequence[int]) -> list[int]:
    """Whole chunks, as many as fit, last dimension first: a small result comes out sorted."""
    steps = [max(1, min(chunk, size)) for chunk, size in zip(chunks, shape, strict=True)]
    for axis in reversed(range(len(steps))):
        fitting = steps[axis] * max(1, BLOCK_ROWS // math.prod(steps))
        steps[axis] = max(1, min(fitting, shape[axis]))
    return steps


def _rows(
    result: xr.Dataset,
    names: Sequence[str],
    block: dict[str, Integers],
    labels: dict[str, pa.Array],
) -> Iterator[pa.Table]:
    sizes = {dim: len(positions) for dim, positions in block.items()}
    values = {name: _spread(result[name].variable, block) for name in names}
    total = math.prod(sizes.values())
    for start in range(0, max(total, 1), BLOCK_ROWS):
        rows = np.arange(start, min(start + BLOCK_ROWS, total))
        places = dict(zip(block, np.unravel_index(rows, list(sizes.values())), strict=True))
        keys = sorted(block, key=lambda dim: dim == "k")  # the names first, as in R's long tables
        yield pa.table(
            {dim: labels[dim].take(block[dim][places[dim]]) for dim in keys}
            | {
                name: pa.array(values[name][start : start + BLOCK_ROWS], from_pandas=True)
                for name in names
            }
        )


def _spread(variable: xr.Variable, block: dict[str, Integers]) -> Array:
    """The block's values, flat, repeated along the dimensions that the variable lacks."""
    own = [dim for dim in block if dim in variable.dims]
    values = (
        variable.isel({dim: _as_slice(block[dim]) for dim in own}).load().transpose(*own).values
    )
    shape = [len(block[dim]) if dim in own else 1 for dim in block]
    return np.broadcast_to(values.reshape(shape), [len(at) for at in block.values()]).ravel()


def _as_slice(positions: Integers) -> slice | Integers:
    """zarr reads a slice much faster than a list of the same positions."""
    is_run = len(positions) and positions[-1] - positions[0] + 1 == len(positions)
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else positions
