"""Warnings about trees whose cuts or clades may not be what their user means."""

import numpy as np

from hsim_dist.errors import warn
from hsim_dist.formats.files import listed
from hsim_dist.jobs.consensus.tasks import Division
from hsim_dist.metrics.caveats import Quirk, with_origins
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.tree import NO_HEIGHTS


def warn_of_doubtful_cuts(catalog: Catalog) -> None:
    trees = [catalog.names[position] for position in np.flatnonzero(catalog.marked(NO_HEIGHTS))]
    if trees:
        warn(
            f"Without branch lengths, the cuts of {listed(trees)} follow from their shape alone. "
            "Read the support of the clades, and not the consensus clusters."
        )


def warn_of_doubtful_clades(division: Division, catalog: Catalog, workspace: Workspace) -> None:
    receipts = (workspace.result_of(division.support_name(band)) for band in division.bands())
    quirks = np.concatenate([receipt["quirks"] for receipt in receipts])
    quirks = with_origins(quirks, catalog.attrs, catalog.lacks_polytomies)

    def having(quirk: Quirk) -> list[str]:
        return [catalog.names[position] for position in np.flatnonzero(quirks & quirk)]

    if not division.unrooted and (trees := having(Quirk.LOOKS_UNROOTED)):
        warn(
            "Clades depend on the root, but some trees look unrooted (marked so, or with over two "
            f"children at the root): {listed(trees)}. For such trees, use unrooted."
        )
    if trees := having(Quirk.LOST_POLYTOMIES):
        warn(
            f"Release 0.1 stored {listed(trees)} without a record of polytomies, so merges that it "
            "added count as clades. If they came from Newick or NEXUS files, import those again."
        )
    if trees := having(Quirk.TIED_CLADE):
        warn(
            "Clades are counted as they are written, though tied heights or branches of length 0 "
            f"may make some of them arbitrary in {listed(trees)}."
        )
