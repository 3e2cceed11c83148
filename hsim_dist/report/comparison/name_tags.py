"""Names beside the points of a scatter plot, placed so that none covers another."""

from collections.abc import Sequence
from typing import NamedTuple

from hsim_dist.arrays import Floats, Integers
from hsim_dist.report.style import MUTED, Spec, plain

_FONT_SIZE, _LINE, _GAP, _DOT = 11, 17, 13, 7
_RISES = sorted(range(-8 * _LINE, 8 * _LINE + 1, _LINE // 2), key=abs)


class _Box(NamedTuple):
    """In pixels from the middle of the plot."""

    left: float
    right: float
    y: float

    def meets(self, other: "_Box") -> bool:
        return self.left < other.right and other.left < self.right and abs(self.y - other.y) < _LINE


def name_tags(
    points: Floats, pixels: Floats, named: Integers, names: Sequence[str], side: int
) -> list[Spec]:
    """Annotations for a square plot of `side` pixels, with the points at `pixels` from its middle.

    A name takes the nearest free spot beside its point, and is left out if there is none.
    """
    taken, tags = [_Box(x - _DOT, x + _DOT, y) for x, y in pixels], []
    # In a crowd, only a line tells which point a name belongs to.
    rises = _RISES if len(named) == len(points) else _RISES[5:]
    for at in named:
        (x, y), width = pixels[at], _width(names[at])
        inwards = 1 if x <= 0 else -1
        for rise, way in ((rise, way) for rise in rises for way in (-inwards, inwards)):
            left, right = sorted((x + _GAP * way, x + (_GAP + width) * way))
            box = _Box(left, right, y + rise)
            is_inside = max(-left, right, abs(box.y) + _LINE / 2) < side / 2
            if is_inside and not any(map(box.meets, taken)):
                taken.append(box)
                tags.append(_tag(points[at], names[at], way, rise))
                break
    return tags


def _width(name: str) -> float:
    """On the generous side, as the font is the browser's."""
    ems = sum(
        0.56 if letter.isascii() and letter not in "mw@%" and not letter.isupper() else 1
        for letter in name
    )
    return _FONT_SIZE * ems + 8


def _tag(point: Floats, name: str, way: int, rise: int) -> Spec:
    return {
        "x": float(point[0]),
        "y": float(point[1]),
        "text": plain(name),
        "font": {"size": _FONT_SIZE, "color": MUTED},
        "bgcolor": "rgba(255,255,255,0.7)",
        "xanchor": "left" if way > 0 else "right",
        "ax": _GAP * way,
        "ay": -rise,
        "arrowcolor": MUTED,
        "arrowwidth": 0.6,
        "arrowhead": 0,
        "standoff": 6,
    }
