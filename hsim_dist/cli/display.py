"""What the commands print on stdout. Names stay text: no markup, and no control characters."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hsim_dist.errors import readable, shorten
from hsim_dist.limits import format_bytes, format_duration

if TYPE_CHECKING:
    import xarray as xr

    from hsim_dist.store.ensemble import Catalog


_LONGEST_VALUE = 200


def say(text: str) -> None:
    print(readable(text), flush=True)


def short(path: str) -> str:
    """Return a path as seen from the working folder, where it lies below that."""
    with suppress(ValueError):
        return str(Path(path).relative_to(Path.cwd()))
    return path


def show_ensemble(catalog: "Catalog", out: str) -> None:
    trees = "1 tree" if len(catalog) == 1 else f"{len(catalog):,} trees"
    say(f"Ensemble: {short(out)} ({trees} on {catalog.universe:,} leaves)")


def show_result(result: "xr.Dataset", out: str) -> None:
    from rich.console import Console

    from hsim_dist.cli.results import result_text

    if result.attrs["kind"] == "plan":
        return _show_plan(result, out)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    for part in result_text(result):
        if isinstance(part, str):
            console.print(readable(part), soft_wrap=not console.is_terminal)
        else:
            console.print(part)
    return say(f"Result: {short(out)}")


def show_facts(facts: Mapping[str, Any]) -> None:
    progress = facts["progress"]
    state = f"unfinished, {progress['done']:,} of {progress['total']:,} tasks done"
    state = "complete" if facts["complete"] else state
    if facts["running"]:
        state += ", running"
    say(f"{short(facts['store'])}: {facts['kind']}, {state}")
    for name, value in facts.items():
        if name in ("options", "versions"):
            say(f"{name}: {_settings(value)}")
        elif name == "builds":
            for number, build in enumerate(value, 1):
                say(f"build {number}: {_settings(build['options'])}")
        elif isinstance(value, int) and not isinstance(value, bool):
            say(f"{name}: {value:,}")


def _settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={_plain(value)}" for key, value in values.items())


def _plain(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return shorten(text, _LONGEST_VALUE).replace("\n", "\\n")


def _show_plan(plan: "xr.Dataset", out: str) -> None:
    figures = {name: variable.item() for name, variable in plan.items()}
    unit, free = plan.attrs["unit"], figures["free_bytes"]
    say(f"Plan for {short(out)} (nothing was run)")
    say(f"  {unit}: {figures[unit]:,}\n  tasks: {figures['tasks']:,}")
    say(f"  memory for each worker: {format_bytes(figures['worker_bytes'])}")
    room = f" ({format_bytes(free)} free)" if np.isfinite(free) else ""
    say(f"  size on disk: about {format_bytes(figures['disk_bytes'])}{room}")
    wall, cpu = format_duration(figures["seconds"]), format_duration(figures["cpu_seconds"])
    workers = f"{figures['workers']} worker{'s' if figures['workers'] > 1 else ''}"
    say(f"  time: about {wall} with {workers} ({cpu} of CPU time)")
