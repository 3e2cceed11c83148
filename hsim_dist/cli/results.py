"""What a command prints of a result: tables and findings, or strict JSON for a workflow manager."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from rich import box
from rich.table import Table

from hsim_dist.analysis.matrices import ComparisonView
from hsim_dist.analysis.study import StudyView
from hsim_dist.report.kinds import is_alarm, sentences, view_of
from hsim_dist.report.stability.sentences import scope, setting_text
from hsim_dist.report.wording import printable


def table_of(*headings: str, first: str | None = None) -> Table:
    """Numbers stand to the right. `first` heads a column of names before them."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    if first is not None:
        table.add_column(first)
    for heading in headings:
        table.add_column(heading, justify="right" if heading else "left")
    return table


def fixed(values: NDArray[Any], digits: int = 2) -> list[str]:
    if values.dtype.kind in "iu":
        return [f"{value:,}" for value in values]
    return ["-" if np.isnan(value) else f"{value:z.{digits}f}" for value in values]


_ROWS_SHOWN = 30
# By the summary's variable, where it has one.
_LEVEL_COLUMNS = {
    "agreement": "adjusted Rand",
    "noise_agreement": "noise",
    "adjusted_rand_needed": "needed",
    "main_clusters": "main clusters",
    "weakest_jaccard": "weakest Jaccard",
    "separation": "separation",
    "cut_score": "score",
    "split_p": "split p",
    "pac": "PAC",
}


def level_table(summary: xr.Dataset) -> Table:
    levels, suggested = summary["k"].values, int(summary.get("suggested_k", 0))
    has_scores = "cut_score" in summary
    names = [name for name in _LEVEL_COLUMNS if name in summary]
    if has_scores:
        names.remove("adjusted_rand_needed")
    columns = {
        _LEVEL_COLUMNS[name]: fixed(summary[name].values, 3 if name == "split_p" else 2)
        for name in names
    }
    if "setting" in summary:
        settings = [*map(setting_text, summary["setting"].values.tolist())]
        columns = {summary.attrs["parameter"]: settings, **columns}
    notes = np.where(summary["tied_share"].values, "tied", "").astype(object)
    if has_scores:
        notes[summary["nested"].values] = "nested"
        notes[summary["runner_up"].values] = "runner-up"
        notes[levels == int(summary["best_k"])] = "unproven"
    elif "stable" in summary:
        notes[summary["stable"].values] = "stable"
    notes[levels == suggested] = "suggested"
    table = table_of("k", *columns, "")
    shown = np.flatnonzero(
        (np.arange(len(levels)) < _ROWS_SHOWN) | (levels == int(summary["detail_k"]))
    )
    for row in shown:
        table.add_row(str(levels[row]), *(cells[row] for cells in columns.values()), notes[row])
    if len(shown) < len(levels):
        table.caption = f"{len(shown)} of {len(levels):,} levels"
    return table


def method_table(summary: xr.Dataset) -> Table:
    """Under auto: each method at its own best level."""
    table = table_of("best k", "score", "mean Jaccard", "separation", "", first="method")
    for name in summary["candidate"].values:
        one = summary.sel(candidate=name)
        best = one[["candidate_score", "candidate_jaccard", "candidate_separation"]]
        k = int(one["candidate_k"])
        cells = fixed(best.reindex(k=[k]).to_dataarray().values.ravel())
        chosen = "chosen" if name == summary.attrs["suggested_method"] else ""
        table.add_row(name, str(k or "-"), *cells, chosen)
    return table


def cluster_table(summary: xr.Dataset) -> Table:
    table = table_of("cluster", "leaves", "Jaccard", "dissolved", "recovered")
    sizes, drawn = summary["cluster_size"].values, summary["cluster_replicates"].values
    jaccard = fixed(summary["cluster_jaccard"].values)
    outcomes = summary["dissolved"].values, summary["recovered"].values
    for cluster in np.sort(np.argsort(-sizes, kind="stable")[:_ROWS_SHOWN]):
        times = (f"{outcome[cluster]:,.0f} of {drawn[cluster]:,.0f}" for outcome in outcomes)
        table.add_row(str(cluster), f"{sizes[cluster]:,}", jaccard[cluster], *times)
    if len(sizes) > _ROWS_SHOWN:
        table.caption = f"The {_ROWS_SHOWN} largest of {len(sizes):,} clusters"
    return table


