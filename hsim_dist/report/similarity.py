"""One pair's similarity against k."""

import numpy as np

from hsim_dist.analysis.two_trees import pair_curves
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.options import Levels, NameList
from hsim_dist.report.curves import curve, value_axis, with_warnings
from hsim_dist.report.style import COLOURS, DASHES, Figure, figure, titled
from hsim_dist.report.wording import printable, thinning
from hsim_dist.trees.tree import Tree


def similarity_curves(a: Tree, b: Tree, metrics: NameList, asked: Levels) -> Figure:
    levels, levels_asked, scores, cuts = pair_curves(a, b, metrics, asked)
    traces = [
        curve(
            levels,
            values,
            METRICS[name].label,
            {"color": COLOURS[at % len(COLOURS)], "dash": DASHES[at % len(DASHES)], "width": 2.2},
        )
        for at, (name, values) in enumerate(scores.items())
    ]
    widest = min((METRICS[name] for name in scores), key=lambda measure: measure.at_most_one)
    axis = value_axis(widest, scores.values()) | (titled("Score") if len(scores) > 1 else {})
    traces, layout = with_warnings(traces, axis, cuts, levels, np.arange(len(levels)))
    title = f"Similarity of {printable(str(a.name), 30)} and {printable(str(b.name), 30)}"
    return figure(traces, title, [thinning(len(levels), levels_asked, "levels")], **layout)
