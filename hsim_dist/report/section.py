"""One part of the page."""

from collections.abc import Mapping
from typing import NamedTuple

from hsim_dist.report.style import Figure


class Members(NamedTuple):
    """One cluster's leaves, to read and to copy."""

    heading: str
    remark: str
    names: list[str]


class Listing(NamedTuple):
    """The clusters of several levels, by k, and the level to show first."""

    levels: Mapping[int, list[Members]]
    first: int
    is_open: bool


class Section(NamedTuple):
    heading: str
    caption: str
    # By the label of their tab. With neither figures nor a listing, the caption says why.
    figures: dict[str, Figure]
    listing: Listing | None = None
