"""What `hsim stability` prints: the suggested k, with the evidence beside it."""

import numpy as np
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hsim_dist.arrays import Floats
from hsim_dist.report.stability.sentences import clade_support
from hsim_dist.report.stability.view import Study

_ROWS_SHOWN, _OUTLIERS_NAMED = 30, 5


def show_stability(result: xr.Dataset, console: Console) -> None:
    def say(text: str) -> None:
        console.print(Text(text), soft_wrap=not console.is_terminal)

    options, suggested = result.attrs["options"], result.attrs.get("suggested_k")
    say(
        f"{result.sizes['leaf']:,} leaves, {options['method']} linkage, {options['distance']} "
        f"distances, {options['replicates']:,} replicates ({options['resample']})"
    )
    console.print(_level_table(result, suggested))
    if suggested is None:
        say("No k is suggested, as this study has no noise control.")
    elif suggested == 0:
        say(f"suggested_k = 0: no stable clusters at k = {options['levels']}.")
    else:
        for sentence in _evidence(result.sel(k=suggested)):
            say(sentence)
        if suggested == result["k"].values[-1]:
            say("That is the finest level studied: try finer ones too.")
        console.print(_cluster_table(result.sel(k=suggested)))
    if "au" in result:
        say(clade_support(Study(result), "au"))


def _evidence(level: xr.Dataset) -> list[str]:
    k, main = int(level["k"]), int(level["main_clusters"])
    mean, noise = (level[name].values.mean() for name in ("adjusted_rand", "null_adjusted_rand"))
    sentences = [
        f"suggested_k = {k}: {main} stable clusters, the weakest with a Jaccard index of "
        f"{float(level['weakest_jaccard']):.2f}.",
        f"The mean adjusted Rand index is {mean:.2f}, against {noise:.2f} for noise; "
        f"{float(level['adjusted_rand_needed']):.2f} was needed.",
    ]
    sizes = level["cluster_size"].values[level["membership"].values]
    if len(outliers := level["leaf"].values[sizes < level.attrs["smallest_cluster"]]):
        more = len(outliers) - _OUTLIERS_NAMED
        names = ", ".join(map(repr, map(str, outliers[:_OUTLIERS_NAMED])))
        sentences.append(f"Set aside as outliers: {names}{f' and {more} more' * (more > 0)}.")
    return sentences


def _level_table(result: xr.Dataset, suggested: int | None) -> Table:
    levels = result["k"].values
    columns = {"adjusted Rand": _fixed(result["adjusted_rand"].values.mean(axis=1))}
    notes = np.where(result["tied"].values, "tied", "").astype(object)
    if suggested is None:
        columns["weakest Jaccard"] = _fixed(result["cluster_jaccard"].min("cluster").values)
    else:
        columns |= {
            "noise": _fixed(result["null_adjusted_rand"].values.mean(axis=(1, 2))),
            "needed": _fixed(result["adjusted_rand_needed"].values),
            "main clusters": list(map(str, result["main_clusters"].values)),
            "weakest Jaccard": _fixed(result["weakest_jaccard"].values),
        }
        notes[result["stable"].values] = "stable"
        notes[levels == suggested] = "suggested"
    columns["PAC"] = _fixed(result["pac"].values)
    table = _table("k", *columns, "")
    shown = np.flatnonzero((np.arange(len(levels)) < _ROWS_SHOWN) | (levels == suggested))
    for row in shown:
        table.add_row(str(levels[row]), *(cells[row] for cells in columns.values()), notes[row])
    if len(shown) < len(levels):
        table.caption = f"{len(shown)} of {len(levels):,} levels"
    return table


def _cluster_table(level: xr.Dataset) -> Table:
    k, table = int(level["k"]), _table("cluster", "leaves", "Jaccard", "dissolved", "recovered")
    sizes, counted = level["cluster_size"].values[:k], level["cluster_replicates"].values[:k]
    jaccard = _fixed(level["cluster_jaccard"].values)
    outcomes = level["dissolved"].values, level["recovered"].values
    for cluster in np.sort(np.argsort(-sizes, kind="stable")[:_ROWS_SHOWN]):
        times = (f"{outcome[cluster]:,.0f} of {counted[cluster]:,.0f}" for outcome in outcomes)
        table.add_row(str(cluster), f"{sizes[cluster]:,.0f}", jaccard[cluster], *times)
    if k > _ROWS_SHOWN:
        table.caption = f"The {_ROWS_SHOWN} largest of {k:,} clusters"
    return table


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="right" if heading else "left")
    return table


def _fixed(values: Floats) -> list[str]:
    return ["-" if np.isnan(value) else f"{value:.2f}" for value in values]
