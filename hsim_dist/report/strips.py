"""Colouring by the trees' attributes or the leaves' known classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from hsim_dist.analysis.view import Groups, checked_attribute, groups_of, own_attributes
from hsim_dist.arrays import Integers
from hsim_dist.report.style import COLOURS, Spec, labels, plain
from hsim_dist.report.wording import printable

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


# One for each strip. After Okabe and Ito's come Paul Tol's muted and light schemes.
PALETTES = (
    COLOURS,
    ("#332288", "#ddcc77", "#882255", "#88ccee", "#117733", "#cc6677", "#44aa99", "#999933"),
    ("#ee8866", "#77aadd", "#bbcc33", "#ffaabb", "#44bb99", "#eedd88", "#99ddff", "#dddddd"),
)


def strip(
    groups: Groups,
    of_member: Integers,
    places: Sequence[Any],
    along: str,
    number: int = 0,
    palette: int = 1,
) -> list[Spec]:
    """Strip `number` along the axis "x" or "y". The other direction has the axis `strip_axis`.

    Member i of `groups` is drawn at `places[of_member[i]]`, or nowhere if that is -1. Where several
    share a place, as the leaves of a folded branch do, it is divided among their groups. The
    default palette is the second, since clusters have the first.
    """
    groups, across = pooled(groups), "y" if along == "x" else "x"
    counts = np.zeros((len(places), len(groups.labels)))
    np.add.at(counts, (of_member[of_member >= 0], groups.numbers[of_member >= 0]), 1)
    shares = 0.9 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    starts = number - 0.45 + shares.cumsum(axis=1) - shares
    title = plain(printable(groups.attribute, 24))
    colours = PALETTES[palette % len(PALETTES)]
    return [
        {
            "type": "bar",
            "orientation": "v" if along == "x" else "h",
            along: [places[at] for at in held.tolist()],
            across: shares[held, group],
            f"{across}axis": f"{across}2",
            "base": starts[held, group],
            "width": 1,
            "offset": -0.5,
            "name": label,
            "marker": {"color": colours[group], "line": {"width": 0}},
            "legendgroup": f"strip {number}",
            "legendgrouptitle": {"text": title, "font": {"weight": 600}},
            "hovertemplate": f"{title}: %{{fullData.name}}<extra></extra>",
        }
        for group, label in enumerate(labels(groups.labels, 22))
        if len(held := np.flatnonzero(counts[:, group]))
    ]


def strip_axis(strips: int, domain: tuple[float, float]) -> Spec:
    """For the layout's `xaxis2` or `yaxis2`."""
    return {"domain": domain, "range": [-0.5, strips - 0.5], "fixedrange": True, "visible": False}
