"""What about a tree's heights makes a whole-tree metric impossible, arbitrary or undefined."""

from collections.abc import Iterable, Sequence
from enum import IntFlag

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.metrics.definitions import METRICS


class Quirk(IntFlag):
    TIES = 1
    ONE_HEIGHT = 2
    INFINITE_HEIGHT = 4


def quirks_of(heights: Floats) -> int:
    ascending = np.sort(heights, kind="stable")  # quick on heights that are sorted already
    return (
        Quirk.TIES * bool((ascending[1:] == ascending[:-1]).any())
        | Quirk.ONE_HEIGHT * bool(ascending[0] == ascending[-1])
        | Quirk.INFINITE_HEIGHT * bool(np.isinf(ascending[-1]))
    )


def refuse_missing_heights(metrics: Iterable[str], without_heights: Sequence[str]) -> None:
    for name in metrics:
        if METRICS[name].needs_heights and without_heights:
            raise InputError(
                f"{name} needs heights, and there are none in {_listed(without_heights)}. Give the "
                "heights (scikit-learn: compute_distances=True), or use bakers_gamma."
            )


def warn_of_caveats(metric: str, quirks: Sequence[tuple[str, int]], any_undefined: bool) -> None:
    """`quirks` has each tree's name and quirks."""

    def having(quirk: Quirk) -> list[str]:
        return [name for name, found in quirks if found & quirk]

    if METRICS[metric].depends_on_tie_order and (tied := having(Quirk.TIES)):
        warn(
            f"{metric} takes the merges in the order written, which tied heights make arbitrary "
            f"in {_listed(tied)}."
        )
    if not any_undefined:
        return
    causes = []
    if METRICS[metric].needs_heights and (flat := having(Quirk.ONE_HEIGHT)):
        causes.append(f"all leaves join at one height in {_listed(flat)}")
    if METRICS[metric].needs_heights and (endless := having(Quirk.INFINITE_HEIGHT)):
        causes.append(f"there is an infinite height in {_listed(endless)}")
    cause = ", and ".join(causes) or "the trees share too few leaves that join at different heights"
    warn(f"{metric} is undefined (NaN) where {cause}.")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return f"tree{'s' * (len(names) > 1)} {', '.join(map(repr, names[:3]))}{more}"
