"""Results as one HTML page that needs nothing else."""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import plotly
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray
from plotly.offline import get_plotlyjs

import hsim_dist
from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.view import View, attribute_names, groups_of
from hsim_dist.errors import InputError
from hsim_dist.formats.files import FilePath, replacing
from hsim_dist.options import takes
from hsim_dist.report.kinds import ResultLike, kind_of, view_of
from hsim_dist.report.options import ReportKeywords, ReportOptions
from hsim_dist.report.style import Figure, Section
from hsim_dist.report.wording import listed, printable

_LONG_ARRAY = 16


def _provenance(result: xr.Dataset) -> dict[str, list[tuple[str, str]]]:
    drawn_with = f"hsim_dist {hsim_dist.__version__}, Plotly {plotly.__version__}"
    tables = {
        "Options": [*_rows(result.attrs.get("options", {}))],
        "Tree attributes": [*_attributes(result)],
        "Inputs": [*_rows(result.attrs.get("inputs", {}))],
        "Versions": [*_rows(result.attrs.get("versions", {})), ("this page", drawn_with)],
    }
    return {heading: rows for heading, rows in tables.items() if rows}


def _rows(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in entries.items():
        label = name if prefix in ("", "trees") else f"{prefix}: {name}"
        if isinstance(value, Mapping):
            yield from _rows(value, label)
        elif value is not None:
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            yield label, printable(text, 400)


def _attributes(result: xr.Dataset) -> Iterator[tuple[str, str]]:
    """List the attributes that tell how the trees were built, such as their method."""
    second = ["tree_b"] if result.attrs["options"].get("against") else []
    for dimension in ("tree", "tree_a", *second):
        for name in attribute_names(result, dimension)[:20]:
            yield name, listed([printable(text) for text in groups_of(result[name]).labels], 6)


class _Chapter(NamedTuple):
    """What the page holds of one result."""

    title: str
    scope: str
    findings: list[str]
    sections: Iterable[Section]
    provenance: dict[str, list[tuple[str, str]]]


@takes(ReportOptions)
def write_report(
    result: ResultLike | Sequence[ResultLike], path: FilePath, **options: Unpack[ReportKeywords]
) -> None:
    """Write the findings and figures of a result, or of several, as one page that opens offline.

    Parameters
    ----------
    result
        A finished result of any job, as a Dataset or its store; or a list of such results.
    path
        The .html file. One that is there is replaced once the new page is whole.
    """
    chosen, path = ReportOptions.checked(options), Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is written as .html.")
    results: list[Any] = list(result) if isinstance(result, list | tuple) else [result]
    if not results:
        raise InputError("The list of results is empty.")
    views = [view_of(one, k=chosen.k) for one in results]
    _lay_classes(views, chosen)
    with replacing(path) as temporary:
        template = _environment().get_template("page.html")
        page = template.stream(parts=[_chapter(view) for view in views], plotly=get_plotlyjs())
        page.dump(str(temporary), encoding="utf-8")


def _lay_classes(views: list[View], chosen: ReportOptions) -> None:
    if chosen.labels is None:
        if chosen.label_column or chosen.id_column:
            raise InputError("label_column and id_column describe the labels. Give those too.")
        return
    if not (with_leaves := [view for view in views if isinstance(view, ClusteringView)]):
        raise InputError(
            "Labels are laid beside the leaves of a stability study or a consensus, and there is "
            "neither here. To judge trees by known classes, use score."
        )
    for view in with_leaves:
        view.take_classes(chosen.labels, chosen.label_column, chosen.id_column)


def _chapter(view: View) -> _Chapter:
    kind, summary = kind_of(view.result), view.summary(brief=True)
    return _Chapter(
        kind.texts.TITLE,
        kind.texts.scope(view),
        list(kind.texts.sentences(summary)),
        kind.sections(view, summary),
        _provenance(view.result),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hsim_dist.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    taken: Counter[str] = Counter()

    def anchor(heading: str) -> str:
        """Make an id from a heading. Two results may have sections of one name."""
        name = re.sub(r"\W+", "-", heading.lower())
        taken[name] += 1
        return name if taken[name] == 1 else f"{name}-{taken[name]}"

    environment.filters |= {"figure_json": _figure_json, "anchor": anchor}
    return environment


def _figure_json(figure: Figure) -> str:
    """Write strict JSON with no < in it, so that nothing can close the script element."""
    strict = json.loads(json.dumps(figure, default=_from_numpy), parse_constant=lambda _: None)
    return json.dumps(strict, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c")


def _from_numpy(values: NDArray[Any]) -> Any:
    """Give a long array of numbers as a typed array of plotly.js, which takes far less room."""
    if values.size < _LONG_ARRAY or values.dtype.kind not in "fiu":
        return values.tolist()
    kind = "f4" if values.dtype == np.float32 else "f8" if values.dtype.kind == "f" else "i4"
    data = base64.b64encode(values.astype(f"<{kind}").tobytes()).decode()
    return {"dtype": kind, "bdata": data, "shape": ",".join(map(str, values.shape))}
