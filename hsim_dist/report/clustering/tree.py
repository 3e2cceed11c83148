"""These have moved to dendrograms."""

from hsim_dist.report.dendrograms import Cladogram, tree_section

__all__ = ["Cladogram", "tree_section"]
