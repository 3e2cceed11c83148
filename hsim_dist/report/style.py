"""The look and the parts that all figures share, and text that Plotly will not read as markup."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.view import Groups, checked_attribute, groups_of, own_attributes
from hsim_dist.arrays import Floats, Integers
from hsim_dist.metrics.definitions import Scale
from hsim_dist.report.wording import printable

Spec = dict[str, Any]
# A figure's data and layout, as plotly.js takes them. Plotly's own classes are slow to make.
Figure = dict[str, Any]

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
BLUE, VERMILION, ORANGE = COLOURS[0], COLOURS[1], COLOURS[4]
# Black and grey are kept for what is in no one cluster.
CLUSTER_COLOURS = 6
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "cross", "hexagon")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
INK, MUTED, GREY, GRID = "#1c2530", "#414c59", "#8c8c8c", "#e9ecef"
# ColorBrewer's YlGnBu darkens steadily, so it also survives printing in grey.
SHADES = ("#ffffd9", "#c7e9b4", "#7fcdbb", "#41b6c4", "#1d91c0", "#225ea8", "#253494", "#081d58")
# A matrix's background, which shows where a cell has no value.
UNDEFINED = "#d5d8dc"
# The strips beside one figure have a palette each: Okabe and Ito's, and then two of Paul Tol's.
PALETTES = (
    COLOURS,
    ("#332288", "#ddcc77", "#882255", "#88ccee", "#117733", "#cc6677", "#44aa99", "#999933"),
    ("#ee8866", "#77aadd", "#bbcc33", "#ffaabb", "#44bb99", "#eedd88", "#99ddff", "#dddddd"),
)
# An axis with nothing but its title.
BARE = {"showgrid": False, "showline": False, "showticklabels": False, "ticks": ""}

_AXIS = {
    "automargin": True,
    "gridcolor": GRID,
    "linecolor": MUTED,
    "showline": True,
    "tickcolor": MUTED,
    "ticklen": 4,
    "ticks": "outside",
    "title": {"standoff": 10, "font": {"size": 14}},
    "zeroline": False,
}
_TEMPLATE = {
    "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK},
    "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
    "hovermode": "closest",
    "legend": {"title": {"font": {"size": 13, "weight": 600}}},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
# % opens a template in Plotly, and $ a formula in notebooks.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})
_USUAL_WIDTH, _NOTE_PIXELS = 720, 16


def figure(
    traces: Sequence[Spec],
    title: str,
    notes: Iterable[str],
    narrow: Spec | None = None,
    narrow_traces: Spec | None = None,
    numbers: str = "",
    **layout: Any,
) -> Figure:
    """Make a figure. `title` and `notes` are plain text, and a saved copy has them both.

    On a narrow screen the page fits the figure and moves its legend below. It then merges `narrow`
    into the layout, and `narrow_traces`, by type, into the traces. `numbers` is a note on the
    figure's numbers, which goes when `narrow_traces` hides them. Heights leave out the title.
    """
    notes = [note for note in notes if note]
    narrow_notes = " ".join(notes if narrow_traces else [numbers, *notes]).strip()
    letters = layout.get("width", _USUAL_WIDTH) * 2 // 13
    lines = textwrap.wrap(" ".join([numbers, *notes]).strip(), letters)
    top = 52 + _NOTE_PIXELS * len(lines)
    # Plotly sets a subtitle of one line lower than the first of several.
    subtitle = "<br>".join([*map(plain, lines), " "]) if lines else ""
    heading = {
        "text": plain(title),
        "font": {"size": 16, "weight": 600},
        "subtitle": {"text": subtitle, "font": {"size": 12, "color": MUTED}},
        "x": 0,
        "xref": "container",
        "y": 1,
        "yref": "container",
        "yanchor": "top",
        "pad": {"l": 12, "t": 14},
    }
    layout["margin"] = {"l": 64, "r": 24, "t": top, "b": 52} | layout.get("margin", {})
    layout["height"] = layout.get("height", 400) + top
    layout["meta"] = layout.get("meta", {}) | {
        "narrow": narrow or {},
        "narrow_traces": narrow_traces or {},
        "narrow_notes": plain(narrow_notes),
    }
    return {
        "data": list(traces),
        "layout": {"template": {"layout": _TEMPLATE}, "title": heading, **layout},
    }


def plain(text: str) -> str:
    return text.translate(_ENTITIES)


def labels(names: Sequence[str], most: int = 36) -> list[str]:
    """Make names short and safe, and keep them distinct, as the categories of an axis must be."""
    short = [printable(name, most) for name in names]
    times = Counter(short)
    return [plain(f"{name} [{at}]" if times[name] > 1 else name) for at, name in enumerate(short)]


def titled(text: str, **axis: Any) -> Spec:
    return {"title": {"text": plain(text)}, **axis}


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def cluster_colour(cluster: int) -> str:
    return GREY if cluster < 0 else COLOURS[cluster % CLUSTER_COLOURS]


def scatter(x: Any, y: Any, hover: str = "", **trace: Any) -> Spec:
    """Make a trace. `hover` is the template of what the pointer shows, if it shows anything."""
    shown = {"hovertemplate": f"{hover}<extra></extra>"} if hover else {"hoverinfo": "skip"}
    return {"type": "scatter", "x": x, "y": y, **shown, **trace}


def points(x: Any, y: Any, name: str, marker: Spec, hover: str = "", **trace: Any) -> Spec:
    """Make a trace of markers. Their `text` is written beside them if it has a `textposition`."""
    mode = "markers+text" if "textposition" in trace else "markers"
    return scatter(x, y, hover, name=name, marker=marker, mode=mode, **trace)


def path(x: Any, y: Any, colour: str, width: float, hover: str = "", **trace: Any) -> Spec:
    """Make a line that breaks at each NaN, and is not in the legend."""
    line = {"color": colour, "width": width}
    return scatter(x, y, hover, mode="lines", line=line, showlegend=False) | trace


def legend_group(group: str, title: str) -> Spec:
    return {"legendgroup": group, "legendgrouptitle": {"text": title, "font": {"weight": 600}}}


def upright(x: float) -> Spec:
    line = {"color": MUTED, "width": 1}
    ends = {"x0": x, "x1": x, "yref": "y domain", "y0": 0, "y1": 1}
    return {"type": "line", "line": line, "layer": "below", **ends}


def dashed_across(y: float) -> Spec:
    line = {"color": MUTED, "width": 1, "dash": "dash"}
    return {"type": "line", "line": line, "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}


def cells(values: Floats, rows: list[str], columns: list[str], hover: str) -> Spec:
    """Make a matrix's trace, which takes its colours from the layout's `coloraxis`."""
    trace = {"type": "heatmap", "z": values, "x": columns, "y": rows, "coloraxis": "coloraxis"}
    return trace | {"hoverongaps": False, "hovertemplate": f"{hover}<extra></extra>"}


def category_axis(names: list[str]) -> Spec:
    return {"type": "category", "categoryarray": names, "showgrid": False, "showline": False}


def shades(colours: Sequence[str] = SHADES) -> list[tuple[float, str]]:
    return list(zip(np.linspace(0, 1, len(colours)).tolist(), colours, strict=True))


def colour_axis(title: str, low: float, high: float, colours: Sequence[str] = SHADES) -> Spec:
    heading = {"text": plain(title), "side": "right", "font": {"size": 13}}
    return {
        "cmin": low,
        "cmax": high,
        "colorscale": shades(colours),
        "colorbar": {"title": heading, "thickness": 14, "outlinewidth": 0},
    }


def direction(measure: Scale) -> str:
    return "Lower is closer." if measure.is_distance else ""


class Members(NamedTuple):
    """One cluster's leaves, to read and to copy."""

    heading: str
    remark: str
    names: list[str]


