"""The tasks of a consensus, and the result that their receipts add up to.

Bands of trees leave their cuts and their counts of clades. Then each level is one task, and so is
the majority-rule tree. Last, each band is held against that tree or the reference.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsim_dist.arrays import Flags, Integers
from hsim_dist.engine.tasks import Stage, Task
from hsim_dist.jobs.consensus.clades import CladeCounts, count_clades, majority_tree
from hsim_dist.jobs.consensus.clusters import Clustering, clusters_from_cuts, clusters_from_matrix
from hsim_dist.jobs.cuts import MATRIX_LEAVES, matrix_array, write_matrix
from hsim_dist.kernels.consensus.cuts import (
    NOT_DRAWN,
    Labels,
    consensus_among,
    cut_finest,
    cuts_at,
)
from hsim_dist.kernels.consensus.support import CladeSupport
from hsim_dist.metrics.caveats import quirks_of
from hsim_dist.store.chunks import Array, Record
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import tied_cuts
from hsim_dist.trees.tree import Tree


@dataclass(frozen=True)
class Division:
    """How a consensus is divided into tasks. A task that depends on all the trees has their number
    in its name, so that it is done again when there are more."""

    trees: int
    leaves: int
    band: int
    levels: Integers
    unrooted: bool
    has_reference: bool
    has_majority_tree: bool

    @property
    def has_clades(self) -> bool:
        return self.has_reference or self.has_majority_tree

    @property
    def matrix(self) -> Array | None:
        fits = self.leaves <= MATRIX_LEAVES
        return matrix_array(len(self.levels), self.leaves) if fits else None

    def bands(self) -> list[range]:
        firsts = range(0, self.trees, self.band)
        return [range(first, min(first + self.band, self.trees)) for first in firsts]

    def cuts_name(self, band: range) -> str:
        return f"cuts-{band.start}-{band.stop}"

    def clades_name(self, band: range) -> str:
        return f"clades-{band.start}-{band.stop}"

    def support_name(self, band: range) -> str:
        name = f"transfers-{band.start}-{band.stop}"
        return name if self.has_reference else f"{name}-of-{self.trees}"

    def level_name(self, k: int) -> str:
        return f"level-{k}-of-{self.trees}"

    @property
    def majority_name(self) -> str:
        return f"majority-of-{self.trees}"


_BandName = Callable[[range], str]
_BandWork = Callable[[Division, Selection, Workspace], Record]


def stages_of(division: Division, catalog: Catalog) -> list[Stage]:
    def by_band(name: _BandName, work: _BandWork, _: set[str]) -> Iterator[Task]:
        for band in division.bands():
            trees = catalog.select(band.start, band.stop)
            yield Task(name(band), len(band), partial(work, division, trees))

    def joining(_: set[str]) -> Iterator[Task]:
        if division.has_majority_tree:
            yield Task(division.majority_name, 0, partial(_join_clades, division))
        for place, k in enumerate(division.levels.tolist()):
            yield Task(division.level_name(k), 1, partial(_cluster_level, division, place))

    def over_trees(title: str, name: _BandName, work: _BandWork) -> Stage:
        return Stage(title, "trees", partial(by_band, name, work), catalog.location.in_memory)

    stages = [over_trees("Cutting", division.cuts_name, _cut_band)]
    if division.has_majority_tree:
        stages.append(over_trees("Counting clades", division.clades_name, _count_band))
    stages.append(Stage("Consensus", "levels", joining))
    if division.has_clades:
        stages.append(over_trees("Support", division.support_name, _support_band))
    return stages


def _cut_band(division: Division, trees: Selection, workspace: Workspace) -> Record:
    block, levels, numbers = trees.block(), division.levels, workspace.shared["numbers"]
    labels = np.empty((len(trees), division.leaves), np.uint16)
    parents, tied = np.empty((len(trees), levels[-1]), np.uint16), np.zeros(len(levels), np.int64)
    for tree in range(len(trees)):
        linkage, leaves = block.linkage(tree), numbers[block.leaves_of(tree)].astype(np.int64)
        cut_finest(linkage, leaves, labels[tree], parents[tree])
        tied += tied_cuts(linkage[:, 2], levels)
    return {"labels": labels, "parents": parents, "tied": tied}


def _count_band(division: Division, trees: Selection, _: Workspace) -> Record:
    return count_clades(trees.block(), division.unrooted)._asdict()


def _join_clades(division: Division, workspace: Workspace) -> Record:
    def counts() -> Iterator[CladeCounts]:
        for band in division.bands():
            yield CladeCounts(**workspace.result_of(division.clades_name(band)))

    linkage, added = majority_tree(counts, division.trees, division.leaves)
    return {"linkage": linkage, "added": added}


def _cluster_level(division: Division, place: int, workspace: Workspace) -> Record:
    k = int(division.levels[place])
    cuts, tied_trees = _read_cuts(division, place, workspace)
    is_held = cuts.min(axis=0) != NOT_DRAWN
    if division.matrix:
        matrix = consensus_among(cuts)
        write_matrix(workspace, division.matrix, place, matrix)
        found = clusters_from_matrix(matrix if is_held.all() else matrix[is_held][:, is_held], k)
    else:
        found = clusters_from_cuts(cuts if is_held.all() else cuts.compress(is_held, 1), k)
    return {**_with_absent_leaves(found, is_held)._asdict(), "tied_trees": tied_trees}


def _read_cuts(division: Division, place: int, workspace: Workspace) -> tuple[Labels, int]:
    """Every tree's cut at one level, and how many of them are tied."""
    cuts, tied = np.full((division.trees, division.leaves), NOT_DRAWN, np.uint16), 0
    for band in division.bands():
        found = workspace.result_of(division.cuts_name(band))
        some = cuts_at(found["labels"], found["parents"], int(division.levels[place]))
        # Trees that were appended since may have brought more leaves.
        cuts[band.start : band.stop, : some.shape[1]] = some
        tied += int(found["tied"][place])
    return cuts, tied


def _with_absent_leaves(found: Clustering, is_held: Flags) -> Clustering:
    """A leaf that no tree holds is in no cluster."""
    membership, order = np.full((2, len(is_held)), -1)
    consensus = np.full(len(is_held), np.nan)
    membership[is_held], order[is_held] = found.membership, found.consensus_order
    consensus[is_held] = found.leaf_consensus
    return found._replace(membership=membership, consensus_order=order, leaf_consensus=consensus)


def _support_band(division: Division, trees: Selection, workspace: Workspace) -> Record:
    block, shared = trees.block(), workspace.shared
    tree = shared if division.has_reference else workspace.result_of(division.majority_name)
    support = CladeSupport(Tree(tree["linkage"]).linkage, ~tree["added"], division.unrooted)
    for number in range(len(trees)):
        leaves = shared["numbers"][block.leaves_of(number)]
        support.add(block.linkage(number), leaves, ~block.added_of(number))
    return {**support.tally._asdict(), "quirks": quirks_of(block)}
