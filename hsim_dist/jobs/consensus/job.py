"""The consensus job: its entry point, its reference, its plan, and what its receipts add up to."""

import hashlib
import os
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Indices, Integers
from hsim_dist.engine.tasks import Work
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.tree_files import read_trees
from hsim_dist.jobs.consensus.runs import weights_of, with_run_frequencies
from hsim_dist.jobs.consensus.tasks import Division, stages_of, supported_tree_of
from hsim_dist.jobs.inputs import catalog_for, digests, identify, refuse_other_trees
from hsim_dist.jobs.options import ConsensusKeywords, ConsensusOptions
from hsim_dist.jobs.running import Gathered, ResultPlan, run_result_job
from hsim_dist.kernels.consensus.support import SupportTally
from hsim_dist.metrics.caveats import Trait, warn_of_derived_heights, with_origins
from hsim_dist.options import takes
from hsim_dist.store.chunks import Record, Variable
from hsim_dist.store.ensemble import Catalog, Ensemble
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import START_AFRESH, Workspace, refuse_other_options
from hsim_dist.trees.leaves import warn_of_unmatched
from hsim_dist.trees.levels import NO_INNER_LEVEL, format_levels, resolve_levels
from hsim_dist.trees.tree import (
    NO_HEIGHTS,
    POSITIONAL_LEAVES,
    RANKS,
    Tree,
    added_merges,
    as_tree,
    has_lost_lengths,
    is_marked,
    leaf_count,
)

MAX_LEVEL = 1000
# The driver holds a few variables with a cell for each level and leaf.
MAX_CELLS = 50_000_000
_BAND_LEAVES, _FEWEST_TREES, _MOST_TREES = 2**18, 4, 2048
# At a height, the default levels follow the clusters of this many trees, up to this level.
_TREES_SAMPLED, _LAST_DEFAULT_LEVEL = 16, 100


@takes(ConsensusOptions)
def consensus(
    trees: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[ConsensusKeywords],
) -> xr.Dataset:
    """Find what many trees agree on: consensus clusters, a summary tree and rogue leaves.

    For several runs of a sampler, it also finds whether they agree. Where the trees differ in their
    leaves, clades get support only if there is a `reference`.

    Parameters
    ----------
    trees
        A store, an open ensemble, a file of trees, or Trees or linkages in memory.
    out
        The result's store. With None, the result is returned in memory (up to 2 GB).
    """
    chosen, catalog = ConsensusOptions.checked({**options, "dry_run": dry_run}), catalog_for(trees)
    reference, source = _reference_of(chosen.reference, catalog), catalog.location
    if chosen.where or chosen.last:
        catalog = catalog_for(Ensemble(catalog), chosen)
    job = _Consensus(catalog, chosen, reference, *_leaves_of(catalog, reference))
    return run_result_job("consensus", job.plan, out, chosen, [source])


