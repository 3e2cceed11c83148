"""Clustering a whole table and its replicates, and holding the replicates against it."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.recipes import Recipe
from hsim_dist.clustering.table import Draw, draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.errors import InputError
from hsim_dist.jobs.input_table import shared_linker
from hsim_dist.jobs.stability.study import Study
from hsim_dist.kernels.compiling import read_only
from hsim_dist.kernels.consensus.cuts import NOT_DRAWN, Labels, cut_finest
from hsim_dist.kernels.consensus.support import CladeSupport
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.kernels.stability.overlaps import Tally, add_overlaps, blank_tally
from hsim_dist.metrics.formulas import adjusted_rand
from hsim_dist.store.chunks import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import tied_clades, tied_cuts
from hsim_dist.trees.tree import Tree


class Reference(NamedTuple):
    """The clustering of a whole table."""

    # By level and leaf.
    membership: Labels
    # None for a flat clusterer.
    linkage: Floats | None
    # Whether ties in the distances decided merges.
    is_arbitrary: bool

    @property
    def tree(self) -> Floats:
        """The linkage of a clusterer that has one, as the kernels take it."""
        assert self.linkage is not None
        return read_only(self.linkage)

    def sizes(self, levels: Integers) -> Floats:
        """Return the sizes by level and cluster, with NaN past the k-th."""
        counts = [np.bincount(labels, minlength=levels[-1]) for labels in self.membership]
        return np.where(np.arange(levels[-1]) < levels[:, None], counts, np.nan)

    def tied(self, levels: Integers) -> Flags:
        if self.linkage is None:
            return np.zeros(len(levels), bool)
        return tied_cuts(self.linkage[:, 2], levels)


def reference_of(
    study: Study, linker: Linker, recipe: Recipe, whole: Draw, who: str, check_ties: bool = False
) -> Reference:
    if recipe.is_flat:
        return Reference(_partitions(study, linker, recipe, whole, who), None, False)
    linked = linker.link(recipe, whole, who, check_ties)
    tree = Tree(linked.linkage)
    membership = np.array([tree.cut(k).astype(np.uint16) for k in study.levels.tolist()])
    return Reference(membership, linked.linkage, linked.arbitrary)


def _partitions(study: Study, linker: Linker, recipe: Recipe, drawn: Draw, who: str) -> Labels:
    labels = linker.partitions(recipe, drawn, study.settings, who)
    if labels.max() >= NOT_DRAWN - 1:
        raise InputError(
            f"{who}: {recipe.method} found {labels.max() + 1:,} clusters, and a study takes up to "
            f"{NOT_DRAWN - 1:,}. Leave the finest values out of `sweep`."
        )
    return labels.astype(np.uint16)


def whole_table(study: Study, linker: Linker) -> Draw:
    return draw(linker.table, None, study.fraction, stream(study.seed, 0))


def linker_of(study: Study, workspace: Workspace) -> Linker:
    """Return the linker that the worker's tasks share."""
    linker = shared_linker(workspace, study.distance)
    if study.searches:
        names = [task.name for task in search_tasks(study)]
        linker.use_search(study.candidates[-1], lambda part: workspace.result_of(names[part]))
    return linker


def search_tasks(study: Study) -> list[Task]:
    """Make the tasks that find the neighbours of a large table. No level bears on them."""
    parts = range(study.searches)
    return [Task(f"neighbors-{part}", 1, partial(_search, study, part)) for part in parts]


def _search(study: Study, part: int, workspace: Workspace) -> Record:
    return shared_linker(workspace, study.distance).search(study.candidates[-1], part)


def reference_task(study: Study) -> Task:
    return study.task("reference", len(study.candidates), _cluster_table)


def read_references(study: Study, workspace: Workspace) -> list[Reference]:
    """Return the reference of each candidate."""
    found = workspace.result_of(reference_task(study).name)
    return [Reference(**fields) for fields in found["candidates"]]


def _cluster_table(study: Study, workspace: Workspace) -> Record:
    if (swept := workspace.shared["swept"]) is not None:  # The driver has clustered it already.
        return {"candidates": [Reference(swept, None, False)._asdict()]}
    linker = linker_of(study, workspace)
    whole = whole_table(study, linker)
    references = [
        reference_of(study, linker, recipe, whole, "The table", check_ties=True)
        for recipe in study.candidates
    ]
    if study.layout.swept and (references[0].membership.max(axis=1) + 1 != study.levels).any():
        raise InputError(
            f"{study.candidates[0].method} gives other numbers of clusters than when this study "
            "was begun. Give it a fixed seed, and start afresh with `overwrite=True`."
        )
    return {"candidates": [reference._asdict() for reference in references]}


