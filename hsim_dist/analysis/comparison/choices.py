"""These names have moved."""

from hsim_dist.analysis.comparison import drawn_levels

__all__ = ["drawn_levels"]