@dataclass(frozen=True)
class _Consensus:
    catalog: Catalog
    chosen: ConsensusOptions
    reference: Tree | None
    leaves: list[str]
    # This has the index in `leaves` of each leaf of the ensemble.
    numbers: Indices

    def plan(self, location: Location, earlier: ResultManifest | None) -> ResultPlan:
        catalog, chosen, reference = self.catalog, self.chosen, self.reference
        division = self._division(earlier)
        options = {
            "levels": format_levels(division.levels),
            "height": division.height,
            "summary_tree": chosen.summary_tree,
            "reference": None if reference is None else reference.name,
            "unrooted": chosen.unrooted,
            **chosen.selection(),
        }
        inputs = {"trees": identify(catalog), **_identify_reference(reference)}
        if earlier:
            fixed = dict(options)
            if division.height is not None and "levels" not in chosen.model_fields_set:
                del fixed["levels"]  # They follow the trees, and no tree's cut depends on them.
            refuse_other_options(location, earlier.options, fixed, ConsensusOptions)
            refuse_other_trees(location, "trees", earlier, catalog)
            if earlier.inputs["reference"] != inputs["reference"]:
                raise InputError(f"{location} was made with another reference tree. {START_AFRESH}")
        shared: Record = {"numbers": self.numbers, "weights": weights_of(catalog)}
        if not shared["weights"].any():
            raise InputError("Every tree has the weight 0, so there is nothing to sum up.")
        if reference is not None:
            shared |= {"linkage": reference.linkage, "added": added_merges(reference)}
        plan = ResultPlan(
            options,
            inputs,
            {"band": division.band},
            Work(stages_of(division, catalog), division.estimate(), [catalog.location], shared),
            [division.matrix] if division.matrix else [],
            self._coordinates(division),
            lambda workspace: self._gather(division, shared, workspace),
            {"trees": digests(catalog)},
            summaries=["consensus_matrix"],
        )
        return with_run_frequencies(plan, catalog, ignore_root=chosen.unrooted, any_files=True)

    @property
    def _partitions(self) -> list[str]:
        ranks = self.catalog.attrs.get(RANKS, ())
        return [name for name, rank in zip(self.catalog.names, ranks, strict=False) if rank == 1]

    def _trees_with(self, flags: Any) -> str:
        return listed(list(compress(self.catalog.names, flags)))

    def _division(self, earlier: ResultManifest | None) -> Division:
        catalog, chosen, leaves = self.catalog, self.chosen, len(self.leaves)
        same_leaves = bool(catalog.sizes.min() == catalog.universe)
        height, no_heights = chosen.height, catalog.marked(NO_HEIGHTS)
        if height is None and len(self._partitions) == len(catalog):
            height = 0.0
        if height is not None and no_heights.any():
            lacking = self._trees_with(no_heights)
            raise InputError(f"There are no heights to cut at in {lacking}. Leave `height` out.")
        if chosen.summary_tree == "mcc" and (self.reference is not None or not same_leaves):
            raise InputError('`summary_tree="mcc"` needs the same leaves, and no `reference`.')
        tree: str | None = chosen.summary_tree if same_leaves else None
        has_mean_lengths = same_leaves and not (no_heights | catalog.lost_lengths).any()
        if self.reference is not None:
            tree = "reference"
            has_mean_lengths &= len(self.reference.linkage) + 1 == leaves == catalog.universe
        band = int(np.clip(_BAND_LEAVES // leaves, _FEWEST_TREES, _MOST_TREES))
        return Division(
            len(catalog),
            leaves,
            earlier.layout["band"] if earlier else band,
            self._levels(height),
            height,
            chosen.unrooted,
            same_leaves,
            tree,
            has_mean_lengths,
        )

    def _levels(self, height: float | None) -> Integers:
        catalog, leaves = self.catalog, len(self.leaves)
        fewest_leaves = int(catalog.sizes.min()) if height is None else catalog.universe
        if "levels" in self.chosen.model_fields_set:
            levels = resolve_levels(self.chosen.levels, fewest_leaves)
        else:
            levels = resolve_levels(self.chosen.levels, MAX_LEVEL)
            if height is not None:
                some = np.unique(np.linspace(0, len(catalog) - 1, _TREES_SAMPLED, dtype=np.int64))
                most = max(block.cut_at(height)[1].max() for block in catalog.pick(some).blocks())
                last = min(2 * most, _LAST_DEFAULT_LEVEL, MAX_CELLS // leaves)
                levels = np.union1d(levels, np.arange(2, last + 1))
            levels = levels[levels < max(fewest_leaves, 3)]
        if not len(levels):
            raise InputError(NO_INNER_LEVEL)
        if levels[-1] > MAX_LEVEL or len(levels) * leaves > MAX_CELLS:
            raise InputError(
                f"A consensus takes levels up to k = {MAX_LEVEL:,}, and with {leaves:,} leaves at "
                f"most {min(MAX_CELLS // leaves, MAX_LEVEL):,} of them. Ask for fewer levels."
            )
        return levels

    def _coordinates(self, division: Division) -> dict[str, Variable]:
        leaves, levels = np.array(self.leaves, object), division.levels
        values = {"k": levels, "cluster": np.arange(levels[-1]), "leaf": leaves}
        if division.matrix:
            values |= {"leaf_a": leaves, "leaf_b": leaves}
        found: dict[str, Variable] = {name: ((name,), labels) for name, labels in values.items()}
        return {**found, "leaf_number": (("leaf",), np.arange(len(leaves)))}

    def _gather(self, division: Division, shared: Record, workspace: Workspace) -> Gathered:
        catalog, reference = self.catalog, self.reference
        variables = _by_level(division, workspace)
        attributes: dict[str, Any] = {
            "pac_exact": division.matrix is not None,
            "has_heights": False,
            "trees_without_heights": int(catalog.marked(NO_HEIGHTS).sum()),
            "partitions": len(self._partitions) == len(catalog),
            "lost_lengths": bool(catalog.lost_lengths.any()),
            "one_leaf_order": catalog.has_one_leaf_order or not catalog.leaf_names,
        }
        if division.height is not None:
            cuts = (workspace.result_of(division.cuts_name(band)) for band in division.bands())
            attributes["suggested_k"] = _level_of_majority(division.levels, variables)
            variables["tree_a"] = ("tree_a",), np.array(catalog.names, object)
            variables["clusters"] = ("tree_a",), np.concatenate([cut["clusters"] for cut in cuts])
        elif self._partitions:
            warn(
                f"Partitions such as {self._partitions[0]!r} have no cuts into k clusters, so "
                "those are arbitrary. Give `height=0` to use their own clusters."
            )
        if division.tree:
            tree = supported_tree_of(division, workspace, shared)
            variables |= _by_clade(division, tree, workspace)
        if division.tree == "mcc":
            attributes["mcc_tree"] = catalog.names[tree["position"]]
            attributes["has_heights"] = not catalog.marked(NO_HEIGHTS)[tree["position"]]
        if reference is not None:
            attributes["has_heights"] = not is_marked(reference.attrs, NO_HEIGHTS)
            attributes["lost_lengths"] = has_lost_lengths(reference)
            positions = np.full(division.leaves, -1)
            positions[self.numbers] = np.arange(catalog.universe)
            variables["leaf_position"] = ("leaf",), positions
            if (lengths := reference.lengths) is not None:
                variables["reference_length"] = ("node",), lengths
        self._warn_of_traits(division, workspace)
        return variables, attributes

    def _warn_of_traits(self, division: Division, workspace: Workspace) -> None:
        catalog, traits = self.catalog, np.zeros(division.trees, np.int64)
        name_of = division.support_name if division.tree else division.cuts_name
        for band in division.bands():
            traits[band.start : band.stop] = workspace.result_of(name_of(band)).get("traits", 0)
        traits = with_origins(traits, catalog.attrs, catalog.lacks_polytomies)
        if (no_heights := catalog.marked(NO_HEIGHTS)).any():
            warn(
                f"Without branch lengths, the cuts of {self._trees_with(no_heights)} follow from "
                "their shape alone. Read the support of the clades, and not the consensus clusters."
            )
        # Most who give phylogenies want their clades, and the findings warn of the clusters.
        if self.chosen.model_fields_set & {"levels", "height"} or not division.tree:
            warn_of_derived_heights("the consensus clusters", catalog.names, traits)
        for trait, message in _CAVEATS.items():
            is_meant = self.chosen.unrooted and trait == Trait.LOOKS_UNROOTED
            if division.tree and (traits & trait).any() and not is_meant:
                warn(message.format(trees=self._trees_with(traits & trait)))


_CAVEATS = {
    Trait.LOOKS_UNROOTED: "Clades depend on the root, but some trees look unrooted (marked so, or "
    "with over two children at the root): {trees}. For such trees, use `unrooted=True`.",
    Trait.LOST_POLYTOMIES: "Release 0.1 stored {trees} without a record of polytomies, so merges "
    "that it added count as clades. If they came from Newick or NEXUS files, import those again.",
    Trait.TIED_CLADE: "Clades are counted as they are written, though tied heights or branches of "
    "length 0 may make some of them arbitrary in {trees}.",
}


def _by_level(division: Division, workspace: Workspace) -> dict[str, Variable]:
    names = map(division.clusters_name, division.levels_by_matrix())
    matrices = [workspace.result_of(name) for name in names]
    levels = [level for matrix in matrices for level in matrix["levels"]]
    size, consensus = np.full((2, len(levels), division.levels[-1]), np.nan)
    for index, (k, level) in enumerate(zip(division.levels.tolist(), levels, strict=True)):
        size[index, :k] = np.bincount(level["membership"][level["membership"] >= 0])
        consensus[index, :k] = level["cluster_consensus"]

    def stacked(records: list[Record], name: str, dtype: type, *more: str) -> dict[str, Variable]:
        return {name: (("k", *more), np.array([record[name] for record in records], dtype))}

    variables = {
        **stacked(levels, "membership", np.int32, "leaf"),
        **stacked(levels, "consensus_order", np.int32, "leaf"),
        **stacked(levels, "leaf_consensus", float, "leaf"),
        "cluster_size": (("k", "cluster"), size),
        "cluster_consensus": (("k", "cluster"), consensus),
        **stacked(levels, "tied", bool),
        **stacked(levels, "tied_at_cut", bool),
    }
    if division.height is not None:
        return variables | {name: ((), np.array(matrices[0][name])) for name in ("pac", "clarity")}
    for name, dtype in (("pac", float), ("clarity", float), ("tied_trees", np.int64)):
        variables |= stacked(matrices, name, dtype)
    return variables


def _level_of_majority(levels: Integers, variables: dict[str, Variable]) -> int:
    """Find the level that agrees with most trees on most pairs: it joins what over half join."""
    size, consensus = variables["cluster_size"][1], variables["cluster_consensus"][1]
    gain = np.nansum(size * (size - 1) * (consensus - 0.5), axis=1)
    return int(levels[gain.round(6).argmax()])


def _by_clade(division: Division, tree: Record, workspace: Workspace) -> dict[str, Variable]:
    """Add up the bands' support and lengths."""
    sums = dict.fromkeys([*SupportTally._fields, "lengths"], np.zeros(1))
    for band in division.bands():
        found = workspace.result_of(division.support_name(band))
        sums = {name: so_far + found[name] for name, so_far in sums.items()}
    lengths, total = sums.pop("lengths"), SupportTally(**sums)
    transfers = np.full(division.leaves, np.nan)
    transfers[: len(total.held)] = total.leaf_transfers()
    variables: dict[str, Variable] = {
        "clade": (("clade",), np.arange(len(tree["linkage"]))),
        "column": (("column",), np.array(["left", "right", "height", "size"])),
        "linkage": (("clade", "column"), tree["linkage"]),
        "clade_tied": (("clade",), tree["added"]),
        "clade_frequency": (("clade",), total.clade_frequency()),
        "clade_transfer": (("clade",), total.clade_transfer()),
        "leaf_transfers": (("leaf",), transfers),
    }
    if division.has_mean_lengths:
        with np.errstate(invalid="ignore"):
            means = lengths / np.concatenate([total.held, total.exactly[:-1], [0]])
        by_leaf, by_clade = np.split(means, [division.leaves])
        variables |= {"clade_length": (("clade",), by_clade), "leaf_length": (("leaf",), by_leaf)}
    return variables


def _reference_of(given: Any, catalog: Catalog) -> Tree | None:
    """Find the tree that the option means: a Tree, a tree of the ensemble, or one in a file."""
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        return as_tree(given, "reference")
    if isinstance(given, str) and given in catalog.positions:
        return Ensemble(catalog)[given]
    if not Path(given).expanduser().exists():
        raise InputError(
            f"The reference {str(given)!r} is neither a file nor a tree of the ensemble, whose "
            f"trees are {listed(catalog.names)}."
        )
    trees = read_trees(given)
    if len(trees) != 1:
        raise InputError(f"{given} holds {len(trees):,} trees, and a reference is one tree.")
    return trees[0]


def _leaves_of(catalog: Catalog, reference: Tree | None) -> tuple[list[str], Indices]:
    """List the reference's leaves and then the ensemble's others, and find the ensemble's there."""
    index, own, universe = catalog.leaf_index(), np.empty(0, np.uint32), catalog.universe
    if reference is not None:
        rows = leaf_count(reference)
        if not reference.leaves and rows > universe and catalog.marked(POSITIONAL_LEAVES).all():
            # Resampled trees may all have missed the last rows of the reference's table.
            own = index.add_tree(Tree(reference, range(rows), attrs=dict([POSITIONAL_LEAVES])))
        else:
            own = index.add_tree(reference)
        warn_of_unmatched(catalog.leaf_names, reference.leaves or ())
        _check_overlap(own, universe)
    order = np.concatenate([own, np.setdiff1d(np.arange(len(index)), own)])
    names = [index.names[number] if index.names else str(number) for number in order.tolist()]
    return names, order.argsort()[:universe].astype(np.uint32)


def _identify_reference(reference: Tree | None) -> dict[str, Any]:
    """Give the entries of a result's inputs. Lengths are apart, since no task depends on them."""
    if reference is None:
        return {"reference": None}
    digest = hashlib.sha256(repr(reference.leaves).encode())
    digest.update(reference.linkage.astype("<f8").tobytes() + added_merges(reference).tobytes())
    shape = {"leaves": leaf_count(reference), "fingerprint": digest.hexdigest()[:32]}
    if (lengths := reference.lengths) is None:
        return {"reference": shape}
    digest.update(lengths.astype("<f8").tobytes())
    return {"reference": shape, "reference_lengths": digest.hexdigest()[:32]}


def _check_overlap(own: Indices, universe: int) -> None:
    shared = int(np.count_nonzero(own < universe))
    if shared < 2:
        raise InputError(
            f"The reference shares {shared} of its {len(own):,} leaves with the trees, so none of "
            "its clades can be looked for. Leaves are matched by name."
        )
    if shared < len(own):
        warn(f"No tree has {len(own) - shared:,} of the reference's {len(own):,} leaves.")
    if shared < universe:
        warn(
            f"The reference lacks {universe - shared:,} of the trees' {universe:,} leaves, which "
            "therefore count for no clade's support."
        )
