"""The tasks of a consensus.

Bands of trees leave their cuts and their counts of clades. Then each consensus matrix is one task,
and so is the summary tree. Last, each band is held against that tree or the reference.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task
from hsim_dist.errors import InputError
from hsim_dist.jobs.consensus.clades import (
    CladeCounts,
    count_clades,
    majority_tree,
    most_credible_tree,
)
from hsim_dist.jobs.consensus.clusters import (
    CENTRES_A_ROUND,
    GROUPS,
    Clustering,
    Cuts,
    clusters_from_cuts,
    clusters_from_matrix,
)
from hsim_dist.jobs.cuts import MATRIX_LEAVES, matrix_array, write_matrix
from hsim_dist.kernels.consensus.cuts import NOT_DRAWN, consensus_among, cut_finest, cuts_at
from hsim_dist.kernels.consensus.support import CladeSupport
from hsim_dist.metrics.caveats import traits_of
from hsim_dist.store.chunks import Array, Record
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.levels import tied_cuts
from hsim_dist.trees.tree import by_first_leaf, tree_with_polytomies

# A cut labels its clusters with 16 bits, and two values are reserved.
MOST_CLUSTERS = NOT_DRAWN - 1

# These are the seconds for a task, a tree, a leaf of a tree, a comparison of two labels, and a pair
# of leaves in a linkage.
_TASK, _TREE, _LEAF, _COMPARISON, _PAIR = 5e-3, 1.5e-4, 1e-7, 7e-11, 5e-8


@dataclass(frozen=True)
class Division:
    """How a consensus is divided into tasks.

    A task that depends on all the trees has their number in its name, so that it is done again when
    there are more.
    """

    trees: int
    leaves: int
    band: int
    levels: Integers
    height: float | None
    unrooted: bool
    same_leaves: bool
    # The tree whose clades get support is the "reference", "majority", "mcc", or None.
    tree: str | None
    has_mean_lengths: bool

    @property
    def counts_clades(self) -> bool:
        return self.tree in ("majority", "mcc")

    @property
    def matrix(self) -> Array | None:
        levels = len(self.levels) if self.height is None else None
        return matrix_array(levels, self.leaves) if self.leaves <= MATRIX_LEAVES else None

    def bands(self) -> list[range]:
        firsts = range(0, self.trees, self.band)
        return [range(first, min(first + self.band, self.trees)) for first in firsts]

    def levels_by_matrix(self) -> list[Integers]:
        """Return the levels that are cut from each consensus matrix. A height has just one."""
        return list(self.levels[:, None]) if self.height is None else [self.levels]

    def cuts_name(self, band: range) -> str:
        return f"cuts-{band.start}-{band.stop}"

    def clades_name(self, band: range) -> str:
        return f"clades-{band.start}-{band.stop}"

    def support_name(self, band: range) -> str:
        name = f"branches-{band.start}-{band.stop}"
        return name if self.tree == "reference" else f"{name}-of-{self.trees}"

    def clusters_name(self, levels: Integers) -> str:
        return f"clusters-{levels[-1]}-of-{self.trees}"

    @property
    def tree_name(self) -> str:
        return f"{self.tree}-of-{self.trees}"

    def estimate(self) -> Estimate:
        trees, leaves, matrices = self.trees, self.leaves, len(self.levels_by_matrix())
        cells, bands, passes = trees * leaves, len(self.bands()), 1 if self.same_leaves else 2
        tasks = bands * (1 + self.counts_clades + bool(self.tree))
        tasks += matrices + self.counts_clades
        if self.matrix:
            comparisons, pairs = cells * leaves / 2, leaves**2
            level_bytes, matrix_bytes = 28 * pairs, 2 * matrices * pairs
        else:
            comparisons, pairs, matrix_bytes = 2 * cells * GROUPS, 20 * GROUPS**2, 0
            level_bytes = 20 * CENTRES_A_ROUND * leaves + 10 * passes * MATRIX_LEAVES**2
        seconds = tasks * _TASK + trees * _TREE + cells * _LEAF
        seconds += matrices * (passes * comparisons * _COMPARISON + pairs * _PAIR)
        if self.tree:
            seconds += cells * math.log2(leaves) * _LEAF * (1 + self.unrooted / 2)
        band_bytes = 250 * min(self.band, trees) * leaves + 800 * leaves
        mcc_bytes = 100 * cells if self.tree == "mcc" else 0
        receipts = cells * (25 if self.counts_clades else 1) + 80 * bands * leaves
        return Estimate(
            "trees",
            trees,
            tasks,
            seconds,
            PROCESS_BYTES + max(band_bytes + mcc_bytes, level_bytes + 7 * passes * cells),
            receipts + matrix_bytes + 30 * len(self.levels) * leaves + 50_000,
            less_memory="Use fewer trees: a level holds every tree's cut.",
            less_disk="Ask for fewer levels.",
        )


_BandName = Callable[[range], str]
_BandWork = Callable[[Division, range, Selection, Workspace], Record]


def stages_of(division: Division, catalog: Catalog) -> list[Stage]:
    in_driver = catalog.location.in_memory

    def by_band(title: str, name: _BandName, work: _BandWork) -> Stage:
        def tasks(_: set[str]) -> Iterator[Task]:
            for band in division.bands():
                trees = catalog.select(band.start, band.stop)
                yield Task(name(band), len(band), partial(work, division, band, trees))

        return Stage(title, "trees", tasks, in_driver)

    def by_matrix(_: set[str]) -> Iterator[Task]:
        if division.tree == "majority":
            yield Task(division.tree_name, 0, partial(_majority_tree, division))
        for index, levels in enumerate(division.levels_by_matrix()):
            yield Task(
                division.clusters_name(levels), len(levels), partial(_cluster, division, index)
            )

    def choosing(_: set[str]) -> Iterator[Task]:
        trees = catalog.select(0, division.trees)
        yield Task(division.tree_name, len(trees), partial(_mcc_tree, division, trees))

    stages = [by_band("Cutting", division.cuts_name, _cut_band)]
    if division.counts_clades:
        stages.append(by_band("Counting clades", division.clades_name, _count_band))
    stages.append(Stage("Consensus", "levels", by_matrix))
    if division.tree == "mcc":
        stages.append(Stage("Choosing a tree", "trees", choosing, in_driver))
    if division.tree:
        stages.append(by_band("Support", division.support_name, _support_band))
    return stages


def _cut_band(division: Division, _: range, trees: Selection, workspace: Workspace) -> Record:
    block, levels, numbers = trees.block(), division.levels, workspace.shared["numbers"]
    labels = np.empty((len(trees), division.leaves), np.uint16)
    # With a tree, the tasks that support it look at the traits.
    traits = {} if division.tree else {"traits": traits_of(block)}
    if division.height is None:
        parents = np.empty((len(trees), levels[-1]), np.uint16)
        tied = np.zeros(len(levels), np.int64)
        for tree in range(len(trees)):
            linkage = block.linkage(tree)
            cut_finest(linkage, numbers[block.leaves_of(tree)], labels[tree], parents[tree])
            tied += tied_cuts(linkage[:, 2], levels)
        return {"labels": labels, "parents": parents, "tied": tied, **traits}
    block, clusters = block.cut_at(division.height)
    if (most := max(zip(clusters.tolist(), trees.names, strict=True)))[0] > MOST_CLUSTERS:
        raise InputError(
            f"Tree {most[1]!r} has {most[0]:,} clusters at the "
            f"height {division.height}, and a consensus takes up to {MOST_CLUSTERS:,}. Raise it."
        )
    for tree, k in enumerate(clusters.tolist()):
        leaves = numbers[block.leaves_of(tree)]
        cut_finest(block.linkage(tree), leaves, labels[tree], np.empty(k, np.uint16))
    return {"labels": labels, "clusters": clusters, **traits}


def _cluster(division: Division, index: int, workspace: Workspace) -> Record:
    """Cluster the leaves in the ensemble's order, so that a reference cannot change a tie."""
    levels, numbers = division.levels_by_matrix()[index], workspace.shared["numbers"]
    cuts, tied_trees = _read_cuts(division, index, workspace)
    held = numbers[cuts.labels.min(axis=0)[numbers] != NOT_DRAWN]
    if levels[-1] > len(held):
        raise InputError(f"The trees hold {len(held):,} leaves, too few for k = {levels[-1]:,}.")
    is_in_order = np.array_equal(held, np.arange(division.leaves))
    own_cuts = cuts if is_in_order else cuts.of(held)
    if division.matrix:
        matrix = consensus_among(*cuts)
        write_matrix(workspace, division.matrix, index, matrix)
        matrix = matrix if is_in_order else matrix[np.ix_(held, held)]
        found, pairs = clusters_from_matrix(own_cuts, matrix, levels)
    else:
        found, pairs = clusters_from_cuts(own_cuts, levels)
    by_level = [_in_result_order(level, held, division.leaves)._asdict() for level in found]
    return {
        "levels": by_level,
        "pac": pairs.pac,
        "clarity": pairs.clarity,
        "tied_trees": tied_trees,
    }


