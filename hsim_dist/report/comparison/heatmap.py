"""These have moved to matrices."""

from hsim_dist.report.matrices import thinned_trees

__all__ = ["thinned_trees"]
