"""The consensus job: its entry point and its plan."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Integers
from hsim_dist.engine.tasks import Work
from hsim_dist.errors import InputError
from hsim_dist.jobs.consensus.estimate import estimate_of
from hsim_dist.jobs.consensus.gather import gather
from hsim_dist.jobs.consensus.options import ConsensusKeywords, ConsensusOptions
from hsim_dist.jobs.consensus.reference import identify_reference, numbering_of, reference_of
from hsim_dist.jobs.consensus.tasks import Division, stages_of
from hsim_dist.jobs.inputs import catalog_for, digests, identify, refuse_other_trees
from hsim_dist.jobs.results import ResultPlan, run_result_job
from hsim_dist.options import takes
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.metadata import Variable
from hsim_dist.store.output import START_AFRESH, refuse_other_options
from hsim_dist.store.records import Record
from hsim_dist.trees.levels import format_levels, resolve_levels
from hsim_dist.trees.tree import NO_HEIGHTS, Tree, added_merges, is_marked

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
