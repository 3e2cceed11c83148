"""The report's figures, as Plotly figures for notebooks and papers.

`result` is a finished result or its store. `metric` is one that the result holds: by default
`adjusted_rand`, or else the one that best judges one level against another.
"""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from hsim_dist.options import Levels as _Levels
from hsim_dist.report import selection as _selection
from hsim_dist.report import similarity as _similarity
from hsim_dist.report import tanglegram as _tanglegram
from hsim_dist.report.comparison import agreement as _agreement
from hsim_dist.report.comparison import heatmap as _heatmap
from hsim_dist.report.comparison import sample as _sample
from hsim_dist.report.comparison import tree_map as _tree_map
from hsim_dist.report.measures import chosen_metric as _chosen_metric
from hsim_dist.report.reading import ResultLike as _Result
from hsim_dist.report.score import figures as _scores
from hsim_dist.report.stability import clusters as _clusters
from hsim_dist.report.stability import dendrogram as _dendrogram
from hsim_dist.report.stability import leaves as _leaves
from hsim_dist.report.stability import levels as _levels
from hsim_dist.report.style import Figure as _Figure
from hsim_dist.trees.tree import as_tree as _as_tree

__all__ = [
    "agreement",
    "best_cuts",
    "cluster_splits",
    "cluster_stability",
    "dendrogram",
    "heatmap",
    "leaf_stability",
    "pac",
    "scores",
    "similarity",
    "stability",
    "tanglegram",
    "tree_map",
    "typical_trees",
]


def agreement(result: _Result, *, metric: str | None = None) -> _Figure:
    """A comparison's mean against k, with its spread, and each pair's curve if they are few."""
    view = _selection.comparison(result)
    return _agreement.agreement(view, _chosen_metric(metric, view.per_level))


def heatmap(result: _Result, *, metric: str | None = None, k: int | None = None) -> _Figure:
    """A comparison's tree-by-tree matrix: at level `k`, or with a slider over the levels."""
    view = _selection.comparison(result)
    chosen = _selection.metric_and_place(view, metric, k)
    return _heatmap.heatmap(view, _sample.sample_of(view, *chosen))


def tree_map(
    result: _Result, *, metric: str | None = None, k: int | None = None, by: str | None = None
) -> _Figure:
    """A comparison's trees on a plane, at level `k` or over the levels.

    `by` is the tree attribute to colour by: by default `method`, or another with few values.
    """
    view = _selection.comparison(result)
    chosen = _selection.metric_and_place(view, metric, k)
    return _tree_map.tree_map(view, _sample.sample_of(view, *chosen), by)


def typical_trees(result: _Result, *, metric: str | None = None, k: int | None = None) -> _Figure:
    """A comparison's trees from the most typical to the outliers, at level `k` or on average."""
    view = _selection.comparison(result)
    return _agreement.typical_trees(view, *_selection.metric_and_place(view, metric, k))


def scores(result: _Result, *, metric: str | None = None) -> _Figure:
    """A score's curve for each tree, with the best cut marked."""
    view = _selection.score(result)
    return _scores.score_curves(view, _chosen_metric(metric, view.metrics))


def best_cuts(result: _Result) -> _Figure:
    """A score's trees in order, each at its best level."""
    return _scores.best_cuts(_selection.score(result))


def stability(result: _Result) -> _Figure:
    """A study's stability against k, beside the noise control."""
    return _levels.stability_curve(_selection.study(result))


def pac(result: _Result) -> _Figure:
    """A study's share of ambiguous leaf pairs against k."""
    return _levels.pac_curve(_selection.study(result))


def cluster_stability(result: _Result) -> _Figure:
    """Each cluster's Jaccard stability at each level of a study."""
    return _clusters.cluster_stability(_selection.study(result))


def cluster_splits(result: _Result) -> _Figure:
    """How a study's clusters split from one level to the next."""
    return _clusters.cluster_splits(_selection.study(result))


def dendrogram(result: _Result, *, k: int | None = None, support: str | None = None) -> _Figure:
    """A study's reference tree, cut at `k`: by default the suggested level.

    `support` is `au`, `clade_frequency`, `bp` or `si`: by default the first that the study has.
    """
    view = _selection.study(result)
    place = _selection.place_in_study(view, k)
    return _dendrogram.dendrogram(view, place, _selection.support(view, support))


def leaf_stability(result: _Result, *, k: int | None = None) -> _Figure:
    """A study's least stable leaves at `k`: by default the suggested level."""
    view = _selection.study(result)
    place = _selection.place_in_study(view, k)
    return _leaves.least_stable_leaves(view, place)


def similarity(
    a: _Any,
    b: _Any,
    /,
    *,
    metrics: str | _Sequence[str] = "adjusted_rand",
    levels: _Levels = "all",
) -> _Figure:
    """The similarity of two Trees or linkages against k, with a curve for each metric."""
    names = [name.strip() for name in metrics.split(",")] if isinstance(metrics, str) else metrics
    return _similarity.similarity_curves(_as_tree(a, "A"), _as_tree(b, "B"), names, levels)


def tanglegram(a: _Any, b: _Any, /, *, k: int | None = None) -> _Figure:
    """Two Trees or linkages face to face. `k` colours the first one's clusters at that level."""
    return _tanglegram.tanglegram(_as_tree(a, "A"), _as_tree(b, "B"), k)
