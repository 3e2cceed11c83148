"""The report's figures, as Plotly figures for notebooks and papers.

`result` is a finished result or its store. `metric` is one that the result holds: by default
`adjusted_rand`, or else the one that best judges one level against another.
"""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from hsim_dist.analysis.consensus import ConsensusView as _ConsensusView
from hsim_dist.analysis.view import ResultLike as _Result
from hsim_dist.analysis.view import finished as _finished
from hsim_dist.options import Levels as _Levels
from hsim_dist.options import NameList as _NameList
from hsim_dist.report import curves as _similarity
from hsim_dist.report import dendrograms as _tanglegram
from hsim_dist.report import selection as _selection
from hsim_dist.report.clustering import figures as _leaves
from hsim_dist.report.clustering import figures as _matrix
from hsim_dist.report.clustering import figures as _splits
from hsim_dist.report.clustering import tree as _tree
from hsim_dist.report.comparison import heatmap as _heatmap
from hsim_dist.report.comparison import heatmap as _tree_map
from hsim_dist.report.comparison import runs as _runs
from hsim_dist.report.comparison import sections as _agreement
from hsim_dist.report.comparison import sections as _choices
from hsim_dist.report.consensus import sections as _consensus
from hsim_dist.report.score import sections as _scores
from hsim_dist.report.stability import sections as _clusters
from hsim_dist.report.stability import sections as _dendrogram
from hsim_dist.report.stability import sections as _evidence
from hsim_dist.report.stability import sections as _levels
from hsim_dist.report.style import Figure as _Figure
from hsim_dist.trees.tree import as_tree as _as_tree

__all__ = [
    "agreement",
    "agreement_by_choice",
    "best_cuts",
    "cluster_splits",
    "cluster_stability",
    "consensus_heatmap",
    "cut_scores",
    "dendrogram",
    "heatmap",
    "leaf_stability",
    "pac",
    "rogue_leaves",
    "runs",
    "scores",
    "similarity",
    "split_tests",
    "stability",
    "supported_tree",
    "tanglegram",
    "tree_map",
    "typical_trees",
]


def agreement(result: _Result, *, metric: str | None = None) -> _Figure:
    """A comparison's mean against k, with its spread, and each pair's curve if they are few."""
    return _agreement.agreement(*_selection.comparison_by_level(result, metric))


def agreement_by_choice(
    result: _Result, *, metric: str | None = None, k: int | None = None, by: _NameList | None = None
) -> _Figure:
    """A comparison's agreement between trees that differ in just one choice: at `k`, or against k.

    `by` names the tree attributes that count as choices: by default, all that vary.
    """
    return _choices.agreement_by_choice(_selection.comparison(result, metric, k), by)


def heatmap(
    result: _Result, *, metric: str | None = None, k: int | None = None, by: _NameList | None = None
) -> _Figure:
    """A comparison's tree-by-tree matrix: at level `k`, or with a slider over the levels.

    `by` names the tree attributes that get a bar of colour: by default, those with few values.
    """
    return _heatmap.heatmap(*_selection.excerpt(result, metric, k), by)


def runs(result: _Result, *, metric: str | None = None) -> _Figure:
    """A comparison's distances within and between a sampler's runs, each of which is one file."""
    return _runs.run_distances(*_selection.runs(result, metric))


def tree_map(
    result: _Result, *, metric: str | None = None, k: int | None = None, by: str | None = None
) -> _Figure:
    """A comparison's trees on a plane, at level `k` or over the levels.

    `by` is the tree attribute to colour by: by default `method`, or another with few values.
    """
    return _tree_map.tree_map(*_selection.tree_map(result, metric, k), by)


def typical_trees(result: _Result, *, metric: str | None = None, k: int | None = None) -> _Figure:
    """A comparison's trees from the most typical to the outliers, at level `k` or on average."""
    view = _selection.comparison(result, metric, k)
    return _agreement.typical_trees(view, view.metric)


