"""One part of the page."""

from typing import NamedTuple

from hsim_dist.report.style import Figure


class Section(NamedTuple):
    heading: str
    caption: str
    # By the label of their tab. With none, the caption says why.
    figures: dict[str, Figure]
