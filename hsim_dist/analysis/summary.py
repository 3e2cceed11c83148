"""Any result's findings, as numbers."""

import xarray as xr

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.comparison.summary import comparison_summary
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.consensus import ConsensusView
from hsim_dist.analysis.score import ScoreView
from hsim_dist.analysis.study import StudyView
from hsim_dist.analysis.view import KINDS, ResultLike, finished
from hsim_dist.errors import InputError
from hsim_dist.options import NameList

AnyView = ComparisonView | ScoreView | ClusteringView

# The kinds of result that have one measure, and so take no metric.
VIEWS: dict[str, type[ClusteringView]] = {"consensus": ConsensusView, "stability": StudyView}


def summarize(
    result: ResultLike, metric: str | None = None, k: int | None = None, by: NameList | None = None
) -> xr.Dataset:
    """Every number that a result's report states, as a small Dataset in memory.

    Parameters
    ----------
    result
        A finished result of any job: the Dataset, or its store.
    metric
        The metric that judges a comparison or a score. By default it is `adjusted_rand`, or else
        the best judge that the result has.
    k
        The level to look at in detail, in place of the one that the report would choose.
        Variables over `k` keep all their levels.
    by
        The trees' attributes that count as choices in a comparison's `agreement_across`.
        By default, all that vary. The others are ignored.
    """
    return summary_of(view_of(result, metric, k), by)


def view_of(result: ResultLike, metric: str | None = None, k: int | None = None) -> AnyView:
    dataset = finished(result)
    kind = dataset.attrs["kind"]
    if kind == "comparison":
        return ComparisonView(dataset, metric, k)
    if kind == "score":
        return ScoreView(dataset, metric, k)
    if metric is not None and metric not in dataset:
        raise InputError(f"A result of {KINDS[kind]} has no metric {metric!r}. Leave metric out.")
    return VIEWS[kind](dataset, k)


def summary_of(view: AnyView, by: NameList | None = None, brief: bool = False) -> xr.Dataset:
    """`brief` keeps to what the sentences state, which is quick to read from a large result."""
    if isinstance(view, ComparisonView):
        return comparison_summary(view, by, brief)
    if by is not None:
        raise InputError(
            "by names attributes of the trees in a result of hs.compare. Leave it out."
        )
    return view.summary() if isinstance(view, ScoreView) else view.summary(brief)