def scores(result: _Result, *, metric: str | None = None) -> _Figure:
    """A score's curve for each tree, with the best cut marked."""
    view = _selection.score(result)
    return _scores.score_curves(view, view.chosen(metric))


def best_cuts(result: _Result) -> _Figure:
    """A score's trees in order, each at its best level."""
    return _scores.best_cuts(_selection.score(result))


def stability(result: _Result) -> _Figure:
    """A study's stability against k, beside the noise control."""
    return _levels.stability_curve(_selection.study(result))


def cut_scores(result: _Result) -> _Figure:
    """The score by which a study chose its cut, against k: for each method, under `auto`."""
    return _evidence.cut_scores(_selection.study(result))


def split_tests(result: _Result) -> _Figure:
    """A study's p-value for the split that makes each level."""
    return _evidence.split_tests(_selection.study(result))


def pac(result: _Result) -> _Figure:
    """The share of ambiguous leaf pairs against k, for a study or a consensus."""
    view = _selection.clustering(result)
    if isinstance(view, _ConsensusView):
        return _consensus.consensus_curves(view)
    return _levels.pac_curve(_selection.study(result))


def cluster_stability(result: _Result) -> _Figure:
    """Each cluster's Jaccard stability at each level of a study."""
    return _clusters.cluster_stability(_selection.study(result))


def cluster_splits(result: _Result) -> _Figure:
    """How the clusters of a study or a consensus split from one level to the next."""
    return _splits.cluster_splits(_selection.clustering(result))


def dendrogram(
    result: _Result, *, k: int | None = None, support: str | None = None, labels: _Any = None
) -> _Figure:
    """A study's reference tree, cut at `k`: by default the suggested level.

    `support` is `au`, `clade_frequency`, `bp` or `si`: by default the first that the study has.
    `labels` are known classes, as `hs.score` takes them, to lay under the leaves.
    """
    view = _selection.study(result, k, labels)
    return _dendrogram.dendrogram(view, view.chosen_support(support))


def consensus_heatmap(result: _Result, *, k: int | None = None, labels: _Any = None) -> _Figure:
    """The consensus matrix of a consensus or a study at `k`, with each cluster's leaves together.

    `labels` are known classes, as `hs.score` takes them, to lay beside the leaves.
    """
    return _matrix.consensus_heatmap(_selection.clustering(result, k, labels))


def supported_tree(
    result: _Result, *, k: int | None = None, support: str | None = None, labels: _Any = None
) -> _Figure:
    """The tree of a consensus or a study, with its polytomies and the clusters at `k`.

    `support` is `clade_transfer`, the default, or `clade_frequency`. `labels` are known classes.
    """
    return _tree.supported_tree(_selection.clustering(result, k, labels), support)


def rogue_leaves(result: _Result) -> _Figure:
    """The leaves of a consensus that must move most often to make its clades."""
    return _consensus.rogue_leaves(_ConsensusView(_finished(result, "consensus")))


def leaf_stability(result: _Result, *, k: int | None = None, labels: _Any = None) -> _Figure:
    """The least stable leaves of a study or a consensus at `k`: by default the report's level."""
    return _leaves.least_stable_leaves(_selection.clustering(result, k, labels))


def similarity(
    a: _Any,
    b: _Any,
    /,
    *,
    metrics: str | _Sequence[str] = "adjusted_rand",
    levels: _Levels = "all",
) -> _Figure:
    """The similarity of two Trees or linkages against k, with a curve for each metric."""
    return _similarity.similarity_curves(_as_tree(a, "A"), _as_tree(b, "B"), metrics, levels)


def tanglegram(a: _Any, b: _Any, /, *, k: int | None = None) -> _Figure:
    """Two Trees or linkages face to face. `k` colours the first one's clusters at that level."""
    return _tanglegram.tanglegram(_as_tree(a, "A"), _as_tree(b, "B"), k)
