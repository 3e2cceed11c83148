"""A result's findings as strict JSON, for a workflow manager. docs/report.md gives the keys."""

import json
import math
from typing import Any

import xarray as xr

from hsim_dist.report.kinds import is_alarm, sentences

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
