"""What a command prints of its result: a table or two, and the findings."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from rich.table import Table

from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.study import StudyView
from hsim_dist.analysis.summary import summary_of, view_of
from hsim_dist.cli.columns import fixed, table_of
from hsim_dist.cli.stability_text import cluster_table, level_table, method_table
from hsim_dist.report.findings import sentences
from hsim_dist.report.stability.sentences import scope
from hsim_dist.report.wording import printable

_FEW_TREES, _PAIRS_SHOWN, _COLUMNS_SHOWN = 40, 8, 7
_LEVELS_SHOWN = (2, 3, 4, 5, 10, 20, 50, 100, 1000, 10_000)


def result_text(result: xr.Dataset) -> Iterator[str | Table]:
    view = view_of(result)
    summary = summary_of(view, brief=True)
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
    places = np.unique(nearest)[:_COLUMNS_SHOWN]
    table = table_of(*map(str, view.levels[places]), first=f"{view.metric} at k =")
    if view.metric in view.with_matrices and max(view.shape) <= _FEW_TREES:
        rows, columns, scores = view.closest_pairs(places)
        names = view.names(rows[:_PAIRS_SHOWN]), view.names(columns[:_PAIRS_SHOWN], "tree_b")
        for a, b, values in zip(*names, scores[:_PAIRS_SHOWN], strict=True):
            table.add_row(f"{printable(a)} / {printable(b)}", *fixed(values))
        if len(rows) > _PAIRS_SHOWN:
            table.caption = f"The {_PAIRS_SHOWN} closest of {len(rows):,} pairs"
        table.add_section()
    pairs = "the sampled pairs" if view.is_sampled else "all pairs"
    for statistic, ending in (("mean", ""), ("min", "_min"), ("max", "_max")):
        table.add_row(
            f"{statistic} of {pairs}", *fixed(summary[f"agreement{ending}"].values[places])
        )
    if view.is_sampled:
        errors = summary["agreement_error"].values[places]
        table.add_row("standard error of the mean", *(f"{error:.2g}" for error in errors))
    return table
