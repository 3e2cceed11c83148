"""NumPy's .npy and .npz files. Nothing is unpickled, and sizes are checked before reading."""

from pathlib import Path
from typing import Any

import numpy as np

from hsim_dist.formats.files import reading

Array = np.ndarray[Any, Any]

NO_OBJECTS = "Python objects are never unpickled: save plain arrays of numbers or text."


def mapped_array(path: Path) -> Array:
    """The array of a .npy file, which stays on disk until it is used."""
    with reading(path, "a NumPy array", NO_OBJECTS):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