def _read_cuts(division: Division, index: int, workspace: Workspace) -> tuple[Cuts, int]:
    """Read every tree's cut for one matrix, and count the cuts that are tied."""
    labels, tied = np.full((division.trees, division.leaves), NOT_DRAWN, np.uint16), 0
    for band in division.bands():
        found = workspace.result_of(division.cuts_name(band))
        some = found["labels"]
        if division.height is None:
            some = cuts_at(some, found["parents"], int(division.levels[index]))
            tied += int(found["tied"][index])
        # Trees that were appended since may have brought more leaves.
        labels[band.start : band.stop, : some.shape[1]] = some
    weights = workspace.shared["weights"]
    if not weights.all():
        labels, weights = labels[weights > 0], weights[weights > 0]
    return Cuts(labels, weights if np.ptp(weights) else None), tied


def _in_result_order(found: Clustering, held: Integers, leaves: int) -> Clustering:
    """Move the values of the `held` leaves to their positions. Other leaves are in no cluster."""
    (membership, order), consensus = np.full((2, leaves), -1), np.full(leaves, np.nan)
    in_order = held.argsort()
    membership[held[in_order]] = by_first_leaf(found.membership[in_order])
    order[held], consensus[held] = found.consensus_order, found.leaf_consensus
    by_cluster = np.empty_like(found.cluster_consensus)
    by_cluster[membership[held]] = found.cluster_consensus[found.membership]
    return Clustering(membership, order, consensus, by_cluster, found.tied, found.tied_at_cut)


