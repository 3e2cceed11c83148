"""Whether ties in the distances made a tree arbitrary, and how to say so."""

from collections.abc import Sequence

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.kernels.merging import TIE

# As an attribute of a tree: another order of the table's rows may give another tree.
ARBITRARY = ("ties", "arbitrary")

_MOST_NAMED = 5


def has_equal_values(heights: Floats) -> bool:
    """Other than zeros."""
    heights = np.sort(heights[heights > 0])
    return bool((heights[1:] <= heights[:-1] * TIE).any())


def differ(linkage: Floats, of_reversed_rows: Floats) -> bool:
    """Whether two trees have other clades, beyond those of height 0."""
    keys = np.random.default_rng(0).integers(2**62, size=len(linkage) + 1).tolist()
    return _clades(linkage, keys) != _clades(of_reversed_rows, keys[::-1])


def tie_notice(names: Sequence[str]) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED:,} more"
    return (
        f"Ties in the distances made the tree arbitrary for {listed}: some merges had a rival that "
        "was just as near, so another order of the rows may give another tree, even at cuts that "
        "are not marked as tied. Single linkage does not depend on ties."
    )


def _clades(linkage: Floats, leaf_keys: list[int]) -> set[int]:
    keys, clades = list(leaf_keys), set()
    for left, right, height, _ in linkage.tolist():
        keys.append(keys[int(left)] + keys[int(right)])
        if height > 0:
            clades.add(keys[-1])
    return clades
