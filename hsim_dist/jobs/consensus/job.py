"""The consensus job: its entry point, its plan, and the result that its receipts add up to."""

import math
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Work
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.jobs.consensus.clades import identify_reference, numbering_of, reference_of
from hsim_dist.jobs.consensus.clusters import GROUPS, ROUND
from hsim_dist.jobs.consensus.options import ConsensusKeywords, ConsensusOptions
from hsim_dist.jobs.consensus.tasks import Division, stages_of
from hsim_dist.jobs.cuts import MATRIX_LEAVES
from hsim_dist.jobs.inputs import catalog_for, digests, identify, refuse_other_trees
from hsim_dist.jobs.running import Gathered, ResultPlan, run_result_job
from hsim_dist.kernels.consensus.support import SupportTally
from hsim_dist.metrics.caveats import Quirk, with_origins
from hsim_dist.options import takes
from hsim_dist.store.chunks import Record, Variable
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import START_AFRESH, Workspace, refuse_other_options
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import NO_HEIGHTS, Tree, added_merges, is_marked

_TASK_SECONDS, _TREE_SECONDS, _COMPARISON_SECONDS = 5e-3, 1.5e-4, 7e-11
# For a leaf of a tree: to read and cut it, and for each doubling of the tree, to find its support.
_LEAF_SECONDS, _SUPPORT_SECONDS = 1e-7, 1e-7
_PAIR_SECONDS = 5e-8


def estimate_of(division: Division, same_leaves: bool) -> Estimate:
    trees, leaves, levels = division.trees, division.leaves, len(division.levels)
    cells, bands = trees * leaves, len(division.bands())
    tasks = bands * (1 + division.has_majority_tree + division.has_clades)
    tasks += levels + division.has_majority_tree
    passes = 1 if same_leaves else 2
    if division.matrix:
        comparisons, pairs = cells * leaves / 2, leaves**2
        level_bytes, matrix_bytes = 28 * pairs, 2 * levels * pairs
    else:
        comparisons, pairs = 2 * cells * GROUPS, 20 * GROUPS**2
        level_bytes, matrix_bytes = 20 * ROUND * leaves + 10 * passes * MATRIX_LEAVES**2, 0

    seconds = tasks * _TASK_SECONDS + trees * _TREE_SECONDS + cells * _LEAF_SECONDS
    seconds += levels * (passes * comparisons * _COMPARISON_SECONDS + pairs * _PAIR_SECONDS)
    if division.has_clades:
        seconds += cells * math.log2(leaves) * _SUPPORT_SECONDS * (1 + division.unrooted / 2)
    band_bytes = 150 * min(division.band, trees) * leaves + 800 * leaves
    memory = PROCESS_BYTES + max(band_bytes, level_bytes + 7 * passes * cells)
    receipts = cells * (21 if division.has_majority_tree else 1) + 16 * bands * leaves
    return Estimate(
        "trees",
        trees,
        tasks,
        seconds,
        memory,
        receipts + matrix_bytes + 30 * levels * leaves + 50_000,
        less_memory="Use fewer trees: a level holds every tree's cut.",
        less_disk="Ask for fewer levels.",
    )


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


MAX_LEVEL = 1000
# Levels times leaves: the driver holds a few variables of that size.
MAX_CELLS = 50_000_000
_BAND_LEAVES, _FEWEST_TREES, _MOST_TREES = 2**18, 4, 2048


@takes(ConsensusOptions)
def consensus(
    trees: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[ConsensusKeywords],
) -> xr.Dataset:
    """Find what many trees agree on: consensus clusters, supported clades and rogue leaves.

    Where the trees differ in their leaves, clades get support only if there is a `reference`.

    Parameters
    ----------
    trees
        A store, an open ensemble, or Trees or linkages in memory.
    out
        The result's store. With None, the result is returned in memory (up to 2 GB).
    """
    chosen, catalog = ConsensusOptions.checked({**options, "dry_run": dry_run}), catalog_for(trees)
    planner = partial(_plan, catalog, reference_of(chosen.reference, catalog), chosen)
    return run_result_job("consensus", planner, out, chosen, [catalog.location])


def _plan(
    catalog: Catalog,
    reference: Tree | None,
    chosen: ConsensusOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    if earlier:
        refuse_other_trees(location, "trees", earlier, catalog)
    numbering, smallest = numbering_of(catalog, reference), int(catalog.sizes.min())
    leaves, same_leaves = len(numbering.names), smallest == catalog.universe
    levels = _levels(chosen, smallest, leaves)
    options = {
        "levels": format_levels(levels),
        "reference": None if reference is None else reference.name,
        "unrooted": chosen.unrooted,
    }
    inputs = {"trees": identify(catalog), "reference": identify_reference(reference)}
    if earlier:
        refuse_other_options(location, earlier.options, options, ConsensusOptions)
        if earlier.inputs["reference"] != inputs["reference"]:
            raise InputError(f"{location} was made with another reference tree. {START_AFRESH}")
    band = int(np.clip(_BAND_LEAVES // leaves, _FEWEST_TREES, _MOST_TREES))
    layout = earlier.layout if earlier else {"band": band}
    division = Division(
        len(catalog),
        leaves,
        layout["band"],
        levels,
        chosen.unrooted,
        has_reference=reference is not None,
        has_majority_tree=reference is None and same_leaves,
    )
    tree: Record = {}
    if reference is not None:
        tree = {"linkage": reference.linkage, "added": added_merges(reference)}
        tree["has_heights"] = not is_marked(reference.attrs, NO_HEIGHTS)
    shared = {"numbers": numbering.numbers, **tree}
    estimate, arrays = estimate_of(division, same_leaves), [division.matrix]
    return ResultPlan(
        options,
        inputs,
        layout,
        Work(stages_of(division, catalog), estimate, [catalog.location], shared),
        [array for array in arrays if array],
        _coordinates(division, numbering.names),
        partial(gather, division, catalog, tree),
        {"trees": digests(catalog)},
        summaries=["consensus_matrix"],
    )


def _levels(chosen: ConsensusOptions, smallest: int, leaves: int) -> Integers:
    if "levels" in chosen.model_fields_set:
        levels = resolve_levels(chosen.levels, smallest)
    else:
        levels = resolve_levels(chosen.levels, MAX_LEVEL)
        levels = levels[levels < max(smallest, 3)]
    if not len(levels):
        raise InputError("Trees of 2 leaves have no level between 1 and n: ask for levels 1,2.")
    if levels[-1] > MAX_LEVEL or len(levels) * leaves > MAX_CELLS:
        raise InputError(
            f"A consensus takes levels up to k = {MAX_LEVEL:,}, and with {leaves:,} leaves at most "
            f"{min(MAX_CELLS // leaves, MAX_LEVEL):,} of them. Ask for fewer levels."
        )
    return levels


def _coordinates(division: Division, names: list[str]) -> dict[str, Variable]:
    leaves = np.array(names, object)
    values = {"k": division.levels, "cluster": np.arange(division.levels[-1]), "leaf": leaves}
    if division.matrix:
        values |= {"leaf_a": leaves, "leaf_b": leaves}
    coordinates: dict[str, Variable] = {name: ((name,), labels) for name, labels in values.items()}
    return {**coordinates, "leaf_number": (("leaf",), np.arange(len(names)))}
