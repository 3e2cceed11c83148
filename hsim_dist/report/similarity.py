"""One pair's similarity against k."""

from collections.abc import Sequence

import numpy as np

from hsim_dist.errors import InputError
from hsim_dist.kernels.splits import splits_of
from hsim_dist.metrics.definitions import METRICS, checked_metrics
from hsim_dist.metrics.pair import similarity_metrics
from hsim_dist.options import Levels
from hsim_dist.report.curves import curve, value_axis, with_warnings
from hsim_dist.report.cut_warnings import CutWarnings
from hsim_dist.report.measures import MEASURES, Measure
from hsim_dist.report.reading import CURVE_LEVELS, LOPSIDED, spread_in_log
from hsim_dist.report.style import COLOURS, DASHES, Figure, figure
from hsim_dist.report.wording import printable, thinning
from hsim_dist.trees.levels import largest_cluster_share, resolve_levels, tied_cuts
from hsim_dist.trees.tree import Tree, leaf_count


def similarity_curves(a: Tree, b: Tree, metrics: Sequence[str], asked: Levels) -> Figure:
    metrics = checked_metrics(metrics, 0)
    if whole := [name for name in metrics if METRICS[name].whole_tree]:
        raise InputError(f"{whole[0]} is one number for two whole trees, so it has no curve.")
    held = resolve_levels(asked, min(leaf_count(a), leaf_count(b)))
    if not len(held):
        raise InputError("Trees of 2 leaves have no level between 1 and n: ask for levels 1,2.")
    levels = held[spread_in_log(held, CURVE_LEVELS)]
    pair = similarity_metrics(a, b, levels=levels)
    curves = [getattr(pair, name)()[::-1] for name in metrics]
    traces = [
        curve(
            levels,
            values,
            MEASURES[name].label,
            {"color": COLOURS[at % len(COLOURS)], "dash": DASHES[at % len(DASHES)], "width": 2.2},
        )
        for at, (name, values) in enumerate(zip(metrics, curves, strict=True))
    ]
    together = Measure("score", all(MEASURES[name].at_most_one for name in metrics))
    axis = value_axis(MEASURES[metrics[0]] if len(metrics) == 1 else together, curves)
    tied = [tied_cuts(tree.linkage[:, 2], levels) for tree in (a, b)]
    lopsided = [largest_cluster_share(splits_of(t.linkage), levels) >= LOPSIDED for t in (a, b)]
    warnings = CutWarnings(np.mean(tied, axis=0), np.mean(lopsided, axis=0), 2)
    traces, layout = with_warnings(traces, axis, warnings, levels, np.arange(len(levels)))
    title = f"Similarity of {printable(str(a.name), 30)} and {printable(str(b.name), 30)}"
    return figure(traces, title, [thinning(len(levels), len(held), "levels")], **layout)
