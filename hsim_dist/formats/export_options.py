"""The options of export have moved."""

from hsim_dist.formats.tree_options import ExportOptions as ExportOptions
