"""The tasks that cluster a table, or a null set, and hold its replicates against that tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.input_table import shared_table
from hsim_dist.jobs.stability.noise import noise_like
from hsim_dist.jobs.stability.study import NOISE, Study, replicate_name
from hsim_dist.kernels.overlaps import Labels, add_overlaps, blank_tally, cut_finest
from hsim_dist.kernels.splits import Splits, splits_of
from hsim_dist.kernels.support import count_clades
from hsim_dist.metrics.formulas import adjusted_rand
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.clustering import cluster
from hsim_dist.trees.resampling import Sample, resampled, stream
from hsim_dist.trees.table import Table
from hsim_dist.trees.tree import Tree


class Reference(NamedTuple):
    tree: Tree
    splits: Splits

    def membership(self, levels: Integers) -> Labels:
        return np.array([self.tree.cut(k).astype(np.uint16) for k in levels.tolist()])


@dataclass(frozen=True)
class Batch:
    """The replicates of one task."""

    null_set: int | None
    replicates: range

    @property
    def name(self) -> str:
        source = "replicates" if self.null_set is None else f"null-{self.null_set}"
        return f"{source}-{self.replicates.start}-{self.replicates.stop}"

    def task(self, study: Study) -> Task:
        return Task(self.name, len(self.replicates), partial(_tally_batch, study, self))


def reference_tasks(study: Study) -> Iterator[Task]:
    for null_set in (None, *range(study.null_sets)):
        yield Task(_reference_name(null_set), 1, partial(_cluster_reference, study, null_set))


def read_reference(workspace: Workspace, null_set: int | None = None) -> Reference:
    tree = Tree(workspace.result_of(_reference_name(null_set))["linkage"])
    return Reference(tree, splits_of(tree.linkage))


def _reference_name(null_set: int | None) -> str:
    return "reference" if null_set is None else f"reference-null-{null_set}"


def _table(study: Study, null_set: int | None, workspace: Workspace) -> Table:
    table = shared_table(workspace)
    return table if null_set is None else noise_like(table, stream(study.seed, NOISE, null_set))


def _cluster_reference(study: Study, null_set: int | None, workspace: Workspace) -> Record:
    table = _table(study, null_set, workspace)
    who = "The table" if null_set is None else f"Null set {null_set}"
    whole = Sample(np.arange(table.rows), table.values)
    return {"linkage": cluster(table, whole, study.recipe, who)}


def _tally_batch(study: Study, batch: Batch, workspace: Workspace) -> Record:
    table, levels = _table(study, batch.null_set, workspace), study.levels
    reference, count = read_reference(workspace, batch.null_set), len(batch.replicates)
    order, membership = reference.splits.order, reference.membership(levels)
    tally, clades = blank_tally(levels, table.rows), np.zeros(table.rows - 1, np.int64)
    labels = np.empty((count, table.rows), np.uint16)
    parents = np.empty((count, levels[-1]), np.uint16)
    scores, pairs = np.empty((count, len(levels))), np.empty((len(levels), 3), np.int64)
    for place, replicate in enumerate(batch.replicates):
        random = study.replicate_stream(batch.null_set, replicate)
        sample = resampled(table, study.resample, study.fraction, random)
        linkage = cluster(table, sample, study.recipe, replicate_name(batch.null_set, replicate))
        cut_finest(linkage, sample.rows, labels[place], parents[place])
        add_overlaps(order, membership, levels, labels[place], parents[place], tally, pairs)
        scores[place] = _adjusted_rand(len(sample.rows), pairs)
        if study.resample == "features" and batch.null_set is None:
            clades += count_clades(reference.splits, np.array([linkage]))
    if batch.null_set is not None:
        return {"adjusted_rand": scores}
    return {
        "adjusted_rand": scores,
        "tally": tally._asdict(),
        "clades": clades,
        "labels": labels[:, workspace.shared["paired_leaves"]],
        "parents": parents,
    }


def _adjusted_rand(leaves: int, pairs: Integers) -> Floats:
    whole = leaves * (leaves - 1) // 2
    return np.array([adjusted_rand(leaves, whole, t, p, q) for t, p, q in pairs.tolist()])