_FEW_TREES, _PAIRS_SHOWN, _COLUMNS_SHOWN = 40, 8, 7
_LEVELS_SHOWN = (2, 3, 4, 5, 10, 20, 50, 100, 1000, 10_000)


def result_text(result: xr.Dataset) -> Iterator[str | Table]:
    view = view_of(result)
    summary = view.summary(brief=True)
    if isinstance(view, ComparisonView) and view.metric in view.per_level:
        yield _agreement_table(view, summary)
    if isinstance(view, StudyView):
        yield scope(view)
        if "candidate_k" in summary:
            yield method_table(summary)
        yield level_table(summary)
        if view.suggested_k is not None:
            yield f"suggested_k = {view.suggested_k}"
    yield from sentences(summary)
    if isinstance(view, StudyView) and view.is_suggested:
        yield cluster_table(summary)


def _agreement_table(view: ComparisonView, summary: xr.Dataset) -> Table:
    """At a few levels: for the closest pairs, and over all pairs."""
    nearest = np.minimum(np.searchsorted(view.levels, _LEVELS_SHOWN), len(view.levels) - 1)
    indices = np.unique(nearest)[:_COLUMNS_SHOWN]
    table = table_of(*map(str, view.levels[indices]), first=f"{view.metric} at k =")
    if view.metric in view.with_matrices and max(view.shape) <= _FEW_TREES:
        rows, columns, scores = view.closest_pairs(indices)
        names = view.names(rows[:_PAIRS_SHOWN]), view.names(columns[:_PAIRS_SHOWN], "tree_b")
        for a, b, values in zip(*names, scores[:_PAIRS_SHOWN], strict=True):
            table.add_row(f"{printable(a)} / {printable(b)}", *fixed(values))
        if len(rows) > _PAIRS_SHOWN:
            table.caption = f"The {_PAIRS_SHOWN} closest of {len(rows):,} pairs"
        table.add_section()
    pairs = "the sampled pairs" if view.is_sampled else "all pairs"
    for statistic, ending in (("mean", ""), ("min", "_min"), ("max", "_max")):
        table.add_row(
            f"{statistic} of {pairs}", *fixed(summary[f"agreement{ending}"].values[indices])
        )
    if view.is_sampled:
        errors = summary["agreement_error"].values[indices]
        table.add_row("standard error of the mean", *(f"{error:.2g}" for error in errors))
    return table


# Variables along these grow with the input, and belong in an export.
_LONG_DIMENSIONS = {"tree", "leaf", "clade", "position", "k"}
_MOST_ENTRIES = 100


def result_json(store: str, summary: xr.Dataset) -> str:
    """Give one line, whose size does not grow with the result."""
    detail = summary.sel(k=int(summary["detail_k"])) if "detail_k" in summary else summary
    described = {name for variable in detail.data_vars.values() for name in variable.dims}
    entries = {
        "result": store,
        "kind": summary.attrs["kind"],
        "alarm": is_alarm(summary),
        "findings": sentences(summary),
        **{name: _plain(value) for name, value in summary.attrs.items()},
        **{
            str(name): _entry(detail[name])
            for name, variable in detail.variables.items()
            if _LONG_DIMENSIONS.isdisjoint(variable.dims) and name not in {"k", *described}
        },
    }
    return json.dumps(entries, allow_nan=False)


def _entry(variable: xr.DataArray) -> Any:
    """Give a scalar as it is, and an array as an object by its labels, or else as a list."""
    if not variable.ndim:
        return _plain(variable.item())
    dimension, rows = variable.dims[0], list(map(_entry, variable[:_MOST_ENTRIES]))
    if dimension not in variable.coords or dimension == variable.name:
        return rows
    return dict(zip(map(str, variable[dimension].values[:_MOST_ENTRIES]), rows, strict=True))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
