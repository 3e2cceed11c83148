"""The reference: the clustering of a whole table, which its replicates are held against."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.shared_linker import shared_linker
from hsim_dist.jobs.stability.study import Study
from hsim_dist.kernels.overlaps import Labels
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import tied_cuts
from hsim_dist.trees.linker import Linker
from hsim_dist.trees.recipes import Recipe
from hsim_dist.trees.resampling import Draw, draw, stream
from hsim_dist.trees.tree import Tree


class Reference(NamedTuple):
    # By level and leaf.
    membership: Labels
    # None for a flat clusterer.
    linkage: Floats | None
    # Whether ties in the distances decided merges.
    is_arbitrary: bool

    @property
    def tree(self) -> Tree:
        return Tree(self.linkage)

    def sizes(self, levels: Integers) -> Floats:
        """By level and cluster; NaN past the k-th."""
        counts = [np.bincount(labels, minlength=levels[-1]) for labels in self.membership]
        return np.where(np.arange(levels[-1]) < levels[:, None], counts, np.nan)

    def tied(self, levels: Integers) -> Flags:
        if self.linkage is None:
            return np.zeros(len(levels), bool)
        return tied_cuts(self.linkage[:, 2], levels)


def reference_of(
    linker: Linker, recipe: Recipe, whole: Draw, levels: Integers, who: str, check_ties: bool
) -> Reference:
    if recipe.is_flat:
        partitions = linker.partitions(recipe, whole, levels, who)
        return Reference(partitions.astype(np.uint16), None, False)
    linked = linker.link(recipe, whole, who, check_ties)
    tree = Tree(linked.linkage)
    membership = np.array([tree.cut(k).astype(np.uint16) for k in levels.tolist()])
    return Reference(membership, linked.linkage, linked.arbitrary)


def reference_task(study: Study) -> Task:
    return Task(study.task_name("reference"), len(study.candidates), partial(_cluster, study))


def read_references(study: Study, workspace: Workspace) -> list[Reference]:
    """One for each candidate."""
    found = workspace.result_of(reference_task(study).name)
    return [Reference(**fields) for fields in found["candidates"]]


def _cluster(study: Study, workspace: Workspace) -> Record:
    linker = shared_linker(workspace, study.distance)
    whole = draw(linker.table, None, study.fraction, stream(study.seed, 0))
    references = [
        reference_of(linker, recipe, whole, study.levels, "The table", check_ties=True)
        for recipe in study.candidates
    ]
    return {"candidates": [reference._asdict() for reference in references]}
