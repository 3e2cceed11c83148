"""Reading zarr arrays that a user made, in format 2 or 3."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from hsim_dist.errors import InputError

_BLOCK_BYTES = 32 * 10**6


class ForeignArray:
    """An array that stays on disk: iterating reads whole chunks, a few at a time."""

    def __init__(self, array: "zarr.Array[Any]", path: Path) -> None:
        metadata: dict[str, Any] = array.metadata.to_dict()
        codecs = [metadata.get(key) for key in ("compressor", "filters", "codecs")]
        if "pickle" in json.dumps(codecs, default=repr).lower():
            raise InputError(f"{path} is stored as pickles, which are never read. Save it plainly.")
        self._array = array
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self._array[...], dtype)

    def __iter__(self) -> Iterator[np.ndarray[Any, Any]]:
        chunk = self._array.chunks[0]
        chunk_bytes = chunk * self.dtype.itemsize * int(np.prod(self.shape[1:]))
        step = chunk * max(1, _BLOCK_BYTES // max(chunk_bytes, 1))
        for start in range(0, self.shape[0], step):
            yield from np.asarray(self._array[start : start + step])


def open_foreign(path: Path) -> tuple[dict[str, Any], dict[str, ForeignArray]]:
    """The root's attributes and the arrays by name. An array at the root has the empty name."""
    root = zarr.open(path, mode="r")
    arrays = {"": root} if isinstance(root, zarr.Array) else dict(root.arrays())
    return dict(root.attrs), {key: ForeignArray(array, path / key) for key, array in arrays.items()}
