"""These have moved to clusters."""

from hsim_dist.report.clusters import class_sentences

__all__ = ["class_sentences"]
