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
    "pac": "PAC",
}


def level_table(summary: xr.Dataset) -> Table:
    levels, suggested = summary["k"].values, summary.get("suggested_k", 0)
    columns = {
        heading: fixed(summary[name].values)
        for name, heading in _LEVEL_COLUMNS.items()
        if name in summary
    }
    notes = np.where(summary["tied_share"].values, "tied", "").astype(object)
    if "stable" in summary:
        notes[summary["stable"].values] = "stable"
    notes[levels == int(suggested)] = "suggested"
    table = table_of("k", *columns, "")
    shown = np.flatnonzero((np.arange(len(levels)) < _ROWS_SHOWN) | (levels == int(suggested)))
    for row in shown:
        table.add_row(str(levels[row]), *(cells[row] for cells in columns.values()), notes[row])
    if len(shown) < len(levels):
        table.caption = f"{len(shown)} of {len(levels):,} levels"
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
