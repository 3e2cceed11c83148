"""The trees' attributes, as groups to colour by."""

import numpy as np
import xarray as xr

from hsim_dist.analysis.attributes import Groups, checked_attribute, groups_of, own_attributes

MOST_GROUPS = 8


def grouping_attributes(result: xr.Dataset, dimension: str) -> list[str]:
    """Those that part the trees into a few groups, `method` and `file` first."""
    names = own_attributes(result, dimension)
    names.sort(key=lambda name: name not in ("method", "file"))
    most = min(MOST_GROUPS, result.sizes[dimension] - 1)
    return [name for name in names if 2 <= len(groups_of(result[name]).labels) <= most]


def groups_by(result: xr.Dataset, dimension: str, attribute: str | None = None) -> Groups:
    attribute = attribute or next(iter(grouping_attributes(result, dimension)), None)
    if attribute is None:
        return Groups("", ["trees"], np.zeros(result.sizes[dimension], np.int64))
    return pooled(groups_of(result[checked_attribute(result, dimension, attribute)]))


def pooled(groups: Groups) -> Groups:
    """Beyond the colours that there are, the rarest groups become one."""
    if len(groups.labels) <= MOST_GROUPS:
        return groups
    common = np.sort(np.argsort(-np.bincount(groups.numbers), kind="stable")[: MOST_GROUPS - 1])
    numbers = np.full(len(groups.labels), len(common))
    numbers[common] = np.arange(len(common))
    labels = [*(groups.labels[at] for at in common), "(others)"]
    return Groups(groups.attribute, labels, numbers[groups.numbers])
