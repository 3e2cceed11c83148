"""The report's figures, as Plotly figures for notebooks and papers.

`result` is a finished result or its store. `metric` is one that the result holds: by default
`adjusted_rand`, or else the one that best judges one level against another.
"""

from collections.abc import Sequence
from typing import Any

from plotly.graph_objects import Figure

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.comparison import Comparison
from hsim_dist.analysis.consensus import ConsensusView
from hsim_dist.analysis.score import ScoreView
from hsim_dist.analysis.study import StudyView
from hsim_dist.analysis.view import chosen_metric
from hsim_dist.options import Levels, NameList
from hsim_dist.report import clusters, comparison, consensus, curves, dendrograms, matrices, score
from hsim_dist.report.kinds import ResultLike, view_as, view_of
from hsim_dist.report.runs import runs_figure
from hsim_dist.report.stability import sections as study
from hsim_dist.trees.tree import as_tree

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


def __dir__() -> list[str]:
    return __all__


def agreement(result: ResultLike, *, metric: str | None = None) -> Figure:
    """Draw a comparison's mean against k, its spread, and each pair's curve if they are few."""
    view = view_as(Comparison, result)
    return Figure(comparison.agreement(view, chosen_metric(metric, view.per_level)))


def agreement_by_choice(
    result: ResultLike,
    *,
    metric: str | None = None,
    k: int | None = None,
    by: NameList | None = None,
) -> Figure:
    """Draw the agreement between trees that differ in just one choice: at `k`, or against k.

    `by` names the tree attributes that count as choices: by default, all that vary.
    """
    view = view_as(Comparison, result, k, metric=metric, by=by)
    return Figure(comparison.agreement_by_choice(view))


def heatmap(
    result: ResultLike,
    *,
    metric: str | None = None,
    k: int | None = None,
    by: NameList | None = None,
) -> Figure:
    """Draw a comparison's tree-by-tree matrix: at level `k`, or with a slider over the levels.

    `by` names the tree attributes that get a bar of colour: by default, those with few values.
    """
    view = view_as(Comparison, result, k, metric=metric)
    return Figure(matrices.heatmap(view, view.excerpt, by))


def runs(result: ResultLike, *, metric: str | None = None) -> Figure:
    """Draw a sampler's runs: a comparison's distances, or a consensus's split frequencies."""
    return Figure(runs_figure(view_of(result, metric=metric), metric))


def tree_map(
    result: ResultLike, *, metric: str | None = None, k: int | None = None, by: str | None = None
) -> Figure:
    """Draw a comparison's trees on a plane, at level `k` or over the levels.

    `by` is the tree attribute to colour by: by default `method`, or another with few values.
    """
    return Figure(matrices.tree_map(view_as(Comparison, result, k, metric=metric), by))


def typical_trees(result: ResultLike, *, metric: str | None = None, k: int | None = None) -> Figure:
    """Draw a comparison's trees from the most typical to the outliers, at `k` or on average."""
    view = view_as(Comparison, result, k, metric=metric)
    return Figure(comparison.typical_trees(view, view.metric))


def scores(result: ResultLike, *, metric: str | None = None) -> Figure:
    """Draw a score's curve for each tree, with the best cut marked."""
    view = view_as(ScoreView, result)
    return Figure(score.score_curves(view, chosen_metric(metric, view.per_level)))


def best_cuts(result: ResultLike) -> Figure:
    """Draw a score's trees in order, each at its best level."""
    return Figure(score.best_cuts(view_as(ScoreView, result)))


def stability(result: ResultLike) -> Figure:
    """Draw a study's stability against k, beside the noise control."""
    return Figure(study.stability_curve(view_as(StudyView, result)))


def cut_scores(result: ResultLike) -> Figure:
    """Draw the score by which a study chose its cut, against k: for each method, under `auto`."""
    return Figure(study.cut_scores(view_as(StudyView, result)))


def split_tests(result: ResultLike) -> Figure:
    """Draw a study's p-value for the split that makes each level."""
    return Figure(study.split_tests(view_as(StudyView, result)))


def pac(result: ResultLike) -> Figure:
    """Draw the share of ambiguous leaf pairs against k, for a study or a consensus."""
    view = view_as(ClusteringView, result)
    if isinstance(view, ConsensusView):
        return Figure(consensus.consensus_curves(view))
    return Figure(study.pac_curve(view_as(StudyView, result)))


def cluster_stability(result: ResultLike) -> Figure:
    """Draw each cluster's Jaccard stability at each level of a study."""
    return Figure(study.cluster_stability(view_as(StudyView, result)))


def cluster_splits(result: ResultLike) -> Figure:
    """Draw how the clusters of a study or a consensus split from one level to the next."""
    return Figure(clusters.cluster_splits(view_as(ClusteringView, result)))


def dendrogram(
    result: ResultLike,
    *,
    k: int | None = None,
    support: str | None = None,
    labels: Any = None,
    all_leaves: bool = False,
) -> Figure:
    """Draw a study's reference tree, cut at `k`: by default the suggested level.

    `support` is `au`, `clade_frequency`, `bp` or `si`: by default the first that the study has.
    `labels` are known classes, as `hs.score` takes them, to lay under the leaves.
    `all_leaves` draws every leaf in a wider figure, and not only the top branches.
    """
    view = view_as(StudyView, result, k, labels=labels)
    return Figure(study.dendrogram(view, view.chosen_support(support), all_leaves))


def consensus_heatmap(result: ResultLike, *, k: int | None = None, labels: Any = None) -> Figure:
    """Draw the consensus matrix of a consensus or a study at `k`, cluster by cluster.

    `labels` are known classes, as `hs.score` takes them, to lay beside the leaves.
    """
    return Figure(clusters.consensus_heatmap(view_as(ClusteringView, result, k, labels=labels)))


def supported_tree(
    result: ResultLike, *, k: int | None = None, support: str | None = None, labels: Any = None
) -> Figure:
    """Draw the tree of a consensus or a study, with its polytomies and the clusters at `k`.

    `support` is `clade_transfer`, the default, or `clade_frequency`. `labels` are known classes.
    """
    return Figure(
        dendrograms.supported_tree(view_as(ClusteringView, result, k, labels=labels), support)
    )


def rogue_leaves(result: ResultLike) -> Figure:
    """Draw the leaves of a consensus that must move most often to make its clades."""
    return Figure(consensus.rogue_leaves(view_as(ConsensusView, result)))


def leaf_stability(result: ResultLike, *, k: int | None = None, labels: Any = None) -> Figure:
    """Draw the least stable leaves of a study or a consensus, at `k` or at the report's level."""
    return Figure(clusters.least_stable_leaves(view_as(ClusteringView, result, k, labels=labels)))


def similarity(
    a: Any, b: Any, /, *, metrics: str | Sequence[str] = "adjusted_rand", levels: Levels = "all"
) -> Figure:
    """Draw the similarity of two Trees or linkages against k, with a curve for each metric."""
    return Figure(curves.similarity_curves(as_tree(a, "A"), as_tree(b, "B"), metrics, levels))


def tanglegram(a: Any, b: Any, /, *, k: int | None = None) -> Figure:
    """Draw two Trees or linkages face to face. `k` colours the first one's clusters there."""
    return Figure(dendrograms.tanglegram(as_tree(a, "A"), as_tree(b, "B"), k))
