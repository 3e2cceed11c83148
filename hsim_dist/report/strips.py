"""These have moved to style."""

from hsim_dist.report.style import strip, strip_axis

__all__ = ["strip", "strip_axis"]
