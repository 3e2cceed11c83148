"""From the arguments of a function in `hs.plot` to what its figure draws."""

from typing import Any, TypeVar

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.comparison.runs import FEWEST_TREES, MOST_RUNS, run_metric, runs_of
from hsim_dist.analysis.comparison.view import (
    ComparisonView,
    Excerpt,
    TreeMap,
    excerpt_of,
    tree_map_of,
)
from hsim_dist.analysis.score import ScoreView
from hsim_dist.analysis.study import StudyView
from hsim_dist.analysis.summary import VIEWS
from hsim_dist.analysis.view import Groups, ResultLike, chosen_metric, finished
from hsim_dist.errors import InputError

WithLeaves = TypeVar("WithLeaves", bound=ClusteringView)


def comparison(result: ResultLike, metric: str | None, k: int | None = None) -> ComparisonView:
    return ComparisonView(finished(result, "comparison"), metric, k)


def comparison_by_level(result: ResultLike, metric: str | None) -> tuple[ComparisonView, str]:
    view = comparison(result, None)
    return view, chosen_metric(metric, view.per_level)


def excerpt(
    result: ResultLike, metric: str | None, k: int | None
) -> tuple[ComparisonView, Excerpt]:
    view = comparison(result, metric, k)
    return view, excerpt_of(view, view.metric, view.asked)


def tree_map(
    result: ResultLike, metric: str | None, k: int | None
) -> tuple[ComparisonView, Excerpt, TreeMap]:
    view, part = excerpt(result, metric, k)
    if (found := tree_map_of(view, part)) is None:
        raise InputError("A map needs at least three trees that were compared with each other.")
    return view, part, found


def runs(result: ResultLike, metric: str | None) -> tuple[ComparisonView, Excerpt, Groups]:
    view = comparison(result, metric)
    if (found := runs_of(view)) is None:
        raise InputError(
            f"This figure needs trees that were imported from 2 to {MOST_RUNS} files, with at "
            f"least {FEWEST_TREES} in each, and compared with each other."
        )
    return view, excerpt_of(view, metric or run_metric(view) or view.metric, view.focus), found


def score(result: ResultLike) -> ScoreView:
    return ScoreView(finished(result, "score"))


def study(result: ResultLike, k: int | None = None, labels: Any = None) -> StudyView:
    return _with_classes(StudyView(finished(result, "stability"), k), labels)


def clustering(result: ResultLike, k: int | None = None, labels: Any = None) -> ClusteringView:
    dataset = finished(result, *VIEWS)
    return _with_classes(VIEWS[dataset.attrs["kind"]](dataset, k), labels)


def _with_classes(view: WithLeaves, labels: Any) -> WithLeaves:
    if labels is not None:
        view.take_classes(labels)
    return view
