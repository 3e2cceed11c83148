"""The classes that a user knows the leaves to have."""

from typing import Any

import numpy as np
import xarray as xr

from hsim_dist.analysis.attributes import Groups, groups_of
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.labels import read_classes


def known_classes(
    leaves: list[str], labels: Any, column: str | None = None, id_column: str | None = None
) -> Groups:
    """Matched by name where the labels have names, and otherwise by position."""
    names, classes = read_classes(labels, column, id_column)
    if names is None and len(classes) != len(leaves):
        raise InputError(
            f"There are {len(classes):,} labels for {len(leaves):,} leaves. "
            "Give the labels as a Series, a mapping or a table with the leaf names."
        )
    if names is not None:
        class_of = dict(zip(names, classes, strict=True))
        if class_of.keys().isdisjoint(leaves):
            raise InputError(
                f"The labels match no leaf: they are for names like {names[0]!r}, and the leaves "
                f"have names like {leaves[0]!r}."
            )
        classes = [class_of.get(leaf, "") for leaf in leaves]
    if unlabelled := classes.count(""):
        warn(f"Leaves without a label are shown as (none): {unlabelled:,} of {len(leaves):,}.")
    return groups_of(xr.DataArray(np.array(classes, object), name="Known class"))
