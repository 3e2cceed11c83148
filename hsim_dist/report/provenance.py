"""How a result was made, as tables of text."""

from collections.abc import Iterator, Mapping
from typing import Any

import plotly
import xarray as xr

import hsim_dist
from hsim_dist.analysis.attributes import attribute_names, groups_of
from hsim_dist.report.wording import listed, printable


def provenance(result: xr.Dataset) -> dict[str, list[tuple[str, str]]]:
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
    """These tell how the trees were built: method, distance, resampling and seed."""
    second = ["tree_b"] if result.attrs["options"].get("against") else []
    for dimension in ("tree", "tree_a", *second):
        for name in attribute_names(result, dimension)[:20]:
            yield name, listed([printable(text) for text in groups_of(result[name]).labels], 6)
