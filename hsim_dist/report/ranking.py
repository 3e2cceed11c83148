"""Named things in order of a value, as a dot plot."""

from collections.abc import Sequence

import numpy as np

from hsim_dist.analysis.attributes import Groups
from hsim_dist.arrays import Floats, Integers
from hsim_dist.report.style import (
    COLOURS,
    MUTED,
    SYMBOLS,
    Figure,
    Spec,
    dashed_across,
    figure,
    labels,
    titled,
)

MOST_ROWS = 30


def both_ends(order: Integers) -> Integers:
    half = MOST_ROWS // 2
    return order if len(order) <= MOST_ROWS else np.concatenate([order[:half], order[-half:]])


def dot_plot(
    names: Sequence[str],
    values: Floats,
    remarks: Sequence[str],
    groups: Groups,
    title: str,
    notes: Sequence[str],
    axes: tuple[Spec, str],
    split: bool = False,
) -> Figure:
    """Rows run from the top. `split` draws a rule halfway down, where rows were left out."""
    rows, safe_remarks = np.array(labels(names), object), np.array(remarks, object)
    traces = [
        {
            "type": "scatter",
            "x": values[members],
            "y": rows[members].tolist(),
            "text": safe_remarks[members].tolist(),
            "name": label,
            "mode": "markers+text",
            "textposition": "middle right",
            "textfont": {"size": 11, "color": MUTED},
            "marker": {"size": 11, "color": COLOURS[group], "symbol": SYMBOLS[group]},
            "cliponaxis": False,
            "hovertemplate": "%{y}<br>%{x:.3f}<extra></extra>",
        }
        for group, label in enumerate(labels(groups.labels))
        if (members := groups.numbers == group).any()
    ]
    return figure(
        traces,
        title,
        notes,
        narrow={
            "yaxis": {
                "tickvals": rows.tolist(),
                "ticktext": labels(names, 22),
                "tickmode": "array",
            },
            "margin": {"r": 76},
        },
        xaxis=axes[0],
        yaxis=titled(
            axes[1],
            type="category",
            categoryarray=rows.tolist(),
            range=[len(rows) - 0.4, -0.6],
            dtick=1,
        ),
        shapes=[dashed_across(len(rows) / 2 - 0.5)] if split else [],
        showlegend=bool(groups.attribute),
        legend=titled(groups.attribute, x=1.1),
        margin={"r": 90},
        height=max(70 + 22 * len(rows), 200),
    )
