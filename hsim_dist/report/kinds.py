"""The kinds of result, and the way from any finished result to its numbers and its sentences."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, cast

import xarray as xr

from hsim_dist.analysis.comparison import Comparison
from hsim_dist.analysis.consensus import ConsensusView
from hsim_dist.analysis.monitor import MonitorView
from hsim_dist.analysis.runs import verdict_in
from hsim_dist.analysis.score import ScoreView
from hsim_dist.analysis.study import StudyView
from hsim_dist.analysis.view import View
from hsim_dist.errors import InputError, UnfinishedError
from hsim_dist.options import NameList
from hsim_dist.report import comparison, consensus, monitor, score
from hsim_dist.report.stability import sections as stability_page
from hsim_dist.report.stability import sentences as stability
from hsim_dist.report.style import Section
from hsim_dist.store.location import StoreLike
from hsim_dist.store.result import open_result

ResultLike = xr.Dataset | StoreLike
AnyView = TypeVar("AnyView", bound=View)

# Variables are read by axis, and a user may have transposed them.
_LEADING = ("statistic", "k", "tree_a", "null_set", "clade", "change")


class Kind(NamedTuple):
    """`texts` is a module with a TITLE, scope(view) and sentences(summary)."""

    job: str
    view: type[View]
    texts: ModuleType
    sections: Callable[[Any, xr.Dataset], Iterable[Section]]


KINDS = {
    "comparison": Kind("hs.compare", Comparison, comparison, comparison.sections),
    "consensus": Kind("hs.consensus", ConsensusView, consensus, consensus.sections),
    "monitor": Kind("hs.monitor", MonitorView, monitor, monitor.sections),
    "score": Kind("hs.score", ScoreView, score, score.sections),
    "stability": Kind("hs.stability", StudyView, stability, stability_page.sections),
}


class Findings(list[str]):
    """Sentences, which a notebook shows as paragraphs and not as a list's quoted items."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n\n".join(self))


def summarize(
    result: ResultLike, metric: str | None = None, k: int | None = None, by: NameList | None = None
) -> xr.Dataset:
    """Give every number that a result's report states, as a small Dataset in memory.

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
    return view_of(result, k, metric=metric, by=by).summary()


def findings(result: ResultLike) -> list[str]:
    """Give the sentences of a result's report: the answer first, and then what to beware of.

    Parameters
    ----------
    result
        A finished result of any job: the Dataset, or its store.
    """
    return sentences(view_of(result).summary(brief=True))


def sentences(summary: xr.Dataset) -> list[str]:
    """Put a summary into words. The names in them are not escaped."""
    return Findings(kind_of(summary).texts.sentences(summary))


def is_alarm(summary: xr.Dataset) -> bool:
    """Tell whether the newest tree of a monitor changed, or a sampler's runs do not agree."""
    return bool(summary.get("newest_changed", False)) or verdict_in(summary) is False


def kind_of(result: xr.Dataset) -> Kind:
    return KINDS[result.attrs["kind"]]


def view_of(result: ResultLike, k: int | None = None, **options: Any) -> View:
    return view_as(View, result, k, **options)


def view_as(
    wanted: Callable[..., AnyView], result: ResultLike, k: int | None = None, **options: Any
) -> AnyView:
    """Open a result whose view is of the `wanted` class, and refuse an option that it lacks."""
    dataset = _finished(result, cast(type, wanted))
    kind = kind_of(dataset)
    given = {name: value for name, value in options.items() if value is not None}
    # A study has one measure, and naming that one changes nothing.
    if "metric" not in kind.view.options and given.get("metric") in dataset:
        del given["metric"]
    for name in given.keys() - kind.view.options:
        jobs = " or ".join(other.job for other in KINDS.values() if name in other.view.options)
        raise InputError(f"The option {name} is for a result of {jobs}, not {kind.job}.")
    labels = given.pop("labels", None)
    view: Any = kind.view(dataset, k, **given)
    if labels is not None:
        view.take_classes(labels)
    return cast(AnyView, view)


def _finished(result: ResultLike, view: type) -> xr.Dataset:
    """Open a result, and refuse one that is not whole or that has another kind of view."""
    dataset = result if isinstance(result, xr.Dataset) else open_result(result)
    jobs = {name: kind.job for name, kind in KINDS.items() if issubclass(kind.view, view)}
    if dataset.attrs.get("kind") not in jobs:
        makers = " or ".join(jobs.values())
        raise InputError(f"This needs a result of {makers}, with its attributes.")
    if not dataset.attrs.get("complete"):
        raise UnfinishedError("The result is unfinished. Run its job again to carry on.")
    dataset = dataset.transpose(*_LEADING, ..., missing_dims="ignore")
    if "k" not in dataset.coords:
        return dataset
    if not dataset.sizes.get("k"):
        raise InputError("The result has no levels left. Select them with a list: sel(k=[3]).")
    return dataset if dataset.indexes["k"].is_monotonic_increasing else dataset.sortby("k")
