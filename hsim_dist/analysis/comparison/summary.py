"""These names have moved."""

from hsim_dist.analysis.comparison import Comparison

__all__ = ["Comparison"]
