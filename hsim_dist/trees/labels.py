"""Moved to leaves.py."""

from hsim_dist.trees.leaves import class_numbers as class_numbers
from hsim_dist.trees.leaves import match_labels as match_labels
