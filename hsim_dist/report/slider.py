"""A slider over k. The page puts a control of its own in its place, which a keyboard can work."""

from collections.abc import Sequence

from hsim_dist.arrays import Integers
from hsim_dist.report.style import GRID, MUTED, Spec, plain

SLIDER_HEIGHT = 84


def with_slider(
    layout: Spec, levels: Integers, titles: Sequence[str], first: int, fixed_traces: int = 0
) -> Spec:
    """The layout, with room for the slider below its bottom margin.

    The figure has one trace for each level, and then `fixed_traces` that are always shown.
    """
    if len(levels) < 2:
        return layout
    steps = [
        {
            "label": f"{k:,}",
            "value": str(k),
            "method": "update",
            "args": [
                {"visible": [other == at for other in range(len(levels))] + [True] * fixed_traces},
                {"title.text": plain(titles[at])},
            ],
        }
        for at, k in enumerate(levels)
    ]
    slider = {
        "steps": steps,
        "active": first,
        "currentvalue": {"prefix": "Number of clusters, k = "},
        "pad": {"t": layout["margin"]["b"] + 10},
        "bgcolor": GRID,
        "bordercolor": MUTED,
        "tickcolor": MUTED,
        "minorticklen": 0,
        "ticklen": 4,
    }
    return layout | {
        "sliders": [slider],
        "margin": layout["margin"] | {"b": layout["margin"]["b"] + SLIDER_HEIGHT},
        "height": layout["height"] + SLIDER_HEIGHT,
        "meta": {"slider_height": SLIDER_HEIGHT},
    }
