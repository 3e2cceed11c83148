"""What the commands print on stdout. Names are printed as text, never as Rich markup."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from hsim_dist.limits import format_bytes, format_duration

if TYPE_CHECKING:
    import xarray as xr

    from hsim_dist.store.ensemble import Catalog

_FEW_TREES, _PAIRS_SHOWN = 40, 8
_LEVELS_SHOWN = (2, 3, 4, 5, 10, 20, 50, 100, 1000, 10_000)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    return console


def say(text: str) -> None:
    _console().print(text, soft_wrap=True)


def short(path: str) -> str:
    """A path as seen from the working folder, where it lies below that."""
    with suppress(ValueError):
        return str(Path(path).relative_to(Path.cwd()))
    return path


def show_ensemble(catalog: "Catalog", out: str) -> None:
    say(f"Ensemble: {short(out)} ({len(catalog.entries):,} trees on {catalog.universe:,} leaves)")


def show_result(result: "xr.Dataset", out: str) -> None:
    from hsim_dist.report.findings import findings

    kind = result.attrs["kind"]
    if kind == "plan":
        return _show_plan(result, out)
    if kind == "stability":
        from hsim_dist.cli.stability_text import show_stability

        show_stability(result, _console())
    else:
        if kind == "comparison":
            _show_agreement(result)
        for sentence in findings(result):
            _console().print(sentence, soft_wrap=not _console().is_terminal)
    return say(f"Result: {short(out)}")


def show_facts(facts: Mapping[str, Any]) -> None:
    progress = facts["progress"]
    state = f"unfinished, {progress['done']:,} of {progress['total']:,} tasks done"
    state = ("complete" if facts["complete"] else state) + ", running" * facts["running"]
    say(f"{short(facts['store'])}: {facts['kind']}, {state}")
    for name, value in facts.items():
        if name in ("options", "versions"):
            say(f"{name}: " + ", ".join(f"{key}={_plain(item)}" for key, item in value.items()))
        elif isinstance(value, int) and not isinstance(value, bool):
            say(f"{name}: {value:,}")


def _plain(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _show_plan(plan: "xr.Dataset", out: str) -> None:
    figures = {name: variable.item() for name, variable in plan.items()}
    unit, free = plan.attrs["unit"], figures["free_bytes"]
    say(f"Plan for {short(out)} (nothing was run)")
    say(f"  {unit}: {figures[unit]:,}\n  tasks: {figures['tasks']:,}")
    say(f"  memory for each worker: {format_bytes(figures['worker_bytes'])}")
    room = f" ({format_bytes(free)} free)" if np.isfinite(free) else ""
    say(f"  size on disk: about {format_bytes(figures['disk_bytes'])}{room}")
    wall, cpu = format_duration(figures["seconds"]), format_duration(figures["cpu_seconds"])
    workers = f"{figures['workers']} worker" + "s" * (figures["workers"] > 1)
    say(f"  time: about {wall} with {workers} ({cpu} of CPU time)")


def _show_agreement(result: "xr.Dataset") -> None:
    """The first per-level metric at a few levels: over all pairs, and for the closest pairs."""
    metric = next(
        (m for m in result.attrs["options"]["metrics"] if "k" in result[f"{m}_summary"].dims), None
    )
    if metric is None:
        return
    places = np.unique(
        np.minimum(np.searchsorted(result.k.values, _LEVELS_SHOWN), result.sizes["k"] - 1)
    )[:7]
    some = result.isel(k=places)
    table = Table(f"{metric} at k =", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for k in some.k.values:
        table.add_column(str(k), justify="right", no_wrap=True)

    def add(label: str, values: Any) -> None:
        table.add_row(label, *("-" if np.isnan(value) else f"{value:.2f}" for value in values))

    if metric in result and max(result.sizes["tree_a"], result.sizes["tree_b"]) <= _FEW_TREES:
        values = some[metric].values
        wanted = np.ones(values.shape[1:], bool)
        a, b = np.nonzero(wanted if result.attrs["options"]["against"] else np.triu(wanted, 1))
        closeness = np.ma.masked_invalid(values[:, a, b]).mean(axis=0)
        closeness *= -1 if metric == "variation_of_information" else 1
        for pair in (-closeness).argsort(kind="stable")[:_PAIRS_SHOWN]:
            add(
                f"{result.tree_a.values[a[pair]]} / {result.tree_b.values[b[pair]]}",
                values[:, a[pair], b[pair]],
            )
        if len(a) > _PAIRS_SHOWN:
            table.caption = f"The {_PAIRS_SHOWN} closest of {len(a):,} pairs"
        table.add_section()
    for statistic in ("mean", "min", "max"):
        add(f"{statistic} of all pairs", some[f"{metric}_summary"].sel(statistic=statistic).values)
    _console().print(table)
