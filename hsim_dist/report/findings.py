"""A result in plain sentences, for the page and for the terminal. Imports no Plotly."""

from types import ModuleType

import xarray as xr

from hsim_dist.analysis.summary import summary_of, view_of
from hsim_dist.report.comparison import sentences as comparison
from hsim_dist.report.consensus import sentences as consensus
from hsim_dist.report.score import sentences as score
from hsim_dist.report.stability import sentences as stability

# Each has a TITLE, scope(view) and sentences(summary).
TEXTS: dict[str, ModuleType] = {
    "comparison": comparison,
    "consensus": consensus,
    "score": score,
    "stability": stability,
}


def sentences(summary: xr.Dataset) -> list[str]:
    """The answer first, then what to beware of. Names in them are not escaped."""
    return list(TEXTS[summary.attrs["kind"]].sentences(summary))


def findings(result: xr.Dataset) -> list[str]:
    return sentences(summary_of(view_of(result), brief=True))
