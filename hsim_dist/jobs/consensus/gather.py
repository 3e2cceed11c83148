"""From the tasks' receipts, read one at a time, to the result's variables."""

import numpy as np

from hsim_dist.jobs.consensus.caveats import warn_of_doubtful_clades, warn_of_doubtful_cuts
from hsim_dist.jobs.consensus.tasks import Division
from hsim_dist.jobs.results import Gathered
from hsim_dist.kernels.transfers import SupportTally
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.metadata import Variable
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.tree import NO_HEIGHTS


def gather(
    division: Division, catalog: Catalog, reference: Record, workspace: Workspace
) -> Gathered:
    """`reference` is empty where the user named none."""
    variables = _by_level(division, workspace)
    warn_of_doubtful_cuts(catalog)
    if division.has_clades:
        tree = reference or workspace.result_of(division.majority_name)
        variables |= _by_clade(division, tree, workspace)
        warn_of_doubtful_clades(division, catalog, workspace)
    exact, has_heights = division.matrix is not None, reference.get("has_heights", False)
    without_heights = int(catalog.marked(NO_HEIGHTS).sum())
    findings = {"has_heights": has_heights, "trees_without_heights": without_heights}
    return variables, {"pac_exact": exact, **findings}


def _by_level(division: Division, workspace: Workspace) -> dict[str, Variable]:
    levels = division.levels.tolist()
    found = [workspace.result_of(division.level_name(k)) for k in levels]
    size, consensus = np.full((2, len(levels), levels[-1]), np.nan)
    for place, (k, level) in enumerate(zip(levels, found, strict=True)):
        size[place, :k] = np.bincount(level["membership"][level["membership"] >= 0])
        consensus[place, :k] = level["cluster_consensus"]

    def stacked(name: str, dtype: type, *dimensions: str) -> dict[str, Variable]:
        return {name: (("k", *dimensions), np.array([level[name] for level in found], dtype))}

    return {
        **stacked("membership", np.int32, "leaf"),
        **stacked("consensus_order", np.int32, "leaf"),
        **stacked("leaf_consensus", float, "leaf"),
        "cluster_size": (("k", "cluster"), size),
        "cluster_consensus": (("k", "cluster"), consensus),
        **stacked("pac", float),
        **stacked("clarity", float),
        **stacked("tied", bool),
        **stacked("tied_trees", np.int64),
    }


def _by_clade(division: Division, tree: Record, workspace: Workspace) -> dict[str, Variable]:
    sums: Record = dict.fromkeys(SupportTally._fields, 0)
    for band in division.bands():
        tally = workspace.result_of(division.support_name(band))
        sums = {name: so_far + tally[name] for name, so_far in sums.items()}
    total = SupportTally(**sums)
    transfers = np.full(division.leaves, np.nan)
    transfers[: len(total.held)] = total.leaf_transfers()
    return {
        "clade": (("clade",), np.arange(len(tree["linkage"]))),
        "column": (("column",), np.array(["left", "right", "height", "size"])),
        "linkage": (("clade", "column"), tree["linkage"]),
        "clade_tied": (("clade",), tree["added"]),
        "clade_frequency": (("clade",), total.clade_frequency()),
        "clade_transfer": (("clade",), total.clade_transfer()),
        "leaf_transfers": (("leaf",), transfers),
    }
