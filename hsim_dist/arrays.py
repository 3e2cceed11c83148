"""Names for the kinds of array that pass between the layers."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.uint32]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
