"""Arrays in the one form that a kernel is compiled for."""

import numpy as np

from hsim_dist.arrays import Floats


def read_only(values: Floats) -> Floats:
    """A contiguous view, so that a kernel which only reads is compiled once for all its callers."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
