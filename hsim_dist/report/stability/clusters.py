"""Each cluster's stability, at each level."""

import numpy as np

from hsim_dist.analysis.reading import spread_in_log
from hsim_dist.analysis.study import DISSOLVED, RECOVERED, StudyView
from hsim_dist.report.clustering.marks import clusters_at, marks, marks_layout
from hsim_dist.report.style import Figure, dashed_across, figure, titled
from hsim_dist.report.wording import thinning

_MOST_LEVELS, _MOST_POINTS = 20, 5000


def cluster_stability(view: StudyView) -> Figure:
    places = spread_in_log(view.levels, _MOST_LEVELS, [view.focus])
    places = places[: max(np.count_nonzero(view.levels[places].cumsum() <= _MOST_POINTS), 1)]
    clusters, levels = clusters_at(view, places), view.levels[places]
    # Side by side within a level, so that equal values do not hide each other.
    offsets = 0.5 * ((clusters.number + 0.5) / clusters.k - 0.5)
    return figure(
        marks(clusters, clusters.k + offsets, clusters.score, largest=18),
        "Stability of each cluster",
        ["A larger mark is a larger cluster.", thinning(len(places), len(view.levels), "levels")],
        yaxis=titled("Mean Jaccard overlap", range=[0, 1.06], dtick=0.25),
        **marks_layout(view, levels, dashed_across(DISSOLVED), dashed_across(RECOVERED)),
    )