class Listing(NamedTuple):
    """The clusters of several levels, by k, and the level to show first: 0 if there are none."""

    levels: Mapping[int, list[Members]]
    first: int
    is_open: bool


class Section(NamedTuple):
    heading: str
    caption: str
    # By the label of their tab. With neither figures nor a listing, the caption says why.
    figures: dict[str, Figure]
    listing: Listing | None = None


def grouping_attributes(result: xr.Dataset, dimension: str) -> list[str]:
    """Name the attributes that part the trees into a few groups, `method` and `file` first."""
    names = own_attributes(result, dimension)
    names.sort(key=lambda name: name not in ("method", "file"))
    most = min(len(COLOURS), result.sizes[dimension] - 1)
    return [name for name in names if 2 <= len(groups_of(result[name]).labels) <= most]


def groups_by(result: xr.Dataset, dimension: str, attribute: str | None = None) -> Groups:
    attribute = attribute or next(iter(grouping_attributes(result, dimension)), None)
    if attribute is None:
        return Groups("", ["trees"], np.zeros(result.sizes[dimension], np.int64))
    return _pooled(groups_of(result[checked_attribute(result, dimension, attribute)]))


def _pooled(groups: Groups) -> Groups:
    """Join the rarest groups into one, where there are more groups than colours."""
    if len(groups.labels) <= len(COLOURS):
        return groups
    common = np.sort(np.argsort(-np.bincount(groups.numbers), kind="stable")[: len(COLOURS) - 1])
    numbers = np.full(len(groups.labels), len(common))
    numbers[common] = np.arange(len(common))
    labels = [*(groups.labels[at] for at in common), "(others)"]
    return Groups(groups.attribute, labels, numbers[groups.numbers])