class _Comparer:
    """Clusters draws by one recipe, and adds up how they agree with its reference.

    `paired` are the leaves whose cuts are kept for the consensus. A null set has None, and then the
    support for clades is not measured either.
    """

    def __init__(
        self,
        study: Study,
        linker: Linker,
        recipe: Recipe,
        whole: Reference,
        paired: Integers | None,
    ) -> None:
        self._study, self._linker, self._recipe, self._paired = study, linker, recipe, paired
        self._membership = membership = whole.membership
        # At a sweep's settings, noise may have more clusters than the table.
        clusters = max(int(study.levels[-1]), int(membership.max()) + 1)
        self._tally = blank_tally(len(study.levels), clusters, linker.table.rows)
        self._kept: dict[str, list[Any]] = {"adjusted_rand": [], "labels": [], "parents": []}
        self._support = None
        if recipe.is_flat:
            self._orders = np.argsort(membership, axis=1, kind="stable").astype(np.uint32)
        else:
            self._orders = splits_of(whole.tree).order[None]
            if paired is not None:
                self._support = CladeSupport(whole.tree, self._is_clade(whole.tree))

    def add(self, drawn: Draw, who: str) -> None:
        study, membership, tally = self._study, self._membership, self._tally
        # A tree has one row of labels, as `cut_finest` fills it. Flat cuts have one for each level.
        labels = np.full(self._orders.shape, NOT_DRAWN, np.uint16)
        parents = np.zeros(study.levels[-1], np.uint16)
        pairs = np.zeros((len(study.levels), 3), np.int64)
        if self._recipe.is_flat:
            cuts = _partitions(study, self._linker, self._recipe, drawn, who)
            labels[:, drawn.rows] = cuts
            for level, count in enumerate(cuts.max(axis=1, keepdims=True).astype(np.int64) + 1):
                order, unnested = self._orders[level], np.zeros(count, np.uint16)
                add_overlaps(order, membership, level, count, labels[level], unnested, tally, pairs)
        else:
            order, linkage = self._orders[0], self._linker.link(self._recipe, drawn, who).linkage
            cut_finest(linkage, drawn.rows, labels[0], parents)
            add_overlaps(order, membership, 0, study.levels, labels[0], parents, tally, pairs)
            if self._support:
                self._support.add(linkage, drawn.rows, self._is_clade(linkage), moves=False)
        tally.drawn[drawn.rows] += 1
        n = len(drawn.rows)
        scores = [adjusted_rand(n, n * (n - 1) // 2, *sums) for sums in pairs.tolist()]
        self._kept["adjusted_rand"].append(scores)
        if self._paired is not None:  # With the cuts, no task has to add up a matrix of all pairs.
            self._kept["labels"].append(labels[:, self._paired])
            self._kept["parents"].append(parents)

    def record(self) -> Record:
        # This is most of a large study's receipts, and seldom needs more than a byte for a cell.
        kept = self._tally.kept.astype(np.min_scalar_type(len(self._kept["adjusted_rand"])))
        return {
            **{name: np.array(rows) for name, rows in self._kept.items()},
            "tally": {**self._tally._asdict(), "kept": kept},
            "support": self._support and self._support.tally._asdict(),
        }

    def _is_clade(self, linkage: Floats) -> Flags:
        """Mark the real clades. The rows of a prototype form one, but join in no real order."""
        if not self._recipe.prototypes:
            return np.ones(len(linkage), bool)
        return (linkage[:, 2] > 0) | ~tied_clades(linkage)


def compare_replicates(
    study: Study,
    linker: Linker,
    references: Iterable[tuple[Recipe, Reference]],
    batch: range,
    paired: Integers | None = None,
    null_set: int | None = None,
) -> list[Record]:
    """Cluster a batch of replicates by each recipe, and compare them with its reference."""
    comparers = [_Comparer(study, linker, *each, paired) for each in references]
    of_noise = "" if null_set is None else f" of null set {null_set}"
    for replicate in batch:
        random = study.replicate_stream(null_set, replicate)
        drawn = draw(linker.table, study.resample, study.fraction, random)
        for comparer in comparers:
            comparer.add(drawn, f"Replicate {replicate}{of_noise}")
    return [comparer.record() for comparer in comparers]


def batch_task(study: Study, batch: range) -> Task:
    """Make the task that clusters some replicates of the table by every candidate."""
    trees = len(batch) * len(study.candidates)
    return study.task(f"replicates-{batch.start}-{batch.stop}", trees, _run_batch, batch)


def read_batch(study: Study, batch: range, workspace: Workspace) -> list[Record]:
    """Return what the batch found for each candidate."""
    found: list[Record] = workspace.result_of(batch_task(study, batch).name)["candidates"]
    return found


def read_tallies(study: Study, workspace: Workspace) -> list[Tally]:
    """Return the tally of each candidate over all the replicates."""
    shape = len(study.levels), int(study.levels[-1]), study.rows
    tallies = [blank_tally(*shape) for _ in study.candidates]
    for batch in study.batches():
        for tally, found in zip(tallies, read_batch(study, batch, workspace), strict=True):
            for name, total in tally._asdict().items():
                total += found["tally"][name]
    return tallies


def _run_batch(study: Study, batch: range, workspace: Workspace) -> Record:
    linker, paired = linker_of(study, workspace), workspace.shared["paired_leaves"]
    references = zip(study.candidates, read_references(study, workspace), strict=True)
    return {"candidates": compare_replicates(study, linker, references, batch, paired)}
