"""Warnings about trees whose clades may not be what their user means."""

import numpy as np

from hsim_dist.arrays import Flags
from hsim_dist.errors import warn
from hsim_dist.formats.files import listed
from hsim_dist.jobs.consensus.tasks import Division
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.tree import UNROOTED


def warn_of_doubtful_clades(division: Division, catalog: Catalog, workspace: Workspace) -> None:
    def names(chosen: Flags) -> str:
        return listed([catalog.names[position] for position in np.flatnonzero(chosen)])

    receipts = (workspace.result_of(division.support_name(band)) for band in division.bands())
    forked, tied = np.hstack([[each["root_polytomies"], each["tied_merges"]] for each in receipts])
    if not division.unrooted and (look_unrooted := forked | catalog.marked(UNROOTED)).any():
        warn(
            "Clades depend on the root, but some trees look unrooted (marked so, or with over two "
            f"children at the root): {names(look_unrooted)}. For such trees, use unrooted."
        )
    if (lost := tied & catalog.lacks_polytomies).any():
        warn(
            f"Release 0.1 stored {names(lost)} without a record of polytomies, so merges that it "
            "added count as clades. If they came from Newick or NEXUS files, import those again."
        )
