"""A result as one HTML page that needs nothing else."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from hsim_dist.errors import InputError
from hsim_dist.formats.files import FilePath
from hsim_dist.formats.writing import replacing
from hsim_dist.report.comparison import sections as comparison_page
from hsim_dist.report.comparison import sentences as comparison_text
from hsim_dist.report.comparison.view import Comparison
from hsim_dist.report.provenance import provenance
from hsim_dist.report.reading import ResultLike, finished
from hsim_dist.report.score import sections as score_page
from hsim_dist.report.score import sentences as score_text
from hsim_dist.report.score.view import Score
from hsim_dist.report.section import Section
from hsim_dist.report.stability import sections as study_page
from hsim_dist.report.stability import sentences as study_text
from hsim_dist.report.stability.view import Study
from hsim_dist.report.style import Figure


class _Content(NamedTuple):
    title: str
    scope: str
    findings: Iterable[str]
    sections: Iterable[Section]


def write_report(result: ResultLike, path: FilePath) -> None:
    """Write a result's findings and figures as one page that opens offline.

    Parameters
    ----------
    result
        A finished result of `compare`, `score` or `stability`: the Dataset, or its store.
    path
        The .html file. One that is there is replaced once the new page is whole.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is written as .html.")
    dataset = finished(result)
    environment = Environment(
        loader=PackageLoader("hsim_dist.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure_json"] = _figure_json
    with replacing(path) as temporary:
        page = environment.get_template("page.html").stream(
            **_content(dataset)._asdict(), provenance=provenance(dataset), plotly=get_plotlyjs()
        )
        page.dump(str(temporary), encoding="utf-8")


def _content(result: xr.Dataset) -> _Content:
    if result.attrs["kind"] == "comparison":
        trees = Comparison(result)
        return _Content(
            "How the trees agree",
            comparison_text.scope(trees),
            comparison_text.sentences(trees),
            comparison_page.sections(trees),
        )
    if result.attrs["kind"] == "stability":
        study = Study(result)
        return _Content(
            "How stable the clusters are",
            study_text.scope(study),
            study_text.sentences(study),
            study_page.sections(study),
        )
    score = Score(result)
    return _Content(
        "How the trees recover the labels",
        score_text.scope(score),
        score_text.sentences(score),
        score_page.sections(score),
    )


def _figure_json(figure: Figure) -> str:
    """With no < in it, nothing can close the script element. Plotly's own also escapes every /."""
    text = json.dumps(json.loads(figure.to_json()), separators=(",", ":"), ensure_ascii=False)
    return text.replace("<", "\\u003c")
