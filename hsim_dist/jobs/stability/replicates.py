"""Clustering a whole table and its replicates, and holding the replicates against it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.recipes import Recipe
from hsim_dist.clustering.table import Draw, draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.input_table import shared_linker
from hsim_dist.jobs.stability.study import Study, replicate_name
from hsim_dist.kernels.clades.support import CladeSupport
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.kernels.matching.overlaps import (
    NOT_DRAWN,
    Labels,
    add_overlaps,
    blank_tally,
    cut_finest,
)
from hsim_dist.metrics.formulas import adjusted_rand
from hsim_dist.store.chunks import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import tied_clades, tied_cuts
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


class Replicate(NamedTuple):
    """`labels` has a row for each of the study's `nested_levels`, as `cut_finest` fills one."""

    labels: Labels
    parents: Labels
    linkage: Floats | None
    adjusted_rand: Floats


class Comparer:
    """Clusters draws by one recipe, and adds their overlaps with the reference to a `tally`."""

    def __init__(self, study: Study, linker: Linker, recipe: Recipe, reference: Reference) -> None:
        self._study, self._linker, self.recipe = study, linker, recipe
        self._membership = reference.membership
        self.tally = blank_tally(study.levels, linker.table.rows)
        if reference.linkage is None:
            self._orders = np.argsort(reference.membership, axis=1, kind="stable").astype(np.uint32)
        else:
            self._orders = splits_of(reference.tree.linkage).order[None]

    def add(self, drawn: Draw, who: str) -> Replicate:
        levels, tally = self._study.levels, self.tally
        labels = np.full(self._orders.shape, NOT_DRAWN, np.uint16)
        parents, linkage = np.zeros(levels[-1], np.uint16), None
        if self.recipe.is_flat:
            labels[:, drawn.rows] = self._linker.partitions(self.recipe, drawn, levels, who)
        else:
            linkage = self._linker.link(self.recipe, drawn, who).linkage
            cut_finest(linkage, drawn.rows, labels[0], parents)
        pairs = np.empty((len(levels), 3), np.int64)
        for some, order, label in zip(self._study.nested_levels, self._orders, labels, strict=True):
            membership, part = self._membership[some], tally.of_levels(some)
            add_overlaps(order, membership, levels[some], label, parents, part, pairs[some])
        tally.drawn[drawn.rows] += 1
        return Replicate(labels, parents, linkage, _adjusted_rand(len(drawn.rows), pairs))


@dataclass(frozen=True)
class ReplicateBatch:
    """The replicates of the table that one task clusters, by every candidate."""

    study: Study
    replicates: range

    @property
    def name(self) -> str:
        return self.study.task_name(f"replicates-{self.replicates.start}-{self.replicates.stop}")

    @property
    def task(self) -> Task:
        trees = len(self.replicates) * len(self.study.candidates)
        return Task(self.name, trees, partial(_run_batch, self))

    def result(self, workspace: Workspace, candidate: int) -> Record:
        found: Record = workspace.result_of(self.name)["candidates"][candidate]
        return found


class _Findings:
    """What a batch's receipt holds for one candidate."""

    def __init__(self, comparer: Comparer, reference: Reference, paired: Integers) -> None:
        self._comparer, self._paired = comparer, paired
        self._kept: dict[str, list[Floats | Labels]] = {
            name: [] for name in ("adjusted_rand", "labels", "parents")
        }
        self._support = None
        if reference.linkage is not None:
            self._support = CladeSupport(reference.tree.linkage, self._is_clade(reference.linkage))

    def add(self, drawn: Draw, who: str) -> None:
        labels, parents, linkage, scores = self._comparer.add(drawn, who)
        self._kept["adjusted_rand"].append(scores)
        self._kept["labels"].append(labels[:, self._paired])
        self._kept["parents"].append(parents)
        if self._support and linkage is not None:
            self._support.add(linkage, drawn.rows, self._is_clade(linkage), moves=False)

    def record(self) -> Record:
        return {
            **{name: np.array(rows) for name, rows in self._kept.items()},
            "tally": self._comparer.tally._asdict(),
            "support": self._support and self._support.tally._asdict(),
        }

    def _is_clade(self, linkage: Floats) -> Flags:
        """The rows of one prototype join in no real order, but the prototype is a clade."""
        if not self._comparer.recipe.prototypes:
            return np.ones(len(linkage), bool)
        return (linkage[:, 2] > 0) | ~tied_clades(linkage)


def _run_batch(batch: ReplicateBatch, workspace: Workspace) -> Record:
    study, paired = batch.study, workspace.shared["paired_leaves"]
    linker = shared_linker(workspace, study.distance)
    findings = [
        _Findings(Comparer(study, linker, recipe, reference), reference, paired)
        for recipe, reference in zip(
            study.candidates, read_references(study, workspace), strict=True
        )
    ]
    for replicate in batch.replicates:
        random = study.replicate_stream(None, replicate)
        drawn = draw(linker.table, study.resample, study.fraction, random)
        for of_candidate in findings:
            of_candidate.add(drawn, replicate_name(None, replicate))
    return {"candidates": [of_candidate.record() for of_candidate in findings]}


def _adjusted_rand(leaves: int, pairs: Integers) -> Floats:
    whole = leaves * (leaves - 1) // 2
    return np.array([adjusted_rand(leaves, whole, t, p, q) for t, p, q in pairs.tolist()])
