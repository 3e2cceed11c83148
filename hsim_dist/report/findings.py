"""A result in plain sentences, for the page and for the terminal. Imports no Plotly."""

import xarray as xr

from hsim_dist.report.comparison import sentences as comparison
from hsim_dist.report.comparison.view import Comparison
from hsim_dist.report.reading import finished
from hsim_dist.report.score import sentences as score
from hsim_dist.report.score.view import Score
from hsim_dist.report.stability import sentences as stability
from hsim_dist.report.stability.view import Study


def findings(result: xr.Dataset) -> list[str]:
    """The answer first, then what to beware of. Names in them are not escaped."""
    result = finished(result)
    if result.attrs["kind"] == "comparison":
        return list(comparison.sentences(Comparison(result)))
    if result.attrs["kind"] == "stability":
        return list(stability.sentences(Study(result)))
    return list(score.sentences(Score(result)))
