"""Clustering a whole table and its replicates, and holding the replicates against it."""

from collections.abc import Iterator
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
from hsim_dist.jobs.stability.study import Study, replicate_name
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


class Replicate(NamedTuple):
    """A tree has one row of `labels`, as `cut_finest` fills it. Flat cuts have one per level."""

    labels: Labels
    parents: Labels
    linkage: Floats | None
    adjusted_rand: list[float]


class Comparer:
    """Clusters draws by one recipe, and adds their overlaps with the reference to a `tally`."""

    def __init__(self, study: Study, linker: Linker, recipe: Recipe, reference: Reference) -> None:
        self._study, self._linker, self._recipe = study, linker, recipe
        self._membership = membership = reference.membership
        # At a sweep's settings, noise may have more clusters than the table.
        clusters = max(int(study.levels[-1]), int(membership.max()) + 1)
        self.tally = blank_tally(len(study.levels), clusters, linker.table.rows)
        if reference.linkage is None:
            self._orders = np.argsort(membership, axis=1, kind="stable").astype(np.uint32)
        else:
            self._orders = splits_of(reference.tree).order[None]

    def add(self, drawn: Draw, who: str) -> Replicate:
        study, membership, tally = self._study, self._membership, self.tally
        labels = np.full(self._orders.shape, NOT_DRAWN, np.uint16)
        parents, linkage = np.zeros(study.levels[-1], np.uint16), None
        pairs = np.zeros((len(study.levels), 3), np.int64)
        if self._recipe.is_flat:
            labels[:, drawn.rows] = cuts = _partitions(
                study, self._linker, self._recipe, drawn, who
            )
            for level, count in enumerate(cuts.max(axis=1, keepdims=True).astype(np.int64) + 1):
                order, unnested = self._orders[level], np.zeros(count, np.uint16)
                add_overlaps(order, membership, level, count, labels[level], unnested, tally, pairs)
        else:
            order, linkage = self._orders[0], self._linker.link(self._recipe, drawn, who).linkage
            cut_finest(linkage, drawn.rows, labels[0], parents)
            add_overlaps(order, membership, 0, study.levels, labels[0], parents, tally, pairs)
        tally.drawn[drawn.rows] += 1
        n = len(drawn.rows)
        scores = [adjusted_rand(n, n * (n - 1) // 2, *sums) for sums in pairs.tolist()]
        return Replicate(labels, parents, linkage, scores)


def draws_of(
    study: Study, linker: Linker, replicates: range, null_set: int | None = None
) -> Iterator[tuple[Draw, str]]:
    """Yield each replicate's draw, and its name for errors."""
    for replicate in replicates:
        random = study.replicate_stream(null_set, replicate)
        drawn = draw(linker.table, study.resample, study.fraction, random)
        yield drawn, replicate_name(null_set, replicate)


class Supporter:
    """Adds up the support that replicates give the clades of the reference."""

    def __init__(self, recipe: Recipe, reference: Reference) -> None:
        self._has_prototypes = bool(recipe.prototypes)
        self._support = CladeSupport(reference.tree, self._is_clade(reference.tree))

    def add(self, linkage: Floats, drawn: Draw) -> None:
        self._support.add(linkage, drawn.rows, self._is_clade(linkage), moves=False)

    def record(self) -> Record:
        return self._support.tally._asdict()

    def _is_clade(self, linkage: Floats) -> Flags:
        """Mark the real clades. The rows of a prototype form one, but join in no real order."""
        if not self._has_prototypes:
            return np.ones(len(linkage), bool)
        return (linkage[:, 2] > 0) | ~tied_clades(linkage)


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


class _Findings:
    """What a batch's receipt holds for one candidate."""

    def __init__(self, study: Study, linker: Linker, recipe: Recipe, reference: Reference) -> None:
        self._comparer = Comparer(study, linker, recipe, reference)
        self._supporter = None if recipe.is_flat else Supporter(recipe, reference)
        self._kept: dict[str, list[Any]] = {"adjusted_rand": [], "labels": [], "parents": []}

    def add(self, drawn: Draw, who: str, paired: Integers) -> None:
        labels, parents, linkage, scores = self._comparer.add(drawn, who)
        self._kept["adjusted_rand"].append(scores)
        # The cuts are kept, so that no task has to add up a matrix of all pairs.
        self._kept["labels"].append(labels[:, paired])
        self._kept["parents"].append(parents)
        if self._supporter and linkage is not None:
            self._supporter.add(linkage, drawn)

    def record(self) -> Record:
        tally = self._comparer.tally
        # This is most of a large study's receipts, and seldom needs more than a byte for a cell.
        kept = tally.kept.astype(np.min_scalar_type(len(self._kept["labels"])))
        return {
            **{name: np.array(rows) for name, rows in self._kept.items()},
            "tally": {**tally._asdict(), "kept": kept},
            "support": self._supporter and self._supporter.record(),
        }


def _run_batch(study: Study, batch: range, workspace: Workspace) -> Record:
    linker, paired = linker_of(study, workspace), workspace.shared["paired_leaves"]
    references = zip(study.candidates, read_references(study, workspace), strict=True)
    findings = [_Findings(study, linker, recipe, reference) for recipe, reference in references]
    for drawn, who in draws_of(study, linker, batch):
        for of_candidate in findings:
            of_candidate.add(drawn, who, paired)
    return {"candidates": [of_candidate.record() for of_candidate in findings]}