def strip(
    groups: Groups,
    of_member: Integers,
    positions: Sequence[Any],
    along: str,
    number: int = 0,
    palette: int = 1,
) -> list[Spec]:
    """Draw a strip of colours along the axis "x" or "y". The other axis is a `strip_axis`.

    Member i of `groups` is drawn at `positions[of_member[i]]`, or nowhere if that is -1. Members
    that share a position, as the leaves of a folded branch do, divide it among their groups. The
    default palette is the second, since clusters have the first.
    """
    groups, across = _pooled(groups), "y" if along == "x" else "x"
    counts = np.zeros((len(positions), len(groups.labels)))
    np.add.at(counts, (of_member[of_member >= 0], groups.numbers[of_member >= 0]), 1)
    shares = 0.9 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    starts = number - 0.45 + shares.cumsum(axis=1) - shares
    title = plain(printable(groups.attribute, 24))
    colours = PALETTES[palette % len(PALETTES)]
    return [
        {
            "type": "bar",
            "orientation": "v" if along == "x" else "h",
            along: [positions[at] for at in held.tolist()],
            across: shares[held, group],
            f"{across}axis": f"{across}2",
            "base": starts[held, group],
            "width": 1,
            "offset": -0.5,
            "name": label,
            "marker": {"color": colours[group], "line": {"width": 0}},
            **legend_group(f"strip {number}", title),
            "hovertemplate": f"{title}: %{{fullData.name}}<extra></extra>",
        }
        for group, label in enumerate(labels(groups.labels, 22))
        if len(held := np.flatnonzero(counts[:, group]))
    ]


def strip_axis(strips: int, domain: tuple[float, float]) -> Spec:
    """Make the layout's `xaxis2` or `yaxis2`, across some strips."""
    return {"domain": domain, "range": [-0.5, strips - 0.5], "fixedrange": True, "visible": False}


def strips_beside(
    layout: Spec, strips: int, own: tuple[float, float], rest: tuple[float, float]
) -> None:
    """Divide the width between the strips beside a figure's rows, and the `rest` of it."""
    layout["xaxis"]["domain"], layout["yaxis"]["anchor"] = rest, "x2"
    layout["xaxis2"] = strip_axis(strips, own)
