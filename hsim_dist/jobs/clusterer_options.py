"""These options have moved to jobs/options.py."""

from hsim_dist.jobs.options import ClustererLike as ClustererLike
from hsim_dist.jobs.options import Clusterers as Clusterers
from hsim_dist.jobs.options import NeighborKeywords as NeighborKeywords
from hsim_dist.jobs.options import NeighborOptions as NeighborOptions
from hsim_dist.jobs.options import PrototypeKeywords as PrototypeKeywords
from hsim_dist.jobs.options import PrototypeOptions as PrototypeOptions