def _count_band(division: Division, band: range, trees: Selection, workspace: Workspace) -> Record:
    weights = workspace.shared["weights"][band.start : band.stop]
    return count_clades(trees.block(), division.unrooted, weights, 0.5)._asdict()


def _clade_counts(division: Division, workspace: Workspace) -> Iterator[CladeCounts]:
    for band in division.bands():
        yield CladeCounts(**workspace.result_of(division.clades_name(band)))


def _majority_tree(division: Division, workspace: Workspace) -> Record:
    bands, total = partial(_clade_counts, division, workspace), workspace.shared["weights"].sum()
    linkage, added = majority_tree(bands, total, division.leaves)
    return {"linkage": linkage, "added": added}


def _mcc_tree(division: Division, trees: Selection, workspace: Workspace) -> Record:
    bands, weights = _clade_counts(division, workspace), workspace.shared["weights"]
    position, block, tree = most_credible_tree(bands, trees, weights, division.unrooted)
    linkage = block.linkage(tree).copy()
    node = np.concatenate([block.leaves_of(tree), division.leaves + np.arange(len(linkage))])
    linkage[:, :2] = node[linkage[:, :2].astype(np.int64)]
    return {"linkage": linkage, "added": block.added_of(tree).copy(), "position": position}


def supported_tree_of(division: Division, workspace: Workspace, shared: Record) -> Record:
    """Return the `linkage` and the `added` rows of the tree whose clades get support."""
    return shared if division.tree == "reference" else workspace.result_of(division.tree_name)


def _support_band(
    division: Division, band: range, trees: Selection, workspace: Workspace
) -> Record:
    block, shared = trees.block(), workspace.shared
    block = block._replace(leaves=shared["numbers"][block.leaves])
    weights = shared["weights"][band.start : band.stop]
    found = supported_tree_of(division, workspace, shared)
    linkage = tree_with_polytomies(found["linkage"], found["added"]).linkage
    support = CladeSupport(linkage, ~found["added"], division.unrooted)
    lengths = _lengths_by_node(block, division.unrooted) if division.has_mean_lengths else None
    for tree, weight in enumerate(weights.tolist()):
        own = block.linkage(tree), block.leaves_of(tree), ~block.added_of(tree)
        support.add(*own, weight=weight, lengths=None if lengths is None else lengths[tree])
    return {**support.tally._asdict(), "lengths": support.lengths, "traits": traits_of(block)}


def _lengths_by_node(block: TreeBlock, unrooted: bool) -> Floats:
    """Give the lengths of trees of one size. Without a root, the root's two branches are one."""
    trees, n = len(block.sizes), int(block.sizes[0])
    by_row = block.branch_lengths().reshape(trees, n, 2)[:, :-1]
    if unrooted:
        by_row[:, -1] = by_row[:, -1].sum(axis=1, keepdims=True)
    lengths, children = np.zeros((trees, 2 * n - 1)), block.merges.reshape(trees, n, 2)[:, :-1]
    lengths[np.arange(trees)[:, None, None], children] = by_row
    return lengths
