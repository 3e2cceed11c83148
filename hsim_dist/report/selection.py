"""From the arguments of a figure to the view, metric and level that it draws."""

from hsim_dist.errors import InputError
from hsim_dist.options import unknown
from hsim_dist.report.comparison.view import Comparison
from hsim_dist.report.measures import chosen_metric
from hsim_dist.report.reading import ResultLike, finished, place_of_level
from hsim_dist.report.score.view import Score
from hsim_dist.report.stability.view import Study


def comparison(result: ResultLike) -> Comparison:
    return Comparison(finished(result, "comparison"))


def score(result: ResultLike) -> Score:
    return Score(finished(result, "score"))


def study(result: ResultLike) -> Study:
    return Study(finished(result, "stability"))


def metric_and_place(view: Comparison, metric: str | None, k: int | None) -> tuple[str, int | None]:
    metric = chosen_metric(metric, view.metrics)
    if k is not None and metric in view.whole_tree:
        raise InputError(f"{metric} compares whole trees, so it has no level. Leave k out.")
    return metric, None if k is None else place_of_level(view.levels, k)


def place_in_study(view: Study, k: int | None) -> int:
    return view.focus if k is None else place_of_level(view.levels, k)


def support(view: Study, asked: str | None) -> str | None:
    if asked is None or asked in view.supports:
        return asked or next(iter(view.supports), None)
    if not view.supports:
        raise InputError('This study has no clade support: that takes resample="features".')
    raise InputError(unknown("support in this study called", asked, view.supports))
