"""The tables that `hsim stability` prints: the evidence at each level, and the clusters at one."""

import numpy as np
import xarray as xr
from rich.table import Table

from hsim_dist.cli.columns import fixed, table_of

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
