"""These names have moved to `kernels.consensus.support`."""

from hsim_dist.kernels.consensus.support import CladeSupport, SupportTally, count_clades

__all__ = ["CladeSupport", "SupportTally", "count_clades"]
